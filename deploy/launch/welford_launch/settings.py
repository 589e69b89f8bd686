"""The settings in force, as `welfordd --check-config` prints them."""

import os
import re
import subprocess
from dataclasses import dataclass
from pathlib import Path

from . import Refusal

UNIT_SECONDS = {"d": 86400, "h": 3600, "m": 60, "min": 60, "s": 1, "ms": 0.001}


@dataclass(frozen=True)
class Site:
    """Where the programs and the config file are. Both paths are the same on every host."""

    programs: Path
    config: Path

    @property
    def welfordd(self) -> str:
        return str(self.programs / "welfordd")

    @property
    def launcher(self) -> str:
        return str(self.programs / "welford-launch")


@dataclass(frozen=True)
class Host:
    node: str  # the name that the cluster expects
    login: str  # [USER@]HOST
    port: str | None = None  # of its sshd


@dataclass(frozen=True)
class Settings:
    node: str  # what this host calls itself
    values: dict[str, list[str]]
    hosts: list[Host]  # the head first

    def get(self, key: str) -> str | None:
        return self.values[key][-1] if key in self.values else None

    @property
    def head(self) -> Host:
        return self.hosts[0]

    @property
    def stall_seconds(self) -> float:
        parts = re.findall(r"([\d.]+(?:[eE][-+]?\d+)?) *([a-z]+)", self.values["stall-timeout"][0])
        return sum(float(number) * UNIT_SECONDS[unit] for number, unit in parts)


def parse(text: str) -> Settings:
    node, hosts = "", []
    values: dict[str, list[str]] = {}
    for line in text.split("\n"):
        if match := re.fullmatch(r"# The settings are valid for node (.+)\.", line):
            node = match[1]
        elif match := re.fullmatch(r"# expects ([^ ]+) at ([^ ]+)(?: port (.+))?", line):
            hosts.append(Host(match[1], match[2], match[3]))
        elif match := re.fullmatch(r"""([a-z-]+) = (["']?)(.*)\2""", line):
            values.setdefault(match[1], []).append(match[3])
    return Settings(node, values, hosts or [Host(node, "localhost")])


def ask_welfordd(site: Site, *flags: str, rank: int = 0) -> str:
    """Runs welfordd as `rank`, and returns its output. Only rank 0 reads the hostfile."""
    try:
        done = subprocess.run([site.welfordd, *flags], stdin=subprocess.DEVNULL,
                              capture_output=True,
                              env=os.environ | {"OMPI_COMM_WORLD_RANK": str(rank)})
    except OSError as error:
        raise Refusal(f"cannot run {site.welfordd}: {error.strerror}") from error
    if done.returncode != 0:
        cause = re.sub(r"^(<\d>)?welfordd: error: ", "", os.fsdecode(done.stderr).strip())
        raise Refusal(cause or f"{site.welfordd} ended with status {done.returncode}")
    return os.fsdecode(done.stdout)


def read(site: Site, rank: int = 0) -> Settings:
    """Relative paths start from the config file's folder, which is on every host."""
    try:
        os.chdir(site.config.parent)
    except OSError as error:
        raise Refusal(f"{site.config}: {error.strerror}") from error
    return parse(ask_welfordd(site, "--config", str(site.config), "--check-config", rank=rank))


def version(site: Site) -> str:
    return ask_welfordd(site, "--version").split()[-1]
