"""Real programs, unchanged, with one rank slowed from outside. They want a machine that is idle."""

import json
import os
import signal
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

from harness import wait_until
from mpi_jobs import LOCAL_MPIRUN, build, lammps, odd_ranks, running, settings

pytestmark = [pytest.mark.slow, pytest.mark.xdist_group("slow rank")]

RANKS, VICTIM = 4, 2


@pytest.fixture(scope="module")
def node(start_shared):
    return start_shared()[0]


@pytest.fixture(scope="module", params=["lammps", "fortran"])
def program(request, tmp_path_factory):
    if request.param == "lammps":
        return lammps(500)
    return [build("mpif90", "relax.f90", tmp_path_factory.mktemp("mpi") / "relax", "-O2"), 200]


def pids_by_rank(job):
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            variables = dict(entry.partition(b"=")[::2]
                             for entry in (process / "environ").read_bytes().split(b"\0"))
            if variables.get(b"WELFORD_JOB") == job.encode() and b"PMIX_RANK" in variables:
                found[int(variables[b"PMIX_RANK"])] = int(process.name)
    return found


def stop(pid, seconds):
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGSTOP)
        try:
            time.sleep(seconds)
        finally:
            os.kill(pid, signal.SIGCONT)


def leave_alone(process, pids):
    process.wait()


def stop_again_and_again(process, pids):
    while process.poll() is None:
        stop(pids[VICTIM], 0.05)
        time.sleep(0.05)


def stop_once(process, pids):
    time.sleep(2)
    stop(pids[VICTIM], 5)


@pytest.mark.parametrize("disturb", [leave_alone, stop_again_and_again, stop_once])
def test_compare_names_the_slowed_rank_and_no_other(node, program, name, disturb):
    job = f"{name}-{os.getpid()}"
    with running("-s", node.address, "--job", job, "--", *LOCAL_MPIRUN, "-n", RANKS, *program,
                 stdout=subprocess.DEVNULL) as process:
        wait_until(lambda: len(pids_by_rank(job)) == RANKS, "the ranks")
        disturb(process, pids_by_rank(job))
        _, balance = process.communicate()
    print(balance)
    assert process.returncode == 0
    if disturb is leave_alone:
        assert odd_ranks(node, job) == [] and balance.endswith("No rank is slow.\n")
    else:
        assert odd_ranks(node, job) == [VICTIM] and f"\nRank {VICTIM} on " in balance


def test_a_busy_neighbour_shows_on_its_rank(node, program, name):
    """Each rank has a core. Two cores give two ranks, of which compare says how they differ."""
    cores = sorted(os.sched_getaffinity(0))[:RANKS]
    pinned = []
    for core in cores:
        pinned += [":", "-n", 1, "taskset", "-c", core, *program]
    with subprocess.Popen(["taskset", "-c", str(cores[1]), "sh", "-c", "while :; do :; done"]
                          ) as neighbour:
        try:
            print(node.welford("run", "--job", name, "--", *LOCAL_MPIRUN, "--mca",
                               "mpi_yield_when_idle", 0, *pinned[1:], env=settings(),
                               timeout=600).stderr)
        finally:
            neighbour.kill()
    answer = json.loads(node.welford("compare", "mpi.rank.compute", "--by", "rank", "--fresh",
                                     "-t", f"job={name}", "--json").stdout)
    assert max(answer["series"], key=lambda group: group["mean"])["tags"]["rank"] == "1"
    if len(cores) == 2:
        assert answer["comparison"]["difference"]["beyond_noise"]
    else:
        assert odd_ranks(node, name) == [1]
