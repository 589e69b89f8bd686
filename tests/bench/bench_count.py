"""counting samples in cache into a sketch, against HdrHistogram"""

import random
import subprocess
import tempfile
from array import array
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import Any

import measure

VALUES, REPEATS = 16384, 4000
WARM_UP_TURNS = 5
TARGET = 1
# The standard deviation of each case's logarithm.
SPREADS = {"latencies": 1, "step times": 0.01}
FOLDS = ["auto", "avx2", "portable"]
JAVA = ["java", "-cp", "/usr/share/java/hdrhistogram.jar", Path(__file__).parent / "HdrCount.java"]


def turn(program: "subprocess.Popen[bytes]") -> float:
    assert program.stdin and program.stdout
    program.stdin.write(b"\n")
    return float(program.stdout.readline()) / 1e6


def compare(label: str, spread: float) -> bool:
    draw = random.Random(1)
    with tempfile.NamedTemporaryFile() as file, ExitStack() as stack:
        array("d", (0.25 * draw.lognormvariate(0, spread) for _ in range(VALUES))).tofile(file)
        file.flush()

        def start(command: list[Any], form: str) -> "partial[float]":
            return partial(turn, stack.enter_context(subprocess.Popen(
                [*measure.ON_RECEIVER_CORE, *command, file.name, str(REPEATS), form],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)))

        has_avx2 = "avx2" in Path("/proc/cpuinfo").read_text()
        cases = {f"the {fold} fold": start([measure.PROGRAMS / "bench_count"], fold)
                 for fold in FOLDS if fold != "avx2" or has_avx2}
        cases |= {f"HdrHistogram of {form}": start(JAVA, form) for form in ("doubles", "longs")}
        measure.interleave(*cases.values(), rounds=WARM_UP_TURNS)
        rates = measure.interleave(*cases.values(), rounds=11)
    print(f"{label}, in M samples a CPU-second")
    for name, results in zip(cases, rates):
        measure.show(name, results, ".0f")
    fastest_peer = list(map(max, *rates[-2:]))
    return measure.verdict(f"counting {label} / HdrHistogram",
                           measure.ratios(rates[0], fastest_peer), ".2f", at_least=TARGET)


def run() -> bool:
    return all([compare(*case) for case in SPREADS.items()])
