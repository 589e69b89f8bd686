"""Samples to push: public data where ../shared has it, and hard cases from a seed."""

import csv
import os
import random
import re
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from harness import ROOT

DATA = Path(os.environ.get("WELFORD_DATA", ROOT.parent / "shared" / "data"))
MILLISECOND = timedelta(milliseconds=1)
needs_public_data = pytest.mark.skipif(not DATA.is_dir(), reason=f"no public data in {DATA}")


def public() -> dict[str, list[float]]:
    """NIST's Statistical Reference Datasets, and series of the Numenta Anomaly Benchmark."""
    sets = {}
    for path in sorted(DATA.glob("nist/*.dat")):
        lines = path.read_text().splitlines()[60:]
        sets[f"nist.{path.stem}"] = [float(line.split()[-1]) for line in lines if line.strip()]
    for path in sorted(DATA.glob("nab/*.csv")):
        rows = csv.DictReader(path.read_text().splitlines())
        sets[f"nab.{path.stem}"] = [float(row["value"]) for row in rows]
    assert sets, f"{DATA} holds no data sets"
    return sets


def nab_with_times() -> dict[str, list[tuple[int, float]]]:
    """The values of each NAB series, with their milliseconds since its first."""
    sets = {}
    for path in sorted(DATA.glob("nab/*.csv")):
        rows = list(csv.DictReader(path.read_text().splitlines()))
        times = [datetime.fromisoformat(row["timestamp"]) for row in rows]
        sets[f"nab.{path.stem}"] = [((time - times[0]) // MILLISECOND, float(row["value"]))
                                    for time, row in zip(times, rows)]
    assert sets, f"{DATA} holds no NAB files"
    return sets


def certified(name: str) -> tuple[float, float]:
    """The mean and sample standard deviation that NIST certifies for a univariate set."""
    header = (DATA / "nist" / f"{name}.dat").read_text()
    mean, stddev = (re.findall(rf"Sample {label}.*:\s+(\S+)", header)[0]
                    for label in ("Mean", "Standard Deviation"))
    return float(mean), float(stddev)


def generated(count: int = 5000) -> dict[str, list[float]]:
    rng = random.Random(1)
    return {
        "hard.offset": [1.7e12 + rng.uniform(0, 4) for _ in range(count)],
        "hard.ramp": [1e9 + 0.1 * i for i in range(count)],
        "hard.huge_first": [1e15] + [rng.random() for _ in range(count)],
        "hard.constant": [0.1] * count,
        "hard.heavy_tail": [rng.paretovariate(0.7) for _ in range(count)],
        "hard.cancelling": [(-1) ** i * 1e8 + rng.random() for i in range(count)],
        "hard.extremes": [rng.choice((-1e100, 1e100, 1e-100, 0.0)) for _ in range(count)],
        "hard.single": [-5.0],
    }


def split(values: list[float], parts: int, rng: random.Random) -> list[list[float]]:
    """Cuts at random places, most of them early, so that parts differ widely or are empty."""
    cuts = [0, *sorted(int(len(values) * rng.random() ** 3) for _ in range(parts - 1)), len(values)]
    return [values[start:end] for start, end in zip(cuts, cuts[1:])]
