"""Keeps this host's node running, and knows its status."""

import asyncio
import math
import re
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Sequence

from . import Refusal, commands, service, sockets
from .child import Child, describe_end, wait_for_event
from .policy import Backoff
from .reports import Status
from .service import ERROR, INFO, log
from .settings import Site

CLUSTER_STOPPED = 3  # the exit status, of the node and then of the launcher, after a drain
POLL_SECONDS = 0.1
SERVING_POLL_SECONDS = 0.5  # these polls are a third of what an idle host costs
HANG_SECONDS = 30
STEADY_SECONDS = 30  # a node that has run this long is no longer taken to be crashing
GRACE_SECONDS = {signal.SIGTERM: 15, signal.SIGUSR1: 45}
KILL_SECONDS = 5
RELOAD_SECONDS = 10
ERROR_LINE = re.compile(r"(?:<\d>)?welfordd(?: \S+)?: error: (.*)")


class Node:
    def __init__(self, site: Site, name: str, warnings: Path | None) -> None:
        self.name = name
        self.socket = sockets.node_name(site, name)
        self.status: Status | None = None  # None while the node is down or hangs
        self.alone_since = 0.0
        self.started_at = time.monotonic()
        self.error = ""  # why it last failed, until it takes samples again
        self.can_launch = False  # what it is to be told
        self.stopping = False
        self._site = site
        self._warnings = warnings
        self._owes_reload = False
        self._child: Child | None = None
        self._last_error_line = ""
        self._failed_at = -math.inf
        self._polled = asyncio.Event()
        self._kill_at = math.inf
        self._next_flags: Sequence[str] = ()  # for the next start alone
        self._pause_ended = asyncio.Event()

    @property
    def crashed_lately(self) -> bool:
        return time.monotonic() - self._failed_at < STEADY_SECONDS

    async def next_status(self) -> Status | None:
        """Waits for the next poll, or as long as one would take."""
        await wait_for_event(self._polled, 2 * SERVING_POLL_SECONDS)
        return self.status

    async def end_job(self) -> None:
        with suppress(OSError, Refusal):
            await asyncio.to_thread(sockets.ask_node, self.socket, sockets.END_JOB)

    def stop(self, number: signal.Signals) -> None:
        """SIGTERM stops this node, and SIGUSR1 drains its whole job."""
        if not self.stopping:
            self._kill_at = time.monotonic() + GRACE_SECONDS[number]
            self.stopping = True
            self._pause_ended.set()
        if self._child:
            self._child.signal(number)

    async def restart(self, flags: Sequence[str]) -> None:
        """Starts the node anew with these flags, and waits until it takes samples."""
        self._next_flags = flags
        self._kill_at = min(self._kill_at, time.monotonic() + GRACE_SECONDS[signal.SIGTERM])
        self._pause_ended.set()
        if self._child:
            self._child.signal(signal.SIGTERM)
        while self._next_flags and not self.stopping:
            await self.next_status()
        child = self._child
        while child and child.status is None and not self.stopping:
            if self.status and self.status.phase != "starting":
                return
            await self.next_status()
        raise Refusal("the service is stopping" if self.stopping else
                      f"the node has failed: {self.error or self._last_error_line}")

    async def reload(self) -> bool:
        """Has the node read its files again. Returns False if it has yet to be told."""
        self._owes_reload = True
        end = time.monotonic() + RELOAD_SECONDS
        # A node that is down reads them as it starts.
        while self._owes_reload and self._child and self._child.status is None:
            if time.monotonic() > end:
                return False
            await self.next_status()
        return True

    async def run(self) -> int | None:
        """Returns the node's last exit status once it is to stay down, or None if it hangs."""
        backoff = Backoff(0.25, 15)
        while True:
            status = await self._run_once()
            if status == CLUSTER_STOPPED or self.stopping:
                return status
            if self._next_flags:
                continue
            if time.monotonic() - self.started_at > STEADY_SECONDS:
                backoff.reset()
            pause = backoff.pause()
            if status:
                self._failed_at = time.monotonic()
                self.error = (self._last_error_line if status > 0 else "") or \
                    f"it {describe_end(status)}"
                log(ERROR, f"the node has failed: {self.error}; starting it again in {pause:g} s")
            else:
                log(INFO, f"the node has stopped; starting it again in {pause:g} s")
            await wait_for_event(self._pause_ended, pause)
            if self.stopping:
                return status

    async def _run_once(self) -> int | None:
        self._last_error_line, self.started_at = "", time.monotonic()
        flags, self._next_flags, self._kill_at = self._next_flags, (), math.inf
        self._pause_ended.clear()
        self._owes_reload = False
        command = commands.node(self._site, self.name, self.socket, self._warnings)
        self._child = child = Child([*command, *flags], self._pass_on)
        told, silent_seconds = False, 0.0
        while child.status is None:
            wanted, asked_at = self.can_launch, time.monotonic()
            request = (sockets.STATUS if wanted == told else
                       sockets.CAN_LAUNCH if wanted else sockets.CANNOT_LAUNCH)
            try:
                self._publish(await asyncio.to_thread(sockets.ask_node, self.socket, request),
                              asked_at)
                told, silent_seconds = wanted, 0
                if self._owes_reload:  # until a node answers, SIGHUP may still kill it
                    self._owes_reload = False
                    child.signal(signal.SIGHUP)
            except (OSError, Refusal) as error:
                self._publish(None, asked_at)
                # Counted by polls, so that a pause of the whole host is not held against the node.
                if isinstance(error, (TimeoutError, BlockingIOError)):
                    silent_seconds += min(time.monotonic() - asked_at + POLL_SECONDS,
                                          sockets.ANSWER_SECONDS)
            if silent_seconds > HANG_SECONDS or time.monotonic() > self._kill_at:
                log(ERROR, "the node hangs; killing it")
                child.kill()
                await child.wait(KILL_SECONDS)  # a hung disk can hold even a killed process
                while not self.stopping and not await child.wait(1):
                    self.error = "it hangs, and cannot be killed"
                break
            serving = self.status and self.status.phase == "serving"
            await child.wait(SERVING_POLL_SECONDS if serving else POLL_SECONDS)
        self._publish(None, 0)
        return child.status

    def _publish(self, status: Status | None, asked_at: float) -> None:
        self.status = status
        if status and status.phase != "starting":
            self.alone_since, self.error = asked_at - status.alone_seconds, ""
        self._polled.set()
        self._polled = asyncio.Event()

    def _pass_on(self, line: str) -> None:
        service.write(line)
        if match := ERROR_LINE.fullmatch(line):
            self._last_error_line = match[1]
