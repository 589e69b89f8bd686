"""One sender cannot take the room of the others: series under the cap, or a node's disk."""

import itertools

import pytest

from asking import ask, ask_all, status
from durable import NO_LEAK_CHECK, totals
from harness import wait_until
from wire import Client

CAP = 2000


def flood(node, line, count=2 * CAP):
    node.statsd("".join(line.format(node.rank * count + i) + "\n" for i in range(count)))


def test_an_id_in_a_tag_leaves_room_for_other_names_and_nodes(start):
    cluster = start(3, "--max-series", CAP, statsd=True)
    flood(cluster[1], "request:1|ms|#id:{}")
    assert len(ask(cluster[0]).series) == CAP * 9 // 10
    for node in cluster:
        node.push("step", [1], "-t", f"rank={node.rank}")
    cluster[2].push("request", [1], "-t", "id=none")
    refused = cluster[1].welford("push", "request", "-t", "id=next", 1, status=None)
    assert "kept for names that hold few" in refused.stderr
    assert len(ask(cluster[0]).series) == CAP * 9 // 10 + 4
    assert cluster[0].status()["top_names"][0] == {"name": "request", "series": CAP * 9 // 10 + 1}


@pytest.mark.parametrize("name", ["app.request.{:06}.time", "app.pod.web-{:x}.cpu", "app.job{}"])
def test_an_id_in_the_names_leaves_room_for_other_names_of_a_lone_node(start, name):
    node = start(None, "--max-series", CAP, statsd=True)[0]
    flood(node, name + ":1|ms")
    node.push("app.step.time", [1])
    assert len(ask(node).series) == CAP * 9 // 10 + 1


def test_names_with_no_end_leave_room_for_other_nodes(start):
    cluster = start(2, "--max-series", CAP, statsd=True)
    names = itertools.product("wxyz", repeat=6)
    cluster[1].statsd("".join(".".join(words) + ":1|ms\n" for words in names))
    assert CAP * 9 // 10 < len(ask(cluster[0]).series) < CAP * 95 // 100
    cluster[0].push("step", [1])


@pytest.mark.parametrize("line", ["request:1|ms|#id:{}", "request.{:06}:1|ms"])
def test_a_flood_through_all_nodes_in_one_round_leaves_room_also_after_a_restart(site, line):
    cluster = site.start("ash birch", "--max-series", CAP, statsd=True, interval="1h")
    for node in cluster:
        flood(node, line)
    count = len(ask(cluster[0]).series)
    assert count > CAP
    for restarts in range(3):
        cluster[1].push("step", [1], "-t", f"restarts={restarts}")
        cluster[1].statsd(line.format(10 * CAP + restarts))
        assert len(ask(cluster[0]).series) == count + restarts + 1
        cluster.kill()
        cluster = site.start("ash birch", "--max-series", CAP, statsd=True)


def test_long_keys_count_as_several_series(start):
    node = start(None, "--max-series", CAP, statsd=True)[0]
    flood(node, "trace:1|ms|#stack:{:04000}", CAP)
    count = len(ask(node).series)
    assert count == CAP * 9 // 10 // 16
    assert (node.status()["series"], node.status()["series_cost"]) == (count, 16 * count)
    assert f"make them count as {16 * count} of at most {CAP}" in node.welford("status").stdout
    assert node.status()["top_names"] == [{"name": "trace", "series": count}]


def test_the_journal_is_bounded_while_rounds_are_stuck_and_loses_nothing(site):
    series, flags = 2000, ("--history", "500x1h")
    cluster = site.start("ash birch", *flags, env=NO_LEAK_CHECK)
    with Client(cluster[1]) as client:
        ids = [client.define("x", {"i": str(i)}) for i in range(series)]

        def push():
            client.batch(ids=ids, values=[1.0] * series)
            client.flush()

        def journal_bytes():
            return status(cluster[1]).store.journal_bytes

        with cluster[0].stopped():
            wait_until(lambda: status(cluster[1]).coverage.stale, "the rounds to be stuck")
            push()
            one_delta = journal_bytes()
            assert one_delta > series * 88
            for _ in range(100):
                push()
                # Another thread makes the merge, and no acknowledgement waits for it.
                wait_until(lambda: journal_bytes() < 12 * one_delta, "the journal to be merged")
            cluster.kill()

    cluster = site.start("ash birch", *flags, env=NO_LEAK_CHECK)
    assert totals(cluster[0]) == (101 * series, 101 * series)
    assert set(ask_all(cluster, window_ms=3600000).values()) == {101}
