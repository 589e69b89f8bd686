"""Carries every stream and watch through a fork, and finishes it however a process ends."""

import atexit
import ctypes
import multiprocessing.util
import os
import signal
import sys
import threading
import weakref
from contextlib import suppress
from typing import Protocol

from ._helper import Helper


class Stream(Protocol):
    def after_fork(self) -> None: ...
    def finish(self) -> None: ...


# Whether the process has begun to exit. From then on no thread can be relied on, so each push
# flushes.
has_begun = False
# True until guard_worker has been able to decide whether this process needs the SIGTERM guard.
guard_is_due = True

_streams: "weakref.WeakSet[Stream]" = weakref.WeakSet()
_lock = threading.RLock()
_signals: tuple[int, int] | None = None  # in a guarded worker, the two ends of a pipe
_inherited_handler: object = signal.SIG_DFL  # for SIGTERM, at the fork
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
    global has_begun, guard_is_due, _lock, _signals, _terminator, _inherited_handler
    if _signals and signal.getsignal(signal.SIGTERM) is _pass_on:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        signal.set_wakeup_fd(-1)
    has_begun, _lock, _signals, _terminator = False, threading.RLock(), None, None
    guard_is_due, _inherited_handler = True, signal.getsignal(signal.SIGTERM)
    for stream in _streams:
        stream.after_fork()


def _add_finalizer(_: object = None) -> None:
    """Registers the final flush with multiprocessing. A worker leaves through os._exit, which skips
    atexit, and it drops its parent's finalizers."""
    multiprocessing.util.Finalize(None, _finish, exitpriority=-100)


def _pass_on(number: int = 0, _: object = None) -> None:
    """Passes the signal to the listening thread. The handler does not flush: it may have
    interrupted a push, which holds its stream."""
    if _signals:
        with suppress(BlockingIOError):
            os.write(_signals[1], bytes([number]))


def _is_data_loader_worker() -> bool:
    loaders = sys.modules.get("torch.utils.data")
    return loaders is not None and loaders.get_worker_info() is not None


def _end_as_if_unguarded() -> None:
    """Ends the process as SIGTERM would have. PyTorch's own handler exits with 0, and its loader
    reports any other end as a crash."""
    if not _is_data_loader_worker():
        ctypes.CDLL(None).signal(int(signal.SIGTERM), None)  # Python's call needs the main thread
        signal.raise_signal(signal.SIGTERM)
    os._exit(0)


def _await_sigterm(_: threading.Event) -> None:
    global _terminator
    assert _signals
    if signal.SIGTERM in os.read(_signals[0], 64) and signal.getsignal(signal.SIGTERM) is _pass_on:
        try:
            with _lock:
                _terminator = threading.current_thread()
                _finish()
        finally:
            _end_as_if_unguarded()


_listener = Helper(lambda: _signals is not None, _await_sigterm, _pass_on)


def yield_to_sigterm() -> None:
    """Stops a thread that still pushes after SIGTERM, so that the last flush has the streams."""
    if _terminator and _terminator is not threading.current_thread():
        _terminator.join()


def guard_worker() -> None:
    """Makes a daemonic worker flush on SIGTERM, by which multiprocessing ends it when its pool or
    its parent ends. Python runs a handler only between the main thread's steps, so a thread listens
    for the signal: a worker that waits on a lock or is deep in C must still end."""
    global _signals, guard_is_due
    process = multiprocessing.current_process()
    is_starting = getattr(process, "_inheriting", False)  # it is importing the main module
    guard_is_due = is_starting or (process.daemon
                                   and threading.current_thread() is not threading.main_thread())
    if guard_is_due or _signals or not process.daemon:
        return
    # A data loader's worker has replaced the inherited handler in C, where Python does not see it.
    unused = _inherited_handler if _is_data_loader_worker() else signal.SIG_DFL
    if signal.getsignal(signal.SIGTERM) not in (signal.SIG_DFL, unused):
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
