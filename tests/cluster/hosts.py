"""Several hosts on one machine: each with its own name, mounts and network, joined by a bridge."""

import os
import signal
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Iterator

SUBNET = "10.77.0.0/24"

# mpirun calls this as it would ssh. PMIx crashes if two hosts share a TMPDIR.
AGENT = """#!/bin/sh
host=$(dirname "$0")/$1; shift
TMPDIR=$host exec nsenter --target "$(cat "$host/pid")" --net --uts sh -c "$*"
"""

# Stands in for ssh, for the arguments that welford-launch gives it. Two hosts reach each other
# while their files named side are equal.
SSH = """#!/bin/sh
while [ "$1" != -- ]; do shift; done
name=${2#*@}; host=${0%/*}/$name; shift 2
read -r own </proc/sys/kernel/hostname; own=${0%/*}/$own
apart() { read -r a <"$own/side"; read -r b <"$host/side"; [ "$a" != "$b" ]; }
if [ ! -d "$host" ]; then echo "ssh: Could not resolve hostname $name" >&2; exit 255; fi
if apart; then
    sleep 3; echo "ssh: connect to host $name port 22: Connection timed out" >&2; exit 255
fi
if [ -e "$own/no-key" ]; then echo "$name: Permission denied (publickey)." >&2; exit 255; fi
while [ -e "$own/held" ]; do sleep 0.05; done
if [ -e "$host/login-seconds" ]; then sleep "$(cat "$host/login-seconds")"; fi
nsenter --target "$(cat "$host/pid")" --net --uts --mount \\
    env -i PATH="$PATH" HOME="$HOME" TMPDIR="$host" setsid -w sh -c "$*"
status=$?
if apart; then sleep 8; exit 255; fi  # until its own keep-alives fail
exit $status
"""


def _ip(command: str, *prefix: str) -> None:
    subprocess.run([*prefix, "ip", *command.split()], check=True)


class Host:
    def __init__(self, name: str, number: int, folder: Path, pid: int) -> None:
        self.name = name
        self.ip = f"10.77.0.{number}"
        self.agent = folder / "agent"
        self.ssh = folder / "ssh"
        self.folder = folder / self.ip  # its TMPDIR
        # A command follows.
        self.enter = ["nsenter", "--target", str(pid), "--net", "--uts", "--mount"]
        self._holder = pid
        self._link = f"host{number}"
        self.folder.mkdir()
        (self.folder / "pid").write_text(str(pid))
        self._set_side("hosts")
        (folder / name).symlink_to(self.folder)
        _ip(f"link add {self._link} up master hosts type veth peer name eth0 netns {pid}")
        for command in (f"address add {self.ip}/24 dev eth0", "link set eth0 up", "link set lo up"):
            _ip(command, *self.enter)

    def _set_side(self, side: str) -> None:
        (self.folder / "next-side").write_text(f"{side}\n")
        (self.folder / "next-side").replace(self.folder / "side")

    def set_connected(self, connected: bool) -> None:
        """Cuts it off from everything, or ends that or a partition."""
        _ip(f"link set {self._link} {'up master hosts' if connected else 'down'}")
        self._set_side("hosts" if connected else self._link)

    def set_apart(self) -> None:
        """Until set_connected(True) it reaches only the hosts that are also set apart. This
        process then reaches its ports only through `enter`."""
        _ip(f"link set {self._link} up master apart")
        self._set_side("apart")

    def set_key(self, has_key: bool) -> None:
        """Whether the stand-in for ssh lets this host log in to the others."""
        if has_key:
            (self.folder / "no-key").unlink(missing_ok=True)
        else:
            (self.folder / "no-key").touch()

    def set_login_seconds(self, seconds: float) -> None:
        """How long the stand-in for ssh takes to log in to this host."""
        (self.folder / "login-seconds").write_text(str(seconds))

    def hold_logins(self) -> Path:
        """This host's logins to the others wait, until the file that this returns is removed."""
        (self.folder / "held").touch()
        return self.folder / "held"

    def processes(self) -> dict[int, str]:
        """The name of each process that runs on it, by id."""
        own, found = os.readlink(f"/proc/{self._holder}/ns/net"), {}
        for process in Path("/proc").glob("[0-9]*"):
            with suppress(OSError):
                if os.readlink(process / "ns/net") == own and int(process.name) != self._holder:
                    found[int(process.name)] = (process / "comm").read_text().strip()
        return found

    def power_off(self) -> None:
        """It vanishes without a word to its peers, until set_connected(True)."""
        self.set_connected(False)
        while processes := self.processes():
            for pid in processes:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def remove(self) -> None:
        _ip(f"link delete {self._link}")


@contextmanager
def network(*names: str) -> Iterator[list[Host]]:
    """Hosts that reach each other and this process, which must be in its own namespace."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="welford-")))
        for script, text in ("agent", AGENT), ("ssh", SSH):
            (folder / script).write_text(text)
            (folder / script).chmod(0o755)
        _ip("link add hosts up address 02:00:00:00:00:01 type bridge")
        stack.callback(_ip, "link delete hosts")
        _ip("link add apart up type bridge")
        stack.callback(_ip, "link delete apart")
        _ip("address add 10.77.0.254/24 dev hosts")
        hosts = []
        for number, name in enumerate(names, 1):
            # Holds the namespaces until its input closes.
            holder = stack.enter_context(subprocess.Popen(
                ["unshare", "--net", "--uts", "--mount",
                 "sh", "-c", 'hostname "$0" && echo && exec cat', name],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            assert holder.stdout and holder.stdout.readline(), f"cannot make the host {name}"
            hosts.append(Host(name, number, folder, holder.pid))
            stack.callback(hosts[-1].remove)
        yield hosts
