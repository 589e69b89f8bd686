"""welford-launch on several hosts, with real mpirun. `tests/run --slow` runs the long ones."""

import os
import re
import shutil
import signal
import subprocess
from contextlib import suppress

import pytest

from durable import wait_trimmed
from harness import WELFORDD, run, wait_until
from launching import LAUNCH, MPIRUNS, SANITIZED, deployment

pytestmark = pytest.mark.skipif(SANITIZED, reason="these have deadlines")
slow = pytest.mark.slow

ASH, BIRCH, CEDAR, DOGWOOD = range(4)


@pytest.fixture
def three():
    with deployment("ash", "birch.example.org", "cedar") as hosts:
        yield hosts


@pytest.fixture
def four():
    with deployment("ash", "birch", "cedar", "dogwood") as hosts:
        yield hosts


def words(text):
    return " ".join(text.split())


@slow
def test_a_killed_node_a_lost_host_and_a_lost_head_cost_no_sample(three):
    three.hostfile.write_text("10.77.0.1\nbirch.example.org slots=8\nroot@10.77.0.3 port=22\n")
    ash, birch, _ = three.start()
    assert [node.status()["node"] for node in three.nodes] == ["10.77.0.1", "birch", "10.77.0.3"]
    birch_node = three.pids(BIRCH, "node")
    with three.load():
        three.time_healing("a killed node",
                           lambda: three.signal(CEDAR, signal.SIGKILL, "node"), BIRCH)
        assert three.wait_serving(ASH, BIRCH, CEDAR) == ASH

        three.time_healing("a lost host", three.hosts[CEDAR].power_off, BIRCH)
        ash.wait_status("left out: 10.77.0.3")
        three.hosts[CEDAR].set_connected(True)
        three.launch(CEDAR)
        assert three.wait_serving(ASH, BIRCH, CEDAR) == ASH

        three.time_healing("a lost head", three.hosts[ASH].power_off, BIRCH)
        assert three.wait_serving(BIRCH, CEDAR) == BIRCH
        three.hosts[ASH].set_connected(True)
        three.launch(ASH)
        assert three.wait_serving(ASH, BIRCH, CEDAR) == BIRCH
    assert three.pids(BIRCH, "node") == birch_node
    assert ash.log.count("<3>welford-launch: error: the job has ended") == 2
    assert all(re.match(r"<\d>", line) for line in (ash.log + birch.log).splitlines())


@slow
def test_restarts_of_a_service_stop_only_that_host_and_are_no_strikes(three):
    ash, birch, _ = three.start()
    for value in range(4):
        three.nodes[CEDAR].push("x", [value])
        three.launchers[CEDAR].stop()
        assert not three.pids(CEDAR, "node")
        three.wait_serving(ASH, BIRCH)
        assert three.nodes[BIRCH].series("x")["count"] == value + 1
        three.launch(CEDAR)
        three.wait_serving(ASH, BIRCH, CEDAR)
    assert "keeps ending" not in ash.log and "error" not in ash.log
    ash.stop(signal.SIGINT)
    assert three.wait_serving(BIRCH, CEDAR) == BIRCH
    assert not three.pids(ASH, "node", "relay", *MPIRUNS)


def test_with_no_hostfile_it_runs_this_host_alone(three):
    three.configure(hostfile=None)
    launcher = three.launch(ASH)
    three.wait_serving(ASH)
    assert re.fullmatch(r"1/1 nodes reporting, epoch \d+", launcher.status)
    assert not three.pids(ASH, *MPIRUNS)
    assert "another welford-launch already runs" in three.run(status=2)
    three.nodes[ASH].push("x", [1])
    epoch = three.nodes[ASH].query()["epoch"]
    wait_until(lambda: int(launcher.status.split()[-1]) > epoch, "the status to follow the epoch")
    beats = launcher.notices.count("WATCHDOG=1")
    wait_until(lambda: launcher.notices.count("WATCHDOG=1") > beats, "the watchdog")
    three.time_healing("a killed node", lambda: three.signal(ASH, signal.SIGKILL, "node"), ASH)
    assert three.nodes[ASH].series("x")["count"] == 1
    launcher.wait_status(" (1 restart)")
    launcher.process.kill()
    wait_until(lambda: not three.pids(ASH, "node", "relay"), "the launcher's children to end")


