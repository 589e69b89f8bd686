"""Probes hosts over ssh, in parallel."""

import asyncio
import json
from contextlib import suppress
from dataclasses import dataclass
from typing import Callable, Collection, Sequence

from . import Refusal, child, commands, lineup, sockets, verdict
from .commands import Member
from .job import rehearse
from .probe import MARK
from .reports import Findings, Status
from .settings import Host, Settings, Site

PROBE_SECONDS = 10.0
QUIET_SECONDS = 1.0  # after the last answer, for hosts that a job can do without
MOST_AT_ONCE = 128
MOST_REHEARSALS = 16

Found = dict[str, Findings]


def last_words(status: int | None, lines: Sequence[str], seconds: float) -> str:
    if status is None:
        return f"no answer in {seconds:g} s"
    return lines[-1].removeprefix("ssh: ")[:300] if lines else f"status {status}"


async def try_ssh(host: Host) -> str:
    """Returns why this host cannot log in there, if it cannot."""
    status, lines = await child.run([*commands.ssh(host), "true"], PROBE_SECONDS)
    return "" if status == 0 else last_words(status, lines, PROBE_SECONDS)


@dataclass
class Surveyor:
    site: Site
    settings: Settings
    me: str

    async def probe(self, host: Host, errand: str, seconds: float = PROBE_SECONDS) -> Findings:
        try:
            status, lines = await child.run(commands.probe(self.site, host, self.me, errand),
                                            seconds)
        except OSError as error:
            return Findings(faults={"ssh": f"cannot run it: {error.strerror}"})
        if findings := self._parse(lines):
            verdict.compare(host.node, findings, self.me, self.settings.compared)
        elif status in (None, 255):
            return Findings(faults={"ssh": last_words(status, lines, seconds)})
        else:
            cause = last_words(status, lines, seconds)
            findings = Findings(faults={"version": f"cannot run welford-launch: {cause}"})
        findings.facts["ssh"] = "not needed on this host" if host.node == self.me else host.login
        return findings

    def _parse(self, lines: list[str]) -> Findings | None:
        """A login script may print lines of its own, before the answer or after it."""
        with suppress(ValueError, TypeError, LookupError):
            marks = [number for number, line in enumerate(lines) if line.endswith(MARK)]
            answer = json.loads(lines[marks[-1] + 1])
            if "tree_version" not in answer:
                return Findings(faults={"version": f"{answer['facts']['version']} is too old to "
                                                   "join. Upgrade it"})
            return Findings.from_json(answer)
        return None

    def _own_status(self) -> Status:
        """Has no key if this host's node is down."""
        with suppress(OSError, Refusal):
            if report := sockets.ask_launcher(self.site, "report"):
                return sockets.ask_node(report["socket"])
        return Status()

    async def _rehearse(self, host: Host, findings: Findings) -> None:
        """It is signed as a job would be. With different keys it could only time out."""
        own, theirs = await asyncio.to_thread(self._own_status), findings.status
        if not findings.service or not theirs or "mpi" in findings.faults or \
                lineup.key_fault(theirs, own, self.me):
            return
        if fault := await rehearse(self.site, own.signing_path,
                                   Member(host, findings.service, theirs.signing_path)):
            findings.faults["mpi"] = fault
        else:
            findings.facts["mpi"] = ("mpirun starts a program there, over "
                                     f"{'signed' if own.signing_path else 'unsigned'} connections")

    async def survey(self, nodes: Collection[str], errand: str, *, seconds: float = PROBE_SECONDS,
                     to_rehearse: Callable[[str, Findings], bool] = lambda *_: False,
                     suffices: Callable[[Found], bool] = lambda _: False,
                     settles: Callable[[Found], bool] = lambda _: False,
                     unawaited: Collection[str] = ()) -> Found:
        """Returns the findings in the hostfile's order. Once those so far suffice, it waits only
        while answers keep coming, and not at all for the hosts in `unawaited`. Once they
        settle the matter, it returns at once."""
        probes, rehearsals = asyncio.Semaphore(MOST_AT_ONCE), asyncio.Semaphore(MOST_REHEARSALS)

        async def visit(host: Host) -> Findings:
            async with probes:
                findings = await self.probe(host, errand, seconds)
            if host.node != self.me and findings.status and to_rehearse(host.node, findings):
                async with rehearsals:
                    await self._rehearse(host, findings)
            return findings

        tasks = {host.node: asyncio.create_task(visit(host))
                 for host in self.settings.hosts if host.node in nodes}
        try:
            while True:
                found = {node: task.result() for node, task in tasks.items() if task.done()}
                pending = tasks.keys() - found.keys()
                hurry = suffices(found)
                if not pending or settles(found) or hurry and pending <= set(unawaited):
                    return found
                done, _ = await asyncio.wait([tasks[node] for node in pending],
                                             timeout=QUIET_SECONDS if hurry else None,
                                             return_when=asyncio.FIRST_COMPLETED)
                if not done:
                    return found
        finally:
            for task in tasks.values():
                task.cancel()
