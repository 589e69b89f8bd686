"""the SIMD fold as a multiple of scalar Welford, on blocks in cache"""

import json
import subprocess

import measure

TARGET_CASE = ("f64", 4096)
TARGET = 15


def run() -> bool:
    report = json.loads(subprocess.check_output(
        [*measure.ON_RECEIVER_CORE, measure.PROGRAMS / "bench_fold", "--json"]))
    print(f"fold: {report['fold']}")
    cases = {(case["name"], case["block"]): case for case in report["cases"]}
    for (name, block), case in cases.items():
        measure.show(f"{name}, {block} values, {case['samples_per_second'] / 1e6:.0f} M/s",
                     [case["ratio_min"], case["ratio"], case["ratio_max"]], ".1f")
    case = cases[TARGET_CASE]
    return measure.verdict("the SIMD fold in cache / scalar Welford",
                           [case["ratio_min"], case["ratio"], case["ratio_max"]], ".1f",
                           at_least=TARGET)
