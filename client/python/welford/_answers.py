"""Asking a cluster, and what it answers."""

import itertools
import math
from ctypes import byref, c_void_p, sizeof
from dataclasses import dataclass, field
from datetime import datetime, timezone
from typing import Any, Iterator, Mapping

from . import _native
from ._native import Tags, check, decode, encode, encode_tags, milliseconds, quick, slow
from ._settings import Settings


@dataclass(frozen=True)
class Statistics:
    """One series. `variance` divides by `count`, and `sample_variance` by `count - 1`."""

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


@dataclass(frozen=True)
class Coverage:
    """What an answer covers."""

    epoch: int
    age_seconds: float
    stale: bool
    nodes_reporting: int
    nodes_expected: int
    absent: tuple[str, ...]
    start: datetime
    end: datetime


@dataclass(frozen=True)
class Answer:
    """The series that matched, sorted by name and tags. Index it, or iterate, for them."""

    coverage: Coverage
    series: tuple[Statistics, ...]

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
                    tuple(_strings(raw.absent)), _time(raw.from_unix_ms), _time(raw.to_unix_ms))


def _statistics(raw: _native.Statistics) -> Statistics:
    figures: dict[str, Any] = {name: None if math.isnan(figure := getattr(raw, name)) else figure
                               for name in _native.FIGURES}
    tags = dict(tag.split("=", 1) for tag in _strings(raw.tags))
    return Statistics(decode(raw.name), tags, **figures)


def ask(settings: Settings, pattern: str, tags: Tags, fresh: bool, timeout: float | None) -> Answer:
    """On a handle of its own, so that no push waits for the answer."""
    query = _native.Query(sizeof(_native.Query), encode(pattern, "the pattern"), encode_tags(tags),
                          bool(fresh))
    handle, answer = settings.open(), c_void_p()
    try:
        timeout_ms = milliseconds(timeout, "timeout")
        check(handle, slow.welford_ask(handle, byref(query), timeout_ms, byref(answer)))
        return Answer(_coverage(quick.welford_answer_coverage(answer).contents),
                      tuple(_statistics(quick.welford_answer_at(answer, index).contents)
                            for index in range(quick.welford_answer_size(answer))))
    finally:
        quick.welford_answer_free(answer)
        quick.welford_close(handle, 0)
