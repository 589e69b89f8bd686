"""Tells this host's port filter whom to admit, and makes it known when there is no filter.

The filter admits the hosts of the current job, by the addresses that each has reported over ssh.
So no name is ever resolved, and a host that has left, and has no filter any more, is not admitted.

A filter cannot tell which user of another host connects, so each host *guards* the others: it keeps
its own other users from their ports. A host is admitted only once it does: see job.admit.
"""

import asyncio
import json
import os
import socket
import time
from typing import Collection

from .service import Notices
from .survey import Surveyor

GUEST_SECONDS = 10.0  # longer than a rehearsal
UPDATE_SECONDS = 3.0  # how soon a filter that has failed or restarted is noticed
ANSWER_SECONDS = 3.0
MOST_GUARDED = 8192  # beyond these, the addresses of longest ago are forgotten


def filter_socket() -> str:
    """The unit names it. A launcher that is run by hand has no filter."""
    return os.environ.get("WELFORD_PORT_FILTER", "")


def tell_filter(admitted: Collection[str], guarded: Collection[str]) -> str:
    """Returns why the filter is not in force, if it is not."""
    try:
        with socket.socket(socket.AF_UNIX) as connection, connection.makefile("rb") as answer:
            connection.settimeout(ANSWER_SECONDS)
            connection.connect(filter_socket())
            connection.sendall(json.dumps([[*admitted], [*guarded]]).encode() + b"\n")
            return str(json.loads(answer.readline()))
    except (FileNotFoundError, ConnectionRefusedError):
        return "welford-port-filter.service does not run"
    except (OSError, ValueError):
        return "welford-port-filter.service does not answer"


class Admission:
    def __init__(self, surveyor: Surveyor) -> None:
        self.has_filter = bool(filter_socket())
        self.guarded: list[str] = []
        self._surveyor = surveyor
        self._trouble = "" if self.has_filter else "the launcher runs without a port filter"
        self._members: set[str] = set()
        self._guests: dict[str, float] = {}  # until when
        self._turn = asyncio.Lock()
        self._notices = Notices()

    @property
    def unfiltered(self) -> str:
        """Why Open MPI's ports are open, if they are. A host that runs alone has none."""
        if not self._trouble or len(self._surveyor.settings.hosts) == 1:
            return ""
        return f"Open MPI's ports are open: {self._trouble}"

    @property
    def warning(self) -> str:
        return self.unfiltered if self.has_filter else ""

    async def guard(self, addresses: Collection[str]) -> None:
        again = set(addresses)
        self.guarded = [*(each for each in self.guarded if each not in again),
                        *sorted(again)][-MOST_GUARDED:]
        await self.update()

    async def admit(self, addresses: Collection[str], as_guests: bool) -> None:
        """Guests are the two hosts of a rehearsal. A job's hosts replace those of the last."""
        if as_guests:
            self._guests |= dict.fromkeys(addresses, time.monotonic() + GUEST_SECONDS)
        else:
            self._members = set(addresses)
        await self.guard(addresses)

    async def update(self) -> None:
        if not self.has_filter:
            return
        async with self._turn:
            now, library = time.monotonic(), self._surveyor.site.ports_library
            self._guests = {address: end for address, end in self._guests.items() if end > now}
            trouble = await asyncio.to_thread(tell_filter, [*self._members, *self._guests],
                                              self.guarded)
            self._trouble = trouble or f"{library} is missing" * (not os.path.exists(library))

    async def run(self) -> None:
        while True:
            await self.update()
            self._notices.say("filter", self.warning)
            await asyncio.sleep(UPDATE_SECONDS)
