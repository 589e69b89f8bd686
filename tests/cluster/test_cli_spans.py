"""Spans, steps and CSV, from the command and over HTTP, on a cluster with an archive."""

import csv
import io
import json
import time
from datetime import datetime, timedelta, timezone

import pandas
import pytest

import web
from harness import wait_until

HOUR = 3600
DAY = 24 * HOUR
NOW = int(time.time())
# An hour that is in the archive's hourly buckets, and one in its five-minute buckets.
OLD = (NOW - 5 * DAY) // DAY * DAY + 2 * HOUR
RECENT = (NOW - 5 * HOUR) // HOUR * HOUR
HOSTS = {"a": 10, "b": 10.01, "c": 10.02, "d": 9.99, "slow": 20}
INDIA = timezone(timedelta(hours=5, minutes=30))
IN_INDIA = {"env": {"TZ": "IST-5:30"}}


def written(unix, form="%Y-%m-%dT%H:%M:%S.000Z", zone=timezone.utc):
    return datetime.fromtimestamp(unix, zone).strftime(form)


def span(start, seconds):
    return "--from", written(start), "--to", written(start + seconds)


def rows_of(text):
    assert text.endswith("\r\n") and "\n" not in text.replace("\r\n", "")
    return list(csv.DictReader(io.StringIO(text, newline=""), strict=True))


@pytest.fixture(scope="module")
def archived(start_shared, tmp_path_factory):
    """In each minute from an hour before OLD and RECENT to two after, `load` reads the minutes
    since then. The second node is no keeper."""
    cluster = start_shared(2, "--state-dir", tmp_path_factory.mktemp("state"),
                           statsd=True, http=True)
    cluster[0].statsd("".join(f"load:{minute}|h|T{start + 60 * minute + 1}\n"
                              for start in (OLD, RECENT) for minute in range(-60, 120)))
    cluster[1].statsd("".join(f"step:{value + minute % 2 / 8}|h|#host:{host}|T{OLD + 60 * minute}\n"
                              for host, value in HOSTS.items() for minute in range(1, 60)))
    for node in cluster:
        node.query()
    return cluster


@pytest.fixture(params=[0, 1], ids=["keeper", "other"])
def node(archived, request):
    return archived[request.param]


def test_each_way_to_write_an_hour_gives_its_samples(node):
    def local(unix, form):
        return written(unix, form, INDIA)

    for options in [
            span(RECENT, HOUR),
            ("--from", local(RECENT, "%F %R"), "--to", local(RECENT + HOUR, "%FT%T+05:30")),
            ("--from", local(RECENT, "%R"), "--to", local(RECENT + HOUR, "%R")),
            ("--window", "1h", "--to", local(RECENT + HOUR, "%R"))]:
        answer = json.loads(node.welford("query", "load", "--json", *options, **IN_INDIA).stdout)
        window, (series,) = answer["window"], answer["series"]
        assert (window["from"], window["to"]) == (written(RECENT), written(RECENT + HOUR))
        assert window["requested_to"] == window["to"]
        assert (window["clipped"], window["no_keeper"], window["gaps"]) == (False, False, [])
        assert [series[key] for key in ("count", "mean", "min", "max")] == [60, 29.5, 0, 59]
    assert node.series("load", "--from", "9h ago")["count"] == 180


def test_the_text_gives_the_true_span_and_the_buckets_in_local_time(node):
    text = node.welford("query", "load", *span(OLD + 600, HOUR), "--step", "1h", **IN_INDIA).stdout
    day = written(OLD, "%F")
    assert f"\nCovers {day} 07:30:00 to 09:30:00 +05:30 (2 h 0 min).\n" in text
    assert [line.split()[:3] for line in text.splitlines() if line.startswith("  ")] == [
        [day, "07:30:00", "+05:30,"], [day, "08:30:00", "+05:30,"]]


def test_a_span_with_no_samples_is_spelled_out(node):
    done = node.welford("query", "load", *span(OLD - DAY, HOUR), status=1, **IN_INDIA)
    assert done.stderr.endswith(
        f'"load" and has samples from {written(OLD - DAY, "%F")} 07:30:00 to 08:30:00 +05:30\n')


def test_a_timeline_in_csv_is_read_by_pandas(node):
    text = node.welford("query", "load", *span(RECENT, HOUR), "--step", "15m", "--csv").stdout
    frame = pandas.read_csv(io.StringIO(text), parse_dates=["from_utc", "to_utc"])
    assert [time.timestamp() for time in frame.from_utc] == list(range(RECENT, RECENT + HOUR, 900))
    assert list(frame["mean"]) == [7, 22, 37, 52] and set(frame.seconds) == {900}
    assert list(frame["sum"]) == [105, 330, 555, 780] and frame.distinct.isna().all()
    assert web.get(node, "/v1/query", pattern="load", step="15m", format="csv", **{
        "from": written(RECENT), "to": written(RECENT + HOUR)}).body.decode() == text


