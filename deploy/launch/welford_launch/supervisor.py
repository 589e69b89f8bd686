"""The service: runs its parts, and answers signals, systemd and the launcher's socket."""

import asyncio
import json
import os
import signal
import socket
from contextlib import suppress
from dataclasses import asdict
from typing import Sequence

from . import Refusal, host_warning, lineup, service, sockets, takeover
from .ability import Ability
from .actions import stop_hosts
from .admission import Admission
from .child import describe_end
from .interfaces import own_addresses
from .leader import Leader
from .node import CLUSTER_STOPPED, Node
from .orders import Orders
from .reports import Service
from .restore import Note, Restorer
from .roll import Roll
from .service import ERROR, INFO, WARNING, Notifier, log
from .survey import Surveyor


class Supervisor:
    def __init__(self, surveyor: Surveyor, flags: Sequence[str]) -> None:
        self._surveyor = surveyor
        self._notifier = Notifier()
        self._node = Node(surveyor.site, surveyor.me, host_warning.warnings_file())
        self._admission = Admission(surveyor)
        note = takeover.note_path(surveyor.settings)
        noted = takeover.read_note(note, surveyor.me)
        self._orders = Orders(self._node,
                              [flag for flag in takeover.FLAGS if flag in [*flags, *noted]],
                              note if noted else None)
        self._roll = Roll(surveyor)
        self._ability = Ability(surveyor, self._node)
        self._leader = Leader(surveyor, self._roll, self._node, self._orders)
        self._restorer = Restorer(surveyor, self._node)
        self._drain_asked = False
        self._hung_up = asyncio.Event()
        self._stopping_others: asyncio.Task[None] | None = None
        self._life: asyncio.Task[int | None]

    async def run(self, listener: socket.socket) -> int:
        """Returns the launcher's exit status."""
        loop = asyncio.get_running_loop()
        for number in signal.SIGTERM, signal.SIGINT:
            loop.add_signal_handler(number, self._stop, signal.SIGTERM)
        loop.add_signal_handler(signal.SIGUSR1, self._stop_cluster)
        loop.add_signal_handler(signal.SIGHUP, self._hung_up.set)
        self._life = asyncio.create_task(self._node.run())
        server = await asyncio.start_unix_server(self._answer, sock=listener,
                                                 limit=sockets.LONGEST_ERRAND_BYTES)
        parts = [asyncio.create_task(part)
                 for part in (self._leader.run(), self._ability.run(), self._admission.run(),
                              host_warning.run(self._node, self._admission, self._roll),
                              self._restorer.run(), self._reload_on_signal(), self._tell_systemd())]
        done, _ = await asyncio.wait([self._life, *parts], return_when=asyncio.FIRST_COMPLETED)
        for task in done:
            task.result()  # a part only ends by a bug, which must end the service
        self._notifier.send("STOPPING=1")
        for task in parts[:-1]:
            task.cancel()
        await asyncio.wait(parts[:-1])
        await self._leader.close()
        if self._stopping_others:
            await self._stopping_others
        server.close()
        if self._drain_asked or self._life.result() == CLUSTER_STOPPED:
            log(INFO, "stopped, with the whole cluster")
            return CLUSTER_STOPPED
        log(INFO, "stopped")
        return 0

    def _stop(self, number: signal.Signals) -> None:
        self._drain_asked |= number == signal.SIGUSR1
        self._notifier.send("STOPPING=1")
        self._node.stop(number)

    def _stop_cluster(self) -> None:
        async def stop_others() -> None:
            others = set(self._surveyor.settings.listed) - {self._surveyor.me}
            for node, trouble in (await stop_hosts(self._surveyor, others)).items():
                log(WARNING, f"{node} may not have stopped: {trouble}")

        self._stop(signal.SIGUSR1)
        self._stopping_others = self._stopping_others or asyncio.create_task(stop_others())

    async def _reload(self) -> None:
        """The node is told even if a file is bad: it keeps what it had of that one."""
        try:
            await self._roll.read()
        finally:
            await self._admission.update()
            self._ability.reconsider()
            told = await self._node.reload()
        if not told:
            raise Refusal("the node does not answer. It will reload once it does")

    async def _reload_on_signal(self) -> None:
        while True:
            await self._hung_up.wait()
            self._hung_up.clear()
            try:
                await self._reload()
            except Refusal as refusal:
                log(ERROR, f"cannot reload: {refusal}")

    async def _tell_systemd(self) -> None:
        ready, known = False, None
        while True:
            status = await self._node.next_status()
            starting = bool(status and status.phase == "starting")
            self._notifier.status("; ".join(filter(None, [self._describe(),
                                                          self._admission.warning])))
            self._notifier.beat(busy=self._node.stopping or starting and not self._node.error)
            if status and not starting:
                if not ready:
                    ready = True
                    self._notifier.send("READY=1")
                peers = lineup.peers_to_try(self._node.name, status, self._surveyor.settings.listed)
                # A host that has just joined a job is likely to reach the voters again.
                facts = peers, bool(self._ability.obstacle) and status.generation
                if known not in (None, facts):
                    self._ability.reconsider()
                known = facts

    def _describe(self) -> str:
        status, job = self._node.status, self._leader.job
        if self._node.stopping:
            return "Draining" if self._drain_asked else "Stopping"
        if self._node.error:
            return f"The node is down: {self._node.error}"
        if not status:
            return "The node does not answer"
        if status.phase == "serving":
            return (f"{status.reporting}/{status.expected} nodes reporting, {status.progress}"
                    + (self._leader.lookout.describe(job.nodes) if job else
                       f"; the head is {status.head}"))
        if job:
            return (f"Starting on {len(job.nodes)} of {len(self._surveyor.settings.hosts)} hosts"
                    + f": {self._leader.obstacle}" * bool(self._leader.obstacle))
        if status.phase != "alone":
            return status.phase.capitalize()
        voters = ", ".join(lineup.electorate(status, self._surveyor.settings.listed))
        waiting = f"waiting for a voter ({voters}) to launch one"
        if status.cluster and status.alone_seconds > lineup.VOTERS * lineup.TURN_SECONDS:
            waiting += ". If they are lost for good, run welford-launch --take-over"
        return f"Taking samples, with no job: {self._leader.obstacle or waiting}"

    def _report(self) -> Service:
        now = asyncio.get_running_loop().time()
        return Service(self._node.name, self._node.socket, service.scratch_folder(),
                       self._surveyor.settings.compared, self._node.error,
                       now - self._node.started_at, self._leader.leading, self._ability.obstacle,
                       self._leader.blame.bans(), own_addresses(), self._admission.has_filter,
                       self._admission.guarded, self._admission.unfiltered, self._restorer.untold)

    async def _answer(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        # asyncio would print a traceback for a connection that is still open at the exit.
        with suppress(OSError, ValueError, asyncio.CancelledError):
            connection = writer.get_extra_info("socket")
            if sockets.peer_user(connection) in (os.geteuid(), 0):
                words = os.fsdecode(await reader.readline()).split()
                if words == ["stop"]:
                    os.dup(connection.fileno())  # so the connection closes only as this exits
                try:
                    reply = {"answer": await self._do(words, reader)}
                except Refusal as refusal:
                    reply = {"refusal": str(refusal)}
                writer.write(json.dumps(reply).encode())
                await writer.drain()
        writer.close()

    async def _do(self, words: list[str], reader: asyncio.StreamReader) -> object:
        match words:
            case ["report"]:
                await self._roll.refresh()
                return asdict(self._report())
            case ["recheck"]:
                await self._roll.refresh()
                await self._ability.check()
                for _ in range(2):  # the first poll may have begun before the check ended
                    await self._node.next_status()
                return "checked"
            case ["reload"]:
                await self._reload()
                return "reloaded"
            case ["guard", *addresses]:
                await self._admission.guard(addresses)
                return "guarded"
            case ["admit", "job" | "guests" as role, *addresses]:
                await self._admission.admit(addresses, as_guests=role == "guests")
                return "admitted"
            case ["stop"]:
                was_down = bool(self._node.error)
                self._stop(signal.SIGUSR1)
                status = await asyncio.shield(self._life)
                if status not in (0, CLUSTER_STOPPED) and not was_down:
                    raise Refusal("its node " + (describe_end(status) if status else "hangs"))
                return "stopped"
            case ["take-over", *flags]:
                return await self._orders.order_take_over(
                    [flag for flag in takeover.FLAGS if flag in flags])
            case ["restore"]:
                await self._roll.refresh()
                return await self._restorer.restore(reader)
            case ["follow", "now" | "late" as when, cluster, unix_ms, restored, *untold]:
                return await self._restorer.follow(Note(cluster, int(unix_ms), restored, untold),
                                                   is_late=when == "late")
            case ["replace-voter", voter]:
                return await self._orders.order_replacement(voter)
        raise Refusal("the running service is of another version. Restart it")
