"""StatsD over real sockets. What each line means is in tests/unit/statsd."""

import signal
import socket
import struct
import urllib.error
import urllib.request
from pathlib import Path
from types import SimpleNamespace

import pytest

from exact import Exact, assert_accurate
from harness import WELFORDD, environment, run, wait_until, welford


@pytest.fixture(scope="module")
def cluster(start_shared):
    return start_shared(3, "--threads", 2, statsd=True)


def connect(node):
    return socket.create_connection((node.host, node.statsd_port), timeout=60)


def finish(connection):
    """Closes in order. The node closes too once it has read everything."""
    with connection:
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1) == b""


def udp_to(node):
    sender = socket.socket(socket.AF_INET, socket.SOCK_DGRAM)
    sender.connect((node.host, node.statsd_port))
    return sender


def wait_for_count(node, name, count):
    wait_until(lambda: [s["count"] for s in node.query(name)["series"]] == [count],
               f"{count} samples of {name}")


def refused(node, reason):
    return node.status()["refused"].get(reason, 0)


def test_tcp_udp_and_the_native_protocol_feed_one_series(cluster, name):
    cluster[0].statsd(f"{name}:1|ms|#a:b\n{name},a=b:2|h")
    with udp_to(cluster[1]) as sender:
        sender.send(f"{name};a=b:3|d|@0.5".encode())
        sender.send(b"")
        sender.send(f"{name}:4|ms|#a:b\n".encode() + b"\n" * 65000 + f"{name},a=b:5|ms".encode())
    cluster[2].push(name, [6], "-t", "a=b")
    wait_for_count(cluster[0], name, 7)
    assert_accurate(cluster[2].series(name), [1, 2, 3, 3, 4, 5, 6])


def test_a_long_stream_is_exact(cluster, name):
    values = [1.7e12 + i % 3 for i in range(3000)]
    cluster[1].statsd("".join(f"{name}:{value}|ms\n" for value in values) * 100)
    assert_accurate(cluster[0].series(name), Exact.of(values, weight=100))


def test_a_gauge_changes_the_reading_from_any_connection_of_its_node(cluster, name):
    node = cluster[0]
    connections = [connect(node) for _ in range(4)]  # they spread over the workers
    for connection, value in zip(connections, ["7", "+1", "-3", "+10"]):
        connection.sendall(f"{name}:{value}|g\n".encode())
        finish(connection)
    with udp_to(node) as sender:
        sender.send(f"{name}:+1|g".encode())
    cluster[1].statsd(f"{name}:+2|g")
    wait_for_count(node, name, 6)
    assert_accurate(node.series(name), [7, 8, 5, 15, 16, 2])


def test_signed_gauges_can_be_absolute(start):
    node = start(None, "--statsd-signed-gauges", "absolute", statsd=True)[0]
    node.statsd("g:7|g\ng:-5|g\n")
    assert_accurate(node.series("g"), [7, -5])


def test_status_shows_the_latest_bad_lines_escaped_with_their_sender(cluster, name):
    node = cluster[2]
    connection = connect(node)
    sender = "%s:%d" % connection.getsockname()
    connection.sendall(b"old:1\n" * 20 + b"\x1b[2J\xff:1|ms\n_sc|db|0\n" + b"x" * 300000 +
                       f"\n{name}:1|ms\n".encode())
    finish(connection)
    assert node.series(name)["count"] == 1
    status = node.status()
    assert status["refused"] == {"malformed_line": 20, "bad_key": 1, "unsupported": 1,
                                 "line_too_long": 1}
    assert status["statsd"]["address"] == f"{node.host}:{node.statsd_port}"
    lines = status["statsd"]["bad_lines"]
    assert [bad["line"] for bad in lines[:-1]] == ["old:1"] * 5 + [r"\x1b[2J\xff:1|ms", "_sc|db|0"]
    assert [bad["reason"] for bad in lines[-2:]] == ["unsupported", "line_too_long"]
    assert {bad["sender"] for bad in lines} == {sender}
    table = node.welford("status").stdout
    assert f"  _sc|db|0\n    from {sender}: events and service checks are not" in table
    assert r"\x1b[2J\xff:1|ms" in table and "\x1b" not in table + node.log


def test_a_line_cut_short_by_a_reset_is_refused(cluster, name):
    node = cluster[1]
    with connect(node) as connection:
        connection.sendall(f"{name}:1|ms\n{name}:2|ms".encode())
        wait_for_count(node, name, 1)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    wait_until(lambda: refused(node, "line_cut_short") == 1)
    assert node.status()["statsd"]["bad_lines"][-1]["line"] == f"{name}:2|ms"
    assert node.series(name)["count"] == 1


