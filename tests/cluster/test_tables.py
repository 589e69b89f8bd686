"""Tables on the wire: one series a column. test_python.py pushes them through libwelford."""

import math
import random
from array import array

import pytest

from exact import assert_accurate
from wire import Client, pb


def make_rows(form, rows, columns):
    rng = random.Random(rows * columns)
    offset = 1.7e12 if form == "f64" else 1e3
    return [list(array("d" if form == "f64" else "f",
                       (offset * column + rng.uniform(0, 4) for column in range(columns))))
            for _ in range(rows)]


def send_table(client, name, form, rows):
    ids = [client.define(name, {"column": f"{c:04}"}) for c in range(len(rows[0]))]
    client.batch(tables=[{"ids": ids, form: [value for row in rows for value in row]}])
    client.flush()


@pytest.mark.parametrize("form", ["f64", "f32"])
@pytest.mark.parametrize("shape", [(1, 300), (15, 7), (16, 129), (700, 1), (600, 3), (300, 131)])
def test_columns_are_accurate(cluster, name, form, shape):
    rows = make_rows(form, *shape)
    with Client(cluster[1]) as client:
        before = client.status().simd_samples
        send_table(client, name, form, rows)
        for series, column in zip(client.query(name), zip(*rows), strict=True):
            assert_accurate(series, column)
            assert series["last"] == column[-1]
        assert client.status().simd_samples - before == (shape[0] >= 16) * math.prod(shape)


@pytest.mark.parametrize("form", ["f64", "f32"])
def test_a_bad_cell_costs_only_itself(cluster, name, form):
    rows = make_rows(form, 40, 300)
    rows[0][0], rows[39][299] = math.nan, -math.inf
    with Client(cluster[0]) as client:
        send_table(client, name, form, rows)
        assert [(r.reason, r.count) for r in client.refusals] == [(pb.NOT_FINITE, 2)]
        for series, column in zip(client.query(name), zip(*rows), strict=True):
            assert_accurate(series, filter(math.isfinite, column))


@pytest.mark.parametrize("height", [2, 40])
def test_a_refused_series_costs_only_its_column(start, height):
    rows = make_rows("f64", height, 10)
    with Client(start(None, "--max-series", 8)[0]) as client:
        send_table(client, "x", "f64", rows)
        assert [(r.reason, r.count) for r in client.refusals] == [(pb.SERIES_LIMIT, 2 * height)]
        for series, column in zip(client.query(), list(zip(*rows))[:8], strict=True):
            assert_accurate(series, column)


@pytest.mark.parametrize("table, words", [
    ({"ids": [0, 0], "f64": [1, 2, 3]}, "whole rows"),
    ({"ids": [0, 0], "f64": [1, 2], "f32": [3]}, "whole rows"),
    ({"f64": [1]}, "0 columns"),
    ({"ids": [0, 1], "f64": [1, 2]}, "not defined"),
], ids=range(4))
def test_a_bad_shape_counts_nothing_of_its_batch(cluster, name, table, words):
    with Client(cluster[0]) as client:
        client.define(name)
        client.batch(tables=[{}, {"ids": [0]}, {"ids": [0], "f64": [1]}])
        client.batch(tables=[{"ids": [0], "f64": [5]}, table], ids=[0], values=[5])
        assert words in client.expect_closing("BAD_REQUEST")
    assert_accurate(cluster[0].series(name), [1])
