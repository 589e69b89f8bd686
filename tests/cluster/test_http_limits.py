"""HTTP requests that are slow, large or abandoned, and nodes that are stale, full or draining."""

import http.client
import itertools
import select
import socket
import struct
from contextlib import ExitStack, suppress

import pytest

from durable import NO_LEAK_CHECK, small_disk
from harness import TIMEOUT_SECONDS, wait_until, welford
from launching import UNDER_TSAN
from web import get, push, receive, request, send
from wire import Client, refused_count

MIB = 1 << 20
WIDTH = 20_000


def post_head(size):
    return b"POST /v1/push HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n\r\n" % size


def has_input(connection):
    return bool(select.select([connection], [], [], 0)[0])


def wait_connections(node, count):
    wait_until(lambda: node.status()["connections"] == count + 1, f"{count} connections")


def fill(node):
    """Enough that an answer cannot wait in the kernel's buffers."""
    for first in range(0, WIDTH, 5000):
        lines = (f"wide:{i}|h|#i:{i},pad:{'p' * 500}\n" for i in range(first, first + 5000))
        assert push(node, "".join(lines)).json["accepted"] == 5000
    get(node, "/v1/query", fresh=1, limit=0)


def stalled_reader(node, target, version=b"1.1"):
    connection = socket.socket()
    connection.settimeout(TIMEOUT_SECONDS)
    # Or the kernel would buffer megabytes for each.
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 1400)
    connection.connect((node.host, node.http_port))
    connection.sendall(b"GET %s HTTP/%s\r\nHost: localhost\r\n\r\n" % (target, version))
    wait_until(lambda: has_input(connection))
    return connection


@pytest.fixture
def node(start):
    return start(None, "--threads", 1, http=True)[0]  # the bounds are a worker's


