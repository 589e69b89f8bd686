"""the SIMD fold as a multiple of scalar Welford, on blocks in cache"""

import json
import subprocess

import measure

TARGET_CASE = ("f64", 4096)
TARGET = 12


def run() -> bool:
    report = json.loads(subprocess.check_output(
        [*measure.ON_RECEIVER_CORE, measure.PROGRAMS / "bench_fold", "--json"]))
    print(f"fold: {report['fold']}")
    cases = {(case["name"], case["block"]): case for case in report["cases"]}
    for (name, block), case in cases.items():
        measure.show(f"{name}, {block} values, {case['samples_per_second'] / 1e6:.0f} M/s",
                     [case["ratio_min"], case["ratio"], case["ratio_max"]], ".1f")
    return measure.verdict(f"{TARGET} or more for {TARGET_CASE[0]}, {TARGET_CASE[1]} values",
                           cases[TARGET_CASE]["ratio"] >= TARGET)