def test_a_cluster_is_founded_by_its_first_host_with_one_more_and_then_grows(three):
    ash = three.launch(ASH).wait_ready()
    ash.wait_status("Taking samples, with no job: a new cluster needs birch or cedar too")
    three.nodes[ASH].push("x", [1])
    three.hosts[CEDAR].set_key(False)
    three.launch(BIRCH)
    three.wait_serving(ASH, BIRCH)
    ash.wait_status("left out: cedar; no service on: cedar")
    assert three.nodes[BIRCH].series("x")["count"] == 1

    three.launch(CEDAR)
    three.wait_serving(ASH, BIRCH, CEDAR)
    report = words(three.run("--check"))
    assert "launch no ssh to ash: ash: Permission denied" in report
    assert "voters: ash can launch: ash, birch 3 of 3" in report
    three.hosts[CEDAR].set_key(True)
    assert three.wait_voters(3) == ["ash", "birch", "cedar"]


@pytest.mark.parametrize("how", ["command", pytest.param("signal", marks=slow)])
def test_the_whole_cluster_stops_with_the_hosts_outside_its_job(four, how):
    four.hostfile.write_text("ash\nbirch\ncedar\ndogwood\nelm\n")
    (four.state / "dogwood").mkdir(parents=True)
    (four.state / "dogwood/store.db").write_text("not a store" * 1000)
    launchers = [four.launch(host) for host in (DOGWOOD, CEDAR, BIRCH, ASH)]
    four.wait_voters(3)
    four.wait_serving(ASH, BIRCH, CEDAR)
    launchers[0].wait_status("The node is down: ")
    assert "READY=1" not in launchers[0].notices
    if how == "command":
        assert re.search("dogwood .* node FAILED it is down: .*damaged",
                         words(four.run("--check", status=1)))
        four.nodes[CEDAR].push("x", [1, 2])
        report = four.run("--stop-cluster", host=BIRCH, status=1)
        assert not four.everywhere("node")
        for line in ("cedar: drained and stopped", "dogwood: stopped. It was in no job",
                     "elm: FAILED, and may still run: ssh: Could not resolve", "4 of 5 hosts"):
            assert line in report
    else:
        four.nodes[CEDAR].push("x", [1, 2])
        four.launchers[BIRCH].process.send_signal(signal.SIGUSR1)
        four.launchers[BIRCH].wait_log("elm may not have stopped")
    for launcher in launchers:
        launcher.wait_exit(3)
    wait_until(lambda: not four.everywhere("relay", *MPIRUNS), "the job to end")

    # One voter's store has it all, as a backup needs.
    for node in "ash", "cedar", "dogwood":
        shutil.rmtree(four.state / node)
    if how == "command":
        assert ".take-over" in four.run("--take-over", "--next-start", host=BIRCH)
        four.launch(ASH).wait_ready()  # the hosts share the state folder, but the note is birch's
        four.launch(BIRCH)
    else:
        four.launch(BIRCH).wait_ready()
        four.launch(ASH)
        four.launchers[BIRCH].wait_log("--take-over")
        assert "birch has taken over" in four.run("--take-over", host=BIRCH)
    assert four.wait_serving(ASH, BIRCH) == BIRCH
    assert four.nodes[ASH].series("x")["sum"] == 3
    wait_until(lambda: not (four.state / ".take-over").exists(), "the note to go")


