"""A client's pushing handle in this process, behind a lock. Only a blocking push waits while it
holds the lock. The pump polls the handle for as long as something is unsettled."""

import math
import threading
import time
import warnings
from array import array
from contextlib import suppress
from ctypes import byref, c_double, c_uint32, c_void_p
from dataclasses import dataclass, fields, replace
from typing import Any, Callable

from . import _exit, _native, _pump
from ._blocks import Block
from ._errors import (ClosedError, Error, InDoubtError, RefusedError, SamplesLostWarning,
                      TimedOutError)
from ._native import OK, Tags, check, decode, encode, encode_tags, failure, quick, slow
from ._settings import Settings

MAX_CACHED_SERIES = 250_000
FORK_SECONDS = 0.25

# A name, its tags, and for a table the tag that tells its columns apart with their labels.
Key = tuple[str, Tags, str | None, tuple[str, ...] | range]


@dataclass(frozen=True)
class Refusal:
    """The samples refused for one reason, with the message about the latest."""

    reason: str
    count: int
    message: str


@dataclass(frozen=True)
class Counters:
    """What became of this process's samples. `accepted` is the sum of the five after it."""

    accepted: int
    acknowledged: int
    refused_by_node: int
    in_doubt: int
    in_flight: int
    unsent: int
    refused_by_library: int
    reconnects: int
    refusals: tuple[Refusal, ...]
    invalid: int = 0
    invalid_pending: int = 0
    invalid_in_doubt: int = 0


