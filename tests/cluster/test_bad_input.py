"""Bad input is refused by name and counted, and harms no series and no other connection."""

import math
import random
from contextlib import ExitStack, suppress

import pytest

from exact import assert_accurate
from harness import wait_until
from wire import FRAME_MAX_BYTES, Client, frame, pb, refused_count


@pytest.fixture(scope="module")
def shared_node(start_shared):
    return start_shared(2)[1]


@pytest.fixture
def node(shared_node, name):
    """A node with a bystander, whose connection and series must outlast the test."""
    with Client(shared_node) as bystander:
        bystander.push(f"bystander.{name}", [1])
        yield shared_node
        bystander.push(f"bystander.{name}", [3])
        assert_accurate(bystander.series(f"bystander.{name}"), [1, 3])


def assert_refused(client, reason, count, words):
    (refusal,) = client.refusals
    assert (pb.Reason.Name(refusal.reason), refusal.count, client.refused) == (reason, count, count)
    assert words in refusal.message


@pytest.mark.parametrize("form, bad, reason, words", [
    (form, *case) for form in ("f64", "f32", "scattered") for case in [
        (math.nan, "NOT_FINITE", "NaN"),
        (-math.inf, "NOT_FINITE", "infinity"),
        (math.nextafter(1e100, math.inf), "VALUE_TOO_LARGE", "1e100"),
    ] if (form, case[1]) != ("f32", "VALUE_TOO_LARGE")])
def test_a_bad_value_costs_only_itself(node, name, form, bad, reason, words):
    before = refused_count(node, reason)
    good = [float(i) for i in range(1000)]
    values = [bad, *good[:500], bad, *good[500:], bad]
    with Client(node) as client:
        series = client.define(name)
        if form == "scattered":
            client.batch(ids=[series] * len(values), values=values)
        else:
            client.batch(runs=[{"id": series, form: values}])
        client.flush()
        assert_refused(client, reason, 3, words)
        assert_accurate(client.series(name), good)
    assert refused_count(node, reason) == before + 3
    wait_until(lambda: words in node.log, "the refusal to be logged")


@pytest.mark.parametrize("weight", [0, -1, 1.1e15, math.nan])
def test_a_bad_weight_refuses_its_run(node, name, weight):
    with Client(node) as client:
        series = client.define(name)
        client.batch(runs=[{"id": series, "f64": [5, 6], "weight": weight},
                           {"id": series, "f64": [1], "weight": 1e15}])
        client.flush()
        assert_refused(client, "BAD_WEIGHT", 2, "weight")
        assert client.series(name)["sum"] == 1e15


@pytest.mark.parametrize("fields, reason, words", [
    ({"count": 0}, "BAD_SUMMARY", "count"),
    ({"m2": -1}, "BAD_SUMMARY", "M2"),
    ({"m2": 3e200}, "BAD_SUMMARY", "M2"),
    ({"min": 2, "max": 1}, "BAD_SUMMARY", "min"),
    ({"mean": math.nan}, "NOT_FINITE", "mean"),
    ({"max": 1e101}, "VALUE_TOO_LARGE", "max"),
])
def test_a_bad_summary_makes_no_series(node, name, fields, reason, words):
    with Client(node) as client:
        client.batch(summaries=[{"id": client.define(name), "count": 2, **fields}])
        client.flush()
        assert_refused(client, reason, 1, words)
        assert client.query(name) == []


def define(name=b"x", tags=(), id=1):
    tags = [{"key": key, "value": value} for key, value in tags]
    return frame(define={"series": [{"id": id, "name": name, "tags": tags}]})


def spoiled_batch(**fields):
    return frame(batch={"number": 2, "runs": [{"id": 0, "f64": [100]}], **fields})


FATAL = {
    "empty name": (define(b""), "BAD_KEY", "empty"),
    "control character": (define(b"a\x1b[2J"), "BAD_KEY", "control"),
    "nul": (define(b"a\0b"), "BAD_KEY", "control"),
    "latin-1": (define(b"caf\xe9"), "BAD_KEY", "UTF-8"),
    "empty tag key": (define(tags=[(b"", b"v")]), "BAD_KEY", "empty key"),
    "tag twice": (define(tags=[(b"k", b"1"), (b"k", b"2")]), "BAD_KEY", "two values"),
    "long name": (define(b"x" * 513), "KEY_TOO_LONG", "512"),
    "long key": (define(tags=[(b"k", b"v" * 4096)]), "KEY_TOO_LONG", "4096"),
    "many tags": (define(tags=[(b"%d" % i, b"v") for i in range(65)]), "TOO_MANY_TAGS", "64"),
    "gap in ids": (define(id=5), "BAD_REQUEST", "id"),
    "undefined id": (spoiled_batch(ids=[1], values=[1]), "BAD_REQUEST", "id"),
    "undefined summary": (spoiled_batch(summaries=[{"id": 9, "count": 1}]), "BAD_REQUEST", "id"),
    "uneven columns": (spoiled_batch(ids=[0, 0], values=[1]), "BAD_REQUEST", "values"),
    "batch repeated": (spoiled_batch(number=1), "BAD_REQUEST", "batch"),
    "batch skipped": (spoiled_batch(number=3), "BAD_REQUEST", "batch"),
    "not protobuf": (b"\0\0\0\4\xff\xff\xff\xff", "MALFORMED_FRAME", "frame"),
    "field past the end": (b"\0\0\0\3\x1a\x7f\0", "MALFORMED_FRAME", "frame"),
    "part of a double": (b"\0\0\0\x09\x1a\x07\x08\2\x22\3abc", "MALFORMED_FRAME", "frame"),
    "oversized": ((FRAME_MAX_BYTES + 1).to_bytes(4, "big"), "FRAME_TOO_LARGE", "limit"),
    "longest length": (b"\xff" * 4, "FRAME_TOO_LARGE", "limit"),
}


