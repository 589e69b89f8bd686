"""A node on loopback whose replies a test writes, for what a real one does not say on demand."""

import socketserver
import struct
import threading
from contextlib import contextmanager, suppress
from typing import Any, Callable, Iterable, Iterator

from wire import pb


@contextmanager
def played_node(reply: Callable[[Any], Iterable[dict[str, Any]]]) -> Iterator[str]:
    """Gives its address. `reply` takes a question's Request, and yields each Reply's fields."""
    class Handler(socketserver.StreamRequestHandler):
        def handle(self) -> None:
            with suppress(ConnectionError):
                while header := self.rfile.read(4):
                    request = pb.Request.FromString(self.rfile.read(*struct.unpack(">I", header)))
                    for body in [{"welcome": {}}] if request.HasField("hello") else reply(request):
                        message = pb.Reply(**body).SerializeToString()
                        self.wfile.write(struct.pack(">I", len(message)) + message)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        thread = threading.Thread(target=server.serve_forever, args=(0.01,))
        thread.start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()
            thread.join()


def echo(request: Any, **coverage: Any) -> dict[str, Any]:
    """The fields of a Coverage for this query."""
    query = request.query
    return {"epoch": 1, "asked_from_unix_ms": query.from_unix_ms,
            "asked_to_unix_ms": query.to_unix_ms, "step_ms": query.step_ms, **coverage}
