"""InfluxDB's lines over HTTP, against VictoriaMetrics"""

import itertools
import random
import time
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from typing import Callable

import measure
from harness import Cluster
from victoria import WEB_PORT, victoria

BLOCK_SAMPLES = 1_000_000
BATCH_LINES = 5000  # the size that InfluxDB's manual advises
AGE_US = 5_000_000  # Telegraf sends every 10 s what it has gathered meanwhile
CONNECTIONS = 4  # each waits for its answers, so it takes several to keep a receiver busy
ROUNDS = 5
BLOCKS, PEER_BLOCKS = 40, 8  # a turn takes each some seconds, so its last flush weighs little
TARGET = 5

# A timestamp is these microseconds, which are filled in for each request, and three more digits.
MICROSECONDS = b"@" * 16
FIELDS = ("latency", "latency_max", "queue_time", "load", "error_rate",
          "requests", "errors", "bytes_in", "bytes_out", "connections")


def make_batches(series: int, fields: int) -> list[bytes]:
    """Every series once in each pass, in random order. Half of ten fields are integers."""
    draw = random.Random(series)
    endpoints = [*range(series // fields)]
    lines = []
    for number in range(BLOCK_SAMPLES // series):
        draw.shuffle(endpoints)
        for endpoint in endpoints:
            values = ",".join(f"{field}={draw.uniform(0, 1000):.3f}" if place < 5 else
                              f"{field}={draw.randrange(1_000_000)}i"
                              for place, field in enumerate(FIELDS[:fields]))
            lines.append(f"api,endpoint=e{endpoint},host=web-01 {values} "
                         f"{MICROSECONDS.decode()}{number:03}\n")
    return ["".join(lines[at:at + BATCH_LINES]).encode()
            for at in range(0, len(lines), BATCH_LINES)]


def send(port: int, batches: list[bytes]) -> None:
    connection = HTTPConnection("127.0.0.1", port)
    for batch in batches:
        dated = batch.replace(MICROSECONDS, b"%d" % (time.time_ns() // 1000 - AGE_US))
        connection.request("POST", "/write?db=telegraf", dated)
        reply = connection.getresponse()
        assert (reply.status, reply.read()) == (204, b"")
    connection.close()


def rate(pid: int, port: int, batches: list[bytes], blocks: int,
         finish: Callable[[], object]) -> float:
    """`finish` waits for the receiver's flush or round, which is part of the cost."""
    before = measure.cpu_seconds(pid)
    shares = [(batches * blocks)[first::CONNECTIONS] for first in range(CONNECTIONS)]
    with ThreadPoolExecutor(CONNECTIONS) as pool:
        list(pool.map(send, [port] * CONNECTIONS, shares))
    finish()
    return blocks * BLOCK_SAMPLES / (measure.cpu_seconds(pid) - before) / 1e6


def compare(series: int, fields: int) -> bool:
    batches = make_batches(series, fields)
    stored = itertools.count(PEER_BLOCKS * BLOCK_SAMPLES, PEER_BLOCKS * BLOCK_SAMPLES)
    with Cluster(interval=None, http=True, prefix=measure.ON_RECEIVER_CORE) as cluster, \
            victoria(measure.ON_RECEIVER_CORE) as peer:
        node = cluster.wait_ready()[0]
        with measure.on_sender_core():
            own, peers = measure.interleave(
                lambda: rate(node.pid, node.http_port, batches, BLOCKS,
                             lambda: node.query("nothing")),
                lambda: rate(peer.pid, WEB_PORT, batches, PEER_BLOCKS,
                             lambda: peer.wait_stored(next(stored))), rounds=ROUNDS)
        assert [(each["count"], each["quantiles_covered"]) for each in node.query()["series"]] \
            == [((ROUNDS + 1) * BLOCKS * BLOCK_SAMPLES // series, 1)] * series
    work = f"{series:,} series, {fields} field{'s' * (fields > 1)} a line"
    print(f"{work}, in M samples a CPU-second")
    measure.show("VictoriaMetrics", peers, ".2f")
    measure.show("welfordd, all threads", own, ".1f")
    return measure.verdict(f"InfluxDB's lines, {work} / VictoriaMetrics",
                           measure.ratios(own, peers), ".1f", at_least=TARGET)


def run() -> bool:
    return all([compare(series, fields) for series in (1000, 100_000) for fields in (1, 10)])