@pytest.mark.parametrize("case", FATAL)
def test_a_bad_frame_ends_its_connection_and_keeps_what_came_before(node, name, case):
    data, reason, words = FATAL[case]
    before = refused_count(node, reason)
    with Client(node) as client:
        client.batch(ids=[client.define(name)], values=[1])
        client.socket.sendall(data + spoiled_batch())
        message = client.expect_closing(reason)
        assert words in message and message.isprintable()
        assert client.acknowledged == 1
    assert refused_count(node, reason) == before + 1
    with Client(node) as client:
        assert_accurate(client.series(name), [1])
    assert "\x1b" not in node.log


def test_keys_at_the_limits_pass(node):
    with Client(node) as client:
        tags = {f"k{i}": "v" for i in range(64)}
        client.push("é" * 256, [1e100], tags)
        assert client.series("é" * 256)["tags"] == tags


@pytest.mark.parametrize("data, reason, words", [
    (frame(hello={"version": 99}), "UNKNOWN_VERSION", "99"),
    (frame(hello={"version": 1, "cluster": b"other"}), "WRONG_CLUSTER", "other"),
    (frame(status={}), "BAD_REQUEST", "hello"),
], ids=["version", "cluster", "no hello"])
def test_a_bad_opening(node, data, reason, words):
    with Client(node, greet=False) as client:
        client.socket.sendall(data)
        assert words in client.expect_closing(reason).lower()


def test_a_batch_needs_a_stream(node):
    with Client(node, push=False) as client:
        client.batch()
        client.expect_closing("BAD_REQUEST")


def test_an_unknown_request_fails_alone(node):
    with Client(node) as client:
        client.socket.sendall(b"\0\0\0\3\xfa\x7f\0")
        error = client.expect("error")
        assert (error.reason, error.closing) == (pb.BAD_REQUEST, False)
        assert client.status().rank == 1


@pytest.mark.parametrize("text, words", [
    (b"GET /metrics HTTP/1.1\r\nHost: localhost\r\n\r\n", b"HTTP"),
    (b"api.latency:12|ms\n", b"StatsD"),
], ids=["http", "statsd"])
def test_another_protocol_is_told_so_in_text(node, text, words):
    before = refused_count(node, "WRONG_PROTOCOL")
    with Client(node, greet=False) as client:
        client.socket.sendall(text)
        reply = client.input.read()
    assert words in reply and b"native" in reply
    assert refused_count(node, "WRONG_PROTOCOL") == before + 1


def test_damaged_frames(node):
    rng = random.Random(4)
    originals = [define(b"damaged", [(b"k", b"v")]), frame(query={"pattern": b"damaged*"}),
                 spoiled_batch(number=1, ids=[0], values=[1], summaries=[{"count": 1}])]
    before = refused_count(node, "MALFORMED_FRAME")
    for _ in range(300):
        data = bytearray(rng.choice(originals))
        data[rng.randrange(4, len(data))] = rng.randrange(256)
        with Client(node) as client, suppress(ConnectionError):
            client.define("damaged")
            client.socket.sendall(data + frame(status={}))
            while (reply := client.receive()) and reply.HasField("ack"):
                pass
    assert refused_count(node, "MALFORMED_FRAME") > before
    assert node.log.count("\n") < 200, "refusals must be logged at a bounded rate"


def test_the_series_limit_spares_known_series(start):
    with Client(start(2, "--max-series", 3)[1]) as client:
        for name in "abc":
            client.push(name, [1])
        assert len(client.query()) == 3
        client.push("d", [1, 2])
        client.push("a", [1])
        assert_refused(client, "SERIES_LIMIT", 2, "max-series")
        assert [series["count"] for series in client.query()] == [2, 1, 1]


def test_the_connection_limit(start):
    node = start(None, "--max-connections", 3)[0]
    with ExitStack() as stack:
        first = stack.enter_context(Client(node))
        wait_until(lambda: first.status().connections == 1, "the harness's probes to close")
        second, _ = (stack.enter_context(Client(node)) for _ in range(2))
        with Client(node, greet=False) as extra:
            extra.send(hello={"version": 1})
            assert "3" in extra.expect_closing("CONNECTION_LIMIT")
        second.close()
        wait_until(node.serves, "room for a connection")
