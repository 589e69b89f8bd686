"""a node that is no keeper, while 100,000 gauges from other hosts each change every 10 s"""

import random
import tempfile
import time
from contextlib import ExitStack
from typing import Sequence

import measure
from harness import BUILD, Cluster
from wire import Client

HOSTS, NAMES, PERIOD_SECONDS = 1000, 100, 10
SERIES = HOSTS * NAMES
# Dated lines fill the minutes before the start, one in each period, host by host and beside the
# live lines. The history is then full, and the steady part sees two more minutes come and go.
FILLED_MINUTES, STEADY_SECONDS = 11, 120
MEMORY_TARGET_MB, CORE_TARGET, HELD_TARGET_MINUTES = 120, 0.02, 10

_random = random.Random(1)
LEVELS = [_random.random() for _ in range(SERIES)]


def spread_out(order: Sequence[int]) -> list[Sequence[int]]:
    each = SERIES // PERIOD_SECONDS
    return [order[at:at + each] for at in range(0, SERIES, each)]


# The series that change in each second of a period.
SCHEDULES = {"by host": spread_out(range(SERIES)),
             "scattered": spread_out(_random.sample(range(SERIES), SERIES)),
             "all at once": [range(SERIES), *[()] * (PERIOD_SECONDS - 1)]}


def line(series: int, date: str = "") -> str:
    host, name = divmod(series, NAMES)
    level, noise = LEVELS[series], _random.random()
    if name % 3 == 0:
        reading = f"node.usage_{name:02}.percent:{level * 80 + noise * 20:.1f}"
    elif name % 3 == 1:
        reading = f"node.memory_{name:02}.bytes:{level * 6e10 + noise * 1e8:.0f}"
    else:
        reading = f"node.power_{name:02}.watts:{level * 400 + noise * 100:.3f}"
    return f"{reading}|g|#host:node-{host:04}{date}\n"


class Case:
    """Two ranks on one host. Rank 0 takes the lines and is the keeper, and rank 1 is measured."""

    def __init__(self, stack: ExitStack, label: str) -> None:
        folder = stack.enter_context(tempfile.TemporaryDirectory(dir=BUILD))
        cluster = Cluster(2, "--state-dir", folder, transport="tcp", interval=None, statsd=True)
        self.keeper, self.node = stack.enter_context(cluster).wait_ready()
        self.label = label
        self.start = time.time()
        self.samples = 0
        self.held_minutes: list[float] = []
        self.history_mb: list[float] = []

    def send(self, second: int) -> None:
        period, step = divmod(second, PERIOD_SECONDS)
        # New series get their ids in the order of their coming, so every case begins by host.
        due = SCHEDULES[self.label if period > 0 else "by host"][step]
        lines = [line(series) for series in due]
        if period < FILLED_MINUTES:
            minute = (self.start // 60 - FILLED_MINUTES + 1 + period) * 60
            for at in range(step, 60, PERIOD_SECONDS):
                if minute + at < self.start:
                    date = f"|T{minute + at + _random.random():.6f}"
                    lines += [line(series, date) for series in SCHEDULES["by host"][step]]
        self.keeper.statsd("".join(lines))
        self.samples += len(lines)

    def note_history(self) -> None:
        with Client(self.node, push=False) as client:
            status = client.status()
        assert status.history_from_unix_ms > 0 and not status.tree[1].keeper
        self.held_minutes.append((time.time() - status.history_from_unix_ms / 1000) / 60)
        self.history_mb.append(status.history_bytes / 1e6)

    def report(self, core_share: float) -> bool:
        peak_mb = measure.resident_bytes(self.node.pid, "VmHWM") / 1e6
        with Client(self.node, push=False) as client:
            counts = [series["count"] for series in client.query()]
        assert (len(counts), sum(counts)) == (SERIES, self.samples)
        measure.show(f"{self.label}: MB of history", self.history_mb, ".1f")
        measure.show(f"{self.label}: minutes that it holds", self.held_minutes, ".1f")
        return all([
            measure.verdict(f"no keeper, {self.label}: peak resident MB", [peak_mb], ".1f",
                            at_most=MEMORY_TARGET_MB),
            measure.verdict(f"no keeper, {self.label}: share of a core", [core_share], ".2%",
                            at_most=CORE_TARGET),
            measure.verdict(f"no keeper, {self.label}: fewest minutes held",
                            [min(self.held_minutes)], ".1f", at_least=HELD_TARGET_MINUTES)])


def play(cases: list[Case], seconds: range, is_steady: bool) -> None:
    start = time.monotonic() - seconds.start
    for second in seconds:
        for case in cases:
            case.send(second)
            if is_steady and second % 3 == 0:
                case.note_history()
        time.sleep(max(0.0, start + second + 1 - time.monotonic()))
    assert time.monotonic() - start < seconds.stop + PERIOD_SECONDS, "the sender fell behind"


def run() -> bool:
    filled = FILLED_MINUTES * PERIOD_SECONDS
    with ExitStack() as stack:
        cases = [Case(stack, label) for label in SCHEDULES]
        play(cases, range(filled), is_steady=False)
        start, before = time.monotonic(), [measure.cpu_seconds(case.node.pid) for case in cases]
        play(cases, range(filled, filled + STEADY_SECONDS), is_steady=True)
        shares = [(measure.cpu_seconds(case.node.pid) - used) / (time.monotonic() - start)
                  for case, used in zip(cases, before)]
        return all([case.report(share) for case, share in zip(cases, shares)])