@slow
def test_a_minority_waits_until_the_operator_follows_its_advice(three):
    ash, birch, cedar = three.start()
    assert "nothing to take over" in three.run("--take-over", host=CEDAR, status=1)
    three.nodes[ASH].push("x", [1])
    ash.stop()
    three.wait_serving(BIRCH, CEDAR)
    birch.stop()
    cedar.wait_status("and lacks ash, birch")
    three.nodes[CEDAR].push("x", [2])
    assert three.nodes[CEDAR].query(fresh=False)["stale"]
    assert "only a working job" in three.run("--replace-voter", "ash", host=CEDAR, status=1)

    advice = re.search(r"run welford-launch (\S+) on this host", cedar.status)[1]
    assert three.run(advice, host=CEDAR) == "cedar has taken over. The voters are cedar\n"
    assert three.nodes[CEDAR].series("x")["sum"] == 3
    three.launch(ASH)
    three.launch(BIRCH)
    assert three.wait_serving(ASH, BIRCH, CEDAR) == CEDAR
    three.wait_voters(3)
    assert cedar.log.count("hosts, with --take-over") == 1


@slow
def test_a_voter_is_replaced_from_any_voter(four):
    four.hosts[DOGWOOD].set_key(False)
    four.start()
    assert "dogwood is not a voter" in four.run("--replace-voter", "dogwood", status=1)
    four.launchers[CEDAR].stop()
    four.wait_serving(ASH, BIRCH, DOGWOOD)
    assert "add a host that can launch" in four.nodes[ASH].status()["warnings"][0]
    assert "cedar is still a voter" in four.run("--replace-voter", "cedar", host=BIRCH, status=1)
    assert "ending the job, to start one with" not in four.launchers[ASH].log
    four.hosts[DOGWOOD].set_key(True)
    assert four.run("--replace-voter", "cedar", host=BIRCH) == \
        "cedar is no longer a voter. The voters are ash, birch, dogwood\n"
    four.launchers[ASH].stop()
    assert four.wait_serving(BIRCH, DOGWOOD) == BIRCH


@slow
def test_a_host_that_cannot_join_does_not_end_the_job(four):
    four.configure(hostfile=None)
    four.launch(DOGWOOD)
    four.wait_serving(DOGWOOD)
    four.nodes[DOGWOOD].push("x", [1])  # so its own cluster has something to lose
    four.launchers[DOGWOOD].stop()
    four.configure()
    four.hostfile.write_text("ash\nbirch\ncedar\n")
    for host in CEDAR, BIRCH, ASH:
        ash = four.launch(host).wait_ready()
    four.wait_voters(3)
    jobs = ash.jobs

    four.hostfile.write_text("ash\nbirch\ncedar\ndogwood\n")
    four.launch(DOGWOOD)
    ash.wait_log("dogwood is left out: it belongs to another cluster")
    four.launchers[DOGWOOD].stop()
    shutil.rmtree(four.state / "dogwood")
    four.launch(DOGWOOD, RUNTIME_DIRECTORY="/proc")  # where Open MPI cannot make its files
    ash.wait_log("dogwood is left out: mpi: ")
    assert "ending the job, to take in dogwood" not in ash.log and ash.jobs == jobs
    four.launchers[DOGWOOD].stop()
    four.launch(DOGWOOD)
    four.wait_serving(ASH, BIRCH, CEDAR, DOGWOOD)


def test_check_reports_each_fault(four):
    assert four.run("--check").endswith("4 of 4 hosts can run\n")
    ash, birch, cedar, dogwood = four.hosts
    other = four.folder / "other.conf"
    other.write_text(four.config.read_text().replace("100ms", "2s"))
    run(*birch.enter, "mount", "--bind", other, four.config)
    four.state.mkdir()
    run(*ash.enter, "mount", "-t", "tmpfs", "-o", "size=64k", "tmpfs", four.state)
    run(*birch.enter, "mount", "-t", "tmpfs", "-o", "ro", "tmpfs", four.state)
    run(*cedar.enter, "mount", "--bind", WELFORDD.parents[1] / "tests/bin/welfordd_later_1",
        WELFORDD)
    four.hostfile.write_text(four.hostfile.read_text() + "elm\n")
    with subprocess.Popen([*dogwood.enter, WELFORDD], stderr=subprocess.PIPE) as squatter:
        try:
            assert b"serving" in squatter.stderr.readline()
            report = four.run("--check", status=1)
        finally:
            squatter.kill()
    for line in (f"state FAILED cannot write to {four.state}: No space left on device",
                 "config differs interval is 2s here and 100ms on ash",
                 f"state FAILED {four.state}: this user cannot write",
                 "version FAILED its release, 99.0, cannot",
                 "7820: Address already in use",
                 "elm ssh FAILED Could not resolve hostname elm", "0 of 5 hosts can run"):
        assert line in words(report), report


