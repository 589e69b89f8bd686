"""The Python package, asking a real archive through a keeper and through a node that is none."""

import statistics
import time
from datetime import datetime, timedelta, timezone

import pytest

from harness import wait_until
from python_client import welford

HOUR = timedelta(hours=1)
TODAY = datetime.fromtimestamp(time.time() // 86400 * 86400, timezone.utc)
NIGHT = TODAY - timedelta(days=5)  # old enough for buckets of an hour
HOSTS = "abcdef"


def values(host, hour):
    """Host f is slow from 02:00 to 03:00."""
    slow = 50 * (host == "f" and hour == 2)
    return [100 + hour + slow + HOSTS.index(host) / 8 + minute % 3 for minute in range(0, 60, 2)]


@pytest.fixture(scope="module")
def cluster(start_shared, tmp_path_factory):
    return start_shared(2, "--state-dir", tmp_path_factory.mktemp("state"), statsd=True)


@pytest.fixture(params=[0, 1], ids=["keeper", "other"])
def client(request, cluster, name):
    """`name` has four hours of samples from each host, and one sample from now."""
    cluster[1].statsd("".join(
        f"{name}:{value}|ms|#host:{host}|T{int((NIGHT + hour * HOUR).timestamp()) + 120 * at}\n"
        for host in HOSTS for hour in range(4) for at, value in enumerate(values(host, hour))
    ) + f"{name}:1|ms|#host:a\n")
    with welford.Client(cluster[request.param].address) as client:
        wait_until(lambda: sum(s.count for s in client.query(name, fresh=True)) == 721, "samples")
        yield client


def test_an_hour_of_last_week_is_exact_and_states_its_span(client, name):
    start, end = NIGHT + 2.25 * HOUR, NIGHT + 2.5 * HOUR
    answer = client.query(name, start=start, end=end)
    coverage = answer.coverage
    assert (coverage.asked_start, coverage.asked_end) == (start, end)
    assert (coverage.start, coverage.end) == (NIGHT + 2 * HOUR, NIGHT + 3 * HOUR)
    assert (coverage.clipped, coverage.no_keeper, coverage.gaps) == (False, False, ())
    for host, series in zip(HOSTS, answer, strict=True):
        assert (series.count, series.sum) == (30, sum(values(host, 2)))
        assert series.variance == pytest.approx(statistics.pvariance(values(host, 2)), rel=1e-13)
    assert client.query(name, window=HOUR, end=NIGHT + 3 * HOUR).series == answer.series


def test_a_step_joins_buckets(client, name):
    answer = client.query(name, {"host": "b"}, start=timedelta(days=7), step=2 * HOUR)
    assert [(row["start"], row["end"], row["count"], row["count_rate"], row["mean"])
            for row in answer.rows()] == [
        (NIGHT + hour * HOUR, NIGHT + (hour + 2) * HOUR, 60, pytest.approx(60 / 7200),
         statistics.mean(values("b", hour) + values("b", hour + 1))) for hour in (0, 2)]
    assert answer.rows()[1]["p99"] == pytest.approx(max(values("b", 3)), rel=0.006)


def test_a_comparison_finds_the_host_that_was_slow_then(client, name):
    for hour, odd in (1, []), (2, ["f"]):
        answer = client.compare(name, by="host", start=f"{NIGHT:%F} {hour}:00Z",
                                end=f"{hour + 1}:00Z")
        assert len(answer) == 6 and [group.tags["host"] for group in answer if group.odd] == odd


def test_a_watch_reaches_the_archive_with_each_epoch(client, name):
    with client.watch(name, start=NIGHT, merge=True) as watch:
        assert next(watch)[0].count == 721
        client.push(name, 1, {"metric_type": "timing"})
        wait_until(lambda: sum(series.count for series in next(watch)) == 722, "the new sample")


def test_a_delete_reaches_the_archive(client, name):
    deleted = client.delete(name, {"host": "f"})
    assert (deleted, deleted.reaches_archive) == (1, True)
    answer = client.query(name, start=NIGHT, end=NIGHT + 4 * HOUR, fresh=True)
    assert [series.tags["host"] for series in answer] == list(HOSTS[:-1])


def test_without_an_archive_an_old_span_is_clipped(start):
    with welford.Client(start(None)[0].address) as client:
        client.push("x", 1)
        coverage = client.query(start=NIGHT, fresh=True).coverage
        assert coverage.clipped and not coverage.no_keeper and coverage.start > TODAY - 2 * HOUR
        assert not client.delete("x").reaches_archive
