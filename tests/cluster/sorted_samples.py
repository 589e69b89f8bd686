"""Quantiles from sorted samples, to hold a cluster's answers against."""

import bisect
import itertools
from fractions import Fraction
from typing import Iterable, Mapping, Sequence

QUANTILES = (0.001, 0.01, 0.07, 0.1, 0.25, 0.5, 0.75, 0.9, 0.99, 0.999, 0.9999)
TOLERANCE = 0.006


def exact_quantiles(values: Sequence[float], weights: Sequence[float] | None,
                    quantiles: Iterable[float | str]) -> list[float]:
    """For each q, the least sample with a share q of the weight at or below it. With whole weights
    that is the one at rank ceil(q x count). A q is the decimal that it prints as."""
    pairs = sorted(zip(values, weights or [1] * len(values), strict=True))
    below = list(itertools.accumulate(Fraction(weight) for _, weight in pairs))
    return [pairs[bisect.bisect_left(below, Fraction(str(q)) * below[-1])][0] for q in quantiles]


def assert_quantiles(found: Mapping[float, float] | Mapping[str, float] | None,
                     values: Sequence[float], weights: Sequence[float] | None = None) -> None:
    assert found, "there are no quantiles"
    for (q, got), exact in zip(found.items(), exact_quantiles(values, weights, found)):
        assert abs(got - exact) <= TOLERANCE * abs(exact), f"quantile {q} is {got}, not {exact}"
        assert min(values) <= got <= max(values), f"quantile {q} is {got}, beyond the samples"