def test_mistakes_are_named(three):
    version = run(WELFORDD, "--version").stdout.split()[1]
    assert run(LAUNCH, "--version").stdout == f"welford-launch {version}\n"
    assert "need --take-over" in three.run("--accept-loss", status=2)
    assert "not allowed with" in three.run("--check", "--take-over", status=2)
    assert "No such file" in run(LAUNCH, "--config", three.folder / "a/b", status=2).stderr
    assert "whose service runs" in three.run("--replace-voter", "ash", status=1)
    (three.state / "cedar").mkdir(parents=True)
    assert "node FAILED the service does not run there" in words(three.run("--check", status=1))
    three.hostfile.write_text("10.77.0.1\n10.77.0.3\n")
    assert "this host, birch, is not in hosts" in three.run(host=BIRCH, status=2)
    three.hostfile.write_text("localhost\ncedar\n")
    three.launch(ASH).wait_log("the hostfile lists localhost")
    three.configure(threads="many")
    assert re.search(r'welford.conf:\d+: threads: "many"', three.run(status=2))


@pytest.mark.parametrize("folder", ["a b", "a:b"])
def test_a_tmpdir_that_mpirun_would_split(three, folder):
    (three.folder / folder).mkdir()
    three.launch(BIRCH)
    three.launch(ASH, TMPDIR=str(three.folder / folder), RUNTIME_DIRECTORY="")
    three.wait_serving(ASH, BIRCH)


@slow
def test_the_take_over_flag_holds_for_one_start(three):
    ash = three.launch(ASH, "--take-over", "--accept-loss")
    three.wait_serving(ASH)
    three.launch(BIRCH)
    three.wait_serving(ASH, BIRCH)
    assert re.findall("starting on . of 3 hosts(.*)", ash.log) == [
        ", with --take-over --accept-loss", ""]
    assert "error" not in ash.log


@slow
def test_a_take_over_that_loses_samples_is_refused_until_that_is_accepted(four):
    ash, birch, cedar, _ = four.start()
    cedar.stop()
    four.wait_serving(ASH, BIRCH, DOGWOOD)
    four.nodes[DOGWOOD].push("x", [1])
    wait_trimmed(four.nodes[DOGWOOD])
    for host in ASH, BIRCH:
        four.hosts[host].power_off()
    cedar = four.launch(CEDAR)
    cedar.wait_status("and lacks ash, birch")
    four.signal(DOGWOOD, signal.SIGKILL, "node")  # its replica was the state's last copy
    four.launchers[DOGWOOD].wait_log("serving on", times=2)
    assert "--accept-loss" in four.run("--take-over", host=CEDAR, status=1)
    assert "cedar has taken over" in four.run("--take-over", "--accept-loss", host=CEDAR)
    assert four.wait_serving(CEDAR, DOGWOOD) == CEDAR
    assert "lost: " in cedar.log


@slow
def test_a_host_on_which_open_mpi_fails_does_not_stop_a_start(three):
    three.launch(BIRCH, RUNTIME_DIRECTORY="/proc").wait_ready()
    three.launch(CEDAR).wait_ready()
    ash = three.launch(ASH)
    three.wait_serving(ASH, CEDAR)
    assert "birch is left out: mpi: " in ash.log and ash.log.count("the job did not start") == 1
    assert "cedar is the likely cause" not in ash.log


