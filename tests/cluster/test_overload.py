"""One worker under each kind of overload, and a bystander that it must go on serving exactly.

Every wait has the harness's timeout, and every node a cap on its peak memory. With -s, the tests
print the peak and the bystander's waits.
"""

import resource
import socket
import statistics
import threading
import time
from array import array
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress

import pytest

import web
from asking import ask, status
from durable import NO_LEAK_CHECK, Pusher
from exact import assert_accurate
from harness import TIMEOUT_SECONDS, wait_until
from launching import SANITIZED
from wire import FRAME_MAX_BYTES, Client, frame, refused_count

MIB = 1 << 20
WIDTH = 20_000

heavy = pytest.mark.skipif(SANITIZED, reason="too slow under a sanitizer")


class Bystander:
    """A light client of the overloaded worker."""

    def __init__(self, cluster, client):
        self.cluster, self.node, self.client = cluster, cluster[1], client
        self.values, self.waits = [], []

    def push(self):
        self.values.append(1e9 + len(self.values) / 7)
        began = time.monotonic()
        self.client.push("light", self.values[-1:])
        self.waits.append(time.monotonic() - began)

    def is_served(self, pushes=10):
        for _ in range(pushes):
            self.push()
        assert_accurate(self.client.series("light"), self.values)
        return True


