"""welford-launch, with real mpirun on three hosts. `tests/run --slow` runs the long ones."""

import re
import shlex
import signal
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from harness import ROOT, WELFORDD, run, wait_until
from hosts import network
from launching import LAUNCH, SANITIZED, Deployment
from secure import Secrets

pytestmark = pytest.mark.skipif(SANITIZED, reason="these have deadlines")
slow = pytest.mark.slow

HEALING_SECONDS = 15
STALL_SECONDS = 8  # above the time in which Open MPI misses a host, as the default is
DAEMONS = ("orted", "prted")
MPIRUNS = ("mpirun", "prterun")


@pytest.fixture
def three():
    with ExitStack() as stack:
        hosts = stack.enter_context(network("ash", "birch.example.org", "cedar"))
        for host in hosts:
            stack.callback(host.power_off)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="welford-"))
        yield Deployment(hosts, Path(folder), stack)


def test_it_heals_after_a_killed_rank_and_a_killed_host(three):
    three.hostfile.write_text("10.77.0.1\nbirch.example.org slots=8\nroot@10.77.0.3 port=22\n")
    launcher = three.launch()
    launcher.wait_serving("3/3")
    assert all(node.serves() for node in three.nodes)
    assert [node.status()["node"] for node in three.nodes] == ["10.77.0.1", "birch", "10.77.0.3"]
    cedar = three.hosts[2]

    def lose_cedar():
        three.signal(0, signal.SIGSTOP, "welfordd")  # so the push reaches no epoch
        three.nodes[2].push("journal", [7, 8])
        cedar.power_off()
        three.signal(0, signal.SIGCONT, "welfordd")

    with three.load() as wait_flowing:
        assert three.time_healing(launcher, "a killed rank", lambda: three.signal(
            1, signal.SIGKILL, "welfordd"), "3/3") < HEALING_SECONDS
        wait_flowing()
        assert three.time_healing(launcher, "a killed host", lose_cedar, "2/3") < HEALING_SECONDS
        assert launcher.status.endswith("left out: 10.77.0.3")
        cedar.set_connected(True)
        launcher.wait_serving("3/3", start=4)
    assert three.nodes[0].series("journal")["sum"] == 15
    launcher.stop()
    assert not three.ranks()
    assert re.search(r"^<6>welfordd birch: drained$", launcher.log, re.M)
    assert launcher.log.count("<3>welford-launch: error: the job has ended") == 2
    assert all(re.match(r"<\d>", line) for line in launcher.log.splitlines())


@pytest.mark.parametrize("number", [signal.SIGUSR1, signal.SIGINT])
def test_with_no_hostfile_it_runs_this_host_alone(three, number):
    three.configure(hostfile=None)
    launcher = three.launch()
    launcher.wait_serving("1/1")
    assert not three.pids(0, *MPIRUNS)
    assert "another welford-launch already runs" in three.run(status=2)
    three.nodes[0].push("x", [1])
    epoch = three.nodes[0].query()["epoch"]
    wait_until(lambda: int(launcher.status.split()[-1]) > epoch, "the status to follow the epoch")
    beats = launcher.notices.count("WATCHDOG=1")
    wait_until(lambda: launcher.notices.count("WATCHDOG=1") > beats, "the watchdog")
    launcher.stop(number)
    assert "welfordd ash: drained" in launcher.log


def test_check_reports_each_fault(three):
    assert three.run("--check").endswith("3 of 3 hosts can run\n")
    _, birch, cedar = three.hosts
    other = three.folder / "other.conf"
    other.write_text(three.config.read_text().replace("100ms", "2s"))
    run(*birch.enter, "mount", "--bind", other, three.config)
    three.state.mkdir()
    run(*birch.enter, "mount", "-t", "tmpfs", "-o", "ro", "tmpfs", three.state)
    newer = three.folder / "newer"
    newer.write_text('#!/bin/sh\n[ "$1" != --version ] || exec echo welfordd 99.0\n'
                     f'exec {three.folder}/welfordd "$@"\n')
    newer.chmod(0o755)
    run("cp", WELFORDD, three.folder)
    run(*cedar.enter, "mount", "--bind", newer, WELFORDD)
    three.hostfile.write_text(three.hostfile.read_text() + "dogwood\n")
    with subprocess.Popen([*cedar.enter, three.folder / "welfordd"],
                          stderr=subprocess.PIPE) as squatter:
        try:
            assert b"serving" in squatter.stderr.readline()
            report = three.run("--check", status=1)
        finally:
            squatter.kill()
    for line in ("config differs interval is 2s here and 100ms on the head",
                 f"state FAILED {three.state}: this user cannot write",
                 "version FAILED 99.0 here and", "7820: Address already in use",
                 "dogwood ssh FAILED Could not resolve hostname dogwood", "1 of 4 hosts can run"):
        assert line in " ".join(report.split()), report


