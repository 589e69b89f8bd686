"""OTLP requests that are built by hand. test_otlp_sdks.py has the real senders."""

import gzip
import json
import re
import struct
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import BUILD, ROOT, run, wait_until
from web import request
from wire import refused_count

JSON, PROTOBUF = "application/json", "application/x-protobuf"


@pytest.fixture(scope="module")
def node(start_shared):
    return start_shared(None, http=True)[0]


def post(node, body, kind=JSON, **headers):
    body = json.dumps(body).encode() if isinstance(body, dict) else body
    return request(node, "POST", "/v1/metrics", body, {"Content-Type": kind, **headers}, False)


def metric(name, kind, *points, **rest):
    return {"resourceMetrics": [{"scopeMetrics": [{"metrics": [
        {"name": name, kind: {"dataPoints": points, **rest}}]}]}]}


def field(number, *parts):
    """A protobuf field of under 128 bytes, with its length."""
    return bytes([number << 3 | 2, len(b"".join(parts))]) + b"".join(parts)


def fixed(number, value):
    return bytes([number << 3 | 1]) + struct.pack("<d" if isinstance(value, float) else "<q", value)


def test_protobuf_is_answered_in_protobuf(node):
    def gauge(*points):
        resource = field(1, field(1, field(1, b"service.name"), field(2, field(1, b"shop"))))
        data = field(5, *(field(1, point) for point in points))
        return field(1, resource, field(2, field(2, field(1, b"load"), data)))

    good = gauge(fixed(4, 2.5), fixed(6, -1))
    answer = post(node, gzip.compress(good), PROTOBUF, **{"Content-Encoding": "gzip"})
    assert (answer.status, answer.headers["Content-Type"], answer.body) == (200, PROTOBUF, b"")
    answer = post(node, gauge(fixed(4, 8.0), b""), PROTOBUF)
    cause = b'"load": a point has no value, or one that is not finite'
    assert (answer.status, answer.body) == (200, field(1, b"\x08\x01", field(2, cause)))
    answer = post(node, good + good[:-1], PROTOBUF)
    cause = b"not OTLP's metrics in protobuf, at byte %d: a field is cut short" % len(good)
    assert (answer.status, answer.body) == (400, field(2, cause))
    answer = post(node, good, PROTOBUF, **{"Content-Encoding": "br"})
    assert (answer.status, answer.headers["Content-Type"]) == (415, PROTOBUF)
    assert answer.body == field(2, answer.body[2:]) and b"gzip" in answer.body
    found = node.series("load")
    assert (found["count"], found["sum"]) == (3, 9.5)
    assert found["tags"] == {"metric_type": "gauge", "service.name": "shop"}


def test_json_is_answered_in_json_and_refusals_are_counted(node, name):
    def refused():
        return [refused_count(node, reason)
                for reason in ("VALUE_TOO_LARGE", "MALFORMED_FRAME", "UNSUPPORTED")]

    before = refused()
    good = metric(name, "gauge", {"asInt": "1"})
    assert post(node, good, "Application/JSON; charset=utf-8").json == {}
    answer = request(node, "POST", "/v1/metrics",
                     json.dumps(metric(name, "gauge", {"asDouble": 1e200}, {"asDouble": 2e200})),
                     {"Content-Type": JSON})
    assert (answer.status, answer.json["partialSuccess"]["rejectedDataPoints"]) == (200, 2)
    assert name in answer.json["partialSuccess"]["errorMessage"]
    answer = post(node, json.dumps(good).encode()[:-1])
    assert answer.status == 400 and "cut short" in answer.json["message"]
    answer = post(node, good, "text/plain")
    assert answer.status == 415 and PROTOBUF in answer.json["message"]
    assert node.series(name)["count"] == 1
    expected = [count + more for count, more in zip(before, (2, 1, 1))]
    wait_until(lambda: refused() == expected, f"{expected}")


def test_a_large_request_counts_once_when_it_is_sent_again(node, name):
    now = time.time_ns()
    points = [{"timeUnixNano": str(now - i * 1000), "asInt": i} for i in range(5000)]
    for _ in range(2):
        assert post(node, metric(name, "sum", *points, aggregationTemporality=1)).json == {}
    found = node.series(name)
    assert (found["count"], found["sum"]) == (5000, sum(range(5000)))


@pytest.mark.slow
def test_a_drain_in_a_large_request_counts_each_point_or_refuses_it(site):
    cluster, count = site.start("ash", http=True), 1_000_000
    body = json.dumps(metric("x", "gauge", *[{"asInt": 1}] * count)).encode()
    with ThreadPoolExecutor() as pool:
        posted = pool.submit(post, cluster[0], body)
        wait_until(lambda: cluster[0].status()["scalar_samples"])
        cluster.drain(through=cluster[0])
    assert posted.result().status == 200
    refused = posted.result().json.get("partialSuccess", {}).get("rejectedDataPoints", 0)
    print(f"{refused} of {count} points were refused")
    assert site.start("ash")[0].series("x")["count"] == count - refused


