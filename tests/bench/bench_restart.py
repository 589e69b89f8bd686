"""one million series on 4 ranks: from starting mpirun after a SIGKILL until every rank serves"""

import os
import tempfile
import time
from pathlib import Path

import measure
from durable import Site
from harness import BUILD, Cluster

SERIES = 1_000_000
HOSTS = "ash birch cedar dogwood"  # three keepers
ROUNDS = 3
TARGET_SECONDS = 10


def push_to_every_series(cluster: Cluster) -> None:
    for node in cluster:
        node.welford("push", input=b"".join(b"step.seconds 1 job=j%d rank=%d\n" % divmod(i, 1000)
                                            for i in range(node.rank, SERIES, len(cluster))))


def drop_from_page_cache(state: Path) -> None:
    for path in state.glob("*/*"):
        with path.open("rb") as file:
            os.fdatasync(file.fileno())
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def run() -> bool:
    times, sizes = [], []
    with tempfile.TemporaryDirectory(dir=BUILD) as folder:
        site = Site(Cluster, Path(folder))
        for pushes in range(ROUNDS + 1):
            sizes.append(sum(path.stat().st_size for path in site.state.glob("*/*")) / 1e6)
            drop_from_page_cache(site.state)
            start = time.monotonic()
            with site.start(HOSTS, "--max-series", 2 * SERIES, interval=None) as cluster:
                cluster.wait_ready()
                times.append(time.monotonic() - start)
                if pushes:
                    assert cluster[3].status()["series"] == SERIES
                    for job in "job=j0", "job=j999":
                        found = cluster[3].query("-t", job, fresh=False)["series"]
                        assert [series["count"] for series in found] == [pushes] * 1000
                if pushes < ROUNDS:
                    push_to_every_series(cluster)
                cluster.kill()
    measure.show("the four stores, MB", sizes[1:], ".0f")
    measure.show("with empty stores, s", times[:1], ".1f")
    measure.show("with a million series, s", times[1:], ".1f")
    return measure.verdict("the slowest restart, s", [max(times)], ".1f", at_most=TARGET_SECONDS)
