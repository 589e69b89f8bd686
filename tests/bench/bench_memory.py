"""growth in resident memory a series: 500,000 with 40-byte keys, all changed in every round"""

import tempfile
import time

import measure
from harness import BUILD, Cluster
from series import NAME, Pusher, wire_tags

SERIES = 500_000
REST_SECONDS = 4
# As many buckets as the default has, which would take over an hour to fill. Each must outlast a
# push of every series, also to disk.
FULL_HISTORY, FULL_BUCKETS = "6x2s,10x4s,12x8s", 28
# A label, --history, the seconds to push for, and the target.
CASES = [("off", "off", 12, 600), ("full", FULL_HISTORY, 168, 3200)]
FEW_SAMPLES, SKETCH_TARGET = 5, 64


def buckets_held(pusher: Pusher) -> int:
    pusher.send(query={"pattern": NAME.encode(), "tags": wire_tags(0), "timeline": True})
    return len(pusher.expect("answer").series[0].buckets)


def measure_growth(history: str, seconds: float, *flags: object) -> float:
    with Cluster(None, "--max-series", 2 * SERIES, "--history", history, *flags,
                 *measure.NO_SKETCHES, interval="250ms") as cluster:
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
    print(f"history {history}{', with a state folder' * bool(flags)}: {peak:.0f} bytes a series at",
          f"the peak, and {at_rest:.0f} once the sender has been gone for {REST_SECONDS} s")
    return peak


def few_samples_bytes(*flags: object) -> tuple[int, int]:
    """The memory at rest, and at the peak. The history's one bucket is wide, since an edge among
    the pushes would move both by more than the sketches do."""
    with Cluster(None, "--max-series", 2 * SERIES, "--history", "2x30d", *flags,
                 interval="250ms") as cluster:
        node = cluster.wait_ready()[0]
        with Pusher(node, range(SERIES), draws=FEW_SAMPLES) as pusher:
            for _ in range(FEW_SAMPLES):
                pusher.push_all()
                assert pusher.count_of(0, fresh=True) == pusher.pushes
        time.sleep(REST_SECONDS)
        return measure.resident_bytes(node.pid, "VmRSS"), measure.resident_bytes(node.pid, "VmHWM")


def sketch_cost() -> bool:
    pairs = [zip(few_samples_bytes(), few_samples_bytes(*measure.NO_SKETCHES)) for _ in range(5)]
    at_rest, peak = zip(*([(on - off) / SERIES for on, off in pair] for pair in pairs))
    work = f"bytes that a sketch of {FEW_SAMPLES} samples adds"
    measure.show(f"{work} to the peak", peak, ".0f")
    return measure.verdict(work, at_rest, ".0f", at_most=SKETCH_TARGET)


def run() -> bool:
    met = [sketch_cost()]
    for label, history, seconds, target in CASES:
        met.append(measure.verdict(f"peak bytes a series, sketches off, history {label}",
                                   [measure_growth(history, seconds)], ".0f", at_most=target))
        with tempfile.TemporaryDirectory(dir=BUILD) as folder:
            measure_growth(history, seconds, "--state-dir", folder)
    return all(met)
