"""The Python package's arrays: lists of them, weights, summaries, large ones, and their order."""

import datetime
import random

import numpy as np
import pytest

from python_client import NOWHERE, ask, client_fixture, welford  # noqa: F401

VALUES = np.random.default_rng(2).uniform(0, 100, (6, 6, 4))
WEIGHTS = np.random.default_rng(3).integers(0, 4, VALUES.shape) / 2 + np.eye(6)[:, :, None]


def test_columns_come_back_in_their_own_order(client, name):
    table = np.arange(3 * 120.).reshape(3, 120)
    for rank in 10, 9:
        client.push(name, table, {"a": f"rank{rank}"}, axis=0)
    answer = client.query(name, fresh=True)
    assert [s.mean for s in answer] == 2 * table.mean(0).tolist()
    assert (answer[0].tags["a"], answer[-1].tags["a"]) == ("rank9", "rank10")
    assert [s.mean for s in client.query(name, by="column")] == table.mean(0).tolist()


@pytest.mark.parametrize("ordered", [
    "-10 -2 -0.5 0 1e-05 0.0001 0.25 0.5 01 1 2 10 1e+20 all", "gpu gpu-2 gpu-10 gpu-10a",
    "lr0.05 lr0.25 lr0.5", "t=-5 t=-1 t=3", "10.0.0.2 10.0.0.10 10.0.1.1", "v1.2.9 v1.10.0",
    "layers.1.2 layers.1.10 layers.2.bias layers.10.bias", "r2n9 r2n10 r10n1", "2e9f 10e1f é² é٣",
    "2026-01-09 2026-01-10 2026-02-01", f"9007199254740993 {10**30} {10**400}"],
    ids=lambda ordered: ordered[:9])
def test_numbers_within_tag_values_sort_by_value(client, name, ordered):
    values = ordered.split()
    for value in random.Random(1).sample(values, len(values)):
        client.push(name, 1, {"of": value})
    assert [s.tags["of"] for s in client.query(name, fresh=True)] == values


class Frame:
    """Iterates over its labels, as a DataFrame does."""

    def __iter__(self):
        return iter([0, 1])

    def __array__(self):
        return np.array([[10., 20.], [30., 40.]])


class Variable:
    """Hides its fill values behind a mask, as netCDF's variables do."""

    def __array__(self):
        return np.ma.masked_equal([1, 9999, 3], 9999)


def test_a_list_s_items_are_read_as_arrays(client, name):
    boxed = np.empty(2, object)
    boxed[0], boxed[1] = Frame(), 5
    cases = [([Frame()], 4, 100), ((Frame(), [Frame()], 1), 9, 201), (iter([Frame()]), 4, 100),
             (boxed, 5, 105), ([np.ma.masked_invalid([1, np.nan]), np.ma.masked, 2], 2, 3),
             (Variable(), 2, 4), ([np.float32(.5), np.int8(2), np.bool_(True), np.ones(1)], 4, 4.5)]
    for index, (values, _, _) in enumerate(cases):
        client.push(name, values, {"case": index})
    assert [(s.count, s.sum) for s in client.query(name, fresh=True)] == [c[1:] for c in cases]


def test_pandas(client, name):
    pandas = pytest.importorskip("pandas")
    frame = pandas.DataFrame([[10, 20.], [30, 40.]])
    client.push(name, [frame, frame[1].astype("Float64")])
    client.push(name, frame, axis=0, columns=frame.columns, weight=pandas.Series([3, 1]))
    assert [(s.count, s.sum) for s in client.query(name, fresh=True)] == [
        (6, 160), (4, 60), (4, 100)]
    dates = pandas.Series(pandas.date_range("2020-01-01", periods=2, tz="UTC"))
    for values in [dates], list(dates), [dates.diff()], [frame.astype(str)]:
        with pytest.raises(TypeError):
            client.push(name, values)


