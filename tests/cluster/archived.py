"""What the tests of the archive share: dated samples to hold answers against, and its files."""

import random
import time
from collections import defaultdict
from pathlib import Path
from typing import Any, Iterable

from asking import ask, status
from exact import assert_accurate
from harness import Node, environment, run, wait_until
from sorted_samples import assert_quantiles
from web import push
from wire import statistics_dict

MINUTE_MS = 60_000
HOUR_MS = 60 * MINUTE_MS
DAY_MS = 24 * HOUR_MS
TODAY = int(time.time()) * 1000 // DAY_MS
FOUR = "ash birch cedar dogwood"  # the last is no keeper

Sample = tuple[str, int, float]  # a name, a time in ms and a value


def now_ms() -> int:
    return int(time.time() * 1000)


def days_ago(days: int) -> int:
    """The start of that day in UTC. Midnight does not move it in the middle of a test."""
    return (TODAY - days) * DAY_MS


def lines_of(samples: Iterable[Sample]) -> str:
    return "".join(f"{name}:{value!r}|h|T{ms // 1000}.{ms % 1000:03}\n"
                   for name, ms, value in samples)


def hourly(names: Iterable[str], *days: int) -> list[Sample]:
    """A random value of each series in each hour of the days that long ago."""
    chance = random.Random(str(days))
    return [(name, days_ago(day) + hour * HOUR_MS + chance.randrange(HOUR_MS), chance.gauss(1e6, 9))
            for name in names for day in days for hour in range(24)]


class Sent:
    """The dated samples that a cluster has acknowledged."""

    def __init__(self) -> None:
        self.samples: list[Sample] = []

    def push(self, node: Node, samples: list[Sample]) -> None:
        assert push(node, lines_of(samples)).json["accepted"] == len(samples)
        self.samples += samples

    def between(self, from_ms: int, to_ms: int) -> dict[str, list[float]]:
        values = defaultdict(list)
        for name, ms, value in self.samples:
            if from_ms <= ms < to_ms:
                values[name].append(value)
        return values

    def assert_stated(self, answer: Any) -> None:
        """The answer has exactly the samples of the span that it states."""
        expected = self.between(answer.coverage.from_unix_ms, answer.coverage.to_unix_ms)
        assert [series.name.decode() for series in answer.series] == sorted(expected)
        for series in answer.series:
            values, figures = expected[series.name.decode()], series.figures
            assert_accurate(statistics_dict(series), values)
            assert figures.quantiles_covered == 1
            assert_quantiles(dict(zip(figures.quantiles, figures.values)), values)

    def assert_whole(self, *nodes: Node, from_ms: int = 0, to_ms: int = 0) -> None:
        """Each node gives all the samples of a span, by default of the last 29 days."""
        from_ms = from_ms or days_ago(29)
        asked = sum(map(len, self.between(from_ms, to_ms or now_ms()).values()))
        for node in nodes:
            answer = ask(node, from_unix_ms=from_ms, to_unix_ms=to_ms)
            assert not answer.coverage.gaps and not answer.coverage.no_keeper, answer.coverage
            assert sum(series.count for series in answer.series) >= asked, answer.coverage
            self.assert_stated(answer)


def files_of(store: Path) -> list[Path]:
    """Those of the archive, without one that is being written."""
    return sorted(store.glob("archive/" + "[0-9a-f]" * 16))


def wait_filed(node: Node, *stores: Path, files: int | None = None) -> Any:
    """Waits until all is in files, or in that many, and each store has just those. Returns the
    status of the archive."""
    def filed() -> Any:
        ask(node, "none")
        found = status(node)
        archive = found.archive
        names = {tuple(path.name for path in files_of(store)) for store in stores}
        return (archive.files > 0 and files in (None, archive.files) and
                not (archive.unfiled_bytes or archive.deletes) and
                not any(member.files_lacking for member in found.tree) and
                [len(listed) for listed in names] in ([], [archive.files]) and archive)

    return wait_until(filed, "the archive's files")


def shifted_clock(folder: Path, seconds: int) -> list[str]:
    """A prefix for ranks whose wall clock is to be that far ahead."""
    library = folder / "shifted_clock.so"
    if not library.exists():
        run("cc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("shifted_clock.c"))
    return ["env", f"LD_PRELOAD={library}", f"CLOCK_SHIFT_SECONDS={seconds}",
            f"ASAN_OPTIONS={environment().get('ASAN_OPTIONS', '')}:verify_asan_link_order=0"]


def warnings(node: Node) -> str:
    return "\n".join(status(node).warnings)


def spans(listed: Iterable[Any]) -> list[tuple[int, int]]:
    return [(span.from_unix_ms, span.to_unix_ms) for span in listed]
