"""welford-launch --nodes."""

import os
import signal
import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import TIMEOUT_SECONDS, environment, run, wait_until
from hosts import network
from launching import LAUNCH, MPIRUNS
from listeners import listeners

TOKENS = "a" * 32, "b" * 32


class Local:
    """A cluster on a host that has a network, and so somewhere else to listen."""

    def __init__(self, host, nodes, flags):
        self.host = host
        self._log = host.folder / "log"
        with self._log.open("wb") as log:
            self.process = subprocess.Popen(
                [*host.enter, "taskset", "-c", str(min(os.sched_getaffinity(0))),  # one core
                 LAUNCH, "--nodes", str(nodes), "--", "--interval", "50ms", *flags],
                stdin=subprocess.DEVNULL, stderr=log, env=environment({"TMPDIR": str(host.folder)}))

    @property
    def log(self):
        return self._log.read_text()

    def welford(self, *words, **options):
        return run(*self.host.enter, LAUNCH.with_name("welford"), *words, **options)

    def wait_exit(self, status):
        assert self.process.wait(TIMEOUT_SECONDS) == status, self.log
        wait_until(lambda: not self.host.processes(), "every process to end")


@pytest.fixture
def launch():
    with ExitStack() as stack:
        (host,) = stack.enter_context(network("ash"))
        stack.callback(host.power_off)
        yield lambda nodes, *flags: Local(host, nodes, flags)


def test_nothing_listens_off_loopback_and_a_drain_keeps_every_sample(launch, tmp_path):
    nodes = 4
    for number, (stop, status) in enumerate([(signal.SIGINT, 0), (signal.SIGTERM, 0),
                                             (signal.SIGUSR1, 3)], 1):
        cluster = launch(nodes, "--state-dir", tmp_path / "it's $(a) : b", "--node", "ash")
        cluster.welford("status", "--wait", "60s")
        found = listeners(*cluster.host.enter)
        assert {each.program for each in found} - set(MPIRUNS) == {"welfordd"}
        assert sum(each.program in MPIRUNS for each in found) >= 2
        assert {each.address for each in found} <= {"127.0.0.1", "::1"}
        assert run(*cluster.host.enter, "ss", "-Hlun").stdout == ""
        cluster.welford("push", "x", "1", "-s", f"127.0.0.1:{7620 + nodes - 1}")
        cluster.welford("wait", "x", "--until", f"count == {number}", "--timeout", "60s")
        cluster.process.send_signal(stop)
        cluster.wait_exit(status)
        assert cluster.log.count(": drained") == nodes and "mpirun" not in cluster.log
        assert not list(cluster.host.folder.glob("welford-*"))


def test_sighup_reloads_every_node(launch, tmp_path):
    def admits(token, port):
        (tmp_path / "token").write_text(token)
        return cluster.welford("status", "--token-file", tmp_path / "token", "-s",
                               f"127.0.0.1:{port}", status=None).returncode == 0

    (tmp_path / "tokens").write_text(f"read {TOKENS[0]}\n")
    cluster = launch(2, "--tokens", tmp_path / "tokens")
    wait_until(lambda: admits(TOKENS[0], 7620) and admits(TOKENS[0], 7621))
    (tmp_path / "tokens").write_text(f"read {TOKENS[1]}\n")
    cluster.process.send_signal(signal.SIGHUP)
    wait_until(lambda: admits(TOKENS[1], 7620) and admits(TOKENS[1], 7621), "the new token")
    cluster.process.terminate()
    cluster.wait_exit(0)


def test_signals_wait_for_nodes_that_are_starting(launch):
    cluster = launch(3)
    wait_until(lambda: set(MPIRUNS) & set(cluster.host.processes().values()), "mpirun")
    cluster.process.send_signal(signal.SIGHUP)
    cluster.process.terminate()
    cluster.wait_exit(0)
    assert cluster.log.count(": drained") == 3


@pytest.mark.parametrize("victim, status", [("welford-launch", -signal.SIGKILL), ("welfordd", 1)])
def test_a_kill_leaves_nothing_behind(launch, victim, status):
    cluster = launch(2)
    cluster.welford("status", "--wait", "60s")
    os.kill(next(pid for pid, name in cluster.host.processes().items() if name == victim),
            signal.SIGKILL)
    cluster.wait_exit(status)


def test_mistakes_are_named(tmp_path):
    def refusal(*words, status=2, **options):
        return run(LAUNCH, "--nodes", *words, status=status, **options).stderr

    assert "0 is not from 1 to 200" in refusal(0)
    assert "--nonsense" in refusal(2, "--", "--nonsense")
    assert "not a loopback address" in refusal(2, "--", "--listen", "0.0.0.0:7620")
    assert "No such file" in refusal(2, "--config", tmp_path / "none")
    assert "--tag-by-node" in run(LAUNCH, "--nodes", 2, "--", "--help").stdout
    (tmp_path / "setpriv").symlink_to(Path("/usr/bin/setpriv"))
    assert "cannot run mpirun" in refusal(2, env={"PATH": str(tmp_path)})
    with socket.create_server(("127.0.0.1", 9621)):
        said = refusal(2, "--", "--listen", "127.0.0.1:9620", "--http", "off", status=1)
    assert "9621" in said and "in use" in said and "mpirun:" not in said, said
