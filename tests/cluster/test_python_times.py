"""The times that the Python package takes, and replies that only a played node gives on demand."""

import pickle
import time
from datetime import date, datetime, timedelta, timezone

import numpy as np
import pytest

from package import run_script
from played import echo, played_node
from python_client import NOWHERE, welford

UTC = timezone.utc
NOON = datetime(2026, 7, 1, 12, tzinfo=UTC)


@pytest.fixture
def asked(monkeypatch):
    """asked(start=...) gives the span that reached a node, from a client that is at UTC+2."""
    def ask(**times):
        coverage = welford.Client(address).query(**times).coverage
        return coverage.asked_start, coverage.asked_end

    with played_node(lambda request: [{"answer": {"coverage": echo(request)}}]) as address:
        with monkeypatch.context() as patch:
            patch.setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3")
            time.tzset()
            yield ask
        time.tzset()


@pytest.mark.parametrize("noon", [
    NOON, NOON.astimezone(timezone(timedelta(hours=-7))), datetime(2026, 7, 1, 14),
    NOON.timestamp(), int(NOON.timestamp()), np.int64(NOON.timestamp()), "2026-07-01 14:00",
    "2026-07-01T12:00:00Z", " 2026-07-01T05:00-07:00\n", "@1782907200"], ids=repr)
def test_each_form_of_one_time(asked, noon):
    assert asked(start=noon) == (NOON, None)
    assert asked(end=noon) == asked(end=noon, window=60) == (None, NOON)


def test_the_times_of_pandas(asked):
    pandas = pytest.importorskip("pandas")
    assert asked(start=pandas.Timestamp("2026-07-01 14:00"),
                 end=pandas.Timestamp("2026-07-01 13:00:00.250Z")) == (
        NOON, NOON + timedelta(hours=1, milliseconds=250))
    with pytest.raises(welford.InvalidError, match="start is not a time"):
        asked(start=pandas.NaT)


def test_times_at_the_edges(asked):
    assert asked(start=date(2026, 7, 1), end="03:00") == (NOON - timedelta(hours=14),
                                                          NOON - timedelta(hours=11))
    twice = datetime(2025, 10, 26, 2, 30)
    first, second = asked(start=twice, end=twice.replace(fold=1))
    assert second - first == timedelta(hours=1)
    for beginning in 0, datetime.min, timedelta.max:  # not taken for "no start", and so for totals
        start, end = asked(start=beginning, end=datetime.max)
        assert (start.timestamp(), end.year) == (0.001, 9999)


@pytest.mark.parametrize("ago", [timedelta(minutes=90), "1.5h ago", "1h 30m ago"], ids=repr)
def test_a_time_before_now(asked, ago):
    before = time.time()
    start, _ = asked(start=ago)
    assert before - 0.002 <= start.timestamp() + 5400 <= time.time() + 0.002


@pytest.mark.parametrize("times, error, cause", [
    ({"start": "teatime --to"}, welford.InvalidError, '^start: "teatime --to" is not a time'),
    ({"end": "3h"}, welford.InvalidError, '^end: .* write "3h ago"'),
    ({"start": ""}, welford.InvalidError, '^start: "" is not a time'),
    ({"start": "0x10h ago"}, welford.InvalidError, "not a duration"),
    ({"start": "@"}, welford.InvalidError, "seconds since 1970"),
    ({"start": NOON, "end": NOON}, welford.InvalidError, "^end must be after start"),
    ({"start": "9000-01-01"}, welford.InvalidError, "^start is in the future"),
    ({"start": NOON, "window": 5}, welford.InvalidError, "start or window, not both"),
    ({"start": timedelta(hours=-1)}, welford.InvalidError, "cannot be negative"),
    ({"start": -3600}, welford.InvalidError, "seconds since 1970"),
    ({"end": 1.7e12}, welford.InvalidError, "seconds since 1970"),
    ({"end": float("nan")}, welford.InvalidError, "seconds since 1970"),
    ({"step": 0}, welford.InvalidError, "step must be a finite time above 0"),
    ({"step": "1h"}, TypeError, "step is in seconds"),
    ({"start": True}, TypeError, "not bool"),
    ({"start": np.timedelta64(3, "h")}, TypeError, "not timedelta64")])
def test_a_bad_time_names_its_cause(times, error, cause):
    client = welford.Client(NOWHERE)
    for ask in client.query, client.watch, lambda **times: client.compare("x", by="a", **times):
        with pytest.raises(error, match=cause):
            ask(**times)


@pytest.mark.parametrize("times", [{"start": NOON}, {"end": NOON}, {"step": 60}], ids=repr)
def test_a_node_of_0_1_0_gives_an_error_in_place_of_totals(times):
    totals = {"answer": {"coverage": {"epoch": 1}, "series": [{"name": b"x", "count": 1}]}}
    with played_node(lambda _: [totals]) as address:
        client = welford.Client(address)
        assert client.query(timeline=True)[0].count == 1
        for ask in (client.query, lambda **times: next(client.watch(**times)),
                    lambda **times: client.compare("x", by="a", **times)):
            with pytest.raises(welford.RefusedError, match=r"0\.1\.0.*upgrade it"):
                ask(**times)


def test_gaps_and_a_missing_keeper():
    ms = int(NOON.timestamp()) * 1000
    with played_node(lambda request: [{"answer": {"coverage": echo(
            request, clipped=True, no_keeper=True,
            gaps=[{"from_unix_ms": ms, "to_unix_ms": ms + 300_000}])}}]) as address:
        coverage = welford.Client(address).query(step=timedelta(minutes=5)).coverage
    assert coverage.gaps == (welford.Span(NOON, NOON + timedelta(minutes=5)),)
    assert (coverage.clipped, coverage.no_keeper, coverage.step) == (True, True, 300)


@pytest.mark.parametrize("reaches", [False, True])
def test_a_delete_says_if_it_reached_the_archive(reaches):
    with played_node(lambda _: [{"done": {"count": 2, "reaches_archive": reaches}}]) as address:
        deleted = welford.Client(address).delete("x")
    for each in deleted, pickle.loads(pickle.dumps(deleted)):
        assert (each, repr(each), each.reaches_archive) == (2, "2", reaches)


def test_a_long_answer_outlasts_the_timeout_of_a_page():
    def slowly(request):
        yield {"answer": {"coverage": echo(request), "more": True}}
        for page in range(12):
            time.sleep(0.1)
            yield {"answer": {"series": [{"name": b"%d" % page}], "more": page < 11}}

    with played_node(slowly) as address:
        assert len(welford.Client(address).query(start=NOON, timeout=1)) == 12


def test_ctrl_c_ends_a_query_that_waits(start, tmp_path):
    node = start(None)[0]
    with node.stopped():
        assert run_script("""
import signal, welford
signal.signal(signal.SIGALRM, signal.default_int_handler)
try:
    signal.setitimer(signal.ITIMER_REAL, 0.2)
    welford.query(timeout=None)
except KeyboardInterrupt:
    print("interrupted")
""", node, tmp_path).stdout == "interrupted\n"
