"""Times the rounds of a real cluster over TCP."""

import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from secrets import token_hex
from typing import Any, Callable, Sequence

from durable import Site
from harness import Args, Cluster, Node
from lasting import Hosts
from measure import NO_SKETCHES, without_logs
from series import Pusher
from wire import Client

MAX_SERIES = 2_000_000


def _host_names(ranks: int) -> str:
    return " ".join(f"host{rank}" for rank in range(ranks))


def _start_plain(stack: ExitStack, ranks: int, interval: str, durable: bool,
                 flags: Args) -> Sequence[Node]:
    def start(*args: Any, **options: Any) -> Cluster:
        return stack.enter_context(Cluster(*args, *flags, **options | {
            "interval": interval, "transport": "tcp"})).wait_ready()

    if not durable:
        return start(ranks).nodes
    folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
    return Site(start, folder).start(_host_names(ranks)).nodes


def _start_relayed(stack: ExitStack, ranks: int, interval: str, durable: bool,
                   flags: Args) -> Sequence[Node]:
    hosts = stack.enter_context(without_logs(Hosts(
        _host_names(ranks), *flags, durable=durable, interval=interval, transport="tcp")))
    hosts.form(hosts.nodes)
    return hosts.nodes


class Job:
    """A cluster whose scheduled rounds are timed, with a connection to each rank."""

    def __init__(self, stack: ExitStack, ranks: int, interval: str, changed: range,
                 relayed: bool = False, durable: bool = False, tls: bool = False,
                 sketches: bool = False) -> None:
        """Without `tls`, plain ranks send in the clear, since they share a machine."""
        flags = ["--max-series", MAX_SERIES, *([] if sketches else NO_SKETCHES)]
        if tls:
            key = Path(stack.enter_context(tempfile.TemporaryDirectory()), "tree.key")
            key.write_text(token_hex(32))
            flags += ["--tree-key", key]
        start = _start_relayed if relayed else _start_plain
        self.nodes = start(stack, ranks, interval, durable, flags)
        self.pushers: Sequence[Pusher] = [stack.enter_context(Pusher(node, changed))
                                          for node in self.nodes]
        self.probe = changed[-1]

    def next_epoch(self, after: int) -> int:
        """Waits, at no cost to the ranks, until the deepest one has a later epoch."""
        with Client(self.nodes[-1], push=False) as watcher:
            watcher.send(query={"pattern": b"nothing", "watch": True})
            while (epoch := watcher.expect("answer").coverage.epoch) <= after:
                pass
        return epoch

    def epoch(self) -> int:
        return self.pushers[-1].status().coverage.epoch

    def round_seconds(self, on_start: Callable[[], object] = lambda: None) -> float:
        """From its seal to its epoch, on the slowest rank, in a round where every rank had a new
        sample for each of the changed series. A push that straddles two rounds is not timed."""
        for _ in range(20):
            before = self.next_epoch(self.epoch())
            count = self.pushers[-1].count_of(self.probe)
            on_start()
            for pusher in self.pushers:
                pusher.push_all()
            self.next_epoch(before)
            while min(pusher.status().coverage.epoch for pusher in self.pushers) <= before:
                time.sleep(0.005)
            statuses = [pusher.status() for pusher in self.pushers]
            if self.pushers[-1].count_of(self.probe) == count + len(self.pushers) and \
                    {status.coverage.epoch for status in statuses} | {self.epoch()} == {before + 1}:
                return max(status.round_seconds for status in statuses)
        raise AssertionError("the pushes never fitted between two rounds")

    def check(self, others: int = 0) -> None:
        pushed = sum(pusher.pushes * pusher.count for pusher in self.pushers)
        assert self.pushers[0].total_count() == pushed + others
