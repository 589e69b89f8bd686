"""Restarts with a state folder: any membership, the operator's decisions, clients, backups."""

import json
import re
import shutil
import signal

import pytest

from asking import ask, without_rates
from durable import Pusher, push_into_journals, totals, wait_trimmed
from exact import assert_accurate
from harness import ROOT, run, wait_until, welford
from launching import SANITIZED
from wire import Client


def test_a_drain_and_a_restart_keep_every_bit(site):
    cluster = site.start("ash birch", interval="1h")
    values = [1.7e12 + i / 7 for i in range(1000)]
    cluster[1].push("x", values, "-t", "k=v")
    before = cluster[0].query()
    cluster[1].push("y", [5])
    cluster.drain()
    assert all(site.files(node).keys() == {"store.db", "commit-mark"} for node in ("ash", "birch"))

    # The drain's last round took y, so birch is not needed for it.
    after = site.start("ash")[0].query(fresh=False)
    assert without_rates(after["series"])[0] == without_rates(before["series"])[0]
    assert_accurate(after["series"][0], values)
    assert after["series"][1]["sum"] == 5
    assert after["epoch"] > before["epoch"]
    assert after["window"]["from"] == before["window"]["from"]


@pytest.mark.skipif(SANITIZED, reason="a sanitizer holds on to freed memory")
def test_the_memory_that_recovery_used_goes_back(site):
    """MALLOC_PERTURB_ makes all that is allocated resident. Without it, that depends on whether
    the allocator happens to hand out memory that was used before."""
    def most_mib():
        return max(node.memory_mib("RssAnon") for node in cluster)

    def restart():
        return site.start("ash birch cedar dogwood", "--history", "off", transport="tcp",
                          env={"MALLOC_PERTURB_": "1"})

    cluster = restart()
    lines = "".join(f"x 1 i={i}\n" for i in range(4000))
    for _ in range(60):
        welford("push", "-s", cluster[0].address, input=lines)
        assert ask(cluster[0], merge=True).series  # waits for an epoch, which the log keeps
    cluster.kill()
    cluster = restart()
    after_a_long_log = most_mib()
    wait_until(lambda: all(store.stat().st_size < 4 << 20
                           for store in site.state.glob("*/store.db")), "the stores to shrink")
    after_shrinking = most_mib()
    assert totals(cluster[1]) == (60 * 4000, 60 * 4000)
    cluster.drain()
    cluster = restart()
    assert max(after_a_long_log, after_shrinking) < most_mib() + 1.9


def test_from_8_ranks_to_3_to_5(site):
    pushed = []
    for ranks in 8, 3, 5:
        cluster = site.start("ash " * ranks)
        assert totals(cluster[ranks - 1]) == (len(pushed), sum(pushed))
        assert cluster[0].query()["nodes"] == {"reporting": ranks, "expected": 8}
        cluster[0].push("x", [ranks])
        values = {rank: [100 * ranks + rank] for rank in range(1, ranks)}
        push_into_journals(cluster, values)
        pushed += [ranks, *(value for value, in values.values())]
    assert totals(site.start("ash")[0]) == (len(pushed), sum(pushed))


def test_another_order_needs_no_decision(site):
    cluster = site.start("ash birch cedar dogwood")
    cluster[0].push("x", [1])
    wait_trimmed(cluster[0])
    push_into_journals(cluster, {1: [10], 3: [100]})
    cluster = site.start("dogwood cedar birch ash")
    assert totals(cluster[1]) == (3, 111)
    assert [node["keeper"] for node in cluster[0].status()["tree"]] == [True, True, True, False]


def test_a_host_away_and_back_and_forgotten(site):
    cluster = site.start("ash birch birch")
    cluster[1].push("x", [1])
    assert totals(cluster[0]) == (1, 1)
    push_into_journals(cluster, {1: [10], 2: [100]})
    away = site.files("birch"), site.files("birch-1")

    cluster = site.start("ash")
    answer = cluster[0].query()
    assert (answer["absent"], answer["series"][0]["sum"]) == (["birch", "birch-1"], 1)
    cluster[0].welford("forget", "birch-1")
    cluster[0].push("x", [1000])
    cluster.kill()
    cluster = site.start("ash")
    answer = cluster[0].query()
    assert (answer["absent"], answer["nodes"]["expected"]) == (["birch"], 2)
    cluster.drain()
    assert (site.files("birch"), site.files("birch-1")) == away

    for _ in range(2):
        cluster = site.start("ash birch")
        assert totals(cluster[1]) == (4, 1111)
        assert cluster[1].query()["absent"] == []
        cluster.kill()


