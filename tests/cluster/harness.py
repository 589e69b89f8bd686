"""Starts real clusters and drives them as a user would. docs/testing.md has an example."""

import itertools
import json
import os
import re
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Callable, Iterator, Mapping, Sequence, TypeVar

from hosts import SUBNET, Host

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("WELFORD_BUILD", ROOT / "build")).resolve()
WELFORDD = BUILD / "bin" / "welfordd"
WELFORD = BUILD / "bin" / "welford"
OPEN_MPI_5 = ") 5." in subprocess.getoutput("mpirun --version")
RUNTIME_FLAG = "--prtemca" if OPEN_MPI_5 else "--mca"  # for a setting of mpirun's own
THREADS = os.environ.get("WELFORD_THREADS")  # workers a rank, where a test does not say
TIMEOUT_SECONDS = 60.0  # only a failing test waits this long

TRANSPORTS = {
    "shm": ["--mca", "btl", "self,sm" if OPEN_MPI_5 else "self,vader"],
    "tcp": ["--mca", "btl", "self,tcp"],
}
SANITIZER_REPORT = re.compile(r"(ERROR|WARNING|SUMMARY): \w+Sanitizer|: runtime error: ")

T = TypeVar("T")
Args = Sequence[object]  # each is passed through str()

# A block for each cluster, below the ephemeral range.
_port_blocks = itertools.cycle(range(10000, 32000, 400))

# Open MPI programs that share a TMPDIR can remove each other's session folder, so each process of
# pytest has its own. Some tests run programs as another user.
_scratch = tempfile.TemporaryDirectory(prefix="welford-")
os.chmod(_scratch.name, 0o1777)


def wait_until(condition: Callable[[], T], what: str = "", timeout: float = TIMEOUT_SECONDS) -> T:
    """Polls until `condition` returns something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"waited {timeout:g} s for {what or condition}"
        time.sleep(0.02)
    return result


def environment(extra: Mapping[str, str] | None = None) -> dict[str, str]:
    """The environment for a program under test, free of the user's own Welford settings."""
    inherited = {k: v for k, v in os.environ.items()
                 if not k.startswith(("WELFORD_", "JOURNAL_STREAM", "NOTIFY_SOCKET"))}
    suppressions = Path(__file__).with_name("open-mpi.supp")
    thread_suppressions = Path(__file__).with_name("open-mpi-threads.supp")
    return {"LSAN_OPTIONS": f"suppressions='{suppressions}':print_suppressions=0",
            "TSAN_OPTIONS": f"suppressions='{thread_suppressions}'",
            "UBSAN_OPTIONS": "print_stacktrace=1", **inherited, "TMPDIR": _scratch.name,
            **(extra or {})}


def run(*command: object, input: str | bytes = b"", status: int | None = 0,
        env: Mapping[str, str] | None = None, cwd: Path | None = None,
        timeout: float = TIMEOUT_SECONDS) -> subprocess.CompletedProcess[str]:
    """Runs a program to its end, and asserts its exit status unless `status` is None."""
    argv = [part if isinstance(part, bytes) else str(part) for part in command]
    done = subprocess.run(argv, input=input.encode() if isinstance(input, str) else input,
                          capture_output=True, env=environment(env), cwd=cwd, timeout=timeout)
    out, err = (data.decode(errors="backslashreplace") for data in (done.stdout, done.stderr))
    assert not SANITIZER_REPORT.search(err), err
    assert status in (None, done.returncode), f"{argv[:12]} exited {done.returncode}: {err}"
    return subprocess.CompletedProcess(argv, done.returncode, out, err)


def welford(*args: object, **options: Any) -> subprocess.CompletedProcess[str]:
    """Runs the CLI, with the options of `run`."""
    return run(WELFORD, *args, **options)


