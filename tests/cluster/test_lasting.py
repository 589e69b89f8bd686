"""Nodes that outlive their jobs. The tests form the jobs, so they can form wrong ones too."""

import resource
import shutil
import signal
import subprocess
from pathlib import Path

import pytest

from durable import totals, wait_trimmed
from harness import TIMEOUT_SECONDS, WELFORD, environment, wait_until
from lasting import Hosts
from launching import SANITIZED


def warnings(node):
    return "\n".join(node.status()["warnings"])


def wait_alone(*nodes):
    for node in nodes:
        wait_until(lambda: node.view()["phase"] == "alone", f"{node.name} to leave its job")


@pytest.mark.parametrize("durable", [True, False])
def test_nodes_take_samples_before_between_and_after_jobs(durable):
    with Hosts("ash birch cedar", durable=durable) as hosts:
        ash, birch, cedar = hosts.nodes
        birch.push("x", [1])
        job = hosts.form(hosts.nodes)
        cedar.push("x", [2])
        cedar.statsd("level:10|g\n")
        assert totals(birch) == (2, 3)
        assert ash.view()["voters"] == ["ash", "birch", "cedar"]
        watch = subprocess.Popen([WELFORD, "watch", "x", "--json", "-s", birch.address],
                                 stdout=subprocess.PIPE, env=environment())

        job.kill()
        wait_alone(*hosts.nodes)
        for node in hosts.nodes:
            node.push("x", [10])
        cedar.statsd("level:+5|g\n")
        answer = birch.query("x", fresh=False)
        assert answer["stale"] and answer["series"][0]["count"] == 2
        assert "in no job" in warnings(birch)

        hosts.form([cedar, birch, ash])
        assert totals(ash) == (5, 33)
        assert ash.series("level")["last"] == 15
        assert ash.query("x")["window"]["covered"] == 1
        assert any(b'"sum":33' in line.replace(b" ", b"") for line in watch.stdout)
        watch.terminate()
        watch.communicate()
        assert warnings(birch) == ""


@pytest.mark.parametrize("durable", [True, False])
def test_a_majority_goes_on_without_the_head_and_a_minority_does_not(durable):
    with Hosts("ash birch cedar dogwood", durable=durable) as hosts:
        ash, birch, cedar, dogwood = hosts.nodes
        hosts.form(hosts.nodes)
        ash.push("x", [1])
        assert totals(cedar) == (1, 1)

        hosts.form([birch, cedar])
        assert "it lacks birch, cedar" in hosts.refusal([ash, dogwood])
        ash.push("x", [2])
        dogwood.push("x", [4])
        cedar.push("x", [8])
        assert totals(birch) == (2, 9)
        assert birch.query("x")["window"]["covered"] < 1
        assert "the voter ash is lost" in warnings(birch)

        hosts.form([birch, ash, cedar, dogwood])
        assert totals(dogwood) == (4, 15)
        assert dogwood.query("x")["window"]["covered"] == 1


@pytest.mark.parametrize("durable", [True, False])
def test_rounds_of_many_series_are_exact_through_the_end_of_jobs(durable):
    width = 20_000
    with Hosts("ash birch cedar dogwood", durable=durable) as hosts:
        for turn in range(1, 4):
            hosts.form(hosts.nodes)
            for node in hosts.nodes:
                node.welford("push", input="".join(f"x {i} i={i}\n" for i in range(width)))
        hosts.form(hosts.nodes)
        for node in hosts.nodes:
            assert totals(node) == (4 * turn * width, 4 * turn * sum(range(width)))


@pytest.mark.skipif(SANITIZED, reason="a sanitizer needs far more addresses")
@pytest.mark.parametrize("limited", ["relays", "node"])
def test_a_limit_that_forbids_shared_memory_costs_no_job(limited):
    width = 5_000
    with Hosts("ash birch cedar", durable=False) as hosts:
        if limited == "relays":
            hosts.job_prefix = ["prlimit", f"--fsize={50 << 20}"]
        else:
            pid = hosts.nodes[2].process.pid
            pages = int(Path(f"/proc/{pid}/statm").read_text().split()[0])
            resource.prlimit(pid, resource.RLIMIT_AS,
                             [pages * resource.getpagesize() + (60 << 20)] * 2)
        job = hosts.form(hosts.nodes)
        for node in hosts.nodes:
            node.welford("push", input="".join(f"x {i} i={i}\n" for i in range(width)))
        assert totals(hosts.nodes[2]) == (3 * width, 3 * sum(range(width)))
        assert job.poll() is None
        assert ["welford-pool" in Path(f"/proc/{node.process.pid}/maps").read_text()
                for node in hosts.nodes] == [limited == "node", limited == "node", False]


def test_only_the_first_host_founds_a_cluster_and_not_alone():
    with Hosts("ash birch cedar") as hosts:
        ash, birch, cedar = hosts.nodes
        assert "started by the first host, ash" in hosts.refusal([birch, cedar])
        assert "majority of the first three" in hosts.refusal([ash])
        hosts.form([ash, cedar])
        assert ash.view()["voters"] == ["ash"]
        assert "ash is the only voter" in warnings(cedar)
        hosts.form(hosts.nodes)
        assert birch.view()["voters"] == ["ash", "birch", "cedar"]