@pytest.mark.parametrize("item", [
    1j, np.complex64(1j), np.complex128(1), np.array([1j]), np.datetime64(1, "ns"),
    np.timedelta64(1, "ns"), np.array([1, 2], "M8[ns]"), datetime.date(2020, 1, 1), np.str_("1")],
    ids=repr)
def test_complex_numbers_and_dates_are_refused_wherever_they_stand(client, item):
    boxed = np.empty(1, object)
    boxed[0] = item
    for push in (lambda: client.push("x", [1, item]), lambda: client.push("x", [[item]], axis=0),
                 lambda: client.push("x", boxed), lambda: client.push("x", 1, weight=item),
                 lambda: client.push_summary("x", count=1, mean=item, m2=0)):
        with pytest.raises(TypeError):
            push()
    assert client.counters().accepted == 0


@pytest.mark.parametrize("values, weights, axis", [
    (VALUES, WEIGHTS, None), (VALUES, WEIGHTS, 0), (VALUES.T, WEIGHTS.T, (0, 2)),
    (VALUES, WEIGHTS.tolist(), 1), (VALUES[:, :, 0], [1, 2, 3, 0, 5, 6], 0),
    (VALUES[:, :, 0].tolist(), [1, 2, 3, 0, 5, 6], 1), (VALUES[:, 0], WEIGHTS[:, 0] > 0, 0),
    (VALUES[0].tolist(), WEIGHTS[0] + 1, 1), (VALUES.astype("f4"), WEIGHTS[:, 0].T, (2, 0)),
    (VALUES.tolist(), WEIGHTS.tolist(), None), (VALUES, 2.5, 0), ([1, 2], np.array([3]), None),
    (np.arange(120_000.), np.arange(120_000) % 7, None)], ids=range(13))
def test_weights_give_what_numpy_would_average(client, name, values, weights, axis):
    client.push(name, values, weight=weights, axis=axis)
    values, weights = np.asarray(values, float), np.asarray(weights, float)
    if weights.size > 1 and weights.shape != values.shape:
        spread = weights.reshape(weights.shape + (1,) * (values.ndim - weights.ndim))
        weights = np.moveaxis(spread, range(weights.ndim), axis)
    weights = np.broadcast_to(weights, values.shape)
    mean = np.average(values, axis, weights, keepdims=True)
    expected = {"count": weights.sum(axis), "mean": mean,
                "variance": np.average((values - mean) ** 2, axis, weights),
                "min": np.where(weights > 0, values, np.inf).min(axis)}
    got = ask(client, name)
    for key, figures in expected.items():
        assert [s[key] for s in got] == pytest.approx(np.ravel(figures).tolist(), 1e-12)


def test_a_weight_of_zero_leaves_a_value_out_and_a_bad_one_refuses_all(client, name):
    client.push(name, [1, np.nan, 4, 9], weight=[1, 0, 2, 0])
    for values, weight, axis, words in [
        ([1, 2], [1, -1], None, r"values\[1\]: a weight"), ([1, 2], 0, None, "above 0"),
        ([1, 2], [1, 2, 3], None, r"shape \(3,\)"), (VALUES[0], [1] * 6, None, r"\(6, 4\)"),
        (VALUES[0], [1] * 4, 0, r"\(6,\) along the axis"), (1, [1, 2], None, "shape"),
        (np.ma.masked_equal([1, 2, 3], 1), [1, 2], None, "masked"),
    ]:
        with pytest.raises(welford.InvalidError, match=words):
            client.push(name, values, weight=weight, axis=axis)
    assert [(s.count, s.sum, s.last) for s in client.query(name + "*", fresh=True)] == [(3, 9, 4)]
    assert client.counters().accepted == 2


