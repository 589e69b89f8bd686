"""The archive's times: steps and rates over old buckets, and wall clocks that are wrong."""

import pytest

from archived import (DAY_MS, HOUR_MS, MINUTE_MS, Sent, days_ago, hourly, now_ms, shifted_clock,
                      spans, wait_filed)
from asking import ask, delete
from web import push


def every(name, period_ms, from_ms, length_ms):
    """Each sample is the seconds since the one before, so the rate is 1."""
    return [(name, ms, period_ms / 1000) for ms in range(from_ms, from_ms + length_ms, period_ms)]


@pytest.fixture
def node(site):
    return site.start("ash", http=True)[0]


@pytest.mark.parametrize("days, width_ms", [(4, HOUR_MS), (1, 5 * MINUTE_MS)])
def test_a_step_finer_than_the_buckets_gives_whole_buckets_and_true_rates(node, days, width_ms):
    start = days_ago(days) + HOUR_MS
    Sent().push(node, every("x", width_ms // 4, start, 3 * width_ms))
    (series,) = ask(node, from_unix_ms=start, step_ms=MINUTE_MS).series
    assert spans(series.buckets) == [(start + i * width_ms, start + (i + 1) * width_ms)
                                     for i in range(3)]
    assert [bucket.figures.rate for bucket in series.buckets] == [1, 1, 1]


def test_a_step_with_no_span_covers_the_archive(node):
    Sent().push(node, hourly(["x"], 9, 5))
    (series,) = ask(node, step_ms=DAY_MS).series
    assert [(bucket.from_unix_ms, bucket.count) for bucket in series.buckets] == [
        (days_ago(9), 24), (days_ago(5), 24)]


def test_a_series_that_is_older_than_the_span_and_the_cluster_clips_nothing(node):
    Sent().push(node, [("x", days_ago(10), 1.0), ("x", days_ago(3), 1.0)])
    coverage = ask(node, from_unix_ms=days_ago(7)).coverage
    assert (coverage.from_unix_ms, coverage.clipped) == (days_ago(7), False)


@pytest.mark.parametrize("silent_hours", [0, 3, 5 * 24])
def test_a_counter_that_fell_silent_before_a_span_counts_as_0_in_it(node, silent_hours):
    start = days_ago(4) + 12 * HOUR_MS

    def count(host, from_ms, hours):
        assert push(node, "".join(f"served:100|c|#host:{host}|T{ms // 1000}\n" for ms in range(
            from_ms, from_ms + hours * HOUR_MS, 10_000))).json["accepted"] == 360 * hours

    def assert_only_stuck_is_idle():
        answer = ask(node, "served", by=[b"host"], compare={}, from_unix_ms=start,
                     to_unix_ms=start + 2 * HOUR_MS)
        assert {each.tags[-2].value: (each.count, each.odd) for each in answer.series} == {
            b"stuck": (0, True), **{b"%d" % host: (720, False) for host in range(8)}}

    for host in "stuck", "reborn":
        count(host, start - (silent_hours + 1) * HOUR_MS, 1)
    for host in range(8):
        count(host, start - HOUR_MS, 3)
    assert delete(node, "served", host="reborn") == 1
    for host in "reborn", "later":
        count(host, start + 3 * HOUR_MS, 1)
    assert_only_stuck_is_idle()
    wait_filed(node)
    assert_only_stuck_is_idle()


def test_a_short_stop_does_not_count_against_the_days_before_the_cluster_began(site):
    cluster = site.start("ash", http=True)
    Sent().push(cluster[0], hourly(["x"], 9))
    cluster.drain()
    assert 0 < ask(site.start("ash")[0], from_unix_ms=days_ago(9)).coverage.uncovered < 1e-3


@pytest.mark.parametrize("seconds", [8 * 3600 + 20, 40 * 86400, -5 * 86400])
def test_a_start_with_a_wrong_clock_neither_moves_nor_removes_the_archive(site, tmp_path, seconds):
    cluster, sent = site.start("ash", http=True), Sent()
    sent.push(cluster[0], hourly(["x"], 9, 8) + [("x", now_ms() - 3 * HOUR_MS, 1.0)])
    wait_filed(cluster[0], site.state / "ash")
    cluster.drain()

    cluster = site.start("ash", prefix=shifted_clock(tmp_path, seconds))
    wait_filed(cluster[0], site.state / "ash")
    cluster.drain()

    node = site.start("ash", http=True)[0]
    sent.assert_whole(node)
    # Old samples fit the old buckets, and so join none of them.
    sent.push(node, every("y", 10 * MINUTE_MS, days_ago(9), DAY_MS))
    hour = days_ago(9) + 2 * HOUR_MS, days_ago(9) + 3 * HOUR_MS
    answer = ask(node, from_unix_ms=hour[0], to_unix_ms=hour[1])
    assert spans([answer.coverage]) == [hour]
    sent.assert_stated(answer)