@slow
def test_a_host_with_a_slow_ssh_joins_at_the_first_try(three):
    three.hosts[CEDAR].set_login_seconds(2)
    three.launch(BIRCH).wait_ready()
    ash = three.launch(ASH)
    three.wait_serving(ASH, BIRCH)
    three.launch(CEDAR)
    three.wait_serving(ASH, BIRCH, CEDAR)
    assert ash.log.count("ending the job, to take in cedar") == 1


@slow
@pytest.mark.parametrize("login_seconds", [0, 2])
def test_old_voters_that_return_together_join_the_host_that_took_over(four, login_seconds):
    old = four.start()[:DOGWOOD]
    for launcher in old:
        launcher.stop()
    four.launchers[DOGWOOD].wait_status("run welford-launch --take-over")
    four.run("--take-over", host=DOGWOOD)
    four.hosts[DOGWOOD].set_login_seconds(login_seconds)
    old = [four.launch(host) for host in (CEDAR, BIRCH, ASH)]
    assert four.wait_serving(ASH, BIRCH, CEDAR, DOGWOOD) == DOGWOOD
    assert not any("starting on" in launcher.log for launcher in old)


@slow
def test_a_copy_is_put_back_as_the_manual_says(three):
    three.start()
    three.nodes[ASH].push("x", [1])
    three.run("--stop-cluster")
    for name in "ash", "birch":
        shutil.rmtree(three.state / name)
    three.run("--take-over", "--next-start", host=CEDAR)
    for host in CEDAR, BIRCH, ASH:
        three.launch(host).wait_ready()
    three.wait_serving(ASH, BIRCH, CEDAR)
    assert three.nodes[ASH].series("x")["count"] == 1


@slow
def test_the_check_fails_while_the_only_voter_has_lost_its_store(four):
    four.hostfile.write_text("ash\nbirch\n")
    four.launch(BIRCH).wait_ready()
    ash = four.launch(ASH)
    four.wait_serving(ASH, BIRCH)
    ash.stop()
    shutil.rmtree(four.state / "ash")
    four.launch(ASH).wait_status("too few of the cluster's voters")
    assert "FAILED   its last job was refused" in four.run("--check", status=1)
    assert "ash has taken over" in four.run("--take-over")
    four.run("--check")


@slow
def test_a_wrong_take_over_is_reported_and_its_advice_ends_the_split(three):
    ash, birch, cedar = three.start()
    three.hosts[CEDAR].set_apart()
    three.wait_serving(ASH, BIRCH)
    cedar.wait_status("and lacks ash, birch")
    three.run("--take-over", host=CEDAR)
    three.nodes[ASH].push("only.ash", [1])
    assert three.nodes[ASH].series("only.ash")["count"] == 1
    three.hosts[CEDAR].set_connected(True)
    for launcher in ash, cedar:
        launcher.wait_log("<3>welford-launch: error: TWO JOBS run this cluster")
        launcher.wait_status("Stop the service on every host of ash's job")
    assert three.run("--check", status=1).count("FAILED   TWO JOBS") == 2
    for launcher in birch, ash:
        launcher.stop()
    three.launch(ASH)
    three.launch(BIRCH)
    assert three.wait_serving(ASH, BIRCH, CEDAR) == CEDAR
    assert "lost: " in cedar.log and "TWO JOBS" not in cedar.status


@slow
@pytest.mark.parametrize("what, host, program", [
    ("a stopped node", CEDAR, "node"), ("a stopped root", ASH, "node"),
    ("a stopped relay", CEDAR, "relay"), ("a stopped relay on the head", ASH, "relay")])
def test_it_heals_after_a_stop(three, what, host, program):
    three.start()
    with three.load():
        stopped = three.pids(host, program)
        three.time_healing(what, lambda: os.kill(stopped[0], signal.SIGSTOP), BIRCH)
        wait_until(lambda: stopped[0] not in three.pids(host, program), "its end")
        three.wait_serving(ASH, BIRCH, CEDAR)


