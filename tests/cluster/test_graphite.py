"""Graphite's plaintext over TCP, from collectd and from a socket."""

import socket
import struct
import subprocess
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor

import pytest

from exact import assert_accurate
from harness import TIMEOUT_SECONDS, WELFORDD, run, wait_until, welford

PORT = 2003  # of rank 0

COLLECTD = """
Hostname "h1"
BaseDir "{folder}"
TypesDB "/usr/share/collectd/types.db"
Interval 0.02
LoadPlugin memory
LoadPlugin interface
LoadPlugin write_graphite
<Plugin write_graphite>
  <Node "welford">
    Host "127.0.0.1"
    Port "{port}"
  </Node>
  <Node "copy">
    Host "127.0.0.1"
    Port "{copy_port}"
  </Node>
</Plugin>
"""


@pytest.fixture(scope="module")
def cluster(start_shared):
    return start_shared(2, "--graphite", f"127.0.0.1:{PORT}", "--cumulative", "*.total")


def connect(node):
    return socket.create_connection((node.host, PORT + node.rank), TIMEOUT_SECONDS)


def send(node, lines):
    """Returns once the node has read them all."""
    with connect(node) as connection:
        connection.sendall(lines.encode())
        connection.shutdown(socket.SHUT_WR)
        assert connection.recv(1) == b""


def source(node):
    found, = node.status()["sources"]
    return found


def test_collectd(cluster, tmp_path):
    node, lines = cluster[0], []
    before, refused = source(node)["points"], node.status()["refused"]
    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor() as pool:
        listener.settimeout(TIMEOUT_SECONDS)
        (tmp_path / "conf").write_text(
            COLLECTD.format(folder=tmp_path, port=PORT, copy_port=listener.getsockname()[1]))
        with subprocess.Popen(["/usr/sbin/collectd", "-f", "-C", tmp_path / "conf"]) as collectd:
            try:
                copied = pool.submit(lines.extend, listener.accept()[0].makefile())
                wait_until(lambda: len(lines) > 300, "collectd to send")
            finally:
                collectd.terminate()
        copied.result()
    wait_until(lambda: source(node)["points"] == before + len(lines), "all of collectd's lines")

    sent = defaultdict(list)
    for path, value, _ in map(str.split, lines):
        if "nan" not in value:
            sent[path].append(float(value))
    assert 10 < len(sent) and sum(map(len, sent.values())) < len(lines)  # a first rate is nan
    found = {each["name"]: each for each in cluster[1].query("h1.*")["series"]}
    assert found.keys() == sent.keys()
    for path, values in sent.items():
        assert_accurate(found[path], values)
    assert node.status()["refused"] == refused
    assert node.status()["non_numeric_points"] == len(lines) - sum(map(len, sent.values()))


def test_tags_times_and_totals(cluster, name):
    now = time.time()
    send(cluster[1], f"{name};b=2;a=1 1\r\n{name};a=1;b=2 2 N\n{name};a=1;b=2 4 {now - 600:.3f}\n")
    send(cluster[1], "".join(f"{name}.total {total} {int(now) - age}\n"
                             for total, age in [(50, 9), (70, 8), (5, 7)]) + f"{name}.total 6 -1")
    series = cluster[0].series(name)
    assert (series["tags"], series["sum"], series["last"]) == ({"a": "1", "b": "2"}, 7, 2)
    assert cluster[0].series(name, "--window", "5m")["sum"] == 3
    assert_accurate(cluster[0].series(f"{name}.total"), [20, 5, 1])
    assert source(cluster[1])["kind"] == "graphite"
    assert source(cluster[1])["target"] == f"127.0.0.1:{PORT + 1}"


def test_bad_lines_and_other_protocols_are_counted_and_named(cluster, name):
    node = cluster[1]
    send(node, f"{name} 1\n{name} 2 {time.time_ns()}\n{name} 4\n")
    assert "centuries ahead: Graphite counts seconds" in node.welford("status").stdout
    send(node, f"{name} 0 N\n{name} 32")  # as from a sender that was killed
    with connect(node) as connection:
        connection.sendall(f"{name} 8\n{name} 16".encode())
        wait_until(lambda: node.series(name)["sum"] == 13)
        connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
    assert "speaks Graphite, not Welford's native" in \
        welford("status", "-s", f"{node.host}:{PORT + 1}", status=1).stderr
    wait_until(lambda: node.status()["refused"]
               == {"malformed_line": 1, "line_cut_short": 2, "wrong_protocol": 1})
    assert node.series(name)["sum"] == 13


def test_a_port_off_loopback_needs_a_trusted_network():
    flags = "--graphite", "0.0.0.0:2003", "--check-config"
    assert "Graphite has neither TLS nor tokens" in run(WELFORDD, *flags, status=2).stderr
    run(WELFORDD, *flags, "--trusted-network")
