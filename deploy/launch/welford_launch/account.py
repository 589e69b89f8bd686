"""What a job's output says: how far it has come, and which host is ending it. Pure."""

import re
from typing import Sequence

START_SECONDS = 15  # more time that a job may be silent before its first report

REPORT = re.compile(r"report (\S+) ([a-z]+) (\d+) (\d+) (\d+)")
RANK_LINE = re.compile(r"(?:<\d>)?welfordd(?: (\S+))?: (error: )?(.*)")
# Errors of one rank that are about another.
SILENT = re.compile(r"stall: rank (\d+) ")
REFUSES = re.compile(r"(\S+) refuses to join")
NOT_ITS_FAULT = "stall: the other ranks"
# How Open MPI 4 and 5 name a rank that died, or a host that they lost.
LOST = re.compile(r"noticed that process rank (\d+) |Process name: \[\S+,(\d+)\]$"
                  r"|Remote daemon: .* on node welford-rank(\d+)")


class Account:
    def __init__(self, nodes: Sequence[str], stall_seconds: float, now: float) -> None:
        self.nodes = nodes  # by rank
        self.stages: dict[str, str] = {}
        self.epoch = self.reporting = self.expected = 0
        self.served_at: float | None = None  # when every rank first served
        self.ending = False  # it has failed, though mpirun may not have exited
        self.cause = ""
        self._suspect: str | None = None
        self._last_report_at = now
        # The ranks' own deadline comes first, as it names the culprit.
        self._silence_limit = stall_seconds + 5

    def read_report(self, line: str, now: float) -> bool:
        """Takes a line of standard output, and says whether it was a report."""
        match = REPORT.fullmatch(line)
        if not match or match[1] not in self.nodes:
            return False
        self.stages[match[1]] = match[2]
        if match[1] == self.nodes[0]:
            self._last_report_at = now
            self.epoch, self.reporting, self.expected = map(int, match.group(3, 4, 5))
        if self.served_at is None and all(self.stages.get(n) == "serving" for n in self.nodes):
            self.served_at = now
            if not self.ending:  # an error that it got over, such as a full disk
                self._suspect, self.cause = None, ""
        return True

    def read_log(self, line: str) -> None:
        """Takes a line of standard error."""
        if match := RANK_LINE.fullmatch(line):
            stalled = match[3].startswith("stall: ")
            if match[2] and (stalled or self.served_at is None):
                self._note(self._accused(match[1], match[3]), match[3], ending=stalled)
        elif match := LOST.search(line):
            node = self._node(match[1] or match[2] or match[3])
            self._note(node, f"Open MPI lost the rank on {node}", ending=True)

    def check_silence(self, now: float) -> None:
        if now - self._last_report_at > self._silence_limit + (0 if self.stages else START_SECONDS):
            self._note(None, "it hung: the root, or mpirun, stopped reporting", ending=True)

    def excuse(self, now: float) -> None:
        """The launcher was itself held up, so the silence so far proves nothing."""
        self._last_report_at = now

    def culprit(self) -> str | None:
        """The host that ended the job: the one that the log blames, or else the only host whose
        rank never reported."""
        unreported = [node for node in self.nodes if node not in self.stages]
        return self._suspect or (unreported[0] if len(unreported) == 1 else None)

    def _note(self, suspect: str | None, cause: str, ending: bool) -> None:
        """Records a failure. Only the first names the cause, since the others follow from it."""
        if not self.cause:
            self._suspect, self.cause = suspect, cause
        self.ending |= ending

    def _node(self, rank: str) -> str | None:
        return self.nodes[int(rank)] if int(rank) < len(self.nodes) else None

    def _accused(self, speaker: str | None, error: str) -> str | None:
        if match := SILENT.match(error):
            return self._node(match[1])
        if match := REFUSES.match(error):
            speaker = match[1]
        return speaker if speaker in self.nodes and not error.startswith(NOT_ITS_FAULT) else None
