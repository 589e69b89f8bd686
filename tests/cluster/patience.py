"""Deadlines that a busy machine cannot make a sound node miss by starving the test.

Time is counted in short waits that ended with nothing to show. Each counts for what was asked of
it, however long this process then waited for a core. So the count is never more than the time that
the node really took.
"""

import select
import socket
import time
from typing import Any, Callable, Mapping

SLICE_SECONDS = 0.05


def within(seconds: float, conditions: Mapping[str, Callable[[], object]]) -> None:
    """Asserts that each condition comes true in time. The keys say what each one waits for."""
    slices = round(seconds / SLICE_SECONDS)
    while conditions := {what: is_met for what, is_met in conditions.items() if not is_met()}:
        assert slices > 0, f"waited over {seconds:g} s for {' and '.join(conditions)}"
        slices -= 1
        time.sleep(SLICE_SECONDS)


class PatientSocket(socket.socket):
    """Its reads raise TimeoutError once they have waited, in all, for what was last allowed."""

    def __init__(self, connected: socket.socket, seconds: float) -> None:
        super().__init__(fileno=connected.detach())
        self.setblocking(True)
        self.allow(seconds)

    def allow(self, seconds: float) -> None:
        self._allowed_seconds = seconds
        self._slices = round(seconds / SLICE_SECONDS)

    def recv_into(self, *args: Any, **options: Any) -> int:
        poll = select.poll()
        poll.register(self, select.POLLIN)
        while not poll.poll(1000 * SLICE_SECONDS):
            self._slices -= 1
            if self._slices <= 0:
                raise TimeoutError(f"no answer in {self._allowed_seconds:g} s")
        return super().recv_into(*args, **options)
