"""Upgrades one host at a time, to real builds of later releases, under load."""

import pytest

from harness import BUILD, WELFORDD, run, wait_until
from launching import SANITIZED, deployment

ASH, BIRCH, CEDAR = range(3)
SAME_PROTOCOL, OTHER_PROTOCOL = (BUILD / f"tests/bin/welfordd_later_{step}" for step in (0, 1))


@pytest.fixture
def three():
    if SANITIZED:
        pytest.skip("the launcher has deadlines")
    with deployment("ash", "birch", "cedar") as hosts:
        hosts.start()
        yield hosts


def install(hosts, host, release):
    run(*hosts.hosts[host].enter, "mount", "--bind", release, WELFORDD)


def restart(hosts, host):
    hosts.launchers[host].stop()
    hosts.launch(host).wait_ready()
    assert hosts.nodes[host].status()["version"] == "99.0"


def test_releases_with_one_tree_protocol_share_a_job(three):
    with three.load() as wait_flowing:
        install(three, BIRCH, SAME_PROTOCOL)
        assert "99.0 is installed, but the node runs" in three.run("--check")
        for host in ASH, BIRCH:  # birch's old node meets its new relay first
            install(three, host, SAME_PROTOCOL)
            restart(three, host)
            three.wait_serving(ASH, BIRCH, CEDAR)
            wait_flowing()


@pytest.mark.slow
def test_a_node_that_cannot_join_takes_samples_until_the_others_follow(three):
    with three.load():
        install(three, CEDAR, OTHER_PROTOCOL)
        restart(three, CEDAR)
        head = three.launchers[three.wait_serving(ASH, BIRCH)]
        head.wait_log("cedar is left out: its release, 99.0, cannot share a job with")
        assert "cannot share a job" in three.run("--check", status=1)
        three.launchers[CEDAR].wait_status("runs, but its release")
        assert "its job works" in three.run("--take-over", host=CEDAR, status=1)
        three.nodes[CEDAR].push("apart", [1])

        install(three, BIRCH, OTHER_PROTOCOL)
        restart(three, BIRCH)
        three.wait_serving(BIRCH, CEDAR)
        three.nodes[ASH].push("apart", [20])
        assert three.nodes[BIRCH].series("apart")["sum"] == 1
        wait_until(lambda: three.nodes[ASH].query(fresh=False)["stale"], "ash to say so")

        install(three, ASH, OTHER_PROTOCOL)
        restart(three, ASH)
        three.wait_serving(ASH, BIRCH, CEDAR)
    assert three.nodes[ASH].series("apart")["sum"] == 21


def test_plain_ranks_of_two_protocols_refuse_each_other():
    done = run("mpirun", "--allow-run-as-root", "--oversubscribe", "-np", 1, WELFORDD, "--http=off",
               ":", "-np", 1, OTHER_PROTOCOL, "--http=off", status=None)
    assert done.returncode and "versions that cannot work together" in done.stderr
