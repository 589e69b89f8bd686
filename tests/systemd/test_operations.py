"""The commands of docs/operations.md, as they stand there."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import pytest

from exact import assert_accurate
from harness import ROOT, run, wait_until
from hosts import network
from machine import boot

PAGE = (ROOT / "docs/operations.md").read_text()


def commands(section, page=PAGE):
    text = page.split(f"\n## {section}\n")[1].split("\n## ")[0]
    return re.findall(r"(?s)```sh\n(.*?)```", text)


SET_UP, AS_ADMIN = commands("Set up a cluster")
ADMIN = AS_ADMIN.splitlines()[0] + "\n"
RENEW, UPGRADE = re.findall("`(welford-launch --set-up .*?)`", PAGE)
AGAIN = "welford-launch --set-up"
CLIENT = "export WELFORD_TLS_CA=/etc/welford/ca.pem WELFORD_TOKEN_FILE=/etc/welford/push.token\n"
NODE_PID = "pgrep -f '^[^ ]*welfordd .* --launcher'"
SNAPSHOT = ("find /etc/welford /var/lib/welford/.ssh -printf '%p %C@\\n'; "
            "systemctl show welford -p InvocationID -p ExecReload")


@pytest.fixture
def site():
    """Four bare hosts. The user of the first has the package, and ssh and sudo on each."""
    with network("ash", "birch", "cedar", "dogwood") as hosts, ExitStack() as stack:
        machines = [stack.enter_context(boot(host, hosts, "sudo:runtime:base")) for host in hosts]
        machines[0].run("cp /mnt/welford.deb .; mkdir -m 700 .ssh; cd .ssh; "
                        "ssh-keygen -q -t ed25519 -N '' -f id_ed25519; "
                        "ssh-keyscan ash birch cedar dogwood >known_hosts", "user")
        key = machines[0].out("cat .ssh/id_ed25519.pub", "user")
        for machine in machines:
            machine.write("/etc/sudoers.d/user", "user ALL=(ALL) NOPASSWD: ALL\n")
            machine.run("mkdir -p .ssh; cat >.ssh/authorized_keys", "user", input=key)
        yield hosts, machines
        for machine in machines:
            print(machine.out("journalctl -u welford -n 60"))


def operate(machine, script, status=0):
    done = machine.run(script, "user", status=None)
    print(f"$ {script}\n{done.stdout}{done.stderr}")
    assert done.returncode == status
    return done.stdout + done.stderr


def push(machine, value):
    machine.run(f"{CLIENT} welford push x {value}")


def series(machine, name):
    """Asks with the token that the machine has, if it has tokens."""
    ask = f"""if [ -e /etc/welford/tokens ]; then
        awk '$1 == "admin" {{print $2}}' /etc/welford/tokens >token
        export WELFORD_TLS_CA=/etc/welford/ca.pem WELFORD_TOKEN_FILE=token; fi
        welford query {name} --fresh --json --timeout 60s"""
    return json.loads(machine.out(ask))["series"]


def assert_serves(machine, nodes, values):
    wait_until(lambda: machine.service("StatusText").startswith(f"{nodes} nodes"), nodes)
    assert_accurate(series(machine, "x")[0], values)


def wait_voters(machine, *names):
    wait_until(lambda: f"voters: {', '.join(names)}\n" in machine.out(
        "welford-launch --check", "welford", status=None), f"the voters {names}")


def assert_has_the_files_of_the_manual(machine, is_operators):
    expected = set()
    for paths, where, owner, mode in re.findall(r"(?m)^\| (`.*?) \| (.*?) \| (\S+) (\d+) \|", PAGE):
        for path in re.findall("`(.*?)`", paths) * (is_operators or where != "yours"):
            owner = {"root": "root:root", "you": "user:root", "welford": "welford:welford"}.get(
                owner, owner)
            expected.add(f"{path.removeprefix('~/.ssh/')} {owner} {mode}")
    assert set(machine.out("find /etc/welford /var/lib/welford/.ssh -type f "
                           "-printf '%P %u:%g %m\\n'").splitlines()) == expected


def test_the_life_of_a_cluster(site):
    hosts, machines = site
    ash, birch, cedar, dogwood = machines
    (stop,) = commands("Stop and start")
    add, remove = commands("Add or remove a host")
    (replace,) = commands("Replace a voter")
    (take_over,) = commands("Take over")
    assert (len(SET_UP.splitlines()), len(add.splitlines())) == (3, 2)

    said = operate(ash, SET_UP)
    assert "3 of 3 hosts are set up" in said
    assert said.split("To see the cluster:")[1].split()[:5] == AS_ADMIN.split()
    checked = ash.out("welford-launch --check", "welford")
    assert "voters: ash, birch, cedar\n" in checked and checked.count("over signed") == 2
    for machine in ash, cedar:
        sockets = machine.out("ss -HOtni state established sport gt 61699").splitlines()
        assert sockets and all("md5keys:" in line for line in sockets)
    assert "from 3 of 3 nodes" in operate(ash, AS_ADMIN)
    assert "TLS" in operate(ash, "welford status -s birch:7620", status=1)
    assert_has_the_files_of_the_manual(ash, True)
    assert_has_the_files_of_the_manual(cedar, False)
    assert "Permission denied" in cedar.run(f"{CLIENT} welford push x 1", "user",
                                            status=None).stderr
    cedar.run("usermod -aG welford-push user")
    cedar.run(f"{CLIENT} welford push x 1", "user")
    assert_serves(cedar, "3/3", [1])

    before = [machine.out(SNAPSHOT) for machine in machines[:3]]
    assert operate(ash, AGAIN).startswith("3 of 3 hosts")
    assert "Would reload ash, birch, cedar" in operate(ash, f"{AGAIN} --dry-run --renew push")
    assert [machine.out(SNAPSHOT) for machine in machines[:3]] == before

    assert "4 of 4 hosts are set up" in operate(ash, add)
    push(dogwood, 2)
    assert_serves(ash, "4/4", [1, 2])

    assert "4 of 4 hosts are stopped" in birch.out(stop, "user")
    for machine in machines:
        wait_until(lambda: machine.service("SubState") == "dead", "the service to stay down")
        assert (machine.service("Result"), machine.service("NRestarts")) == ("success", "0")
        machine.run("dpkg -i /mnt/welford.deb")  # an upgrade
        assert machine.service("SubState") == "dead"
    assert "4 of 4 hosts are set up" in operate(ash, AGAIN)
    assert_serves(ash, "4/4", [1, 2])

    operate(ash, ADMIN + remove)
    assert_serves(ash, "3/3", [1, 2])
    operate(ash, add)
    assert_serves(ash, "4/4", [1, 2])

    hosts[2].set_connected(False)
    push(cedar, 4)  # only its own journal has this
    assert_serves(birch, "3/4", [1, 2])
    assert "FAILED cedar: ssh: connect" in operate(ash, AGAIN, status=1)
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


def counts(machine):
    return {each["name"]: each["count"] for each in series(machine, "'load.*'")}


@contextmanager
def load(machines, *scripts):
    """On each machine, each script pushes 1, 2, 3 and so on to a series of its own. A script reads
    those from its input, and has the series in $name. At the end each must be counted once."""
    def feed(machine, number, script):
        machine.run(f"""{CLIENT} name=load.{machine.name}.{number}; n=0
            while [ ! -e stop ]; do n=$((n + 1)); echo $n; echo $n >sent$name; sleep 0.05; done |
            {script}""", timeout=900)
        return f"load.{machine.name}.{number}", int(machine.out(f"cat sentload.*.{number}"))

    def wait_flowing():
        before = counts(machines[0])
        wait_until(lambda: len(counts(machines[0]).items() - before.items()) == len(feeds),
                   "samples from every client")

    with ThreadPoolExecutor(len(machines) * len(scripts)) as pool:
        feeds = [pool.submit(feed, machine, *each)
                 for machine in machines for each in enumerate(scripts)]
        try:
            wait_flowing()
            yield wait_flowing
            wait_flowing()
        finally:
            for machine in machines:
                machine.run("touch stop")
            sent = dict(each.result() for each in feeds)
    print(sent)
    assert {each["name"]: (each["count"], each["sum"]) for each in series(machines[0], "'load.*'")
            } == {name: (last, last * (last + 1) / 2) for name, last in sent.items()}


ONE_CONNECTION = "welford push $name --retry 5m"
# Each sample has a connection of its own, and no second try.
MANY_CONNECTIONS = "while read -r n; do welford push $name $n -s birch:7620 --retry 0s; done"


def test_a_token_and_the_certificates_are_replaced_and_a_backup_is_taken_under_load(site):
    _, (ash, birch, cedar, _) = site
    add_token, withdraw_token = commands("Replace a token or a certificate")[0].split("\n", 1)
    served = ("openssl s_client -connect birch:7620 </dev/null 2>/dev/null | openssl x509 -serial "
              "-noout")
    operate(ash, SET_UP)
    cedar.run("cp /etc/welford/push.token old.token")
    serial = ash.out(served)
    starts = [machine.out(NODE_PID) for machine in (ash, birch, cedar)]

    with load([ash, cedar], ONE_CONNECTION, MANY_CONNECTIONS) as wait_flowing:
        for step in add_token, withdraw_token, RENEW:
            assert "Reloaded ash, birch, cedar" in operate(ash, step)
            wait_flowing()
        least = counts(ash)
        operate(ash, f"{ADMIN} welford backup saved")
        most = counts(ash)
    assert ash.out(served) not in ("", serial)
    # Each lasting connection was closed once, as its token was withdrawn, and came back.
    assert [json.loads(ash.out(f"{ADMIN} welford status --json -s {name}:7620"))["refused"]
            for name in ("birch", "ash", "cedar")] == [{}, *[{"unauthenticated": 1}] * 2]
    assert "token" in cedar.run(f"{CLIENT} welford push x 1 --token-file old.token",
                                status=1).stderr
    assert starts == [each.out(NODE_PID) for each in (ash, birch, cedar)]

    operate(ash, "sudo welford-launch --restore saved")
    restored = series(cedar, "'load.*'")
    assert len(restored) == 4
    for each in restored:
        assert least[each["name"]] <= each["count"] <= most[each["name"]]
        assert_accurate(each, range(1, int(each["count"]) + 1))


def test_a_newer_package_and_a_setting_go_to_one_host_at_a_time(site):
    _, (ash, birch, cedar, _) = site
    operate(ash, SET_UP)
    ash.run("dpkg-deb -R welford.deb tree; sed -i '/^Version/s/$/+1/' tree/DEBIAN/control; "
            "dpkg-deb --root-owner-group -Znone -b tree welford.deb", "user")
    with load([birch], ONE_CONNECTION):
        assert "Upgraded ash (3 of 3)" in operate(ash, UPGRADE)
        ash.write("/etc/welford/welford.conf", "threads = 2\n")
        assert "(3 of 3)" in operate(ash, AGAIN)
    assert cedar.out("dpkg-query -W welford").endswith("+1")
    assert json.loads(ash.out(f"{ADMIN} welford status --json -s cedar:7620"))["threads"] == 2
    assert "the package is the older" in operate(ash, f"{AGAIN} --package /mnt/welford.deb", 2)


def test_a_package_with_another_tree_protocol_goes_to_one_host_at_a_time(site):
    _, (ash, birch, _, _) = site
    operate(ash, SET_UP)
    ash.run("dpkg-deb -R welford.deb tree; sed -i '/^Version/s/$/+1/' tree/DEBIAN/control; "
            "cp /mnt/welfordd_later_1 tree/usr/bin/welfordd; "
            "dpkg-deb --root-owner-group -Znone -b tree welford.deb", "user")
    with load([birch], ONE_CONNECTION):
        assert "3 of 3 hosts are set up" in operate(ash, UPGRADE)
    assert json.loads(ash.out(f"{ADMIN} welford status --json"))["version"] == "99.0"


def test_a_bad_setting_costs_one_host_however_often_it_is_tried(site):
    _, (ash, birch, cedar, _) = site
    operate(ash, SET_UP)
    starts = [machine.out(NODE_PID) for machine in (ash, cedar)]
    ash.write("/etc/welford/welford.conf", "statsd = 192.0.2.1:8125\ntrusted-network = on\n")
    assert "not restarted, since birch failed" in operate(ash, AGAIN, 1)
    assert "since birch has this change and is down" in operate(ash, AGAIN, 1)
    assert starts == [machine.out(NODE_PID) for machine in (ash, cedar)]
    ash.run("sed -i '/^statsd/d; /^trusted-network/d' /etc/welford/welford.conf")
    assert "3 of 3 hosts are set up" in operate(ash, AGAIN)


def test_root_follows_no_link_of_the_services_user(site):
    _, (ash, birch, _, _) = site
    for machine in ash, birch:
        machine.run("dpkg -i /mnt/welford.deb")
    birch.run("mkdir -m 700 /private")
    birch.run("ln -s /private .ssh", "welford")
    ash.write("/etc/welford/hosts", "ash\nbirch\ncedar\n")
    assert "run this without sudo" in operate(
        ash, f"sudo cp -r .ssh/known_hosts /etc/ssh/ssh_known_hosts; sudo {AGAIN} --dry-run", 1)
    said = operate(ash, f"sudo cp -r .ssh /root; sudo {AGAIN} --dry-run --login user", 1)
    assert re.search("FAILED birch: .*Permission denied", said)
    assert "FAILED cedar: Welford is not installed" in said
    birch.run("chmod 755 /private")
    ash.run("sed -i /cedar/d /etc/welford/hosts")
    assert re.search("FAILED birch: .*Permission denied", operate(ash, AGAIN, 1))
    assert birch.out("ls -A /private") == ""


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
    key = ash.out("cat .ssh/id_ed25519", "welford")

    ash.run("systemctl stop welford; dpkg -i --force-confold /mnt/welford.deb")
    assert "3 of 3 hosts are set up" in operate(ash, UPGRADE)
    wait_voters(ash, "ash", "birch", "cedar")
    assert cedar.out("cat .ssh/id_ed25519", "welford") == key
    ash.run("welford push x 4 -s birch:7620", "user")  # still with no TLS
    assert_serves(cedar, "3/3", [1, 2, 3, 4])

    assert "3 of 3 hosts are set up" in operate(ash, f"{AGAIN} --tls")
    assert "TLS" in operate(ash, "welford push x 8 -s birch:7620", status=1)
    hosts[0].set_connected(False)
    assert_serves(cedar, "2/3", [1, 2, 3, 4])
