"""the time and the memory of an HTTP answer with 100,000 series"""

import http.client
import random
import re
import time
from pathlib import Path

import measure
from harness import Cluster, Node
from web import get, push

SERIES = 100_000
MAX_GROWTH_MB = 10
LINES = {"/metrics/global": 15, "/metrics/global?stat=mean": 1, "/metrics/global?window=5m": 15,
         "/v1/query": 1}


def memory_mb(node: Node, field: str) -> float:
    found = re.search(field + r":\s*(\d+)", Path(f"/proc/{node.pid}/status").read_text())
    assert found
    return int(found[1]) * 1024 / 1e6


def fetch(node: Node, target: str) -> tuple[float, float, float]:
    """Seconds, the answer's megabytes, and by how many the node's memory peaked above its start."""
    Path(f"/proc/{node.pid}/clear_refs").write_text("5")  # resets the peak
    before, start = memory_mb(node, "VmRSS"), time.monotonic()
    connection = http.client.HTTPConnection(node.host, node.http_port)
    connection.request("GET", target)
    body = connection.getresponse().read()
    seconds = time.monotonic() - start
    connection.close()
    assert body.count(b'"svc.endpoint_') == SERIES * LINES[target]
    return seconds, len(body) / 1e6, memory_mb(node, "VmHWM") - before


def run() -> bool:
    values = random.Random(1)
    growth = 0.0
    with Cluster(http=True, interval=None, prefix=measure.ON_RECEIVER_CORE) as cluster, \
            measure.on_sender_core():
        node = cluster.wait_ready()[0]
        for _ in range(3):
            push(node, "".join(f"svc.endpoint_{i // 100}.latency:{values.random()}|h"
                               f"|#host:gpu{i % 100}\n" for i in range(SERIES)))
        get(node, "/v1/query", fresh=1, limit=0)
        for target in LINES:
            seconds, sizes, grown = zip(*(fetch(node, target) for _ in range(7)))
            measure.show(f"{target}, {sizes[0]:.0f} MB: seconds", seconds, ".2f")
            measure.show("  growth of the node's memory, MB", grown, ".1f")
            growth = max(growth, *grown)
    return measure.verdict("memory for a scrape, MB", [growth], ".1f", at_most=MAX_GROWTH_MB)
