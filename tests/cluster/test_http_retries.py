"""A push with an Idempotency-Key counts once, however often it is sent."""

import base64
import http.client
import json
import random
import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress

import pytest

from durable import NO_LEAK_CHECK, small_disk, totals
from harness import TIMEOUT_SECONDS, wait_until
from launching import UNDER_TSAN
from secure import start_guarded
from web import get, push_once, receive, send
from wire import Client, refused_count

LINES = 80_000 if UNDER_TSAN else 400_000  # ThreadSanitizer feeds far more slowly
# Refusals make it slow to feed, and a line that is lost or repeated changes the sum.
LONG = b"".join(b"x:%d|h\nbad\nbad\nbad\nbad\n" % i for i in range(LINES))
LONG_TOTALS = LINES, sum(range(LINES))


def post(key, body):
    return (b"POST /v1/push HTTP/1.1\r\nHost: localhost\r\nIdempotency-Key: %s\r\n"
            b"Content-Length: %d\r\n\r\n%s" % (key, len(body), body))


def is_replayed(response):
    return response.headers["Idempotent-Replayed"] == "true"


@contextmanager
def curl(node, key, data, *flags):
    command = ["curl", "-sS", "--fail", "--noproxy", "*", "--retry", 50, "--retry-delay", 1,
               "-H", f"Idempotency-Key: {key}", "--data-binary", data, *flags,
               f"http://127.0.0.1:{node.http_port}/v1/push"]
    with subprocess.Popen([str(part) for part in command], stdout=subprocess.PIPE,
                          stderr=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def answer_of(process):
    out, err = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 0, err
    return json.loads(out)


def wait_partly_committed(node):
    with Client(node, push=False) as client:
        wait_until(lambda: client.query("x"), "the first lines in an epoch")


@pytest.fixture(scope="module")
def node(start_shared):
    return start_shared(None, "--threads", 3, http=True)[0]


@pytest.mark.parametrize("lines, status, count", [
    ("{0}:1|h\nbad\n{0}:inf|h\n{0}:2|h", 200, 2), ("bad", 400, 0), ("", 200, 0),
], ids=["partly refused", "all refused", "empty"])
def test_a_repeat_gets_the_first_answer_and_counts_nothing(node, name, lines, status, count):
    first = push_once(node, name, lines.format(name))
    refused = node.status()["refused"]
    again = push_once(node, name, lines.format(name))
    assert (first.status, first.json["accepted"], is_replayed(first)) == (status, count, False)
    assert (again.status, again.body, is_replayed(again)) == (status, first.body, True)
    assert totals(node, name)[0] == count and node.status()["refused"] == refused


def test_a_key_stands_for_one_body(node, name):
    assert push_once(node, name, f"{name}:1|h\n").status == 200
    before = refused_count(node, "BAD_REQUEST")
    for other in f"{name}:2|h\n", f"{name}:1|h\n" * 2, "":
        response = push_once(node, name, other)
        assert response.error == (422, "bad_request") and "another body" in response.message
    assert refused_count(node, "BAD_REQUEST") == before + 3
    assert not is_replayed(push_once(node, name + "2", f"{name}:1|h\n"))
    assert totals(node, name) == (2, 2)


def test_a_header_that_is_no_key_is_refused(node, name):
    line = f"{name}:1|h".encode()
    for key, words in ((b"", "not 0"), (b"k" * 256, "not 256"),
                       (b"a\r\nidempotency-key: b", "twice")):
        response = receive(send(node, post(key, line)))
        assert response.error == (400, "bad_request") and words in response.message
    assert receive(send(node, post(b"k" * 255, line))).status == 200
    assert totals(node, name) == (1, 1)


def test_an_upload_that_breaks_off_leaves_its_key_free(node, name):
    before = refused_count(node, "BAD_REQUEST")
    send(node, post(name.encode(), f"{name}:1|h\n".encode() * 9)[:-20]).close()
    wait_until(lambda: refused_count(node, "BAD_REQUEST") > before)
    assert push_once(node, name, f"{name}:5|h").status == 200
    assert totals(node, name) == (1, 5)


def test_tries_that_overlap_count_once(node):
    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(lambda _: push_once(node, "long", LONG), range(6)))
    assert len({response.body for response in responses}) == 1
    assert sorted(map(is_replayed, responses)) == [False] + [True] * 5
    assert totals(node) == LONG_TOTALS


