"""A query that is answered again with each epoch."""

import logging
import math
import threading
import time
from ctypes import c_void_p

from . import _exit
from ._answers import Answer
from ._errors import TimedOutError, UnreachableError
from ._native import milliseconds, quick
from ._questions import Question
from ._settings import Settings

_log = logging.getLogger("welford")


class Watch:
    """An iterator of answers, one for each new epoch. It ends when it raises, when nothing refers
    to it, and when any thread closes it or its client."""

    _handle = c_void_p()

    def __init__(self, settings: Settings, question: Question, timeout: float | None,
                 retry: float | None) -> None:
        milliseconds(retry, "retry")
        self._settings, self._question, self._timeout = settings, question, timeout
        self._retry = math.inf if retry is None else retry
        self._lock = threading.Lock()  # held by whoever uses the handle
        self._closed = self._has_answered = False
        self._lost_at: float | None = None  # when the present outage began
        self._open()
        _exit.register(self)

    def _open(self) -> None:
        self._handle = self._settings.open()
        self._question.start(self._handle, self._timeout, watch=True)

    def __iter__(self) -> "Watch":
        return self

    def __next__(self) -> Answer:
        try:
            while not self._closed:
                with self._lock:
                    answer = None if self._closed else self._wait_briefly()
                if answer is not None:
                    return answer
        except BaseException:
            self._closed = True
            raise
        finally:
            if self._closed:
                self.close()
        raise StopIteration

    def _wait_briefly(self) -> Answer | None:
        if not self._handle:
            self._open()
        try:
            answer = self._question.wait_briefly(self._handle)
        except (UnreachableError, TimedOutError) as error:
            if not self._has_answered or self._has_given_up(error):
                raise
            return None
        if answer is not None:
            self._has_answered, self._lost_at = True, None
        return answer

    def _has_given_up(self, error: Exception) -> bool:
        if self._lost_at is None:
            self._lost_at = time.monotonic()
            if self._retry > 0:
                _log.warning("welford: the watch has lost its node, and is trying again: %s", error)
        return time.monotonic() - self._lost_at >= self._retry

    def close(self) -> None:
        """Never waits, so a signal handler may call it. A thread that is waiting for an answer ends
        its loop within 0.1 s, and drops the connection then."""
        self._closed = True
        self._drop_handle()

    finish = __del__ = close

    def _drop_handle(self) -> None:
        if self._handle and self._lock.acquire(blocking=False):
            handle, self._handle = self._handle, c_void_p()
            self._close_handle(handle, 0)
            self._lock.release()

    _close_handle = quick.welford_close  # the module's names may be gone when __del__ runs

    def after_fork(self) -> None:
        """A child that iterates gets a connection of its own. The parent's handle is left unfreed
        if one of its threads was using it."""
        self._drop_handle()
        self._handle, self._lock = c_void_p(), threading.Lock()

    def __enter__(self) -> "Watch":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
