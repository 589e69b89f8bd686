"""Works out which hosts ended a job or failed a start, and gives them their strikes."""

import time

from . import policy
from .job import Job
from .reports import Status
from .service import WARNING, log
from .survey import Found


class Blame:
    """Every voter keeps this record, since any may be the next head."""

    def __init__(self, me: str) -> None:
        self.strikes = policy.Strikes()
        self.doubted: set[str] = set()  # the hosts of starts that failed for no known reason
        self.newcomers: set[str] = set()  # the hosts that the last job was ended for
        self._me = me
        self._is_head = False  # of the last job
        self._on_trial: set[str] = set()  # the newcomers of this job
        self._struck: set[str] = set()  # for this job, which costs a host one strike at most
        self._unexplained: Job | None = None  # the last job, if it ended with no culprit

    def bans(self) -> dict[str, float]:
        return self.strikes.bans(time.monotonic())

    def follow(self) -> None:
        """This host is in another's job."""
        self._struck, self._unexplained, self.newcomers = set(), None, set()
        self._is_head = False

    def lead(self, job: Job) -> None:
        self._is_head = True
        self._struck, self._on_trial = set(), self.newcomers & set(job.nodes)
        for node in self.newcomers - self._on_trial:  # the last job was ended for it in vain
            self._strike(node)
        self.newcomers = set()

    def name_culprit(self, status: Status) -> None:
        if status.culprit not in ("", self._me) and (status.refused or not status.orderly):
            self._strike(status.culprit, certain=status.refused)

    def lack_culprit(self, job: Job, served: bool, refused: bool) -> None:
        """This host's job has failed, and no node could say by whose fault."""
        self._unexplained = None if refused else job
        for node in () if served else self._on_trial:
            self._strike(node, certain=refused)

    def find_fallen(self, found: Found, asked_at: float) -> None:
        """Explains such a job by what the next survey has found."""
        ended, self._unexplained = self._unexplained, None
        if not ended:
            return
        fallen = policy.fallen(ended.nodes[1:], found, asked_at - ended.started_at)
        for node in fallen:
            log(WARNING, f"{node} is the likely cause: it cannot join, or its node restarted")
            self._strike(node)
        if ended.first_to_fail and not fallen:
            log(WARNING, f"{ended.first_to_fail} is the likely cause: its relay failed first")
            self._strike(ended.first_to_fail)

    def leave_unexplained(self) -> None:
        self._unexplained = None

    def _strike(self, node: str, certain: bool = False) -> None:
        if node in self._struck:
            return
        self._struck.add(node)
        seconds = self.strikes.blame(node, time.monotonic(), certain)
        if seconds and self._is_head:
            fate = "lets other voters lead" if node == self._me else "is left out"
            log(WARNING, f"{node} keeps ending the job, and {fate} for {seconds:g} s")
