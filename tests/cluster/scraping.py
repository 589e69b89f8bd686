"""Debian's Prometheus, running the files of deploy/prometheus at a quicker pace."""

import json
import re
import subprocess
import urllib.request
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Iterator, Mapping, Sequence
from urllib.error import HTTPError
from urllib.parse import urlencode

from harness import ROOT, Node, wait_until

DEPLOY = ROOT / "deploy" / "prometheus"


def quicken(text: str) -> str:
    """Makes the scrape interval, and the offset that follows from it, a second."""
    return text.replace("15s", "1s")


class Prometheus:
    def __init__(self, address: str) -> None:
        self.address = address

    def get(self, path: str, parameters: Mapping[str, str]) -> Any:
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://{self.address}/api/v1/{path}?{urlencode(parameters)}") as got:
                return json.load(got)["data"]
        except HTTPError as error:
            assert error.code == 503, f"{parameters}: {error.read().decode()}"
            raise

    def __call__(self, query: str) -> list[tuple[dict[str, str], float]]:
        return [(found["metric"], float(found["value"][1]))
                for found in self.get("query", {"query": query})["result"]]

    def history(self, selector: str) -> list[dict[float, float]]:
        """The stored samples of each series that matches, by their time."""
        return [{time: float(value) for time, value in found["values"]}
                for found in self.get("query", {"query": f"{selector}[1h]"})["result"]]

    def has_recorded(self) -> bool:
        """Whether every rule has run on every scrape job. Prometheus stores one rule's result at a
        time, so only a second sample shows that the first pass over the rules has ended."""
        try:
            return bool(self("min(count_over_time(welford_last[1h])) > 1 and min(up) == 1"
                             " and min(count_over_time(welford_odd[1h])) > 1"))
        except OSError:  # it is still starting
            return False


@contextmanager
def scraping(nodes: Sequence[Node], folder: Path,
             edits: Mapping[str, str] = {}) -> Iterator[Prometheus]:
    """Scrapes these four nodes, with a window that outlasts a test. `edits` are for the config."""
    for rules in DEPLOY / "alerts.yml", *DEPLOY.glob("recording/*"):
        copy = folder / rules.relative_to(DEPLOY)
        copy.parent.mkdir(exist_ok=True)
        copy.write_text(quicken(rules.read_text()))
    config = quicken((DEPLOY / "prometheus.yml").read_text())
    for old, new in {"[1m]": "[1h]", **edits}.items():
        assert old in config
        config = config.replace(old, new)
    (folder / "prometheus.yml").write_text(
        re.sub(r":782(\d)", lambda match: f":{nodes[int(match[1])].http_port}", config))
    prometheus = Prometheus(f"127.0.0.1:{nodes[0].port + 300}")
    with subprocess.Popen(["setpriv", "--pdeathsig", "KILL", "prometheus", "--log.level=warn",
                           "--config.file=prometheus.yml", "--storage.tsdb.path=data",
                           f"--web.listen-address={prometheus.address}"], cwd=folder) as process:
        try:
            wait_until(prometheus.has_recorded, "every target to be scraped")
            yield prometheus
        finally:
            process.kill()
