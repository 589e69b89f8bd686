"""what libwelford-mpi.so adds to the run time of LAMMPS, on two ranks with a core each"""

import re
import subprocess
import time
from pathlib import Path
from statistics import median

import harness
import measure
from mpi_jobs import LIBRARY, by_rank, lammps

STEPS = 1000
MPIRUN = ["mpirun", "--allow-run-as-root", "--use-hwthread-cpus"]
LAMMPS = [*MPIRUN, "-n", 2, *lammps(STEPS), "-screen", "none"]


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

        empty = [*MPIRUN, "-n", 2, *lammps(0), "-screen", "none"]
        plain, timed, again = measure.interleave(
            lambda: seconds(LAMMPS, {}), lambda: seconds(LAMMPS, preloaded),
            lambda: seconds(LAMMPS, {}))
        assert len(by_rank(node, "mpi.rank.compute", "bench")) == 2
        plain_ns, timed_ns = measure.interleave(lambda: call_ns({}), lambda: call_ns(preloaded))
        plain_start, timed_start = measure.interleave(
            lambda: seconds(empty, {}), lambda: seconds(empty, preloaded), rounds=15)
        reporter = thread_seconds(LAMMPS, preloaded)
    counted = harness.run(*LAMMPS, timeout=600,
                          env={"LD_PRELOAD": str(measure.PROGRAMS / "libbench_mpi_counter.so")})
    calls = max(map(int, re.findall(r"calls (\d+)", counted.stderr)))

    added_ns = [a - b for a, b in zip(timed_ns, plain_ns)]
    start_ms = [1e3 * (a - b) for a, b in zip(timed_start, plain_start)]
    measure.show("LAMMPS alone, s", plain, ".2f")
    measure.show("LAMMPS alone against itself, % (the noise)",
                 [100 * (ratio - 1) for ratio in measure.ratios(again, plain)], "+.2f")
    measure.show("added to a call, ns", added_ns, ".1f")
    measure.show("timed calls of a rank", [calls], "d")
    measure.show("CPU of a rank's reporting thread, ms", [1e3 * reporter], ".1f")
    measure.show("added to the start and the end, ms", start_ms, ".1f")
    parts = calls * median(added_ns) / 1e9 + reporter + max(median(start_ms), 0) / 1e3
    around = [(before + after) / 2 for before, after in zip(plain, again)]
    return all([
        measure.verdict("added to LAMMPS' run time, %",
                        [100 * (ratio - 1) for ratio in measure.ratios(timed, around)], ".2f",
                        at_most=1),
        measure.verdict("the same as the sum of its parts, %", [100 * parts / median(plain)], ".2f",
                        at_most=1)])
