"""Exporters for a node to scrape: one that answers only as a test tells it, and node_exporter."""

import queue
import socket
import subprocess
import threading
import urllib.request
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from ssl import SSLContext
from typing import Any, Iterator

from harness import TIMEOUT_SECONDS, wait_until

Answer = str | bytes  # a body, or all that goes on the wire


def whole(body: bytes, *headers: str, status: int = 200) -> bytes:
    lines = [f"HTTP/1.1 {status} X", "Connection: close", f"Content-Length: {len(body)}", *headers]
    return "\r\n".join([*lines, "", ""]).encode() + body


class Exporter:
    """It holds each request until `give` has an answer for it. Until `listen` it is down."""

    def __init__(self, tls: SSLContext | None = None, host: str = "127.0.0.1") -> None:
        self.requests: list[Any] = []
        self._answers: queue.Queue[Answer] = queue.Queue()
        self._given = 0
        exporter = self

        class Handler(BaseHTTPRequestHandler):
            def do_GET(self) -> None:
                exporter.requests.append(self)
                answer = exporter._answers.get()
                with suppress(OSError):
                    self.wfile.write(whole(answer.encode()) if isinstance(answer, str) else answer)

        self._server = ThreadingHTTPServer((host, 0), Handler, bind_and_activate=False)
        self._server.server_bind()
        if tls:
            self._server.socket = tls.wrap_socket(self._server.socket, server_side=True)
        self.port = self._server.server_address[1]
        self.url = f"{'https' if tls else 'http'}://{host}:{self.port}/metrics"
        self._thread = threading.Thread(target=self._server.serve_forever, args=[0.02], daemon=True)

    def listen(self) -> "Exporter":
        self._server.server_activate()
        self._thread.start()
        return self

    def give(self, *answers: Answer) -> None:
        """Returns once the node has dealt with them all, which it shows by asking again."""
        for answer in answers:
            self._answers.put(answer)
        self._given += len(answers)
        wait_until(lambda: len(self.requests) > self._given, "the next scrape")

    def __enter__(self) -> "Exporter":
        return self

    def __exit__(self, *_: object) -> None:
        if self._thread.is_alive():
            self._server.shutdown()
        for _request in self.requests:
            self._answers.put(b"")
        self._server.server_close()


def fetch(url: str) -> bytes:
    with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(
            url, timeout=TIMEOUT_SECONDS) as answer:
        return bytes(answer.read())


@contextmanager
def node_exporter() -> Iterator[str]:
    """Gives the URL of the real one. It gets a socket that listens already, as from systemd."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        script = "LISTEN_PID=$$ LISTEN_FDS=1 exec prometheus-node-exporter \"$@\" 3<&0 </dev/null"
        with subprocess.Popen(["sh", "-c", script, "sh", "--web.systemd-socket",
                               "--collector.meminfo_numa", "--no-collector.systemd"],
                              stdin=listener.fileno(), stderr=subprocess.DEVNULL) as process:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}/metrics"
            listener.close()
            try:
                yield url
            finally:
                process.kill()
