"""Disks that are full, stores that are damaged or in use, and what a store costs."""

import os
import signal
import sqlite3
import struct
from contextlib import closing, contextmanager

import pytest

from durable import NO_LEAK_CHECK, Pusher, small_disk, totals, wait_trimmed
from harness import wait_until
from launching import UNDER_TSAN
from web import get
from wire import Client

WIDTH = 20_000  # series: a delta of 2 MB
WIDE = b"".join(b"x.%d 1\n" % i for i in range(WIDTH))


@contextmanager
def mounted(site, node, size):
    with small_disk(site.state / node, size) as disk:
        site.options |= {"prefix": disk.prefix, "env": NO_LEAK_CHECK}
        yield disk


def counts(node):
    """Those that the WIDTH series have."""
    with Client(node, push=False) as client:
        found = [series["count"] for series in client.query()]
    assert len(found) == WIDTH
    return set(found)


def store_error(node):
    return node.status()["store"]["error"]


def test_a_store_is_closed_to_other_users(site):
    site.start("ash")
    assert (site.state / "ash").stat().st_mode & 0o777 == 0o700


@pytest.mark.parametrize("full", [0, 1, 2], ids=["root", "journal", "keeper"])
def test_a_full_disk_stops_acknowledgements_until_there_is_room(site, full):
    name, stall_seconds = ["ash", "ash-1", "birch"][full], 15 if UNDER_TSAN else 2
    with mounted(site, name, "32m") as disk:
        cluster = site.start("ash ash birch", "--stall-timeout", f"{stall_seconds}s")
        node, other = cluster[full], cluster[full - 1]
        with Client(node) as client:
            client.push("x", [1])
            wait_trimmed(node)
            disk.fill()
            client.send(define={"series": [{"id": 1 + i, "name": b"x.%d" % i}
                                           for i in range(WIDTH)]})
            client.batch(ids=range(1, WIDTH + 1), values=[1] * WIDTH)
            client.send(flush={})
            assert "full" in wait_until(lambda: store_error(node))

            # The others go on for more epochs than a keeper queues. Only the root holds up rounds.
            for _ in range(12):
                other.push("x", [1])
                if full:
                    other.query("x")
            if full:
                assert totals(node, "x*") == (13, 13)
                assert other.status()["tree"][full]["disk_failing"]
            else:  # once an epoch does not fit in its log, and that is no stall
                other.welford("push", input=WIDE.replace(b"x", b"y"))
                wait_until(
                    lambda: other.query("x", fresh=False)["age_seconds"] > stall_seconds + 0.5)
            client.status()  # reads any Ack
            assert client.acknowledged == 1

            disk.free()
            client.flush()
        wait_until(lambda: not store_error(node))
        wait_trimmed(*cluster)
        assert totals(other, "x*") == (13 + WIDTH, 13 + WIDTH)
        assert node.log.count("disk is full") == node.log.count("can be written again") == 1

        cluster.kill()
        cluster = site.start("birch ash")
        assert totals(cluster[0], "x*") == (13 + WIDTH, 13 + WIDTH)
        cluster.drain()


@pytest.mark.parametrize("end", ["kill", "drain"])
def test_a_push_rides_through_a_restart_on_a_full_disk(site, end):
    with mounted(site, "birch", "32m") as disk:
        cluster = site.start("ash birch")
        with Pusher(cluster[1].address, block=lambda _: WIDE, pause=0.2) as pusher:
            wait_until(lambda: totals(cluster[0], "x.0")[0])
            disk.fill()
            wait_until(lambda: disk.fill() or store_error(cluster[1]))
            getattr(cluster, end)()
            disk.fill()
            cluster = site.start("ash birch", wait=False)
            wait_until(lambda: "disk is full" in cluster[1].log)
            disk.free()
            assert pusher.finish()["acknowledged"] == WIDTH * pusher.blocks
        cluster.wait_ready()
        assert counts(cluster[0]) == {pusher.blocks}
        cluster.drain()


def test_a_drain_gives_up_on_the_roots_full_disk(site):
    with mounted(site, "ash", "32m") as disk:
        cluster = site.start("ash birch")
        disk.fill()
        cluster[1].welford("push", input=WIDE)
        wait_until(lambda: store_error(cluster[0]))
        cluster[0].signal(signal.SIGUSR1)
        assert cluster.wait_exit() == 1
        assert "cannot drain" in cluster[0].log
        disk.free()
        cluster = site.start("ash birch")
        assert counts(cluster[0]) == {1}
        cluster.drain()


