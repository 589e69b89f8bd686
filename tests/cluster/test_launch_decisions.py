"""The pure parts of welford-launch."""

import os
import shlex
import signal
import sys
from pathlib import Path

import pytest

from harness import BUILD, ROOT, run

sys.path.insert(0, str(ROOT / "deploy" / "launch"))

from welford_launch import Refusal, commands, examine, lineup, policy  # noqa: E402
from welford_launch import settings, verdict  # noqa: E402
from welford_launch.reports import Findings, Service, Status  # noqa: E402
from welford_launch.service import printable  # noqa: E402
from welford_launch.settings import Host, Site  # noqa: E402

LISTED = ["ash", "birch", "cedar", "dogwood", "elm"]
VOTERS = LISTED[:3]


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


def test_names_and_paths_stay_text(tmp_path):
    site = Site(Path("/opt/a b"), Path("/etc/$(reboot) 'x'; y"))
    host = Host("birch", "-oProxyCommand=$(id);'@birch", "`id`")
    *ssh, remote = commands.probe(site, host, "ash", "look")
    assert ssh[-4:] == ["-p", "`id`", "--", host.login]
    assert shlex.split(remote)[:2] == ["/opt/a b/welford-launch", f"--config={site.config}"]

    (tmp_path / "ssh").write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    (tmp_path / "ssh").chmod(0o755)
    theirs = Service(scratch="/run/$(id) a", has_filter=True)
    (tmp_path / "agent").write_text(
        commands.agent(site, [commands.Member(host, theirs, "/$(id) a")], "admit job '$(id)"))
    done = run("/bin/sh", tmp_path / "agent", commands.label(1), "a b", env={"PATH": str(tmp_path)})
    *login, pinning, scratch, probe, errand, _, helper = done.stdout.splitlines()
    assert (login, scratch, helper) == (ssh[1:], "export TMPDIR='/run/$(id) a';", "a b")
    assert shlex.split(f"{probe} {errand}") == [*shlex.split(remote)[:-1], "admit job '$(id)"]
    assert run("sh", "-c", f'{pinning} echo "$LD_LIBRARY_PATH $WELFORD_MPI_KEY"',
               env={"LD_LIBRARY_PATH": "/x"}).stdout == "/opt/lib/welford:/x /$(id) a\n"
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


def member(**changes):
    return Status(**{"cluster": "c1", "generation": 7, "voters": VOTERS, "head": "ash", **changes})


def seen(status, **service):
    return Findings(status=status, service=Service(**service))


def line_up(me="ash", banned=(), take_over=False, listed=LISTED, **answers):
    found = {node: answers[node] if isinstance(answers[node], Findings) else seen(answers[node])
             for node in listed if node in answers}
    return lineup.line_up(me, listed, found, banned, take_over)


@pytest.mark.parametrize("status, places", [
    (member(), [0, 1, 2, None]),
    (member(head="cedar"), [1, 2, 0, None]),
    (member(culprit="ash"), [0, 0, 2, None]),
    (member(culprit="birch"), [0, 1, 2, None]),
    (member(head="dogwood"), [0, 1, 2, None]),
    (member(voters=["birch", "dogwood", "ash"], old_voters=VOTERS), [0, 1, 3, 2]),
    (member(trouble="disk full"), [3, 3, 3, None]),
    (member(voters=["ash"], trouble="disk full"), [0, None, None, None]),
    (Status(), [0, 1, 2, None]),
])
def test_whose_turn_it_is(status, places):
    assert [lineup.place(node, status, LISTED, crashed=False) for node in LISTED[:4]] == places


def test_a_head_whose_node_has_crashed_lets_the_others_go_first():
    assert lineup.place("ash", member(), LISTED, crashed=True) == 3


def test_a_job_has_its_head_first_and_only_hosts_that_are_free():
    chosen = line_up("cedar", ash=member(), birch=Findings(faults={"ssh": "timed out"}),
                     cedar=member(), dogwood=Status(), elm=member(phase="stopping"))
    assert (chosen.hosts, chosen.obstacle) == (["cedar", "ash", "dogwood"], "")
    assert chosen.left_out == {"birch": "ssh: timed out", "elm": "its node is stopping"}


def test_a_job_needs_a_majority_of_the_newest_voters_old_and_new():
    assert "lacks birch, cedar" in line_up(ash=member(), dogwood=member(), elm=member()).obstacle
    assert not line_up(ash=member(), take_over=True).obstacle
    changing = member(generation=8, voters=["ash", "birch", "dogwood"], old_voters=VOTERS)
    assert "lacks birch, cedar" in line_up(ash=member(), dogwood=changing).obstacle
    assert "lacks birch, dogwood" in line_up(ash=changing, cedar=member()).obstacle
    assert not line_up(ash=member(), birch=changing).obstacle
    taken_over = member(take_overs=1, generation=2, voters=["elm"])
    assert line_up(ash=member(), birch=member(), elm=taken_over).obstacle == \
        "only the voters launch: elm"


def test_a_banned_host_joins_only_if_the_majority_needs_it():
    hosts = {"ash": member(), "birch": member(), "dogwood": member()}
    assert line_up(banned=["birch"], cedar=member(), **hosts).hosts == ["ash", "cedar", "dogwood"]
    chosen = line_up(banned=["birch", "dogwood"], **hosts)
    assert (chosen.hosts, chosen.obstacle) == (["ash", "birch"], "")


