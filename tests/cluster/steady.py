"""The clients that a host's own programs would be: they push to its node and ask it, without end.

They are threads of this process, whose sockets are in the host's network. So they reach the node
in a partition too, and outlive a power cut. Each has a duty that the node owes it, and complains
of every failure unless the test has excused the node from that duty.
"""

import ctypes
import http.client
import os
import socket
import threading
import time
import uuid
from contextlib import contextmanager
from typing import Any, Iterator

from account import Account, Totals
from harness import TIMEOUT_SECONDS, Node, wait_until
from hosts import Host
from isolation import CLONE_NEWNET
from patience import PatientSocket
from wire import Client

PAUSE_SECONDS = 0.1
ANSWER_SECONDS = 1
ACKNOWLEDGE_SECONDS = 3  # less than a stall, so a node that needs its job for this fails
WATCH_SECONDS = 5

PUSHES = "udp", "native", "http"
NEED_A_DISK = "native", "http", "healthz"
DUTIES = *PUSHES, "healthz", "query", "watch"


@contextmanager
def inside(host: Host) -> Iterator[None]:
    """The sockets that this thread makes meanwhile belong to the host's network."""
    def enter(namespace: Any) -> None:
        if ctypes.CDLL(None, use_errno=True).setns(namespace.fileno(), CLONE_NEWNET) != 0:
            raise RuntimeError(f"setns: {os.strerror(ctypes.get_errno())}")

    with open("/proc/thread-self/ns/net") as own, open(f"/proc/{holder(host)}/ns/net") as its:
        enter(its)
        try:
            yield
        finally:
            enter(own)


def holder(host: Host) -> int:
    """The process that holds the host's namespaces."""
    return int((host.folder / "pid").read_text())


class PatientClient(Client):
    def __init__(self, node: Node, seconds: float, **hello: Any) -> None:
        super().__init__(node, greet=False)
        self.input.close()
        self.socket = PatientSocket(self.socket, seconds)
        self.input = self.socket.makefile("rb")
        try:
            self.send(hello={"version": 1, **hello})
            self.welcome = self.expect("welcome")
        except BaseException:
            self.close()
            raise
        self.last_batch = self.acknowledged = self.welcome.last_batch


