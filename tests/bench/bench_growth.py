"""CPU time and peak memory at ten times the series, the connections and the samples"""

import resource
from contextlib import ExitStack
from statistics import median
from typing import Callable

import harness
import measure
from harness import Cluster, Node
from series import Pusher
from wire import Client

ROUNDS = 3


def series(node: Node, count: int) -> None:
    with Pusher(node, range(count)) as pusher:
        for pushes in range(1, 4):
            pusher.push_all()
            assert pusher.total_count() == pushes * count


def connections(node: Node, count: int) -> None:
    with ExitStack() as stack:
        for _ in range(count):
            stack.enter_context(Client(node)).push("x", [1])
        assert node.series("x")["count"] == count


def samples(node: Node, count: int) -> None:
    harness.run(measure.PROGRAMS / "bench_store_client", node.address, 1, count, 1)
    assert node.series("*")["count"] == count


def cost(work: Callable[[Node, int], None], count: int) -> tuple[float, float]:
    """CPU seconds and megabytes, beyond those of the start."""
    with Cluster(None, "--max-series", 1_000_000, "--max-connections", 20_000,
                 interval=None) as cluster:
        node = cluster.wait_ready()[0]
        seconds, size = measure.cpu_seconds(node.pid), measure.resident_bytes(node.pid, "VmRSS")
        work(node, count)
        return (measure.cpu_seconds(node.pid) - seconds,
                (measure.resident_bytes(node.pid, "VmHWM") - size) / 1e6)


def run() -> bool:
    _, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most, most))
    for work, count in (series, 50_000), (connections, 1000), (samples, 50_000_000):
        turns = [[*cost(work, count), *cost(work, 10 * count)] for _ in range(ROUNDS)]
        seconds, size, more_seconds, more_size = zip(*turns)
        print(f"{count:,} and {10 * count:,} {work.__name__}: "
              f"{median(seconds):.2f} and {median(more_seconds):.2f} CPU-s, "
              f"{median(size):.1f} and {median(more_size):.1f} MB")
        measure.show("growth in CPU time", measure.ratios(more_seconds, seconds), ".1f")
    return True