@pytest.mark.parametrize("shape", [(5, 3, 4), (3, 6000)])
def test_arrays_of_summaries_join_the_series_of_an_axis(client, name, shape):
    first, second = np.random.default_rng(4).uniform(0, 9, (2, *shape))
    client.push(name, first, axis=0)
    client.push_summary(name, count=len(second), mean=second.mean(0), variance=second.var(0),
                        min=second.min(0).tolist(), max=second.max(0))
    both, got = np.concatenate([first, second]), ask(client, name)
    for key in "min", "max", "mean", "var":
        expected = getattr(both, key)(0).ravel().tolist()
        assert [s[key.replace("var", "variance")] for s in got] == pytest.approx(expected, 1e-12)


def test_summaries_take_labels_and_are_refused_whole(client, name):
    client.push_summary(name, count=[2, 4], mean=[1, 3], m2=8, columns="a b".split(),
                        column_tag="of")
    client.push_summary(name, count=1, mean=np.array([7]), m2=0)
    client.push_summary(name, count=1, mean=[], m2=0)
    for figures, words in [({"count": [1, -1]}, "summary 1: .*count"),
                           ({"count": [1, 2, 3]}, r"mean has the shape \(2,\), and count \(3,\)"),
                           ({"count": 1, "columns": ["a"]}, "1 labels for 2")]:
        with pytest.raises(welford.InvalidError, match=words):
            client.push_summary(name, mean=[1, 2], m2=0, **figures)
    assert [(s.tags, s.count, s.mean, s.variance) for s in client.query(name, fresh=True)] == [
        ({}, 1, 7, 0), ({"of": "a"}, 2, 1, 4), ({"of": "b"}, 4, 3, 2)]


@pytest.mark.parametrize("dtype, axis", [("u1", (0, 2, 3)), ("u1", None), ("f4", (0, 2, 3))])
def test_batches_of_images_are_taken_while_the_node_is_stopped(start, dtype, axis):
    node = start(None)[0]
    batch = np.random.default_rng(5).integers(0, 256, (64, 3, 224, 224), "u1")
    with welford.Client(node.address) as client:
        with node.stopped():
            for _ in range(3):
                client.push("pixels", batch.astype(dtype), axis=axis)
                client.push("loss", 0.5)
        client.flush(60)
        got = ask(client, "pixels")
    for series, pixels in zip(got, batch.swapaxes(0, 1) if axis else [batch], strict=True):
        counts = np.bincount(pixels.ravel()).tolist()
        n, total, squares = (sum(c * v**p for v, c in enumerate(counts)) for p in range(3))
        assert (series["count"], series["last"]) == (3 * n, pixels.flat[-1])
        assert (series["mean"], series["variance"]) == pytest.approx(
            (total / n, (n * squares - total**2) / n**2), 1e-13)


def test_a_window_that_was_set_does_not_grow():
    with welford.Client(NOWHERE, window_bytes=1 << 20) as client:
        for weight in 1, 2:
            with pytest.raises(welford.FullError, match="more than the window"):
                client.push("x", np.ones(200_000), weight=weight)
        assert client.counters().accepted == 0


def test_blocking_pushes_of_weights_and_summaries_go_in_pieces(cluster, name):
    with welford.Client(cluster[0].address, window_bytes=1 << 20, block=60) as client:
        client.push(name, np.arange(100_000), weight=np.arange(100_000) % 2 + 1)
        client.push_summary(name + "s", count=2, mean=np.arange(25_000), m2=0)
        assert [(s.count, s.sum) for s in client.query(name + "*", merge=True, fresh=True)] == [
            (150_000, sum(range(100_000)) + sum(range(1, 100_000, 2))),
            (50_000, pytest.approx(2 * sum(range(25_000)), 1e-13))]


def test_empty_elements_of_a_summary_are_left_out(client, name):
    client.push_summary(name, count=[0, 2, 0], mean=[float("nan"), 5, 1], variance=0)
    assert [(s.tags["column"], s.count, s.mean) for s in client.query(f"{name}*", fresh=True)] == [
        ("1", 2, 5)]


def test_one_weight_of_zero_for_many_values_is_refused(client, name):
    with pytest.raises(welford.InvalidError, match="above 0"):
        client.push(name, [1, 2, 3], weight=[0])
