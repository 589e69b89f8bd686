"""growth in resident memory a series: 500,000 with 40-byte keys, all changed in every round"""

import time

import measure
from harness import Cluster
from series import NAME, Pusher, wire_tags

SERIES = 500_000
REST_SECONDS = 4
# As many buckets as the default has, which would take over an hour to fill.
FULL_HISTORY, FULL_BUCKETS, FILL_SECONDS = "6x500ms,10x1s,12x2s", 28, 42


def buckets_held(pusher: Pusher) -> int:
    pusher.send(query={"pattern": NAME.encode(), "tags": wire_tags(0), "timeline": True})
    return len(pusher.expect("answer").series[0].buckets)


def measure_growth(history: str, seconds: float, target: int) -> bool:
    with Cluster(None, "--max-series", 2 * SERIES, "--history", history,
                 interval="250ms") as cluster:
        node = cluster.wait_ready()[0]
        before = measure.resident_bytes(node.pid, "VmRSS")
        most_buckets = 0
        with Pusher(node, range(SERIES), draws=7) as pusher:
            end = time.monotonic() + seconds
            while time.monotonic() < end:
                pusher.push_all()
                assert pusher.count_of(0, fresh=True) == pusher.pushes
                most_buckets = max(most_buckets, buckets_held(pusher) if history != "off" else 0)
            assert node.welford("query", "--json").stdout.count('"count"') == SERIES
            assert pusher.total_count() == pusher.pushes * SERIES
            peak = (measure.resident_bytes(node.pid, "VmHWM") - before) / SERIES
        time.sleep(REST_SECONDS)
        at_rest = (measure.resident_bytes(node.pid, "VmRSS") - before) / SERIES
    assert history == "off" or most_buckets >= FULL_BUCKETS, "the history never filled"
    print(f"history {history}: {at_rest:.0f} bytes a series {REST_SECONDS} s after the sender left")
    return measure.verdict(f"peak bytes a series, history {'off' if history == 'off' else 'full'}",
                           [peak], ".0f", at_most=target)


def run() -> bool:
    return all([measure_growth("off", 6, 600), measure_growth(FULL_HISTORY, FILL_SECONDS, 3200)])
