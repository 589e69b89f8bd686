"""Asking a cluster. Each question has a handle of its own, so that no push waits for it."""

import math
from ctypes import byref, c_char_p, c_double, c_uint64, c_void_p, sizeof
from typing import Iterable

from . import _native
from ._answers import Answer, read_answer
from ._errors import InvalidError
from ._native import Tags, check, encode, encode_tags, milliseconds, quick, slow
from ._settings import Settings
from ._times import Duration, Time, duration_ms, span_ms

Keys = str | Iterable[str]
Quantiles = float | Iterable[float]

# Python handles a signal such as Ctrl-C only between calls into the library.
WAIT_MS = 100


class Question:
    def __init__(self, pattern: str, tags: Tags, fresh: bool, by: Keys,
                 merge: bool = False) -> None:
        keys = [encode(key, "a tag key") for key in ([by] if isinstance(by, str) else by)]
        self._query = _native.Query(
            sizeof(_native.Query), encode(pattern, "the pattern"), encode_tags(tags), bool(fresh),
            merge=bool(merge), by=(c_char_p * (len(keys) + 1))(*keys))
        self._span: tuple[Time, Time] = None, None

    def set_times(self, window: Duration, start: Time, end: Time, timeline: bool,
                  step: Duration) -> None:
        if window is not None and start is not None:
            raise InvalidError("give start or window, not both")
        self._span = start, end
        self._query.window_ms = duration_ms(window, "window")
        self._query.step_ms = duration_ms(step, "step")
        self._query.timeline = bool(timeline) or step is not None

    def set_quantiles(self, quantiles: Quantiles, histogram: bool) -> None:
        listed = list(quantiles) if isinstance(quantiles, Iterable) else [quantiles]
        if isinstance(quantiles, (str, bytes)) or not all(hasattr(q, "__float__") for q in listed):
            raise TypeError("quantiles are numbers from 0 to 1, such as 0.99 or [0.5, 0.999]")
        if listed:
            self._query.quantiles = (c_double * len(listed))(*listed)
            self._query.quantile_count = len(listed)
        self._query.histogram = bool(histogram)

    def set_comparison(self, stat: str | None, direction: str, min_effect: float,
                       top: int | None) -> None:
        if direction not in _native.DIRECTIONS:
            raise InvalidError(f'direction must be "both", "high" or "low", not {direction!r}')
        if isinstance(min_effect, str):
            raise TypeError("min_effect is a share of the median, such as 0.05 for 5%")
        if not 0 <= min_effect < math.inf:
            raise InvalidError(f"min_effect must be finite and 0 or more, not {min_effect}")
        if top is not None and not 1 <= top < 2**63:
            raise InvalidError(f"top must be 1 or more, not {top}")
        self._query.compare = _native.DIRECTIONS[direction]
        self._query.min_effect = min_effect or _native.ANY_EFFECT
        self._query.top = top or 0
        self._query.stat = None if stat is None else encode(stat, "stat")

    def start(self, handle: c_void_p, timeout: float | None, watch: bool = False) -> None:
        if any(end is not None for end in self._span):  # once, so that "3h ago" stays put
            self._query.from_unix_ms, self._query.to_unix_ms = span_ms(handle, *self._span)
            self._span = None, None
        start = quick.welford_watch_start if watch else quick.welford_ask_start
        check(handle, start(handle, byref(self._query), milliseconds(timeout, "timeout")))

    def wait_briefly(self, handle: c_void_p) -> Answer | None:
        answer = c_void_p()
        try:
            check(handle, slow.welford_ask_next(handle, WAIT_MS, byref(answer)))
            return read_answer(answer, bool(self._query.timeline)) if answer else None
        finally:
            quick.welford_answer_free(answer)

    def ask(self, settings: Settings, timeout: float | None) -> Answer:
        handle = settings.open()
        try:
            self.start(handle, timeout)
            while (answer := self.wait_briefly(handle)) is None:
                continue
            return answer
        finally:
            quick.welford_close(handle, 0)


class Deleted(int):
    """The number of series that a delete removed. If it `reaches_archive`, it has also removed the
    past of matching series that had expired, which the number leaves out."""

    reaches_archive: bool = False


def delete(settings: Settings, pattern: str, tags: Tags, timeout: float | None) -> Deleted:
    handle, count = settings.open(), c_uint64()
    try:
        check(handle, slow.welford_delete(handle, encode(pattern, "the pattern"), encode_tags(tags),
                                          milliseconds(timeout, "timeout"), byref(count)))
        deleted = Deleted(count.value)
        deleted.reaches_archive = quick.welford_delete_reached_archive(handle)
        return deleted
    finally:
        quick.welford_close(handle, 0)
