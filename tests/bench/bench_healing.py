"""five hosts under the service with 100,000 series: from a fault until answers are fresh again"""

import random
import signal
import threading
import time
from contextlib import contextmanager
from typing import Callable, ContextManager, Iterator

import measure
from five_hosts import signal_all
from harness import Node, wait_until
from launching import Deployment
from series import Pusher
from service import ALL, REAL_SSHD, service
from wire import Client

SERIES = 100_000
ROUNDS = 3
WITNESS = 4
HOST_TARGET_SECONDS, HEAD_TARGET_SECONDS = 10, 20

Fault = Callable[[Deployment, int], ContextManager[None]]  # the host is back after the block


def boot(site: Deployment, host: int) -> None:
    site.hosts[host].set_connected(True)
    if REAL_SSHD:
        site.start_sshd(site.hosts[host])
    site.launch(host)


@contextmanager
def killed(site: Deployment, host: int) -> Iterator[None]:
    signal_all(site.hosts[host], signal.SIGKILL)
    yield
    boot(site, host)


@contextmanager
def unplugged(site: Deployment, host: int) -> Iterator[None]:
    site.hosts[host].set_connected(False)
    yield
    site.hosts[host].set_connected(True)


@contextmanager
def hung(site: Deployment, host: int) -> Iterator[None]:
    signal_all(site.hosts[host], signal.SIGSTOP)
    yield
    signal_all(site.hosts[host], signal.SIGCONT)


@contextmanager
def powered_off(site: Deployment, host: int) -> Iterator[None]:
    site.hosts[host].power_off()
    yield
    boot(site, host)


HOST_FAULTS: dict[str, Fault] = {"a host's processes are killed": killed,
                                 "a host's cable is pulled": unplugged, "a host hangs": hung}
HEAD_FAULTS: dict[str, Fault] = {"the head loses power": powered_off, "the head hangs": hung}


@contextmanager
def load(node: Node) -> Iterator[None]:
    """Every series gets a sample each second, and at the end each must be counted."""
    def push() -> None:
        while not done.wait(1):
            pusher.push_all()

    done, thread = threading.Event(), threading.Thread(target=push)
    with Pusher(node, range(SERIES)) as pusher:
        pusher.push_all()
        assert pusher.total_count() == SERIES
        thread.start()
        try:
            yield
            assert thread.is_alive()
        finally:
            done.set()
            thread.join()
        assert pusher.total_count() == SERIES * pusher.pushes


def heal_seconds(site: Deployment, fault: Fault, host: int) -> float:
    """Until a job without the host has answered a fresh query on the witness."""
    with Client(site.nodes[WITNESS], push=False) as client:
        def reporting(fresh: bool) -> int:
            (page,) = client.pages("nothing", fresh=fresh)
            return 0 if page.coverage.stale else page.coverage.nodes_reporting

        time.sleep(random.uniform(2, 3))  # the fault comes at any point between two rounds
        began = time.monotonic()
        with fault(site, host):
            wait_until(lambda: reporting(fresh=False) == len(ALL) - 1, "a job without the host")
            assert reporting(fresh=True) == len(ALL) - 1
            seconds = time.monotonic() - began
        wait_until(lambda: reporting(fresh=False) == len(ALL), "the host to join again")
    return seconds


def run() -> bool:
    times: dict[str, list[float]] = {what: [] for what in HOST_FAULTS | HEAD_FAULTS}
    for turn in range(ROUNDS):
        # A new cluster each turn, and another host each fault, so that none is left out for long.
        with service() as site, load(site.nodes[WITNESS]):
            for number, (what, fault) in enumerate((HOST_FAULTS | HEAD_FAULTS).items()):
                head = site.wait_serving(*ALL)
                rest = [host for host in ALL if host not in (head, WITNESS)]
                host = head if what in HEAD_FAULTS else rest[(turn + number) % len(rest)]
                times[what].append(heal_seconds(site, fault, host))
    for what, seconds in times.items():
        measure.show(f"{what}, s", seconds, ".1f")
    return all([measure.verdict(f"the slowest healing after the loss of {whose}, s",
                                [max(max(times[what]) for what in faults)], ".1f", at_most=target)
                for whose, faults, target in (("a host", HOST_FAULTS, HOST_TARGET_SECONDS),
                                              ("the head", HEAD_FAULTS, HEAD_TARGET_SECONDS))])
