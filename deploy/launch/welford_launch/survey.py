"""Probes hosts from the head, in parallel."""

import json
import socket
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Sequence

from . import Refusal, commands
from .settings import Host, Settings, Site
from .verdict import Findings, judge

PROBE_SECONDS = 10
MOST_AT_ONCE = 128
MARK = "-- findings --\n"  # a login script may print lines of its own before it


def is_this_host(host: Host, own_name: str) -> bool:
    if host.node == own_name:
        return True
    with suppress(OSError, UnicodeError):
        for family, kind, _, _, place in socket.getaddrinfo(host.login.rpartition("@")[2], 0,
                                                            type=socket.SOCK_STREAM):
            with suppress(OSError), socket.socket(family, kind) as trial:
                trial.bind(place)
                return True
    return False


def require_head(settings: Settings) -> None:
    if not is_this_host(settings.head, settings.node):
        raise Refusal(f"this host, {settings.node}, is not the head: the first host in "
                      f"{settings.get('hostfile')} is {settings.head.login}. Run welford-launch "
                      "there, or put this host first")


def probe_host(site: Site, host: Host, head: Host, sweep: bool) -> Findings:
    try:
        done = subprocess.run(commands.probe(site, host, head, sweep), stdin=subprocess.DEVNULL,
                              capture_output=True, encoding="utf-8", errors="replace",
                              timeout=PROBE_SECONDS, start_new_session=True)
    except subprocess.TimeoutExpired:
        return Findings(faults={"ssh": f"no answer in {PROBE_SECONDS} s"})
    except OSError as error:
        return Findings(faults={"ssh": f"cannot run {error.filename}: {error.strerror}"})
    reached = {"ssh": "not needed on the head" if host == head else host.login}
    with suppress(ValueError, TypeError):
        findings = Findings(**json.loads(done.stdout.rpartition(MARK)[2]))
        findings.facts |= reached
        return findings
    said = (done.stderr.strip() or done.stdout.strip() or f"status {done.returncode}")
    cause = said.splitlines()[-1].removeprefix("ssh: ")[:300]
    if done.returncode == 255:
        return Findings(faults={"ssh": cause})
    return Findings(reached, faults={"version": f"cannot run welford-launch: {cause}"})


def survey(site: Site, hosts: Sequence[Host], sweep: bool,
           head_findings: Findings | None = None) -> dict[Host, Findings]:
    """The head comes first in `hosts`. It is not probed again if its findings are given."""
    head = hosts[0]
    asked = hosts[1:] if head_findings else hosts
    with ThreadPoolExecutor(MOST_AT_ONCE) as pool:
        found = dict(zip(asked, pool.map(lambda host: probe_host(site, host, head, sweep), asked)))
    for host, findings in found.items():
        judge(host.node, findings, head_findings or found[head])
    return found
