"""What the benchmarks share. Each bench_NAME.py has a run() that says whether it met its target."""

import os
import re
import time
from contextlib import ExitStack, contextmanager, redirect_stdout
from pathlib import Path
from statistics import median
from typing import Callable, ContextManager, Iterator, Sequence, TypeVar

from harness import BUILD

PROGRAMS = BUILD / "tests" / "bin"

# Reading is much cheaper on the sender's own core, so the two are always kept apart.
SENDER_CORE, *_, RECEIVER_CORE = sorted(os.sched_getaffinity(0))
ON_RECEIVER_CORE = ["taskset", "-c", str(RECEIVER_CORE)]

# For the references that keep only moments.
NO_SKETCHES = ["--no-quantiles", "*"]

T = TypeVar("T")

table: list[tuple[str, str, str, str]] = []


@contextmanager
def on_sender_core() -> Iterator[None]:
    """Pins this process, and those that it starts meanwhile."""
    before = os.sched_getaffinity(0)
    os.sched_setaffinity(0, {SENDER_CORE})
    try:
        yield
    finally:
        os.sched_setaffinity(0, before)


@contextmanager
def without_logs(cluster: ContextManager[T]) -> Iterator[T]:
    """For a cluster that prints its logs as it ends. They show only after a failure."""
    with ExitStack() as stack:
        yield stack.enter_context(cluster)
        with redirect_stdout(None):
            stack.close()


def cpu_seconds(pid: int) -> float:
    """User and system time of all of a process's threads."""
    return time.clock_gettime(~pid << 3 | 2)  # the clock that clock_getcpuclockid() names


def resident_bytes(pid: int, field: str) -> int:
    """VmRSS is the memory now, and VmHWM its peak."""
    (kib,) = re.findall(rf"{field}:\s*(\d+)", Path(f"/proc/{pid}/status").read_text())
    return int(kib) * 1024


def interleave(*cases: Callable[[], float], rounds: int = 7) -> list[list[float]]:
    """Each case's results. They take turns, after a round to warm up."""
    results = [[case() for case in cases] for _ in range(rounds + 1)]
    return [list(column) for column in zip(*results[1:])]


def ratios(results: Sequence[float], reference: Sequence[float]) -> list[float]:
    return [result / base for result, base in zip(results, reference)]


def spread(values: Sequence[float], form: str) -> str:
    """The median, the lowest and the highest."""
    middle = f"{median(values):{form}}"
    return f"{middle} ({min(values):{form}} to {max(values):{form}})" if values[1:] else middle


def show(label: str, values: Sequence[float], form: str) -> None:
    print(f"{label:<52}{spread(values, form)}")


def verdict(work: str, values: Sequence[float], form: str, at_least: float | None = None,
            at_most: float | None = None) -> bool:
    """Holds the median to its target, and adds a row to the table."""
    met = (at_least is None or median(values) >= at_least) and \
        (at_most is None or median(values) <= at_most)
    target = f"at most {at_most:{form}}" if at_least is None else f"at least {at_least:{form}}"
    table.append((work, spread(values, form), target, "met" if met else "MISSED"))
    print("{}: {}; {}: {}".format(*table[-1]))
    return met


def show_table() -> None:
    rows = [("Work", "Result", "Target", ""), *table]
    widths = [max(map(len, column)) for column in zip(*rows)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
