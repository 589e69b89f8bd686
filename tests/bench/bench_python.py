"""pushes from Python, until they are acknowledged"""

import importlib
import sys
import time
from typing import Callable

import numpy

import measure
import package
from harness import Cluster

TABLE = numpy.random.default_rng(1).normal(100, 15, (256, 512))
TABLES = 100
NUMBERS = 50_000


def run() -> bool:
    sys.path.insert(0, str(package.PATH))
    welford = importlib.import_module("welford")
    with Cluster(prefix=measure.ON_RECEIVER_CORE) as cluster, measure.on_sender_core(), \
            welford.Client(cluster.wait_ready()[0].address, block=None) as client:
        def seconds(times: int, push: Callable[[], None]) -> float:
            start = time.perf_counter()
            for _ in range(times):
                push()
            client.flush()
            return (time.perf_counter() - start) / times

        def push_each_column() -> None:
            for index, column in enumerate(TABLE.T):
                client.push("loop", column, {"column": index})

        number, table, loop = measure.interleave(
            lambda: 1e6 * seconds(NUMBERS, lambda: client.push("number", 0.5, {"job": "a"})),
            lambda: TABLE.size / 1e6 / seconds(TABLES, lambda: client.push("table", TABLE, axis=0)),
            lambda: TABLE.size / 1e6 / seconds(TABLES // 10, push_each_column))
        counted = sum(series.count for series in client.query(fresh=True))
        assert counted == (len(number) + 1) * (NUMBERS + (TABLES + TABLES // 10) * TABLE.size)
    measure.show("a number with a tag, microseconds", number, ".1f")
    measure.show("a table along an axis, M samples/s", table, ".0f")
    measure.show("a push for each column, M samples/s", loop, ".0f")
    measure.show("along an axis / for each column", measure.ratios(table, loop), ".1f")
    return True
