"""ingest and the time to an acknowledgement with a state folder, against memory only"""

import os
import tempfile
import time
from statistics import median, quantiles

import harness
import measure
from durable import totals
from harness import BUILD, Cluster, Node

SAMPLES = {1: 192_000_000, 1000: 64_000_000}  # a round, by the number of series
FLUSHES = 300
TARGET = 0.8


def seconds(node: Node, series: int, samples: int, flushes: int) -> list[float]:
    printed = harness.run(measure.PROGRAMS / "bench_store_client", node.address, series, samples,
                          flushes).stdout
    return [float(line) for line in printed.split()]


def sync_seconds(folder: str) -> list[float]:
    """The disk's own floor: one page, overwritten and synced."""
    results = []
    with tempfile.TemporaryFile(dir=folder) as file:
        for _ in range(FLUSHES):
            start = time.perf_counter()
            os.pwrite(file.fileno(), bytes(8192), 0)
            os.fdatasync(file.fileno())
            results.append(time.perf_counter() - start)
    return results


def compare_rates(memory: Node, disk: Node, series: int) -> bool:
    def rate(node: Node) -> float:
        before = totals(node, "*")[0]
        result = SAMPLES[series] / seconds(node, series, SAMPLES[series], 1)[0] / 1e6
        assert totals(node, "*")[0] == before + SAMPLES[series]
        return result

    in_memory, on_disk = measure.interleave(lambda: rate(memory), lambda: rate(disk), rounds=21)
    ratios = measure.ratios(on_disk, in_memory)
    measure.show(f"{series:,} series, memory only, M samples/s", in_memory, ".0f")
    measure.show(f"{series:,} series, with the store", on_disk, ".0f")
    return measure.verdict(f"{series:,} series with the store / memory only", ratios, ".0%",
                           at_least=TARGET)


def compare_waits(memory: Node, disk: Node, folder: str) -> None:
    cases = {"1 sample, memory only": lambda: seconds(memory, 1, 1, FLUSHES),
             "1 sample, with the store": lambda: seconds(disk, 1, 1, FLUSHES),
             "1,000 series, memory only": lambda: seconds(memory, 1000, 1000, FLUSHES),
             "1,000 series, with the store": lambda: seconds(disk, 1000, 1000, FLUSHES),
             "a bare write and fdatasync": lambda: sync_seconds(folder)}
    waits: dict[str, list[float]] = {label: [] for label in cases}
    for _ in range(7):
        for label, case in cases.items():
            waits[label] += case()
    print(f"{'from a push to its acknowledgement, ms':<46}{'median':>9}{'99th':>9}")
    for label, values in waits.items():
        print(f"{label:<46}{median(values) * 1e3:>9.2f}{quantiles(values, n=100)[98] * 1e3:>9.2f}")


def run() -> bool:
    # In the build folder, since /tmp is often in memory.
    with tempfile.TemporaryDirectory(dir=BUILD) as folder, \
            Cluster(None, *measure.NO_SKETCHES, interval=None,
                    prefix=measure.ON_RECEIVER_CORE) as without, \
            Cluster(None, *measure.NO_SKETCHES, "--state-dir", folder, interval=None,
                    prefix=measure.ON_RECEIVER_CORE) as with_store, measure.on_sender_core():
        memory, disk = without.wait_ready()[0], with_store.wait_ready()[0]
        met = [compare_rates(memory, disk, series) for series in SAMPLES]
        compare_waits(memory, disk, folder)
    return all(met)
