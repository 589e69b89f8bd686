"""A client of the native protocol, written from docs/protocol.md and sharing no product code."""

import importlib
import math
import socket
import struct
import subprocess
import sys
import tempfile
from typing import Any, Iterable, Iterator, Mapping

from harness import ROOT, TIMEOUT_SECONDS, Node

FRAME_MAX_BYTES = 4 << 20

with tempfile.TemporaryDirectory() as _folder:
    subprocess.run(["protoc", "-Iproto", f"--python_out={_folder}", "welford.proto"],
                   cwd=ROOT, check=True)
    sys.path.insert(0, _folder)
    pb: Any = importlib.import_module("welford_pb2")
    sys.path.remove(_folder)

Text = str | bytes


def _bytes(text: Text) -> bytes:
    return text.encode() if isinstance(text, str) else text


def _tags(tags: Mapping[Any, Text] | None) -> list[Any]:
    return [pb.Tag(key=_bytes(k), value=_bytes(v)) for k, v in (tags or {}).items()]


def frame(**body: Any) -> bytes:
    """The bytes of one request, such as frame(flush={})."""
    message = pb.Request(**body).SerializeToString()
    return struct.pack(">I", len(message)) + message


def statistics_dict(series: Any) -> dict[str, Any]:
    """A Statistics message under the keys of `query --json`."""
    numbers = {key: getattr(series, key) for key in "count sum mean m2 min max last".split()}
    return {"name": series.name.decode(), "variance": series.m2 / series.count,
            "tags": {tag.key.decode(): tag.value.decode() for tag in series.tags},
            **{key: None if math.isnan(value) else value for key, value in numbers.items()}}


class Client:
    """One connection. It opens with a Hello, whose fields are the keywords, unless greet=False."""

    def __init__(self, node: Node, greet: bool = True, **hello: Any) -> None:
        self.socket = socket.create_connection((node.host, node.port), TIMEOUT_SECONDS)
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self.input = self.socket.makefile("rb")
        self.ids = 0
        self.last_batch = self.acknowledged = self.refused = 0
        self.refusals: list[Any] = []
        if greet:
            self.send(hello={"version": 1, "push": True, **hello})
            self.welcome = self.expect("welcome")
            self.last_batch = self.acknowledged = self.welcome.last_batch
            self.refused = self.welcome.refused

    def __enter__(self) -> "Client":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        """Drops the connection with no Goodbye."""
        self.input.close()
        self.socket.close()

    def resume(self, node: Node) -> "Client":
        """A new connection that asks for this one's stream."""
        return Client(node, store_id=self.welcome.store_id, stream_id=self.welcome.stream_id)

    def send(self, **body: Any) -> None:
        self.socket.sendall(frame(**body))

    def receive(self) -> Any:
        """The next Reply, or None once the node has closed. Takes note of an Ack."""
        header = self.input.read(4)
        if not header:
            return None
        (size,) = struct.unpack(">I", header)
        assert size <= FRAME_MAX_BYTES, f"a reply starts with {header!r}"
        reply = pb.Reply.FromString(self.input.read(size))
        if reply.HasField("ack"):
            assert reply.ack.batch >= self.acknowledged
            self.acknowledged, self.refused = reply.ack.batch, reply.ack.refused
            self.refusals += reply.ack.refusals
        return reply

    def expect(self, kind: str) -> Any:
        """The next reply, Acks aside, which must be of this kind."""
        while True:
            reply = self.receive()
            assert reply is not None, f"the node closed the connection before any {kind}"
            if reply.HasField(kind):
                return getattr(reply, kind)
            assert reply.HasField("ack"), f"expected {kind}, and got {reply}"

    def expect_closing(self, reason: str) -> str:
        """Asserts an Error for this reason and then the connection's end. Returns the message."""
        error = self.expect("error")
        assert (pb.Reason.Name(error.reason), error.closing) == (reason, True), error
        assert self.receive() is None
        return error.message

    def define(self, name: Text, tags: Mapping[Any, Text] | None = None) -> int:
        self.send(define={"series": [{"id": self.ids, "name": _bytes(name), "tags": _tags(tags)}]})
        self.ids += 1
        return self.ids - 1

    def batch(self, **fields: Any) -> None:
        self.last_batch += 1
        self.send(batch={"number": self.last_batch, **fields})

    def flush(self) -> None:
        self.send(flush={})
        while self.acknowledged < self.last_batch:
            self.expect("ack")

    def push(self, name: Text, values: Iterable[float],
             tags: Mapping[Any, Text] | None = None) -> None:
        """Sends one run, and waits for its Ack."""
        self.batch(runs=[{"id": self.define(name, tags), "f64": values}])
        self.flush()

    def pages(self, pattern: Text = "", tags: Mapping[Any, Text] | None = None,
              fresh: bool = True) -> Iterator[Any]:
        self.send(query={"pattern": _bytes(pattern), "tags": _tags(tags), "fresh": fresh})
        while True:
            page = self.expect("answer")
            yield page
            if not page.more:
                return

    def query(self, *args: Any, **options: Any) -> list[dict[str, Any]]:
        """The series that match, with the arguments of `pages`."""
        return [statistics_dict(s) for page in self.pages(*args, **options) for s in page.series]

    def series(self, *args: Any, **options: Any) -> dict[str, Any]:
        (only,) = self.query(*args, **options)
        return only

    def status(self) -> Any:
        self.send(status={})
        return self.expect("status")


def refused_count(node: Node, reason: str) -> int:
    """How many refusals the node has counted for a reason."""
    with Client(node, push=False) as client:
        return sum(r.count for r in client.status().refused if r.reason == pb.Reason.Value(reason))
