"""When to start again, which hosts to leave out, and when to take one in. Pure."""

import math
from collections import Counter
from typing import Sequence

STRIKES = 3  # jobs that a host may end before it is left out
FIRST_BAN_SECONDS = 30.0
LONGEST_BAN_SECONDS = 3600.0
PARDON_SECONDS = 600.0  # a job that serves this long clears its hosts' records
SETTLE_SECONDS = 5.0  # a job serves this long before it is drained for a host
TAKE_IN_SECONDS = 60.0  # between two such drains
LONGEST_PAUSE_SECONDS = 30.0


def doubled(first: float, times: int, most: float) -> float:
    return min(first * 2.0 ** min(times, 32), most)


class Policy:
    def __init__(self) -> None:
        self._strikes: Counter[str] = Counter()
        self._banned_until: dict[str, float] = {}
        self._failed_starts = 0
        self._took_in_at = -math.inf

    def ban_left(self, node: str, now: float) -> float:
        return max(self._banned_until.get(node, now) - now, 0)

    def served(self, nodes: Sequence[str], seconds: float) -> None:
        """Records that a job on these hosts has ended, after it served for `seconds`."""
        self._failed_starts = 0
        if seconds >= PARDON_SECONDS:
            for node in nodes:
                del self._strikes[node]

    def blame(self, node: str, now: float) -> float:
        """Records that a host other than the head has ended a job. Returns how long it is left
        out."""
        self._strikes[node] += 1
        beyond = self._strikes[node] - STRIKES
        seconds = doubled(FIRST_BAN_SECONDS, beyond, LONGEST_BAN_SECONDS) if beyond >= 0 else 0
        self._banned_until[node] = now + seconds
        return seconds

    def pause_after_failure(self) -> float:
        """Returns the seconds to wait after a failure that leaving a host out will not cure."""
        self._failed_starts += 1
        return doubled(0.5, self._failed_starts - 1, LONGEST_PAUSE_SECONDS)

    def may_take_in(self, served_at: float, now: float) -> bool:
        return now >= max(served_at + SETTLE_SECONDS, self._took_in_at + TAKE_IN_SECONDS)

    def took_in(self, now: float) -> None:
        self._took_in_at = now
