"""StatsD lines over one TCP connection, against netdata and a loop that only reads the socket"""

import random
import socket
import subprocess
from typing import Any

import measure
from harness import Cluster, Node
from netdata import Netdata, netdata

BLOCK_LINES = 1_000_000
ROUNDS = 5

# By series: blocks a turn, then the targets with sketches off: against netdata and the read loop.
CASES = {1000: (50, 6, 0.24), 100_000: (25, 8, 0.10)}
SKETCHES_TARGET = 8  # against netdata, which keeps percentiles too


def make_block(series: int) -> bytes:
    """Lines of about 40 bytes, with every series equally often, in random order."""
    draw = random.Random(series)
    lines = [f"svc.api.endpoint_{i % series}.latency:{draw.uniform(0, 1000):.3f}|ms\n"
             for i in range(BLOCK_LINES)]
    draw.shuffle(lines)
    return "".join(lines).encode()


def send(sender: socket.socket, block: bytes, blocks: int) -> None:
    """Returns once the receiver has read it all and closed."""
    with sender:
        for _ in range(blocks):
            sender.sendall(block)
        sender.shutdown(socket.SHUT_WR)
        assert sender.recv(1) == b""


def read_loop_rate(block: bytes, blocks: int) -> float:
    with socket.create_server(("127.0.0.1", 0)) as listener:
        sender = socket.create_connection(listener.getsockname())
        with listener.accept()[0] as receiver:
            loop = subprocess.Popen(
                [*measure.ON_RECEIVER_CORE, measure.PROGRAMS / "bench_read_loop"],
                stdin=receiver.fileno(), stdout=subprocess.PIPE)
    send(sender, block, blocks)
    size, seconds = loop.communicate()[0].split()
    assert int(size) == blocks * len(block)
    return blocks * BLOCK_LINES / float(seconds) / 1e6


def daemon_rate(node: Node, block: bytes, blocks: int) -> float:
    before = measure.cpu_seconds(node.pid)
    send(socket.create_connection((node.host, node.statsd_port)), block, blocks)
    node.query("nothing")  # its round is part of the cost
    return blocks * BLOCK_LINES / (measure.cpu_seconds(node.pid) - before) / 1e6


def netdata_rate(peer: Netdata, block: bytes) -> float:
    """Keeps it busy until shortly before its next flush, which is part of the cost."""
    before, sent_before = measure.cpu_seconds(peer.pid), peer.sent
    with socket.create_connection(peer.address) as sender:
        while peer.sent == sent_before or peer.seconds_to_flush() > 3:
            sender.sendall(block)
            peer.sent += BLOCK_LINES
        peer.wait_quiet()
    peer.wait_flushed()
    return (peer.sent - sent_before) / (measure.cpu_seconds(peer.pid) - before) / 1e6


def compare(series: int) -> bool:
    blocks, peer_target, loop_target = CASES[series]
    block = make_block(series)
    options: Any = {"interval": None, "statsd": True, "prefix": measure.ON_RECEIVER_CORE}
    with Cluster(None, *measure.NO_SKETCHES, **options) as without, \
            Cluster(**options) as by_default, netdata(measure.ON_RECEIVER_CORE) as peer:
        nodes = without.wait_ready()[0], by_default.wait_ready()[0]
        with measure.on_sender_core():
            loop, off, on, peers = measure.interleave(
                lambda: read_loop_rate(block, blocks // 2),
                lambda: daemon_rate(nodes[0], block, blocks),
                lambda: daemon_rate(nodes[1], block, blocks),
                lambda: netdata_rate(peer, block), rounds=ROUNDS)
        for node, covered in zip(nodes, (None, 1)):
            assert [(each["count"], each["quantiles_covered"]) for each in node.query()["series"]] \
                == [((ROUNDS + 1) * blocks * BLOCK_LINES // series, covered)] * series
        assert peer.count_samples() == peer.sent
    print(f"{series:,} series, in M samples a CPU-second")
    measure.show("read loop", loop, ".0f")
    measure.show("netdata", peers, ".2f")
    measure.show("welfordd, all threads, sketches off", off, ".1f")
    measure.show("welfordd, all threads, sketches on", on, ".1f")
    work = f"StatsD, {series:,} series, sketches"
    return all([measure.verdict(f"{work} on / netdata", measure.ratios(on, peers), ".1f",
                                at_least=SKETCHES_TARGET),
                measure.verdict(f"{work} off / netdata", measure.ratios(off, peers), ".1f",
                                at_least=peer_target),
                measure.verdict(f"{work} off / a loop that only reads", measure.ratios(off, loop),
                                ".1%", at_least=loop_target)])


def run() -> bool:
    return all([compare(series) for series in CASES])
