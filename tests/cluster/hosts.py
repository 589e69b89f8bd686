"""Several hosts on one machine: each a host name and a network namespace, joined by a bridge."""

import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Iterator

SUBNET = "10.77.0.0/24"

# mpirun calls this as it would ssh. PMIx crashes if two hosts share a TMPDIR.
AGENT = """#!/bin/sh
host=$(dirname "$0")/$1; shift
TMPDIR=$host exec nsenter --target "$(cat "$host/pid")" --net --uts sh -c "$*"
"""


def _ip(command: str, *prefix: str) -> None:
    subprocess.run([*prefix, "ip", *command.split()], check=True)


class Host:
    def __init__(self, name: str, number: int, folder: Path, pid: int) -> None:
        self.name = name
        self.ip = f"10.77.0.{number}"
        self.agent = folder / "agent"
        self.enter = ["nsenter", "--target", str(pid), "--net", "--uts"]  # a command follows
        self._link = f"host{number}"
        (folder / self.ip).mkdir()
        (folder / self.ip / "pid").write_text(str(pid))
        _ip(f"link add {self._link} up master hosts type veth peer name eth0 netns {pid}")
        for command in (f"address add {self.ip}/24 dev eth0", "link set eth0 up", "link set lo up"):
            _ip(command, *self.enter)

    def set_connected(self, connected: bool) -> None:
        _ip(f"link set {self._link} {'up' if connected else 'down'}")

    def remove(self) -> None:
        _ip(f"link delete {self._link}")


@contextmanager
def network(*names: str) -> Iterator[list[Host]]:
    """Hosts that reach each other and this process, which must be in its own namespace."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="welford-")))
        (folder / "agent").write_text(AGENT)
        (folder / "agent").chmod(0o755)
        _ip("link add hosts up address 02:00:00:00:00:01 type bridge")
        stack.callback(_ip, "link delete hosts")
        _ip("address add 10.77.0.254/24 dev hosts")
        hosts = []
        for number, name in enumerate(names, 1):
            # Holds the namespaces until its input closes.
            holder = stack.enter_context(subprocess.Popen(
                ["unshare", "--net", "--uts", "sh", "-c", 'hostname "$0" && echo && cat', name],
                stdin=subprocess.PIPE, stdout=subprocess.PIPE))
            assert holder.stdout and holder.stdout.readline(), f"cannot make the host {name}"
            hosts.append(Host(name, number, folder, holder.pid))
            stack.callback(hosts[-1].remove)
        yield hosts