def test_a_wiped_disk_is_a_new_store(site):
    cluster = site.start("ash birch")
    old_id = cluster[1].status()["store"]["id"]
    for value in 1, 2, 4:
        cluster[1].push("x", [value])
    cluster.drain()
    shutil.rmtree(site.state / "birch")
    cluster = site.start("ash birch")
    assert cluster[1].status()["store"]["id"] != old_id
    push_into_journals(cluster, {1: [8]})
    assert totals(site.start("ash birch")[1]) == (4, 15)


def test_nodes_without_a_disk_join_and_say_so(site):
    assert "the root (birch) needs --state-dir too" in site.refusal("birch! ash")
    cluster = site.start("ash birch! cedar")
    for node, durable in zip(cluster, (True, False, True)):
        assert json.loads(node.welford("push", "x", 1, "--json").stdout)["durable"] == durable
    assert totals(cluster[1]) == (3, 3)
    push_into_journals(cluster, {1: [10], 2: [100]})
    assert totals(site.start("ash birch! cedar")[1]) == (4, 103)


def test_take_over_and_the_old_roots_return(site):
    cluster = site.start("ash birch cedar", interval="1h")
    cluster[0].push("x", [1])
    cluster.drain()
    cluster = site.start("ash birch cedar", interval="1h")
    cluster[0].push("x", [10])
    push_into_journals(cluster, {2: [100]})

    assert re.search("last root, ash, is not in this job.*--take-over", site.refusal("birch cedar"))
    cluster = site.start("birch cedar", "--take-over")
    assert totals(cluster[1]) == (2, 101)
    assert cluster[0].query()["absent"] == ["ash"]
    cluster[0].push("x", [1000])
    cluster.drain()
    assert totals(site.start("ash birch cedar")[0]) == (4, 1111)


def test_accept_loss_starts_from_the_journals_and_says_what_is_lost(site):
    cluster = site.start("ash ash")
    cluster[1].push("x", [1])
    wait_trimmed(cluster[1])
    push_into_journals(cluster, {1: [10]})
    shutil.rmtree(site.state / "ash")

    assert "--take-over --accept-loss" in site.refusal("ash ash", "--take-over")
    cluster = site.start("ash ash", "--take-over", "--accept-loss")
    assert "lost: the samples that ash-1 took in its deltas 1 to 1" in cluster.log
    assert totals(cluster[0]) == (1, 10)
    cluster.kill()
    assert totals(site.start("ash ash")[1]) == (1, 10)


def test_a_store_of_another_cluster_is_refused_untouched(site):
    site.start("ash").drain()
    site.start("birch").kill()
    before = site.files("ash"), site.files("birch")
    assert "is another cluster's" in site.refusal("ash birch")
    assert 'belongs to the cluster "default"' in site.refusal("birch", "--cluster", "other")
    assert (site.files("ash"), site.files("birch")) == before


def test_a_rank_stopped_past_the_timeout_ends_the_job_and_loses_nothing(site):
    cluster = site.start("ash birch cedar", "--stall-timeout", "2s")
    cluster[2].push("x", [1])
    with Client(cluster[1]) as client, cluster[2].stopped():
        client.push("x", [10])
        assert cluster.wait_exit() != 0
    assert "stall: rank 2 (cedar) has been silent" in cluster.log
    assert totals(site.start("ash birch cedar")[2]) == (2, 11)


def test_a_stream_resumes_at_its_last_committed_batch(site):
    cluster = site.start("ash birch")
    with Client(cluster[1]) as client, Client(cluster[1]) as closed:
        client.push("x", [1, float("nan")])
        closed.send(goodbye={})
        assert closed.receive() is None
        with cluster[1].stopped():
            client.batch(runs=[{"id": 0, "f64": [10]}])
            cluster.kill()
    cluster = site.start("ash birch")
    with client.resume(cluster[1]) as resumed:
        assert (resumed.welcome.resumed, resumed.last_batch, resumed.refused) == (True, 1, 1)
    for old, node in (client, cluster[0]), (closed, cluster[1]):
        with old.resume(node) as new:
            assert not new.welcome.resumed
    assert totals(cluster[0]) == (1, 1)


