"""The archive stays within its size, and gives way on a disk that is small, full or failing."""

import os
import random
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest

from archived import (DAY_MS, HOUR_MS, Sent, days_ago, files_of, hourly, lines_of, wait_filed,
                      warnings)
from asking import ask, status
from durable import NO_LEAK_CHECK, small_disk, totals
from harness import wait_until
from launching import SANITIZED
from web import push

NAMES = [f"x{number}" for number in range(100)]  # a day of these takes about 40 kB


def disk_bytes(store):
    """What du gives for the archive's files, also for one that is being written."""
    sizes = {}
    for path in store.glob("archive/*"):
        with suppress(FileNotFoundError):
            found = path.stat()
            sizes[found.st_ino] = found.st_blocks * 512
    return sum(sizes.values())


def wait_merged(sent, node, *stores):
    """Waits for one file a day. A merge needs room of its own, which may yet cost an old file."""
    def merged():
        archive = wait_filed(node, *stores)
        days = {ms // DAY_MS for _, ms, _ in sent.samples if ms >= archive.from_unix_ms}
        return archive.files == len(days) and archive

    return wait_until(merged, "the merges")


def assert_has_the_newest(sent, *nodes):
    """Returns how far back the status says that the archive reaches."""
    from_ms = status(nodes[0]).archive.from_unix_ms
    for node in nodes:
        answer = ask(node, from_unix_ms=days_ago(29))
        assert answer.coverage.clipped and not answer.coverage.gaps
        assert abs(answer.coverage.from_unix_ms - from_ms) <= HOUR_MS
        sent.assert_stated(answer)
    return from_ms


def test_the_oldest_files_go_to_keep_the_archive_within_its_size(site):
    cluster, sent = site.start("ash birch birch", "--archive-size", "200kB", http=True), Sent()
    stores = site.state / "ash", site.state / "birch"

    def has_day(day):
        assert max(map(disk_bytes, stores)) <= 200_000
        ask(cluster[0], "none")
        return not status(cluster[0]).archive.unfiled_bytes

    for day in range(10, 3, -1):
        sent.push(cluster[2], hourly(NAMES, day))
        wait_until(lambda: has_day(day))
    assert 100_000 < wait_merged(sent, cluster[0], *stores).bytes <= 200_000
    from_ms = assert_has_the_newest(sent, *cluster)
    assert days_ago(9) < from_ms < days_ago(5)

    sent.push(cluster[2], hourly(NAMES, 20))  # older than all that has room
    wait_filed(cluster[0], *stores)
    assert assert_has_the_newest(sent, *cluster) == from_ms
    assert totals(cluster[2], "x*")[0] == len(sent.samples)
    assert not warnings(cluster[0])
    cluster.kill()

    cluster = site.start("ash birch", "--archive-size", "60kB")
    wait_filed(cluster[0], *stores, files=1)
    assert days_ago(4) - HOUR_MS <= assert_has_the_newest(sent, *cluster) <= days_ago(4) + HOUR_MS


def test_a_backfill_that_is_too_large_keeps_its_newest_days(site):
    cluster, sent = site.start("ash birch", "--archive-size", "200kB", http=True), Sent()
    sent.push(cluster[1], hourly(NAMES, *range(4, 16)))
    wait_merged(sent, cluster[0], site.state / "ash", site.state / "birch")
    assert days_ago(9) < assert_has_the_newest(sent, *cluster) < days_ago(4)


def test_an_archive_with_room_for_no_file_holds_up_nothing(site):
    cluster, sent = site.start("ash birch", "--archive-size", "4KiB", http=True), Sent()
    sent.push(cluster[1], hourly(NAMES, 5, 4))
    ask(cluster[0])
    wait_until(lambda: not status(cluster[0]).archive.unfiled_bytes, "them to be given up")
    assert not files_of(site.state / "ash")
    assert assert_has_the_newest(sent, *cluster) >= days_ago(3) - HOUR_MS


@contextmanager
def small_archive_disk(site, hosts):
    """Gives the last host's archive a disk of 1 MiB. Yields it, and a path to that store."""
    site.start(hosts).drain()
    store = site.state / hosts.split()[-1]
    with small_disk(store / "archive", "1m") as disk:
        site.options |= {"prefix": disk.prefix, "env": NO_LEAK_CHECK}
        yield disk, Path(f"/proc/{disk.prefix[-1]}/root{store}")


def test_the_archive_leaves_a_disk_its_last_tenth_and_is_not_wiped_out_by_others(site):
    with small_archive_disk(site, "ash") as (disk, store):
        cluster, sent = site.start("ash", http=True), Sent()
        for first in range(24, 12, -5):
            sent.push(cluster[0], hourly(NAMES + [name.upper() for name in NAMES],
                                         *range(first - 4, first + 1)))
            wait_filed(cluster[0], store)
            assert disk_bytes(store) <= 0.9 * 2**20 + 4096  # a tenth in whole blocks
        before = wait_merged(sent, cluster[0], store).bytes
        assert before > 0.6 * 2**20
        assert "nine tenths full" in warnings(cluster[0])
        assert days_ago(21) < assert_has_the_newest(sent, cluster[0]) < days_ago(15)

        disk.fill()
        for day in range(8, 3, -1):  # all of these fit in the place of one old file
            sent.push(cluster[0], hourly(["small"], day))
            assert 0.8 * before < wait_merged(sent, cluster[0], store).bytes <= before
        assert_has_the_newest(sent, cluster[0])
        cluster.drain()


@pytest.mark.parametrize("failing", [pytest.param("birch", marks=pytest.mark.slow), "ash birch"])
def test_an_archive_that_cannot_be_written_harms_no_acknowledgement(site, failing):
    site.start("ash birch").drain()
    obstacles = [site.state / name / "archive" / draft
                 for name in failing.split() for draft in ("making", "fetching")]
    for path in obstacles:
        path.mkdir(parents=True)
    sent = Sent()
    for day in 9, 8:
        cluster = site.start("ash birch", http=True)
        sent.push(cluster[1], hourly(NAMES[:5], day))
        wait_until(lambda: "the archive cannot be written" in warnings(cluster[0]))
        sent.push(cluster[1], hourly(NAMES[5:9], day))
        sent.assert_whole(*cluster)
        if day == 9:
            cluster.kill()
    for path in obstacles:
        path.rmdir()
    wait_filed(cluster[0], site.state / "ash", site.state / "birch")
    wait_until(lambda: not warnings(cluster[0]), "the warnings to go")
    sent.assert_whole(*cluster)


def test_a_full_disk_under_the_archive_harms_no_acknowledgement(site):
    with small_archive_disk(site, "ash birch") as (disk, store):
        disk.fill()
        cluster, sent = site.start("ash birch", http=True), Sent()
        sent.push(cluster[1], hourly(NAMES[:9], 9, 8))
        wait_until(lambda: "nine tenths full" in warnings(cluster[0]))
        sent.push(cluster[1], hourly(NAMES[:9], 7))
        wait_until(lambda: len(files_of(site.state / "ash")) == 3, "the other keeper's files")
        sent.assert_whole(*cluster)

        disk.free()
        wait_filed(cluster[0], store, files=3)
        wait_until(lambda: not warnings(cluster[0]), "the warning to go")
        cluster.drain()


@pytest.mark.slow
@pytest.mark.skipif(SANITIZED, reason="a sanitizer holds on to freed memory")
def test_disk_and_memory_stay_flat_once_the_archive_is_at_its_bound(site):
    cluster = site.start("ash birch birch", "--archive-size", "5MB", http=True)
    chance, stores, readings = random.Random(4), (site.state / "ash", site.state / "birch"), []
    for day in range(28, 2, -1):
        for hours in range(12), range(12, 24):
            samples = [(f"x{number}", days_ago(day) + hour * HOUR_MS + 1000, chance.random())
                       for number in range(3000) for hour in hours]
            assert push(cluster[2], lines_of(samples)).json["accepted"] == len(samples)
            wait_filed(cluster[0], *stores)
            assert max(map(disk_bytes, stores)) <= 5_000_000
        ask(cluster[2], "x1*", from_unix_ms=days_ago(29))
        readings.append([sum(path.stat().st_size for path in stores[0].glob("store*")) / 2**20,
                         len(os.listdir(f"/proc/{cluster[0].pid}/fd")),
                         *(node.memory_mib("VmRSS") for node in cluster)])
    print(*readings, sep="\n")
    assert status(cluster[0]).archive.from_unix_ms > days_ago(9)
    for figures in zip(*readings):
        assert max(figures[-8:]) <= 1.1 * max(figures[:-8]), figures
