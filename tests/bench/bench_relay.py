"""a round of 8 ranks over TCP through relays, as under the service, against plain mpirun"""

from contextlib import ExitStack

import measure
from job import Job

RANKS = 8
CASES = {100: 21, 100_000: 11}  # the series that change, and the rounds that are timed
TARGET = 1.3


def compare(series: int, rounds: int) -> bool:
    with ExitStack() as stack:
        jobs = [Job(stack, RANKS, "1s", range(series), relayed) for relayed in (False, True)]
        plain, relayed = measure.interleave(*(job.round_seconds for job in jobs), rounds=rounds)
        for job in jobs:
            job.check()
    print(f"{series:,} series, all changed")
    for label, seconds in ("plain mpirun", plain), ("through relays", relayed):
        measure.show(f"{label}, ms", [1e3 * value for value in seconds], ".1f")
    return measure.verdict(f"a round of {series:,} series, through relays / plain",
                           measure.ratios(relayed, plain), ".2f", at_most=TARGET)


def run() -> bool:
    return all([compare(series, rounds) for series, rounds in CASES.items()])
