"""The Python package, in this process, against real nodes."""

import asyncio
import dataclasses
import itertools
import math
import threading
from array import array
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from decimal import Decimal
from fractions import Fraction

import numpy as np
import pytest

from exact import assert_accurate
from harness import wait_until
from python_client import NOWHERE, ask, client_fixture, welford  # noqa: F401

GRID = np.random.default_rng(1).uniform(0, 100, (40, 6, 5))


class ArrayLike:
    def __array__(self):
        return np.array([1.0, 2.0])


class TensorWithGradient:
    def __array__(self):
        raise RuntimeError("detach it first")

    def __float__(self):
        return 2.5


def test_every_kind_of_value(client):
    cases = [(3, [3]), (True, [1]), (Fraction(1, 4), [.25]), (Decimal("1.5"), [1.5]),
             (np.float32(.1), [np.float32(.1)]), (np.float64(2), [2]), (np.array(7), [7]),
             ([1, 2.5], [1, 2.5]), (range(99), range(99)), ((x for x in (4, 2)), [4, 2]),
             ([[1, 2], [3], 4], [1, 2, 3, 4]), ([np.ones(2), np.zeros((2, 2))], [1, 1, 0, 0, 0, 0]),
             (array("f", [1, 2]), [1, 2]), (memoryview(GRID), GRID.flat), (ArrayLike(), [1, 2]),
             (TensorWithGradient(), [2.5]), (np.ma.masked_invalid([1, np.nan, 3]), [1, 3])]
    arrays = [GRID.astype(t) for t in "? i1 u2 i4 >i4 u8 f2 f4 >f4 f8 >f8 g O".split()]
    unaligned = np.frombuffer(b"\0" + GRID.tobytes(), offset=1)
    arrays += [GRID.T, GRID[::-2, 1], GRID[:, 0, 0], np.broadcast_to(3., (50, 2)), unaligned]
    cases += [(values, list(values.flat)) for values in arrays]
    for index, (values, _) in enumerate(cases):
        client.push("kinds", values, {"case": f"{index:02}"})
    client.push("kinds", [])
    client.push("kinds", np.empty((0, 3)))
    for series, (_, expected) in zip(ask(client, "kinds"), cases, strict=True):
        expected = list(expected)
        assert_accurate(series, expected)
        assert series["last"] == float(expected[-1])


@pytest.mark.parametrize("values, axis", [
    (GRID, 0), (GRID, -1), (GRID, (0, 2)), (GRID, (0, 1, 2)), (GRID[0, 0], ()), (GRID[:, 0, 0], 0),
    (GRID[:, 2], 0), (GRID[:, 2, :1], 0), (GRID[::-1, 2, ::2], 0), (GRID.astype(">f4"), 0),
    (np.broadcast_to(GRID[0, 0], (70, 5)), 0), (GRID[0].tolist(), 0), (GRID[0].tolist(), 1),
    (GRID[0, 0].tolist(), 0), (GRID[0, 0].tolist(), -1), (list(GRID[0]), 1),
], ids=itertools.count())
def test_an_axis_gives_the_series_that_numpy_would_reduce(client, name, values, axis):
    client.push(name, values, axis=axis)
    got = ask(client, name)
    values = np.asarray(values, float)
    for key in "min", "max", "mean", "var":
        expected = np.ravel(getattr(values, key)(axis)).tolist()
        assert [s[key.replace("var", "variance")] for s in got] == pytest.approx(expected, 1e-12)


def test_labels_tags_weights_and_summaries(cluster, name):
    with welford.Client([NOWHERE, cluster[0].address], tags={"job": "a", "rank": 0}) as client:
        client.push(name, [[1, 2], [3, 6]], {"rank": 1}, axis=0, columns="x é=".split(),
                    column_tag="of")
        client.push(name, 2, {"rank": True}, weight=np.int64(3))
        client.push_summary(name, count=4, mean=1, variance=2, min=-1)
        client.push_summary(name, count=4, mean=1, m2=8)
        answer = client.query(name, fresh=True)
        assert [(s.tags, s.count, s.mean, s.variance, s.min, s.max) for s in answer] == [
            ({"job": "a", "of": "x", "rank": "1"}, 2, 2, 1, 1, 3),
            ({"job": "a", "of": "é=", "rank": "1"}, 2, 4, 4, 2, 6),
            ({"job": "a", "rank": "0"}, 8, 1, 2, -1, None),
            ({"job": "a", "rank": "True"}, 3, 2, 0, 2, 2)]
        assert list(client.query(name, {"rank": "T*"}, fresh=True)) == [answer[3]]
        assert not client.query("no such series")
    assert dataclasses.asdict(answer[0]) == {
        **cluster[2].series(name, "-t", "of=x"), "score": None, "odd": False,
        "slight": False, "apart": False, "value": None, "histogram": None, "buckets": None,
        "rate": answer[0].rate, "count_rate": answer[0].count_rate}  # the span has grown since
    coverage = answer.coverage
    assert (coverage.nodes_reporting, coverage.nodes_expected, coverage.absent) == (3, 3, ())
    assert coverage.start < coverage.end
    with pytest.raises(dataclasses.FrozenInstanceError):
        answer[0].mean = 0
    assert client.counters().acknowledged == 7
    with pytest.raises(welford.ClosedError):
        client.push(name, 2, {"rank": True})


