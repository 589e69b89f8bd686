"""Carries every stream through a fork, and flushes it in each of the ways that a process ends."""

import atexit
import multiprocessing.util
import os
import signal
import threading
import weakref
from typing import Protocol


class Stream(Protocol):
    def after_fork(self) -> None: ...
    def finish(self) -> None: ...


# From then on no thread can be relied on, so each push flushes.
has_begun = False

_streams: "weakref.WeakSet[Stream]" = weakref.WeakSet()
_lock = threading.RLock()
_guarded = False


def register(stream: Stream) -> None:
    with _lock:
        _streams.add(stream)


def _finish() -> None:
    global has_begun
    has_begun = True
    with _lock:
        streams = list(_streams)
    for stream in streams:
        stream.finish()


def _after_fork() -> None:
    global has_begun, _lock, _guarded
    has_begun, _lock = False, threading.RLock()
    if _guarded and signal.getsignal(signal.SIGTERM) is _terminate:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
    _guarded = False
    for stream in _streams:
        stream.after_fork()


def _add_finalizer(_: object = None) -> None:
    """A worker leaves through os._exit, past atexit, and drops its parent's finalizers."""
    multiprocessing.util.Finalize(None, _finish, exitpriority=-100)


def _terminate(*_: object) -> None:
    try:
        _finish()
    finally:
        os._exit(128 + signal.SIGTERM)


def _await_sigterm(pipe: int) -> None:
    while signals := os.read(pipe, 64):
        if signal.SIGTERM in signals and signal.getsignal(signal.SIGTERM) is _terminate:
            _terminate()


def guard_pool_worker() -> None:
    """`with Pool()` ends its workers by SIGTERM, a moment after their last task. Python runs a
    handler only between the main thread's steps, so a thread listens too: a worker that waits on
    a lock or is deep in C must still end."""
    global _guarded
    if (_guarded or "PoolWorker-" not in multiprocessing.current_process().name
            or threading.current_thread() is not threading.main_thread()
            or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL):
        return
    _guarded = True
    reader, writer = os.pipe()
    os.set_blocking(writer, False)
    threading.Thread(target=_await_sigterm, args=(reader,), name="welford", daemon=True).start()
    if (previous := signal.set_wakeup_fd(writer)) != -1:
        signal.set_wakeup_fd(previous)
    else:
        signal.signal(signal.SIGTERM, _terminate)


atexit.register(_finish)
os.register_at_fork(after_in_child=_after_fork)
_add_finalizer()
multiprocessing.util.register_after_fork(_add_finalizer, _add_finalizer)
