"""a month of 100,000 gauges in the archive: reads from a cold cache, its size, and its bound"""

import os
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator

import measure
from harness import BUILD, Cluster, Node, wait_until
from victoria import victoria
from wire import Client

PROGRAM = measure.PROGRAMS / "bench_gauges"
NAMES, HOSTS, PERIOD = 100, 1000, 10
HOUR, DAY = 3600, 86400
SERIES_TARGET_MS, COMPARISON_TARGET_MS = 50, 1000
BOUND_MB, BOUND_STEPS = 100, 12
# Memory follows the bursts of the backfill.
DISK_TARGET, MEMORY_TARGET = 1.0, 1.25


def send(address: tuple[str, int], names: range, hosts: int, times: range,
         form: str = "statsd") -> int:
    """Returns the number of samples, once the server has read them all."""
    numbers = names.start, names.stop, hosts, times.start, times.stop, times.step
    with socket.create_connection(address) as connection:
        subprocess.run([PROGRAM, form, *map(str, numbers)], stdout=connection.fileno(), check=True)
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1) == b""
    return len(names) * hosts * len(times)


class Keeper:
    """Two ranks on one host: rank 0 is the keeper, and rank 1 is none."""

    def __init__(self, cluster: Cluster, folder: Path) -> None:
        self.node, self.other = cluster
        self.folder = folder

    def send(self, names: range, hosts: int, times: range) -> int:
        return send((self.node.host, self.node.statsd_port), names, hosts, times)

    def files(self) -> list[Path]:
        return list(self.folder.glob("*/archive/*"))

    def disk_bytes(self) -> int:
        sizes = subprocess.run(["du", "-cB1", *self.files(), os.devnull], capture_output=True)
        return int(sizes.stdout.split()[-2])

    def settle(self) -> Any:
        """Waits until all is filed and no merge has come for the time that one may wait."""
        with Client(self.node, push=False) as client:
            client.query("nothing")
            seen = [client.status().archive, time.monotonic()]

            def is_quiet() -> bool:
                archive = client.status().archive
                if archive != seen[0] or archive.unfiled_bytes:
                    seen[:] = archive, time.monotonic()
                return time.monotonic() - seen[1] > 40

            wait_until(is_quiet, "the archive to settle", timeout=900)
            return seen[0]

    def cold_ms(self, node: Node, count: float, **query: Any) -> float:
        for path in self.files():
            with path.open("rb") as file:
                os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)
        with Client(node, push=False) as client:
            time.sleep(0.3)  # the ranks are then as slow to wake as idle ones are
            start = time.perf_counter()
            client.send(query=query)
            pages = [client.expect("answer")]
            while pages[-1].more:
                pages.append(client.expect("answer"))
            seconds = time.perf_counter() - start
        assert sum(series.count for page in pages for series in page.series) == count
        return seconds * 1000


@contextmanager
def keeper(*flags: object) -> Iterator[Keeper]:
    with tempfile.TemporaryDirectory(dir=BUILD) as folder, \
            Cluster(2, "--state-dir", folder, *flags, transport="tcp", interval=None,
                    statsd=True) as cluster:
        yield Keeper(cluster.wait_ready(), Path(folder))


def fill(archive: Keeper, month: range, day: range) -> None:
    """A month at a sample every 10 s would be 26 billion lines. The series that are read get that
    rate, in the spans that are read. The others get one sample in each bucket."""
    fine = month.stop - 2 * DAY
    start = time.monotonic()
    samples = archive.send(range(50, 51), HOSTS, day) + archive.send(range(51, 52), 10, month)
    for times in range(month.start, fine, HOUR), range(fine, month.stop, 300):
        for names in range(50), range(52, NAMES):
            samples += archive.send(names, HOSTS, times)
    seconds = time.monotonic() - start
    print(f"A backfill of {samples:,} samples took {seconds:.0f} s, with a peak of "
          f"{measure.resident_bytes(archive.node.pid, 'VmHWM') / 1e6:.0f} MB on the keeper")
    settled = archive.settle()
    print(f"The archive has {settled.files} files and {settled.bytes / 1e6:.0f} MB")


def time_reads(now: int) -> bool:
    month = range(now - 30 * DAY + 2 * HOUR, now, PERIOD)
    day = range(now - DAY - 2 * HOUR, now - 2 * HOUR, PERIOD)
    series = {"pattern": b"node.gauge_51", "tags": [{"key": b"host", "value": b"node-0007"}],
              "from_unix_ms": month.start * 1000}
    comparison = {"pattern": b"node.gauge_50", "by": [b"host"], "compare": {},
                  "from_unix_ms": day.start * 1000, "to_unix_ms": day.stop * 1000}
    cases = [("one series over 30 days", SERIES_TARGET_MS, len(month), series),
             ("the same as a timeline", SERIES_TARGET_MS, len(month), series | {"timeline": True}),
             ("a day's comparison of 1,000 hosts", COMPARISON_TARGET_MS, len(day) * HOSTS,
              comparison)]
    met = True
    with keeper() as archive:
        fill(archive, month, day)
        for work, target, count, query in cases:
            results = measure.interleave(lambda: archive.cold_ms(archive.node, count, **query),
                                         lambda: archive.cold_ms(archive.other, count, **query))
            for place, values in zip(("the keeper", "another node"), results):
                met &= measure.verdict(f"{work}, from {place}, ms", values, ".1f", at_most=target)
    return met


def compare_sizes(now: int) -> None:
    """Both get the same samples, of 999 series."""
    names, hosts = range(3), 333
    old_start = (now - 4 * DAY) // DAY * DAY
    days = {"a day in 5-minute buckets": range(now - DAY - 2 * HOUR, now - 2 * HOUR, PERIOD),
            "a day in hourly buckets": range(old_start, old_start + DAY, PERIOD)}
    for label, day in days.items():
        with keeper() as archive, victoria() as peer:
            archive.send(names, hosts, day)
            theirs = peer.compacted_bytes(send(peer.address, names, hosts, day, "graphite"))
            ours = archive.settle().bytes
        count = len(names) * hosts
        print(f"{label}, bytes a series: {ours / count:,.0f}; VictoriaMetrics, which keeps every "
              f"sample, {theirs / count:,.0f}; ratio {ours / theirs:.3f}")


def check_bound(now: int) -> bool:
    """Sends two days at a time, of which the bound holds a few."""
    disk, memory = [], []
    with keeper("--archive-size", f"{BOUND_MB}MB") as archive:
        for step in range(BOUND_STEPS):
            start = now // DAY * DAY - (28 - 2 * step) * DAY
            archive.send(range(NAMES), HOSTS // 2, range(start, start + 2 * DAY, HOUR))
            disk.append(archive.disk_bytes() / 1e6)
            memory.append(measure.resident_bytes(archive.node.pid, "VmHWM") / 1e6)
        assert archive.settle().from_unix_ms > (now - 20 * DAY) * 1000
    print("The archive after each step, MB:", *(f"{mb:.0f}" for mb in disk))
    print("The keeper's peak memory, MB:   ", *(f"{mb:.0f}" for mb in memory))
    growth = memory[-1] / memory[BOUND_STEPS // 2 - 1]
    return measure.verdict("the archive's disk / --archive-size", [max(disk) / BOUND_MB], ".2f",
                           at_most=DISK_TARGET) & \
        measure.verdict("peak memory at the end / halfway", [growth], ".2f", at_most=MEMORY_TARGET)


def run() -> bool:
    now = int(time.time()) // HOUR * HOUR
    met = time_reads(now)
    compare_sizes(now)
    return check_bound(now) & met
