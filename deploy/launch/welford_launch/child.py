"""A child process under asyncio, which ends with the launcher.

asyncio's own waits for the output to close, and what ssh or mpirun leave behind can hold that open.
"""

import asyncio
import os
import signal
import subprocess
from contextlib import suppress
from typing import Callable, Mapping, Sequence

from . import service

LONGEST_LINE_BYTES = 1 << 20


class Child:
    def __init__(self, command: Sequence[str], on_line: Callable[[str], None],
                 variables: Mapping[str, str] | None = None) -> None:
        """`on_line` gets the lines of both standard output and standard error."""
        environment = {**os.environ, **(variables or {})}
        if not service.has_journal():
            environment.pop("JOURNAL_STREAM", None)
        # Its own session keeps a terminal's Ctrl-C from it.
        self._process = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *command], stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE, stderr=subprocess.STDOUT, env=environment,
            start_new_session=True)
        assert self._process.stdout
        self._output = self._process.stdout
        self._on_line = on_line
        self._unfinished = b""
        self._handle = os.pidfd_open(self._process.pid)
        self._ended = asyncio.Event()
        self._loop = asyncio.get_running_loop()
        os.set_blocking(self._output.fileno(), False)
        self._loop.add_reader(self._output, self._read)
        self._loop.add_reader(self._handle, self._reap)

    def _read(self) -> bool:
        """Returns whether there may be more to read at once."""
        try:
            data = os.read(self._output.fileno(), 1 << 16)
        except BlockingIOError:
            return False
        *lines, self._unfinished = (self._unfinished + data).split(b"\n")
        if not data or len(self._unfinished) > LONGEST_LINE_BYTES:
            lines, self._unfinished = [*lines, self._unfinished], b""
        for line in lines:
            if text := line.strip(b"\0").decode(errors="backslashreplace").rstrip():
                self._on_line(text)
        if not data:
            self._loop.remove_reader(self._output)
        return bool(data)

    def _reap(self) -> None:
        self.kill()  # before the wait, after which the group's id can pass to another process
        self._process.wait()
        while self._read():
            continue
        self._loop.remove_reader(self._output)
        self._loop.remove_reader(self._handle)
        self._output.close()
        os.close(self._handle)
        self._ended.set()

    @property
    def pid(self) -> int:
        return self._process.pid

    @property
    def status(self) -> int | None:
        """None while it runs, and negative if a signal ended it."""
        return self._process.returncode

    def signal(self, number: int) -> None:
        if self.status is None:
            os.kill(self._process.pid, number)

    def kill(self) -> None:
        """Kills its whole process group."""
        if self.status is None:
            with suppress(ProcessLookupError):
                os.killpg(self._process.pid, signal.SIGKILL)

    async def wait(self, seconds: float | None = None) -> bool:
        """Returns whether it has ended."""
        await wait_for_event(self._ended, seconds)
        return self.status is not None


async def wait_for_event(event: asyncio.Event, seconds: float | None) -> None:
    """Unlike asyncio.wait_for before Python 3.12, this never swallows a cancellation."""
    waiter = asyncio.create_task(event.wait())
    try:
        await asyncio.wait([waiter], timeout=seconds)
    finally:
        waiter.cancel()


def describe_end(status: int) -> str:
    return f"was killed by signal {-status}" if status < 0 else f"exited with status {status}"


async def run(command: Sequence[str], seconds: float,
              variables: Mapping[str, str] | None = None) -> tuple[int | None, list[str]]:
    """Returns the exit status, or None if time ran out, and the lines of output."""
    lines: list[str] = []
    child = Child(command, lines.append, variables)
    try:
        await child.wait(seconds)
        return child.status, lines
    finally:
        child.kill()
