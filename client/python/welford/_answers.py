"""What a cluster answers."""

import functools
import itertools
import math
from ctypes import c_void_p
from dataclasses import dataclass, field
from datetime import datetime, timedelta, timezone
from typing import Any, Callable, Iterator, Mapping

from . import _native
from ._errors import InvalidError
from ._native import decode, quick
from ._order import by_value
from ._rows import Table

_UNIX_EPOCH = datetime.fromtimestamp(0, timezone.utc)


@dataclass(frozen=True)
class HistogramBucket:
    """`count` is the weight of the samples between the two values."""

    from_: float
    to: float
    count: float


@dataclass(frozen=True)
class Span:
    """The time from `start` until just before `end`."""

    start: datetime
    end: datetime


@dataclass(frozen=True, slots=True)
class Bucket:
    """One span of a timeline. Its figures are those of `Statistics`, over that span."""

    start: datetime
    end: datetime
    count: float
    sum: float | None
    mean: float
    m2: float | None
    variance: float | None
    stddev: float | None
    sample_variance: float | None
    sample_stddev: float | None
    min: float | None
    max: float | None
    rate: float | None
    count_rate: float | None
    last_sum: float | None
    distinct: float | None
    quantiles: Mapping[float, float] | None = field(hash=False)
    quantiles_covered: float | None
    quantiles_error: float | None


@dataclass(frozen=True)
class Statistics:
    """One series. `variance` divides by `count`, and `sample_variance` by `count - 1`.

    `m2` and all that follows from it are None if a sender's histogram is among the samples. A
    comparison can have a group with no samples, such as a counter that counts as 0. Its `mean` is
    NaN.
    """

    name: str
    tags: Mapping[str, str] = field(hash=False)
    count: float
    sum: float
    mean: float
    m2: float | None
    variance: float | None
    stddev: float | None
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
    quantiles_error: float | None = None  # the relative error that they are within
    histogram: tuple[HistogramBucket, ...] | None = None  # if asked for, and there are quantiles
    buckets: tuple[Bucket, ...] | None = None  # of a timeline: those with samples, the oldest first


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
    clipped: bool = False  # the span begins later than was asked
    late: tuple[str, ...] = ()  # the nodes that the rounds are waiting for or going on without
    covered: float = 1.0  # the share of the expected nodes' time in which they were taking samples
    asked_start: datetime | None = None
    asked_end: datetime | None = None
    step: float | None = None  # as asked, in seconds
    gaps: tuple[Span, ...] = ()  # in which it may lack samples that the archive has lost
    no_keeper: bool = False  # it is `clipped` because no keeper was in reach


@dataclass(frozen=True)
class Comparison:
    """How groups differ. A score is `(value - median) / scale`. The sums of squares and `f` are
    the one-way ANOVA."""

    left_out: int
    too_few: bool
    median: float | None
    scale: float
    between_ss: float
    within_ss: float | None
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
    has_timelines: bool = False

    def __iter__(self) -> Iterator[Statistics]:
        return iter(self.series)

    def __len__(self) -> int:
        return len(self.series)

    def __getitem__(self, index: int) -> Statistics:
        return self.series[index]

    def rows(self, *, timeline: bool | None = None) -> list[dict[str, Any]]:
        """A dict for each series, or if the answer has timelines for each bucket, unless `timeline`
        is False. All have the same keys. A tag's is its own key, but with "tag." before it if that
        is the name of another column, such as "count"."""
        return self._table(timeline).rows()

    def to_pandas(self, *, timeline: bool | None = None) -> Any:
        """The `rows` as a DataFrame, with times in UTC. Only this call needs pandas."""
        return self._table(timeline).to_pandas()

    def _table(self, timeline: bool | None) -> Table:
        if timeline and not self.has_timelines:
            raise InvalidError("the answer has no timelines: ask with timeline=True or a step")
        return Table(self, self.has_timelines if timeline is None else timeline)


def _strings(pointer: Any) -> Iterator[str]:
    return map(decode, itertools.takewhile(lambda text: text is not None, pointer))


def _time(unix_ms: int) -> datetime:
    return _UNIX_EPOCH + timedelta(milliseconds=unix_ms)


