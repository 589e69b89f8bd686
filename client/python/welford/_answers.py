"""Asking a cluster, and what it answers."""

import functools
import itertools
import math
from ctypes import byref, c_char_p, c_double, c_uint64, c_void_p, sizeof
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Any, Iterable, Iterator, Mapping

from . import _native
from ._errors import InvalidError
from ._native import Tags, check, decode, encode, encode_tags, milliseconds, quick, slow
from ._order import by_value
from ._settings import Settings

Window = float | timedelta | None
Keys = str | Iterable[str]
Quantiles = float | Iterable[float]


@dataclass(frozen=True)
class HistogramBucket:
    """`count` is the weight of the samples between the two values."""

    from_: float
    to: float
    count: float


@dataclass(frozen=True)
class Statistics:
    """One series. `variance` divides by `count`, and `sample_variance` by `count - 1`.

    A comparison can have a group with no samples, such as a counter that counts as 0. Its `mean`,
    `variance` and `stddev` are NaN.
    """

    name: str
    tags: Mapping[str, str] = field(hash=False)
    count: float
    sum: float
    mean: float
    m2: float
    variance: float
    stddev: float
    sample_variance: float | None
    sample_stddev: float | None
    min: float | None
    max: float | None
    last: float | None
    score: float | None = None  # in a comparison
    odd: bool = False
    slight: bool = False  # it would be odd, but for the minimum effect
    apart: bool = False  # it belongs to another population than most groups
    value: float | None = None  # in a comparison: the statistic that was compared
    # The sum and the count a second, over the answer's span. That span keeps growing, so `==`
    # leaves them out: a series with no new samples equals itself in a later answer.
    rate: float | None = field(default=None, compare=False)
    count_rate: float | None = field(default=None, compare=False)
    last_sum: float | None = None  # the sum of `last` over a group's series
    distinct: float | None = None  # a set's number of different values
    quantiles: Mapping[float, float] | None = field(default=None, hash=False)  # as in {0.99: 12.5}
    quantiles_covered: float | None = None  # the share of `count` that they are of: 1 if whole
    histogram: tuple[HistogramBucket, ...] | None = None  # if asked for, and there are quantiles


@dataclass(frozen=True)
class Coverage:
    """What an answer covers. A node that has not been in a job yet knows no series: it answers as
    stale, with an `epoch` and `nodes_reporting` of 0."""

    epoch: int
    age_seconds: float
    stale: bool
    nodes_reporting: int
    nodes_expected: int
    absent: tuple[str, ...]
    start: datetime
    end: datetime
    window: float | None = None  # as asked, in seconds
    clipped: bool = False  # the history is shorter than `window`
    late: tuple[str, ...] = ()  # the nodes that the rounds are waiting for or going on without
    covered: float = 1.0  # the share of the expected nodes' time in which they were taking samples


@dataclass(frozen=True)
class Comparison:
    """How groups differ. A score is `(value - median) / scale`. The sums of squares and `f` are
    the one-way ANOVA."""

    left_out: int
    too_few: bool
    median: float | None
    scale: float
    between_ss: float
    within_ss: float
    f: float | None
    min_effect: float
    groups: int  # this and the next three also count the groups that `top` cuts off
    odd_groups: int
    slight_groups: int
    apart_groups: int
    populations: int
    difference: float | None  # with exactly two groups: the higher value less the lower
    standard_error: float | None  # None also if there are too few samples to tell
    beyond_noise: bool | None
    stat: str  # what was compared, such as "mean" or "p99"
    unknown_groups: int  # those that have no such statistic; they are not among `groups`


@dataclass(frozen=True)
class Answer:
    """The series that matched, sorted by name and tags with the numbers in tag values by value, or
    in a comparison the most unusual first. Index the answer, or iterate over it, to get them."""

    coverage: Coverage
    series: tuple[Statistics, ...]
    comparison: Comparison | None = None

    def __iter__(self) -> Iterator[Statistics]:
        return iter(self.series)

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, index: int) -> Statistics:
        return self.series[index]


def _strings(pointer: Any) -> Iterator[str]:
    return map(decode, itertools.takewhile(lambda text: text is not None, pointer))


def _time(unix_ms: int) -> datetime:
    return datetime.fromtimestamp(unix_ms / 1000, timezone.utc)


def _coverage(raw: _native.Coverage) -> Coverage:
    return Coverage(raw.epoch, raw.age_seconds, raw.stale, raw.nodes_reporting, raw.nodes_expected,
                    tuple(_strings(raw.absent)), _time(raw.from_unix_ms), _time(raw.to_unix_ms),
                    raw.window_ms / 1000 or None, raw.clipped, tuple(_strings(raw.late)),
                    raw.covered)


def _defined(figure: float) -> float | None:
    return None if math.isnan(figure) else figure


