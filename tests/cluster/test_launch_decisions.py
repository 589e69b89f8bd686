"""The pure parts of welford-launch."""

import shlex
import sys
from pathlib import Path

import pytest

from harness import BUILD, ROOT, run

sys.path.insert(0, str(ROOT / "deploy" / "launch"))

from welford_launch import Refusal, commands, settings, verdict  # noqa: E402
from welford_launch.account import Account  # noqa: E402
from welford_launch.policy import Policy  # noqa: E402
from welford_launch.service import printable  # noqa: E402
from welford_launch.settings import Host, Site  # noqa: E402

NODES = ["ash", "birch", "cedar"]
SILENT = "welfordd ash: error: stall: rank 2 (cedar) has been silent for 30.0 s; ending the job"


def read(folder, config, hostfile=""):
    (folder / "conf").write_text(config)
    (folder / "hosts").write_text(hostfile)
    return settings.parse(run(BUILD / "bin/welfordd", "--config", "conf", "--check-config",
                              cwd=folder).stdout)


def test_the_hosts_come_from_welfordd(tmp_path):
    own = read(tmp_path, "hostfile = hosts\nnode = ash\nstate-dir = \"a 'b' #c\"",
               "localhost\ngone port=1\nadmin@birch.example.org port = 2222 slots=4\nbirch\n"
               "idle slots=0\n10.0.0.3 # old\nfe80::1\n^gone\n")
    assert own.hosts == [Host("ash", "localhost"), Host("birch", "admin@birch.example.org", "2222"),
                         Host("10.0.0.3", "10.0.0.3"), Host("fe80::1", "fe80::1")]
    assert own.get("state-dir") == "a 'b' #c"


@pytest.mark.parametrize("text, seconds", [
    ("30s", 30), ("1m30s", 90), ("1.5 min", 90), ("2500ms", 2.5), ("1e1s", 10), ("1d 1h", 90000)])
def test_the_stall_timeout(tmp_path, text, seconds):
    assert read(tmp_path, f"stall-timeout = {text}").stall_seconds == seconds


def test_names_and_paths_stay_text(tmp_path):
    site = Site(Path("/opt/a b"), Path("/etc/$(reboot) 'x'; y"))
    head, host = Host("ash", "ash"), Host("birch", "-oProxyCommand=$(id);'@birch", "`id`")
    *ssh, remote = commands.probe(site, host, head, sweep=False)
    assert ssh[-4:] == ["-p", "`id`", "--", host.login]
    assert shlex.split(remote)[:2] == ["/opt/a b/welford-launch", f"--config={site.config}"]

    (tmp_path / "ssh").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    (tmp_path / "agent").write_text(commands.agent([head, host]))
    done = run("/bin/sh", tmp_path / "agent", commands.label(1), "a b", env={"PATH": str(tmp_path)})
    assert done.stdout.splitlines() == [*ssh[1:], "a b"]
    assert printable("a\x1b[2J\nREADY=1 é") == "a\\x1b[2J\\nREADY=1 é"


def test_flags_follow_the_version_of_open_mpi_and_the_environment():
    def flags(version, environment):
        major = commands.open_mpi_major(f"mpirun (Open MPI) {version}\n")
        return " ".join(commands.parameters(major, Path("/a"), environment))

    assert "--mca plm_rsh_agent sh /a" in flags("4.1.4", {})
    assert "--prtemca plm_ssh_agent sh /a" in flags("5.0.11", {})
    assert "keepalive_time" not in flags("4.1.4", {"OMPI_MCA_oob_tcp_keepalive_time": "60"})
    assert "keepalive_time" not in flags("5.0.11", {"PRTE_MCA_oob_tcp_keepalive_time": "60"})
    for other in "HYDRA build details:\n  Version: 4.0.2", "mpirun (Open MPI) 3.1.6":
        with pytest.raises(Refusal, match="not that of Open MPI 4 or later"):
            commands.open_mpi_major(other)


def account_at(stage, nodes=NODES):
    account = Account(NODES, stall_seconds=30, now=0)
    for node in nodes:
        assert account.read_report(f"report {node} {stage} 7 3 4", now=1)
    return account


