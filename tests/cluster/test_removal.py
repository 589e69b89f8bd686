"""Deletes, --expire and --max-series on real clusters."""

import os
import socket
import subprocess
from contextlib import contextmanager

import pytest

from asking import ask, ask_all, delete, status
from harness import WELFORD, environment, wait_until
from launching import SANITIZED
from wire import Client, pb

HOSTS = "ash birch cedar!"
CHURN = int(os.environ.get("WELFORD_CHURN", 200000))
WAVE = 20000


def test_a_delete_holds_on_every_node_and_after_restarts(site):
    cluster = site.start(HOSTS)
    with Client(cluster[1]) as client:
        gone = client.define("x", {"job": "a"})
        client.batch(ids=[gone], values=[1])
        client.push("x", [2], {"job": "b"})
        client.push("y", [4], {"job": "a"})
        assert delete(cluster[2], "x", job="a") == 1
        assert delete(cluster[0], "x", job="a") == 0
        assert ask_all(cluster) == {"x b": 2, "y a": 4}

        # Another series takes the id, and the connection's own id starts the old one anew.
        client.push("z", [8])
        ask(cluster[0])
        client.batch(ids=[gone], values=[16])
        client.flush()
    assert delete(cluster[1], "y") == 1
    for restart in False, True, True:
        if restart:
            cluster.kill()
            cluster = site.start(HOSTS)
        assert ask_all(cluster) == ask_all(cluster, window_ms=600000) == \
            {"x a": 16, "x b": 2, "z": 8}


def test_a_delete_needs_a_pattern(start):
    node = start()[0]
    with Client(node) as client:
        client.push("x", [1])
        client.send(remove={})
        assert client.expect("error").reason == pb.BAD_REQUEST
    assert delete(node, "*") == 1


def test_idle_series_expire_everywhere_and_stay_gone(site):
    cluster = site.start(HOSTS, "--expire", "500ms")
    assert status(cluster[2]).expire_seconds == 0.5
    with Client(cluster[2]) as client:
        client.push("idle", [1])

        def only_the_busy_one_is_left():
            client.push("busy", [1])
            return [s["name"] for s in client.query()] == ["busy"]

        wait_until(only_the_busy_one_is_left)
    assert all(not ask(node, "idle").series for node in cluster)
    cluster.kill()
    assert "idle" not in ask_all(site.start(HOSTS))


def test_the_series_of_mpi_programs_expire_by_themselves_and_no_others(site):
    cluster = site.start(HOSTS, "--expire-jobs", "500ms")
    with Client(cluster[2]) as client:
        client.push("mpi.rank.compute", [1], {"rank": "0"})
        client.push("step", [2], {"job": "a", "rank": "0"})
        client.push("mpi.rank.compute", [4], {"job": "a", "rank": "0"})
    wait_until(lambda: ask_all(cluster[:1]) == {"mpi.rank.compute 0": 1, "step a 0": 2})


@pytest.mark.slow
def test_the_series_of_mpi_programs_give_way_when_room_is_short(start):
    node = start(1, "--max-series", "40")[0]
    with Client(node) as client:
        client.push("kept", [1])
        for rank in range(25):
            client.push("mpi.rank.compute", [1], {"job": "a", "rank": str(rank)})
    assert len(ask(node).series) == 26
    wait_until(lambda: len(ask(node).series) == 1, "the job's series to expire", timeout=120)


def test_at_the_cap_new_series_are_refused_until_others_go(site):
    def refusals(node, name):
        with Client(node) as client:
            client.push(name, [1])
            return [(r.reason, r.message.split(":")[0]) for r in client.refusals]

    cluster = site.start(HOSTS, "--max-series", 4)
    cluster[1].welford("push", input="few 1\nmany 1 i=1\nmany 1 i=2\nmany 1 i=3\n")
    for restart in False, True:
        if restart:
            cluster.kill()
            cluster = site.start(HOSTS, "--max-series", 4)
        for node in cluster:
            ask(node)
            assert refusals(node, "new") == [(pb.SERIES_LIMIT, "new")]
            assert refusals(node, "few") == []
            assert [(n.name, n.series) for n in status(node).top_names] == \
                [(b"many", 3), (b"few", 1)]
        ask(cluster[0])
    assert delete(cluster[2], "many") == 3
    assert refusals(cluster[2], "new") == []
    assert ask_all(cluster) == {"few": 7, "new": 1}


@contextmanager
def library_sender(node):
    with subprocess.Popen([WELFORD, "push", "-s", node.address], stdin=subprocess.PIPE, bufsize=0,
                          stdout=subprocess.DEVNULL, env=environment()) as process:
        yield lambda ids: process.stdin.write(b"".join(b"brief 1 id=%d\n" % i for i in ids))
    assert process.returncode == 0


@contextmanager
def statsd_sender(node):
    with socket.create_connection((node.host, node.statsd_port)) as statsd:
        yield lambda ids: statsd.sendall(b"".join(b"brief:1|ms|#id:%d\n" % i for i in ids))


@pytest.mark.skipif(SANITIZED, reason="a sanitizer holds on to freed memory")
@pytest.mark.parametrize("sender", [library_sender, statsd_sender])
def test_memory_and_disk_stay_flat_while_series_come_and_expire(site, sender):
    cluster = site.start("ash birch", "--expire", "100ms", statsd=True)
    node = cluster[1]
    memory, disk = [], []
    with sender(node) as send:
        for first in range(0, CHURN, WAVE):
            send(range(first, first + WAVE))
            wait_until(lambda: status(node).scalar_samples == first + WAVE, "the wave")
            wait_until(lambda: not ask(node, merge=True).series, "the wave to expire")
            memory.append(max(each.memory_mib() for each in cluster))
            disk.append(sum(f.stat().st_size for f in (site.state / "birch").iterdir()) / 2**20)
    print("MiB of memory:", *map(round, memory), "\nMiB of disk:", *map(round, disk))
    assert not status(node).refused
    # A series that left as little as its key behind would cost more than this.
    half = len(memory) // 2
    assert (memory[-1] - memory[half]) * 2**20 < 40 * CHURN / 2
    assert max(disk) < 48  # a log is compacted at 16 MiB
