"""The slower checks of this host, for --check: its ports, and a real write to its disk."""

import errno
import json
import os
import select
import shutil
import signal
import socket
import tempfile
from pathlib import Path

from .reports import NO_SERVICE, Findings
from .settings import Settings

TRIAL_BYTES = 1 << 20
DISK_SECONDS = 3


def try_port(address: str, kind: socket.SocketKind) -> None:
    """Raises OSError unless the port can be bound. Like welfordd, it must bind every address of the
    name that this host has, and at least one."""
    host, _, port = address.rpartition(":")
    places = socket.getaddrinfo(host.strip("[]"), port, type=kind)
    not_here = 0
    for family, _, _, _, place in places:
        try:
            with socket.socket(family, kind) as trial:
                trial.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
                trial.bind(place)
        except OSError as error:
            not_here += 1
            if error.errno not in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT) or \
                    not_here == len(places):
                raise


def look_at_ports(own: Settings, findings: Findings) -> None:
    wanted = [(key, socket.SOCK_STREAM) for key in ("listen", "http", "statsd")]
    addresses = {}
    for key, kind in [*wanted, ("statsd", socket.SOCK_DGRAM)]:
        address = own.get(key)
        if not address or address.lower() == "off":
            continue
        addresses[key] = address
        try:
            if not findings.service:  # a trial could take the port from a node that is starting
                try_port(address, kind)
        except (OSError, UnicodeError) as error:
            findings.faults["ports"] = f"{key} {address}: {getattr(error, 'strerror', error)}"
    if findings.status or not findings.service:
        state = "held by the node" if findings.status else "free"
        findings.facts["ports"] = f"{', '.join(addresses.values())} {state}"


def try_disk(folder: Path, node: str) -> tuple[bool, str, bool]:
    """Returns whether a write and a sync succeed, a text on that, and whether there is a store."""
    store = folder / node
    nearest = next(part for part in (store, *store.parents) if os.path.lexists(part))
    has_store = nearest == store
    if not os.path.isdir(nearest):
        return False, f"{nearest} is not a folder", has_store
    if not os.access(nearest, os.W_OK | os.X_OK):
        return False, f"{folder}: this user cannot write to {nearest}", has_store
    try:
        with tempfile.TemporaryFile(dir=nearest) as trial:
            trial.write(os.urandom(TRIAL_BYTES))
            trial.flush()
            os.fsync(trial.fileno())
        return True, f"{folder}, {shutil.disk_usage(nearest).free / 1e9:.1f} GB free", has_store
    except OSError as error:
        return False, f"cannot write to {nearest}: {error.strerror}", has_store


def try_disk_apart(folder: Path, node: str) -> tuple[bool, str, bool]:
    """Runs try_disk in a process of its own, since one that waits for a hung disk cannot exit."""
    reading, writing = os.pipe()
    pid = os.fork()
    if pid == 0:
        try:
            os.closerange(0, 3)  # ssh would wait for them to close
            os.write(writing, json.dumps(try_disk(folder, node)).encode())
        finally:
            os._exit(0)
    os.close(writing)
    with open(reading, "rb") as pipe:
        if not select.select([pipe], [], [], DISK_SECONDS)[0]:
            os.kill(pid, signal.SIGKILL)
            return False, f"{folder}: a write and a sync take over {DISK_SECONDS} s", True
        works, text, has_store = json.load(pipe)
    os.waitpid(pid, 0)
    return works, text, has_store


def look_at_state(own: Settings, node: str, findings: Findings) -> None:
    works, text, has_store = True, "no state-dir, so samples are in memory only", False
    if folder := own.get("state-dir"):
        works, text, has_store = try_disk_apart(Path(folder).absolute(), node)
    if works and findings.status and findings.status.trouble:
        works, text = False, findings.status.trouble
    (findings.facts if works else findings.faults)["state"] = text
    findings.unused = findings.faults.get("node") == NO_SERVICE and not has_store
