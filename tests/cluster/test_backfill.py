"""Senders of samples that are dated before the history: they are slowed, and nobody else is."""

import itertools
import json
import select
import signal
import socket
import statistics
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack

import pytest

import web
from harness import TIMEOUT_SECONDS, wait_until
from lasting import END_JOB, Hosts
from launching import SANITIZED
from wire import Client

HOURS = 700
LAST_HOUR = int(time.time()) // 3600 - 3
MOST_WAITING = 1_000_000  # samples; the bound of 64 MiB has room for fewer

pytestmark = pytest.mark.skipif(SANITIZED, reason="too slow under a sanitizer")


def month_of(series, name="old"):
    """A sample for each hour. Its value is the hour's age."""
    return b"".join(b"%s:%d|c|#s:%d|T%d\n" % (name.encode(), age, series, (LAST_HOUR - age) * 3600)
                    for age in range(HOURS))


def months(count, name="old"):
    month = month_of(0, name)
    return (month.replace(b"#s:0", b"#s:%d" % series) for series in range(count))


def assert_months(node, count, name="old"):
    """Each series is whole in its totals, and in the archive's bucket of one hour."""
    totals = node.query(name)["series"]
    assert [(each["count"], each["sum"]) for each in totals] == [(HOURS, sum(range(HOURS)))] * count
    began, ended = (time.strftime("%FT%TZ", time.gmtime((LAST_HOUR - age) * 3600))
                    for age in (500, 499))
    hour = node.query(name, "--from", began, "--to", ended)["series"]
    assert [(each["count"], each["sum"]) for each in hour] == [(1, 500)] * count


def taken(node):
    return node.status()["scalar_samples"]


def wait_until_held(node):
    """Returns how many samples the node has taken, once it has taken no more through 50 commits.
    A slow disk also holds a sender, but lets no commit through. A summary counts as no sample."""
    seen = Counter()
    with Client(node) as client:
        probe = {"id": client.define("probe"), "count": 1}

        def stands_still():
            client.batch(summaries=[probe])
            client.flush()
            count = taken(node)
            seen[count] += 1
            return seen[count] > 50 and count

        return wait_until(stands_still, "the node to take no more")


def connect(node):
    return socket.create_connection((node.host, node.statsd_port), TIMEOUT_SECONDS)


@pytest.fixture
def pair(start, tmp_path):
    return start(2, "--state-dir", tmp_path, "--threads", 1, "--stall-timeout", "5m",
                 statsd=True, http=True, interval=None)


def test_a_backfill_waits_for_a_stopped_rank_while_others_are_served(pair):
    node, count = pair[1], 2000
    with ThreadPoolExecutor() as pool:
        with pair[0].stopped():
            sent = pool.submit(node.statsd, b"".join(months(count)))
            held = wait_until_held(node)
            assert held < MOST_WAITING
            pushed = pool.submit(web.push, node, b"".join(months(3, "pushed")))

            node.push("live", [1])
            node.statsd(f"live:2|ms\nlive:3|ms|T{time.time() - 1}\n")
            assert web.push(node, f"live:4|ms|T{time.time() - 1}\n").json["accepted"] == 1
            assert wait_until_held(node) == held + 4
            assert not sent.done() and not pushed.done()
        sent.result()
        assert pushed.result().json["accepted"] == 3 * HOURS
    for each in pair:
        assert_months(each, count)
        assert_months(each, 3, "pushed")
        assert each.series("live")["sum"] == 10
    assert node.status()["refused"] == {}


@pytest.mark.slow
def test_graphites_and_influxdbs_lines_wait_too(start, tmp_path):
    pair = start(2, "--state-dir", tmp_path, "--threads", 1, "--stall-timeout", "5m",
                 "--graphite", "127.0.0.1:2003", http=True, interval=None)
    node, count = pair[1], 2000

    def lines(form, count):
        return b"".join(form % (series, age, (LAST_HOUR - age) * 3600)
                        for series in range(count) for age in range(HOURS))

    def graphite(text):
        with socket.create_connection((node.host, 2004), TIMEOUT_SECONDS) as connection:
            connection.sendall(text)
            connection.shutdown(socket.SHUT_WR)
            assert connection.recv(1) == b""

    def influx(text):
        return web.request(node, "POST", "/write?precision=s", text, validate=False).status

    with ThreadPoolExecutor() as pool:
        with pair[0].stopped():
            sent = pool.submit(graphite, lines(b"old;s=%d %d %d\n", count))
            held = wait_until_held(node)
            assert held < MOST_WAITING
            pushed = pool.submit(influx, lines(b"pushed,s=%d v=%d %d\n", 3))
            graphite(b"live.v 1 %d\n" % time.time())
            assert influx(b"live v=2 %d\n" % time.time()) == 204
            assert wait_until_held(node) == held + 2
            assert not sent.done() and not pushed.done()
        sent.result()
        assert pushed.result() == 204
    assert_months(pair[0], count)
    assert_months(pair[0], 3, "pushed.v")
    assert node.status()["refused"] == {}