def test_a_body_counts_whole_or_not_at_all(node):
    line = b"x:1|h|#p:" + b"p" * 1014 + b"\n"
    full = line * (16 * MIB // len(line))
    assert push(node, full).json["accepted"] == 16384
    assert push(node, full + b"\n").error == (413, "frame_too_large")
    assert request(node, "POST", "/v1/push", iter([full, b"\n"])).status == 413
    assert receive(send(node, post_head(1 << 40))).status == 413
    send(node, post_head(len(full)) + line * 100).close()
    wait_until(lambda: refused_count(node, "BAD_REQUEST") == 1)
    assert node.status()["refused"]["frame_too_large"] == 3
    assert node.series("x")["count"] == 16384
    wait_connections(node, 0)


def test_bodies_are_bounded_together(node):
    with ExitStack() as stack:
        for _ in range(4):
            stack.enter_context(send(node, post_head(16 * MIB) + b"\n" * (16 * MIB - 1)))
        wait_until(lambda: push(node, "\n" * 10).status == 503)
        assert push(node, "x:1|h\n").error == (503, "overloaded")
    wait_until(lambda: push(node, "x:1|h\n").status == 200)
    assert node.series("x")["count"] == 1


def test_what_is_not_a_request_is_counted(node):
    assert receive(send(node, b"GET / HTTP/1.1\r\nX: " + b"x" * 100_000)).status == 431
    wait_until(lambda: refused_count(node, "BAD_REQUEST") == 1)
    send(node, b"").close()
    assert welford("status", "-s", f"127.0.0.1:{node.http_port}", "--timeout", "1s",
                   status=None).returncode != 0
    wait_until(lambda: refused_count(node, "WRONG_PROTOCOL") >= 1)
    wait_connections(node, 0)


@pytest.mark.parametrize("headers, status", [
    (b"gzip", 501), (b"gzip, chunked", 501), (b"identity\r\nContent-Length: 16", 501),
    (b"chunked\r\nTransfer-Encoding: gzip", 400),
], ids=["gzip", "a list", "identity", "two headers"])
def test_a_transfer_encoding_that_is_not_understood_gets_an_answer(node, headers, status):
    head = b"POST /v1/push HTTP/1.1\r\nHost: localhost\r\nTransfer-Encoding: %s\r\n\r\n"
    chunks = b"6\r\nx:1|h\n\r\n0\r\n\r\n"
    assert receive(send(node, head % headers + chunks)).status == status
    assert wait_until(lambda: node.status()["refused"]) == {"bad_request": 1}
    assert receive(send(node, head % b"Chunked" + chunks)).status == 200
    assert node.series("x")["count"] == 1
    wait_connections(node, 0)


def test_status_shows_a_sender_with_the_wrong_path_and_no_browser(node):
    for method in "GET", "HEAD":
        assert request(node, method, "/favicon.ico").status == 404
    assert node.status()["refused"] == {}
    assert request(node, "PUT", "/metrics/job/a", b"x 1\n").status == 404
    assert "/v1/push" in request(node, "POST", "/v1/psuh", b"x:1|h").message
    status = node.status()
    assert status["refused"] == {"not_found": 2}
    assert "/v1/psuh" in status["refused_messages"]["not_found"]
    assert "from 127.0.0.1" in status["refused_messages"]["not_found"]


@pytest.mark.parametrize("data, resets, reason", [
    (b"GET /healthz HTTP/1.1\r\nHost: localhost\r\n\r\n", True, "bad_request"),
    (post_head(6) + b"x:1|h\n", True, "bad_request"),
    (b"x:1|h", False, "wrong_protocol"),
], ids=["get", "post", "statsd"])
def test_a_request_that_is_reset_unread_is_not_taken_for_another_protocol(node, data, resets,
                                                                          reason):
    with node.stopped(), send(node, data) as connection:
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", resets, 0))
    assert wait_until(lambda: node.status()["refused"]) == {reason: 1}
    wait_connections(node, 0)


def test_the_connection_limit_covers_http_and_slow_requests_end(start):
    node = start(None, "--max-connections", 4, http=True)[0]
    wait_connections(node, 0)
    with Client(node) as client, send(node, b"") as silent, \
            send(node, b"GET / HTTP/1.1\r\nX: ") as dribbling, send(node, b"GET /he") as partial:
        wait_until(lambda: client.status().connections == 4)
        assert get(node, "/v1/status").error == (503, "connection_limit")

        def dribble():
            with suppress(OSError):
                dribbling.send(b"x")
            client.push("x", [1])
            return client.status().connections == 1

        wait_until(dribble)
        assert silent.recv(1) == partial.recv(1) == b""
    assert node.status()["refused"] == {"connection_limit": 1, "timed_out": 1, "wrong_protocol": 1}


def test_a_stale_node_is_healthy_and_still_answers(start):
    cluster = start(2, http=True)
    assert get(cluster[1], "/healthz").json == {"healthy": True}
    with cluster[0].stopped():
        assert push(cluster[1], "x:1|c").status == 200
        for path in "/v1/query", "/metrics/global":
            assert get(cluster[1], path, fresh=1, timeout="50ms").error == (504, "timed_out")
        wait_until(lambda: get(cluster[1], "/v1/query").json["stale"])
        assert get(cluster[1], "/healthz").json == {"healthy": True}
        assert b"\nwelford_stale 1\n" in get(cluster[1], "/metrics").body
        send(cluster[1], b"GET /v1/query?fresh HTTP/1.1\r\nHost: localhost\r\n\r\n").close()
    wait_until(lambda: not get(cluster[1], "/v1/query").json["stale"])
    wait_connections(cluster[1], 0)


def test_a_push_is_answered_only_once_it_is_on_disk(site):
    body = b"".join(b"x.%d:1|h\n" % i for i in range(WIDTH))
    with small_disk(site.state / "ash", "32m") as disk:
        site.options |= {"prefix": disk.prefix, "env": NO_LEAK_CHECK, "http": True}
        cluster = site.start("ash")
        disk.fill()
        waiting = send(cluster[0], post_head(len(body)) + body)
        wait_until(lambda: "cannot commit" in get(cluster[0], "/healthz").body.decode())
        assert "nothing was counted" in push(cluster[0], "x.0:1|h").message
        assert not has_input(waiting)
        disk.free()
        assert receive(waiting).json["accepted"] == WIDTH
        cluster.kill()
        cluster = site.start("ash")
        assert [s["count"] for s in cluster[0].query()["series"]] == [1] * WIDTH
        cluster.drain()


def test_an_answer_that_breaks_off_does_not_look_complete(node):
    fill(node)
    with ExitStack() as stack:
        chunked, scrape, plain = (stalled_reader(node, b"/v1/query"),
                                  stalled_reader(node, b"/metrics/global"),
                                  stalled_reader(node, b"/metrics/global", b"1.0"))
        for _ in range(10):  # more epochs than a worker keeps for readers
            node.push("x", [1])
            node.query("x")
            stack.enter_context(stalled_reader(node, b"/v1/query"))
        for connection in chunked, scrape:
            with pytest.raises(http.client.IncompleteRead):
                receive(connection)
        assert receive(plain).body.splitlines()[-1].startswith(b"The answer broke off: ")
    wait_connections(node, 0)


@pytest.fixture
def still_node(start):
    """Full, and with epochs only when asked for, as they would end the oldest answers."""
    node = start(None, "--threads", 1, http=True, interval="1m")[0]
    fill(node)
    return node


def test_an_answer_that_is_taken_back_counts_though_nobody_reads_it(still_node):
    node = still_node
    with ExitStack() as stack:
        native = stack.enter_context(Client(node, push=False))
        native.send(query={})
        wait_until(lambda: has_input(native.socket))
        for target in b"/v1/query", b"/metrics/global":
            stack.enter_context(stalled_reader(node, target))
        for _ in range(9):  # which ends the first three
            node.push("x", [1])
            get(node, "/v1/query", pattern="x", fresh=1)
            stack.enter_context(stalled_reader(node, b"/v1/query"))
        wait_until(lambda: refused_count(node, "OVERLOADED") == 3)


def stall_until(stack, node, words, *targets):
    for target in itertools.islice(itertools.cycle(targets), 400):
        stack.enter_context(stalled_reader(node, target))
        if refused_count(node, "OVERLOADED"):
            break
    assert words in str(node.status()["refused_messages"])


@pytest.mark.skipif(UNDER_TSAN, reason="answers expire before 256 MiB of groups are made")
def test_groups_have_a_bound_of_their_own_which_cuts_nobody(still_node):
    target = b"/v1/query?by=i,pad"  # over 10 MB of groups
    with ExitStack() as stack:
        first = stack.enter_context(stalled_reader(still_node, target))
        stall_until(stack, still_node, "the groups of open answers", target)
        assert len(receive(first).json["series"]) == WIDTH


@pytest.mark.skipif(UNDER_TSAN, reason="answers expire before 128 MiB of them are made")
def test_readers_that_stall_are_bounded_and_hold_up_nobody(still_node):
    node = still_node
    with ExitStack() as stack:
        stall_until(stack, node, "unread HTTP answers", b"/metrics/global", b"/v1/query")
        assert push(node, "x:1|h").status == 200
        scraped = get(node, "/metrics/global", pattern="wide", stat="mean").body.splitlines()
        assert sum(int(line.split()[1]) for line in scraped[-WIDTH:]) == sum(range(WIDTH))
    wait_connections(node, 0)


def test_a_drain_ends_every_request_and_keeps_what_it_accepted(site):
    cluster = site.start("ash", http=True)
    node = cluster[0]
    fill(node)
    body = b"x:1|h\nbad\n" * (16 * MIB // 10)
    with send(node, b""), send(node, post_head(100) + b"x:1|h\n"), \
            stalled_reader(node, b"/metrics/global"):
        pushing = send(node, post_head(len(body)) + body)
        wait_until(lambda: refused_count(node, "MALFORMED_LINE"))
        cluster.drain(through=node)
        answer = receive(pushing).json
    assert answer["accepted"] + answer["refused"] == body.count(b"\n")
    assert site.start("ash")[0].series("x")["count"] == answer["accepted"]
