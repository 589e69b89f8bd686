"""Quantiles, rates and a comparison's statistic through the Python package and libwelford."""

import math

import numpy as np
import pytest

from python_client import NOWHERE, client_fixture, welford  # noqa: F401
from sorted_samples import QUANTILES, assert_quantiles

RNG = np.random.default_rng(17)
# Pushed as one staged row, a staged table, a Table, and several tiles.
TABLE_ROWS = 1, 40, 300, 30000


def test_an_answer_has_what_the_json_form_has(client, cluster, name):
    values = RNG.lognormal(0, 2, 5000).tolist()
    client.push(name, values)
    (plain,) = client.query(name, fresh=True)
    assert list(plain.quantiles) == [0.5, 0.9, 0.99]
    assert (plain.quantiles_covered, plain.histogram, plain.distinct) == (1, None, None)
    assert client.query(name, quantiles=0.99)[0].quantiles == {0.99: plain.quantiles[0.99]}

    answer = client.query(name, quantiles=np.array(QUANTILES)[::-1], histogram=True)
    (series,) = answer
    assert tuple(series.quantiles) == QUANTILES
    assert_quantiles(series.quantiles, values)
    as_json = cluster[0].series(name, "--histogram", "--quantile", ",".join(map(str, QUANTILES)))
    assert {str(q): value for q, value in series.quantiles.items()} == as_json["quantiles"]
    assert [{"from": bucket.from_, "to": bucket.to, "count": bucket.count}
            for bucket in series.histogram] == as_json["histogram"]
    assert series.last_sum == values[-1]
    seconds = (answer.coverage.end - answer.coverage.start).total_seconds()
    assert series.count / series.count_rate == pytest.approx(seconds, abs=0.002)
    assert series.rate == pytest.approx(series.count_rate * series.mean)
    (later,) = client.query(name, quantiles=QUANTILES, histogram=True, fresh=True)
    assert later.count_rate != series.count_rate and {later} == {series}


def test_one_series_has_quantiles_however_it_is_pushed(client, name):
    expected = []
    for rows in TABLE_ROWS:
        table, weights = RNG.normal(0, 9, (rows, 3)), RNG.integers(1, 4, rows)
        column = table[:, 0]
        for values, options in [
            (column, {}), (column.astype("f4"), {}), (column.tolist(), {"axis": 0}),
            (table[:, :1], {"axis": 0}), (table.astype("f4")[:, :1], {"axis": 0}), (table, {}),
            (column, {"weight": 3}), (column, {"weight": weights}),
            (table[:, :1], {"axis": 0, "weight": weights}),
        ]:
            client.push(name, values, {"case": len(expected)}, **options)
            client.push(f"{name}.table", table[:1], axis=0)  # cells in the same batch
            flat = np.ravel(values).tolist()
            expected.append((flat, np.broadcast_to(options.get("weight", 1), len(flat)).tolist()))
    found = sorted(client.query(name, quantiles=QUANTILES, fresh=True),
                   key=lambda series: int(series.tags["case"]))
    for series, (values, weights) in zip(found, expected, strict=True):
        assert (series.count, series.last) == (sum(weights), values[-1])
        assert series.quantiles_covered == 1
        assert_quantiles(series.quantiles, values, weights)


def test_the_columns_of_a_table_have_whole_quantiles_or_none(start):
    node = start(None, "--quantiles", "named")[0]
    tables = [RNG.lognormal(0, 1, (rows, 3)) for rows in TABLE_ROWS]
    with welford.Client(node.address) as client:
        for table in tables:
            for name in "named", "unnamed":
                for weight in 1, 2:
                    client.push(name, table, axis=0, weight=weight)
                    client.push("plain", table[0, 0])
        answer = client.query(quantiles=QUANTILES, histogram=True, fresh=True)
    named, plain, unnamed = answer.series[:3], answer[3], answer.series[4:]
    for series, column in zip(named, np.concatenate(tables).T):
        assert series.quantiles_covered == 1
        assert_quantiles(series.quantiles, column.tolist())
    assert (plain.count, plain.quantiles_covered) == (16, 1)
    assert [(s.count, s.quantiles, s.quantiles_covered, s.histogram) for s in unnamed] == \
        [(3 * sum(TABLE_ROWS), None, None, None)] * 3


def test_a_comparison_takes_any_statistic(client, name):
    for host in range(8):
        values = RNG.normal(1, 0.02, 4000)
        if host == 5:  # a tail, with the same mean
            values[:160] += np.repeat([0.5, -0.5], 80)
        client.push(name, values, {"host": host})
    client.push_summary(name, {"host": 8}, count=4000, mean=1, variance=0.0004)

    means = client.compare(name, by="host", fresh=True)
    assert (means.comparison.stat, means.comparison.groups) == ("mean", 9)
    assert all(group.value == group.mean and not group.odd for group in means)

    tails = client.compare(name, by="host", stat="p99", quantiles=0.99, histogram=True)
    comparison = tails.comparison
    assert (comparison.stat, comparison.groups, comparison.unknown_groups) == ("p99", 8, 1)
    assert [group.tags["host"] for group in tails if group.odd] == ["5"]
    assert tails[0].value == tails[0].quantiles[0.99] == pytest.approx(1.5, rel=0.01)
    assert sum(bucket.count for bucket in tails[0].histogram) == 4000
    with pytest.raises(welford.RefusedError, match='"median" is not one of.*p50'):
        client.compare(name, by="host", stat="median")


def test_counters_and_sets_compare_by_their_own_statistic(start):
    cluster = start(4, statsd=True, rank_flags={n: ["--node", f"n{n}"] for n in range(4)})
    for node in cluster.nodes[:3]:
        node.statsd(f"errors:5|c|#node:n{node.rank}\n"
                    + "".join(f"users:u{i % 20}|s|#node:n{node.rank}\n" for i in range(50)))
    with welford.Client(cluster[0].address) as client:
        errors = client.compare("errors", by="node", fresh=True)
        users = client.compare("users", by="node")
    assert (errors.comparison.stat, users.comparison.stat) == ("rate", "distinct")
    groups = {group.tags["node"]: group for group in errors}
    assert groups["n0"].value == groups["n0"].rate > 0
    quiet = groups["n3"]
    assert (quiet.count, quiet.value, quiet.min, quiet.last) == (0, 0, None, None)
    assert math.isnan(quiet.mean) and quiet.stddev is None
    assert [(group.value, group.distinct) for group in users if group.count] == [(20, 20)] * 3


@pytest.mark.parametrize("options, error, words", [
    ({"quantiles": 99}, welford.InvalidError, "from 0 to 1, such as 0.99, not 99"),
    ({"quantiles": [0.5, math.nan]}, welford.InvalidError, "not nan"),
    ({"quantiles": [0.5] * 33}, welford.InvalidError, "the limit is 32"),
    ({"quantiles": "0.5"}, TypeError, "numbers from 0 to 1"),
    ({"quantiles": ["p99"]}, TypeError, "numbers from 0 to 1"),
    ({"stat": 0.99}, TypeError, "stat must be a str"),
], ids=range(6))
def test_a_bad_option_names_its_cause_and_asks_no_node(options, error, words):
    with pytest.raises(error, match=words):
        welford.Client(NOWHERE).compare("x", by="host", **options)
