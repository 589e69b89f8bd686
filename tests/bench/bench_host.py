"""the share of a core that --sample-host 1s adds to a node and its sampler"""

import tempfile
import time
from contextlib import ExitStack

import measure
from harness import Cluster, Node, wait_until
from sampled import sampler_of

SECONDS = 10  # the pace of the dear readers
ROUNDS = 6  # so that they hold one search for devices
TARGET = 0.002


def cpu_seconds(node: Node, sampler: int | None) -> float:
    return measure.cpu_seconds(node.pid) + (measure.cpu_seconds(sampler) if sampler else 0)


def added_shares(ranks: int | None, durable: bool) -> list[float]:
    """Two clusters run side by side, so each round gives both the same machine. The first rank is
    the one that samples."""
    with ExitStack() as stack:
        def start(interval: str) -> Node:
            state = ["--state-dir", stack.enter_context(tempfile.TemporaryDirectory())] * durable
            return stack.enter_context(Cluster(ranks, "--sample-host", interval, *state,
                                               interval=None, transport="tcp")).wait_ready()[0]

        sampling, idle = start("1s"), start("off")
        wait_until(lambda: sampling.query("host.cpu.busy")["series"], "the first readings")
        assert not idle.query("host.*")["series"]
        sampler = sampler_of(sampling)
        time.sleep(3)  # the start's own work ends
        marks = []
        for _ in range(ROUNDS + 1):
            time.sleep(SECONDS if marks else 0)
            marks.append((cpu_seconds(sampling, sampler), cpu_seconds(idle, None)))
        assert sampling.series("host.cpu.busy")["count"] >= ROUNDS * SECONDS
    on, off = ([(after - before) / SECONDS for before, after in zip(column, column[1:])]
               for column in zip(*marks))
    measure.show("  sampling", on, ".3%")
    measure.show("  not sampling", off, ".3%")
    return [one - other for one, other in zip(on, off)]


def run() -> bool:
    met = True
    for label, ranks, durable in (("alone", None, False), ("alone, on disk", None, True),
                                  ("the root of 4, on disk", 4, True)):
        print(label)
        shares = added_shares(ranks, durable)
        met &= measure.verdict(f"sampling each second, {label} / a core",
                               [sum(shares) / len(shares)], ".3%", at_most=TARGET)
    return met
