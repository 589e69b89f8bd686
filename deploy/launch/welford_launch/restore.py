"""Restores a backup on this host, and has the other hosts follow.

The restored node founds a new cluster. Its launcher then tells each listed host to set its store
aside and begin in that cluster. Of two restores, the later holds.

A note in the state folder lists the hosts that are yet to be told. The first listed hosts keep such
a note too, so a host that returns is told also while the one that restored is down. That host is
*late*: it has acknowledged samples since the restore, so its new store takes over its journal. A
job of the old cluster would trim that journal, so a host that finds itself in a note launches none.
"""

import asyncio
import json
import os
import secrets
import time
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from . import Refusal, lineup, settings
from .child import wait_for_event
from .node import Node
from .service import ERROR, WARNING, log
from .survey import Found, Surveyor

BLOCK_BYTES = 1 << 20
JOIN_SECONDS = 110
FOLLOW_SECONDS = 30  # for a host to stop its node and start it anew
RETRY_SECONDS = 2


@dataclass
class Note:
    cluster: str
    unix_ms: int
    restored: str  # the host that has restored
    untold: list[str]

    @property
    def label(self) -> str:
        """As welfordd's --restored-as takes it."""
        return f"{self.cluster},{self.unix_ms},{self.restored}"


async def receive(reader: asyncio.StreamReader, path: Path) -> None:
    """The service's sandbox hides the operator's files, so the backup comes over its socket."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as copy:
        while block := await reader.read(BLOCK_BYTES):
            await asyncio.to_thread(copy.write, block)


def write_note(path: Path, note: Note) -> None:
    draft = path.with_name(f"{path.name}.new")
    with draft.open("w") as file:
        print(json.dumps(asdict(note)), file=file, flush=True)
        os.fsync(file.fileno())
    draft.replace(path)


class Restorer:
    def __init__(self, surveyor: Surveyor, node: Node) -> None:
        self._surveyor = surveyor
        self._node = node
        self._turn = asyncio.Lock()
        self._has_note = asyncio.Event()
        self._last_note: Note | None = None
        self._in_time: list[str] = []  # the hosts that ran at this host's restore, until told
        self._folder = surveyor.settings.get("state-dir")
        # No node's name starts with a dot, and hosts may share the folder.
        self._copy, self._note = (Path(self._folder or "", f".{kind}-on-{node.name}").absolute()
                                  for kind in ("backup", "restore"))

    # ---- On every host ----

    @property
    def untold(self) -> list[str]:
        """A note is void if its restore failed, or a later one has replaced it."""
        note, status = self._last_note, self._node.status
        return note.untold if note and status and status.cluster == note.cluster else []

    async def follow(self, note: Note, is_late: bool) -> str:
        """A node that is down follows too, since a damaged store is a usual cause of a restore."""
        async with self._turn:
            status, me = self._node.status, self._node.name
            if not status and not self._node.error:
                raise Refusal("its node is starting")
            if not status or status.restore < (note.unix_ms, note.cluster):
                log(WARNING, f"{note.restored} has restored a backup, so this node starts anew")
                await self._node.restart(["--restored-as", note.label + ",late" * is_late])
                note.untold = [node for node in note.untold if node != me]
                if self._folder and note.untold and \
                        me in self._surveyor.settings.listed[:lineup.CANDIDATES]:
                    self._keep(note)
        return "followed"

    def _keep(self, note: Note) -> None:
        write_note(self._note, note)
        self._last_note = note
        self._has_note.set()

    async def run(self) -> None:
        if self._folder:
            with suppress(OSError):  # a restore that was killed leaves it
                await asyncio.to_thread(self._copy.unlink)
            self._has_note.set()
        while True:
            await self._has_note.wait()
            self._has_note.clear()
            try:
                while await self._tell_hosts():
                    await wait_for_event(self._has_note, RETRY_SECONDS)
                    self._has_note.clear()
            except (OSError, ValueError, TypeError) as error:
                log(ERROR, f"hosts that were away at the restore cannot follow: {self._note}: "
                           f"{error}")

    async def _tell_hosts(self) -> bool:
        """Returns whether any host is still to be told."""
        async with self._turn:
            if not await asyncio.to_thread(self._note.exists):
                return False
            note = self._last_note = Note(**json.loads(self._note.read_text()))
            if not self._node.status:
                return True
            in_time, self._in_time = self._in_time, []
            untold = self.untold
        late = [node for node in untold if node not in in_time]

        async def tell(nodes: list[str], when: str) -> Found:
            errand = ["follow", when, note.cluster, str(note.unix_ms), note.restored, *late]
            return await self._surveyor.survey(nodes, " ".join(errand), seconds=FOLLOW_SECONDS)

        answers = await asyncio.gather(tell([node for node in untold if node in in_time], "now"),
                                       tell(late, "late"))
        # A host with no ssh key leaves the telling to the others.
        untold = [node for found in answers for node, findings in found.items()
                  if not findings.outcome and (note.restored == self._node.name or
                                               not lineup.is_denial(findings.fault))]
        async with self._turn:
            if self._has_note.is_set():  # another restore has written its own meanwhile
                return True
            if not untold:
                self._note.unlink()
            elif untold != note.untold:
                write_note(self._note, replace(note, untold=untold))
            note.untold = untold
        return bool(untold)

    # ---- On the host that restores ----

    async def restore(self, reader: asyncio.StreamReader) -> list[str]:
        """Returns the lines of the outcome."""
        try:
            if not self._folder:
                raise Refusal("this host has no state-dir to restore into")
            async with self._turn:
                described, found, note = await self._restart_from(reader)
        except OSError as error:
            raise Refusal(f"nothing was restored: {self._folder}: {error.strerror}") from error
        finally:
            while await reader.read(BLOCK_BYTES):  # the sender reads no refusal until it is done
                continue
        away = [node for node, findings in found.items() if not findings.service]
        joined = await self._await_job(note.cluster, len(found) - len(away))
        return [described, *(f"{node} is away, and will follow when it returns: {found[node].fault}"
                             for node in away),
                f"Restored, on {joined} of {len(found)} hosts. Their earlier stores are set aside, "
                "in their state folders."]

    async def _restart_from(self, reader: asyncio.StreamReader) -> tuple[str, Found, Note]:
        """Returns what welfordd says of the backup, the hosts as they were before, and the note."""
        me, listed = self._node.name, self._surveyor.settings.listed
        try:
            await receive(reader, self._copy)
            described = await asyncio.to_thread(self._check_copy)
            found = await self._surveyor.survey(listed, "look")
            for node, findings in found.items():
                if lineup.is_denial(findings.faults.get("ssh", "")):
                    raise Refusal(f"nothing was restored, as this host cannot log in to {node}: "
                                  + findings.fault)
            earlier = [status.restored_unix_ms + 1 for status in lineup.statuses(found).values()]
            note = Note(secrets.token_hex(8), max([time.time_ns() // 10**6, *earlier]), me,
                        [node for node in listed if node != me])
            self._keep(note)
            self._in_time = [node for node, findings in found.items() if findings.service]
            await self._node.restart(["--restore", str(self._copy), "--restored-as", note.label])
        finally:
            with suppress(OSError):
                self._copy.unlink()
        return described, found, note

    def _check_copy(self) -> str:
        try:
            return settings.ask_welfordd(self._surveyor.site, "--check-backup", str(self._copy),
                                         seconds=None).strip()
        except Refusal as refusal:
            raise Refusal(str(refusal).replace(f"the backup {self._copy}", "nothing was restored "
                                               "from that file")) from refusal

    async def _await_job(self, cluster: str, hosts: int) -> int:
        """Returns how many hosts the job has."""
        end = time.monotonic() + JOIN_SECONDS
        while time.monotonic() < end:
            status = await self._node.next_status()
            if status and status.cluster != cluster:
                raise Refusal("a later restore has replaced this one")
            if status and status.phase == "serving" and status.reporting >= hosts:
                return status.reporting
        raise Refusal(f"the backup is restored here, but not every host has joined in "
                      f"{JOIN_SECONDS} s. welford-launch --check says why")