def test_a_past_comparison_names_the_slow_host(node):
    options = "step", "--by", "host", *span(OLD, HOUR)
    assert node.welford("compare", *options).stdout.endswith("stands out: slow (high).\n")
    rows = rows_of(node.welford("compare", *options, "--csv", "--stat", "mean").stdout)
    groups = json.loads(node.welford("compare", *options, "--json").stdout)["series"]
    assert [(row["host"], *(json.loads(row[key]) for key in ("value", "score", "odd")))
            for row in rows] == [
        (one["tags"]["host"], one["value"], one["score"], one["odd"]) for one in groups]
    assert len(rows) == len(HOSTS)


def test_a_span_from_before_the_archive_is_clipped(node):
    done = node.welford("query", "load", "--from", "90d ago", "--csv")
    assert [row["count"] for row in rows_of(done.stdout)] == ["360"]
    assert "CLIPPED: the span begins before" in done.stderr
    response = web.get(node, "/v1/query", pattern="load", format="csv", **{"from": "90d ago"})
    assert "clipped" in response.headers["Welford-Warnings"].split(", ")


def test_http_takes_an_offset_whose_plus_became_a_space_and_no_local_time(node):
    start, end = (written(unix, "%FT%T+05:30", INDIA) for unix in (OLD, OLD + HOUR))
    answer = web.request(node, "GET", f"/v1/query?pattern=load&from={start}&to={end}&step=1h").json
    assert (answer["window"]["from"], answer["window"]["step_seconds"]) == (written(OLD), HOUR)
    assert [(bucket["mean"], bucket["sum"] / bucket["count"])
            for bucket in answer["series"][0]["buckets"]] == [(29.5, 29.5)]
    for target, why in [("/v1/query?from=14:00", "names no time zone"),
                        ("/v1/query?from=1h+ago&window=5m", "not both"),
                        ("/v1/query?step=0", "under 1ms"),
                        ("/v1/query?format=csv&histogram", "not both"),
                        ("/metrics/global?to=1h+ago", 'unknown parameter "to"')]:
        response = web.request(node, "GET", target)
        assert response.status == 400 and why in response.message


def test_wait_judges_the_samples_since_a_time(node):
    node.welford("wait", "load", "--from", "9h ago", "--until", "count == 180", "--timeout", "30s")


def test_status_says_how_far_back_the_archive_reaches(node):
    status = web.get(node, "/v1/status").json
    assert status["archive"]["seconds"] == 30 * DAY and status["archive"]["from"] <= written(OLD)
    text = node.welford("status").stdout
    assert "\nThe archive reaches back to " in text and "\nHistory:  this node holds" in text
    metrics = web.get(node, "/metrics").body.decode()
    assert f"\nwelford_archive_max_seconds {30 * DAY}\n" in metrics


def test_a_delete_tells_expired_series_from_a_mistyped_name(start, tmp_path):
    node = start(None, "--state-dir", tmp_path / "state", "--expire", "1s", statsd=True)[0]
    node.statsd(f"gone:1|h|T{OLD}\nkept:1|h|T{OLD}\n")
    wait_until(lambda: not node.query()["series"], "the series to expire")
    assert "no series matches" in node.welford("delete", "gnoe", status=1).stderr
    assert node.welford("delete", "gone", "--dry-run").stdout.endswith(
        "Would delete 1 expired series from the archive.\n")
    assert "Deleted the expired series" in node.welford("delete", "gone").stdout
    assert node.series("--from", "9d ago")["name"] == "kept"
    node.welford("delete", "gone", status=1)


def test_a_long_answer_from_the_archive_has_the_same_csv_over_http(node):
    node.statsd("".join(f"many.{node.rank}:{i}|g|#k{i % 3}:{i}|T{OLD + 1}\n" for i in range(3000)))
    pattern = f"many.{node.rank}"
    text = node.welford("query", pattern, *span(OLD, HOUR), "--fresh", "--csv").stdout
    assert sorted(int(row["mean"]) for row in rows_of(text)) == list(range(3000))
    assert web.get(node, "/v1/query", pattern=pattern, format="csv", **{
        "from": written(OLD), "to": written(OLD + HOUR)}).body.decode() == text
