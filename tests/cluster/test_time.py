"""A sample counts at the time of its read, or at its sender's, however late a round brings it."""

import itertools
import time

import pytest

from asking import ask, ask_all
from durable import push_into_journals
from harness import wait_until
from wire import Client

MINUTE_MS = 60000


def now_ms():
    return time.time() * 1000


def buckets_of(node, name="x"):
    (series,) = ask(node, name, timeline=True).series
    return series.buckets


class Steady:
    """Pushes single samples of x, and knows between which two times the node read each."""

    def __init__(self, node):
        self.client = Client(node)
        self.reads = []

    def push_until(self, done):
        while not done():
            before = now_ms()
            self.client.push("x", [1])
            self.reads.append((before, now_ms()))
            time.sleep(0.01)  # the sender's pace

    def push_for(self, seconds):
        end = time.monotonic() + seconds
        self.push_until(lambda: time.monotonic() > end)

    def assert_count(self, count, from_ms, to_ms):
        """An answer's times are whole milliseconds."""
        surely = sum(from_ms + 2 <= before and after <= to_ms - 2 for before, after in self.reads)
        maybe = sum(from_ms - 2 <= after and before <= to_ms + 2 for before, after in self.reads)
        assert surely <= count <= maybe


def test_last_is_the_latest_push_whichever_nodes_took_them(start):
    cluster = start(4, interval="1h")
    clients = [Client(node) for node in cluster]
    for first, second in itertools.permutations(range(4), 2):
        name = f"x{first}{second}"
        clients[first].push(name, [1])
        clients[second].push(name, [2])
        clients[first].push("group", [1], {"pair": name, "side": "b"})
        clients[second].push("group", [2], {"pair": name, "side": "a"})
    for window_ms in 0, MINUTE_MS:
        assert [s.last for s in ask(cluster[3], "x*", window_ms=window_ms).series] == [2] * 12
        groups = ask(cluster[3], "group", by=[b"pair"], window_ms=window_ms).series
        assert [group.last for group in groups] == [2] * 12
    for client in clients:
        client.close()


def test_a_replayed_journal_keeps_its_time(site):
    flags = "--history", "500x200ms"
    cluster = site.start("ash birch cedar", *flags)
    before_ms = now_ms()
    push_into_journals(cluster, {1: [1], 2: [10]})
    after_ms = now_ms()

    cluster = site.start("ash birch", *flags)
    wait_until(lambda: now_ms() > after_ms + 1000, "the samples to age")
    cluster[0].push("x", [100])
    cluster.kill()

    cluster = site.start("ash birch cedar", *flags)
    assert ask_all(cluster) == {"x": 111}
    assert cluster[2].series("x")["last"] == 100
    *old, new = buckets_of(cluster[1])
    assert (sum(b.count for b in old), new.count, new.mean) == (2, 1, 100)
    assert all(before_ms - 202 < b.from_unix_ms and b.to_unix_ms < after_ms + 202 for b in old)


def test_the_backlog_of_a_stalled_round_draws_no_spike(start):
    cluster = start(2, "--history", "500x200ms")
    sender = Steady(cluster[0])
    sender.push_for(0.3)
    with cluster[1].stopped():
        sender.push_for(1.5)
    sender.push_for(0.3)
    sender.client.close()
    buckets = buckets_of(cluster[1])
    assert sum(bucket.count for bucket in buckets) == len(sender.reads)
    assert all(bucket.from_unix_ms % 200 == 0 for bucket in buckets[1:])
    for bucket in buckets:
        sender.assert_count(bucket.count, bucket.from_unix_ms, bucket.to_unix_ms)


def test_the_epoch_that_ends_a_stall_is_as_old_as_its_samples(start):
    cluster = start(2)
    with Client(cluster[0], push=False) as watcher:
        watcher.send(query={"watch": True})
        with cluster[1].stopped():
            stuck = wait_until(lambda: (c := watcher.expect("answer").coverage).late and c)
            # The root had sealed by then, so a second later its samples are stale too.
            later = stuck.age_seconds + 1
            wait_until(lambda: watcher.expect("answer").coverage.age_seconds > later)
        # A watch can skip an epoch, but never shows this one as current.
        first = wait_until(lambda: not (c := watcher.expect("answer").coverage).stale and c)
    assert first.epoch >= stuck.epoch + 2


