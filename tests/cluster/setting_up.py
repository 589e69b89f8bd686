"""Hosts for welford-launch --set-up: each with its own files, and a stand-in for systemctl.

The user welford is root here, since a user namespace has no other. tests/systemd has real users.
"""

import os
from contextlib import contextmanager
from pathlib import Path
from subprocess import CompletedProcess
from typing import Iterator

from harness import TIMEOUT_SECONDS, WELFORD, run
from hosts import Host, network
from launching import LAUNCH

SYSTEMCTL = """#!/usr/bin/python3 -IS
import os, select, signal, subprocess, sys, time
from pathlib import Path

verb, started = sys.argv[1], Path("/run/started")
pid, since = map(int, started.read_text().split()) if started.exists() else (0, 0)
if verb == "show":
    print("ActiveState=" + ("active" if pid else "inactive"), f"InvocationID={pid or ''}",
          "UnitFileState=" + "enabled" * os.path.exists("/run/enabled"), "Job=", "StatusText=",
          f"ExecMainStartTimestampMonotonic={since}", sep="\\n")
    sys.exit()
with open(FOLDER + "/systemctl.log", "a") as log:
    print(verb, os.uname().nodename, file=log)
if verb == "enable":
    Path("/run/enabled").touch()
elif verb == "reload":
    os.kill(pid, signal.SIGHUP)
elif verb == "restart":
    if pid:
        handle = os.pidfd_open(pid)
        os.kill(pid, signal.SIGTERM)
        select.select([handle], [], [])
    since = time.monotonic_ns() // 1000
    log = open(os.environ["TMPDIR"] + "/launcher.log", "a")
    pid = subprocess.Popen([LAUNCH, "--config", CONFIG], stdin=subprocess.DEVNULL, stdout=log,
                           stderr=log, start_new_session=True).pid
    started.write_text(f"{pid} {since}")
"""
MOUNT = """
mount -t tmpfs tmpfs /run
for name in passwd group ssh; do mount --bind "$0/$name" /etc/$name; done
mount --bind "$0/etc" "$1"
"""


class Fleet:
    """The operator is on the first host, unless a method is given another."""

    def __init__(self, hosts: list[Host]) -> None:
        self.hosts = {host.name: host for host in hosts}
        self.folder = hosts[0].ssh.parent
        self.config = self.folder / "it's $(a) `b`; c" / "welford.conf"
        self.hostfile = self.folder / "list"
        self.config.parent.mkdir()
        systemctl = self.folder / "systemctl"
        systemctl.write_text(SYSTEMCTL.replace("FOLDER", repr(str(self.folder)))
                             .replace("LAUNCH", repr(str(LAUNCH)))
                             .replace("CONFIG", repr(str(self.config))))
        systemctl.chmod(0o755)
        for host in hosts:
            for name in "etc", "home", "ssh":
                (host.folder / name).mkdir()
            (host.folder / "passwd").write_text(
                f"root:x:0:0::/root:/bin/sh\nwelford:x:0:0::{host.folder}/home:/bin/sh\n")
            (host.folder / "group").write_text("root:x:0:\nwelford:x:0:\nwelford-push:x:0:\n")
            (host.folder / "ssh/ssh_host_ed25519_key.pub").write_text(f"ssh-ed25519 {host.name} x")
            self.file(host.name, "welford.conf").write_text("state-dir = state\ninterval = 100ms\n")
            run(*host.enter, "sh", "-ec", MOUNT, host.folder, self.config.parent)

    def file(self, host: str, name: str) -> Path:
        return self.hosts[host].folder / (f"home{name[1:]}" if name[0] == "~" else f"etc/{name}")

    def files(self, *hosts: str) -> dict[Path, tuple[int, bytes]]:
        """All but the stores, with the times of their last change."""
        return {path: (path.stat().st_ctime_ns, path.read_bytes()) for host in hosts or self.hosts
                for top in (self.file(host, "."), self.file(host, "~")) for path in top.rglob("*")
                if path.is_file() and "state" not in path.parts}

    def orders(self) -> list[str]:
        """What systemctl was told since the last call."""
        log = self.folder / "systemctl.log"
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return lines

    def run(self, host: str, *command: object, status: int | None = 0) -> CompletedProcess[str]:
        variables = {"PATH": f"{self.folder}:{os.environ['PATH']}",
                     "TMPDIR": str(self.hosts[host].folder)}
        return run(*self.hosts[host].enter, *command, env=variables, status=status,
                   timeout=4 * TIMEOUT_SECONDS)

    def set_up(self, *flags: object, listing: str = "", on: str = "", status: int = 0) -> str:
        if listing:
            self.hostfile.write_text(listing.replace(" ", "\n") + "\n")
        done = self.run(on or next(iter(self.hosts)), LAUNCH, "--config", self.config, "--set-up",
                        self.hostfile, *flags, status=None)
        assert done.returncode == status, done.stdout + done.stderr
        return done.stdout + done.stderr

    def welford(self, host: str, token: Path, *words: object, status: int = 0) -> str:
        """Runs the command from outside the hosts."""
        done = run(WELFORD, *words, "-s", f"{self.hosts[host].ip}:7620", "--token-file", token,
                   "--tls-ca", self.file(host, "ca.pem"), status=status)
        return done.stdout + done.stderr


@contextmanager
def fleet(*names: str) -> Iterator[Fleet]:
    with network(*names) as hosts:
        try:
            yield Fleet(hosts)
        finally:
            for host in hosts:
                host.power_off()
                if (log := host.folder / "launcher.log").exists():
                    print(f"---- {host.name}\n{log.read_text()}")