class Node:
    """One rank of a cluster."""

    def __init__(self, folder: Path, rank: int, host: str, port: int) -> None:
        self.rank = rank
        self.host = host
        self.port = port
        self.http_port = self.port + 100
        self.statsd_port = self.port + 200
        self.address = f"{self.host}:{self.port}"
        self.files = folder / f"rank-{rank}"  # with .pid and .log

    @property
    def pid(self) -> int:
        return int(self.files.with_suffix(".pid").read_text())

    @property
    def log(self) -> str:
        """Its standard error so far."""
        path = self.files.with_suffix(".log")
        return path.read_text(errors="backslashreplace") if path.exists() else ""

    def state(self) -> str:
        """The kernel's letter for its process, such as T for stopped; empty once it has ended."""
        try:
            stat = Path(f"/proc/{self.pid}/stat").read_text()
        except (OSError, ValueError):
            return ""
        return stat.rpartition(")")[2].split()[0].strip("ZX")

    def memory_mib(self, field: str = "VmHWM") -> float:
        """A line of /proc/PID/status: by default, the peak of its resident memory."""
        status = Path(f"/proc/{self.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1024

    def signal(self, number: int) -> None:
        os.kill(self.pid, number)

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Holds the rank in SIGSTOP for the length of a `with` block."""
        self.signal(signal.SIGSTOP)
        try:
            wait_until(lambda: self.state() == "T", f"rank {self.rank} to stop")
            yield
        finally:
            with suppress(ProcessLookupError):
                self.signal(signal.SIGCONT)

    def serves(self) -> bool:
        """Whether a Hello gets a Welcome."""
        try:
            with socket.create_connection((self.host, self.port), timeout=1) as connection:
                connection.sendall(b"\0\0\0\4\x0a\2\x08\1")
                return connection.makefile("rb").read(5)[4:] == b"\x0a"
        except OSError:
            return False

    def welford(self, command: str, *args: object,
                **options: Any) -> subprocess.CompletedProcess[str]:
        """Runs a command of the CLI against this node, with the options of `run`."""
        return welford(command, "-s", self.address, *args, **options)

    def push(self, name: str, values: Sequence[float], *args: object) -> None:
        self.welford("push", name, *args, input="".join(f"{float(v)!r}\n" for v in values))

    def statsd(self, lines: str | bytes) -> None:
        """Sends them over TCP, and returns once the node has read them all."""
        with socket.create_connection((self.host, self.statsd_port), TIMEOUT_SECONDS) as connection:
            connection.sendall(lines.encode() if isinstance(lines, str) else lines)
            connection.shutdown(socket.SHUT_WR)
            assert connection.recv(1) == b""

    def query(self, *args: object, fresh: bool = True) -> dict[str, Any]:
        """The answer of `query --json`, also when nothing matched."""
        done = self.welford("query", "--json", *["--fresh"] * fresh, *args, status=None)
        assert done.returncode in (0, 1) and done.stdout, done.stderr
        return json.loads(done.stdout)

    def series(self, *args: object, fresh: bool = True) -> dict[str, Any]:
        """The one series that a query matches."""
        found = self.query(*args, fresh=fresh)["series"]
        assert len(found) == 1, f"{args} matched {len(found)} series"
        return found[0]

    def status(self) -> dict[str, Any]:
        return json.loads(self.welford("status", "--json").stdout)


class Cluster:
    """A job of welfordd, launched on construction. Index it, or iterate, for its nodes.

    ranks         how many run under mpirun; None runs one alone
    flags         for every rank, after the harness's own
    rank_flags    further flags by rank
    transport     a key of TRANSPORTS; always TCP with `hosts`
    hosts         the Host of each rank, from the `hosts` fixture; by default this one
    interval      between rounds; None leaves the daemon's default
    port          of rank 0, such as an earlier cluster's; by default an unused one
    listen        False passes no --listen: `port` then says where the daemon will be
    http, statsd  whether to open those listeners, at each node's http_port and statsd_port
    prefix        a command that each rank runs under, and which execs it: prlimit, taskset
    """

    def __init__(self, ranks: int | None = None, *flags: object,
                 rank_flags: Mapping[int, Args] | None = None, transport: str = "shm",
                 hosts: Sequence[Host] = (), interval: str | None = "50ms",
                 port: int | None = None, listen: bool = True,
                 http: bool = False, statsd: bool = False, prefix: Args = (),
                 mpirun_flags: Args = (), env: Mapping[str, str] | None = None) -> None:
        # Not under pytest's folder: Open MPI puts sockets here, whose paths must be short.
        self.folder = Path(tempfile.mkdtemp(prefix="welford-"))
        self.port = port or next(_port_blocks)
        ips = [host.ip for host in hosts] or ["127.0.0.1"] * (ranks or 1)
        self.nodes = [Node(self.folder, rank, ip, self.port + ips[:rank].count(ip))
                      for rank, ip in enumerate(ips)]
        self.ended = False  # the test has seen to its end

        first = self.nodes[0]
        bind = "0.0.0.0" if hosts else first.host
        common: list[object] = ["--http", f"{bind}:{first.http_port}" if http else "off"]
        common += ["--listen", f"{bind}:{first.port}"] * listen
        common += ["--statsd", f"{bind}:{first.statsd_port}"] * statsd
        common += ["--trusted-network"] * bool(hosts)
        common += ["--interval", interval] * bool(interval)
        common += ["--threads", THREADS] * bool(THREADS)

        command: list[object] = ["setpriv", "--pdeathsig", "KILL"]
        if ranks:
            command += [*self._mpirun(hosts), *TRANSPORTS["tcp" if hosts else transport],
                        *mpirun_flags]
        for node in self.nodes:
            command += [":"] * (node.rank > 0) + ["-np", 1] * bool(ranks)
            command += ["--host", node.host] * bool(hosts)
            command += ["sh", "-c", 'echo $$ >"$0.pid"; exec "$@" 2>"$0.log"', node.files, *prefix,
                        WELFORDD, *common, *flags, *(rank_flags or {}).get(node.rank, ())]
        with open(self.folder / "launcher.log", "wb") as log:
            self.process = subprocess.Popen(
                [str(part) for part in command], stdin=subprocess.DEVNULL, stdout=log, stderr=log,
                env=environment({"TMPDIR": str(self.folder), **(env or {})}))

    def _mpirun(self, hosts: Sequence[Host]) -> list[object]:
        interfaces = SUBNET if hosts else "lo"
        shell, shm = ("ssh", "sm") if OPEN_MPI_5 else ("rsh", "vader")
        settings: dict[str, object] = {"pml": "ob1", "btl_tcp_if_include": interfaces}
        runtime: dict[str, object] = {"oob_tcp_if_include": interfaces}
        if hosts:
            runtime |= {f"plm_{shell}_agent": hosts[0].agent, f"plm_{shell}_no_tree_spawn": 1}
        else:
            settings[f"btl_{shm}_backing_directory"] = self.folder
        return ["mpirun", "--allow-run-as-root", "--oversubscribe", "--bind-to", "none",
                *(part for setting in settings.items() for part in ("--mca", *setting)),
                *(part for setting in runtime.items() for part in (RUNTIME_FLAG, *setting))]

    def __getitem__(self, rank: int) -> Node:
        return self.nodes[rank]

    def __iter__(self) -> Iterator[Node]:
        return iter(self.nodes)

    def __len__(self) -> int:
        return len(self.nodes)

    def __enter__(self) -> "Cluster":
        return self

    def __exit__(self, error_type: object, *_: object) -> None:
        self.close(drain=error_type is None)

    @property
    def log(self) -> str:
        """What mpirun and every rank have written so far."""
        launcher = (self.folder / "launcher.log").read_text(errors="backslashreplace")
        return launcher + "".join(f"[rank {node.rank}] {line}\n"
                                  for node in self for line in node.log.splitlines())

    def wait_ready(self) -> "Cluster":
        def serves(node: Node) -> bool:
            assert self.process.poll() is None, f"exited {self.process.returncode}:\n{self.log}"
            return node.serves()

        for node in self:
            wait_until(lambda: serves(node), f"rank {node.rank} to serve")
        return self

    def wait_exit(self) -> int:
        """Waits for the job to end, asserts that no sanitizer spoke, and returns its status."""
        status = self.process.wait(TIMEOUT_SECONDS)
        wait_until(lambda: not any(node.state() for node in self), "every rank to end")
        self.ended = True
        assert not SANITIZER_REPORT.search(self.log), self.log
        return status

    def drain(self, through: Node | None = None) -> None:
        """Sends SIGUSR1 to mpirun, or to one rank, and asserts a clean end."""
        if through:
            through.signal(signal.SIGUSR1)
        else:
            self.process.send_signal(signal.SIGUSR1)
        status = self.wait_exit()
        assert status == 0, f"exited {status}:\n{self.log}"

    def kill(self) -> None:
        """Ends every process at once with SIGKILL, as a crash would."""
        # At the first rank's end, mpirun would wake the stopped ones and ask the rest to drain.
        self.process.send_signal(signal.SIGSTOP)
        if self.process.returncode is None:
            os.waitid(os.P_PID, self.process.pid, os.WSTOPPED | os.WEXITED | os.WNOWAIT)
        for node in self:
            if node.state():
                with suppress(ProcessLookupError):
                    node.signal(signal.SIGKILL)
        self.process.kill()
        self.wait_exit()

    def close(self, drain: bool = True) -> None:
        """Ends the job if the test has not, and removes its files."""
        try:
            if drain and not self.ended:
                self.drain()
        finally:
            try:
                if not self.ended:
                    self.kill()
            finally:
                shutil.rmtree(self.folder, ignore_errors=True)