def _comparison(raw: _native.Comparison) -> Comparison:
    return Comparison(raw.left_out, raw.too_few, _defined(raw.median), raw.scale, raw.between_ss,
                      raw.within_ss, _defined(raw.f), raw.min_effect, raw.groups, raw.odd_groups,
                      raw.slight_groups, raw.apart_groups, raw.populations,
                      _defined(raw.difference), _defined(raw.standard_error),
                      None if math.isnan(raw.standard_error) else raw.beyond_noise,
                      decode(raw.stat), raw.unknown_groups)


def _statistics(raw: _native.Statistics) -> Statistics:
    figures: dict[str, Any] = {name: getattr(raw, name) for name in _native.MOMENTS}
    for name in _native.FIGURES + _native.LATER_FIGURES:
        figures[name] = _defined(getattr(raw, name))
    if raw.quantile_count:
        figures["quantiles"] = {q.quantile: q.value for q in raw.quantiles[:raw.quantile_count]}
        figures["quantiles_covered"] = raw.quantiles_covered
    if raw.histogram_size:
        figures["histogram"] = tuple(HistogramBucket(bucket.from_, bucket.to, bucket.count)
                                     for bucket in raw.histogram[:raw.histogram_size])
    tags = dict(tag.split("=", 1) for tag in _strings(raw.tags))
    return Statistics(decode(raw.name), tags, odd=raw.odd, slight=raw.slight, apart=raw.apart,
                      **figures)


def _window_ms(window: Window) -> int:
    if window is None:
        return 0
    seconds = window.total_seconds() if isinstance(window, timedelta) else window
    if isinstance(seconds, str):
        raise TypeError("window is in seconds, or a timedelta")
    if not 0 < seconds < 2**53:
        raise InvalidError(f"window must be a finite time above 0, not {window}")
    return max(round(seconds * 1000), 1)


def question(pattern: str, tags: Tags, fresh: bool, window: Window, by: Keys,
             merge: bool = False) -> _native.Query:
    keys = [encode(key, "a tag key") for key in ([by] if isinstance(by, str) else by)]
    return _native.Query(sizeof(_native.Query), encode(pattern, "the pattern"), encode_tags(tags),
                         bool(fresh), _window_ms(window), bool(merge),
                         (c_char_p * (len(keys) + 1))(*keys))


def set_quantiles(query: _native.Query, quantiles: Quantiles, histogram: bool) -> None:
    listed = list(quantiles) if isinstance(quantiles, Iterable) else [quantiles]
    if isinstance(quantiles, (str, bytes)) or not all(hasattr(q, "__float__") for q in listed):
        raise TypeError("quantiles are numbers from 0 to 1, such as 0.99 or [0.5, 0.999]")
    if listed:
        query.quantiles = (c_double * len(listed))(*listed)
        query.quantile_count = len(listed)
    query.histogram = bool(histogram)


def set_comparison(query: _native.Query, stat: str | None, direction: str, min_effect: float,
                   top: int | None) -> None:
    if direction not in _native.DIRECTIONS:
        raise InvalidError(f'direction must be "both", "high" or "low", not {direction!r}')
    if isinstance(min_effect, str):
        raise TypeError("min_effect is a share of the median, such as 0.05 for 5%")
    if not 0 <= min_effect < math.inf:
        raise InvalidError(f"min_effect must be finite and 0 or more, not {min_effect}")
    if top is not None and not 1 <= top < 2**63:
        raise InvalidError(f"top must be 1 or more, not {top}")
    query.compare = _native.DIRECTIONS[direction]
    query.min_effect = min_effect or _native.ANY_EFFECT
    query.top = top or 0
    query.stat = None if stat is None else encode(stat, "stat")


def ask(settings: Settings, query: _native.Query, timeout: float | None) -> Answer:
    """Asks on a handle of its own, so that no push waits for the answer."""
    handle, answer = settings.open(), c_void_p()
    try:
        timeout_ms = milliseconds(timeout, "timeout")
        check(handle, slow.welford_ask(handle, byref(query), timeout_ms, byref(answer)))
        comparison = quick.welford_answer_comparison(answer)
        series = [_statistics(quick.welford_answer_at(answer, index).contents)
                  for index in range(quick.welford_answer_size(answer))]
        if not comparison:
            order = functools.cache(by_value)  # most tag values recur
            series.sort(key=lambda one: (one.name, [(k, order(v)) for k, v in one.tags.items()]))
        return Answer(_coverage(quick.welford_answer_coverage(answer).contents), tuple(series),
                      _comparison(comparison.contents) if comparison else None)
    finally:
        quick.welford_answer_free(answer)
        quick.welford_close(handle, 0)


def delete(settings: Settings, pattern: str, tags: Tags, timeout: float | None) -> int:
    handle, deleted = settings.open(), c_uint64()
    try:
        check(handle, slow.welford_delete(handle, encode(pattern, "the pattern"), encode_tags(tags),
                                          milliseconds(timeout, "timeout"), byref(deleted)))
        return deleted.value
    finally:
        quick.welford_close(handle, 0)