def test_mistakes_are_named(three):
    version = run(WELFORDD, "--version").stdout.split()[1]
    assert run(LAUNCH, "--version").stdout == f"welford-launch {version}\n"
    assert "need --take-over" in three.run("--accept-loss", status=2)
    assert "this host, birch, is not the head" in three.run(head=1, status=2)
    assert "No such file" in run(LAUNCH, "--config", three.folder / "a/b", status=2).stderr
    three.configure(threads="many")
    assert re.search(r'welford.conf:\d+: threads: "many"', three.run(status=2))


def test_no_rank_outlives_its_job(three):
    # With TLS and tokens, for which the launcher needs nothing.
    Secrets(three.config.parent)
    three.configure(**{"trusted-network": None}, tls_cert="node.pem", tls_key="node.key",
                    tokens="tokens")
    launcher = three.launch()
    launcher.wait_serving("3/3")
    report = three.run("--check")
    assert report.count("held by the running rank") == 3 and len(three.ranks()) == 3

    # Frozen whole, cedar cannot end its own rank.
    three.signal(1, signal.SIGSTOP, "welfordd")
    three.signal(2, signal.SIGSTOP, *DAEMONS)
    three.signal(2, signal.SIGSTOP, "welfordd")
    frozen = three.pids(2, "welfordd")
    launcher.process.kill()
    wait_until(lambda: three.ranks() == frozen, "the other ranks to end")
    launcher = three.launch()
    launcher.wait_serving("3/3")
    assert frozen[0] not in three.ranks()
    launcher.stop()
    assert not three.ranks()


def documented_flags(section):
    """Those of the welford-launch command in a section of the operator's page."""
    text = (ROOT / "docs/operations.md").read_text().split(f"\n## {section}\n")[1]
    return shlex.split(re.search(r"^sudo .*welford-launch (.*)", text, re.M)[1], comments=True)


@slow
def test_the_head_is_lost_and_another_takes_over(three):
    ash = three.hosts[0]
    three.launch().wait_serving("3/3")
    with three.load():
        ash.power_off()
        wait_until(lambda: not three.ranks(), "the ranks to miss their head")
        three.hostfile.write_text("birch.example.org\ncedar\nash\n")
        launcher = three.launch(head=1)
        launcher.wait_log("<3>welfordd birch: error: the store of the last root, ash")
        assert launcher.starts == 0
        three.run(*documented_flags("Lose the head"), head=1)
        launcher.wait_serving("2/3")
        assert not (three.state / ".take-over").exists()
        ash.set_connected(True)
        launcher.wait_serving("3/3", start=2)
        assert launcher.log.count("hosts, with --take-over") == 1

        # The old head, if it is started with its old hostfile, must leave the job alone.
        three.hostfile.write_text("ash\nbirch.example.org\ncedar\n")
        old = three.launch()
        old.wait_log("another head runs this cluster")
        old.stop()
        assert launcher.starts == 2
    launcher.stop()


@slow
def test_the_take_over_flag_holds_for_one_start(three):
    launcher = three.launch("--take-over", "--accept-loss")
    launcher.wait_serving("3/3")
    three.signal(0, signal.SIGUSR1, "welfordd")
    launcher.wait_serving("3/3", start=2)
    assert re.findall("starting on 3 of 3 hosts(.*)", launcher.log) == [
        ", with --take-over, with --accept-loss", ""]
    assert "error" not in launcher.log


