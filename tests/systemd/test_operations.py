"""The commands of docs/operations.md, as they stand there."""

import re
from contextlib import ExitStack

import pytest

from exact import assert_accurate
from harness import ROOT, wait_until
from hosts import network
from machine import boot

PAGE = (ROOT / "docs/operations.md").read_text()


def commands(section):
    text = PAGE.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(r"(?s)```sh\n(.*?)```", text)


@pytest.fixture
def site():
    """Four hosts with the package, whose user can use ssh and sudo on each."""
    with network("ash", "birch", "cedar", "dogwood") as hosts, ExitStack() as stack:
        machines = [stack.enter_context(boot(host, hosts, "sudo:runtime:base")) for host in hosts]
        machines[0].run("ssh-keygen -q -t ed25519 -N '' -f key", "user")
        key = machines[0].out("cat key", "user") + "\n"
        for machine in machines:
            machine.run("dpkg -i /mnt/welford.deb")
            machine.write("/etc/sudoers.d/user", "user ALL=(ALL) NOPASSWD: ALL\n")
            machine.run("umask 77; mkdir .ssh; cd .ssh; cat >id_ed25519; "
                        "ssh-keygen -y -f id_ed25519 >authorized_keys; "
                        "ssh-keyscan ash birch cedar dogwood >known_hosts", "user", input=key)
        yield hosts, machines


def test_the_life_of_a_cluster(site):
    hosts, (ash, birch, cedar, dogwood) = site
    configure, make_key, spread, start = commands("Set up a cluster")
    add, remove = commands("Add or remove a host")
    (take_over,) = commands("Lose the head")

    def spread_to(head, names):
        head.run(spread.replace("birch cedar", names), "user")

    def assert_serves(head, nodes, values):
        wait_until(lambda: head.service("StatusText").startswith(f"{nodes} nodes"), nodes)
        assert_accurate(head.query("x")["series"][0], values)

    ash.run("systemctl enable --now welford")  # as the page on installing leaves it
    ash.run(configure + make_key, "user")
    assert "Host key verification failed" in ash.out(start, "user", status=1)
    assert "3 of 3 hosts can run" in ash.out(spread + start, "user")
    ash.run("welford push -s cedar:7620 x 1", "user")
    assert_serves(ash, "3/3", [1])

    spread_to(ash, "dogwood")
    ash.run(add, "user")
    dogwood.run("welford push x 2", "user")
    assert_serves(ash, "4/4", [1, 2])
    ash.run(remove, "user")
    assert_serves(ash, "3/3", [1, 2])

    ranks = birch.pids("welfordd")
    for machine in birch, cedar, ash:  # an upgrade
        assert birch.pids("welfordd") == ranks
        machine.run("dpkg -i /mnt/welford.deb")
    wait_until(lambda: birch.pids("welfordd") not in ([], ranks), "the restart")
    assert_serves(ash, "3/3", [1, 2])

    hosts[0].set_connected(False)
    ash.run("welford push x 4", "user")  # only its own journal has this
    ash.run("systemctl kill --signal KILL welford; systemctl disable --now welford")
    birch.run(make_key, "user")
    spread_to(birch, "cedar")
    birch.run(take_over, "user")
    assert_serves(birch, "2/3", [1, 2])
    hosts[0].set_connected(True)
    spread_to(birch, "ash")
    assert_serves(birch, "3/3", [1, 2, 4])
    assert birch.out("journalctl -u welford").count("hosts, with --take-over") == 1
