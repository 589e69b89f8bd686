"""One thread polls the streams that have something unsettled, so that samples are sent even if the
program makes no further call."""

import os
import threading
from typing import Protocol

from ._helper import Helper

POLL_SECONDS = 0.02
BACKLOG_POLL_SECONDS = 0.001  # a poll sends no more than the socket takes


class Stream(Protocol):
    def poll(self) -> bool:
        """Never waits. Returns whether a backlog is moving."""

    def settle_for_fork(self) -> None: ...


_streams: set[Stream] = set()


def _step(stop: threading.Event) -> None:
    moving = [stream.poll() for stream in _streams.copy()]
    stop.wait(BACKLOG_POLL_SECONDS if any(moving) else POLL_SECONDS)


def _before_fork() -> None:
    """Some versions of Python count threads once the parent has started its own again, and warn.
    With nothing unsettled, the parent has no thread to start."""
    for stream in _streams.copy():
        stream.settle_for_fork()


_helper = Helper(lambda: bool(_streams), _step)
os.register_at_fork(before=_before_fork, after_in_child=_streams.clear)


def add(stream: Stream) -> bool:
    """Has the stream polled. Returns False if no thread could be started for that."""
    _streams.add(stream)
    return _helper.start()


def remove(stream: Stream) -> None:
    _streams.discard(stream)
