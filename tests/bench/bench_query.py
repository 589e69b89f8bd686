"""a query for one series, by its tags, among a million of one name, against a TCP echo"""

import random
import socket
import subprocess
import tempfile

import measure
from harness import Cluster, Node
from series import NAME, Pusher, wire_tags
from wire import Client, frame

PROGRAM = measure.PROGRAMS / "bench_ping"
SERIES = 1_000_000
QUERIES = 5000
TARGET = 2
REPLY_WITH_A_SERIES_BYTES = 90  # one without has under 50


def microseconds(connection: socket.socket, queries: str) -> tuple[float, int]:
    connection.setblocking(True)
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    seconds, shortest = subprocess.check_output([PROGRAM, queries],
                                                stdin=connection.fileno()).split()
    return float(seconds) * 1e6, int(shortest)


def echo(queries: str) -> float:
    with socket.create_server(("127.0.0.1", 0)) as listener, \
            socket.create_connection(listener.getsockname()) as asker:
        with listener.accept()[0] as server:
            process = subprocess.Popen([*measure.ON_RECEIVER_CORE, PROGRAM], stdin=server.fileno())
        result, _ = microseconds(asker, queries)
    assert process.wait() == 0
    return result


def query(node: Node, queries: str) -> float:
    with Client(node, push=False) as client:
        result, shortest = microseconds(client.socket, queries)
    assert shortest >= REPLY_WITH_A_SERIES_BYTES
    return result


def request(number: int) -> bytes:
    return frame(query={"pattern": NAME.encode(), "tags": wire_tags(number)})


def run() -> bool:
    with Cluster(None, "--max-series", 2 * SERIES, interval=None,
                 prefix=measure.ON_RECEIVER_CORE) as cluster, \
            tempfile.NamedTemporaryFile() as queries:
        node = cluster.wait_ready()[0]
        with Pusher(node, range(SERIES)) as pusher:
            pusher.push_all()
            assert pusher.total_count() == SERIES
        queries.write(b"".join(map(request, random.Random(1).sample(range(SERIES), QUERIES))))
        queries.flush()
        with measure.on_sender_core():
            echoes, answers = measure.interleave(lambda: echo(queries.name),
                                                 lambda: query(node, queries.name))
    ratios = measure.ratios(answers, echoes)
    measure.show("a TCP echo, µs", echoes, ".1f")
    measure.show("a query, µs", answers, ".1f")
    return measure.verdict("a query among a million / a TCP echo", ratios, ".2f", at_most=TARGET)
