"""Runs netdata as a StatsD server and nothing else."""

import socket
import subprocess
import tempfile
import time
from contextlib import contextmanager
from http.client import HTTPConnection
from pathlib import Path
from typing import Iterator, Sequence

import measure
from harness import environment, wait_until

STATSD_PORT, WEB_PORT = 8125, 19999
FLUSH_SECONDS = 10  # it flushes at multiples of this on the wall clock

FOLDERS = ["config", "stock config", "plugins", "log", "cache", "lib", "home", "lock", "web"]
PLUGINS = ["enable running new plugins", "proc", "diskspace", "cgroups", "tc", "idlejitter",
           "timex", "netdata monitoring"]
SETTINGS: dict[str, dict[str, object]] = {
    "global": {"run as user": "root", "process scheduling policy": "keep", "OOM score": "keep"},
    "db": {"mode": "alloc", "retention": 10},
    "web": {"bind to": f"127.0.0.1:{WEB_PORT}"},
    **{part: {"enabled": "no"} for part in ("cloud", "registry", "health", "ml")},
    "plugins": {plugin: "no" for plugin in PLUGINS},
    "statsd": {
        "bind to": f"tcp:127.0.0.1:{STATSD_PORT}",
        "update every (flushInterval)": FLUSH_SECONDS,
        "create private charts for metrics matching": "*",
        "max private charts hard limit": 200000,
        "private charts history": 10,
        "add dimension for number of events received": "yes",
    },
}


class Netdata:
    address = ("127.0.0.1", STATSD_PORT)

    def __init__(self, pid: int) -> None:
        self.pid = pid
        self.sent = 0  # the caller's count of lines

    def serves(self) -> bool:
        with socket.socket() as probe:
            return probe.connect_ex(self.address) == 0

    def seconds_to_flush(self) -> float:
        return FLUSH_SECONDS - time.time() % FLUSH_SECONDS

    def wait_quiet(self) -> None:
        def is_quiet() -> bool:
            before = measure.cpu_seconds(self.pid)
            time.sleep(0.1)
            return measure.cpu_seconds(self.pid) - before < 0.01

        wait_until(is_quiet, "netdata to finish its work")

    def wait_flushed(self) -> None:
        time.sleep(self.seconds_to_flush() + 0.6)  # its timer adds up to half a second
        self.wait_quiet()

    def count_samples(self) -> int:
        """As of its last flush."""
        web = HTTPConnection("127.0.0.1", WEB_PORT)
        web.request("GET", "/api/v1/allmetrics?format=prometheus&source=as-collected")
        return sum(int(line.split()[-2]) for line in web.getresponse()
                   if b"endpoint" in line and b"events" in line and not line.startswith(b"#"))


@contextmanager
def netdata(prefix: Sequence[str]) -> Iterator[Netdata]:
    """Only inside a network namespace with nothing but loopback, as tests/bench/run makes."""
    with tempfile.TemporaryDirectory(prefix="welford-netdata-") as folder:
        settings = {**SETTINGS, "directories": {name: folder for name in FOLDERS}}
        config = Path(folder, "netdata.conf")
        config.write_text("".join(
            f"[{section}]\n" + "".join(f"{key} = {value}\n" for key, value in keys.items())
            for section, keys in settings.items()))
        with subprocess.Popen([*prefix, "/usr/sbin/netdata", "-D", "-c", config],
                              env=environment({"DO_NOT_TRACK": "1"}),
                              stderr=subprocess.DEVNULL) as process:
            try:
                peer = Netdata(process.pid)
                wait_until(peer.serves, "netdata to serve")
                yield peer
            finally:
                process.kill()
