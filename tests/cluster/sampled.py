"""Nodes that sample their host, and a made-up host for them to sample."""

import os
import shlex
from pathlib import Path
from typing import Any, Mapping

from harness import Node, run

# What a made-up host replaces. libsensors needs /sys itself to be real.
FOLDERS = ["/sys/class", "/sys/block", "/sys/devices/system/cpu", "/proc/pressure",
           "/etc/sensors.d"]


def sampler_of(node: Node) -> int | None:
    found = run("pgrep", "--parent", node.pid, "-x", "welford-host", status=None).stdout
    return int(found) if found else None


def host_series(node: Node, *args: object) -> dict[str, dict[str, Any]]:
    """By name, without `host.`."""
    found = node.query("host.*", *args)["series"]
    by_name = {series["name"].removeprefix("host."): series for series in found}
    assert len(by_name) == len(found)
    return by_name


def host_source(node: Node) -> dict[str, Any]:
    """Its `error` is empty while all is well."""
    (source,) = [each for each in node.status()["sources"] if each["kind"] == "host"]
    return source | {"error": source["error"] or ""}


class MadeUpHost:
    """Files that stand in for the kernel's. A node sees them if it is started with `prefix`."""

    def __init__(self, root: Path, files: Mapping[str, object]) -> None:
        self.root = root
        for folder in FOLDERS:
            self.path(folder).mkdir(parents=True)
        for name, text in files.items():
            self.write(name, text)

    def path(self, name: str) -> Path:
        return self.root / name.lstrip("/")

    def write(self, name: str, text: object) -> None:
        """A file of /proc is mounted, so it changes in place, and must keep its size."""
        path = self.path(name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if name.startswith("/proc/") and path.exists():
            with path.open("r+") as file:
                file.write(f"{text}\n")
        else:
            (self.root / "draft").write_text(f"{text}\n")
            os.replace(self.root / "draft", path)

    def prefix(self, script: str = "") -> list[str]:
        """`script` runs first, in the node's own mount namespace."""
        files = [f"/{path.relative_to(self.root)}" for path in self.path("/proc").rglob("*")
                 if not path.is_dir() and path.parent.name != "pressure"]
        mounts = [f"mount --bind {shlex.quote(str(self.path(name)))} {name}"
                  for name in [*filter(os.path.exists, FOLDERS), *files]]
        return ["unshare", "--mount", "sh", "-ec", "\n".join([script, *mounts, 'exec "$@"']), "-"]
