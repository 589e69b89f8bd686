"""Runs VictoriaMetrics as a store of Graphite's and InfluxDB's lines."""

import socket
import subprocess
import tempfile
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Iterator, Sequence

from harness import BUILD, wait_until

GRAPHITE_PORT, WEB_PORT = 2003, 8428


class Victoria:
    address = ("127.0.0.1", GRAPHITE_PORT)

    def __init__(self, pid: int) -> None:
        self.pid = pid

    def serves(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", WEB_PORT)) == 0

    def get(self, path: str) -> str:
        web = HTTPConnection("127.0.0.1", WEB_PORT)
        web.request("GET", path)
        return web.getresponse().read().decode()

    def total(self, prefix: str) -> int:
        """The sum of its own metrics that begin so."""
        return sum(int(line.split()[-1]) for line in self.get("/metrics").splitlines()
                   if line.startswith(prefix))

    def wait_stored(self, samples: int) -> None:
        def has_all() -> bool:
            self.get("/internal/force_flush")
            return self.total('vm_rows{type="storage/') == samples

        wait_until(has_all, "VictoriaMetrics to take every sample")

    def compacted_bytes(self, samples: int) -> int:
        """Of its samples and its index, once it has them all and has merged them."""
        def is_merged() -> bool:
            self.get("/internal/force_merge")
            return self.total('vm_parts{type="storage/') <= 2  # one a month

        self.wait_stored(samples)
        wait_until(is_merged, "VictoriaMetrics to merge its parts")
        wait_until(lambda: self.total("vm_active_force_merges") == 0, "its merges to end")
        return self.total("vm_data_size_bytes")


@contextmanager
def victoria(prefix: Sequence[str] = ()) -> Iterator[Victoria]:
    """Only inside a network namespace with nothing but loopback, as tests/bench/run makes."""
    with tempfile.TemporaryDirectory(dir=BUILD) as folder, subprocess.Popen(
            [*prefix, "victoria-metrics", f"-storageDataPath={Path(folder, 'data')}",
             f"-httpListenAddr=127.0.0.1:{WEB_PORT}",
             f"-graphiteListenAddr=127.0.0.1:{GRAPHITE_PORT}"],
            stderr=subprocess.DEVNULL) as process:
        try:
            peer = Victoria(process.pid)
            wait_until(peer.serves, "VictoriaMetrics to serve")
            yield peer
        finally:
            process.kill()
