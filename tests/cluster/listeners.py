"""Finds TCP listeners, and tries which of them a user of some host can connect to."""

import re
from pathlib import Path
from typing import Iterable, NamedTuple, Sequence

from harness import run

MPI_PORTS = range(61700, 61828)
HAS_OTHER_USERS = Path("/proc/self/uid_map").read_text().split()[2] != "1"
AS_NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"]

# Prints each ADDRESS/PORT that takes a connection. It sends nothing.
CONNECT = """
import socket, sys
for target in sys.argv[1:]:
    try:
        socket.create_connection(target.split("/"), 10).close()
        print(target)
    except ConnectionRefusedError:
        pass
"""


class Listener(NamedTuple):
    address: str  # as ss shows it: * is every address of both families
    port: int
    program: str
    pid: int

    def targets(self, addresses: Iterable[str]) -> set[str]:
        """ADDRESS/PORT, for each of its host's addresses that it listens on."""
        def serves(address: str) -> bool:
            return self.address in ("*", address, "::" if ":" in address else "0.0.0.0")

        return {f"{address}/{self.port}" for address in addresses if serves(address)}


def parse_listeners(text: str) -> list[Listener]:
    """From the output of `ss -Hltnp`."""
    found = re.findall(r'(?m)^\S+ +\d+ +\d+ +\[?(\S+?)\]?:(\d+) .*\(\("(.*?)",pid=(\d+)', text)
    return [Listener(address, int(port), name, int(pid)) for address, port, name, pid in found]


def listeners(*enter: object) -> list[Listener]:
    return parse_listeners(run(*enter, "ss", "-Hltnp").stdout)


def reached(enter: Sequence[object], targets: Iterable[str]) -> set[str]:
    return set(run(*enter, "/usr/bin/python3", "-Ic", CONNECT, *targets).stdout.split())