def test_a_node_answers_from_its_store_and_a_restart_leaves_a_gap():
    with Hosts("ash birch cedar") as hosts:
        ash, birch, cedar = hosts.nodes
        hosts.form(hosts.nodes)
        birch.push("x", [1, 2])
        wait_trimmed(birch)
        for node in hosts.nodes:
            node.end()
        birch.start()
        answer = birch.query("x", fresh=False)
        assert answer["stale"] and answer["series"][0]["sum"] == 3
        birch.push("x", [4])
        cedar.start()
        hosts.form([cedar, birch])
        assert totals(cedar) == (3, 7)
        ash.start()
        hosts.form(hosts.nodes)
        assert totals(ash) == (3, 7)
        assert 0 < ash.query("x")["window"]["covered"] < 1


def test_a_hung_node_is_named_and_then_left():
    with Hosts("ash birch cedar dogwood", "--stall-timeout", "3s") as hosts:
        ash, birch, cedar, dogwood = hosts.nodes
        hosts.form(hosts.nodes)
        with birch.stopped():  # it is between dogwood and the root
            for node in ash, cedar, dogwood:
                wait_until(lambda: node.query(fresh=False)["late"] == ["birch"])
            wait_alone(ash, cedar, dogwood)
            assert [node.view()["culprit"] for node in (ash, cedar, dogwood)] == ["birch"] * 3
            hosts.form([ash, cedar, dogwood])
            assert ash.query()["late"] == []


def test_a_stop_hands_over_and_a_drain_stops_all():
    with Hosts("ash birch cedar dogwood", interval="1h") as hosts:
        ash, birch, cedar, dogwood = hosts.nodes
        job = hosts.form(hosts.nodes)
        dogwood.statsd("x:5|ms\n")
        assert dogwood.end(signal.SIGTERM) == 0
        assert job.wait(TIMEOUT_SECONDS) == 0
        assert ash.view()["orderly"]
        hosts.form([ash, birch, cedar])
        assert totals(ash) == (1, 5)
        cedar.signal(signal.SIGUSR1)
        assert [node.wait_exit() for node in (ash, birch, cedar)] == [3] * 3


def test_a_take_over_from_a_keeper_that_was_away_says_what_is_lost():
    with Hosts("ash birch cedar") as hosts:
        ash, birch, cedar = hosts.nodes
        hosts.form(hosts.nodes)
        ash.push("x", [1])
        assert totals(cedar) == (1, 1)
        hosts.form([ash, birch])
        birch.push("x", [2])
        wait_trimmed(birch)
        ash.end()
        birch.end()

        assert "--take-over" in hosts.refusal([cedar])
        hosts.form([cedar], "--take-over")
        cedar.push("x", [4])
        assert "took over without ash, birch, from the state on cedar" in warnings(cedar)

        ash.start()
        birch.start()
        hosts.form(hosts.nodes)
        assert totals(birch) == (2, 5)
        assert "lost: the samples that birch took" in warnings(ash)
        assert sorted(ash.view()["voters"]) == ["ash", "birch", "cedar"]


def test_an_old_copy_is_barred_and_its_advice_works():
    with Hosts("ash birch cedar") as hosts:
        ash, birch, cedar = hosts.nodes
        hosts.form(hosts.nodes)
        cedar.end(signal.SIGTERM)
        shutil.copytree(cedar.store, hosts.folder / "copy")
        cedar.start()
        hosts.form(hosts.nodes)
        cedar.push("x", [1])
        cedar.end(signal.SIGTERM)
        shutil.rmtree(cedar.store)
        (hosts.folder / "copy").rename(cedar.store)
        cedar.start()
        cedar.push("x", [100])  # under the number of the delta that the cluster has counted

        hosts.form(hosts.nodes)
        birch.push("x", [2])
        assert totals(cedar) == (2, 3)
        assert ash.query()["late"] == ["cedar"]
        assert "move that folder out" in cedar.status()["store"]["error"]

        cedar.end(signal.SIGTERM)
        cedar.store.rename(hosts.folder / "aside")
        cedar.start()
        hosts.form(hosts.nodes)
        cedar.push("x", [4])
        assert totals(ash) == (3, 7)
        assert warnings(ash) == ""
        hosts.form([cedar, birch])  # its new store has the old one's vote


def test_a_voter_is_replaced_and_a_new_head_keeps_the_settings():
    with Hosts("ash birch cedar dogwood") as hosts:
        ash, birch, cedar, dogwood = hosts.nodes
        birch.end()
        birch.start("--expire", "1ms", "--history", "off")
        hosts.form(hosts.nodes)
        cedar.push("x", [1])
        hosts.form([birch, cedar, dogwood], "--replace-voter", "ash")
        assert birch.view()["voters"] == ["birch", "cedar", "dogwood"]
        hosts.form([birch, dogwood])
        assert birch.series("x", "--window", "1m")["count"] == 1
