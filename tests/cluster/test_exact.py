"""The reference is right, and its assertion can fail."""

import statistics
from fractions import Fraction

import pytest

import datasets
from exact import Exact, assert_accurate


def test_agrees_with_the_standard_library():
    for values in datasets.generated(200).values():
        exact = Exact.of(values[:50]) + Exact.of(values[50:])
        fractions = [Fraction(value) for value in values]
        assert exact.mean == statistics.mean(fractions)
        assert exact.variance == statistics.pvariance(fractions)


@pytest.mark.parametrize("key", ["count", "sum", "mean", "variance", "min", "max"])
def test_an_error_just_past_the_guarantee_fails(key):
    series = {"name": "x", "count": 2, "sum": 4, "mean": 2, "variance": 1, "min": 1, "max": 3}
    assert_accurate(series, [1, 3])
    with pytest.raises(AssertionError):
        assert_accurate({**series, key: series[key] * (1 + 2e-13)}, [1, 3])
