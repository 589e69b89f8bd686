"""Restores a backup on this host, and has the other hosts follow.

The restored node founds a new cluster. Its launcher then tells each listed host to set its store
aside and begin in that cluster. A note in the state folder lists the hosts that are yet to be told,
so one that is away is treated like the others when it returns. Of two restores, the later holds.
"""

import asyncio
import json
import os
import secrets
import time
from contextlib import suppress
from dataclasses import asdict, dataclass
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
    untold: list[str]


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
        self._folder = surveyor.settings.get("state-dir")
        # No node's name starts with a dot, and hosts may share the folder.
        self._copy, self._note = (Path(self._folder or "", f".{kind}-on-{node.name}").absolute()
                                  for kind in ("backup", "restore"))

    # ---- On every host ----

    async def follow(self, cluster: str, unix_ms: int, restored: str) -> str:
        """A node that is down follows too, since a damaged store is a usual cause of a restore."""
        async with self._turn:
            status = self._node.status
            if not status and not self._node.error:
                raise Refusal("its node is starting")
            if not status or (status.restored_unix_ms, status.cluster) < (unix_ms, cluster):
                log(WARNING, f"{restored} has restored a backup, so this node starts anew")
                await self._node.restart(["--restored-as", f"{cluster},{unix_ms},{restored}"])
        return "followed"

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
            note, status = Note(**json.loads(self._note.read_text())), self._node.status
            if not status:
                return True
        # The note is void if its restore failed, or a later one has replaced it.
        found = await self._surveyor.survey(
            note.untold * (status.cluster == note.cluster),
            f"follow {note.cluster} {note.unix_ms} {self._node.name}", seconds=FOLLOW_SECONDS)
        untold = [node for node, findings in found.items() if not findings.outcome]
        async with self._turn:
            if self._has_note.is_set():  # another restore has written its own meanwhile
                return True
            if not untold:
                self._note.unlink()
            elif untold != note.untold:
                write_note(self._note, Note(note.cluster, note.unix_ms, untold))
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
            note = Note(secrets.token_hex(8), max([time.time_ns() // 10**6, *earlier]),
                        [node for node in listed if node != me])
            write_note(self._note, note)
            self._has_note.set()
            await self._node.restart(["--restore", str(self._copy),
                                      "--restored-as", f"{note.cluster},{note.unix_ms},{me}"])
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