def test_other_protocols_are_told_what_the_port_speaks(cluster, name):
    node = cluster[0]
    address = f"{node.host}:{node.statsd_port}"
    for command in (["status"], ["push", name, 1]):
        assert "speaks StatsD, not Welford's native" in \
            welford(*command, "-s", address, status=1).stderr
    with pytest.raises(urllib.error.HTTPError) as caught:
        urllib.request.build_opener(urllib.request.ProxyHandler({})).open(f"http://{address}/")
    assert (caught.value.code, caught.value.read()) == (400, b"this port speaks StatsD, not HTTP\n")
    assert node.status()["refused"] == {"wrong_protocol": 3}


def test_every_datagram_is_counted_or_shown_as_dropped(start):
    node = start(statsd=True)[0]
    sent = 400  # more than any buffer that the node asks for
    with udp_to(node) as sender, node.stopped():
        for _ in range(sent):
            sender.send(b"t:1|ms|c:" + b"c" * 60000)
    status = node.status()
    dropped = status["statsd"]["dropped_datagrams"]
    assert 0 < dropped == status["refused"]["datagram_dropped"]
    assert f"{dropped} datagrams dropped by the kernel" in node.welford("status").stdout
    wait_for_count(node, "t", sent - dropped)


def deaf_to(port, folder):
    """A prefix for ranks that are to accept and read on that port only when they drain."""
    library = folder / "deaf_port.so"
    run("cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("deaf_port.c"))
    return ["env", f"LD_PRELOAD={library}", f"DEAF_PORT={port}",
            f"ASAN_OPTIONS={environment().get('ASAN_OPTIONS', '')}:verify_asan_link_order=0"]


def test_a_drain_keeps_all_that_had_reached_the_sockets(start, tmp_path):
    flags = ["--state-dir", tmp_path / "state", "--threads", 2]
    cluster = start(2, *flags, "--statsd", "127.0.0.1:9500", prefix=deaf_to(9501, tmp_path))
    node, port = cluster[1], SimpleNamespace(host="127.0.0.1", statsd_port=9501)
    with connect(port) as held, connect(port) as closed, udp_to(port) as sender:
        held.sendall(b"t:1|ms\n" * 50000 + b"t:9")  # more than one read
        closed.sendall(b"t:2|ms\n" * 1000 + b"t:3|ms")
        closed.shutdown(socket.SHUT_WR)
        for _ in range(100):
            sender.send(b"t:4|ms")
        assert node.status()["scalar_samples"] == 0
        cluster.drain(through=node)
    assert "line_cut_short" in node.log
    assert_accurate(start(2, *flags)[0].series("t"), Exact.of([1], 50000) + Exact.of([2], 1000) +
                    Exact.of([3]) + Exact.of([4], 100))


def test_samples_reach_the_disk_without_a_round(start, tmp_path):
    cluster = start(None, "--state-dir", tmp_path, statsd=True, interval="1h")
    before = cluster[0].status()["store"]["journal_bytes"]
    cluster[0].statsd("t:1|ms\nt:3|ms\n")
    wait_until(lambda: cluster[0].status()["store"]["journal_bytes"] > before)
    cluster.kill()
    assert_accurate(start(None, "--state-dir", tmp_path)[0].series("t"), [1, 3])


def test_a_sender_that_never_pauses_does_not_hold_up_a_drain(start):
    cluster = start(statsd=True)
    with connect(cluster[0]) as connection, pytest.raises(ConnectionError):
        for turn in range(1_000_000):
            connection.sendall(b"t:1|ms\n" * 10000)
            if turn == 10:
                cluster[0].signal(signal.SIGUSR1)
    assert cluster.wait_exit() == 0


def test_statsd_is_off_unless_asked_for(start):
    node = start(None, "--statsd", "off")[0]
    assert node.status()["statsd"]["address"] is None
    assert "is not auto, delta or absolute" in \
        run(WELFORDD, "--statsd-signed-gauges", "yes", status=2).stderr


def test_a_udp_port_in_use_stops_the_start(start):
    with socket.socket(socket.AF_INET, socket.SOCK_DGRAM) as other:
        other.bind(("127.0.0.1", 9400))
        cluster = start(None, "--statsd", "127.0.0.1:9400", wait=False)
        assert cluster.wait_exit() == 1
    assert "--statsd (UDP) 127.0.0.1:9400: Address already in use" in cluster.log
