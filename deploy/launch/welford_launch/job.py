"""One job's processes, and their output."""

import os
import re
import select
import signal
import subprocess
import tempfile
import time
from contextlib import suppress
from pathlib import Path
from typing import Sequence

from . import Refusal, commands, service
from .account import RANK_LINE, Account
from .settings import Host, Site

LONGEST_LINE_BYTES = 1 << 16
NOISE = re.compile(r"-*|.*Forwarding signal.*|.*Warning: setpgid.*")  # from a healthy mpirun


def open_mpi_major() -> int:
    try:
        return commands.open_mpi_major(subprocess.run(
            ["mpirun", "--version"], stdin=subprocess.DEVNULL, stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT, encoding="utf-8", errors="replace").stdout)
    except OSError as error:
        raise Refusal(f"cannot run mpirun: {error.strerror}") from error


def temporary_folder() -> str:
    """mpirun splits its agent's path at spaces and colons, and has no way to quote them."""
    folder = tempfile.gettempdir()
    return "/tmp" if re.search(r"[\s:]", folder) else folder


class Job:
    def __init__(self, site: Site, hosts: Sequence[Host], flags: Sequence[str],
                 stall_seconds: float) -> None:
        self.hosts = hosts
        self.account = Account([host.node for host in hosts], stall_seconds, time.monotonic())
        environment = dict(os.environ)
        if not service.has_journal():
            environment.pop("JOURNAL_STREAM", None)
        # Open MPI leaves its files behind when it is killed.
        self._folder = tempfile.TemporaryDirectory(prefix="welford-", dir=temporary_folder(),
                                                   ignore_cleanup_errors=True)
        environment["TMPDIR"] = self._folder.name
        # Its own session keeps a terminal's Ctrl-C from mpirun, which would kill the ranks.
        self._process = subprocess.Popen(
            ["setpriv", "--pdeathsig", "KILL", *self._command(site, flags, environment)],
            stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            env=environment, start_new_session=True)
        assert self._process.stdout and self._process.stderr
        self._reports = self._process.stdout.fileno()
        self._unfinished = {self._reports: b"", self._process.stderr.fileno(): b""}

    def _command(self, site: Site, flags: Sequence[str], environment: dict[str, str]) -> list[str]:
        if len(self.hosts) == 1:  # mpirun would listen on every interface for nothing
            return commands.rank(site, self.hosts[0], self.hosts[0], flags)
        agent = Path(self._folder.name, "ssh-to-rank")
        agent.write_bytes(os.fsencode(commands.agent(self.hosts)))
        settings = commands.parameters(open_mpi_major(), agent, environment)
        exported = ["JOURNAL_STREAM"] * service.has_journal()
        return commands.mpirun(site, self.hosts, flags, settings, exported)

    def read(self, timeout: float) -> bool:
        """Waits for output, passes it on, and says whether there was any."""
        ready = select.select(list(self._unfinished), [], [], timeout)[0]
        for pipe in ready:
            data = os.read(pipe, LONGEST_LINE_BYTES)
            *lines, rest = (self._unfinished.pop(pipe) + data).split(b"\n")
            if not data or len(rest) > LONGEST_LINE_BYTES:
                lines, rest = [*lines, rest], b""
            if data:
                self._unfinished[pipe] = rest
            for line in lines:
                self._take(pipe, line.strip(b"\0").decode(errors="backslashreplace").rstrip())
        return bool(ready)

    def _take(self, pipe: int, line: str) -> None:
        if pipe == self._reports and self.account.read_report(line, time.monotonic()):
            return
        self.account.read_log(line)
        if RANK_LINE.fullmatch(line):
            service.write(line)
        elif not NOISE.fullmatch(line):
            service.write("mpirun: " + line.removeprefix("mpirun: "), service.WARNING)

    def has_ended(self) -> bool:
        """The process stays unreaped, so that its id cannot pass to another process before
        `close`."""
        return bool(os.waitid(os.P_PID, self._process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT))

    def drain(self) -> None:
        os.kill(self._process.pid, signal.SIGUSR1)

    def close(self) -> int:
        """Kills what is left of the job on this host, and returns its status."""
        with suppress(ProcessLookupError):
            os.killpg(self._process.pid, signal.SIGKILL)
        with self._process:
            while self.read(0):
                continue
        self._folder.cleanup()
        return self._process.returncode
