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
ROUNDS = 21
TARGET, SKETCHES_TARGET = 0.7, 0.5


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
    with Cluster(None, *measure.NO_SKETCHES, interval=None,
                 prefix=measure.ON_RECEIVER_CORE) as without, \
            Cluster(interval=None, prefix=measure.ON_RECEIVER_CORE) as by_default:
        nodes = without.wait_ready()[0], by_default.wait_ready()[0]
        with measure.on_sender_core():
            loop, off, on = measure.interleave(read_loop_rate, lambda: daemon_rate(nodes[0]),
                                               lambda: daemon_rate(nodes[1]), rounds=ROUNDS)
        for node, covered in zip(nodes, (None, 1)):
            assert_accurate(node.series("x"), Exact.of(BLOCK, weight=BLOCKS * (len(on) + 1)))
            assert node.series("x")["quantiles_covered"] == covered
    measure.show("read loop, M samples a CPU-second", loop, ".0f")
    measure.show("welfordd, all threads, sketches off", off, ".0f")
    measure.show("welfordd, all threads, sketches on", on, ".0f")
    return all([measure.verdict("native, one series, sketches off / a loop that only reads",
                                measure.ratios(off, loop), ".0%", at_least=TARGET),
                measure.verdict("native, one series, sketches on / off", measure.ratios(on, off),
                                ".0%", at_least=SKETCHES_TARGET)])
