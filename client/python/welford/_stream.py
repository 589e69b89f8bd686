"""A client's pushing handle in this process, behind a lock. Only a blocking push waits while it
holds the lock. A thread polls the handle for as long as some sample is unsettled."""

import math
import threading
import time
import warnings
from array import array
from ctypes import byref, c_double, c_uint32, c_void_p
from dataclasses import dataclass
from typing import Any, Callable

from . import _exit, _native
from ._errors import (ClosedError, Error, InDoubtError, RefusedError, SamplesLostWarning,
                      TimedOutError)
from ._native import OK, Tags, check, decode, encode, encode_tags, failure, quick, slow
from ._settings import Settings
from ._values import Block

POLL_SECONDS = 0.02
MAX_CACHED_SERIES = 250_000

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


class Stream:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._library = quick if settings.block == 0 else slow
        self._closed = False
        self._start_afresh()
        self._handle = settings.open()
        _exit.register(self)

    def _start_afresh(self) -> None:
        self._lock = threading.RLock()  # a signal handler or a finalizer may push
        self._handle = c_void_p()
        self._series: dict[Key, "array[int]"] = {}
        self._series_count = 0
        self._pumping = False
        self._reported_in_doubt = self._reported_refused = 0
        self._exit_seconds = self._settings.exit_timeout
        self._final: Counters | None = None

    def __del__(self, close: Callable[[c_void_p, int], int] = quick.welford_close) -> None:
        close(self._handle, 0)

    def after_fork(self) -> None:
        """The parent's handle is left unfreed if one of its threads was changing it."""
        if self._lock.acquire(blocking=False):
            quick.welford_close(self._handle, 0)
        self._start_afresh()

    # ---- Pushing ----

    def push_number(self, key: Key, value: float, weight: float) -> None:
        with self._lock:
            series = (self._series.get(key) or self._open_series(key))[0]
            self._pushed(self._library.welford_push_weighted(self._handle, series, value, weight),
                         key)

    def push_block(self, key: Key, block: Block) -> None:
        library: Any = self._library
        with self._lock:
            series = self._series.get(key) or self._open_series(key)
            if block.columns == block.stride == 1:
                push = library.welford_push_f32 if block.f32 else library.welford_push_f64
                status = push(self._handle, series[0], block.address, block.rows)
            else:
                push = (library.welford_push_columns_f32 if block.f32
                        else library.welford_push_columns_f64)
                status = push(self._handle, series.buffer_info()[0], block.address, block.rows,
                              block.columns, block.stride)
            self._pushed(status, key)

    def push_summary(self, key: Key, moments: tuple[float, float, float], low: float | None,
                     high: float | None) -> None:
        extremes = (None if value is None else byref(c_double(value)) for value in (low, high))
        with self._lock:
            series = (self._series.get(key) or self._open_series(key))[0]
            self._pushed(
                self._library.welford_push_summary(self._handle, series, *moments, *extremes), key)

    def _open_series(self, key: Key) -> "array[int]":
        if self._closed:
            raise ClosedError("the client is closed")
        if not self._handle:
            self._handle = self._settings.open()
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

    def _pushed(self, status: int, key: Key) -> None:
        error = None if status == OK else failure(self._handle, status)
        if _exit.has_begun:
            self.flush_at_exit()
        elif not self._pumping:
            self._start_pump()
        if error:
            raise type(error)(f"{key[0]}: {error}")

    def _start_pump(self) -> None:
        try:
            _exit.guard_pool_worker()
            threading.Thread(target=self._pump, name="welford", daemon=True).start()
            self._pumping = True
        except RuntimeError:
            pass  # Python is shutting down, or is out of threads: the flush at exit sends them

    def _pump(self) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            with self._lock:
                quick.welford_poll(self._handle)
                if self._unsettled() == 0:
                    self._pumping = False
                    return

    # ---- Waiting ----

    def _count(self, counter: int) -> int:
        return int(quick.welford_count(self._handle, counter))

    def _unsettled(self) -> int:
        return self._count(_native.COUNT_IN_FLIGHT) + self._count(_native.COUNT_UNSENT)

    def settle(self, timeout: float | None) -> None:
        """Waits for what was pushed before the call, however much other threads push meanwhile."""
        _native.milliseconds(timeout, "timeout")
        deadline = time.monotonic() + (math.inf if timeout is None else timeout)
        goal, handle, pause, lock = 0, None, 0.0002, self._lock
        while True:
            if not lock.acquire(timeout=min(max(deadline - time.monotonic(), 0.1), 3600)):
                if time.monotonic() < deadline:
                    continue
                raise TimedOutError(f"a blocking push held the client for all of {timeout:g} s")
            try:
                if handle is None and self._final is None:
                    goal, handle = self._count(_native.COUNT_ACCEPTED), self._handle
                elif handle is not self._handle:
                    return self._check_closed_without_loss()
                if self._settle_briefly(goal, timeout if time.monotonic() >= deadline else None):
                    return
            finally:
                lock.release()
            time.sleep(pause)
            pause = min(2 * pause, POLL_SECONDS)

    def _check_closed_without_loss(self) -> None:
        if self._final and (lost := self._final.in_flight + self._final.unsent):
            raise ClosedError(f"{_samples_were(lost)} not acknowledged when the client was closed")

    def _settle_briefly(self, goal: int, spent_seconds: float | None) -> bool:
        def missing() -> int:
            return goal - self._count(_native.COUNT_ACCEPTED) + self._unsettled()

        if missing() <= 0:
            return True
        # With no time at all, the library would not look a host's name up again.
        status = slow.welford_flush(self._handle, 1)
        if missing() <= 0:
            return True
        if status != _native.TIMED_OUT:
            error = failure(self._handle, status)
            raise type(error)(f"{_samples_were(missing())} not acknowledged: {error}")
        if spent_seconds is not None:
            cause = decode(quick.welford_error(self._handle)).partition(": ")[2]
            raise TimedOutError(
                f"{_samples_were(missing())} not acknowledged in {spent_seconds:.3g} s: {cause}")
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
        """All such flushes share one `exit_timeout`."""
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
            self._final = self.counters()
            self._reported_in_doubt = self._final.in_doubt
            self._reported_refused = self._final.refused_by_node
            handle, self._handle = self._handle, c_void_p()
            quick.welford_close(handle, 0)

    def finish(self) -> None:
        """At exit. A stream that ends cleanly is one less for its node to remember."""
        self.flush_at_exit()
        if self._lock.acquire(blocking=False):
            if self._unsettled() == 0:
                handle, self._handle = self._handle, c_void_p()
                self._series.clear()
                self._series_count = self._reported_in_doubt = self._reported_refused = 0
                quick.welford_close(handle, 0)
            self._lock.release()

    def counters(self) -> Counters:
        with self._lock:
            if self._final:
                return self._final
            refusals: list[Refusal] = []
            while pointer := quick.welford_refusal_at(self._handle, len(refusals)):
                raw = pointer.contents
                refusals.append(Refusal(decode(raw.reason), raw.count, decode(raw.message)))
            counts: list[Any] = [self._count(i) for i in range(_native.COUNT_RECONNECTS + 1)]
            counts.append(tuple(refusals))
            return Counters(*counts)


def _samples_were(count: int) -> str:
    return "1 sample was" if count == 1 else f"{count} samples were"