@pytest.fixture
def overload(start):
    """overload(cap_mib, *flags) starts two ranks, and returns a Bystander of the second."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    with ExitStack() as stack:
        def check(light, cap_mib):
            assert light.client.refused == 0
            assert_accurate(light.cluster[0].series("light"), light.values)
            peak_mib = max(node.memory_mib() for node in light.cluster)
            print(f"\npeak {peak_mib:.0f} MiB; {len(light.waits)} acknowledgements: median "
                  f"{statistics.median(light.waits) * 1e3:.1f} ms, "
                  f"longest {max(light.waits) * 1e3:.0f} ms")
            assert SANITIZED or peak_mib < cap_mib

        def begin(cap_mib, *flags):
            cluster = start(2, *flags, http=True, statsd=True, env=NO_LEAK_CHECK)
            light = Bystander(cluster, stack.enter_context(Client(cluster[1])))
            stack.callback(check, light, cap_mib)
            light.push()
            return light

        yield begin


@contextmanager
def in_loops(*actions):
    """Repeats each action on a thread of its own. Yields how often each has been done so far."""
    over, done = threading.Event(), [0] * len(actions)

    def repeat(i):
        while not over.is_set():
            actions[i]()
            done[i] += 1

    with ThreadPoolExecutor(len(actions)) as pool:
        loops = [pool.submit(repeat, i) for i in range(len(actions))]
        try:
            yield done
        finally:
            over.set()
            for loop in loops:
                loop.result()


def statsd_to(node):
    return socket.create_connection((node.host, node.statsd_port), TIMEOUT_SECONDS)


def finish(statsd):
    """The node closes too once it has read everything."""
    with statsd:
        statsd.shutdown(socket.SHUT_WR)
        assert statsd.recv(1) == b""


def send_until_blocked(connection, data):
    """Repeats `data` until nothing more is taken. Returns the bytes sent."""
    sent = 0
    connection.settimeout(0.3)
    with suppress(TimeoutError):
        while sent < 256 * MIB:
            sent += connection.send(data[sent % len(data):])
    connection.settimeout(TIMEOUT_SECONDS)
    assert sent < 256 * MIB, "the sender was never slowed"
    return sent


def wide_lines():
    return b"".join(b"wide:1|h|#i:%d,pad:%s\n" % (i, b"p" * 200) for i in range(WIDTH))


@heavy
def test_ten_thousand_connections(overload):
    light = overload(96)
    node = light.node
    wait_until(lambda: light.client.status().connections == 1, "the harness's probes to close")
    with ExitStack() as stack:
        clients = [stack.enter_context(Client(node, greet=False)) for _ in range(9999)]
        hello = frame(hello={"version": 1, "push": True})
        for client in clients:
            client.socket.sendall(hello)
        define = frame(define={"series": [{"name": b"many"}]})
        flush_and_ask = frame(flush={}) + frame(query={"pattern": b"light", "fresh": True})
        for i, client in enumerate(clients):
            client.expect("welcome")
            client.socket.sendall(define + frame(batch={"number": 1, "ids": [0], "values": [i]})
                                  + flush_and_ask)
            if i % 500 == 0:
                light.push()
        assert light.is_served() and light.client.status().connections == 10_000
        with Client(node, greet=False) as one_more:
            assert "10000" in one_more.expect_closing("CONNECTION_LIMIT")
        for client in clients:
            assert len(client.expect("answer").series) == 1
            assert client.acknowledged or client.expect("ack").batch == 1
    assert_accurate(light.client.series("many"), range(9999))
    wait_until(lambda: light.client.status().connections == 1, "the connections to close")


def test_clients_that_send_a_byte_a_second(overload):
    light = overload(48)
    node, line = light.node, b"slow:1|c\n"
    batch = frame(batch={"number": 1, "runs": [{"f64": [1] * 1000}]})
    post = b"POST /v1/push HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % len(line)
    with ExitStack() as stack:
        natives = [stack.enter_context(Client(node)) for _ in range(100)]
        statsds = [stack.enter_context(statsd_to(node)) for _ in range(100)]
        posts = [stack.enter_context(web.send(node, post)) for _ in range(100)]
        for client in natives:
            client.define("slow")
        slow = [(c.socket, batch) for c in natives] + [(c, line) for c in statsds + posts]
        for second in range(3):
            for connection, data in slow:
                connection.sendall(data[second:second + 1])
            time.sleep(1)
            assert light.is_served()
        for connection, data in slow:
            connection.sendall(data[3:])
        assert all(client.expect("ack").batch == 1 for client in natives)
        assert all(web.receive(connection).json["accepted"] == 1 for connection in posts)
        for connection in statsds:
            finish(connection)
    assert [series["count"] for series in light.client.query("slow")] == [100 * 1000, 200]
    assert not status(node).refused


@heavy
@pytest.mark.parametrize("at_once", [0, 4], ids=["after a pause", "at once"])
def test_clients_that_slow_down_after_a_large_frame(overload, at_once):
    """Room for a second such frame from each would be twice the bound on unfinished input."""
    light = overload(96)
    first, second = (frame(batch={"number": n, "runs": [{"f64": [1] * 500_000}]}) for n in (1, 2))
    with ExitStack() as stack:
        clients = [stack.enter_context(Client(light.node)) for _ in range(64)]
        for client in clients:
            client.define("slow")
            client.socket.sendall(first + second[:at_once])
            assert client.expect("ack").batch == 1
        for part in second[at_once:100], second[100:101]:
            for client in clients:
                client.socket.sendall(part)
            assert light.is_served()
        for client in reversed(clients):
            client.socket.sendall(second[101:])
            assert client.expect("ack").batch == 2
    assert light.client.series("slow")["count"] == 64 * 2 * 500_000
    assert not status(light.node).refused


@heavy
def test_clients_that_never_read(overload):
    light = overload(160)
    node, lines = light.node, wide_lines()
    assert web.push(node, lines).json["accepted"] == WIDTH
    assert light.is_served()
    with ExitStack() as stack:
        for _ in range(50):
            watcher = stack.enter_context(Client(node, push=False))
            watcher.socket.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
            watcher.send(query={"watch": True})
            stack.enter_context(
                web.send(node, b"GET /metrics/global HTTP/1.1\r\nHost: localhost\r\n\r\n"))
        asker = stack.enter_context(Client(node, push=False))
        send_until_blocked(asker.socket, frame(status={}) * 10_000)
        # Each epoch changes every series, so an answer that is still open keeps a whole copy.
        for _ in range(15):
            assert web.push(node, lines).json["accepted"] == WIDTH
            assert light.is_served(1)
    assert ask(node, "wide", merge=True).series[0].count == 16 * WIDTH


@heavy
@pytest.mark.parametrize("rounds", ["moving", "stuck"])
def test_a_flood_of_new_series(overload, rounds):
    light = overload(64, "--max-series", WIDTH)
    node, ids, waves = light.node, range(5000), 100
    assert light.is_served()
    lines = b"".join(b"new:1|c|#statsd:WAVE.%d\n" % i for i in ids)
    define = frame(define={"series": [{"id": i, "name": b"new.WAVE.%d" % i} for i in ids]})

    def over_statsd():
        statsd = statsd_to(node)
        for wave in range(waves):
            statsd.sendall(lines.replace(b"WAVE", b"%04d" % wave))
        finish(statsd)

    def natively():
        with Client(node) as client:
            for wave in range(waves):
                client.socket.sendall(define.replace(b"WAVE", b"%04d" % wave))
                client.batch(ids=ids, values=[1] * len(ids))
            client.flush()

    with ExitStack() as stack:
        if rounds == "stuck":
            stack.enter_context(light.cluster[0].stopped())
        pool = stack.enter_context(ThreadPoolExecutor())
        floods = [pool.submit(over_statsd), pool.submit(natively)]
        wait_until(lambda: light.push() or all(flood.done() for flood in floods), "the floods")
    for flood in floods:
        flood.result()
    # One node gets a third of the cap's last tenth, and the light client has a series.
    admitted = WIDTH * 9 // 10 + round(WIDTH / 30) - 1
    assert [series["count"] for series in light.client.query("new*")] == [1] * admitted
    assert refused_count(node, "SERIES_LIMIT") == 2 * waves * len(ids) - admitted


def test_a_flood_of_bad_lines(overload):
    light = overload(48)
    lines = 500 if SANITIZED else 10_000  # in as many bytes, to get past the sockets' buffers
    node, block = light.node, (b"x" * (20_000 // lines - 1) + b"\n") * lines + b"good:1|c\n"
    senders = [statsd_to(node) for _ in range(4)]
    for sender in senders:  # or there is much to wait for afterwards
        sender.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 65536)
    with in_loops(*(lambda s=sender: s.sendall(block) for sender in senders)) as blocks:
        wait_until(lambda: light.is_served(2) and min(blocks) > 50, "every sender to get through")
    for sender in senders:
        finish(sender)
    assert light.client.series("good")["count"] == sum(blocks)
    assert refused_count(node, "MALFORMED_LINE") == lines * sum(blocks)
    assert len(node.log.splitlines()) < 30


def test_an_unthrottled_push_beside_a_light_one(overload):
    light = overload(48)
    block = array("d", [3]).tobytes() * 100_000
    with Pusher(light.node.address, "heavy", "--format", "f64", block=lambda _: block,
                pause=0) as pusher:
        for _ in range(10):
            before = pusher.blocks
            wait_until(lambda: light.is_served() and pusher.blocks > before + 10, "both to go on")
        count = pusher.finish()["acknowledged"]
    series = light.client.series("heavy")
    assert (series["count"], series["mean"], series["m2"]) == (count, 3, 0)
    assert count == 100_000 * pusher.blocks


def test_unthrottled_statsd_does_not_go_before_a_light_sender(overload):
    light = overload(48)
    line = b"heavy:3:3|h\n"  # slow to parse, so that the socket never runs dry
    statsd, block, lines_read = statsd_to(light.node), line * 100_000, []
    with in_loops(lambda: statsd.sendall(block)) as sent:
        wait_until(lambda: sent[0] > 5, "the sender to get going")
        for _ in range(20):
            light.push()
            lines_read.append(light.client.status().scalar_samples / 2)
    finish(statsd)
    assert light.client.series("heavy")["count"] == 200_000 * sent[0]
    # Left to itself, libuv reads 8 MiB of a busy socket in each of the turns that a push takes.
    ahead = [(after - before) * len(line) for before, after in zip(lines_read, lines_read[1:])]
    assert sum(ahead) > 0 and statistics.quantiles(ahead)[0] < 6 * MIB


@heavy
def test_wide_queries_in_a_loop(overload):
    light = overload(128)
    node, lines = light.node, wide_lines()
    assert web.push(node, lines).json["accepted"] == WIDTH
    assert light.is_served()

    def whole(**query):
        assert len(ask(node, "wide", **query).series) == WIDTH

    def over_http(target, mark):
        assert web.request(node, "GET", target, validate=False).body.count(mark) >= WIDTH

    with in_loops(lambda: web.push(node, lines), whole, lambda: whole(window_ms=600_000),
                  lambda: whole(by=[b"i"]), lambda: over_http("/v1/query", b'"wide"'),
                  lambda: over_http("/metrics/global", b"ppp\"")) as done:
        wait_until(lambda: light.is_served(3) and min(done) >= 2, "two answers of each kind")
    assert {series["count"] for series in light.client.query("wide")} == {1 + done[0]}


def test_input_past_a_limit_is_refused_before_it_ends(overload):
    light = overload(48)
    node = light.node
    with Client(node) as client:
        client.socket.sendall((FRAME_MAX_BYTES + 1).to_bytes(4, "big"))
        assert "4 MiB" in client.expect_closing("FRAME_TOO_LARGE")
    head = b"POST /v1/push HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % (
        16 * MIB + 1)
    assert web.receive(web.send(node, head)).status == 413
    assert web.receive(web.send(node, b"GET / HTTP/1.1\r\nX: " + b"x" * 66_000)).status == 431

    statsd = statsd_to(node)
    statsd.sendall(b"x" * 66_000)
    wait_until(lambda: refused_count(node, "LINE_TOO_LONG") == 1, "the line to be refused")
    for _ in range(100):  # twice the cap, and all of it the same line
        statsd.sendall(b"x" * MIB)
    statsd.sendall(b"\nafter:1|c\n")
    finish(statsd)
    assert light.is_served() and light.client.series("after")["count"] == 1
    assert refused_count(node, "LINE_TOO_LONG") == 1
