"""The commands of docs/operations.md, as they stand there."""

import json
import re
from contextlib import ExitStack

import pytest

from exact import assert_accurate
from harness import ROOT, run, wait_until
from hosts import network
from machine import boot

PAGE = (ROOT / "docs/operations.md").read_text()


def commands(section, page=PAGE):
    text = page.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(r"(?s)```sh\n(.*?)```", text)


@pytest.fixture
def site():
    """Four hosts, whose user can use ssh and sudo on each."""
    with network("ash", "birch", "cedar", "dogwood") as hosts, ExitStack() as stack:
        machines = [stack.enter_context(boot(host, hosts, "sudo:runtime:base")) for host in hosts]
        machines[0].run("ssh-keygen -q -t ed25519 -N '' -f key", "user")
        key = machines[0].out("cat key", "user") + "\n"
        for machine in machines:
            machine.write("/etc/sudoers.d/user", "user ALL=(ALL) NOPASSWD: ALL\n")
            machine.run("umask 77; mkdir .ssh; cd .ssh; cat >id_ed25519; "
                        "ssh-keygen -y -f id_ed25519 >authorized_keys; "
                        "ssh-keyscan ash birch cedar dogwood >known_hosts", "user", input=key)
        yield hosts, machines
        for machine in machines:
            print(machine.out("journalctl -u welford -n 60"))


def assert_serves(machine, nodes, values):
    wait_until(lambda: machine.service("StatusText").startswith(f"{nodes} nodes"), nodes)
    assert_accurate(machine.query("x")["series"][0], values)


def wait_voters(machine, *names):
    wait_until(lambda: f"voters: {', '.join(names)}\n" in machine.out(
        "welford-launch --check", "welford", status=None), f"the voters {names}")


def test_the_life_of_a_cluster(site):
    hosts, machines = site
    ash, birch, cedar, dogwood = machines
    configure, make_key, spread, start = commands("Set up a cluster")
    (stop,) = commands("Stop and start")
    add, remove = commands("Add or remove a host")
    (replace,) = commands("Replace a voter")
    (take_over,) = commands("Take over")
    for machine in machines:
        machine.run("dpkg -i /mnt/welford.deb")

    ash.run("systemctl enable --now welford")  # as the page on installing allows
    ash.run("welford push x 1", "user")
    ash.run(configure + make_key, "user")
    assert "Host key verification failed" in ash.out("welford-launch --check", "welford", status=1)
    assert "3 of 3 hosts can run" in ash.out(spread + start, "user")
    wait_voters(ash, "ash", "birch", "cedar")
    assert_serves(cedar, "3/3", [1])

    ash.write("/etc/welford/hosts", "dogwood\n")
    ash.run(spread + add, "user")
    dogwood.run("welford push x 2", "user")
    assert_serves(ash, "4/4", [1, 2])

    assert "4 of 4 hosts are stopped" in birch.out(stop, "user")
    for machine in machines:
        wait_until(lambda: machine.service("SubState") == "dead", "the service to stay down")
        assert (machine.service("Result"), machine.service("NRestarts")) == ("success", "0")
        machine.run("dpkg -i /mnt/welford.deb")  # an upgrade
        assert machine.service("SubState") == "dead"
    assert "4 of 4 hosts can run" in ash.out(start, "user")
    assert_serves(ash, "4/4", [1, 2])

    ash.run("sed -i /dogwood/d /etc/welford/hosts")
    ash.run(spread + remove, "user")
    assert_serves(ash, "3/3", [1, 2])
    ash.write("/etc/welford/hosts", "dogwood\n")
    ash.run(spread + add, "user")
    assert_serves(ash, "4/4", [1, 2])

    hosts[2].set_connected(False)
    cedar.run("welford push x 4", "user")  # only its own journal has this
    assert_serves(birch, "3/4", [1, 2])
    assert "The voters are ash, birch, dogwood" in birch.out(replace, "user")
    hosts[0].set_connected(False)
    assert_serves(birch, "2/4", [1, 2])

    for machine in ash, dogwood:
        machine.run("systemctl kill --signal KILL welford; systemctl stop welford")
    wait_until(lambda: "majority of the voters" in birch.service("StatusText"), "the advice")
    assert "birch has taken over" in birch.out(take_over, "user")
    assert_serves(birch, "1/4", [1, 2])
    for host, machine in zip(hosts, machines):
        host.set_connected(True)
        machine.run("systemctl start welford")
    assert_serves(birch, "4/4", [1, 2, 4])
    assert birch.out("journalctl -u welford").count("hosts, with --take-over") == 1


def test_the_upgrade_from_0_1_0(site):
    hosts, (ash, birch, cedar, _) = site
    old_page = run("git", "show", "4ebd262:docs/operations.md", cwd=ROOT).stdout
    for machine in ash, birch, cedar:
        machine.run("dpkg -i /mnt/welford-0.1.0.deb")
    ash.run("".join(commands("Set up a cluster", old_page)), "user")
    for value, machine in enumerate((ash, birch, cedar), 1):
        machine.run(f"welford push x {value}", "user")
    assert_serves(ash, "3/3", [1, 2, 3])
    assert json.loads(ash.out("welford status --json"))["version"] == "0.1.0"

    upgrade = "dpkg -i --force-confold /mnt/welford.deb"
    ash.run(f"systemctl stop welford; {upgrade}; systemctl start welford")
    assert_serves(ash, "1/3", [1, 2, 3])
    wait_until(lambda: "birch is left out: version: 0.1.0 here" in ash.out("journalctl -u welford"),
               "the head to name the old version")
    for machine in birch, cedar:
        machine.run(upgrade)
    wait_until(lambda: ash.service("StatusText").endswith("no service on: birch, cedar"),
               "the head to say who lacks the service")
    ash.run("welford push x 4", "user")
    assert_serves(ash, "1/3", [1, 2, 3, 4])

    assert "3 of 3 hosts can run" in ash.out("".join(commands("Set up a cluster")[1:]), "user")
    wait_voters(ash, "ash", "birch", "cedar")
    assert_serves(cedar, "3/3", [1, 2, 3, 4])
    hosts[0].set_connected(False)
    assert_serves(cedar, "2/3", [1, 2, 3, 4])