def test_bad_pushes_name_their_cause_and_count_nothing(client):
    invalid = welford.InvalidError
    for args, options, error, words in [
        (("bad", math.nan), {}, invalid, "bad: NaN"),
        (("bad", [1, math.inf]), {}, invalid, r"values\[1\]: infinity"),
        (("bad", [1, 10**400]), {}, invalid, "1e100"),
        (("bad", np.array([[1, 2], [3, 1e101]])), {"axis": 0}, invalid, "row 1, column 1"),
        (("bad", [[1, 2], [3]]), {"axis": 0}, invalid, "row 1 has 1"),
        (("bad", [1, 2]), {"axis": 1}, invalid, "only the axis 0"),
        (("bad", GRID.tolist()), {"axis": 1}, invalid, "more dimensions"),
        (("bad", list(GRID)), {"axis": -1}, invalid, "more dimensions"),
        (("bad", GRID), {"axis": 3}, invalid, r"shape \(40, 6, 5\)"),
        (("bad", GRID), {"axis": 0, "columns": ["a"]}, invalid, "1 labels for 30"),
        (("bad", [[1, 2]]), {"axis": 0, "columns": ["a", "a"]}, invalid, "label 'a'"),
        (("bad", np.ma.masked_less(GRID, 50)), {"axis": 0}, invalid, "masked"),
        (("bad", 1), {"weight": 0}, invalid, "weight"),
        (("bad\0x", 1), {}, invalid, "control"),
        (("bad\udce9", 1), {}, invalid, "UTF-8"),
        (("bad", 1, {"a=b": 1}), {}, invalid, "'='"),
        (("bad", 1, ["a=b"]), {}, TypeError, "mapping"),
        ((1, "bad"), {}, TypeError, "str"),
        (("bad", b"12345678"), {}, TypeError, "bytes"),
        (("bad", [1, "2"]), {}, TypeError, "str"),
        (("bad", None), {}, TypeError, "NoneType"),
        (("bad", np.array(["1"])), {}, TypeError, "U1"),
        (("bad", np.array(["1"], object)), {}, TypeError, "str"),
        (("bad", np.array([1j])), {}, TypeError, "complex"),
        (("bad", np.array([1], "m8[s]")), {}, TypeError, "timedelta"),
    ]:
        with pytest.raises(error, match=words):
            client.push(*args, **options)
    assert client.counters().accepted == 0
    assert {series.name for series in client.query("bad*", fresh=True)} == {"bad.invalid"}


def test_timers(client, name):
    @client.timer(name, {"of": "async"})
    async def nap():
        await asyncio.sleep(0.02)

    @client.timer(name, {"of": "function"})
    def depth(n):
        return n and 1 + depth(n - 1)

    async def naps():
        await asyncio.gather(nap(), nap())

    asyncio.run(naps())
    assert (depth(2), depth.__name__) == (2, "depth")
    with pytest.raises(KeyError), client.timer(name, {"of": "block"}) as timer:
        raise KeyError
    with pytest.raises(KeyError), client.timer("\n"):
        raise KeyError
    waited, block, function = client.query(name, fresh=True)
    assert (waited.count, block.last, function.count) == (2, timer.seconds, 3)
    assert waited.min > 0.019 and timer.seconds > 0
    with pytest.raises(TypeError, match="generator"):
        client.timer(name)(lambda: (yield))


def test_a_quiet_program_is_heard_and_its_thread_ends(cluster, name):
    client = welford.Client(cluster[0].address)
    client.push(name, 1)
    client.push(name, 2)
    del client
    wait_until(lambda: [s["count"] for s in cluster[2].query(name)["series"]] == [2])
    wait_until(lambda: all(thread.name != "welford" for thread in threading.enumerate()))


def test_threads_share_a_client_while_its_cache_turns_over(client, name, monkeypatch):
    monkeypatch.setattr(welford._stream, "MAX_CACHED_SERIES", 7)

    def work(thread):
        for step in range(2000):
            client.push(name, [step % 20] * (thread + 1), {"of": f"{step % 20:02}"})
            if step % 500 == 0:
                client.flush()

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(work, range(4)))
    assert [(s.count, s.min, s.max) for s in client.query(name, fresh=True)] == [
        (1000, i, i) for i in range(20)]


def test_a_stopped_node_holds_up_no_push(start):
    node = start(None)[0]
    with welford.Client(node.address, window_bytes=1 << 20) as client:
        with ThreadPoolExecutor(1) as pool, node.stopped():
            client.push("x", 1)
            flush = pool.submit(client.flush, None)
            with pytest.raises(welford.FullError, match="window is full"):
                for _ in range(1000):
                    client.push("x", np.ones(1000))
            with pytest.raises(welford.TimedOutError, match=f"in 0.05 s: {node.address}"):
                client.flush(0.05)
            assert not flush.done()
        flush.result()
        counters = client.counters()
        assert [(r.reason, r.count) for r in counters.refusals] == [("window_full", 1000)]
        assert client.query(fresh=True)[0].count == counters.accepted