@slow
@pytest.mark.parametrize("what, host, programs", [
    ("a stopped rank", 2, ["welfordd"]), ("a stopped root", 0, ["welfordd"]),
    ("a stopped mpirun", 0, MPIRUNS)])
def test_it_heals_after_a_stop(three, what, host, programs):
    three.configure(stall_timeout=f"{STALL_SECONDS}s")
    launcher = three.launch()
    launcher.wait_serving("3/3")
    with three.load():
        assert three.time_healing(launcher, what, lambda: three.signal(
            host, signal.SIGSTOP, *programs), "3/3") < STALL_SECONDS + 20
        assert len(three.ranks()) == 3
    launcher.stop()


@slow
def test_it_heals_after_a_cut_link(three):
    three.configure(stall_timeout=f"{STALL_SECONDS}s")
    launcher = three.launch()
    launcher.wait_serving("3/3")
    with three.load():
        assert three.time_healing(launcher, "a cut link", lambda: three.hosts[2].set_connected(
            False), "2/3") < STALL_SECONDS + 20
        wait_until(lambda: not three.pids(2, "welfordd"), "the rank that is cut off to end")
        three.hosts[2].set_connected(True)
        launcher.wait_serving("3/3", start=3)
    launcher.stop()


@slow
def test_a_host_that_keeps_ending_the_job_is_left_out(three):
    store = three.state / "cedar" / "store.db"
    store.parent.mkdir(parents=True)
    store.write_text("not a store" * 1000)
    launcher = three.launch()
    launcher.wait_serving("2/3")
    assert launcher.log.count("starting on 3 of 3") == 3
    assert "cedar keeps ending the job, and is left out for 30 s" in launcher.log
    store.parent.rename(three.folder / "damaged")
    launcher.wait_serving("3/3", start=2)
    launcher.stop()


@slow
def test_a_host_whose_rank_keeps_dying_is_left_out(three):
    launcher = three.launch()
    launcher.wait_serving("3/3")
    with three.load():
        for number, nodes in (signal.SIGKILL, "3/3"), (signal.SIGSEGV, "3/3"), \
                (signal.SIGKILL, "2/3"):
            assert three.time_healing(launcher, f"a rank dead of {number.name}", lambda: (
                three.signal(2, number, "welfordd")), nodes) < HEALING_SECONDS
        launcher.wait_serving("3/3")
    assert launcher.log.count("cedar keeps ending the job") == 1


@slow
def test_without_a_state_folder_no_host_is_worth_a_drain(three):
    three.configure(state_dir=None)
    three.hosts[2].power_off()
    launcher = three.launch()
    launcher.wait_serving("2/3")
    three.nodes[0].push("x", [1])
    three.hosts[2].set_connected(True)
    launcher.wait_log("cedar can join, but only at the next start")
    assert three.nodes[1].series("x")["count"] == 1


@slow
def test_through_a_real_sshd(three):
    three.use_sshd(port=2222)
    three.hostfile.write_text("ash\nbirch.example.org port=2222\nroot@10.77.0.3 port=2222\n")
    assert three.run("--check").endswith("3 of 3 hosts can run\n")
    launcher = three.launch()
    launcher.wait_serving("3/3")
    cedar = three.hosts[2]
    with three.load() as wait_flowing:
        assert three.time_healing(launcher, "a killed rank, with sshd", lambda: three.signal(
            1, signal.SIGKILL, "welfordd"), "3/3") < HEALING_SECONDS
        wait_flowing()
        assert three.time_healing(launcher, "a killed host, with sshd", cedar.power_off,
                                  "2/3") < HEALING_SECONDS
        cedar.set_connected(True)
        three.start_sshd(cedar)
        launcher.wait_serving("3/3", start=4)
    launcher.stop()
    assert not three.ranks()
    assert "<6>welfordd 10.77.0.3: drained" in launcher.log


@pytest.mark.parametrize("folder", ["a b", "a:b"])
def test_a_tmpdir_that_mpirun_would_split(three, folder):
    (three.folder / folder).mkdir()
    launcher = three.launch(tmpdir=three.folder / folder)
    launcher.wait_serving("3/3")
    launcher.stop()
