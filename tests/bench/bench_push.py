"""one float64 series through `welford push`, against a loop that only reads the socket"""

import random
import socket
import subprocess
from array import array

import measure
from exact import Exact, assert_accurate
from harness import WELFORD, Cluster, Node

BLOCK = array("d", map(random.Random(1).gauss, [100] * 32768, [15] * 32768))
BLOCKS = 2000
SAMPLES = BLOCKS * len(BLOCK)
TARGET = 0.7


def read_loop_rate() -> float:
    with socket.create_server(("127.0.0.1", 0)) as listener, \
            socket.create_connection(listener.getsockname()) as sender:
        with listener.accept()[0] as receiver:
            loop = subprocess.Popen(
                [*measure.ON_RECEIVER_CORE, measure.PROGRAMS / "bench_read_loop"],
                stdin=receiver.fileno(), stdout=subprocess.PIPE)
        for _ in range(BLOCKS):
            sender.sendall(BLOCK)
    size, seconds = loop.communicate()[0].split()
    assert int(size) == 8 * SAMPLES
    return SAMPLES / float(seconds) / 1e6


def daemon_rate(node: Node) -> float:
    before = measure.cpu_seconds(node.pid)
    with subprocess.Popen([WELFORD, "push", "x", "-s", node.address, "--format", "f64"],
                          stdin=subprocess.PIPE, stdout=subprocess.DEVNULL) as push:
        assert push.stdin
        for _ in range(BLOCKS):
            push.stdin.write(BLOCK)
    assert push.returncode == 0
    node.query()  # its round is part of the cost
    return SAMPLES / (measure.cpu_seconds(node.pid) - before) / 1e6


def run() -> bool:
    with Cluster(interval=None, prefix=measure.ON_RECEIVER_CORE) as cluster:
        node = cluster.wait_ready()[0]
        with measure.on_sender_core():
            loop, daemon = measure.interleave(read_loop_rate, lambda: daemon_rate(node))
        assert_accurate(node.series("x"), Exact.of(BLOCK, weight=BLOCKS * (len(daemon) + 1)))
    ratios = measure.ratios(daemon, loop)
    measure.show("read loop, M samples a CPU-second", loop, ".0f")
    measure.show("welfordd, all threads, M samples a CPU-second", daemon, ".0f")
    return measure.verdict("native, one series / a loop that only reads", ratios, ".0%",
                           at_least=TARGET)