def test_only_an_sdk_knows_the_start_of_a_total_that_begins_at_its_point(node, name):
    now = time.time_ns()
    for agent, value in ("OTel-OTLP-Exporter-JavaScript/0.200.0", 3), ("Collector/0.100", 500):
        point = {"startTimeUnixNano": now + value * 10**4, "timeUnixNano": now + value * 10**4,
                 "asInt": value}
        total = metric(name, "sum", point, aggregationTemporality=2, isMonotonic=True)
        assert post(node, total, **{"User-Agent": agent}).json == {}
    assert node.series(name)["sum"] == 3


def counter(name, began_ns, value):
    point = {"startTimeUnixNano": began_ns, "timeUnixNano": time.time_ns(), "asInt": value}
    return metric(name, "sum", point, aggregationTemporality=2, isMonotonic=True)


def test_a_hosts_total_since_boot_does_not_count_whole_when_its_sender_starts(node, name):
    for first in 10**9, 10**9 + 500:
        began = time.time_ns()
        for value in first, first + 7:
            assert post(node, counter(f"system.{name}", began, value)).json == {}
    assert node.series(f"system.{name}")["sum"] == 14


def test_cumulative_metrics_lose_nothing_to_a_kill(site):
    cluster = site.start("ash", http=True)
    began = time.time_ns()
    first = counter("x", began, 3)
    assert post(cluster[0], first).json == {}
    cluster.kill()
    meanwhile = counter("y", time.time_ns(), 20)
    node = site.start("ash", http=True)[0]
    for body in first, counter("x", began, 10), meanwhile:
        assert post(node, body).json == {}
    assert [(each["count"], each["sum"]) for each in node.query()["series"]] == [(2, 10), (1, 20)]


def test_points_that_found_no_room_count_once_when_they_are_sent_again(site):
    cluster = site.start("ash", "--max-series", 1, "--threads", 1, http=True)
    assert post(cluster[0], metric("a", "gauge", {"asInt": 1})).json == {}
    began = time.time_ns()
    bodies = [counter("counter", began, 5),
              metric("delta", "sum", {"timeUnixNano": began, "asInt": 4}, aggregationTemporality=1),
              metric("gauge", "gauge", {"timeUnixNano": began, "asInt": 2})]
    assert all("partialSuccess" in post(cluster[0], body).json for body in bodies)
    cluster.kill()
    node = site.start("ash", http=True)[0]
    assert all(post(node, body).json == {} for body in 2 * bodies)
    assert [each["sum"] for each in node.query()["series"]] == [1, 5, 4, 2]


def test_deleted_totals_of_one_series_can_each_be_sent_anew(node, name):
    began = time.time_ns()
    totals = [[counter(name, start, value) for value in (50, 70)]
              for start in (began, began - 10**4)]
    for _ in "first", "anew":
        for count, bodies in enumerate(totals, 1):
            assert all(post(node, body).json == {} for body in 2 * bodies)
            assert node.series(name)["sum"] == 70 * count
        node.welford("delete", name)


def test_a_point_counts_again_only_after_its_own_series_is_deleted(node, name):
    point = {"timeUnixNano": time.time_ns(), "asInt": 2}
    for _ in "first", "anew":
        for series in 2 * ["gone", "kept"]:
            assert post(node, metric(f"{name}.{series}", "gauge", point)).json == {}
        assert [each["count"] for each in node.query(f"{name}.*")["series"]] == [1, 1]
        node.welford("delete", f"{name}.gone")


def test_a_coarse_histogram_states_its_error(node, name):
    def histogram(scale):
        point = {"count": 3, "sum": 12.5, "min": 1.5, "max": 8, "scale": scale,
                 "positive": {"bucketCounts": [1, 1, 1]}}
        return metric(name, "exponentialHistogram", point, aggregationTemporality=1)

    assert post(node, histogram(0)).json == {}
    found = node.series(name)
    assert [found[key] for key in "count sum min max variance".split()] == [3, 12.5, 1.5, 8, None]
    assert 0.41 < found["quantiles_error"] < 0.43
    for median in 2.000001, 4:
        assert abs(found["quantiles"]["0.5"] - median) <= found["quantiles_error"] * median


def test_the_manuals_example(node):
    page = (ROOT / "docs/otlp.md").read_text()
    script = next(block for block in re.findall(r"```sh\n(.*?)```", page, re.S) if "curl" in block)
    done = run("sh", "-ec", script.replace("127.0.0.1:7820", f"{node.host}:{node.http_port}"),
               env={"PATH": f"{BUILD / 'bin'}:/usr/bin:/bin", "WELFORD_SERVER": node.address})
    assert re.search(r"room.celsius\{metric_type=gauge,room=lab} +1 +21.5", done.stdout)
