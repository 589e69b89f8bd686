"""Clients with several servers, one of which goes away. Each server is a cluster of its own, so
that its totals show where the samples went, and so that its end leaves the others running."""

import json
import os
import random
import select
import subprocess
import sys
import threading
import time
from array import array
from contextlib import ExitStack, contextmanager

import pytest

import package
from durable import NO_LEAK_CHECK, Pusher, small_disk, totals
from harness import TIMEOUT_SECONDS, WELFORD, environment, wait_until, welford
from secure import Secrets, start_guarded

RUN = 500
SEED = int(os.environ.get("WELFORD_SEED", 1))


class Server:
    """A node with a disk. Each fault is a `with` block, at whose end the node is back."""

    def __init__(self, start, folder, ranks=None, **options):
        self._start = lambda **more: start(ranks, "--state-dir", folder, **options, **more)
        self.cluster = self._start()
        self.address = self.node.address

    @property
    def node(self):
        return self.cluster[0]

    def count(self):
        return totals(self.node)[0]

    def wait_for_more(self):
        before = self.count()
        wait_until(lambda: self.count() > before, f"samples to reach {self.address}")

    def stopped(self):
        return self.node.stopped()

    @contextmanager
    def killed(self):
        self.cluster.kill()
        yield
        self.cluster = self._start(port=self.cluster.port)

    @contextmanager
    def drained(self):
        self.cluster.drain()
        yield
        self.cluster = self._start(port=self.cluster.port)


@pytest.fixture
def servers(start, tmp_path):
    return [Server(start, tmp_path / name) for name in ("ash", "birch", "cedar")]


@pytest.fixture
def python():
    if package.sanitizer():
        pytest.skip("Python cannot load a library built with ASan")
    sys.path.insert(0, str(package.PATH))
    return __import__("welford")


def addresses(servers):
    return ",".join(server.address for server in servers)


def run_of(number):
    """Each block has a value of its own, so one lost cannot hide behind one counted twice."""
    return (array("d", [number]) * RUN).tobytes()


def pushing(servers, *args):
    return Pusher(addresses(servers), "x", "--format", "f64", *args, block=run_of)


def sum_of_totals(servers):
    return tuple(map(sum, zip(*(totals(server.node) for server in servers))))


def assert_counted_once(pusher, servers):
    assert pusher.finish()["acknowledged"] == RUN * pusher.blocks
    assert sum_of_totals(servers) == (RUN * pusher.blocks, RUN * sum(range(pusher.blocks)))


@pytest.mark.parametrize("fault", ["killed", "stopped", "drained"])
def test_a_push_moves_on_from_each_server_in_turn(servers, fault):
    ash, birch, cedar = servers
    with pushing(servers) as pusher:
        ash.wait_for_more()
        with getattr(ash, fault)():
            birch.wait_for_more()
            with getattr(birch, fault)():
                cedar.wait_for_more()
        with getattr(cedar, fault)():
            wait_until(lambda before=sum_of_totals([ash, birch]):
                       sum_of_totals([ash, birch]) > before, "samples to come round again")
        assert_counted_once(pusher, servers)


def test_a_push_passes_two_silent_servers(servers):
    ash, birch, cedar = servers
    with pushing(servers) as pusher:
        ash.wait_for_more()
        with birch.stopped(), ash.stopped():
            cedar.wait_for_more()
        assert_counted_once(pusher, servers)


def test_series_stay_apart_through_random_faults(servers):
    """Each series is used once, so ids are reused all the time, and its value is in its name."""
    dice, width = random.Random(SEED), 200

    def lines(number):
        return b"".join(b"s.%d %d\n" % (i, i) for i in range(number * width, (number + 1) * width))

    with Pusher(addresses(servers), block=lines, pause=0.02) as pusher:
        wait_until(lambda: totals(servers[0].node, "*")[0])
        for _ in range(5):
            with ExitStack() as faults:
                for server in dice.sample(servers, dice.choice([2, 2, 3])):
                    faults.enter_context(dice.choice([server.killed, server.stopped,
                                                      server.drained])())
                    time.sleep(dice.uniform(0, 1.5))
        pusher.finish()
    found = [(series["name"], series["count"], series["sum"])
             for server in servers for series in server.node.query()["series"]]
    assert sorted(found) == sorted((f"s.{i}", 1, i) for i in range(pusher.blocks * width))


def test_a_push_moves_on_from_a_full_disk(start, tmp_path):
    with small_disk(tmp_path / "ash", "32m") as disk:
        ash = Server(start, tmp_path / "ash", prefix=disk.prefix, env=NO_LEAK_CHECK)
        birch = Server(start, tmp_path / "birch")
        with pushing([ash, birch]) as pusher:
            ash.wait_for_more()
            disk.fill()
            birch.wait_for_more()
            disk.free()
            assert_counted_once(pusher, [ash, birch])


def test_a_push_moves_on_from_a_pulled_cable(start, tmp_path, hosts):
    ash = Server(start, tmp_path / "ash", 1, hosts=hosts[:1])
    birch = Server(start, tmp_path / "birch")
    with pushing([ash, birch]) as pusher:
        ash.wait_for_more()
        hosts[0].set_connected(False)
        try:
            birch.wait_for_more()
        finally:
            hosts[0].set_connected(True)
        assert_counted_once(pusher, [ash, birch])


