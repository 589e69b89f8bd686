"""Looks at the host that it runs on. The head runs this on every host, through ssh."""

import errno
import os
import select
import shutil
import signal
import socket
from contextlib import suppress
from pathlib import Path
from typing import Iterator

from . import Refusal, settings
from .settings import Settings, Site
from .verdict import Findings

KILL_SECONDS = 3


def find_ranks(site: Site, node: str) -> Iterator[tuple[int, str]]:
    """This user's ranks that a launcher started for this config file and node, with their head."""
    for process in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if process.stat().st_uid != os.geteuid():
                continue
            match os.fsdecode((process / "cmdline").read_bytes()).split("\0"):
                case [_, "--config", config, "--node", name, "--launcher", head, *_]:
                    if (config, name) == (str(site.config), node):
                        yield int(process.name), head


def end_process(pid: int) -> bool:
    """Kills a process. Returns whether it has ended, and so released its store and its ports."""
    try:
        handle = os.pidfd_open(pid)
    except ProcessLookupError:
        return True
    with suppress(ProcessLookupError):
        signal.pidfd_send_signal(handle, signal.SIGKILL)
    ended = select.select([handle], [], [], KILL_SECONDS)[0]
    os.close(handle)
    return bool(ended)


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
            if not findings.running:
                try_port(address, kind)
        except (OSError, UnicodeError) as error:
            findings.faults["ports"] = f"{key} {address}: {getattr(error, 'strerror', error)}"
    state = "held by the running rank" if findings.running else "free"
    findings.facts["ports"] = f"{', '.join(addresses.values())} {state}"


def look_at_state(folder: str | None, findings: Findings) -> None:
    if not folder:
        findings.facts["state"] = "no state-dir, so samples are in memory only"
        return
    path = Path(folder).absolute()
    nearest = next(part for part in (path, *path.parents) if os.path.lexists(part))
    if not os.path.isdir(nearest):
        findings.faults["state"] = f"{nearest} is not a folder"
    elif not os.access(nearest, os.W_OK | os.X_OK):
        findings.faults["state"] = f"{path}: this user cannot write to {nearest}"
    else:
        findings.facts["state"] = f"{path}, {shutil.disk_usage(nearest).free / 1e9:.1f} GB free"


def look(site: Site, node: str, head: str, sweep: bool) -> Findings:
    """Checks this host. With `sweep`, it first ends any rank that an earlier job of `head` left
    behind."""
    findings = Findings()
    for pid, its_head in find_ranks(site, node):
        if its_head != head:
            findings.rival = f"process {pid} is a rank of a job that {its_head} started"
        elif not sweep:
            findings.running = True
        elif not end_process(pid):
            findings.faults["ports"] = f"process {pid}, a rank of an earlier job, does not end"
    topic = "version"
    try:
        findings.facts["version"] = settings.version(site)
        topic = "config"
        own = settings.read(site, rank=1)
    except Refusal as refusal:
        findings.faults[topic] = str(refusal)
        return findings
    findings.values = own.values
    look_at_state(own.get("state-dir"), findings)
    look_at_ports(own, findings)
    return findings
