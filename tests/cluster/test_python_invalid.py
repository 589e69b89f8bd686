"""What the cluster and the program hear of pushes that are refused."""

import math
import time
import warnings

import numpy as np
import pytest

from harness import wait_until
from package import run_script
from python_client import NOWHERE, client_fixture, welford  # noqa: F401

COUNTER = {"metric_type": "counter"}


def refuse(push, *args, **options):
    with pytest.raises(welford.InvalidError):
        push(*args, **options)


def test_each_invalid_value_is_counted_under_its_series_tags(client, name):
    nan, inf = math.nan, math.inf
    for case, (values, options) in enumerate([
            (nan, {}), ([1, inf, -inf], {}), (np.float32([nan] * 3), {}),
            ([1e101, 10**400, -10**400, nan, 1e100], {}), (nan, {"weight": 32}),
            ([nan, nan, 1, 1], {"weight": [0, 5, nan, 1]})]):
        refuse(client.push, name, values, {"case": case}, **options)
    refuse(client.push, name, [[1, nan, inf], [1, 2, nan]], axis=0)
    refuse(client.push_summary, name, {"of": "a"}, count=9, mean=[1, nan, 1], variance=[1, 1, inf])
    refuse(client.push, name, 1, weight=-1)
    refuse(client.push_summary, name, count=1, mean=1, m2=-1)
    answer = client.query(name + "*", fresh=True)
    assert {s.name for s in answer} == {name + ".invalid"}
    assert [(s.tags, s.sum) for s in answer] == [({**tags, **COUNTER}, count) for tags, count in [
        *(({"case": str(case)}, count) for case, count in enumerate([1, 2, 3, 4, 1, 2])),
        ({"column": "1"}, 1), ({"column": "1", "of": "a"}, 1),
        ({"column": "2"}, 2), ({"column": "2", "of": "a"}, 1)]]
    counters = client.counters()
    assert (counters.accepted, counters.acknowledged, counters.invalid) == (0, 0, 18)
    assert (counters.invalid_pending, counters.invalid_in_doubt) == (0, 0)


def test_a_quiet_program_s_nan_is_heard(client, cluster, name):
    for _ in range(3):
        refuse(client.push, name, math.nan)
    wait_until(lambda: [s["sum"] for s in cluster[0].query(name + ".invalid")["series"]] == [3])


def test_a_program_that_dies_of_a_nan_is_heard(cluster, name, tmp_path):
    done = run_script(f"import welford\nwelford.push('{name}', float('nan'), dict(job='a'))",
                      cluster[0], tmp_path, status=1)
    assert "InvalidError" in done.stderr
    series = cluster[1].series(name + ".invalid")
    assert (series["tags"], series["sum"]) == ({"job": "a", **COUNTER}, 1)


def test_a_report_that_was_not_sent_fails_the_flush():
    client = welford.Client(NOWHERE)
    refuse(client.push, "x", math.nan)
    with pytest.raises(welford.TimedOutError, match="report of invalid.*Connection refused"):
        client.close(0.1)


def test_more_invalid_columns_than_a_batch_reports(start):
    with welford.Client(start(None)[0].address) as client:
        refuse(client.push, "x", np.full((2, 20_000), np.nan), axis=0)
        assert [(s.count, s.sum) for s in client.query(merge=True, fresh=True)] == [
            (20_000, 40_000)]


def test_the_command_line_reports_bad_values_only_itself(cluster, name):
    done = cluster[0].welford("push", name, input="1\nnan\ninf\n3\n", status=4)
    assert "NaN" in done.stderr
    assert [s["name"] for s in cluster[0].query(name + "*")["series"]] == [name]


class Broken:
    def __array__(self):
        raise RuntimeError("the device is gone")

    def __str__(self):
        raise KeyError("no text")


def test_with_warn_nothing_that_is_pushed_raises(cluster):
    endless = []
    endless.append(endless)
    client = welford.Client(cluster[0].address, errors="warn")
    with pytest.warns(welford.SamplesLostWarning) as warned:
        for index, values in enumerate([None, "1", {"a": 1}, [1j], Broken(), endless,
                                        (1 / x for x in (1, 0)), np.array(["a"])]):
            client.push(f"warn{index}", values)
        client.push(["name"], 1)
        client.push("tags", 1, ["a=b"])
        client.push("tag", 1, {"a": Broken()})
        client.push("axis", [1], axis="x")
        client.push("columns", 1, columns=["a"])
        client.push("weight", 1, weight=None)
        client.push_summary("summary", count=1, mean=1)
        client.push_summary("mean", count=1, mean=None, m2=0)
        with client.timer("\n"):
            pass
        client.close()
        client.push("closed", 1)
    assert len(warned) == 18 and {warning.filename for warning in warned} == {__file__}
    assert "warn4: RuntimeError: the device is gone" in str(warned[4].message)
    assert [(r.reason, r.count) for r in client.counters().refusals] == [("bad_push", 18)]


def test_warnings_are_limited_by_series_and_bounded(start, monkeypatch):
    now = [0.0]
    monkeypatch.setattr(welford._warnings, "time", type(time)("time"))
    welford._warnings.time.monotonic = lambda: now[0]

    def warnings_of(*pushes):
        with warnings.catch_warnings(record=True) as warned:
            warnings.simplefilter("default")
            for later, *push in pushes:
                now[0] += later
                client.push(*push)
        return [str(warning.message).removeprefix("welford: ") for warning in warned]

    with welford.Client(start(None)[0].address, errors="warn") as client:
        nan = math.nan
        texts = warnings_of((0, "a", nan), (1, "a", nan), (0, "b", nan), (0, "a", nan, {"r": 1}),
                            (0, "a", None), (58, "a", nan), (1, "a", nan))
        assert [text.split(":")[0] for text in texts] == ["a", "b", "a{r=1}", "a", "a"]
        assert texts[0] == texts[4] == "a: NaN is not a finite number"
        for _ in range(2):
            now[0] += 60
            texts = warnings_of(*((0, "c", nan, {"step": i}) for i in range(500)), (0, "d", None))
            assert len(texts) == 102 and "over 100 series" in texts[100] and "d:" in texts[101]
        assert client.counters().invalid == 1006
        assert max(len(kind.named) for kind in client._warner._kinds.values()) == 100
