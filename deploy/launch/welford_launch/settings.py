"""The settings in force, as `welfordd --check-config` prints them."""

import os
import re
import socket
import subprocess
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from . import Refusal

ANSWER_SECONDS = 10
HOSTS_KEY = "the list of hosts"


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

    @property
    def ports_library(self) -> Path:
        """What confines Open MPI's listeners: see ports.c."""
        return self.programs.parent / "lib" / "welford" / "libwelford-ports.so"


@dataclass(frozen=True)
class Host:
    node: str  # the name that the cluster expects
    login: str  # [USER@]HOST
    port: str | None = None  # of its sshd

    @property
    def address(self) -> str:
        return self.login.rpartition("@")[2]

    @property
    def is_loopback(self) -> bool:
        return self.address.split(".")[0] == "localhost" or self.address in ("127.0.0.1", "::1")


@dataclass(frozen=True)
class Settings:
    node: str  # what this host calls itself
    values: dict[str, list[str]]
    hosts: list[Host]  # as listed

    def get(self, key: str) -> str | None:
        return self.values[key][-1] if key in self.values else None

    @property
    def listed(self) -> list[str]:
        return [host.node for host in self.hosts]

    @property
    def compared(self) -> dict[str, list[str]]:
        """What should be the same on every host."""
        return self.values | {HOSTS_KEY: self.listed}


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


def ask_welfordd(site: Site, *flags: str, seconds: float | None = ANSWER_SECONDS) -> str:
    try:
        done = subprocess.run([site.welfordd, *flags], stdin=subprocess.DEVNULL,
                              capture_output=True, timeout=seconds)
    except OSError as error:
        raise Refusal(f"cannot run {site.welfordd}: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        raise Refusal(f"{site.welfordd} gave no answer in {seconds} s") from error
    if done.returncode != 0:
        cause = re.sub(r"^(<\d>)?welfordd: error: ", "", os.fsdecode(done.stderr).strip())
        raise Refusal(cause or f"{site.welfordd} ended with status {done.returncode}")
    return os.fsdecode(done.stdout)


def read(site: Site) -> Settings:
    """Relative paths start from the config file's folder, which is on every host."""
    try:
        os.chdir(site.config.parent)
    except OSError as error:
        raise Refusal(f"{site.config}: {error.strerror}") from error
    return parse(ask_welfordd(site, "--config", str(site.config), "--check-config"))


def versions(site: Site) -> tuple[str, int]:
    """The release that is installed, and the version of its tree's protocol."""
    found = dict(line.split() for line in ask_welfordd(site, "--versions").splitlines())
    return found["release"], int(found["tree"])


def has_address(host: Host) -> bool:
    with suppress(OSError, UnicodeError):
        for family, kind, _, _, place in socket.getaddrinfo(host.address, 0,
                                                            type=socket.SOCK_STREAM):
            with suppress(OSError), socket.socket(family, kind) as trial:
                trial.bind(place)
                return True
    return False


def own_name(settings: Settings) -> str:
    """The name under which the hostfile lists this host: its own, or one with its address."""
    if settings.node in settings.listed:
        return settings.node
    for host in settings.hosts:
        if has_address(host):
            return host.node
    raise Refusal(f"this host, {settings.node}, is not in {settings.get('hostfile')}, by name or "
                  "by address. List it there, on every host")