class Stream:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._library = quick if settings.block == 0 else slow
        self._closed = False
        self._start_afresh()
        _exit.register(self)

    def open(self) -> None:
        """Opens the handle. The first push calls this if the handle is not yet open."""
        self._handle = self._settings.open()

    def _start_afresh(self) -> None:
        self._lock = threading.RLock()  # a signal handler or a finalizer may push
        self._handle = c_void_p()
        self._series: dict[Key, "array[int]"] = {}
        self._series_count = 0
        self._pumping = self._has_delayed_a_fork = False
        self._reported_in_doubt = self._reported_refused = 0
        self._exit_seconds = self._settings.exit_timeout
        self._final: Counters | None = None
        self._bad_pushes = Refusal("bad_push", 0, "")

    def __del__(self, close: Callable[[c_void_p, int], int] = quick.welford_close) -> None:
        close(self._handle, 0)

    def after_fork(self) -> None:
        """Resets the stream in a forked child. The parent's handle is left unfreed if one of its
        threads was changing it."""
        if self._lock.acquire(blocking=False):
            quick.welford_close(self._handle, 0)
        self._start_afresh()

    # ---- Pushing ----
    # These return the library's refusal, which it has counted, and raise for any other failure.

    def push_number(self, key: Key, value: float, weight: float) -> Exception | None:
        with self._lock:
            series = (self._series.get(key) or self._open_series(key))[0]
            refusal = self._pushed(
                self._library.welford_push_weighted(self._handle, series, value, weight))
        if _exit.has_begun:
            self._pushed_late()
        return refusal

    def push_block(self, key: Key, block: Block) -> Exception | None:
        library = self._library
        if block.columns == block.stride == 1:
            push = library.welford_push_f32 if block.f32 else library.welford_push_f64
            return self._push(key, push, False, block.address, block.rows)
        push = library.welford_push_columns_f32 if block.f32 else library.welford_push_columns_f64
        return self._push(key, push, True, block.address, block.rows, block.columns, block.stride)

    def push_weighted(self, key: Key, block: Block, weights: Block) -> Exception | None:
        return self._push(key, self._library.welford_push_columns_weighted, True, block.address,
                          weights.address, block.rows, block.columns)

    def push_summary(self, key: Key, count: float, mean: float, m2: float, low: float | None,
                     high: float | None) -> Exception | None:
        return self._push(key, self._library.welford_push_summary, False, count, mean, m2,
                          None if low is None else c_double(low),
                          None if high is None else c_double(high))

    def push_summaries(self, key: Key, figures: "list[array[float] | None]",
                       size: int) -> Exception | None:
        return self._push(key, self._library.welford_push_summaries, True,
                          *[column and column.buffer_info()[0] for column in figures], size)

    def _push(self, key: Key, push: Callable[..., int], takes_list: bool,
              *arguments: object) -> Exception | None:
        with self._lock:
            series = self._series.get(key) or self._open_series(key)
            refusal = self._pushed(
                push(self._handle, series.buffer_info()[0] if takes_list else series[0],
                     *arguments))
        if _exit.has_begun:
            self._pushed_late()
        return refusal

    def count_bad_push(self, error: Exception) -> None:
        """Counts a push that never reached the library, and whose size may be unknown."""
        with self._lock:
            self._bad_pushes = Refusal("bad_push", self._bad_pushes.count + 1, str(error))

    def _open_series(self, key: Key) -> "array[int]":
        if self._closed:
            raise ClosedError("the client is closed")
        if not self._handle:
            self.open()
        name, tags, column_tag, labels = key
        encoded = encode(name, "the name")
        if self._series_count + len(labels) > MAX_CACHED_SERIES:
            while self._series:
                self._release(self._series.popitem()[1])
        every = [tags] if column_tag is None else [(*tags, (column_tag, str(x))) for x in labels]
        opened, series = array("I"), c_uint32()
        try:
            for own in every:
                check(self._handle, self._library.welford_series_open(
                    self._handle, encoded, encode_tags(own), byref(series)))
                opened.append(series.value)
                self._series_count += 1
        except BaseException:
            self._release(opened)
            raise
        self._series[key] = opened
        return opened

    def _release(self, opened: "array[int]") -> None:
        for series in opened:
            quick.welford_series_release(self._handle, series)
        self._series_count -= len(opened)

    def _pushed(self, status: int) -> Exception | None:
        refusal = None if status == OK else failure(self._handle, status)
        if _exit.guard_is_due and not _exit.has_begun:
            _exit.guard_worker()
        if not self._pumping and not _exit.has_begun:
            self._pumping = _pump.add(self)  # without a thread, the flush at exit sends them
        return refusal

    def _pushed_late(self) -> None:
        _exit.yield_to_sigterm()
        self.flush_at_exit()

    def poll(self) -> bool:
        if not self._lock.acquire(blocking=False):
            return False  # whoever holds it drives the handle
        try:
            unsent = self._count(_native.COUNT_UNSENT)
            quick.welford_poll(self._handle)
            if self._is_settled():
                self._pumping = self._has_delayed_a_fork = False
                _pump.remove(self)
            return 0 < self._count(_native.COUNT_UNSENT) < unsent
        finally:
            self._lock.release()

    def settle_for_fork(self) -> None:
        """Waits briefly for acknowledgements. While a node is away, only the first fork waits for
        it."""
        if not self._has_delayed_a_fork:
            self._has_delayed_a_fork = True
            with suppress(Error):
                self.settle(FORK_SECONDS)
        self.poll()

    # ---- Waiting ----

    def _count(self, counter: int) -> int:
        return int(quick.welford_count(self._handle, counter))

    def _taken(self) -> tuple[int, int]:
        """Returns how many samples have been accepted, and how many invalid values have been
        met."""
        return self._count(_native.COUNT_ACCEPTED), self._count(_native.COUNT_INVALID)

    def _unsettled(self, goal: tuple[int, int], with_stranded: bool) -> str:
        """Says what is still awaited of all that had been taken at `goal`, if anything is."""
        samples, invalid = (
            quick.welford_count_pending(self._handle, counter, first, with_stranded)
            for counter, first in zip((_native.COUNT_ACCEPTED, _native.COUNT_INVALID), goal))
        if samples:
            return f"{_samples_were(samples)} not acknowledged"
        if invalid:
            return "a report of invalid values was not acknowledged"
        return ""

    def _is_settled(self) -> bool:
        return not any(map(self._count, (_native.COUNT_IN_FLIGHT, _native.COUNT_UNSENT,
                                         _native.COUNT_INVALID_PENDING)))

    def settle(self, timeout: float | None, with_stranded: bool = True) -> None:
        """Waits for what was pushed before the call, however much other threads push meanwhile.
        Stranded samples are those that wait for a server that the handle has left."""
        _native.milliseconds(timeout, "timeout")
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        goal, handle, pause, lock = (0, 0), None, 0.0002, self._lock
        while True:
            if not lock.acquire(timeout=min(max(deadline - time.monotonic(), 0.1), 3600)):
                if time.monotonic() < deadline:
                    continue
                holder = ("another thread" if self._settings.block == 0 else
                          "a blocking push, waiting for a node to acknowledge,")
                raise TimedOutError(f"{holder} held the client for all of {timeout:.3g} s")
            try:
                if handle is None and self._final is None:
                    goal, handle = self._taken(), self._handle
                elif handle is not self._handle:
                    return self._check_closed_without_loss()
                spent_seconds = timeout if time.monotonic() >= deadline else None
                if self._settle_briefly(goal, with_stranded, spent_seconds):
                    return
            finally:
                lock.release()
            time.sleep(pause)
            pause = min(2 * pause, _pump.POLL_SECONDS)

    def _check_closed_without_loss(self) -> None:
        if self._final and (lost := self._final.in_flight + self._final.unsent):
            raise ClosedError(f"{_samples_were(lost)} not acknowledged when the client was closed")

    def _settle_briefly(self, goal: tuple[int, int], with_stranded: bool,
                        spent_seconds: float | None) -> bool:
        if not self._unsettled(goal, with_stranded):
            return True
        # With no time at all, the library would not look a host's name up again.
        status = slow.welford_flush(self._handle, 1)
        if not (unsettled := self._unsettled(goal, with_stranded)):
            return True
        if status != _native.TIMED_OUT:
            error = failure(self._handle, status)
            raise type(error)(f"{unsettled}: {error}")
        if spent_seconds is not None:
            cause = decode(quick.welford_error(self._handle)).partition(": ")[2]
            raise TimedOutError(f"{unsettled} in {spent_seconds:.3g} s: {cause}")
        return False

    def flush(self, timeout: float | None) -> None:
        self.settle(timeout)
        with self._lock:
            counters = self.counters()
            in_doubt = counters.in_doubt - self._reported_in_doubt
            refused = counters.refused_by_node - self._reported_refused
            self._reported_in_doubt += in_doubt
            self._reported_refused += refused
        losses = []
        if in_doubt:
            losses.append(f"{_samples_were(in_doubt)} sent on a stream that could not be resumed, "
                          "and may or may not have been counted")
        if refused:
            # The library checks values as a node does, which leaves a node few reasons of its own.
            causes = [r.message for r in counters.refusals if r.reason == "series_limit"]
            losses.append(": ".join([f"{_samples_were(refused)} refused by the node", *causes]))
        if losses:
            raise (InDoubtError if in_doubt else RefusedError)("; ".join(losses))

    def flush_at_exit(self) -> None:
        """Flushes, and warns of a failure. All flushes at exit share one `exit_timeout`."""
        if self._closed:
            return
        start = time.monotonic()
        try:
            self.flush(max(self._exit_seconds, 0))
        except Error as error:
            if self._exit_seconds >= 0:
                warnings.warn(f"welford, at exit: {error}", SamplesLostWarning)
        finally:
            self._exit_seconds -= time.monotonic() - start

    def close(self, timeout: float | None) -> None:
        _native.milliseconds(timeout, "timeout")
        with self._lock:
            if self._closed:
                return
            self._closed = True
            self._series.clear()
        try:
            self.flush(timeout)
        finally:
            self._free()

    def _free(self) -> None:
        with self._lock:
            self._final = self._read_counters()
            self._reported_in_doubt = self._final.in_doubt
            self._reported_refused = self._final.refused_by_node
            handle, self._handle = self._handle, c_void_p()
            quick.welford_close(handle, 0)

    def finish(self) -> None:
        """Flushes and closes at exit. A stream that ends cleanly is one less for its node to
        remember."""
        self.flush_at_exit()
        if self._lock.acquire(blocking=False):
            if self._is_settled():
                handle, self._handle = self._handle, c_void_p()
                self._series.clear()
                self._series_count = self._reported_in_doubt = self._reported_refused = 0
                quick.welford_close(handle, 0)
            self._lock.release()

    def counters(self) -> Counters:
        with self._lock:
            counters = self._final or self._read_counters()
            if not self._bad_pushes.count:
                return counters
            return replace(counters, refusals=(*counters.refusals, self._bad_pushes))

    def _read_counters(self) -> Counters:
        refusals: list[Refusal] = []
        while pointer := quick.welford_refusal_at(self._handle, len(refusals)):
            raw = pointer.contents
            refusals.append(Refusal(decode(raw.reason), raw.count, decode(raw.message)))
        counts: list[Any] = list(map(self._count, _native.COUNTERS))
        names = [field.name for field in fields(Counters) if field.name != "refusals"]
        return Counters(**dict(zip(names, counts)), refusals=tuple(refusals))


def _samples_were(count: int) -> str:
    return "1 sample was" if count == 1 else f"{count} samples were"
