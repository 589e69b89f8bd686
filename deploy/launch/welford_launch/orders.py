"""The operator's orders for the next job: to take over, or to replace a voter."""

import time
from pathlib import Path
from typing import Callable, Sequence

from . import Refusal
from .node import Node
from .reports import Status
from .service import ERROR, log

OUTCOME_SECONDS = 110
CHANGE_SECONDS = 20  # for the second half of a change of voters


class Orders:
    """An order holds until this host's node serves in a job, whichever host launched it. A
    take-over that stayed any longer could split the cluster at some later fault."""

    def __init__(self, node: Node, flags: Sequence[str], note: Path | None) -> None:
        self.flags = list(flags)  # for the next job's root
        self.given_at = 0.0
        self._node = node
        self._note = note  # the file that the flags came from
        self._awaited = False
        self._failure = ""

    @property
    def take_over(self) -> bool:
        return "--take-over" in self.flags

    def spend(self) -> None:
        self.flags = []
        note, self._note = self._note, None
        try:
            if note:
                note.unlink(missing_ok=True)
        except OSError as error:
            log(ERROR, f"cannot remove {note}: {error.strerror}. Remove it before the next start")

    def fail(self, reason: str) -> None:
        """Withdraws an order whose giver waits for the outcome. Any other is tried again."""
        if self._awaited:
            self._failure = reason
            self.spend()

    async def _wait(self, condition: Callable[[Status], bool], seconds: float) -> Status | None:
        end = time.monotonic() + seconds
        while time.monotonic() < end and not self._failure:
            status = await self._node.next_status()
            if status and condition(status):
                return status
        return None

    async def _carry_out(self, flags: Sequence[str]) -> Status:
        if self._awaited:
            raise Refusal("another order is being carried out")
        self.flags, self.given_at = list(flags), time.monotonic()
        self._awaited, self._failure = True, ""
        try:
            status = await self._wait(lambda status: not self.flags and status.phase == "serving",
                                      OUTCOME_SECONDS)
        finally:
            self._awaited = False
            self.spend()
        if self._failure or not status:
            raise Refusal(self._failure or f"no job has served in {OUTCOME_SECONDS} s, so the "
                          "order is withdrawn. The service's log says why")
        return status

    def _status(self) -> Status:
        if not self._node.status:
            raise Refusal(f"this host's node is down: {self._node.error or 'it does not answer'}")
        return self._node.status

    async def order_take_over(self, flags: Sequence[str]) -> str:
        before = self._status()
        if before.phase == "serving":
            raise Refusal(f"this host is in a working job, which {before.head} leads, so there is "
                          "nothing to take over. To change a voter, use --replace-voter")
        after = await self._carry_out(flags)
        return ((f"{after.head} has taken over" if after.take_overs > before.take_overs else
                 f"{after.head} has started a job, so there was no need to take over")
                + f". The voters are {', '.join(after.voters)}")

    async def order_replacement(self, voter: str) -> str:
        before = self._status()
        if before.phase != "serving" or before.head != self._node.name:
            raise Refusal("the job has just changed. Try again")
        after = await self._carry_out(["--replace-voter", voter])
        after = await self._wait(lambda status: not status.old_voters, CHANGE_SECONDS) or after
        voters = ", ".join(after.voters)
        if voter in after.voters and after.head != self._node.name:
            raise Refusal("the job has just changed. Try again")
        if voter in after.voters:
            raise Refusal(f"{voter} is still a voter, as no other host in the job can launch. "
                          "welford-launch --check says why. The voters are " + voters)
        if after.old_voters:
            raise Refusal(f"the change to the voters {voters} is half done, and waits for their "
                          "disks. It goes on by itself")
        return f"{voter} is no longer a voter. The voters are {voters}"