@slow
def test_it_heals_after_mpirun_is_killed_or_stopped(three):
    three.start()
    with three.load():
        three.time_healing("a killed mpirun",
                           lambda: three.signal(ASH, signal.SIGKILL, *MPIRUNS), BIRCH)
        three.wait_serving(ASH, BIRCH, CEDAR)
        three.signal(ASH, signal.SIGSTOP, *MPIRUNS)
        three.time_healing("a killed node under a stopped mpirun",
                           lambda: three.signal(CEDAR, signal.SIGKILL, "node"), BIRCH)
        three.wait_serving(ASH, BIRCH, CEDAR)
        wait_until(lambda: len(three.everywhere("relay", *MPIRUNS)) == 4, "the old jobs to end")


@slow
def test_a_head_on_the_smaller_side_of_a_partition_gives_way(four):
    ash, *_ = four.start()
    with four.load():
        four.time_healing("a partition", lambda: [four.hosts[host].set_apart()
                                                  for host in (ASH, DOGWOOD)], BIRCH)
        four.wait_serving(BIRCH, CEDAR)
        ash.wait_status("and lacks birch, cedar")
        for host in ASH, DOGWOOD:
            four.hosts[host].set_connected(True)
        assert four.wait_serving(ASH, BIRCH, CEDAR, DOGWOOD) != ASH


@slow
def test_a_host_whose_node_keeps_dying_is_left_out(three):
    ash, *_ = three.start()
    with three.load():
        for number in signal.SIGKILL, signal.SIGSEGV, signal.SIGKILL:
            three.wait_serving(ASH, BIRCH, CEDAR)
            three.time_healing(f"a node dead of {number.name}",
                               lambda: three.signal(CEDAR, number, "node"), BIRCH)
        ash.wait_log("cedar keeps ending the job, and is left out for 30 s")
        three.wait_serving(ASH, BIRCH)
        assert "ash leaves it out for" in three.run("--check", status=1)
        three.wait_serving(ASH, BIRCH, CEDAR)


@slow
@pytest.mark.parametrize("host", [CEDAR, ASH], ids=["voter", "head"])
def test_a_host_whose_relay_keeps_dying_does_not_keep_the_others_from_a_job(three, host):
    three.start()
    others = sorted({ASH, BIRCH, CEDAR} - {host})

    def is_left_out():
        for pid in three.pids(host, "relay"):
            with suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
        return all(three.launchers[other].status.startswith("2/3") for other in others) and any(
            f"{three.hosts[host].name} keeps ending the job, and is left out" in launcher.log
            for launcher in three.launchers.values())

    wait_until(is_left_out, "a job without that host", 120)  # Open MPI 5 hangs in such a start
    three.wait_serving(*others)


@slow
def test_without_a_state_folder_the_statistics_outlive_the_head(three):
    three.configure(state_dir=None)
    three.start()
    three.nodes[ASH].push("x", [1])
    assert three.nodes[BIRCH].series("x")["count"] == 1
    three.time_healing("a lost head, with no disks", three.hosts[ASH].power_off, BIRCH)
    three.hosts[ASH].set_connected(True)
    three.launch(ASH)
    three.wait_serving(ASH, BIRCH, CEDAR)
    assert three.nodes[ASH].series("x")["count"] == 1


@slow
def test_through_a_real_sshd(three):
    three.use_sshd(port=2222)
    three.hostfile.write_text(
        "ash port=2222\nbirch.example.org port=2222\nroot@10.77.0.3 port=2222\n")
    three.start()
    assert three.run("--check").endswith("3 of 3 hosts can run\n")
    with three.load():
        for what, host in ("a lost host", CEDAR), ("a lost head", ASH):
            three.time_healing(f"{what}, with sshd", three.hosts[host].power_off, BIRCH)
            three.hosts[host].set_connected(True)
            three.start_sshd(three.hosts[host])
            three.launch(host)
            three.wait_serving(ASH, BIRCH, CEDAR)
    three.run("--stop-cluster", host=CEDAR)
    assert not three.everywhere("node")
