"""samples interleaved over many series through libwelford, against a loop that reads and updates"""

import socket
import subprocess
import tempfile
from functools import partial
from typing import Any

import harness
import measure
from harness import BUILD, Cluster, Node
from wire import Client

PROGRAM = measure.PROGRAMS / "bench_scatter"
TURN = 1_000_000
TURNS = {1000: 150, 100_000: 120}  # by series; long enough for a round to fall inside
ROUNDS = 5
TARGET = 0.5


def loop_rate(series: int) -> float:
    with socket.create_server(("127.0.0.1", 0)) as listener, \
            socket.create_connection(listener.getsockname()) as sender:
        with listener.accept()[0] as receiver:
            loop = subprocess.Popen([*measure.ON_RECEIVER_CORE, PROGRAM, "fold", str(series)],
                                    stdin=receiver.fileno(), stdout=subprocess.PIPE)
        subprocess.run([PROGRAM, "send", str(series), str(TURNS[series])], stdout=sender.fileno(),
                       check=True)
    samples, seconds = loop.communicate()[0].split()
    assert int(samples) == TURNS[series] * TURN
    return int(samples) / float(seconds) / 1e6


def daemon_rate(node: Node, series: int) -> float:
    before = measure.cpu_seconds(node.pid)
    harness.run(PROGRAM, "push", series, TURNS[series], node.address)
    node.query("nothing")  # its round is part of the cost
    return TURNS[series] * TURN / (measure.cpu_seconds(node.pid) - before) / 1e6


def compare(series: int) -> bool:
    options: Any = {"interval": None, "prefix": measure.ON_RECEIVER_CORE}
    with Cluster(None, *measure.NO_SKETCHES, **options) as without, \
            tempfile.TemporaryDirectory(dir=BUILD) as folder, \
            Cluster(None, *measure.NO_SKETCHES, "--state-dir", folder, **options) as with_store, \
            Cluster(**options) as with_sketches:
        nodes = [cluster.wait_ready()[0] for cluster in (without, with_store, with_sketches)]
        with measure.on_sender_core():
            loop, daemon, stored, sketched = measure.interleave(
                lambda: loop_rate(series), *(partial(daemon_rate, node, series) for node in nodes),
                rounds=ROUNDS)
        for node in nodes:
            with Client(node) as client:
                counts = [found["count"] for found in client.query()]
            assert counts == [(ROUNDS + 1) * TURNS[series] * TURN // series] * series
    ratios = measure.ratios(daemon, loop)
    print(f"{series:,} series")
    measure.show("bare loop, M samples a CPU-second", loop, ".0f")
    measure.show("welfordd, all threads, M samples a CPU-second", daemon, ".0f")
    measure.show("with sketches", sketched, ".0f")
    measure.show("with a state folder", stored, ".0f")
    measure.show("with a state folder / the bare loop", measure.ratios(stored, loop), ".0%")
    return measure.verdict(f"native, {series:,} series, sketches off / a loop that updates",
                           ratios, ".0%", at_least=TARGET)


def run() -> bool:
    return all([compare(series) for series in TURNS])
