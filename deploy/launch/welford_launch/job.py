"""Runs mpirun: for a job of relays, or to see whether Open MPI reaches a host."""

import asyncio
import os
import re
import tempfile
import time
from pathlib import Path
from typing import Mapping, Sequence

from . import Refusal, child, commands, service, sockets
from .commands import Member
from .interfaces import own_addresses
from .settings import Host, Site

MPIRUN_SECONDS = 8  # for an mpirun that has next to nothing to do
MOST_LOGINS = 128
RELAY_LINE = re.compile(r"(<\d>)?welfordd[ :].*")
NOISE = re.compile(r"-*|.*Warning: setpgid.*")  # from a healthy mpirun


async def open_mpi_major() -> int:
    status, lines = await child.run(["mpirun", "--version"], MPIRUN_SECONDS)
    if status in (126, 127):
        raise Refusal("cannot run mpirun")
    return commands.open_mpi_major("\n".join(lines))


def make_folder() -> "tempfile.TemporaryDirectory[str]":
    """A folder for one mpirun, which leaves its files behind when it is killed. mpirun splits its
    agent's path at spaces and colons, and has no way to quote them."""
    parent = service.scratch_folder() or tempfile.gettempdir()
    return tempfile.TemporaryDirectory(prefix="welford-", ignore_cleanup_errors=True,
                                       dir="/tmp" if re.search(r"[\s:]", parent) else parent)


def mpirun(site: Site, major: int, folder: str, signing_path: str, others: Sequence[Member],
           admission: str, programs: Mapping[int, Sequence[str]]) -> list[str]:
    agent = Path(folder, "ssh-to-rank")
    agent.write_bytes(os.fsencode(commands.agent(site, others, admission)))
    return commands.after(commands.pinning(site, signing_path),
                          commands.mpirun(programs, commands.parameters(major, agent, os.environ),
                                          ["JOURNAL_STREAM"] * service.has_journal()))


async def admit(site: Site, role: str, others: Sequence[Member]) -> str:
    """Opens this host's port filter to the others. Returns the errand that opens theirs. Every
    host first guards all the rest, or its users could connect before it has heard of them."""
    addresses = sorted({*own_addresses(),
                        *(address for other in others for address in other.service.addresses)})
    logins = asyncio.Semaphore(MOST_LOGINS)

    async def guard(host: Host) -> None:
        async with logins:
            _, lines = await child.run(
                commands.probe(site, host, "", " ".join(["guard", *addresses])), MPIRUN_SECONDS)
        if not any('"outcome": "guarded"' in line for line in lines):
            raise Refusal(f"cannot tell the port filter of {host.node} about the other hosts")

    await asyncio.gather(*(guard(host) for host, theirs, _ in others
                           if theirs.has_filter and not set(addresses) <= set(theirs.guarded)))
    errand = " ".join(["admit", role, *addresses])
    await asyncio.to_thread(sockets.ask_launcher, site, errand, MPIRUN_SECONDS)
    return errand


async def rehearse(site: Site, signing_path: str, member: Member) -> str:
    """Returns why mpirun cannot start a program on the host, if it cannot. `signing_path` is this
    host's."""
    try:
        with make_folder() as folder:
            command = mpirun(site, await open_mpi_major(), folder, signing_path, [member],
                             await admit(site, "guests", [member]), {1: ["echo", "started"]})
            status, lines = await child.run(command, MPIRUN_SECONDS, {"TMPDIR": folder})
    except (Refusal, OSError) as error:
        return str(error)
    if "started" in lines:
        return ""
    said = " ".join(line.strip() for line in lines if not NOISE.fullmatch(line))[:200]
    return "mpirun cannot start a program there: " + (
        f"no answer in {MPIRUN_SECONDS} s" if status is None else said)


class Job:
    """One relay on each host. The first member is this host, so its node is the root."""

    def __init__(self, site: Site, members: Sequence[Member], flags: Sequence[str],
                 major: int | None, admission: str) -> None:
        """With one member there is no `major`: mpirun would listen on every interface for
        nothing. `admission` is what `admit` returned."""
        self.nodes = [member.host.node for member in members]
        self.started_at = time.monotonic()
        self.first_to_fail = ""  # the host of the relay that mpirun names
        self._folder = make_folder()
        relays = {number: commands.relay(site, member.service, () if number else flags)
                  for number, member in enumerate(members)}
        command = (mpirun(site, major, self._folder.name, members[0].signing_path, members[1:],
                          admission, relays) if major else relays[0])
        self._child = child.Child(command, self._pass_on, {"TMPDIR": self._folder.name})

    def _pass_on(self, line: str) -> None:
        if (rank := commands.failed_rank(line)) is not None and rank < len(self.nodes):
            self.first_to_fail = self.nodes[rank]
        if RELAY_LINE.fullmatch(line):
            service.write(line)
        elif not NOISE.fullmatch(line):
            service.write("mpirun: " + line.removeprefix("mpirun: "), service.WARNING)

    @property
    def status(self) -> int | None:
        return self._child.status

    async def close(self, grace_seconds: float) -> None:
        """Lets the relays deliver their last messages, and kills what is left on this host."""
        try:
            await self._child.wait(grace_seconds)
        finally:
            self._child.kill()
            self._folder.cleanup()
