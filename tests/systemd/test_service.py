"""The package and its service, from install to purge."""

import re

from exact import assert_accurate
from harness import ROOT, wait_until

INSTALL = "dpkg -i /mnt/welford.deb"
CONFIG = "/etc/welford/welford.conf"
JOB = "welfordd", "mpirun", "orted"


def node_of(machine):
    return machine.out("pgrep -f '^[^ ]*welfordd .* --launcher'", status=None)


def jobs_of(head):
    return head.out("journalctl -u welford -o cat").count("welford-launch: serving on")


def wait_for_another_job(head, jobs, nodes):
    wait_until(lambda: jobs_of(head) > jobs and
               head.service("StatusText").startswith(f"{nodes} nodes"), "another job", timeout=120)


def assert_stops_clean(head):
    head.run("systemctl stop welford")
    assert [head.service(field) for field in ("ActiveState", "Result", "ExecMainStatus")] == [
        "inactive", "success", "0"]
    assert not node_of(head)
    wait_until(lambda: not any(head.pids(program) for program in JOB), "the job to end")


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
    host.run("welford push x --retry 1ms 1 2 4", "user")  # ready means that it takes samples
    assert host.out(f"ps -o user= {node_of(host)}") == "welford"
    wait_until(lambda: re.fullmatch(r"1/1 nodes reporting, epoch \d+", host.service("StatusText")))

    host.write(CONFIG, "interval = 200ms\n")
    jobs = jobs_of(host)
    host.run(INSTALL)  # an upgrade
    wait_for_another_job(host, jobs, "1/1")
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
        machine.write(CONFIG, "hostfile = /etc/welford/hosts\n")
        machine.write("/etc/welford/hosts", f"{head.name}\n{other.name}\n")
    head.run("mkdir -m 700 .ssh; ssh-keygen -q -t ed25519 -N '' -f .ssh/id_ed25519; "
             f"ssh-keyscan {other.name} >.ssh/known_hosts", "welford")
    other.run("mkdir -m 700 .ssh; cat >.ssh/authorized_keys", "welford",
              input=f'restrict,from="{head.ip}" ' + head.out("cat .ssh/id_ed25519.pub", "welford"))


def test_two_hosts_come_back_after_kills_and_hangs(servers):
    head, other = servers
    join(head, other)
    for machine in other, head:
        machine.run("systemctl start welford")
    wait_for_another_job(head, 0, "2/2")

    # The sandbox holds each node, and the user's slice the relay that ssh starts.
    for machine in servers:
        assert "Seccomp:\t2" in machine.out(f"cat /proc/{node_of(machine)}/status")
        assert machine.out(f"ps -o unit= {node_of(machine)}") == "welford.service"
    assert f"user-{other.out('id -u welford')}.slice" in other.out("ps -o slice= -C welfordd")
    assert "Run this as that user" in head.out("welford-launch --check", "user", status=1)

    faults = [(head, "KILL", "launcher"), (head, "STOP", "launcher"), (head, "KILL", "mpirun"),
              (head, "STOP", "node"), (other, "KILL", "node")]
    spared = node_of(other)
    for number, (machine, signal, victim) in enumerate(faults, 1):
        assert node_of(other) == spared
        other.run(f"welford push x {number}", "user")
        jobs = jobs_of(head)
        pid = (head.service("MainPID") if victim == "launcher" else
               node_of(machine) if victim == "node" else machine.pids(victim)[0])
        machine.run(f"kill -{signal} {pid}")
        wait_for_another_job(head, jobs, "2/2")
        assert_accurate(head.query("x")["series"][0], range(1, number + 1))
    assert (head.service("NRestarts"), other.service("NRestarts")) == ("2", "0")
    errors, notes = (head.out(f"journalctl -u welford -o cat -p {p}") for p in ("3", "6..6"))
    assert "Watchdog timeout" in errors and "the job has ended" in errors
    assert "serving on 2 of 2" in notes and "serving" not in errors

    assert_stops_clean(head)
    other.run("welford push x 6", "user")
    assert_stops_clean(other)


def test_a_host_with_a_full_disk_joins_and_fails_the_check(servers):
    head, other = servers
    join(head, other)
    other.run("install -d /var/lib/welford/state; "
              "mount -t tmpfs -o size=16m,uid=welford tmpfs /var/lib/welford/state; "
              "systemctl start welford")
    head.run("systemctl start welford")
    wait_for_another_job(head, 0, "2/2")
    other.run("cat /dev/zero >/var/lib/welford/state/filler", status=1)
    other.run("mount -t tmpfs -o size=4k tmpfs /tmp; cat /dev/zero >/tmp/filler", status=1)
    jobs = jobs_of(head)
    head.run("systemctl restart welford")
    wait_until(lambda: jobs_of(head) > jobs, "another job")
    assert "left out" not in head.service("StatusText")
    head.run("welford push x 1", "user")
    assert_accurate(head.query("x")["series"][0], [1])
    assert "No space left on device" in head.out("welford-launch --check", "welford", status=1)
