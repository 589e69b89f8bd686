"""samples interleaved over many series through libwelford, against a loop that reads and updates"""

import socket
import subprocess
import tempfile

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
    with Cluster(interval=None, prefix=measure.ON_RECEIVER_CORE) as without, \
            tempfile.TemporaryDirectory(dir=BUILD) as folder, \
            Cluster(None, "--state-dir", folder, interval=None,
                    prefix=measure.ON_RECEIVER_CORE) as with_store:
        memory, disk = without.wait_ready()[0], with_store.wait_ready()[0]
        with measure.on_sender_core():
            loop, daemon, stored = measure.interleave(
                lambda: loop_rate(series), lambda: daemon_rate(memory, series),
                lambda: daemon_rate(disk, series), rounds=ROUNDS)
        for node in memory, disk:
            with Client(node) as client:
                counts = [found["count"] for found in client.query()]
            assert counts == [(ROUNDS + 1) * TURNS[series] * TURN // series] * series
    ratios = measure.ratios(daemon, loop)
    print(f"{series:,} series")
    measure.show("bare loop, M samples a CPU-second", loop, ".0f")
    measure.show("welfordd, all threads, M samples a CPU-second", daemon, ".0f")
    measure.show("with a state folder", stored, ".0f")
    measure.show("with a state folder / the bare loop", measure.ratios(stored, loop), ".0%")
    return measure.verdict(f"native, {series:,} series / a loop that reads and updates", ratios,
                           ".0%", at_least=TARGET)


def run() -> bool:
    return all([compare(series) for series in TURNS])
