"""Finds out now and then whether this host could launch a job, so that it may be a voter."""

import asyncio

from . import Refusal, lineup
from .child import wait_for_event
from .job import open_mpi_major
from .node import Node
from .policy import Backoff
from .reports import Status
from .service import INFO, WARNING, Notices
from .survey import Surveyor, try_ssh

RECHECK_SECONDS = 120.0


class Ability:
    def __init__(self, surveyor: Surveyor, node: Node) -> None:
        self.obstacle = "it has not tried yet"
        self._surveyor = surveyor
        self._node = node
        self._notices = Notices()
        self._changed = asyncio.Event()

    def reconsider(self) -> None:
        """The voters or the hosts have changed."""
        self._changed.set()

    async def run(self) -> None:
        backoff = Backoff(1, RECHECK_SECONDS)
        while True:
            if self._changed.is_set() or not self.obstacle:
                backoff.reset()
            self._changed.clear()
            await self.check()
            await wait_for_event(self._changed,
                                 backoff.pause() if self.obstacle else RECHECK_SECONDS)

    async def check(self) -> None:
        me, settings = self._surveyor.me, self._surveyor.settings
        status = self._node.status or Status()
        peers = lineup.peers_to_try(me, status, settings.listed)
        try:
            if peers is None:
                raise Refusal(f"it is not among the first {lineup.CANDIDATES} listed hosts")
            if len(settings.hosts) > 1:
                await open_mpi_major()
            hosts = [host for host in settings.hosts if host.node in peers]
            errors = await asyncio.gather(*map(try_ssh, hosts))
            self.obstacle = lineup.against_launching(
                me, status, settings.listed,
                {host.node: error for host, error in zip(hosts, errors)})
        except (Refusal, OSError) as refusal:
            self.obstacle = str(refusal)
        self._node.can_launch = not self.obstacle
        matters = me in lineup.electorate(status, settings.listed)
        self._notices.say("launch", self.obstacle and f"this host cannot launch: {self.obstacle}",
                          WARNING if matters else INFO)
