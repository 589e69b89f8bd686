"""Statistics in exact arithmetic, and the accuracy that the product promises against them."""

import math
from collections import defaultdict
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, Iterable, Mapping

TOLERANCE = Fraction(1, 10**13)


@dataclass(frozen=True)
class Exact:
    """The power sums of some samples. Add two to combine them."""

    count: Fraction = Fraction(0)
    sum: Fraction = Fraction(0)
    squares: Fraction = Fraction(0)
    min: float = math.inf
    max: float = -math.inf

    @staticmethod
    def of(values: Iterable[float], weight: float = 1) -> "Exact":
        doubles = [float(value) for value in values]
        # Integers with a common denominator add many times faster than fractions.
        numerators = defaultdict(list)
        for value in doubles:
            numerator, denominator = value.as_integer_ratio()
            numerators[denominator].append(numerator)
        total = sum(Fraction(sum(ns), d) for d, ns in numerators.items())
        squares = sum(Fraction(sum(n * n for n in ns), d * d) for d, ns in numerators.items())
        w = Fraction(weight)
        return Exact(w * len(doubles), w * total, w * squares,
                     min(doubles, default=math.inf), max(doubles, default=-math.inf))

    @staticmethod
    def of_summary(count: float, mean: float, m2: float) -> "Exact":
        n, centre = Fraction(count), Fraction(mean)
        return Exact(n, n * centre, Fraction(m2) + n * centre**2)

    def __add__(self, other: "Exact") -> "Exact":
        return Exact(self.count + other.count, self.sum + other.sum, self.squares + other.squares,
                     min(self.min, other.min), max(self.max, other.max))

    @property
    def mean(self) -> Fraction:
        return self.sum / self.count

    @property
    def m2(self) -> Fraction:
        return self.squares - self.sum**2 / self.count

    @property
    def variance(self) -> Fraction:
        return self.m2 / self.count


def assert_accurate(series: Mapping[str, Any], expected: Exact | Iterable[float]) -> None:
    """Holds one series of `query --json` to the accuracy guarantee, and to its exact extremes."""
    exact = expected if isinstance(expected, Exact) else Exact.of(expected)

    def check(key: str, truth: Fraction, bound: Fraction) -> None:
        assert abs(Fraction(series[key]) - truth) <= bound, \
            f"{series['name']}: {key} is {series[key]!r}, not {float(truth)!r} ± {float(bound):.3g}"

    whole = exact.count.denominator == 1 and exact.count <= 2**53
    check("count", exact.count, Fraction(0) if whole else TOLERANCE * exact.count)
    mean_bound = TOLERANCE * (abs(exact.mean) + Fraction(math.sqrt(exact.variance)))
    check("mean", exact.mean, mean_bound)
    check("sum", exact.sum, mean_bound * exact.count)
    check("variance", exact.variance, TOLERANCE * exact.variance)
    if exact.min <= exact.max:
        assert (series["min"], series["max"]) == (exact.min, exact.max)
