"""Which hosts to leave out for ending jobs, and how long to wait before trying again. Pure."""

from collections import Counter
from typing import Collection, Mapping

from .reports import Findings

STRIKES = 3  # jobs that a host may end before it is left out
FIRST_BAN_SECONDS = 30.0
LONGEST_BAN_SECONDS = 3600.0
PARDON_SECONDS = 600.0  # so long with no strike and no ban clears a host's record


class Backoff:
    """Pauses that double."""

    def __init__(self, first_seconds: float, longest_seconds: float) -> None:
        self._first = self._next = first_seconds
        self._longest = longest_seconds

    def pause(self) -> float:
        seconds, self._next = self._next, min(2 * self._next, self._longest)
        return seconds

    def reset(self) -> None:
        self._next = self._first


class Strikes:
    def __init__(self) -> None:
        self._strikes: Counter[str] = Counter()
        self._banned_until: dict[str, float] = {}

    def bans(self, now: float) -> dict[str, float]:
        """The seconds left, for each host that is left out."""
        return {node: until - now for node, until in self._banned_until.items() if until > now}

    def blame(self, node: str, now: float, certain: bool = False) -> float:
        """Records that a host has ended a job, and returns how long it is left out. A host that is
        `certain` to end the next job too gets no further try."""
        if now >= self._banned_until.get(node, now) + PARDON_SECONDS:
            del self._strikes[node]
        self._strikes[node] = max(self._strikes[node] + 1, STRIKES * certain)
        beyond = min(self._strikes[node] - STRIKES, 32)
        seconds = min(FIRST_BAN_SECONDS * 2.0 ** beyond, LONGEST_BAN_SECONDS) if beyond >= 0 else 0
        self._banned_until[node] = now + seconds
        return seconds


def fallen(members: Collection[str], found: Mapping[str, Findings],
           job_age_seconds: float) -> list[str]:
    """The hosts to blame for a job that ended with no culprit named: those that cannot run now,
    and those whose node has restarted since the job began."""
    def has_fallen(findings: Findings) -> bool:
        return bool(findings.fault or
                    findings.service and findings.service.node_age_seconds < job_age_seconds)

    return [node for node in members if node not in found or has_fallen(found[node])]
