"""A new install samples its host from inside the unit's sandbox."""

import json

from harness import wait_until


def test_a_new_install_samples_its_host(servers):
    host = servers[0]
    # Both are nearly full. The sandbox makes the first read-only, and hides the second.
    for path, free_kib in ("/srv", 8), ("/home/big", 4):
        host.run(f"mkdir -p {path}; mount -t tmpfs -o size=64m /dev/disk {path}; "
                 f"fallocate -l {65536 - free_kib}k {path}/filler")
    host.run("dpkg -i /mnt/welford.deb; systemctl start welford")

    def last_values():
        return {series["name"]: series["last"] for series in json.loads(
            host.out("welford query 'host.*' --fresh --json", "user", status=None))["series"]}

    wanted = {"host.cpu.busy", "host.memory.used", "host.disk.busy", "host.disk.free_bytes",
              "host.net.received_bytes", "host.net.retransmits"}
    wait_until(lambda: last_values().keys() >= wanted, "the host's series")
    assert last_values()["host.disk.free_bytes"] == 8 << 10
    (source,) = json.loads(host.out("welford status --json", "user"))["sources"]
    assert source["kind"] == "host" and not source["error"]
    (sampler,) = host.pids("welford-host")
    assert "Seccomp:\t2" in host.out(f"cat /proc/{sampler}/status")

    host.run("mkdir /etc/systemd/system/welford.service.d")
    host.write("/etc/systemd/system/welford.service.d/home.conf",
               "[Service]\nProtectHome=read-only\n")
    host.run("systemctl daemon-reload; systemctl restart welford")
    wait_until(lambda: last_values()["host.disk.free_bytes"] == 4 << 10, "the space in /home")
    host.run("systemctl stop welford")
    assert host.service("Result") == "success" and not host.pids("welford-host")
