"""the share of a core that each rank uses with no client, at the default interval"""

import time

import measure
from harness import TRANSPORTS, Cluster

SECONDS = 5
TARGET = 0.01


def idle_shares(ranks: int | None, transport: str) -> list[float]:
    with Cluster(ranks, transport=transport, interval=None) as cluster:
        cluster.wait_ready()[0].push("x", [1])
        assert cluster[-1].series("x")["count"] == 1
        before = [measure.cpu_seconds(node.pid) for node in cluster]
        time.sleep(SECONDS)
        used = [measure.cpu_seconds(node.pid) - start for node, start in zip(cluster, before)]
        assert not any(node.status()["stale"] for node in cluster)
    return [seconds / SECONDS for seconds in used]


def run() -> bool:
    busiest = 0.0
    for ranks, transport in [(None, "shm"), *((8, transport) for transport in TRANSPORTS)]:
        shares = idle_shares(ranks, transport)
        measure.show(f"{ranks} ranks over {transport}" if ranks else "alone", shares, ".2%")
        busiest = max(busiest, *shares)
    return measure.verdict("the busiest idle rank / a core", [busiest], ".2%", at_most=TARGET)
