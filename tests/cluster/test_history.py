"""Windows, groups, watches and long answers on real clusters."""

import socket

import pytest

from asking import ask, ask_all, read_pages, status
from exact import assert_accurate
from harness import wait_until
from wire import Client, pb, statistics_dict

MINUTE_MS = 60000
MANY = 200000


def timeline(node):
    (series,) = ask(node, "x", timeline=True).series
    return [(b.count, b.mean, b.m2) for b in series.buckets]


def test_a_window_is_the_same_on_every_node_and_after_restarts(site):
    flags = "--history", "500x200ms"
    cluster = site.start("ash birch cedar!", *flags)
    old, new = [1e9 + 0.1, 1e9 + 0.7], [3.1, 4.1, 5.9]
    cluster[2].push("x", old)
    wait_until(lambda: not ask(cluster[0], "x", window_ms=300).series, "x to leave the window")
    between_ms = ask(cluster[0]).coverage.to_unix_ms
    cluster[1].push("x", new)
    buckets = timeline(cluster[0])
    assert [count for count, _, _ in buckets] == [2, 3]

    def check(cluster):
        assert ask_all(cluster, window_ms=MINUTE_MS).keys() == {"x"}
        for node in cluster:
            assert timeline(node) == buckets

        def window_from_between():
            length_ms = ask(cluster[1]).coverage.to_unix_ms - between_ms + 100
            answer = ask(cluster[1], "x", window_ms=length_ms)
            return answer if answer.coverage.from_unix_ms <= between_ms else None

        answer = wait_until(window_from_between, "a window that starts between the pushes")
        assert not answer.coverage.clipped
        assert_accurate(statistics_dict(answer.series[0]), new)
        answer = ask(cluster[2], "x", window_ms=60 * MINUTE_MS)
        assert answer.coverage.clipped
        assert_accurate(statistics_dict(answer.series[0]), old + new)

    check(cluster)
    for _ in "from the log", "from a checkpoint":
        cluster.kill()
        cluster = site.start("ash birch cedar!", *flags)
        check(cluster)


def test_a_history_that_was_off_starts_anew_and_says_so(site):
    cluster = site.start("ash")
    cluster[0].push("x", [1])
    assert ask_all(cluster, window_ms=MINUTE_MS) == {"x": 1}
    cluster.drain()

    cluster = site.start("ash", "--history", "off")
    assert status(cluster[0]).history_seconds == 0
    with Client(cluster[0]) as client:
        client.send(query={"window_ms": 1000})
        assert "--history off" in client.expect("error").message
    cluster.drain()

    cluster = site.start("ash")
    cluster[0].push("x", [2])
    assert (ask_all(cluster, window_ms=MINUTE_MS), ask_all(cluster)) == ({"x": 2}, {"x": 3})
    lately = ask(cluster[0], window_ms=MINUTE_MS).coverage
    assert lately.clipped and lately.from_unix_ms > ask(cluster[0]).coverage.from_unix_ms


def test_tag_by_node_tells_nodes_apart_over_both_protocols(start):
    cluster = start(3, "--node", "n", "--tag-by-node", "step.*", "--tag-by-node", "load",
                    statsd=True)
    for node in cluster:
        node.push("step.s", [10 if node.rank == 1 else 1])
        node.push("other", [1])
        node.statsd("load:2|g\nload:+1|g\nload:7|g|#node:relayed\n")
    assert ask_all(cluster) == {"step.s n": 1, "step.s n-1": 10, "step.s n-2": 1, "other": 3,
                                "load gauge n": 5, "load gauge n-1": 5, "load gauge n-2": 5,
                                "load gauge relayed": 21}
    odd = ask(cluster[2], "step.s", by=[b"node"], compare={}).series[0]
    assert (odd.tags[0].value, odd.odd) == (b"n-1", True)


def test_one_error_at_a_low_sample_rate_is_not_odd_and_many_are(start):
    node = start(None, statsd=True)[0]
    for name, errors in ("few", 1), ("many", 40):
        node.statsd("".join(f"{name}:{int(host == 3 and i < errors)}|h|@0.01|#host:{host}\n"
                            for host in range(16) for i in range(100)))
        groups = ask(node, name, by=[b"host"], compare={}).series
        assert [group.tags[0].value for group in groups if group.odd] == [b"3"] * (errors > 1)


def test_a_watch_gets_new_epochs_and_is_told_when_they_stop(start):
    cluster = start(2)
    with Client(cluster[1], push=False) as watcher:
        watcher.send(query={"watch": True, "merge": True})
        epochs = []

        def next_answer():
            (page,) = read_pages(watcher)
            epochs.append(page.coverage.epoch)
            return page

        assert not next_answer().series
        for count in 1, 2:
            cluster[0].push("x", [1], "-t", f"n={count}")
            wait_until(lambda: [s.count for s in next_answer().series] == [count], "the push")
        assert epochs == sorted(set(epochs))
        with cluster[0].stopped():
            wait_until(lambda: next_answer().coverage.stale, "a stale answer")
        wait_until(lambda: not next_answer().coverage.stale, "the rounds to go on")


@pytest.fixture(scope="module")
def crowded(start_shared):
    """A node whose whole answer is far more than a socket holds."""
    node = start_shared(None, "--threads", 1)[0]
    node.welford("push", input="".join(f"many 1 i={i:06}{'-' * 60}\n" for i in range(MANY)))
    return node


def start_reading(node):
    reader = Client(node, push=False)
    reader.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1 << 17)
    reader.send(query={"pattern": b"many", "fresh": True})
    return reader, reader.expect("answer")


def test_a_slow_reader_gets_one_epoch_while_pushes_and_deletes_go_on(crowded):
    reader, first = start_reading(crowded)
    last = {"i": f"{MANY - 1}{'-' * 60}"}
    with reader, Client(crowded) as pusher:
        for count in range(2, 22):  # each in an epoch of its own
            pusher.push("many", [5], last)
            assert pusher.series("many", last)["count"] == count
        pusher.send(remove={"pattern": b"many", "tags": [{"key": b"i", "value": b"1999*"}]})
        assert pusher.expect("done").count == 100
        pusher.push("takes_a_freed_id", [7])
        assert pusher.series("takes_a_freed_id")["sum"] == 7
        series = [s for page in (first, *read_pages(reader)) for s in page.series]
    assert [int(s.tags[0].value[:6]) for s in series] == list(range(MANY))
    assert {(s.count, s.sum) for s in series} == {(1, 1)}


def test_of_too_many_unread_epochs_the_oldest_is_ended(crowded):
    readers = [start_reading(crowded)[0] for _ in range(10)]
    while (reply := readers[0].receive()).HasField("answer"):
        assert reply.answer.more
    assert (reply.error.reason, reply.error.closing) == (pb.OVERLOADED, False)
    assert readers[0].query("nothing") == []
    assert sum(len(page.series) for page in read_pages(readers[2])) > MANY * 0.99
    for reader in readers:
        reader.close()