def test_a_job_serves_once_every_rank_does():
    account = account_at("serving", ["ash", "cedar"])
    assert not account.read_report("report dogwood serving 7 3 4", now=2)
    assert account.served_at is None
    account.read_report("report birch serving 6 1 1", now=3)
    assert (account.served_at, account.epoch, account.reporting, account.expected) == (3, 7, 3, 4)


@pytest.mark.parametrize("stage, lines, culprit, ending", [
    ("serving", [SILENT, "Process name: [[1,1],0]"], "cedar", True),
    ("serving", ["<3>welfordd birch: error: stall: the store thread of rank 1 has hung"],
     "birch", True),
    ("serving", ["mpirun noticed that process rank 1 with PID 5 on node x", SILENT], "birch", True),
    ("serving", ["  Remote daemon: [[60670,0],2] on node welford-rank2"], "cedar", True),
    ("serving", ["  Process name: [prterun-ash-1@1,1]"], "birch", True),
    ("serving", ["welfordd birch: error: disk full. Acknowledgements wait"], None, False),
    ("serving", ['welfordd ash: warning: refused "noticed that process rank 1 "'], None, False),
    ("joining", ["welfordd cedar: error: store is damaged", "Process name: [[1,1],0]"],
     "cedar", True),
    ("recovering", ["welfordd ash: error: birch refuses to join: its store"], "birch", False),
    ("recovering", ["welfordd ash: error: the store of the last root, birch,"], "ash", False),
    ("joining", ["welfordd birch: error: stall: the other ranks have not all started"], None, True),
])
def test_who_ended_the_job(stage, lines, culprit, ending):
    account = account_at(stage)
    for line in lines:
        account.read_log(line)
    assert (account.culprit(), account.ending) == (culprit, ending)


def test_a_rank_that_never_started_is_the_culprit_only_if_it_is_alone_in_that():
    assert account_at("joining", ["ash", "cedar"]).culprit() == "birch"
    assert account_at("joining", ["ash"]).culprit() is None


def test_an_error_that_a_start_got_over_is_forgotten():
    account = account_at("recovering")
    account.read_log("welfordd birch: error: disk full. Acknowledgements wait")
    for node in NODES:
        account.read_report(f"report {node} serving 1 3 3", now=2)
    account.read_log(SILENT)
    assert account.culprit() == "cedar"


def test_only_the_root_s_silence_is_a_hang():
    account = account_at("serving")
    account.read_report("report birch draining 1 3 3", now=30)
    account.check_silence(35)
    assert not account.ending
    account.check_silence(37)
    assert account.ending and "hung" in account.cause


def test_a_host_is_left_out_for_longer_and_longer_until_it_has_behaved():
    policy = Policy()
    bans = [policy.blame("cedar", now=0) for _ in range(2000)]
    assert bans[:5] == [0, 0, 30, 60, 120] and bans[-1] == 3600
    assert (policy.ban_left("cedar", 3000), policy.ban_left("birch", 0)) == (600, 0)
    policy.served(["ash", "birch"], seconds=9999)
    policy.served(NODES, seconds=599)
    assert policy.blame("cedar", now=0) == 3600
    policy.served(NODES, seconds=600)
    assert policy.blame("cedar", now=0) == 0


def test_failed_starts_slow_down_until_one_serves():
    policy = Policy()
    assert [policy.pause_after_failure() for _ in range(8)] == [0.5, 1, 2, 4, 8, 16, 30, 30]
    policy.served(NODES, seconds=1)
    assert policy.pause_after_failure() == 0.5


def test_hosts_are_taken_in_once_a_minute_at_most():
    policy = Policy()
    assert not policy.may_take_in(served_at=0, now=4) and policy.may_take_in(served_at=0, now=5)
    policy.took_in(now=5)
    assert not policy.may_take_in(served_at=7, now=64) and policy.may_take_in(served_at=7, now=65)


def test_a_config_may_differ_but_the_root_needs_a_state_folder():
    head = verdict.Findings(values={"threads": ["1"]})
    other = verdict.Findings(values={"threads": ["2"], "node": ["old"]})
    verdict.judge("birch", other, head)
    assert not other.fault
    assert other.warnings == {"config": "threads is 2 here and 1 on the head; "
                                        "node is ignored: the hostfile names this host birch"}
    other.values["state-dir"] = ["/state"]
    verdict.judge("birch", other, head)
    assert other.fault == "state: it has a state-dir, so the head needs one too"
