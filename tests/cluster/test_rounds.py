"""Rounds, freshness, staleness, workers and draining, on real clusters."""

import signal
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest

import datasets
from exact import Exact, assert_accurate
from harness import wait_until
from wire import Client


def test_a_sample_reaches_every_node_unasked(cluster, name):
    cluster[2].push(name, [1, 3])
    for node in cluster:
        (series,) = wait_until(lambda: node.query(name, fresh=False)["series"])
        assert (series["count"], series["mean"], series["variance"]) == (2, 2, 1)


@pytest.mark.parametrize("interval", ["10ms", "1h"])
def test_fresh_includes_what_any_node_acknowledged(start, interval):
    cluster = start(5, interval=interval, transport="tcp")
    with ExitStack() as stack:
        clients = [stack.enter_context(Client(node)) for node in cluster]
        pairs = [(sender, asker) for sender in clients for asker in clients] * 2
        for count, (sender, asker) in enumerate(pairs, 1):
            sender.push("x", [count])
            series = asker.series("x")
            assert (series["count"], series["last"]) == (count, count)


@pytest.mark.parametrize("rank, transport", [(0, "shm"), (2, "tcp"), (3, "shm")],
                         ids=["root", "inner", "leaf"])
def test_a_stopped_rank_holds_up_no_other(start, rank, transport):
    cluster = start(4, transport=transport)
    others = [node for node in cluster if node.rank != rank]
    values = datasets.generated(400)["hard.offset"]
    cluster[rank].push("x", values[:100])
    for node in cluster:
        assert node.series("x")["count"] == 100

    with cluster[rank].stopped():
        wait_until(lambda: all(node.query(fresh=False)["stale"] for node in others), "staleness")
        for i, node in enumerate(others, 1):
            node.push("x", values[100 * i:100 * (i + 1)])
            answer = node.query("x", fresh=False)
            assert answer["stale"] and answer["age_seconds"] >= 1
            assert_accurate(answer["series"][0], values[:100])
            assert node.status()["stale"]

    for node in cluster:
        assert_accurate(node.series("x"), values)
        wait_until(lambda: not node.query(fresh=False)["stale"], "a current answer")


def test_a_stall_ends_the_job(start):
    cluster = start(2, "--stall-timeout", "2s")
    with cluster[1].stopped():
        assert cluster.wait_exit() != 0
    assert "stall" in cluster.log


def test_a_killed_rank_ends_the_job(start):
    cluster = start(3)
    cluster[1].signal(signal.SIGKILL)
    assert cluster.wait_exit() != 0


def test_workers_share_a_series(start):
    cluster = start(2, "--threads", 4, interval="10ms")
    values = datasets.generated(2000)["hard.ramp"]

    def push(i):
        with Client(cluster[i % 2]) as client:
            shared, own = client.define("shared"), client.define("own", {"i": str(i)})
            for at in range(0, len(values), 50):
                client.batch(runs=[{"id": s, "f64": values[at:at + 50]} for s in (shared, own)])
                if at % 200 == 0:
                    client.flush()
            client.flush()
            assert_accurate(client.series("own", {"i": str(i)}), values)

    with ThreadPoolExecutor(16) as pool:
        list(pool.map(push, range(16)))
    for node in cluster:
        assert_accurate(node.series("shared"), Exact.of(values, weight=16))
        with Client(node) as client:
            assert client.status().threads == 4


def test_a_round_of_megabytes_over_tcp(start):
    cluster = start(3, transport="tcp")
    ids = range(20_000)
    for node in cluster:
        with Client(node) as client:
            client.send(define={"series": [{"id": i, "name": b"%060d" % i} for i in ids]})
            client.batch(ids=ids, values=[i + node.rank for i in ids])
            client.flush()
    for node in cluster:
        with Client(node) as client:
            assert [(int(s["name"]), s["count"], s["mean"]) for s in client.query()] == \
                [(i, 3, i + 1) for i in ids]


@pytest.mark.parametrize("rank", [None, 0, 2, 3], ids=["mpirun", "root", "inner", "leaf"])
def test_sigusr1_drains_the_whole_cluster(start, rank):
    cluster = start(4, interval="1h")
    cluster[1].push("x", [1])
    cluster.drain(through=None if rank is None else cluster[rank])


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT], ids=["term", "int"])
@pytest.mark.parametrize("ranks", [None, 2], ids=["alone", "mpirun"])
def test_other_signals_to_a_rank_drain_too(start, ranks, number):
    cluster = start(ranks)
    cluster[-1].signal(number)
    assert cluster.wait_exit() == 0


def test_a_drain_acknowledges_what_it_counted(start):
    cluster = start(2, interval="1h")
    with Client(cluster[1]) as client:
        client.batch(runs=[{"id": client.define("x"), "f64": [1]}])
        client.status()  # so the batch has been read
        cluster[0].signal(signal.SIGUSR1)
        client.expect_closing("DRAINING")
        assert client.acknowledged == 1
    assert cluster.wait_exit() == 0


def test_a_client_that_stays_silent_does_not_hold_up_a_drain(start):
    cluster = start(2)
    with Client(cluster[0], greet=False), Client(cluster[1]) as halfway:
        halfway.socket.sendall(b"\0\0\1\0\x1a")
        cluster.drain()
