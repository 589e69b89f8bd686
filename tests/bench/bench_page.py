"""the live page with 100,000 series, in headless Chromium: opening, sorting and searching"""

import random
import time
from typing import Callable

import measure
from browser import Browser
from harness import Cluster, Node

SERIES = 100_000
ROUNDS = 5


def visit(page: Browser, node: Node) -> list[float]:
    """The seconds that each step takes, until its result is on the page."""
    def timed(act: Callable[[], object], selector: str, text: str) -> float:
        start = time.monotonic()
        act()
        page.expect_part(selector, text)
        return time.monotonic() - start

    page.leave()
    first = timed(lambda: page.open(node), "td", "layer")
    return [first, first + timed(lambda: None, ".caption", f"{SERIES:,} series ·"),
            timed(lambda: page.script("location.hash = 'series?sort=-mean'"), "td", "largest"),
            timed(lambda: page.press("/", "layer.77."), ".caption", "100 series ·")]


def run() -> bool:
    noise = random.Random(1)
    lines = [f"layer.{i % 1000}.norm {noise.random()} shard={i // 1000}\n" for i in range(SERIES)]
    lines[0] = "the.largest 2\n"
    with Cluster(http=True, interval=None) as cluster:
        node = cluster.wait_ready()[0]
        node.welford("push", input="".join(lines))
        node.series("the.largest")
        page = Browser()
        try:
            rounds = [visit(page, node) for _ in range(ROUNDS)]
        finally:
            page.driver.quit()
    for label, times in zip(["the first rows", "all rows", "a sort", "a search"], zip(*rounds)):
        measure.show(f"{label}, s", times, ".2f")
    return True
