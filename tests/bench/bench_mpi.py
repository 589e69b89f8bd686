"""what libwelford-mpi.so adds to the run time of LAMMPS, on two ranks with a core each"""

import math
import re
import subprocess
import time
from itertools import combinations_with_replacement
from pathlib import Path
from statistics import median
from typing import Callable

import harness
import measure
from mpi_jobs import LIBRARY, by_rank, lammps

# A machine's speed drifts, so many short runs tell more than a few long ones. The library's fixed
# cost weighs more in them, which errs against it.
STEPS = 150
PAIRS_SECONDS = 250
MIN_PAIRS = 10
# With ob1, MPI_Init does not sleep in a search for networks, which would dilute the result.
MPIRUN = ["mpirun", "--allow-run-as-root", "--use-hwthread-cpus", "--mca", "pml", "ob1",
          *harness.TRANSPORTS["shm"]]
LAMMPS = [*MPIRUN, "-n", 2, *lammps(STEPS), "-screen", "none"]


def in_pairs(first: Callable[[], float], second: Callable[[], float]
             ) -> tuple[list[float], list[float]]:
    """Each case's results. Which goes first alternates, so that a drift favours neither."""
    first(), second()
    firsts, seconds = [], []
    end = time.monotonic() + PAIRS_SECONDS
    while time.monotonic() < end or len(firsts) < MIN_PAIRS:
        firsts.append(first())
        seconds += [second(), second()]
        firsts.append(first())
    return firsts, seconds


def centre(values: list[float]) -> tuple[float, float, float]:
    """The Hodges-Lehmann estimate, which a few disturbed runs do not move, between the ends of its
    95% confidence interval."""
    means = sorted((a + b) / 2 for a, b in combinations_with_replacement(values, 2))
    n = len(values)
    outside = int(len(means) / 2 - 1.96 * math.sqrt(n * (n + 1) * (2 * n + 1) / 24))
    return means[outside], median(means), means[-1 - outside]


def thread_seconds(job: list[object], env: dict[str, str]) -> float:
    """The CPU time of a rank's reporting thread, as last seen before the job ends."""
    seen: dict[Path, float] = {}
    with subprocess.Popen(list(map(str, job)), env=harness.environment(env)) as process:
        while process.poll() is None:
            time.sleep(0.1)
            for rank in harness.run("pgrep", "-P", process.pid, status=None).stdout.split():
                try:
                    seen |= {task: int((task / "schedstat").read_text().split()[0]) / 1e9
                             for task in Path(f"/proc/{rank}/task").iterdir()
                             if (task / "comm").read_text() == "welford\n"}
                except OSError:
                    continue
    return max(seen.values())


def run() -> bool:
    with harness.Cluster(interval=None) as cluster:
        node = cluster.wait_ready()[0]
        preloaded = {"LD_PRELOAD": str(LIBRARY), "WELFORD_SERVER": node.address,
                     "WELFORD_JOB": "bench"}

        def seconds(job: list[object], env: dict[str, str]) -> float:
            start = time.perf_counter()
            done = harness.run(*job, env=env, timeout=600)
            assert done.stderr == "", done.stderr
            return time.perf_counter() - start

        def call_ns(env: dict[str, str]) -> float:
            done = harness.run(*MPIRUN, "-n", 1, measure.PROGRAMS / "bench_mpi_calls", env=env)
            return max(map(float, done.stdout.split()))

        plain, timed = in_pairs(lambda: seconds(LAMMPS, {}), lambda: seconds(LAMMPS, preloaded))
        assert len(by_rank(node, "mpi.rank.compute", "bench")) == 2
        plain_ns, timed_ns = measure.interleave(lambda: call_ns({}), lambda: call_ns(preloaded))
        reporter = thread_seconds(LAMMPS, preloaded)
    counted = harness.run(*LAMMPS, timeout=600,
                          env={"LD_PRELOAD": str(measure.PROGRAMS / "libbench_mpi_counter.so")})
    calls = max(map(int, re.findall(r"calls (\d+)", counted.stderr)))

    low, added, high = centre([100 * (ratio - 1) for ratio in measure.ratios(timed, plain)])
    measure.show(f"LAMMPS alone, s, in {len(plain)} pairs of runs", plain, ".2f")
    measure.show("added to a call, ns", [a - b for a, b in zip(timed_ns, plain_ns)], ".1f")
    measure.show("timed calls of a rank", [calls], "d")
    measure.show("CPU of a rank's reporting thread, ms", [1e3 * reporter], ".1f")
    measure.show("added to the run time, %, with its 95% interval", [low, added, high], "+.2f")
    if low <= 1 < high:
        print("The interval includes 1%: the machine is too noisy to tell.")
    return measure.verdict("added to LAMMPS' run time, %: the top of the interval", [high], ".2f",
                           at_most=1)
