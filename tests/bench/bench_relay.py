"""a round of 8 ranks with TLS through relays, as under the service, against plain mpirun"""

from contextlib import ExitStack

import measure
from job import Job

RANKS = 8
CASES = {100: 41, 100_000: 15}  # the series that change, and the rounds that are timed
TARGET = 1.3


def compare(series: int, rounds: int, durable: bool) -> bool:
    # The longer interval lets eight stores on one disk finish their writes between rounds.
    interval = "3s" if durable and series > 1000 else "1s"
    what = f"{series:,} series{', with stores' * durable}"
    with ExitStack() as stack:
        jobs = [Job(stack, RANKS, interval, range(series), relayed, durable, tls)
                for relayed, tls in ((False, False), (False, True), (True, True))]
        clear, plain, relayed = measure.interleave(*(job.round_seconds for job in jobs),
                                                   rounds=rounds)
        for job in jobs:
            job.check()
    print(f"{what}, all changed")
    for label, seconds in ("no TLS", clear), ("plain mpirun", plain), ("through relays", relayed):
        measure.show(f"{label}, ms", [1e3 * value for value in seconds], ".1f")
    measure.show("plain mpirun, with TLS / without", measure.ratios(plain, clear), ".2f")
    return measure.verdict(f"a round of {what}, through relays / plain",
                           measure.ratios(relayed, plain), ".2f", at_most=TARGET)


def run() -> bool:
    return all([compare(series, rounds, durable)
                for durable in (True, False) for series, rounds in CASES.items()])