def test_a_cluster_is_founded_only_where_none_shows():
    assert not line_up(ash=Status(), cedar=Status()).obstacle
    assert not line_up(ash=Status(), listed=["ash", "birch"]).obstacle
    assert "needs birch or cedar" in line_up(ash=Status(), dogwood=Status()).obstacle
    assert "only the first" in line_up("birch", ash=Status(), birch=Status()).obstacle
    for take_over in False, True:
        assert "the cluster's state" in line_up(take_over=take_over, ash=Status(), birch=Status(),
                                                elm=member(phase="stopping")).obstacle
    assert not line_up("birch", birch=Status(), cedar=member()).obstacle


def test_clusters_do_not_mix_and_a_stray_one_gains_no_host():
    hosts = {"ash": member(), "birch": member(), "cedar": Status(),
             "dogwood": member(cluster="c2", voters=["dogwood"], generation=99)}
    chosen = line_up(**hosts)
    assert chosen.hosts == VOTERS and "another cluster" in chosen.left_out["dogwood"]
    assert line_up("dogwood", **hosts).hosts == ["dogwood"]
    assert "head needs one" in line_up(ash=member(durable=False), birch=member()).left_out["birch"]


def test_a_launcher_gives_way_to_one_that_leads_its_cluster():
    hosts = {"ash": member(), "birch": member()}
    assert line_up(cedar=seen(member(), leading=True), **hosts).other_head == "cedar"
    assert not line_up(cedar=seen(member(cluster="c2"), leading=True), **hosts).obstacle
    assert not line_up(ash=member(take_overs=1, voters=["ash"]),
                       cedar=seen(member(), leading=True)).obstacle
    hung = Findings(faults={"node": "it hangs"}, service=Service(leading=True))
    assert not line_up(cedar=hung, **hosts).obstacle
    assert line_up(take_over=True, ash=member(),
                   elm=member(phase="serving", head="birch")).other_head == "birch"


def test_few_hosts_try_their_ssh_and_only_to_the_voters():
    many = LISTED + [f"gpu{number}" for number in range(195)]
    status = member(voters=["ash", "birch", "gpu100"])
    tries = {node: lineup.peers_to_try(node, status, many) for node in many}
    assert sum(peers is not None for peers in tries.values()) == 9
    assert (tries["gpu100"], tries["cedar"]) == (["ash", "birch"], ["ash", "birch", "gpu100"])
    assert lineup.peers_to_try("birch", member(voters=["ash"]), many) == ["ash", "cedar"]


@pytest.mark.parametrize("errors, obstacle", [
    ({"ash": "", "birch": "", "cedar": "Connection timed out"}, ""),
    ({"ash": "", "birch": "No route", "cedar": "No route"}, "ssh to birch: No route"),
    ({"ash": "", "birch": "", "cedar": "Permission denied"}, "ssh to cedar: Permission denied"),
])
def test_a_voter_that_is_down_does_not_keep_a_host_from_replacing_it(errors, obstacle):
    assert lineup.against_launching("dogwood", member(), LISTED, errors) == obstacle


def test_a_host_is_left_out_for_longer_and_longer_until_it_has_behaved():
    strikes = policy.Strikes()
    bans = [strikes.blame("cedar", now=0) for _ in range(2000)]
    assert bans[:5] == [0, 0, 30, 60, 120] and bans[-1] == 3600
    assert strikes.bans(now=3000) == {"cedar": 600}
    assert strikes.blame("cedar", now=4199) == 3600
    assert strikes.blame("cedar", now=4199 + 4200) == 0
    assert strikes.blame("birch", now=0, certain=True) == 30


def test_with_no_culprit_named_the_hosts_that_fell_are_blamed():
    found = {"birch": seen(member(), node_age_seconds=61), "elm": Findings(faults={"ssh": "no"}),
             "cedar": seen(member(), node_age_seconds=1)}
    assert policy.fallen(LISTED[1:], found, job_age_seconds=60) == ["cedar", "dogwood", "elm"]


def test_pauses_double_until_a_success():
    backoff = policy.Backoff(0.5, 30)
    assert [backoff.pause() for _ in range(8)] == [0.5, 1, 2, 4, 8, 16, 30, 30]
    backoff.reset()
    assert backoff.pause() == 0.5


def test_the_check_does_not_wait_for_a_sync_that_hangs(tmp_path, monkeypatch):
    assert examine.try_disk_apart(tmp_path, "ash")[0]
    monkeypatch.setattr(os, "fsync", lambda _: signal.pause())
    monkeypatch.setattr(examine, "DISK_SECONDS", 0.1)
    works, text, _ = examine.try_disk_apart(tmp_path, "ash")
    assert not works and "a write and a sync take over" in text
    assert not list(tmp_path.iterdir())


def test_a_config_may_differ():
    other = Findings(values={"threads": ["2"], "node": ["old"]})
    verdict.compare("birch", other, "ash", {"threads": ["1"]})
    assert not other.fault
    assert other.warnings == {"config": "threads is 2 here and 1 on ash; "
                                        "node is ignored: the hostfile names this host birch"}
