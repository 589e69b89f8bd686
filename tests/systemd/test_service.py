"""The package and its service, from install to purge."""

import re

from exact import assert_accurate
from harness import ROOT, wait_until

INSTALL = "dpkg -i /mnt/welford.deb"
CONFIG = "/etc/welford/welford.conf"
JOB = "welfordd", "mpirun", "orted"


def wait_for_another_job(head, ranks, nodes):
    def serves():
        now = head.pids("welfordd")
        return (now and now != ranks and head.service("SubState") == "running" and
                head.run("welford status --wait 1s", status=None).returncode == 0)

    wait_until(serves, "another job", timeout=120)
    assert head.query("x")["nodes"]["reporting"] == nodes


def assert_stops_clean(head, *others):
    head.run("systemctl stop welford")
    assert [head.service(field) for field in ("ActiveState", "Result", "ExecMainStatus")] == [
        "inactive", "success", "0"]
    assert not any(head.pids(program) for program in JOB)
    for machine in others:
        assert not machine.pids("welfordd")
        wait_until(lambda: not machine.pids("orted"), "Open MPI's helper to end", timeout=5)


def test_one_host_from_install_to_purge(servers):
    host = servers[0]
    assert host.run(INSTALL).stderr.count("warning") == 0
    assert host.out("dpkg --verify welford; getent passwd welford").endswith(
        ":/var/lib/welford:/bin/sh")
    assert "Chart.js Contributors" in host.out("cat /usr/share/doc/welford/copyright")
    assert (host.service("UnitFileState"), host.service("ActiveState")) == ("disabled", "inactive")
    assert host.run("systemd-analyze verify --man=no welford.service").stderr == ""
    print(host.out("systemd-analyze security --threshold=30 welford").splitlines()[-1])

    host.run("systemctl enable --now welford")
    host.run("welford push x --retry 1ms 1 2 4", "user")  # ready means that it serves
    assert host.out("ps -o user= -C welfordd") == "welford"
    wait_until(lambda: re.fullmatch(r"1/1 nodes reporting, epoch \d+", host.service("StatusText")))

    host.write(CONFIG, "interval = 200ms\n")
    ranks = host.pids("welfordd")
    host.run(INSTALL)  # an upgrade
    wait_for_another_job(host, ranks, 1)
    assert host.service("UnitFileState") == "enabled"
    assert_stops_clean(host)

    host.run("systemctl start welford; dpkg --remove welford")
    assert not host.pids("welfordd") and host.service("LoadState") == "not-found"
    assert host.out(f"tail -n 1 {CONFIG}") == "interval = 200ms"
    host.run("dpkg --purge welford")
    assert host.out("find /etc /usr -iname '*welford*'") == ""
    host.run(f"{INSTALL}; systemctl start welford")
    assert_accurate(host.query("x")["series"][0], [1, 2, 4])


def test_the_manual_sets_up_the_service_from_source(servers):
    host = servers[0]
    manual = (ROOT / "docs/install.md").read_text()
    host.run("tar -C / -xf /mnt/usr-local.tar")
    host.run(re.search(r"(?s)do what the package does.*?```sh(.*?)```", manual)[1])

    # The sandbox keeps it from a state folder elsewhere, until that is allowed.
    host.run("install -d -o welford /data/welford; mkdir /etc/systemd/system/welford.service.d; "
             f"sed -i s,/var/lib/welford/state,/data/welford, {CONFIG}; "
             "systemctl start --no-block welford")
    wait_until(lambda: "/data/welford" in host.service("StatusText"), "the refusal")
    host.write("/etc/systemd/system/welford.service.d/override.conf",
               re.search(r"(?s)```ini(.*?)```", manual)[1])
    host.run("systemctl stop welford; systemctl daemon-reload; systemctl start welford")
    host.run("welford push x 1", "user")
    assert host.out("ls /data/welford") == "ash"


def join(head, other):
    for machine in head, other:
        machine.run(INSTALL)
        machine.write(CONFIG, "hostfile = /etc/welford/hosts\nstall-timeout = 5s\n")
        machine.write("/etc/welford/hosts", f"{head.name}\n{other.name}\n")
    head.run("mkdir -m 700 .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519; "
             f"ssh-keyscan {other.name} >.ssh/known_hosts", "welford")
    other.run("mkdir -m 700 .ssh; cat >.ssh/authorized_keys", "welford",
              input=f'restrict,from="{head.ip}" ' + head.out("cat .ssh/id_ed25519.pub", "welford"))


def test_two_hosts_come_back_after_kills_and_hangs(servers):
    head, other = servers
    join(head, other)
    head.run("systemctl start welford")
    assert other.service("ActiveState") == "inactive"

    # The sandbox holds the head's rank, and the user's slice the other.
    assert "Seccomp:\t2" in head.out(f"cat /proc/{head.pids('welfordd')[0]}/status")
    assert head.out("ps -o unit= -C welfordd") == "welford.service"
    assert other.out("ps -o slice= -C welfordd") == f"user-{other.out('id -u welford')}.slice"

    faults = [(head, "KILL", "launcher"), (head, "STOP", "launcher"), (head, "KILL", "mpirun"),
              (other, "KILL", "welfordd"), (head, "STOP", "welfordd")]
    for number, (machine, signal, victim) in enumerate(faults, 1):
        other.run(f"welford push x {number}", "user")
        ranks = head.pids("welfordd")
        pid = head.service("MainPID") if victim == "launcher" else machine.pids(victim)[0]
        machine.run(f"kill -{signal} {pid}")
        wait_for_another_job(head, ranks, 2)
        assert_accurate(head.query("x")["series"][0], range(1, number + 1))
        assert len(other.pids("welfordd")) == 1
    assert head.service("NRestarts") == "2"  # the launcher saw to the rest
    errors, notes = (head.out(f"journalctl -u welford -o cat -p {p}") for p in ("3", "6..6"))
    assert "Watchdog timeout" in errors and "the job has ended" in errors
    assert "welfordd birch: serving" in notes and "serving" not in errors
    assert_stops_clean(head, other)

    head.run("systemctl start welford")
    head.run("systemctl kill --signal KILL welford; systemctl stop welford")
    wait_until(lambda: not any(other.pids(program) for program in JOB), "no rank to be left")
