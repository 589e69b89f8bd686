"""What the tests of the store share: a cluster that is started again and again, and its clients."""

import itertools
import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, Callable, Iterator

from harness import (RUNTIME_FLAG, SANITIZER_REPORT, TIMEOUT_SECONDS, WELFORD, Cluster, Node,
                     environment, wait_until)
from wire import Client

TCP_ESTABLISHED = 1

# Open MPI otherwise waits a second or two before it ends a job that failed.
END_AT_ONCE = (RUNTIME_FLAG, "odls_base_sigkill_timeout", 0)
# For jobs with many series. Telling Open MPI's leaks from others makes each malloc very slow.
NO_LEAK_CHECK = {"ASAN_OPTIONS": "detect_leaks=0"}


class Site:
    """Starts jobs on the same ports and with one state folder, which all its hosts share."""

    def __init__(self, start: Callable[..., Cluster], state: Path) -> None:
        self._start = start
        self.state = state
        self.port: int | None = None
        self.options: dict[str, Any] = {"mpirun_flags": END_AT_ONCE}  # for every start

    def start(self, hosts: str, *flags: object, **options: Any) -> Cluster:
        """`hosts` has a name for each rank, as in "ash ash birch". With a ! it has no disk."""
        rank_flags = {rank: ["--node", host.rstrip("!"),
                             *["--state-dir", self.state] * (not host.endswith("!"))]
                      for rank, host in enumerate(hosts.split())}
        cluster = self._start(len(rank_flags), *flags, rank_flags=rank_flags, port=self.port,
                              **self.options | options)
        self.port = cluster.port
        return cluster

    def refusal(self, hosts: str, *flags: object) -> str:
        """Asserts that the job does not start, and returns its log."""
        cluster = self.start(hosts, *flags, wait=False)
        assert cluster.wait_exit() == 1, cluster.log
        return cluster.log

    def files(self, node: str) -> dict[str, bytes]:
        """But for an empty write-ahead log, which opening makes and a kill leaves."""
        return {path.name: path.read_bytes() for path in (self.state / node).rglob("*")
                if path.is_file() and (path.name != "store.db-wal" or path.stat().st_size)}


def totals(node: Node, pattern: str = "x") -> tuple[float, float]:
    """The fresh count and sum over the series that match."""
    with Client(node, push=False) as client:
        series = client.query(pattern)
    return sum(s["count"] for s in series), sum(s["sum"] for s in series)


def push_into_journals(cluster: Cluster, values: dict[int, list[float]]) -> None:
    """Kills the job with these values of x acknowledged, by rank, and in no epoch."""
    with cluster[0].stopped():
        for rank, pushed in values.items():
            cluster[rank].push("x", pushed)
        cluster.kill()


def wait_trimmed(*nodes: Node) -> None:
    for node in nodes:
        wait_until(lambda: node.status()["store"]["journal_bytes"] == 0, "a journal's trim")


class Pusher:
    """A `welford push` that is fed block(0), block(1) and so on, until `finish`."""

    def __init__(self, servers: str, *args: object, block: Callable[[int], bytes],
                 pause: float = 0.002) -> None:
        self.process = subprocess.Popen(
            [str(part) for part in (WELFORD, "push", "--json", "--retry", "60s", "-s", servers,
                                    *args)],
            stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.PIPE,
            env=environment({"ASAN_OPTIONS": ""}))
        self.blocks = 0
        self._finishing = threading.Event()
        self._feeder = threading.Thread(target=self._feed, args=(block, pause))
        self._feeder.start()

    def _feed(self, block: Callable[[int], bytes], pause: float) -> None:
        assert self.process.stdin
        with suppress(BrokenPipeError):
            for number in itertools.count():
                self.process.stdin.write(block(number))
                self.process.stdin.flush()
                self.blocks += 1
                if self._finishing.wait(pause):
                    return

    def finish(self, status: int = 0) -> dict[str, Any]:
        """Ends its input, asserts its exit status and returns its counts."""
        self._finishing.set()
        self._feeder.join(TIMEOUT_SECONDS)
        out, err = self.process.communicate(timeout=TIMEOUT_SECONDS)
        assert not SANITIZER_REPORT.search(err.decode()), err
        assert self.process.returncode == status, (out, err)
        return json.loads(out)

    def __enter__(self) -> "Pusher":
        return self

    def __exit__(self, *_: object) -> None:
        self._finishing.set()
        self.process.kill()
        self._feeder.join()
        self.process.wait()


@contextmanager
def slow_replies(node: Node) -> Iterator[str]:
    """The address of a relay that holds the node's replies for a while, and drops them if the node
    dies. So a kill leaves batches that are committed and not acknowledged."""
    def pump(source: socket.socket, sink: socket.socket, delay: float) -> None:
        with suppress(OSError):
            while data := source.recv(1 << 16):
                time.sleep(delay)
                if delay and not node_is_up(source):
                    break
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)

    def node_is_up(server: socket.socket) -> bool:
        return server.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO) & 0xff == TCP_ESTABLISHED

    def relay(client: socket.socket) -> None:
        with client, suppress(OSError), socket.create_connection((node.host, node.port)) as server:
            threading.Thread(target=pump, args=(client, server, 0), daemon=True).start()
            pump(server, client, 0.1)

    def serve() -> None:
        with suppress(OSError):
            while True:
                threading.Thread(target=relay, args=(listener.accept()[0],), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=serve, daemon=True).start()
        try:
            yield f"127.0.0.1:{listener.getsockname()[1]}"
        finally:
            listener.shutdown(socket.SHUT_RDWR)


class SmallDisk:
    """A tmpfs that only the ranks started with `prefix` have at its mount point."""

    def __init__(self, holder: int, mount_point: Path) -> None:
        self.prefix = ["nsenter", "--mount", "--target", holder]
        self._filler = Path(f"/proc/{holder}/root{mount_point}/filler")

    def fill(self) -> None:
        with self._filler.open("ab", buffering=0) as filler, suppress(OSError):
            while True:
                filler.write(bytes(1 << 16))

    def free(self) -> None:
        self._filler.unlink()


@contextmanager
def small_disk(mount_point: Path, size: str) -> Iterator[SmallDisk]:
    mount_point.mkdir(parents=True, exist_ok=True)
    script = 'mount -t tmpfs -o size="$1" tmpfs "$0" && echo mounted && exec cat'
    with subprocess.Popen(["unshare", "--mount", "sh", "-c", script, mount_point, size],
                          stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        assert holder.stdout and holder.stdout.readline() == b"mounted\n"
        yield SmallDisk(holder.pid, mount_point)
