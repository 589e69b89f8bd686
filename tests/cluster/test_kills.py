"""SIGKILL at random moments, under load. WELFORD_KILLS and WELFORD_SEED choose a longer run."""

import os
import random
import signal
import time
from array import array
from contextlib import ExitStack, suppress

from durable import END_AT_ONCE, NO_LEAK_CHECK, Pusher, slow_replies
from harness import wait_until
from wire import Client

KILLS = int(os.environ.get("WELFORD_KILLS", 10))
SEED = int(os.environ.get("WELFORD_SEED", 1))

HOSTS = "ash ash birch cedar"  # ash-1 is no keeper
RUN = 500
WIDTH = 10_000  # series: enough for the keepers to compact their logs
WIDE = b"".join(b"wide.%d %d\n" % (i, i) for i in range(WIDTH))


def run_of(number):
    """Each block has a value of its own, so one lost cannot hide behind one counted twice."""
    return (array("d", [number]) * RUN).tobytes()


def counts(node):
    with Client(node, push=False) as client:
        return {series["name"]: series["count"] for series in client.query("run.*")}


def strike(cluster, victim, dice):
    if victim == "all":
        cluster.kill()
        return
    if victim == "mpirun":
        cluster.process.kill()
    else:
        with suppress(ProcessLookupError):
            cluster[0 if victim == "root" else dice.randrange(1, 4)].signal(signal.SIGKILL)
    assert cluster.wait_exit() != 0


def test_what_is_acknowledged_is_counted_once(site):
    dice = random.Random(SEED)

    def launch():
        # With Open MPI's own delay, the survivors go on acknowledging and then try to drain.
        cluster = site.start(HOSTS, "--threads", 2, wait=False, interval="30ms", env=NO_LEAK_CHECK,
                             transport=dice.choice(["shm", "tcp"]),
                             mpirun_flags=dice.choice([(), END_AT_ONCE, END_AT_ONCE]))
        wait_until(lambda: all(node.state() for node in cluster), "every rank to run")
        return cluster

    def opened_its_store(node):
        with suppress(OSError):
            return any("store.db" in os.readlink(entry.path)
                       for entry in os.scandir(f"/proc/{node.pid}/fd"))

    cluster = launch().wait_ready()
    with ExitStack() as stack:
        addresses = [stack.enter_context(slow_replies(node)) if node.rank < 3 else node.address
                     for node in cluster]
        runs = [stack.enter_context(Pusher(address, f"run.{rank}", "--format", "f64", block=run_of))
                for rank, address in enumerate(addresses)]
        wide = stack.enter_context(Pusher(cluster[1].address, block=lambda _: WIDE, pause=0.03))
        seen = {f"run.{node.rank}": 0 for node in cluster}
        victims = []
        for kill in range(KILLS):
            victims = victims or dice.sample(["rank", "root", "mpirun", "all"], 4)
            if kill % 3 == 2:
                wait_until(lambda: opened_its_store(cluster[0]), "recovery to begin")
                time.sleep(dice.uniform(0, 0.1))
            else:
                asked = dice.choice(cluster.wait_ready().nodes)
                recovered = counts(asked)
                assert all(recovered.get(name, 0) >= seen[name] for name in seen), (kill, seen)
                wait_until(lambda: all(counts(asked).get(name, 0) > recovered.get(name, 0)
                                       for name in seen), "every client to push again")
                time.sleep(dice.uniform(0, 0.6))
                seen = counts(asked)
                time.sleep(dice.uniform(0, 0.03))
            strike(cluster, victims.pop(), dice)
            cluster = launch()
        cluster.wait_ready()
        results = [pusher.finish() for pusher in (*runs, wide)]

    with Client(cluster[3], push=False) as client:
        found = {series["name"]: series for series in client.query()}
    for rank, (pusher, result) in enumerate(zip(runs, results)):
        series = found.pop(f"run.{rank}")
        assert series["count"] == result["acknowledged"] == RUN * pusher.blocks
        assert series["sum"] == RUN * sum(range(pusher.blocks))
        assert result["durable"] and result["reconnects"] >= KILLS // 2
    assert {name: (series["count"], series["sum"]) for name, series in found.items()} == {
        f"wide.{i}": (wide.blocks, i * wide.blocks) for i in range(WIDTH)}
    print(f"{KILLS} kills, {sum(result['acknowledged'] for result in results):,} samples")
