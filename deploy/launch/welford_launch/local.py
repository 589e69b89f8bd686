"""--nodes: a cluster on this host alone, as the ranks of one mpirun that listens on loopback."""

import asyncio
import math
import os
import shlex
import signal
import time
from contextlib import suppress
from pathlib import Path
from typing import Sequence

from . import Refusal, commands, job, service, settings
from .child import Child, describe_end
from .node import CLUSTER_STOPPED, ERROR_LINE
from .service import ERROR, log
from .settings import Site

MOST_NODES = 200  # the next one's port would be the first one's HTTP port
POLL_SECONDS = 0.05
EXPLAINED_SECONDS = 5
START_SECONDS = 60  # how long a stop waits for nodes that are still starting


def started_nodes(mpirun: int) -> list[int]:
    """The children of mpirun that have set up their signals. A signal would kill any other."""
    found = []
    for path in Path("/proc").glob("[0-9]*/status"):
        with suppress(OSError):
            facts = dict(line.partition(":\t")[::2]
                         for line in path.read_text(errors="replace").split("\n"))
            if facts["Name"] == "welfordd" and int(facts["PPid"]) == mpirun and \
                    int(facts["SigCgt"], 16) >> (signal.SIGUSR1 - 1) & 1:
                found.append(int(path.parent.name))
    return found


def rank_script(site: Site, flags: Sequence[str]) -> str:
    """A script keeps the flags from mpirun, which takes some words for its own. A rank has no
    listener of Open MPI's, and its own ports are for the flags to place, so it drops ports.c."""
    restore = [f"export {name}={shlex.quote(os.environ[name])}" if name in os.environ else
               f"unset {name}" for name in ("LD_PRELOAD", "LD_LIBRARY_PATH")]
    command = ["setpriv", "--pdeathsig", "KILL", site.welfordd, *flags]
    return "\n".join([*restore, f"exec {shlex.join(command)}\n"])


class LocalCluster:
    def __init__(self, nodes: int) -> None:
        self._nodes = nodes
        self._stopped_by: signal.Signals | None = None
        self._owed: dict[signal.Signals, float] = {}  # signals for the nodes, and since when
        self._mpirun: Child | None = None
        self._error_at = -math.inf

    async def run(self, site: Site, flags: Sequence[str]) -> int:
        loop = asyncio.get_running_loop()
        for number in signal.SIGTERM, signal.SIGINT, signal.SIGUSR1, signal.SIGHUP:
            loop.add_signal_handler(number, self._on_signal, number)
        major = await job.open_mpi_major()
        with job.make_folder() as folder:
            script = Path(folder, "rank")
            script.write_bytes(os.fsencode(rank_script(site, flags)))
            command = commands.after(commands.confinement(site, "WELFORD_MPI_LOCAL", "1"),
                                     commands.local_mpirun(major, self._nodes, ["sh", str(script)]))
            self._mpirun = mpirun = Child(command, self._pass_on, {"TMPDIR": folder})
            self._pass_signals()
            await mpirun.wait()
        if mpirun.status:
            log(ERROR, f"the cluster has failed: mpirun {describe_end(mpirun.status)}")
            return 1
        return 0 if self._stopped_by in (signal.SIGTERM, signal.SIGINT) else CLUSTER_STOPPED

    def _on_signal(self, number: signal.Signals) -> None:
        if number == signal.SIGINT == self._stopped_by:
            return self._abort("interrupted again; stopping without a drain")
        if number != signal.SIGHUP:
            self._stopped_by, number = self._stopped_by or number, signal.SIGUSR1
        was_idle = not self._owed
        self._owed.setdefault(number, time.monotonic())
        if was_idle:
            self._pass_signals()

    def _pass_signals(self) -> None:
        """Signals the nodes themselves, once all can take it: mpirun would end them on SIGHUP."""
        if not self._mpirun:
            return
        pids = started_nodes(self._mpirun.pid)
        for number, since in list(self._owed.items()):
            if len(pids) == self._nodes:
                del self._owed[number]
                for pid in pids:
                    with suppress(ProcessLookupError):
                        os.kill(pid, number)
            elif time.monotonic() - since > START_SECONDS:
                del self._owed[number]
                if number == signal.SIGUSR1:
                    self._abort("the nodes have not all started; stopping without a drain")
        if self._owed:
            asyncio.get_running_loop().call_later(POLL_SECONDS, self._pass_signals)

    def _abort(self, reason: str) -> None:
        if self._mpirun:
            log(ERROR, reason)
            self._mpirun.kill()

    def _pass_on(self, line: str) -> None:
        """Just after a node's error, mpirun's account of that node's end would only bury it."""
        if job.RELAY_LINE.fullmatch(line):
            if ERROR_LINE.fullmatch(line):
                self._error_at = time.monotonic()
            service.write(line)
        elif time.monotonic() - self._error_at > EXPLAINED_SECONDS and \
                not job.NOISE.fullmatch(line):
            service.write("mpirun: " + line.removeprefix("mpirun: "), service.WARNING)


def run(site: Site, nodes: int, flags: Sequence[str]) -> int:
    if not 1 <= nodes <= MOST_NODES:
        raise Refusal(f"--nodes: {nodes} is not from 1 to {MOST_NODES}")
    if not site.ports_library.exists():
        raise Refusal(f"{site.ports_library} is missing, and mpirun would listen on every "
                      "interface without it")
    signal.signal(signal.SIGHUP, signal.SIG_IGN)  # no node has read its files yet
    said = settings.ask_welfordd(site, *flags, "--check-config")
    if "--check-config" in flags or not settings.parse(said).node:  # or --help, or --version
        print(said, end="")
        return 0
    # In an allocation, mpirun would start helpers on its other hosts.
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        del os.environ[name]
    return asyncio.run(LocalCluster(nodes).run(site, flags))