def test_a_window_holds_what_it_states_however_long_the_interval(start):
    node = start(None, "--history", "500x100ms", interval="2s")[0]
    sender = Steady(node)
    with Client(node, push=False) as asker:
        first = asker.status().coverage.epoch
        sender.push_until(lambda: asker.status().coverage.epoch > first)
        asker.send(query={"window_ms": 500})
        answer = asker.expect("answer")
    sender.client.close()
    sender.assert_count(sum(series.count for series in answer.series),
                        answer.coverage.from_unix_ms, answer.coverage.to_unix_ms)


@pytest.mark.parametrize("line", ["x:{}|ms|T{}", "x:{}|g|#a:b|T{}"])
def test_a_senders_timestamp_is_the_samples_time(site, line):
    cluster = site.start("ash birch", statsd=True)
    now = int(time.time())
    ages = {1: -30, 2: 130, 4: 1800, 8: 86400, 16: 131}
    cluster[1].statsd("\n".join(line.format(value, now - age) for value, age in ages.items()))

    def check(cluster):
        sums = [sum(ask_all(cluster, window_ms=minutes * MINUTE_MS).values())
                for minutes in (1, 5, 60, 1200, 2880, 0)]
        assert sums == [1, 19, 23, 23, 31, 31]
        assert cluster[0].series("x")["last"] == 1
        oldest = buckets_of(cluster[0])[0]
        assert oldest.mean == 4
        assert oldest.from_unix_ms <= (now - 1800) * 1000 < oldest.to_unix_ms

    check(cluster)
    assert cluster[1].status()["future_timestamps"] == 0
    cluster.kill()
    check(site.start("ash birch"))


def test_a_timestamp_over_a_minute_ahead_is_taken_as_now_and_counted(start):
    node = start(None, statsd=True)[0]
    node.statsd(f"x:1|ms|T{int(time.time()) + 600}\nx:2|ms|T{int(now_ms())}\n")
    node.statsd("x:3|ms\n")
    series = node.series("x", "--window", "1m")
    assert (series["count"], series["last"]) == (3, 3)
    assert node.status()["future_timestamps"] == 2
    assert "2 dated over a minute ahead" in node.welford("status").stdout


def test_a_sample_from_before_the_first_start_widens_only_answers_that_have_it(start):
    node = start(None, statsd=True)[0]
    dated = int(time.time()) - 1500
    node.statsd(f"live:1|ms\nold:1|ms|T{dated}\n" +
                "".join(f"many:1|ms|#i:{i}\n" for i in range(10000)))
    began_ms = ask(node, "live").coverage.from_unix_ms
    assert began_ms > dated * 1000 + MINUTE_MS
    for pattern in "live", "many":
        window = ask(node, pattern, window_ms=30 * MINUTE_MS, merge=True).coverage
        assert (window.from_unix_ms, window.clipped) == (began_ms, True)
    for pattern in "old", "*":
        window = ask(node, pattern, window_ms=30 * MINUTE_MS, merge=True).coverage
        assert (dated - 300) * 1000 < window.from_unix_ms <= dated * 1000


@pytest.mark.parametrize("flags", [[], ["--history", "off"]], ids=["history", "none"])
def test_the_rate_of_the_totals_is_over_the_time_of_their_samples(site, flags):
    cluster = site.start("ash birch", *flags, statsd=True)
    dated = int(time.time()) - 86400  # which is older than the history
    hourly = "".join(f"old:1800|c|T{dated + 3600 * hour}\n" for hour in range(24))
    cluster[1].statsd("live:1|c\n" + hourly)
    for _ in "from the log", "from a checkpoint", "and again":
        assert cluster[0].series("old")["rate"] == pytest.approx(0.5, rel=0.01)
        assert cluster[0].query("live")["window"]["seconds"] < 3600
        cluster.drain()
        cluster = site.start("ash birch", *flags)
    cluster[0].welford("delete", "old")
    cluster[0].push("new", [1])
    assert cluster[0].query()["window"]["seconds"] < 3600