def test_steady_load_writes_many_times_what_the_disk_holds(site):
    with mounted(site, "ash", "64m"):
        # Wide buckets keep the state's size the same, however long this takes.
        cluster = site.start("ash", "--history", "2x1h")
        with Client(cluster[0]) as client:
            client.send(define={"series": [{"id": i, "name": b"x.%d" % i} for i in range(WIDTH)]})
            ids, values = list(range(WIDTH)), [1] * WIDTH
            for _ in range(60):  # each into the journal and the log
                client.batch(ids=ids, values=values)
                client.flush()
                client.query("x.0")
        assert "full" not in cluster.log
        cluster.kill()
        cluster = site.start("ash")
        assert counts(cluster[0]) == {60}
        cluster.drain()


def test_an_idle_cluster_writes_nothing(site):
    cluster = site.start("ash ash", interval="10ms")
    cluster[1].push("x", [1])
    wait_trimmed(cluster[1])
    before, epoch = (site.files("ash"), site.files("ash-1")), cluster[0].query()["epoch"]
    wait_until(lambda: cluster[1].query(fresh=False)["epoch"] > epoch + 50)
    assert (site.files("ash"), site.files("ash-1")) == before


def test_a_damaged_or_newer_store_stops_the_job_and_its_advice_works(site):
    cluster = site.start("ash birch")
    cluster[1].push("x", [1])
    cluster.drain()
    file = site.state / "birch/store.db"
    with closing(sqlite3.connect(file)) as db:
        db.execute("PRAGMA user_version = 3")
    before = site.files("ash"), site.files("birch")
    assert "birch: it has format 3" in site.refusal("ash birch")
    assert (site.files("ash"), site.files("birch")) == before

    file.write_bytes(b"")
    before = site.files("birch")
    assert "birch is damaged" in site.refusal("ash birch")
    assert site.files("birch") == before
    file.parent.rename(site.state.parent / "damaged")
    assert totals(site.start("ash birch")[1]) == (1, 1)


def test_a_flipped_bit_in_the_write_ahead_log_stops_the_start_and_its_advice_works(site):
    cluster = site.start("ash", interval="1h")
    log = site.state / "ash/store.db-wal"
    cluster[0].push("x", [1])
    cluster[0].push("x", [20])
    cluster.kill()
    damaged = bytearray(log.read_bytes())
    damaged[damaged.rindex(struct.pack("<d", 20))] ^= 1
    log.write_bytes(damaged)
    before = site.files("ash")
    assert "ash is damaged: it lacks its newest commits" in site.refusal("ash")
    assert site.files("ash") == before

    (site.state / "ash/commit-mark").unlink()
    cluster = site.start("ash")
    assert "cannot check that it has its newest commits" in cluster.log
    assert totals(cluster[0]) == (1, 1)


def test_a_write_ahead_log_that_is_deleted_shows_in_status_and_a_restart_loses_nothing(site):
    cluster = site.start("ash birch", interval="1h")
    cluster[1].push("x", [1, 2])
    (site.state / "birch/store.db-wal").unlink()
    assert "store.db-wal was moved, deleted" in wait_until(lambda: store_error(cluster[1]))
    assert cluster[1].welford("push", "x", "--timeout", "300ms", "--retry", "0s", 30,
                              status=None).returncode != 0
    cluster.kill()
    cluster = site.start("ash birch")
    assert totals(cluster[0]) == (2, 3)
    assert "commit-mark" not in cluster.log


def test_a_drain_keeps_what_the_roots_deleted_write_ahead_log_held(site):
    cluster = site.start("ash", interval="1h")
    cluster[0].push("x", [1, 2])
    (site.state / "ash/store.db-wal").unlink()
    cluster[0].signal(signal.SIGUSR1)
    assert cluster.wait_exit() == 1
    assert "cannot drain" in cluster.log
    assert totals(site.start("ash")[0]) == (2, 3)


def test_a_state_path_that_is_not_utf8_is_spelled_out(start, tmp_path):
    latin1 = tmp_path / os.fsdecode(b"caf\xe9")
    latin1.mkdir()
    (tmp_path / "link").symlink_to(latin1)
    flags = "--node", "ash", "--state-dir", tmp_path / "link"
    cluster = start(None, *flags, http=True)
    shown = f"{tmp_path}/caf\\xe9/ash"
    with Client(cluster[0], push=False) as client:
        assert client.status().store.path == shown
        (latin1 / "ash/store.db").rename(latin1 / "away")
        assert f"{shown}: store.db was moved" in wait_until(lambda: client.status().store.error)
    assert get(cluster[0], "/v1/status").json["store"]["path"] == shown
    (latin1 / "away").rename(latin1 / "ash/store.db")
    wait_until(lambda: not store_error(cluster[0]))


def test_two_daemons_cannot_open_one_store(site, start):
    first = site.start("ash")
    second = start(None, "--node", "ash", "--state-dir", site.state, wait=False)
    assert second.wait_exit() == 1
    assert "is in use by another process" in second.log
    first[0].push("x", [1])
    assert totals(first[0]) == (1, 1)