@pytest.mark.parametrize("end", ["drain", "kill"])
def test_a_push_rides_through_a_restart(site, end):
    cluster = site.start("ash birch")
    with Pusher(cluster[1].address, "x", block=lambda n: b"%d\n" % n) as pusher:
        wait_until(lambda: totals(cluster[0])[0])
        getattr(cluster, end)()
        cluster = site.start("ash birch")
        result = pusher.finish()
    assert (result["acknowledged"], result["in_doubt"]) == (pusher.blocks, 0)
    assert totals(cluster[0]) == (pusher.blocks, sum(range(pusher.blocks)))


def has_unread_bytes(node):
    return any(line.split()[0] != "0" for line in run(
        "ss", "-Htn", "state", "established", f"sport = {node.port}").stdout.splitlines())


def test_what_went_to_a_wiped_store_is_in_doubt_and_never_sent_again(site):
    cluster = site.start("ash birch")
    with Pusher(cluster[1].address, "x", block=lambda _: b"1\n") as pusher:
        wait_until(lambda: totals(cluster[0])[0])
        with cluster[1].stopped():
            wait_until(lambda: has_unread_bytes(cluster[1]))
            cluster.kill()
        (site.state / "birch").rename(site.state / "saved")
        cluster = site.start("ash birch")
        result = pusher.finish(status=4)
    assert result["in_doubt"] > 0
    assert result["acknowledged"] + result["in_doubt"] == pusher.blocks

    # With the old store back too, all that was acknowledged is there.
    cluster.drain()
    shutil.rmtree(site.state / "birch")
    (site.state / "saved").rename(site.state / "birch")
    assert result["acknowledged"] <= totals(site.start("ash birch")[0])[0] < pusher.blocks


def test_a_query_and_a_new_stream_go_on_to_the_next_server(site):
    cluster = site.start("ash birch")
    servers = f"{cluster[1].address},{cluster[0].address}"
    with Pusher(servers, "x", block=lambda _: b"1\n") as pusher:
        wait_until(lambda: totals(cluster[0])[0])
        cluster[1].signal(signal.SIGUSR1)
        assert cluster.wait_exit() == 0
        cluster = site.start("ash")
        result = pusher.finish()
    welford("push", "-s", servers, "x", 1)
    answer = json.loads(welford("query", "-s", servers, "--fresh", "--json").stdout)
    assert answer["series"][0]["count"] == result["acknowledged"] + 1 == pusher.blocks + 1


def follow_the_manual(heading, site):
    page = (ROOT / "docs/backup.md").read_text()
    commands = re.search(rf"### {heading}\n.*?```sh\n(.*?)```", page, re.S)[1]
    run("sh", "-ec", commands.replace("/var/lib/welford/state", str(site.state)),
        cwd=site.state.parent)


def test_a_copy_is_made_and_put_back_as_documented(site):
    cluster = site.start("ash ash birch")
    for node in cluster:
        node.push("x", [10 ** node.rank])
    cluster.drain()
    follow_the_manual("Make a copy", site)
    shutil.copytree(site.state / "birch", site.state.parent / "old-birch")
    cluster = site.start("ash ash birch")
    cluster[2].push("x", [5000])
    cluster.drain()

    shutil.copytree(site.state.parent / "old-birch", site.state / "birch", dirs_exist_ok=True)
    assert re.search("birch refuses to join.*is an old copy", site.refusal("ash ash birch"))

    follow_the_manual("Put a copy back", site)
    shutil.rmtree(site.state / "birch")  # a host with a disk of its own is not in the backup
    cluster = site.start("ash ash birch")
    assert totals(cluster[2]) == (3, 111)
    push_into_journals(cluster, {2: [1000]})
    assert totals(site.start("ash ash birch")[1]) == (4, 1111)


def test_a_restored_copy_that_ran_apart_is_refused(site):
    site.start("ash birch").drain()
    shutil.copytree(site.state / "ash", site.state.parent / "old-ash")
    cluster = site.start("ash birch")
    cluster[0].push("x", [1])
    cluster.drain()
    for _ in range(2):  # so that birch's state is the newer one
        site.start("birch ash").drain()

    shutil.copytree(site.state.parent / "old-ash", site.state / "ash", dirs_exist_ok=True)
    cluster = site.start("ash")
    cluster[0].push("x", [10])  # in a delta with the number that 1 had
    cluster.drain()
    site.start("ash").drain()
    assert re.search("ash refuses to join.*have run apart", site.refusal("birch ash"))
    (site.state / "ash").rename(site.state.parent / "aside")
    assert totals(site.start("birch ash")[1]) == (1, 1)
