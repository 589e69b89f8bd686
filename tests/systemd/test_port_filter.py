"""The port filter and `systemctl reload`, under the real units."""

import json
import re

import pytest

from harness import ROOT, wait_until
from listeners import CONNECT, MPI_PORTS, parse_listeners, reached
from test_service import CONFIG, jobs_of, join, node_of, wait_for_another_job

OPEN = "Open MPI's ports are open: "


def start(head, other):
    for machine in other, head:
        machine.run("systemctl start welford")
    wait_for_another_job(head, 0, "2/2")


def tables(machine):
    return machine.out("nft list tables").splitlines()


def warnings(machine):
    return json.loads(machine.out("welford status --json"))["warnings"]


def targets(machine, *addresses):
    found = [each for each in parse_listeners(machine.out("ss -Hltnp"))
             if each.program != "sshd" and each.port not in (22, 7620, 7820)]
    assert len(found) >= 4 and all(each.port in MPI_PORTS for each in found), found
    return {target for each in found for target in each.targets(addresses)}


def reached_by(machine, user, wanted):
    return set(machine.out(f"python3 - {' '.join(wanted)}", user, input=CONNECT).split())


def test_the_filter_comes_and_goes_with_the_service(servers):
    head, other = servers
    join(head, other)
    head.run("nft add table inet other")
    start(head, other)
    assert tables(head) == ["table inet other", "table inet welford_ports"]
    assert head.run("systemd-analyze verify --man=no welford-port-filter.service").stderr == ""
    assert not warnings(head)
    assert head.out("welford-launch --check", "welford").count("filter   ok") == 2

    ssh = {f"{machine.ip}/22" for machine in servers}
    remote = targets(head, head.ip) | targets(other, other.ip)
    assert reached([], remote | ssh) == ssh  # from the bridge, which is no member
    for machine in servers:
        assert reached_by(machine, "user", remote | ssh | targets(machine, "127.0.0.1")) == ssh

    # Its death and its restart open nothing, and the job goes on meanwhile.
    jobs, table = jobs_of(head), head.out("nft --stateless list ruleset")
    head.run("systemctl kill --signal STOP --kill-whom main welford")  # so it cannot send its lists
    for order in "kill --signal KILL", "restart":
        head.run(f"systemctl {order} welford-port-filter")
        wait_until(lambda: head.out("nft --stateless list ruleset") != table or head.out(
            "systemctl show --value -p SubState welford-port-filter") == "running", "the filter")
        assert head.out("nft --stateless list ruleset") == table
    head.run("systemctl kill --signal CONT --kill-whom main welford")
    assert jobs_of(head) == jobs
    head.run("systemctl restart welford")
    wait_for_another_job(head, jobs, "2/2")
    assert reached([], targets(head, head.ip)) == set()

    other.run("systemctl stop welford")
    wait_until(lambda: not tables(other), "the filter to go")
    other.run("systemctl start welford")
    head.run("welford-launch --stop-cluster", "welford")
    other.run("systemctl start welford; dpkg --remove welford")
    assert not tables(other)
    wait_until(lambda: tables(head) == ["table inet other"], "the filter to go with the cluster")
    assert head.out("systemctl list-units --failed --no-legend 'welford*'") == ""


@pytest.mark.parametrize("fault, cause", [
    ("mount --bind /bin/false /usr/sbin/nft", "nft failed: status 1"),
    ("systemctl mask welford-port-filter", "welford-port-filter.service does not run")])
def test_the_nodes_serve_and_say_why_when_the_filter_fails(servers, fault, cause):
    head, other = servers
    join(head, other)
    other.run(fault)
    start(head, other)
    other.run("welford push x 1", "user")
    assert head.query("x")["series"][0]["count"] == 1
    wait_until(lambda: any(OPEN + cause in text for text in warnings(head)), "the warning")
    assert OPEN + cause in other.out("systemctl status --full welford")
    assert OPEN + cause in head.out("welford-launch --check", "welford")

    other.run("mkdir /etc/systemd/system/welford.service.d")
    other.write("/etc/systemd/system/welford.service.d/override.conf",
                re.search(r"(?s)```ini(.*?)```", (ROOT / "docs/network.md").read_text())[1])
    jobs = jobs_of(head)
    other.run("systemctl daemon-reload; systemctl restart welford")
    wait_for_another_job(head, jobs, "2/2")
    wait_until(lambda: not warnings(head), "the manual's setting to end the warning")


def test_a_reload_takes_good_files_and_fails_on_bad_ones(servers):
    def admits(letter):
        return host.run(f"echo {letter * 32} >token; welford status --token-file token",
                        status=None).returncode == 0

    host = servers[0]
    host.run(f"dpkg -i /mnt/welford.deb; echo read {'a' * 32} >/etc/welford/tokens")
    host.write(CONFIG, "tokens = tokens\n")
    host.run("systemctl start welford")
    node = node_of(host)
    host.run(f"echo read {'b' * 32} >/etc/welford/tokens; systemctl reload welford")
    wait_until(lambda: admits("b") and not admits("a"), "the new token")
    host.run("echo read short >/etc/welford/tokens; systemctl reload welford", status=1)
    wait_until(lambda: "too short" in host.out("systemctl status --full welford"), "the cause")
    assert admits("b") and (host.service("ActiveState"), node_of(host)) == ("active", node)