class Clients:
    """Those of one host. They run from `start` to `stop`."""

    def __init__(self, host: Host, node: Node, account: Account) -> None:
        self.name = host.name
        self.senders = [f"{host.name}.{protocol}" for protocol in PUSHES]
        self.complaints: list[str] = []
        self.coverage: Any = None  # of the last query, or None if that failed
        self.watched_epoch = 0
        self.gauge = f"level.{self.name}.0"  # rises by one a datagram; a new one after each loss
        self._host = host
        self._node = Node(host.folder, node.rank, "127.0.0.1", node.port)
        self._account = account
        self._excused: tuple[str, ...] = ()
        self._served_at = dict.fromkeys(DUTIES, 0.0)  # when the last step that succeeded began
        self._stopping = threading.Event()
        self._threads = [threading.Thread(target=self._run, args=(duty,), daemon=True)
                         for duty in DUTIES]
        self._stream: dict[str, int] = {}
        self._unsure_batch: tuple[int, str, int] | None = None
        self._unsure_post: tuple[str, str] | None = None

    def start(self) -> None:
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        self._stopping.set()

    def join(self) -> None:
        for thread in self._threads:
            thread.join(TIMEOUT_SECONDS)

    @contextmanager
    def excused(self, *duties: str) -> Iterator[None]:
        """The block must leave the node able to do these duties again."""
        before, self._excused = self._excused, duties
        yield
        ended = time.monotonic()
        for duty in set(duties) - set(before):
            wait_until(lambda: self._served_at[duty] > ended, f"{self.name} to serve {duty} again")
        if "udp" in duties:
            self._account.excuse([f"{self.name}.udp"])
            self.gauge = f"level.{self.name}.{time.monotonic_ns()}"
        self._excused = before

    def connect(self, seconds: float = TIMEOUT_SECONDS, **hello: Any) -> PatientClient:
        with inside(self._host):
            return PatientClient(self._node, seconds, **hello)

    def ask(self, seconds: float = TIMEOUT_SECONDS, fresh: bool = False) -> Any:
        """The coverage of an answer, on a new connection."""
        with self.connect(seconds) as client:
            return next(client.pages("level.*", fresh=fresh)).coverage

    def status(self) -> Any:
        with self.connect() as client:
            return client.status()

    def totals(self) -> Totals:
        with self.connect() as client:
            return {series.name.decode(): (series.count, series.sum)
                    for page in client.pages("load.*") for series in page.series}

    def health(self) -> int:
        with self._web(ANSWER_SECONDS) as connection:
            connection.request("GET", "/healthz")
            return connection.getresponse().status

    @contextmanager
    def _web(self, seconds: float) -> Iterator[http.client.HTTPConnection]:
        connection = http.client.HTTPConnection(self._node.host, self._node.http_port)
        with inside(self._host):
            connection.connect()
        connection.auto_open = 0
        connection.sock = PatientSocket(connection.sock, seconds)
        try:
            yield connection
        finally:
            connection.close()

    def _run(self, duty: str) -> None:
        """Each duty is a generator that yields after a step. A failure starts it anew."""
        while not self._stopping.is_set():
            try:
                began = time.monotonic()
                for _ in getattr(self, f"_{duty}")():
                    self._served_at[duty] = began
                    if self._stopping.wait(PAUSE_SECONDS * (duty != "watch")):
                        return
                    began = time.monotonic()
            except Exception as error:
                if duty not in self._excused and not self._stopping.is_set():
                    self.complaints.append(f"{time.strftime('%X')} {self.name}, {duty}: {error!r}")
                self._stopping.wait(PAUSE_SECONDS)

    def _udp(self) -> Iterator[None]:
        with inside(self._host):
            sender = socket.socket(type=socket.SOCK_DGRAM)
        with sender:
            while True:
                name, value = self._account.issue(f"{self.name}.udp")
                sender.sendto(f"{name}:{value}|ms\n{self.gauge}:+1|g".encode(),
                              (self._node.host, self._node.statsd_port))
                yield

    def _native(self) -> Iterator[None]:
        """One connection. After a break it resumes its stream, as docs/protocol.md says."""
        with self.connect(ACKNOWLEDGE_SECONDS, push=True, **self._stream) as client:
            welcome = client.welcome
            self._stream = {"store_id": welcome.store_id, "stream_id": welcome.stream_id}
            if self._unsure_batch and (not welcome.resumed or
                                       welcome.last_batch >= self._unsure_batch[0]):
                self._unsure_batch = None
            while True:
                self._unsure_batch = self._unsure_batch or (
                    client.last_batch + 1, *self._account.issue(f"{self.name}.native"))
                _, name, value = self._unsure_batch
                client.socket.allow(ACKNOWLEDGE_SECONDS)
                client.ids = 0
                client.push(name, [value])
                self._unsure_batch = None
                yield

    def _http(self) -> Iterator[None]:
        """One connection. After a failure it sends the push again, with the same key."""
        with self._web(ACKNOWLEDGE_SECONDS) as connection:
            while True:
                self._unsure_post = self._unsure_post or (
                    str(uuid.uuid4()), "%s:%d|ms" % self._account.issue(f"{self.name}.http"))
                key, line = self._unsure_post
                connection.sock.allow(ACKNOWLEDGE_SECONDS)
                connection.request("POST", "/v1/push", line.encode(), {"Idempotency-Key": key})
                reply = connection.getresponse()
                body = reply.read()
                assert reply.status == 200, body
                self._unsure_post = None
                yield

    def _healthz(self) -> Iterator[None]:
        while True:
            assert self.health() == 200
            yield

    def _query(self) -> Iterator[None]:
        try:
            while True:
                self.coverage = self.ask(ANSWER_SECONDS)
                yield
        finally:
            self.coverage = None

    def _watch(self) -> Iterator[None]:
        with self.connect(WATCH_SECONDS) as client:
            client.send(query={"pattern": b"level.*", "watch": True})
            while True:
                client.socket.allow(WATCH_SECONDS)
                self.watched_epoch = client.expect("answer").coverage.epoch or self.watched_epoch
                yield
