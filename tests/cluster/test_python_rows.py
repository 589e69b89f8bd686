"""Timelines in the Python package, and its answers as rows and DataFrames."""

import dataclasses
import pickle
import time
from datetime import datetime

import pytest

from harness import wait_until
from package import run_script
from python_client import client_fixture, welford  # noqa: F401


@pytest.fixture(scope="module")
def cluster(start_shared):
    return start_shared(3, statsd=True)


@pytest.fixture
def timeline(cluster, client, name):
    """Two series, whose samples are in buckets that have ended."""
    now = int(time.time())
    cluster[0].statsd("".join(f"{name}:{value}|ms|#host:{host}|T{now - ago}\n"
                              for host, ago, value in [("a", 1500, 1), ("a", 1500, 3),
                                                       ("a", 900, 10), ("b", 900, 20)]))
    wait_until(lambda: sum(s.count for s in client.query(name, fresh=True)) == 4, "the samples")
    return client.query(name, timeline=True)


def test_a_timeline_is_that_of_the_json(cluster, client, name, timeline):
    assert [[(b.count, b.mean, b.variance, b.min, b.max) for b in s.buckets] for s in timeline] == [
        [(2, 2, 1, 1, 3), (1, 10, 0, 10, 10)], [(1, 20, 0, 20, 20)]]
    for series, expected in zip(timeline, cluster[2].query(name, "--timeline")["series"]):
        for bucket, json in zip(series.buckets, expected["buckets"], strict=True):
            got = dataclasses.asdict(bucket)
            for edge, key in ("start", "from"), ("end", "to"):
                assert got[edge] == datetime.fromisoformat(json.pop(key).replace("Z", "+00:00"))
            assert got["quantiles"] == {float(q): v for q, v in json.pop("quantiles").items()}
            assert json == {key: got[key] for key in json}
    assert pickle.loads(pickle.dumps(timeline)) == timeline
    assert client.query(name)[0].buckets is None


def test_a_timeline_has_a_row_for_each_bucket(client, name, timeline):
    rows = timeline.rows()
    assert [(row["name"], row["host"], row["count"], row["p99"]) for row in rows] == [
        (name, "a", 2, pytest.approx(3, rel=0.006)), (name, "a", 1, 10), (name, "b", 1, 20)]
    bucket = timeline[0].buckets[1]
    assert (rows[1]["start"], rows[1]["end"]) == (bucket.start, bucket.end)
    assert [(row["sum"], row["start"]) for row in timeline.rows(timeline=False)] == [
        (14, timeline.coverage.start), (20, timeline.coverage.start)]
    with pytest.raises(welford.InvalidError, match="no timelines"):
        client.query(name).rows(timeline=True)


def test_no_tag_takes_the_column_of_a_figure_or_of_another_tag(client, name):
    keys = "count name start odd p50 tag.count node".split()
    client.push(name, [1, 3], {key: f"the {key}" for key in keys})
    client.push_summary(name, {"only": "here"}, count=4, mean=1, m2=0)
    tagged, other = client.query(name, fresh=True, quantiles=[0, 0.07, 0.5, 0.999, 1]).rows()
    assert list(tagged) == list(other)
    assert {key: value for key, value in tagged.items() if isinstance(value, str)} == {
        "name": name, "node": "the node", **{f"tag.{key}": f"the {key}" for key in keys[:-1]}}
    assert (tagged["count"], tagged["p0"], tagged["only"]) == (2, 1, None)
    assert list(tagged)[-5:] == ["p0", "p7", "p50", "p99.9", "p100"]
    assert (other["only"], other["tag.count"], other["p50"], other["min"]) == ("here", *[None] * 3)


def test_the_frames_of_pandas(client, name, timeline):
    pytest.importorskip("pandas")
    frame = timeline.to_pandas()
    assert list(frame.columns) == list(timeline.rows()[0])
    assert frame.groupby("host")["count"].sum().to_dict() == {"a": 3, "b": 1}
    assert frame["start"][0] == timeline[0].buckets[0].start
    assert frame["sample_variance"].isna().tolist() == [False, True, True]
    for each in frame, client.query("nothing", timeline=True).to_pandas():
        assert str(each["start"].dt.tz) == str(each["end"].dt.tz) == "UTC"
        assert each["distinct"].dtype == each["mean"].dtype == "float64"
    assert timeline.to_pandas(timeline=False)["sum"].tolist() == [14, 20]


def test_a_comparison_in_pandas(client, name):
    pytest.importorskip("pandas")
    for host, mean in enumerate([10, 10.1, 9.9, 10.05, 9.95, 40]):
        client.push(name, [mean - 0.1, mean + 0.1] * 50, {"host": host})
    for timeline in False, True:
        frame = client.compare(name, by="host", fresh=True, timeline=timeline).to_pandas()
        assert set(frame[frame["odd"]]["host"]) == {"5"}
        assert frame["value"][0] == pytest.approx(40)


def test_only_a_frame_needs_pandas(cluster, tmp_path):
    done = run_script("""
import sys, welford
welford.push("x", 1)
answer = welford.query("x", fresh=True)
assert answer.rows()[0]["mean"] == 1 and not {"pandas", "numpy"} & set(sys.modules)
sys.modules["pandas"] = None
answer.to_pandas()
""", cluster[0], tmp_path, status=1)
    assert "ImportError: to_pandas needs pandas" in done.stderr
