"""Restores a backup on this host, or sets this host's store aside for a restore on another.

The restored node founds a cluster that names those it has replaced. Every probe of its hosts
carries that list, and a host that finds its own cluster there starts with a new store. So a host
that was away at the restore is treated like the others, whenever it returns.
"""

import asyncio
import os
import time
from contextlib import suppress
from pathlib import Path
from typing import Sequence

from . import Refusal, lineup, settings
from .node import Node
from .reports import Status
from .service import WARNING, log
from .survey import Found, Surveyor

BLOCK_BYTES = 1 << 20
JOIN_SECONDS = 110


async def receive(reader: asyncio.StreamReader, path: Path) -> None:
    """The service's sandbox hides the operator's files, so the backup comes over its socket."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "wb") as copy:
            while block := await reader.read(BLOCK_BYTES):
                await asyncio.to_thread(copy.write, block)
    except OSError as error:
        raise Refusal(f"cannot copy the backup to {path}: {error.strerror}") from error


class Restorer:
    def __init__(self, surveyor: Surveyor, node: Node) -> None:
        self._surveyor = surveyor
        self._node = node
        self._turn = asyncio.Lock()

    async def set_aside(self, clusters: Sequence[str]) -> str:
        """Acts if the node is in one of `clusters`. With none, it acts if the node is down."""
        async with self._turn:
            status = self._node.status
            if status and status.cluster in clusters or not clusters and self._node.error:
                log(WARNING, "the cluster was restored from a backup, so this node starts anew")
                await self._node.restart(["--set-aside"])
        return "done"

    async def restore(self, reader: asyncio.StreamReader) -> list[str]:
        """Returns the lines of the outcome."""
        try:
            async with self._turn:
                described, found = await self._restart_from(reader)
        finally:
            while await reader.read(BLOCK_BYTES):  # the sender reads no refusal until it is done
                continue
        others = {node: findings for node, findings in found.items() if node != self._node.name}
        down = [node for node, findings in others.items() if findings.service and
                not findings.status]
        await self._surveyor.survey(down, "set-aside")
        status = await self._await_job(1 + sum(bool(each.service) for each in others.values()))
        return [described, *(f"{node} is away, and will follow when it returns: {findings.fault}"
                             for node, findings in others.items() if not findings.service),
                f"Restored, on {status.reporting} of {len(found)} hosts. Their earlier stores are "
                "set aside, in their state folders."]

    async def _restart_from(self, reader: asyncio.StreamReader) -> tuple[str, Found]:
        """Returns what welfordd says of the backup, and the hosts as they were before."""
        folder = self._surveyor.settings.get("state-dir")
        if not folder:
            raise Refusal("this host has no state-dir to restore into")
        copy = Path(folder, f".backup-for-{self._node.name}").absolute()
        try:
            await receive(reader, copy)
            described = await asyncio.to_thread(self._check, copy)
            found = await self._surveyor.survey(self._surveyor.settings.listed, "look")
            for node, findings in found.items():
                if lineup.is_denial(findings.faults.get("ssh", "")):
                    raise Refusal(f"nothing was restored, as this host cannot log in to {node}: "
                                  + findings.fault)
            clusters = {cluster for status in lineup.statuses(found).values()
                        for cluster in (status.cluster, *status.replaced) if cluster}
            await self._node.restart(["--restore", str(copy), *[
                "--replace-clusters", ",".join(sorted(clusters))] * bool(clusters)])
        finally:
            with suppress(OSError):
                copy.unlink()
        return described, found

    def _check(self, copy: Path) -> str:
        try:
            return settings.ask_welfordd(self._surveyor.site, "--check-backup", str(copy),
                                         seconds=None).strip()
        except Refusal as refusal:
            raise Refusal(str(refusal).replace(f"the backup {copy}", "nothing was restored from "
                                               "that file")) from refusal

    async def _await_job(self, hosts: int) -> Status:
        end = time.monotonic() + JOIN_SECONDS
        while time.monotonic() < end:
            status = await self._node.next_status()
            if status and status.phase == "serving" and status.reporting >= hosts:
                return status
        raise Refusal(f"the backup is restored here, but not every host has joined in "
                      f"{JOIN_SECONDS} s. welford-launch --check says why")