def test_closing_ends_another_thread_s_flush():
    client = welford.Client(NOWHERE)
    client.push("x", 1)
    with ThreadPoolExecutor(1) as pool:
        flush = pool.submit(client.flush, None)
        wait_until(flush.running)
        with pytest.raises(welford.TimedOutError, match="Connection refused"):
            client.close(0.1)
        assert isinstance(flush.exception(), welford.ClosedError)


def test_failures_name_their_cause(start):
    node = start(None, "--max-series", 2)[0]
    with pytest.raises(welford.InvalidError, match="port"):
        welford.Client("127.0.0.1:99999")
    with pytest.raises(welford.UnreachableError, match="Connection refused"):
        welford.Client(NOWHERE).query()
    with pytest.raises(welford.RefusedError, match="elsewhere"):
        with welford.Client(node.address, cluster="elsewhere") as client:
            client.push("x", 1)
    with welford.Client(node.address, errors="warn") as client:
        with pytest.warns(welford.SamplesLostWarning, match="NaN") as warned:
            client.push("x", math.nan)
            client.push("x", math.inf)
        assert (len(warned), client.counters().refused_by_library) == (1, 2)
        client.flush()
        client.push("x", np.ones((200, 2)), axis=0)
        assert [series.name for series in client.query(fresh=True)] == ["x", "x.invalid"]
        with pytest.raises(welford.RefusedError, match="200 samples were refused.*max-series"):
            client.flush()
        client.flush()


def test_samples_sent_to_a_node_that_lost_its_state_are_in_doubt(start):
    first = start(None)
    with welford.Client(first[0].address) as client:
        client.push("x", 1)
        client.flush()
        with first[0].stopped():
            client.push("x", 2)
            wait_until(lambda: client.counters().in_flight)
            first.kill()
        start(None, port=first.port)
        with pytest.raises(welford.InDoubtError, match="1 sample was"):
            client.flush()


def test_windows_groups_comparisons_and_deletes(client, cluster, name):
    for host, mean in enumerate([10, 11, 12, 13, 40]):
        client.push(name, [mean - 1, mean + 1], {"host": host, "rack": host % 2})
    client.push(name, 7)
    merged = client.query(name, merge=True, window=timedelta(days=1), fresh=True)
    assert (merged[0].count, merged[0].score, merged.comparison) == (11, None, None)
    assert (merged.coverage.window, merged.coverage.clipped) == (86400, True)
    assert [group.count for group in client.query(name, {"host": "*"}, by="rack")] == [6, 4]

    answer = client.compare(name, by=["host"], window=300)
    assert [(group.tags["host"], group.odd) for group in answer][:2] == [("4", True), ("0", False)]
    assert answer[0].score == pytest.approx(28 / 1.4826, rel=1e-5)
    assert dataclasses.asdict(answer.comparison) == pytest.approx({
        "left_out": 1, "too_few": False, "median": 12, "scale": 1.4826022, "between_ss": 1309.6,
        "within_ss": 10, "f": 163.7, "min_effect": 0.01, "groups": 5, "odd_groups": 1,
        "slight_groups": 0, "apart_groups": 0, "populations": 1, "difference": None,
        "standard_error": None, "beyond_noise": None, "stat": "mean", "unknown_groups": 0})
    top = client.compare(name, by="host", min_effect=3, top=1)
    assert [(group.mean, group.odd, group.slight) for group in top] == [(40, False, True)]
    pair = client.compare(name, by="rack", min_effect=0).comparison
    assert (pair.min_effect, pair.beyond_noise) == (0, False)
    assert pair.difference == pytest.approx(62 / 3 - 12) and pair.standard_error > 0
    assert [client.compare(name, by="host", direction=side)[0].mean
            for side in ("low", "high")] == [10, 40]
    for mistake in ({"by": ()}, {"by": "a", "direction": "up"}, {"by": "a", "window": 0},
                    {"by": "a", "min_effect": -1}, {"by": "a", "top": 0}):
        with pytest.raises(welford.InvalidError):
            client.compare(name, **mistake)

    client.push(name, 1, {"rack": 0})
    assert client.delete(name, {"rack": 0}) == 4
    assert len(cluster[0].query(name)["series"]) == 3


def test_the_coverage_names_late_nodes_and_its_share(start, tmp_path):
    (tmp_path / "hosts").write_text("ash\nbirch\n")
    cluster = start(3, "--node", "ash", "--hostfile", tmp_path / "hosts")
    with welford.Client(cluster[0].address) as client:
        wait_until(lambda: 0.7 < client.query("x", fresh=True).coverage.covered < 0.8)
        with cluster[2].stopped():
            wait_until(lambda: client.query("x").coverage.late == ("ash-2",), "a late node")
            assert client.query("x").coverage.absent == ("birch",)
