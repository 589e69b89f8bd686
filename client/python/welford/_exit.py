"""Carries every stream through a fork, and flushes it in each of the ways that a process ends."""

import atexit
import multiprocessing.util
import os
import signal
import threading
import weakref
from contextlib import suppress
from typing import Protocol

from ._helper import Helper


class Stream(Protocol):
    def after_fork(self) -> None: ...
    def finish(self) -> None: ...


# From then on no thread can be relied on, so each push flushes.
has_begun = False

_streams: "weakref.WeakSet[Stream]" = weakref.WeakSet()
_lock = threading.RLock()
_signals: tuple[int, int] | None = None  # in a pool's worker, the two ends of a pipe
_terminator: threading.Thread | None = None


def register(stream: Stream) -> None:
    with _lock:
        _streams.add(stream)


def _finish() -> None:
    global has_begun
    has_begun = True
    with _lock:  # a worker may get SIGTERM while it ends by itself
        for stream in list(_streams):
            stream.finish()


def _after_fork() -> None:
    global has_begun, _lock, _signals, _terminator
    if _signals and signal.getsignal(signal.SIGTERM) is _pass_on:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
    has_begun, _lock, _signals, _terminator = False, threading.RLock(), None, None
    for stream in _streams:
        stream.after_fork()


def _add_finalizer(_: object = None) -> None:
    """A worker leaves through os._exit, past atexit, and drops its parent's finalizers."""
    multiprocessing.util.Finalize(None, _finish, exitpriority=-100)


def _pass_on(number: int = 0, _: object = None) -> None:
    """The handler does not flush: it may have interrupted a push, which holds its stream."""
    if _signals:
        with suppress(BlockingIOError):
            os.write(_signals[1], bytes([number]))


def _await_sigterm(_: threading.Event) -> None:
    global _terminator
    assert _signals
    if signal.SIGTERM in os.read(_signals[0], 64) and signal.getsignal(signal.SIGTERM) is _pass_on:
        try:
            with _lock:
                _terminator = threading.current_thread()
                _finish()
        finally:
            os._exit(128 + signal.SIGTERM)


_listener = Helper(lambda: _signals is not None, _await_sigterm, _pass_on)


def yield_to_sigterm() -> None:
    """Stops a thread that still pushes after SIGTERM, so that the last flush has the streams."""
    if _terminator and _terminator is not threading.current_thread():
        _terminator.join()


def guard_pool_worker() -> None:
    """`with Pool()` ends its workers by SIGTERM, a moment after their last task. Python runs a
    handler only between the main thread's steps, so a thread listens for it: a worker that waits
    on a lock or is deep in C must still end."""
    global _signals
    if (_signals or "PoolWorker-" not in multiprocessing.current_process().name
            or threading.current_thread() is not threading.main_thread()
            or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL):
        return
    _signals = os.pipe()
    os.set_blocking(_signals[1], False)
    if not _listener.start():
        return
    if (previous := signal.set_wakeup_fd(_signals[1])) != -1:
        signal.set_wakeup_fd(previous)
    else:
        signal.signal(signal.SIGTERM, _pass_on)


atexit.register(_finish)
os.register_at_fork(after_in_child=_after_fork)
_add_finalizer()
multiprocessing.util.register_after_fork(_add_finalizer, _add_finalizer)
