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

# Stands in for ssh, for the arguments that welford-launch gives it.
SSH = """#!/bin/sh
while [ "$1" != -- ]; do shift; done
name=${2#*@}; host=$(dirname "$0")/$name; shift 2
if [ ! -d "$host" ]; then echo "ssh: Could not resolve hostname $name" >&2; exit 255; fi
if [ -e "$host/cut" ]; then
    sleep 3; echo "ssh: connect to host $name port 22: Connection timed out" >&2; exit 255
fi
nsenter --target "$(cat "$host/pid")" --net --uts --mount \\
    env -i PATH="$PATH" HOME="$HOME" TMPDIR="$host" setsid -w sh -c "$*"
status=$?
if [ -e "$host/cut" ]; then sleep 8; exit 255; fi  # until its own keep-alives fail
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
        (folder / name).symlink_to(self.folder)
        _ip(f"link add {self._link} up master hosts type veth peer name eth0 netns {pid}")
        for command in (f"address add {self.ip}/24 dev eth0", "link set eth0 up", "link set lo up"):
            _ip(command, *self.enter)

    def set_connected(self, connected: bool) -> None:
        _ip(f"link set {self._link} {'up' if connected else 'down'}")
        if connected:
            (self.folder / "cut").unlink(missing_ok=True)
        else:
            (self.folder / "cut").touch()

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