def fill(node, stack):
    """Sends months until the node holds the connection. Returns the number of samples taken."""
    connection = stack.enter_context(connect(node))
    with ThreadPoolExecutor() as pool:
        sent = pool.submit(connection.sendall, b"".join(months(2000, "filler")))
        try:
            held = wait_until_held(node)
            assert not sent.done()
            return held
        finally:
            connection.shutdown(socket.SHUT_WR)  # ends the sendall


def test_a_node_with_no_job_holds_short_connections_too_and_takes_them_as_it_stops():
    with Hosts("ash", "--threads", 1) as hosts, ExitStack() as stack:
        node, = hosts.nodes
        hosts.form([node])
        node.view(END_JOB)
        wait_until(lambda: node.view()["phase"] == "alone")
        held = fill(node, stack)
        assert held < MOST_WAITING
        for month in months(50):
            with connect(node) as connection:
                connection.sendall(month)
        assert wait_until_held(node) == held
        assert node.end(signal.SIGTERM) == 0
        node.start()
        hosts.form([node])
        assert_months(node, 50)


def otlp_month(series, name):
    """As month_of. An odd series has it as a running total, of which the first is the baseline."""
    ages = range(HOURS - 1 + series % 2, -1, -1)
    values = itertools.accumulate(ages) if series % 2 else ages
    tags = [{"key": "s", "value": {"intValue": series}}]
    points = [{"timeUnixNano": (LAST_HOUR - age) * 3600 * 10**9, "asInt": value, "attributes": tags}
              for age, value in zip(ages, values)]
    return {"name": name, "sum": {"dataPoints": points, "isMonotonic": True,
                                  "aggregationTemporality": 1 + series % 2}}


def otlp_gauge(name, count, seconds):
    points = [{"timeUnixNano": int(seconds * 10**9), "asInt": value} for value in range(count)]
    return {"name": name, "gauge": {"dataPoints": points}}


def send_otlp(node, *metrics):
    body = json.dumps({"resourceMetrics": [{"scopeMetrics": [{"metrics": metrics}]}]}).encode()
    return web.send(node, b"POST /v1/metrics HTTP/1.1\r\nHost: localhost\r\nContent-Length: %d\r\n"
                          b"Content-Type: application/json\r\n\r\n%s" % (len(body), body))


@pytest.mark.slow
def test_an_otlp_backfill_waits_and_then_counts_once_although_it_was_sent_twice(start, tmp_path):
    pair = start(2, "--state-dir", tmp_path, "--threads", 3, "--stall-timeout", "5m",
                 statsd=True, http=True, interval=None)
    node, metrics = pair[1], [otlp_month(series, "old") for series in range(20)]
    with pair[0].stopped(), ExitStack() as stack:
        held = fill(node, stack)
        tries = [send_otlp(node, *metrics) for _ in range(2)]
        assert web.receive(send_otlp(node, otlp_gauge("live", 2, time.time()))).json == {}
        assert wait_until_held(node) == held + 2
        assert not select.select(tries, [], [], 0)[0]
    assert [web.receive(each).json for each in tries] == [{}, {}]
    for each in pair:
        assert_months(each, 20)
    assert node.status()["repeated_points"] == 20 * HOURS + 10


