"""Lasting nodes on this host, with jobs of relays that the test forms as a launcher would."""

import json
import os
import shutil
import signal
import socket
import struct
import subprocess
import tempfile
from pathlib import Path
from typing import Any, Sequence

import harness
from harness import (RUNTIME_FLAG, SANITIZER_REPORT, TIMEOUT_SECONDS, TRANSPORTS, WELFORDD, Node,
                     environment, wait_until)

STATUS, CAN_LAUNCH, END_JOB = 64, 65, 67
FRAME = struct.Struct("=H2xiI")
TIED = ["setpriv", "--pdeathsig", "KILL"]


class Lasting(Node):
    """A node that is started and ended apart from any job."""

    def __init__(self, site: "Hosts", number: int, name: str) -> None:
        super().__init__(site.folder, number, "127.0.0.1", site.port + number)
        self.name = name
        self.socket = f"{site.folder}/{name}"
        self.store = site.folder / "state" / name
        self._flags = [*site.flags, "--hostfile", site.hostfile]
        self.process: subprocess.Popen[bytes] | None = None

    def start(self, *flags: object) -> None:
        command = [*TIED, WELFORDD, "--node", self.name, "--launcher", self.socket,
                   "--listen", self.address, "--http", f"{self.host}:{self.http_port}",
                   "--statsd", f"{self.host}:{self.statsd_port}", *self._flags, *flags]
        with self.files.with_suffix(".log").open("ab") as log:
            self.process = subprocess.Popen([str(part) for part in command], stderr=log,
                                            env=environment())
        self.files.with_suffix(".pid").write_text(str(self.process.pid))
        wait_until(lambda: self.serves() and self.view()["phase"] == "alone",
                   f"{self.name} to start")
        self.view(CAN_LAUNCH)

    def view(self, request: int = STATUS) -> dict[str, Any]:
        """Makes a launcher's request, and returns the status that answers it."""
        with socket.socket(socket.AF_UNIX) as connection:
            connection.settimeout(TIMEOUT_SECONDS)
            connection.connect("\0" + self.socket)
            connection.sendall(FRAME.pack(request, 0, 0))
            return json.loads(connection.makefile("rb").read()[FRAME.size:])

    def wait_exit(self) -> int:
        assert self.process
        return self.process.wait(TIMEOUT_SECONDS)

    def end(self, number: int = signal.SIGKILL) -> int:
        self.signal(number)
        return self.wait_exit()


class Hosts:
    """Index it by name for a node. All are running at first, and in no job."""

    def __init__(self, names: str, *flags: object, durable: bool = True,
                 interval: str = "50ms", transport: str = "tcp") -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="welford-"))
        self.port = next(harness._port_blocks)
        self.hostfile = self.folder / "hosts"
        self.hostfile.write_text("\n".join(names.split()) + "\n")
        self.flags = ["--interval", interval, *["--state-dir", self.folder / "state"] * durable,
                      *flags]
        self.nodes = [Lasting(self, number, name) for number, name in enumerate(names.split())]
        self.job_prefix: list[str] = []  # a command that runs mpirun
        self._transport = TRANSPORTS[transport]
        self._jobs: list[subprocess.Popen[bytes]] = []

    def __enter__(self) -> "Hosts":
        for node in self.nodes:
            node.start()
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        running = [node for node in self.nodes if node.process and node.process.poll() is None]
        statuses = [node.end(signal.SIGKILL if error_type else signal.SIGTERM) for node in running]
        for job in self._jobs:
            job.kill()
            job.wait()
        logs = "".join(node.log for node in self.nodes)
        shutil.rmtree(self.folder, ignore_errors=True)
        print(logs)
        assert error_type or not (any(statuses) or SANITIZER_REPORT.search(logs))

    def launch(self, nodes: Sequence[Lasting], *flags: object) -> subprocess.Popen[bytes]:
        """Starts relays for these nodes, once they are free. `flags` are for the first."""
        for node in nodes:
            wait_until(lambda: node.view()["phase"] == "alone", f"{node.name} to leave its job")
        command = [*TIED, *self.job_prefix,
                   "mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
                   "--mca", "pml", "ob1", "--mca", "btl_tcp_if_include", "lo", *self._transport,
                   RUNTIME_FLAG, "oob_tcp_if_include", "lo",
                   RUNTIME_FLAG, "odls_base_sigkill_timeout", 0]
        for rank, node in enumerate(nodes):
            command += [":"] * (rank > 0) + ["-np", 1, WELFORDD, "--relay", node.socket]
            command += ["--hostfile", self.hostfile, *flags] * (rank == 0)
        # An mpirun that is ending removes its session folder, even as another is making it.
        session = self.folder / f"job{len(self._jobs)}"
        session.mkdir()
        self._jobs.append(subprocess.Popen(list(map(str, command)), stdin=subprocess.DEVNULL,
                                           env=environment({"TMPDIR": os.fspath(session)})))
        return self._jobs[-1]

    def form(self, nodes: Sequence[Lasting], *flags: object) -> subprocess.Popen[bytes]:
        """Ends any job of these nodes, and returns the `mpirun` of a new one that serves."""
        for node in nodes:
            node.view(END_JOB)
        job = self.launch(nodes, *flags)
        for node in nodes:
            wait_until(lambda: job.poll() is not None or node.view()["phase"] == "serving")
            assert job.poll() is None, node.view()["cause"]
        return job

    def refusal(self, nodes: Sequence[Lasting], *flags: object) -> str:
        """Asserts that the root refuses the job, and returns why."""
        self.launch(nodes, *flags).wait(TIMEOUT_SECONDS)
        assert nodes[0].view()["refused"]
        return nodes[0].view()["cause"]
