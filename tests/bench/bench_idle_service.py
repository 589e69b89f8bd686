"""the share of a core that each of five hosts uses under the service with no client; its writes"""

import os
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import measure
from durable import wait_trimmed
from launching import Deployment
from service import ALL, service

SETTLE_SECONDS = 10
SECONDS = 120  # a launcher tries its ssh once in this time
TARGET = 0.01
PARTS = "node", "relay", "launcher", "Open MPI and ssh"


def waited_children_seconds(pid: int) -> float:
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[13]) + int(fields[14])) / os.sysconf("SC_CLK_TCK")


def written_bytes(pid: int) -> int:
    return int(Path(f"/proc/{pid}/io").read_text().partition("\nwrite_bytes:")[2].split()[0])


def usage(site: Deployment, host: int) -> Counter[str]:
    """The CPU seconds of each part so far, and the bytes that the host has "written" to disk."""
    parts = {pid: part for part in ("node", "relay") for pid in site.pids(host, part)}
    parts[site.launchers[host].process.pid] = "launcher"
    used: Counter[str] = Counter()
    for pid in site.hosts[host].processes():
        with suppress(OSError):
            used.update({parts.get(pid, PARTS[-1]):
                         measure.cpu_seconds(pid) + waited_children_seconds(pid),
                         "written": written_bytes(pid)})
    return used


def run() -> bool:
    with service() as site:
        site.nodes[1].push("x", [1])
        assert site.nodes[-1].series("x")["count"] == 1
        wait_trimmed(*site.nodes)
        time.sleep(SETTLE_SECONDS)
        jobs, before = site.jobs, [usage(site, host) for host in ALL]
        time.sleep(SECONDS)
        used = [usage(site, host) - before[host] for host in ALL]
        assert site.jobs == jobs and not any(node.status()["stale"] for node in site.nodes)
    for part in PARTS:
        measure.show(part, [host[part] / SECONDS for host in used], ".2%")
    shares = [sum(host[part] for part in PARTS) / SECONDS for host in used]
    measure.show("a whole host", shares, ".2%")
    return all([measure.verdict("the busiest idle host under the service / a core", [max(shares)],
                                ".2%", at_most=TARGET),
                measure.verdict("bytes that the idle hosts write",
                                [sum(host["written"] for host in used)], ".0f", at_most=0)])
