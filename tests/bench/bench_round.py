"""a round of 8 ranks over TCP against MPI's collectives, and a sparse round among many series"""

import os
import time
from contextlib import ExitStack
from statistics import median
from typing import Sequence

import harness
import measure
from harness import Cluster
from series import Pusher
from wire import Client

RANKS = 8
ROUNDS = 5
DENSE, DENSE_TARGET = 100_000, 3
CHANGED, AMONG, SPARSE_TARGET = 100, 1_000_000, 2


class Job:
    """A cluster whose scheduled rounds are timed, with a connection to each rank."""

    def __init__(self, stack: ExitStack, interval: str, changed: range) -> None:
        self.cluster = stack.enter_context(
            Cluster(RANKS, "--max-series", 2 * AMONG, interval=interval, transport="tcp"))
        self.pushers: Sequence[Pusher] = [stack.enter_context(Pusher(node, changed))
                                          for node in self.cluster.wait_ready()]
        self.probe = changed[-1]

    def next_epoch(self, after: int) -> int:
        """Waits, at no cost to the ranks, until the deepest one has a later epoch."""
        with Client(self.cluster[-1], push=False) as watcher:
            watcher.send(query={"pattern": b"nothing", "watch": True})
            while (epoch := watcher.expect("answer").coverage.epoch) <= after:
                pass
        return epoch

    def epoch(self) -> int:
        return self.pushers[-1].status().coverage.epoch

    def round_seconds(self) -> float:
        """From its seal to its epoch, on the slowest rank, in a round where every rank had a new
        sample for each of the changed series. A push that straddles two rounds is not timed."""
        for _ in range(20):
            before = self.next_epoch(self.epoch())
            count = self.pushers[-1].count_of(self.probe)
            for pusher in self.pushers:
                pusher.push_all()
            self.next_epoch(before)
            while min(pusher.status().coverage.epoch for pusher in self.pushers) <= before:
                time.sleep(0.005)
            statuses = [pusher.status() for pusher in self.pushers]
            if self.pushers[-1].count_of(self.probe) == count + RANKS and \
                    {status.coverage.epoch for status in statuses} | {self.epoch()} == {before + 1}:
                return max(status.round_seconds for status in statuses)
        raise AssertionError("the pushes never fitted between two rounds")

    def check(self, others: int = 0) -> None:
        pushed = sum(pusher.pushes * pusher.count for pusher in self.pushers)
        assert self.pushers[0].total_count() == pushed + others


def collectives_seconds() -> list[float]:
    settings = {"pml": "ob1", "btl": "self,tcp", "btl_tcp_if_include": "lo",
                "oob_tcp_if_include": "lo", "mpi_yield_when_idle": "1"}
    printed = harness.run("mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
                          "-np", RANKS, measure.PROGRAMS / "bench_collectives", DENSE,
                          env={f"OMPI_MCA_{name}": value for name, value in settings.items()})
    return [float(word) for word in printed.stdout.split()]


def show_ms(label: str, seconds: Sequence[float]) -> None:
    measure.show(f"{label}, ms", [1e3 * value for value in seconds], ".1f")


def dense() -> bool:
    with ExitStack() as stack:
        job = Job(stack, "1s", range(DENSE))
        job.round_seconds()  # gives the series their ids
        turns = [[job.round_seconds(), *collectives_seconds()] for _ in range(ROUNDS)]
        job.check()
    own, reduce, allreduce, loop = zip(*turns)
    ratios = measure.ratios(own, reduce)
    print(f"{DENSE:,} series, all changed; {RANKS} ranks on {len(os.sched_getaffinity(0))} cores")
    show_ms("a round", own)
    show_ms("MPI_Reduce and MPI_Bcast", reduce)
    show_ms("MPI_Allreduce", allreduce)
    show_ms("a plain send loop", loop)
    measure.show("round / MPI_Reduce and MPI_Bcast", ratios, ".1f")
    return measure.verdict(f"within {DENSE_TARGET} times", median(ratios) <= DENSE_TARGET)


def sparse() -> bool:
    changed = range(0, AMONG, AMONG // CHANGED)
    with ExitStack() as stack:
        crowded = Job(stack, "170ms", changed)
        with Pusher(crowded.cluster[0], range(AMONG)) as filler:
            filler.push_all()
        crowded.check(others=AMONG)
        lone = Job(stack, "130ms", changed)
        alone, among = measure.interleave(lone.round_seconds, crowded.round_seconds, rounds=21)
        lone.check()
        crowded.check(others=AMONG)
    ratios = measure.ratios(among, alone)
    print(f"{CHANGED} series changed")
    show_ms("alone", alone)
    show_ms(f"among {AMONG:,}", among)
    measure.show("among / alone", ratios, ".1f")
    return measure.verdict(f"within {SPARSE_TARGET} times", median(ratios) <= SPARSE_TARGET)


def run() -> bool:
    return all([dense(), sparse()])
