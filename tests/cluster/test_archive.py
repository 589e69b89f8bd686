"""What goes into the archive comes out exactly, from any node, until it is deleted or too old."""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from http.client import HTTPException

import pytest

from archived import (DAY_MS, FOUR, HOUR_MS, MINUTE_MS, Sent, days_ago, files_of, hourly, lines_of,
                      now_ms, shifted_clock, wait_filed)
from asking import ask, delete, status
from datasets import nab_with_times, needs_public_data
from exact import assert_accurate
from harness import wait_until
from web import push_once
from wire import Client, statistics_dict

BRIEF = "--history", "4x100ms"


def nab_until_now():
    """Both files end within the last ten minutes, and each hour begins with a sample."""
    end_ms = now_ms() // (5 * MINUTE_MS) * 5 * MINUTE_MS - 5 * MINUTE_MS
    return [(name, end_ms - rows[-1][0] + ms, value)
            for name, rows in nab_with_times().items() for ms, value in rows]


def assert_each_hour(sent, *nodes):
    """The nodes take turns. The last hour is not over."""
    hours = sorted({ms // HOUR_MS * HOUR_MS for _, ms, _ in sent.samples})[:-1]
    assert len(hours) >= 14 * 24 - 1
    for from_ms, node in zip(hours, itertools.cycle(nodes)):
        answer = ask(node, from_unix_ms=from_ms, to_unix_ms=from_ms + HOUR_MS, fresh=False)
        coverage = answer.coverage
        assert (coverage.from_unix_ms, coverage.to_unix_ms) == (from_ms, from_ms + HOUR_MS)
        assert not (coverage.clipped or coverage.gaps)
        sent.assert_stated(answer)


@needs_public_data
def test_the_nab_files_give_the_exact_statistics_of_any_hour_also_after_a_kill(site):
    cluster, sent = site.start(FOUR, http=True), Sent()
    sent.push(cluster[3], nab_until_now())
    sent.assert_whole(*cluster)
    assert_each_hour(sent, cluster[1], cluster[3])
    wait_filed(cluster[0])
    cluster.kill()

    cluster = site.start(FOUR)
    assert [node.keeper for node in status(cluster[0]).tree] == [True, True, True, False]
    sent.assert_whole(*cluster)
    assert_each_hour(sent, cluster[3], cluster[1])


@needs_public_data
def test_kills_in_the_middle_of_the_nab_files_lose_and_repeat_nothing(site):
    sent, chance = Sent(), random.Random(18)
    sent.samples = nab_until_now()
    chance.shuffle(sent.samples)
    parts = [sent.samples[at:at + 100] for at in range(0, len(sent.samples), 100)]
    done = []

    def send(node):
        with suppress(OSError, HTTPException):
            for number, part in list(enumerate(parts))[len(done):]:
                assert push_once(node, str(number), lines_of(part)).json["accepted"] == len(part)
                done.append(number)

    for share in 0.3, 0.6:
        cluster = site.start(FOUR, interval="10ms", http=True)
        with ThreadPoolExecutor() as pool:
            sending = pool.submit(send, cluster[3])
            wait_until(lambda: sending.done() or len(done) > share * len(parts))
            cluster.kill()
        sending.result()
    cluster = site.start(FOUR, http=True)
    send(cluster[3])
    assert len(done) == len(parts)
    sent.assert_whole(*cluster)
    assert_each_hour(sent, *cluster)


def test_live_samples_age_into_the_archive_whatever_the_history_becomes(site):
    values, chance, began_ms = [], random.Random(2), now_ms()
    for history, ending in (("4x100ms", "kill"), ("2x50ms,3x1s", "drain"), ("60x10s", "kill"),
                            ("2x70ms", "drain")):
        cluster = site.start(FOUR, "--history", history)
        with Client(cluster[3]) as client:
            end = time.monotonic() + 0.6
            for node in itertools.takewhile(lambda _: time.monotonic() < end,
                                            itertools.cycle(cluster)):
                values.append(chance.gauss(1e9, 1))
                client.push("x", values[-1:])
                answer = ask(node, from_unix_ms=began_ms, timeline=True)
                (series,) = answer.series
                assert_accurate(statistics_dict(series), values)
                assert series.last == values[-1] and not answer.coverage.gaps
                assert sum(bucket.count for bucket in series.buckets) == len(values)
                assert all(one.to_unix_ms <= later.from_unix_ms
                           for one, later in itertools.pairwise(series.buckets))
        getattr(cluster, ending)()
    node = site.start(FOUR, *BRIEF)[3]
    wait_until(lambda: not ask(node, window_ms=100).series, "the last sample to age")
    wait_filed(node)
    assert_accurate(statistics_dict(ask(node, window_ms=HOUR_MS).series[0]), values)


def names(node, **query):
    return [series.name.decode() for series in ask(node, **query).series]


def test_a_delete_reaches_the_archive_and_expiry_does_not(site):
    cluster, sent = site.start(FOUR, *BRIEF, "--expire", "1s", http=True), Sent()
    stores = [site.state / name for name in FOUR.split()[:3]]
    secrets = "private-expired", "confidential-live"  # they share no start, which a file would cut

    def on_disk(name):
        return [name.encode() in b"".join(map(read_if_there, files_of(store))) for store in stores]

    sent.push(cluster[3], hourly(["kept", secrets[0]], 5, 1))
    cluster[3].push("brief", [1, 2])
    wait_until(lambda: not names(cluster[3]), "all to expire")
    assert ask(cluster[3], "brief", window_ms=HOUR_MS).series[0].sum == 3
    assert delete(cluster[3], "brief") == 0
    sent.assert_whole(*cluster)

    sent.push(cluster[3], hourly([secrets[1]], 5))
    for name in reversed(secrets):
        wait_filed(cluster[0], *stores)
        assert all(on_disk(name))
        delete(cluster[3], name)
        sent.samples = [sample for sample in sent.samples if sample[0] != name]
        sent.assert_whole(*cluster)
        wait_until(lambda: not any(on_disk(name)), "the delete to reach the files")

    delete(cluster[1], "kept")
    sent.samples = []
    sent.push(cluster[1], hourly(["kept"], 5, 4))
    cluster.kill()
    sent.assert_whole(*site.start(FOUR, *BRIEF))


def read_if_there(path):
    with suppress(FileNotFoundError):
        return path.read_bytes()
    return b""


def test_days_later_buckets_are_hours(site, tmp_path):
    cluster, sent, store = site.start("ash ash", http=True), Sent(), site.state / "ash"
    sent.push(cluster[1], [("x", days_ago(1) + minute * MINUTE_MS, minute / 7)
                           for minute in range(180)])
    query = {"from_unix_ms": days_ago(1), "to_unix_ms": days_ago(0), "timeline": True}
    for days, files, counts in (0, 3, [5] * 36), (3, 1, [60] * 3), (28, 1, [60] * 3):
        cluster.kill()
        cluster = site.start("ash ash", prefix=shifted_clock(tmp_path, days * DAY_MS // 1000))
        wait_until(lambda: len(files_of(store)) == status(cluster[0]).archive.files == files)
        answer = ask(cluster[1], **query)
        assert [bucket.count for series in answer.series for bucket in series.buckets] == counts
        sent.assert_stated(answer)


def test_a_month_later_a_file_is_gone(site, tmp_path):
    """Ageing catches up at a limited pace, so the sample is from the last second of its hour."""
    cluster, store = site.start("ash ash", http=True), site.state / "ash"
    Sent().push(cluster[1], [("x", days_ago(1) + HOUR_MS - 1000, 1.0)])
    wait_filed(cluster[0], store, files=1)
    cluster.kill()
    cluster = site.start("ash ash", prefix=shifted_clock(tmp_path, 31 * DAY_MS // 1000))
    wait_until(lambda: len(files_of(store)) == status(cluster[0]).archive.files == 0)
    answer = ask(cluster[1], from_unix_ms=days_ago(1), to_unix_ms=days_ago(0))
    assert answer.coverage.clipped and not answer.series
    assert ask(cluster[1]).series[0].count == 1


def test_a_shorter_archive_drops_the_oldest_and_a_longer_one_claims_none_of_it(site):
    cluster, sent = site.start("ash birch", http=True), Sent()
    stores = site.state / "ash", site.state / "birch"
    sent.push(cluster[1], hourly("xy", 9, 6, 3))
    wait_filed(cluster[0], *stores, files=3)
    cluster.drain()
    for archive in "5d", "30d":
        cluster = site.start("ash birch", "--archive", archive)
        wait_filed(cluster[0], *stores, files=1)
        answer = ask(cluster[1], from_unix_ms=days_ago(20))
        assert answer.coverage.clipped and answer.coverage.from_unix_ms >= days_ago(5)
        assert [series.count for series in answer.series] == [24, 24]
        sent.assert_stated(answer)
        assert ask(cluster[1], from_unix_ms=days_ago(6), to_unix_ms=days_ago(5)).coverage.clipped
        assert [series.count for series in ask(cluster[1]).series] == [72, 72]
        cluster.drain()


@pytest.mark.parametrize("flags", [["--archive", "off"], ["--history", "off"]], ids=" ".join)
def test_an_archive_that_was_off_claims_nothing_of_that_time(site, flags):
    cluster, sent = site.start("ash birch", http=True), Sent()
    sent.push(cluster[1], hourly("x", 6))
    wait_filed(cluster[0], files=1)
    cluster.drain()

    cluster = site.start("ash birch", *flags, http=True)
    sent.push(cluster[1], hourly("x", 3))
    assert ask(cluster[0]).series[0].count == 48 and not status(cluster[0]).HasField("archive")
    if "--archive" in flags:
        answer = ask(cluster[1], from_unix_ms=now_ms() - 9 * DAY_MS)
        assert answer.coverage.clipped and not answer.series
    wait_until(lambda: not files_of(site.state / "ash") + files_of(site.state / "birch"))
    cluster.drain()

    answer = ask(site.start("ash birch")[1], from_unix_ms=days_ago(9))
    assert answer.coverage.clipped
    sent.assert_stated(answer)
