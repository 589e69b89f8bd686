"""Builds the programs in mpi/, and runs them with libwelford-mpi.so."""

import json
import subprocess
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator, Mapping

from harness import BUILD, TIMEOUT_SECONDS, TRANSPORTS, WELFORD, Node, environment, run
from package import sanitizer

SOURCES = Path(__file__).with_name("mpi")
LIBRARY = BUILD / "lib/welford/libwelford-mpi.so"
MPIRUN = ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
          "--mca", "pml", "ob1", "--mca", "odls_base_sigkill_timeout", "0"]
LOCAL_MPIRUN = [*MPIRUN, *TRANSPORTS["shm"]]


def settings(**more: str) -> dict[str, str]:
    """ASan's runtime must be loaded before a library that was built with it."""
    return {"LD_PRELOAD": sanitizer(), "ASAN_OPTIONS": "detect_leaks=0", **more}


def preloaded(**variables: str) -> list[str]:
    """A prefix for a rank's command. ASan stays out of mpirun, whose own faults it would report."""
    every = settings(LD_PRELOAD=f"{sanitizer()} {LIBRARY}", **variables)
    return ["env", *(f"{name}={value}" for name, value in every.items())]


def build(compiler: str, source: str, program: Path, *flags: object) -> Path:
    run(compiler, *flags, SOURCES / source, "-o", program, cwd=program.parent,
        env={"OMPI_FC": "gfortran"})
    return program


def lammps(steps: int) -> list[object]:
    return ["lmp", "-in", SOURCES / "melt.lammps", "-var", "steps", steps, "-log", "none"]


@contextmanager
def running(*args: object, env: Mapping[str, str] | None = None,
            **options: Any) -> Iterator[subprocess.Popen[str]]:
    """`welford run` in the background, with pipes unless `options` say otherwise."""
    pipes = {name: subprocess.PIPE for name in ("stdin", "stdout", "stderr")}
    with subprocess.Popen([WELFORD, "run", *map(str, args)], text=True, **{**pipes, **options},
                          env=environment(env or settings())) as process:
        try:
            yield process
        finally:
            process.terminate()
            process.wait(TIMEOUT_SECONDS)


def by_rank(node: Node, name: str, job: str) -> dict[int, dict[str, Any]]:
    return {int(series["tags"]["rank"]): series
            for series in node.query(name, "-t", f"job={job}")["series"]}


def odd_ranks(node: Node, job: str) -> list[int]:
    answer = json.loads(node.welford("compare", "mpi.rank.compute", "--by", "rank", "--fresh",
                                     "-t", f"job={job}", "--json").stdout)
    return [int(group["tags"]["rank"]) for group in answer["series"] if group["odd"]]