def _coverage(raw: _native.Coverage) -> Coverage:
    gaps = tuple(Span(_time(gap.from_unix_ms), _time(gap.to_unix_ms))
                 for gap in raw.gaps[:raw.gap_count])
    return Coverage(raw.epoch, raw.age_seconds, raw.stale, raw.nodes_reporting, raw.nodes_expected,
                    tuple(_strings(raw.absent)), _time(raw.from_unix_ms), _time(raw.to_unix_ms),
                    raw.window_ms / 1000 or None, raw.clipped, tuple(_strings(raw.late)),
                    raw.covered, _time(raw.asked_from_unix_ms) if raw.asked_from_unix_ms else None,
                    _time(raw.asked_to_unix_ms) if raw.asked_to_unix_ms else None,
                    raw.step_ms / 1000 or None, gaps, raw.no_keeper)


def _defined(figure: float) -> float | None:
    return None if math.isnan(figure) else figure


def _comparison(raw: _native.Comparison) -> Comparison:
    return Comparison(raw.left_out, raw.too_few, _defined(raw.median), raw.scale, raw.between_ss,
                      _defined(raw.within_ss), _defined(raw.f), raw.min_effect, raw.groups,
                      raw.odd_groups, raw.slight_groups, raw.apart_groups, raw.populations,
                      _defined(raw.difference), _defined(raw.standard_error),
                      None if math.isnan(raw.standard_error) else raw.beyond_noise,
                      decode(raw.stat), raw.unknown_groups)


def _quantiles(raw: _native.Statistics | _native.Bucket) -> dict[float, float] | None:
    return {q.quantile: q.value for q in raw.quantiles[:raw.quantile_count]} or None


def _bucket(raw: _native.Bucket, time: Callable[[int], datetime]) -> Bucket:
    return Bucket(time(raw.from_unix_ms), time(raw.to_unix_ms), raw.count, _defined(raw.sum),
                  raw.mean, _defined(raw.m2), _defined(raw.variance), _defined(raw.stddev),
                  _defined(raw.sample_variance), _defined(raw.sample_stddev), _defined(raw.min),
                  _defined(raw.max), _defined(raw.rate), _defined(raw.count_rate),
                  _defined(raw.last_sum), _defined(raw.distinct), _quantiles(raw),
                  _defined(raw.quantiles_covered), _defined(raw.quantiles_error))


def _statistics(raw: _native.Statistics, time: Callable[[int], datetime] | None) -> Statistics:
    """`time` converts the edges of the buckets, if a timeline was asked for."""
    figures: dict[str, Any] = {name: getattr(raw, name) for name in _native.MOMENTS}
    for name in _native.FIGURES + _native.LATER_FIGURES:
        figures[name] = _defined(getattr(raw, name))
    if raw.quantile_count:
        figures["quantiles"] = _quantiles(raw)
        figures["quantiles_covered"] = raw.quantiles_covered
        figures["quantiles_error"] = raw.quantiles_error
    if raw.histogram_size:
        figures["histogram"] = tuple(HistogramBucket(bucket.from_, bucket.to, bucket.count)
                                     for bucket in raw.histogram[:raw.histogram_size])
    if time:
        figures["buckets"] = tuple(_bucket(bucket.contents, time)
                                   for bucket in raw.buckets[:raw.bucket_count])
    tags = dict(tag.split("=", 1) for tag in _strings(raw.tags))
    return Statistics(decode(raw.name), tags, odd=raw.odd, slight=raw.slight, apart=raw.apart,
                      **figures)


def read_answer(answer: c_void_p, has_timelines: bool) -> Answer:
    comparison = quick.welford_answer_comparison(answer)
    time = functools.cache(_time)  # all series have the same edges
    series = [_statistics(quick.welford_answer_at(answer, index).contents,
                          time if has_timelines else None)
              for index in range(quick.welford_answer_size(answer))]
    if not comparison:
        order = functools.cache(by_value)  # most tag values recur
        series.sort(key=lambda one: (one.name, [(k, order(v)) for k, v in one.tags.items()]))
    return Answer(_coverage(quick.welford_answer_coverage(answer).contents), tuple(series),
                  _comparison(comparison.contents) if comparison else None, has_timelines)