def test_a_push_counts_once_though_its_token_is_replaced_between_tries(start, tmp_path):
    old, new = "a" * 32, "b" * 32
    (tmp_path / "tokens").write_text(f"push {old}\npush {new}\n")
    node = start_guarded(start, None, "--tokens", tmp_path / "tokens", http=True)[0]
    first = push_once(node, "k", "x:0|h", Authorization=f"Bearer {old}")
    assert (first.status, is_replayed(first)) == (200, False)
    basic = base64.b64encode(f"me:{new}".encode()).decode()
    assert is_replayed(push_once(node, "k", "x:0|h", Authorization=f"Basic {basic}"))
    assert push_once(node, "k", "x:0|h").status == 401


def test_curl_times_out_and_tries_again(node, name):
    with node.stopped(), curl(node, name, f"{name}:1|h", "--max-time", 0.5) as process:
        for _ in range(2):
            assert b"timed out" in process.stderr.readline()
        node.signal(signal.SIGCONT)
        assert answer_of(process) == {"accepted": 1, "refused": 0, "refusals": []}
    assert totals(node, name) == (1, 1)


@pytest.mark.parametrize("end, flag, words", [
    ("kill", "--retry-all-errors", b"curl: ("), ("drain", "--retry-connrefused", b"503"),
], ids=["kill", "drain"])
def test_curl_finishes_a_push_that_a_restart_cut_half_way(site, tmp_path, end, flag, words):
    (tmp_path / "lines").write_bytes(LONG)
    cluster = site.start("ash", http=True)
    with curl(cluster[0], "k", f"@{tmp_path}/lines", flag) as process:
        wait_partly_committed(cluster[0])
        cluster.kill() if end == "kill" else cluster.drain(through=cluster[0])
        assert words in process.stderr.readline()
        cluster = site.start("ash")  # with no HTTP port yet
        assert 0 < totals(cluster[0])[0] < LINES
        cluster.kill()
        cluster = site.start("ash", http=True)
        answer = answer_of(process)
    assert (answer["accepted"], answer["refused"]) == (LINES, 4 * LINES)
    assert totals(cluster[0]) == LONG_TOTALS
    cluster.kill()
    node = site.start("ash", http=True)[0]
    assert push_once(node, "k", LONG).json == answer
    assert push_once(node, "k", LONG[:-1]).status == 422
    assert totals(node) == LONG_TOTALS


def test_senders_that_ride_through_kills_count_once(site):
    site.options |= {"http": True}
    cluster = site.start("ash ash", "--threads", 2)
    node, done, finishing = cluster[1], [], threading.Event()

    def deliver(key, lines):
        with suppress(OSError, http.client.HTTPException):
            return push_once(node, key, lines).json["accepted"]

    def sender(seed):
        chance, sent = random.Random(seed), []
        while not finishing.is_set():
            value, count = chance.randrange(1000), chance.choice([1, 10, 30_000])
            key, lines = f"{seed}-{len(sent)}", f"x:{value}|h\ng:+1|g\n" * count
            assert wait_until(lambda: deliver(key, lines)) == 2 * count
            sent.append((count, value * count))
            done.append(key)
        return sent

    with ThreadPoolExecutor(4) as pool:
        senders = [pool.submit(sender, seed) for seed in range(4)]
        try:
            for _ in range(4):
                done.clear()
                wait_until(lambda: len(done) >= 20)
                cluster.kill()
                cluster = site.start("ash ash", "--threads", 2)
        finally:
            finishing.set()
        sent = [push for future in senders for push in future.result()]
    count, total = map(sum, zip(*sent))
    assert totals(cluster[0]) == (count, total)
    gauge = cluster[0].series("g")
    assert (gauge["count"], gauge["last"]) == (count, count)


def test_a_full_disk_repeats_only_what_it_has_committed(site):
    body = b"".join(b"x.%d:1|h\n" % i for i in range(20_000))
    with small_disk(site.state / "ash", "32m") as disk:
        site.options |= {"prefix": disk.prefix, "env": NO_LEAK_CHECK, "http": True}
        cluster = site.start("ash")
        node = cluster[0]
        assert push_once(node, "early", "y:1|h").status == 200
        disk.fill()
        send(node, post(b"stuck", body)).close()
        wait_until(lambda: "cannot commit" in get(node, "/healthz").body.decode())
        assert is_replayed(push_once(node, "early", "y:1|h"))
        for key, lines in ("stuck", body), ("late", "y:2|h"):
            response = push_once(node, key, lines)
            assert response.status == 503 and "with the same Idempotency-Key" in response.message
        disk.free()
        assert wait_until(lambda: push_once(node, "stuck", body).json.get("accepted")) == 20_000
        assert wait_until(lambda: push_once(node, "late", "y:2|h").json.get("accepted")) == 1
        assert (totals(node, "x.*"), totals(node, "y")) == ((20_000, 20_000), (2, 3))
        cluster.drain()