@pytest.mark.slow
def test_a_drain_finishes_an_otlp_push_that_has_begun_and_turns_away_one_that_has_not():
    with Hosts("ash", "--threads", 1) as hosts, ExitStack() as stack:
        node, = hosts.nodes
        hosts.form([node])
        node.view(END_JOB)
        wait_until(lambda: node.view()["phase"] == "alone")
        held = fill(node, stack)
        whole = send_otlp(node, otlp_month(0, "old"))
        begun = send_otlp(node, otlp_gauge("begun", 5000, time.time()),
                          otlp_gauge("begun", 1, LAST_HOUR * 3600))
        assert held < wait_until_held(node) <= held + 5000
        assert node.end(signal.SIGTERM) == 0
        assert web.receive(begun).json == {}
        assert web.receive(whole).error == (503, "draining")
        node.start()
        hosts.form([node])
        found = node.series("begun")
        assert (found["count"], found["sum"]) == (5001, sum(range(5000)))
        assert web.receive(send_otlp(node, otlp_month(0, "old"))).json == {}
        assert_months(node, 1)


def test_a_backfill_that_comes_before_its_node_has_joined_reaches_the_archive():
    with Hosts("ash birch cedar dogwood") as hosts:
        node = hosts.nodes[-1]  # no keeper, so it starts with no state
        node.statsd(b"".join(months(2, "first")))
        hosts.form(hosts.nodes)
        assert_months(node, 2, "first")
        assert node.end(signal.SIGTERM) == 0
        node.start()
        node.statsd(b"".join(months(2, "again")))
        hosts.form(hosts.nodes)
        assert_months(node, 2, "again")


def test_datagrams_past_the_bound_are_refused_and_counted(pair):
    node = pair[1]
    with pair[0].stopped(), ExitStack() as stack:
        udp = stack.enter_context(socket.socket(type=socket.SOCK_DGRAM))
        udp.connect((node.host, node.statsd_port))
        held, sent = fill(node, stack), 0

        def counts():
            status = web.get(node, "/v1/status").json
            return status["scalar_samples"] - held, status["refused"].get("overloaded", 0)

        for month in months(MOST_WAITING // HOURS):
            udp.send(month)
            sent += HOURS
            if sent % (4 * HOURS) == 0:  # the kernel's buffer holds that many
                wait_until(lambda: sum(counts()) == sent)
                if counts()[1]:
                    break
        accepted, refused = counts()
        assert accepted > 0 and refused > 0
        udp.send(b"live:1|ms")
        wait_until(lambda: counts() == (accepted + 1, refused))
    assert node.series("live")["count"] == 1
    assert sum(each["count"] for each in node.query("old")["series"]) == accepted


@pytest.mark.slow
def test_a_held_push_outlasts_its_deadline_and_keeps_no_other_push_out(pair):
    node = pair[1]
    padding = b"\n".rjust(1000) * 15_000

    def push(name):
        return web.push(node, month_of(0, name) + padding)

    with ThreadPoolExecutor(8) as pool:
        with pair[0].stopped(), ExitStack() as stack:
            fill(node, stack)
            pushes = []
            for _ in range(5):
                pushes.append(pool.submit(push, "old"))
                wait([pushes[-1]], timeout=1)
            assert pushes.pop().result().error == (503, "overloaded")
            assert web.push(node, b"live:1|ms\n" + padding).json["accepted"] == 1
            assert not wait(pushes, timeout=35).done
        assert [each.result().json["accepted"] for each in pushes] == [HOURS] * 4
    assert node.series("old")["count"] == 4 * HOURS


@pytest.mark.slow
def test_memory_levels_off_in_a_long_backfill_beside_a_live_sender(pair):
    node, count, peaks, waits = pair[1], 20_000, [], []

    def send():
        with connect(node) as connection:
            for series, month in enumerate(months(count), 1):
                connection.sendall(month)
                if series % (count // 4) == 0:
                    peaks.append(max(each.memory_mib() for each in pair))
            connection.shutdown(socket.SHUT_WR)
            assert connection.recv(1) == b""

    with ThreadPoolExecutor() as pool:
        began, sent = time.monotonic(), pool.submit(send)
        while not wait([sent], timeout=0.1).done:
            asked = time.monotonic()
            node.statsd("live:1|ms\n")
            waits.append(time.monotonic() - asked)
        sent.result()
    print(f"{count * HOURS / (time.monotonic() - began):.0f} samples/s, peaks {peaks} MiB, "
          f"a live sender waited up to {max(waits):.3f} s")
    assert peaks[-1] < min(500, peaks[1] + 100)
    assert statistics.median(waits) < 0.1
    assert_months(node, count)
    assert node.series("live")["count"] == len(waits)
