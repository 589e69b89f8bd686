"""Runs the agent, or the package manager, as root on a host, over the operator's own ssh.

Each call is one connection. What it carries goes over standard input, never on a command line.
"""

import json
import os
import shlex
import subprocess
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Mapping

from .. import Refusal
from ..settings import Host, Site
from . import agent
from .layout import Layout

SSH_OPTIONS = ("BatchMode=yes", "ConnectTimeout=10", "ServerAliveInterval=10", "LogLevel=ERROR")
ERRAND_SECONDS = 180.0
INSTALL_SECONDS = 1800.0
TRIES = 4  # of a login that a busy sshd has dropped, as a jump host's does beyond ten at once

# The scripts have one line each, since the operator's login shell may be csh.
AS_ROOT = 'if [ "$(id -u)" = 0 ]; then exec "$@"; else exec sudo -n "$@"; fi'
NOT_INSTALLED = 77
RUN_AGENT = (f'test -x "$0" || exit {NOT_INSTALLED}; exec /usr/bin/python3 -IBc "import json, sys; '
             'program, *request = json.load(sys.stdin); exec(program); serve(*request)"')
INSTALL = (
    "set -e; folder=$(mktemp -d); trap 'rm -r \"$folder\"' EXIT; cat >\"$folder/welford.deb\"; "
    "chmod -R a+rX \"$folder\"; export DEBIAN_FRONTEND=noninteractive; "
    "add() { apt-get -qq --no-remove -o DPkg::Lock::Timeout=300 "
    "-o Dpkg::Options::=--force-confold install \"$folder/welford.deb\"; }; "
    "add 2>/dev/null || { apt-get -qq update || true; add; }")


class NotInstalled(Refusal):
    pass


def advice(cause: str) -> str:
    if "Host key verification failed" in cause:
        hint = " Log in to it once with ssh, to check and store its key."
    elif "Permission denied" in cause:
        hint = " Your ssh must log in there with no password."
    else:
        return " It needs root, or sudo with no password." * ("sudo" in cause)
    return hint + " Under sudo, ssh has root's keys: run this without sudo." * (
        os.geteuid() == 0 and "SUDO_USER" in os.environ)


class Reach:
    def __init__(self, site: Site, hosts: Mapping[str, Host], me: str, login: str | None) -> None:
        self._site, self._hosts, self._me, self._login = site, hosts, me, login
        # Read now, since --package may replace the file.
        self._agent = Path(agent.__file__).read_text()

    def _command(self, node: str, script: str) -> list[str]:
        command = ["sh", "-c", AS_ROOT, "sh", "sh", "-c", script, self._site.launcher]
        if node == self._me:
            return command
        host = self._hosts[node]
        return ["ssh", "-xT", *(word for option in SSH_OPTIONS for word in ("-o", option)),
                *(["-p", host.port] if host.port else []),
                *(["-l", self._login] if self._login else []),
                "--", host.address, shlex.join(command)]

    def _run(self, node: str, script: str, data: bytes, seconds: float) -> list[str]:
        for tries in range(1, TRIES + 1):
            try:
                done = subprocess.run(self._command(node, script), input=data, timeout=seconds,
                                      capture_output=True)
            except OSError as error:
                raise Refusal(f"cannot run {error.filename}: {error.strerror}") from error
            except subprocess.TimeoutExpired as error:
                raise Refusal(f"no answer in {seconds:g} s") from error
            if done.returncode != 255 or b"kex_exchange_identification" not in done.stderr:
                break
            time.sleep(tries)
        if done.returncode == NOT_INSTALLED:
            raise NotInstalled()
        if done.returncode != 0:
            lines = os.fsdecode(done.stderr).strip().splitlines() or [f"status {done.returncode}"]
            cause = lines[-1].strip()[:300].rstrip(".") + "."
            raise Refusal(cause + advice(cause))
        return os.fsdecode(done.stdout).splitlines()

    def ask(self, node: str, layout: Layout, errand: str, **arguments: Any) -> agent.Json:
        """Calls that method of the host's Agent."""
        host = {"programs": str(self._site.programs), "config": layout.config, "node": node,
                "reloaded": layout.reloaded}
        request = json.dumps([self._agent, host, errand, arguments]).encode()
        lines = self._run(node, RUN_AGENT, request, ERRAND_SECONDS + arguments.get("seconds", 0))
        # A login script may print lines of its own.
        with suppress(ValueError, IndexError):
            reply = json.loads(lines[lines.index(agent.MARK) + 1])
            if "failure" in reply:
                raise Refusal(reply["failure"])
            return dict(reply["answer"])
        raise Refusal("its login ran no command. Check the shell and the ssh key's options")

    def install(self, node: str, package: bytes) -> None:
        self._run(node, INSTALL, package, INSTALL_SECONDS)
