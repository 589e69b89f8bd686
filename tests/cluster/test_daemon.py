"""Starting welfordd: alone, with flags, with a config file, and with mistakes in them."""

import socket

import pytest

from harness import THREADS, WELFORDD, run, welford
from wire import Client


def test_alone_with_every_default(start):
    node = start(listen=False, port=7620, interval=None)[0]
    welford("push", "x", "-5")
    assert node.series("x")["mean"] == -5
    assert "memory" in node.log
    with Client(node) as client:
        status = client.status()
    assert status.node == socket.gethostname().partition(".")[0]
    assert (status.cluster, status.interval_seconds, status.threads, status.max_series) == \
        ("default", 1, int(THREADS or 1), 250_000)


def test_alone_needs_nothing_on_the_path(start):
    node = start(prefix=["env", "PATH=/nonexistent"])[0]
    assert node.status()["nodes"]["reporting"] == 1


def test_nodes_are_named_by_host(start):
    cluster = start(4, rank_flags={rank: ["--node", host] for rank, host in enumerate("abab")})
    names = [node.status()["node"] for node in cluster]
    assert names[:2] == ["a", "b"]
    assert [(name[0], name[-1]) for name in names[2:]] == [("a", "1"), ("b", "1")]


def test_cluster_wide_settings_are_the_roots(start):
    cluster = start(2, rank_flags={0: ["--cluster", "blue", "--max-series", 7],
                                   1: ["--interval", "1h"]})
    with Client(cluster[1], cluster=b"blue") as client:
        status = client.status()
    assert (status.cluster, status.max_series, status.interval_seconds) == ("blue", 7, 0.05)


@pytest.mark.parametrize("text", [
    "cluster = blue\nthreads = 2\nmax-series = 9\n",
    "\ufeff# saved on Windows\r\n\r\ncluster=blue\r\nthreads = 2 \r\nmax-series\t=\t9",
    "  cluster = blue\n  threads = 2\n  max-series = 9\n",
    f"# {'long ' * 100}\ncluster = blue # ours\nthreads = 2\nmax-series = 9\n",
], ids=["plain", "windows", "indented", "comments"])
def test_config_file_and_a_flag_that_overrides_it(start, tmp_path, text):
    config = tmp_path / "welford.conf"
    config.write_bytes(text.encode())
    with Client(start(None, "--threads", 3, "--config", config)[0]) as client:
        status = client.status()
    assert (status.cluster, status.threads, status.max_series) == ("blue", 3, 9)


@pytest.mark.parametrize("line, words", [
    ("treads = 2", "treads"), ("threads = many", "many"), ("threads", "="),
])
def test_a_mistake_in_the_config_names_its_line(tmp_path, line, words):
    config = tmp_path / "welford.conf"
    config.write_text(f"# ours\ncluster = blue\n{line}\n")
    done = run(WELFORDD, "--config", "welford.conf", cwd=tmp_path, status=None)
    assert done.returncode > 0
    assert "welford.conf" in done.stderr and "3" in done.stderr and words in done.stderr


@pytest.mark.parametrize("flags, words", [
    ("--treads 2", "treads"), ("--threads 0", "threads"), ("--threads", "threads"),
    ("--interval soon", "soon"), ("--interval 0s", "interval"), ("--max-series -1", "max-series"),
    ("--listen 127.0.0.1:99999", "99999"), ("--fold mmx", "mmx"), ("stray", "stray"),
    ("--config /nonexistent.conf", "No such file"),
])
def test_a_mistake_in_the_flags_is_named(flags, words):
    done = run(WELFORDD, *flags.split(), status=None)
    assert done.returncode > 0 and words in done.stderr


def test_help_and_version():
    assert "--listen" in run(WELFORDD, "--help").stdout
    assert run(WELFORDD, "--version").stdout.startswith("welfordd ")


@pytest.mark.parametrize("ranks, busy", [(None, 0), (3, 0), (3, 2)])
def test_a_port_in_use_stops_the_whole_job(start, ranks, busy):
    with socket.create_server(("127.0.0.1", 9000 + busy)):
        cluster = start(ranks, port=9000, wait=False)
        assert cluster.wait_exit() != 0
    assert cluster[busy].address in cluster.log and "in use" in cluster.log


def test_a_second_daemon_cannot_share_a_port(start):
    first = start(None, "--threads", 2)
    second = start(None, "--threads", 2, port=first.port, wait=False)
    assert second.wait_exit() != 0 and "in use" in second.log
    assert first[0].serves()


def test_a_restart_takes_the_same_port_at_once(start):
    first = start(2)
    with Client(first[0]):
        first.kill()
    assert start(3, port=first.port)[2].query()["nodes"]["reporting"] == 3
