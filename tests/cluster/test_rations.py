"""The bounds on what a worker keeps for its connections."""

import resource
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from threading import Barrier

import pytest

from harness import wait_until
from wire import Client, frame, refused_count

VALUES = 500_000  # nearly the largest frame
SENDERS = 48  # whose frames together pass 128 MiB


@pytest.fixture(scope="module")
def large_frame():
    return memoryview(frame(batch={"number": 1, "runs": [{"f64": [1] * VALUES}]}))


def test_senders_past_the_bound_are_slowed_and_lose_nothing(start, large_frame):
    node = start()[0]
    all_began = Barrier(SENDERS)

    def push(_):
        with Client(node) as client:
            client.define("x")
            client.socket.sendall(large_frame[:2_500_000])
            all_began.wait()
            client.socket.sendall(large_frame[2_500_000:])
            assert client.expect("ack").batch == 1

    with ThreadPoolExecutor(SENDERS) as pool:
        list(pool.map(push, range(SENDERS)))
    assert node.series("x")["count"] == SENDERS * VALUES
    assert node.status()["refused"] == {}


def test_only_senders_that_stall_past_the_bound_are_refused(start, large_frame):
    node = start()[0]
    with ExitStack() as stack, ThreadPoolExecutor(SENDERS) as pool:
        for _ in range(SENDERS):
            pool.submit(stack.enter_context(Client(node)).socket.sendall, large_frame[:-1])
        node.push("light", [1])
        wait_until(lambda: refused_count(node, "OVERLOADED"), "a stalled sender to be refused")
        with Client(node) as client:
            client.define("x")
            client.socket.sendall(large_frame)
            assert client.expect("ack").batch == 1
    assert [series["count"] for series in node.query()["series"]] == [1, VALUES]


def test_readers_that_never_read_are_closed_past_the_bound(start):
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    node = start(interval="1h")[0]
    ids = range(600)
    with Client(node) as writer, ExitStack() as stack:
        for i in ids:
            writer.define("x", {"i": f"{i:04000}"})
        writer.batch(ids=ids, values=[1] * len(ids))
        writer.flush()
        assert len(writer.query()) == len(ids)
        for _ in range(900):
            reader = stack.enter_context(socket.socket())
            reader.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 1024)
            reader.setsockopt(socket.IPPROTO_TCP, socket.TCP_MAXSEG, 256)  # for a small send buffer
            reader.connect((node.host, node.port))
            reader.sendall(frame(hello={"version": 1}) + frame(query={}))
        wait_until(lambda: refused_count(node, "OVERLOADED"), "a reader to be closed")
        assert len(writer.query(fresh=False)) == len(ids)


def test_silent_connections_do_not_lock_others_out(start):
    node = start(None, "--max-connections", 3)[0]
    with ExitStack() as stack:
        talker = stack.enter_context(Client(node))
        wait_until(lambda: talker.status().connections == 1, "the harness's probes to close")
        silent = [stack.enter_context(Client(node, greet=False)) for _ in range(2)]
        assert "sent nothing" in silent[0].expect_closing("CONNECTION_LIMIT")
        wait_until(node.serves, "room for a connection")
        assert talker.status().node


def test_a_frame_cut_short_is_counted(start):
    node = start()[0]
    with Client(node) as client:
        client.socket.sendall(frame(status={})[:-1])
        client.socket.shutdown(socket.SHUT_WR)
        assert "into a frame" in client.expect_closing("MALFORMED_FRAME")
    assert refused_count(node, "MALFORMED_FRAME") == 1
