"""Launches a job when it is this host's turn, and sees it to its end.

Launchers hold no election. Each voter waits its turns, and says on its socket that it is leading
before it probes the hosts. Of two that try at once, at least one therefore sees the other.
"""

import asyncio
import os
import time
from typing import Collection

from . import Refusal, lineup
from .blame import Blame
from .child import describe_end
from .commands import Member
from .job import Job, admit, open_mpi_major
from .lineup import Lineup
from .lookout import Lookout
from .node import Node
from .orders import Orders
from .policy import Backoff
from .reports import Status
from .roll import Roll
from .service import ERROR, INFO, WARNING, Notices, log
from .survey import Found, Surveyor

START_SECONDS, START_SECONDS_A_HOST = 12.0, 0.2  # for every relay to be running
RETRY_SECONDS = 0.5  # after the first start that fails
SLOW_SECONDS = 10.0  # for a start's wait for a disk to be worth a warning
LEAVE_SECONDS = 2.0  # for mpirun to follow the node out of a job, or the node mpirun


class Leader:
    def __init__(self, surveyor: Surveyor, roll: Roll, node: Node, orders: Orders) -> None:
        self.leading = False
        self.obstacle = ""  # why the last try gave no job
        self.job: Job | None = None
        self.blame = Blame(surveyor.me)
        self.lookout = Lookout(surveyor, roll, node, self.blame.strikes)
        self._surveyor = surveyor
        self._me = surveyor.me
        self._roll = roll
        self._node = node
        self._orders = orders
        self._notices = Notices()
        self._failed_starts = Backoff(RETRY_SECONDS, 30)
        self._hopeless_tries = Backoff(0.25, 4)
        self._closing: set[asyncio.Task[None]] = set()
        self._tried_at = self._next_try_at = 0.0
        self._unhindered_at = 0.0  # when this host's job last waited for no disk
        self._just_left = False  # the node was in a job since the last try
        self._voters_seen: list[str] = []
        self._silent: set[str] = set()  # the voters that this try has waited for once already

    async def run(self) -> None:
        go_on = False
        while True:
            if not go_on:
                self.leading = False
                await self._await_turn()
            self._tried_at = time.monotonic()
            try:
                go_on = await self._try()
            except (Refusal, OSError) as refusal:
                go_on = False
                self._fail_start(str(refusal), self._surveyor.settings.listed)

    async def close(self) -> None:
        """Call once `run` is cancelled."""
        await asyncio.gather(*self._closing)

    def _place(self, status: Status) -> int | None:
        return lineup.place(self._me, status, self._surveyor.settings.listed,
                            self._node.crashed_lately or self._me in self.blame.bans())

    async def _await_turn(self) -> None:
        was_in_job, status = False, self._node.status
        while True:
            if status and status.in_job:
                was_in_job = True
                self.blame.follow()
                if status.phase == "serving":
                    self._note_serving()
                    self.lookout.reasons.clear()  # only the head keeps them up to date
            elif status and status.phase == "alone" and not self._node.stopping:
                if was_in_job:
                    was_in_job, self._just_left = False, True
                    self.blame.name_culprit(status)
                now, place = time.monotonic(), self._place(status)
                if self._orders.flags:
                    due = 0 if self._orders.given_at > self._tried_at else self._next_try_at
                elif place is not None:
                    due = max(self._node.alone_since + place * lineup.TURN_SECONDS,
                              self._next_try_at)
                else:
                    due = now + 1
                if now >= due:
                    return
            status = await self._node.next_status()

    def _note_serving(self) -> None:
        self._orders.spend()
        self._failed_starts.reset()
        self._hopeless_tries.reset()
        self._next_try_at, self.obstacle = 0, ""
        self._notices.say("obstacle", "")

    async def _try(self) -> bool:
        """Returns whether this host ended its job on purpose, and so starts the next at once."""
        await self._roll.refresh()
        own, listed = self._node.status or Status(), self._surveyor.settings.listed
        if self._me not in listed:
            raise Refusal("the hostfile no longer lists this host")
        self._silent, healing = set(), self._just_left
        # A try that is likely to be in vain first asks the voters alone, which is cheap.
        if not healing and not self._orders.take_over:
            voters = {self._me, *lineup.electorate(own, listed), *self._voters_seen}
            found, chosen = await self._survey(voters, "look", own, hurry=True)
            if chosen.obstacle:
                return self._give_up(found, chosen)
        self.leading, self._just_left = True, False
        asked_at = time.monotonic()
        found, chosen = await self._survey(listed, "await", own, hurry=healing)
        if not chosen.other_head:
            self.blame.find_fallen(found, asked_at)
            chosen = self._line_up(found)
        if chosen.obstacle:
            return self._give_up(found, chosen)
        self.lookout.record(found, chosen.left_out)
        return await self._launch(found, chosen.hosts)

    def _line_up(self, found: Found) -> Lineup:
        return lineup.line_up(self._me, self._surveyor.settings.listed, found,
                              self.blame.bans(), self._orders.take_over)

    async def _survey(self, nodes: Collection[str], errand: str, own: Status,
                      hurry: bool) -> tuple[Found, Lineup]:
        """Without `hurry` it hears every host, since the cluster may have gone on elsewhere."""
        def suffices(found: Found) -> bool:
            """To found a cluster or to take one over, a launcher must hear every host too."""
            return hurry and not self._orders.take_over and found.keys() >= newcomers and \
                not self._line_up(found).obstacle and \
                any(status.cluster for status in lineup.statuses(found).values())

        def settles(found: Found) -> bool:
            return bool(self._line_up(found).other_head)

        newcomers = self.blame.newcomers & set(nodes)
        unawaited = {own.culprit, *self._silent, *self.blame.bans(),
                     *(node for node, reason in self.lookout.reasons.items() if reason)}
        found = await self._surveyor.survey(
            nodes, errand, suffices=suffices, settles=settles, unawaited=unawaited,
            to_rehearse=lambda node, _: errand == "await" and node in self.blame.doubted)
        chosen = self._line_up(found)
        self._voters_seen = chosen.voters
        self._silent = set(nodes) - found.keys()
        return found, chosen

    def _give_up(self, found: Found, chosen: Lineup) -> bool:
        self.obstacle = chosen.obstacle
        self.blame.leave_unexplained()
        pause = self._hopeless_tries.pause()
        if chosen.other_head:
            # Two launchers may have given way to each other, and must not meet again.
            if [node for node in found if node in (self._me, chosen.other_head)][0] != self._me:
                pause += lineup.TURN_SECONDS
            theirs = found[chosen.other_head].status if chosen.other_head in found else None
            if not theirs or theirs.phase == "serving":
                self._orders.fail(f"{chosen.obstacle}, and its job works")
        else:
            self.lookout.record(found, chosen.left_out)
            self._orders.fail(chosen.obstacle)
        self._notices.say("obstacle", f"not launching: {chosen.obstacle}",
                          INFO if chosen.other_head else WARNING)
        self._next_try_at = time.monotonic() + pause
        return False

    async def _launch(self, found: Found, nodes: list[str]) -> bool:
        settings = self._surveyor.settings
        hosts = {host.node: host for host in settings.hosts}
        if len(hosts) > 1 and any(host.is_loopback for host in hosts.values()) and \
                not any(status.cluster for status in lineup.statuses(found).values()):
            raise Refusal("the hostfile lists localhost, so every host would found a cluster. "
                          "List each host by its name or its address")
        members = [Member(hosts[node], service, status.signing_path) for node in nodes
                   if (service := found[node].service) and (status := found[node].status)]
        major = await open_mpi_major() if len(members) > 1 else None
        admission = await admit(self._surveyor.site, "job", members[1:])
        if self._node.stopping:
            return False
        ordered = list(self._orders.flags)
        hostfile = settings.get("hostfile")
        log(INFO, f"starting on {len(nodes)} of {len(hosts)} hosts"
            + f", with {' '.join(ordered)}" * bool(ordered))
        flags = ["--node", self._me, *ordered]
        flags += ["--hostfile", os.path.abspath(hostfile)] if hostfile else []
        self._note_awaited_disk(None)
        self.job = job = Job(self._surveyor.site, members, flags, major, admission)
        try:
            return await self._lead(job, ordered)
        finally:
            self.job = None
            closing = asyncio.create_task(job.close(LEAVE_SECONDS))
            self._closing.add(closing)
            closing.add_done_callback(self._closing.discard)

    async def _lead(self, job: Job, ordered: list[str]) -> bool:
        """Follows the job until this host's node has left it."""
        self.blame.lead(job)
        node_started_at = self._node.started_at
        joined = await self._await_joining(job)
        served, on_purpose = await self._stay(job, ordered) if joined else (False, False)
        status, end = self._node.status, time.monotonic() + LEAVE_SECONDS
        while status and status.phase != "alone" and time.monotonic() < end:
            status = await self._node.next_status()
        if self._node.started_at != node_started_at or not status or status.phase != "alone":
            return False
        self._just_left = True
        if not on_purpose:
            self._learn(job, status if joined else None, served)
            if joined and status.refused and self._orders.flags == ordered:
                self._orders.fail(status.cause)
        return on_purpose

    async def _await_joining(self, job: Job) -> bool:
        """Returns whether the node has joined the job, if only for a moment between two polls."""
        deadline = job.started_at + START_SECONDS + START_SECONDS_A_HOST * len(job.nodes)
        while True:
            is_last_look = job.status is not None or time.monotonic() >= deadline
            status = await self._node.next_status()
            if status and (status.in_job or
                           status.phase == "alone" and self._node.alone_since > job.started_at):
                return True
            if is_last_look:
                return False

    async def _stay(self, job: Job, ordered: list[str]) -> tuple[bool, bool]:
        """Returns, once the node or mpirun has left the job, whether it served and whether this
        host ended it. `ordered` has the flags that the job was given."""
        served = on_purpose = False
        watch = asyncio.create_task(self.lookout.watch(job.nodes))
        try:
            while job.status is None:
                status = self._node.status
                if status and status.phase in ("alone", "starting"):
                    break
                if status and status.phase == "serving" and status.head == self._me and not served:
                    served = True
                    self.blame.doubted -= set(job.nodes)
                    log(INFO, f"serving on {len(job.nodes)} of "
                              f"{len(self._surveyor.settings.hosts)} hosts")
                    # A replacement that was ordered since the start still needs a job of its own.
                    if self._orders.flags in ([], ordered) or self._orders.take_over:
                        self._note_serving()
                    ordered = []
                self._note_awaited_disk(status)
                if status and status.in_job and not on_purpose and (
                        purpose := self._purpose(watch, ordered)):
                    on_purpose = True
                    log(INFO, f"ending the job, to {purpose}")
                    await self._node.end_job()
                await self._node.next_status()
        finally:
            watch.cancel()
        return served, on_purpose

    def _note_awaited_disk(self, status: Status | None) -> None:
        if not status or not status.awaited_disk:
            self._unhindered_at, self.obstacle = time.monotonic(), ""
        elif time.monotonic() - self._unhindered_at > SLOW_SECONDS:
            self.obstacle = lineup.awaiting(status.awaited_disk)
            self._notices.say("obstacle", self.obstacle)

    def _purpose(self, watch: "asyncio.Task[list[str]]", ordered: list[str]) -> str:
        """What a new job would be good for, if anything."""
        if self._orders.flags not in ([], ordered):
            return f"start one with {' '.join(self._orders.flags)}"
        if not watch.done():
            return ""
        newcomers = watch.result()
        self.blame.newcomers = set(newcomers)
        return f"take in {', '.join(newcomers)}" if newcomers else "change the voters"

    def _learn(self, job: Job, status: Status | None, served: bool) -> None:
        """Draws the lessons of a job that has ended. `status` is None if the node never joined."""
        if status:
            cause = status.cause or "its relay ended"
            self.blame.name_culprit(status)
        elif job.status is None:
            cause = "the relays have not all started"
        else:
            cause = f"mpirun {describe_end(job.status)}"
        if status and status.orderly and not status.refused:
            log(INFO, f"the job has ended: {cause}")
            return
        refused, culprit = bool(status and status.refused), status.culprit if status else ""
        if not culprit:
            self.blame.lack_culprit(job, served, refused)
        if served or culprit not in ("", self._me) and not refused:
            log(ERROR, f"the job has ended: {cause}")
        else:
            self._fail_start(cause, () if refused else job.nodes)

    def _fail_start(self, cause: str, doubted: Collection[str]) -> None:
        self.blame.doubted.update(doubted)
        pause = self._failed_starts.pause()
        if pause > RETRY_SECONDS:  # the fault may be this host's, so other voters get as long
            pause = max(pause, round(time.monotonic() - self._tried_at))
        self.obstacle, self._next_try_at = cause, time.monotonic() + pause
        log(ERROR, f"the job did not start: {cause}; trying again in {pause:g} s")
