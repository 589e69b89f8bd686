"""The head's search for a reason to form its job anew: a host that can join, or other voters."""

import asyncio
import time
from typing import Collection, Sequence

from . import lineup
from .node import Node
from .policy import Backoff, Strikes
from .reports import NO_SERVICE, Findings, Status
from .roll import Roll
from .service import ERROR, Notices
from .survey import Found, Surveyor

# A host that restarts is soon back, so the first looks in a job come soonest.
EAGER_SECONDS, EAGER_LOOK_SECONDS, LOOK_SECONDS = 20.0, 0.5, 3.0


class Lookout:
    def __init__(self, surveyor: Surveyor, roll: Roll, node: Node, strikes: Strikes) -> None:
        self.reasons: dict[str, str] = {}  # why each host was last left out
        self.split = ""  # describes a second job of this cluster
        self._surveyor = surveyor
        self._roll = roll
        self._node = node
        self._strikes = strikes
        self._notices = Notices()
        self._epochs: dict[str, int] = {}  # of the hosts last seen serving in another job
        self._voter_changes = Backoff(0.5, 600)

    def record(self, found: Found, reasons: dict[str, str]) -> None:
        """Logs why hosts are left out, and how their settings differ."""
        for node, findings in found.items():
            reason, differs = reasons.get(node, ""), findings.warnings.get("config", "")
            self.reasons[node] = reason
            self._notices.say(node, reason and f"{node} is left out: {reason}")
            if findings.values:
                self._notices.say(f"{node} config", differs and f"{node}: {differs}")

    def describe(self, members: Collection[str]) -> str:
        """The end of the head's status line."""
        out = [node for node in self._surveyor.settings.listed if node not in members]
        idle = [node for node in out if self.reasons.get(node, "").endswith(NO_SERVICE)]
        return (f"; left out: {', '.join(out)}" * bool(out)
                + f"; no service on: {', '.join(idle)}" * bool(idle)
                + f"; {self.split}" * bool(self.split))

    async def watch(self, members: Sequence[str]) -> list[str]:
        """Returns once a new job is worth the end of this one, with the hosts that it gains."""
        began, pause = time.monotonic(), self._voter_changes.pause()
        self.split, self._epochs = "", {}
        while True:
            eager = time.monotonic() - began < EAGER_SECONDS
            await asyncio.sleep(EAGER_LOOK_SECONDS if eager else LOOK_SECONDS)
            await self._roll.refresh()
            own = self._node.status
            if not own or not own.in_job:
                continue
            if newcomers := await self._look(members, own):
                self._voter_changes.reset()
                return newcomers
            # The pause grows in case new jobs fail to give the root the voters that it wants.
            own = self._node.status or own
            if own.wants_new_job and time.monotonic() - began >= pause:
                return []
            if own.phase == "serving" and not own.wants_new_job:
                self._voter_changes.reset()
                pause = 0

    async def _look(self, members: Sequence[str], own: Status) -> list[str]:
        def objections(found: Found) -> dict[str, str]:
            shown = dict.fromkeys(members, own) | lineup.statuses(found)
            commonest = lineup.commonest_cluster(shown[node] for node in listed if node in shown)
            return {node: lineup.objection(findings, own, own.cluster, commonest)
                    or "it has gone on from a later take-over" * self._is_ahead(findings, own)
                    for node, findings in found.items()}

        listed = self._surveyor.settings.listed
        absent = set(listed) - set(members) - self._strikes.bans(time.monotonic()).keys()
        found = await self._surveyor.survey(
            absent, "look", suffices=lambda found: not all(objections(found).values()),
            to_rehearse=lambda node, findings: not objections({node: findings})[node],
            unawaited=[node for node in absent if self.reasons.get(node, "").startswith("ssh:")])
        reasons = objections(found)
        self.record(found, reasons)
        self._note_split(found, own)
        return [node for node, reason in reasons.items() if not reason]

    @staticmethod
    def _is_ahead(findings: Findings, own: Status) -> bool:
        return bool(findings.status and own.phase == "serving" and
                    findings.status.take_overs > own.take_overs)

    def _note_split(self, found: Found, own: Status) -> None:
        """A node that was paused believes for a moment in a job that has ended, so only one whose
        epoch has moved between two looks shows a second job."""
        serving = {node: status for node, status in lineup.statuses(found).items()
                   if status.cluster == own.cluster and status.phase == "serving"}
        rival = next((status for node, status in serving.items()
                      if status.epoch > self._epochs.get(node, status.epoch)), None)
        self._epochs = {node: status.epoch for node, status in serving.items()}
        if rival:
            heads = sorted([(own.take_overs, own.epoch, self._surveyor.me),
                            (rival.take_overs, rival.epoch, rival.head)])
            older, newer = heads[0][2], heads[1][2]
            self.split = (f"TWO JOBS run this cluster, under {older} and under {newer}, and their "
                          f"states cannot be merged. Stop the service on every host of {older}'s "
                          f"job, and then start it again: those hosts join {newer}, which reports "
                          "what is lost")
        elif not serving:
            self.split = ""
        self._notices.say(" split", self.split, ERROR)