def test_a_push_and_a_query_move_on_over_tls(start, tmp_path):
    secrets = Secrets(tmp_path)
    ash, birch = nodes = [start_guarded(start, None, *secrets.tls)[0] for _ in range(2)]

    def count(*asked):
        answer = welford("query", "-s", addresses(asked), "--fresh", "--json",
                         *secrets.options(None), status=None).stdout
        return sum(series["count"] for series in json.loads(answer)["series"])

    # Blocks this large fill the socket, and so leave a batch partly written.
    with Pusher(addresses(nodes), "x", "--format", "f64", *secrets.options(None),
                block=lambda _: bytes(1 << 20), pause=0.02) as pusher:
        wait_until(lambda: count(ash))
        with ash.stopped():
            wait_until(lambda: count(ash, birch))
        pusher.finish()
    assert count(ash) + count(birch) == pusher.blocks << 17


def test_a_push_outlives_a_store_that_stays_away_and_reports_the_doubt(servers):
    ash, birch, cedar = servers
    with pushing(servers, "--retry", "1s") as pusher, ExitStack() as faults:
        ash.wait_for_more()
        with ash.stopped():
            birch.wait_for_more()
            faults.enter_context(ash.killed())
        result = pusher.finish(status=4)
    assert result["in_doubt"] > 0 and result["unsent"] == 0
    assert result["acknowledged"] + result["in_doubt"] == RUN * pusher.blocks
    assert result["acknowledged"] <= sum_of_totals(servers)[0] < RUN * pusher.blocks


def test_a_program_that_may_not_block_has_nothing_refused(servers, python):
    """It pushes twice the default window while the first server is silent."""
    ash, birch, _ = servers
    values = array("d", [1]) * (1 << 16)
    with python.Client(addresses(servers)) as client:
        client.push("x", 1)
        client.flush()
        with ash.stopped():
            for _ in range(128):
                client.push("x", values)
            birch.wait_for_more()
    assert sum_of_totals(servers)[0] == 1 + 128 * len(values)


def test_a_sample_in_flight_waits_for_a_killed_server_and_holds_up_no_other(servers, python):
    ash, birch, _ = servers
    with python.Client(addresses(servers)) as client, ExitStack() as faults:
        client.push("x", 1)
        client.flush()
        with ash.stopped():
            client.push("x", 2)
            wait_until(lambda: client.counters().in_flight == 1)
            faults.enter_context(ash.killed())
        client.push("x", 4)
        wait_until(birch.count)
        faults.close()
    assert (totals(ash.node), totals(birch.node)) == ((2, 3), (1, 4))


def test_a_flush_in_python_waits_for_stranded_samples_and_a_question_does_not(servers, python):
    ash, birch, _ = servers
    finished = threading.Event()
    with python.Client(addresses(servers)) as client, ExitStack() as faults:
        def push_others():
            while not finished.wait(0.001):
                client.push("other", 1)

        client.push("x", 1)
        client.flush()
        with ash.stopped():
            client.push("x", 2)
            assert not client.query("x", fresh=True, timeout=TIMEOUT_SECONDS)
            faults.enter_context(ash.killed())
        client.push("x", 4)
        assert client.query("x", fresh=True)[0].sum == 4

        # The acknowledgements of later samples must not pass for that of the stranded one.
        thread = threading.Thread(target=push_others)
        thread.start()
        try:
            with pytest.raises(python.TimedOutError, match=f"1 sample was .* {ash.address}"):
                client.flush(2)
        finally:
            finished.set()
            thread.join()
        faults.close()
        client.flush(TIMEOUT_SECONDS)
    assert (totals(ash.node), totals(birch.node)) == ((2, 3), (1, 4))


def test_a_query_passes_two_silent_servers(servers):
    ash, birch, cedar = servers
    cedar.node.push("x", [3])
    with ash.stopped(), birch.stopped():
        answer = welford("query", "-s", addresses(servers), "--fresh", "--json").stdout
    assert json.loads(answer)["series"][0]["sum"] == 3


def test_a_watch_leaves_a_server_that_goes_silent(servers):
    ash, birch, _ = servers
    ash.node.push("x", [1])
    birch.node.push("x", [2])
    command = [WELFORD, "watch", "-s", addresses([ash, birch]), "--timeout", "1h"]

    def next_sums():
        assert select.select([watch.stdout], [], [], TIMEOUT_SECONDS)[0], "the watch hangs"
        return [series["sum"] for series in json.loads(watch.stdout.readline())["series"]]

    with ExitStack() as stack:
        with birch.stopped():  # or it would answer if ash were slow to greet
            watch = stack.enter_context(
                subprocess.Popen(command, stdout=subprocess.PIPE, bufsize=0, env=environment()))
            stack.callback(watch.kill)
            wait_until(lambda: next_sums() == [1])
        with ash.stopped():
            wait_until(lambda: next_sums() == [2])
