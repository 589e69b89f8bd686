"""a round of 8 ranks over TCP against MPI's collectives, and a sparse round among many series"""

import os
from contextlib import ExitStack
from typing import Sequence

import harness
import measure
from job import Job
from series import Pusher

RANKS = 8
ROUNDS = 5
DENSE, DENSE_TARGET = 100_000, 3
CHANGED, AMONG, SPARSE_TARGET = 100, 1_000_000, 2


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
        job = Job(stack, RANKS, "1s", range(DENSE))
        job.round_seconds()  # gives the series their ids
        turns = [[job.round_seconds(), *collectives_seconds()] for _ in range(ROUNDS)]
        job.check()
    with ExitStack() as stack:
        job = Job(stack, RANKS, "1s", range(DENSE), sketches=True)
        (sketched,) = measure.interleave(job.round_seconds, rounds=ROUNDS)
        job.check()
    own, reduce, allreduce, loop = zip(*turns)
    ratios = measure.ratios(own, reduce)
    print(f"{DENSE:,} series, all changed; {RANKS} ranks on {len(os.sched_getaffinity(0))} cores")
    show_ms("a round", own)
    show_ms("a round with sketches, measured afterwards", sketched)
    show_ms("MPI_Reduce and MPI_Bcast", reduce)
    show_ms("MPI_Allreduce", allreduce)
    show_ms("a plain send loop", loop)
    return measure.verdict("a round, all changed / MPI_Reduce and MPI_Bcast", ratios, ".1f",
                           at_most=DENSE_TARGET)


def sparse() -> bool:
    changed = range(0, AMONG, AMONG // CHANGED)
    with ExitStack() as stack:
        crowded = Job(stack, RANKS, "170ms", changed)
        with Pusher(crowded.nodes[0], range(AMONG)) as filler:
            filler.push_all()
        crowded.check(others=AMONG)
        lone = Job(stack, RANKS, "130ms", changed)
        alone, among = measure.interleave(lone.round_seconds, crowded.round_seconds, rounds=21)
        lone.check()
        crowded.check(others=AMONG)
    ratios = measure.ratios(among, alone)
    print(f"{CHANGED} series changed")
    show_ms("alone", alone)
    show_ms(f"among {AMONG:,}", among)
    return measure.verdict("a round, 100 changed among a million / alone", ratios, ".1f",
                           at_most=SPARSE_TARGET)


def run() -> bool:
    return all([dense(), sparse()])
