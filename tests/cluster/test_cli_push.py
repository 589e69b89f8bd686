"""`welford push`: what it reads, and whether its exit status tells the truth."""

import json
import math
import os
import pty
import select
import signal
import struct
import subprocess
from contextlib import ExitStack

import pytest

from harness import TIMEOUT_SECONDS, WELFORD, environment, wait_until


def count(node, name):
    return sum(each["count"] for each in node.query(name)["series"])


def pack(code, *values):
    return struct.pack(f"<{len(values)}{code}", *values)


class Push:
    """A push that runs beside the test, by default on a pipe that the test writes to."""

    def __init__(self, address, *args, stdin=subprocess.PIPE, stderr=subprocess.PIPE):
        self.process = subprocess.Popen(
            [WELFORD, "push", "--json", "-s", address, *args], stdin=stdin, stderr=stderr,
            stdout=subprocess.PIPE, env=environment(), bufsize=0)

    def write(self, data):
        self.process.stdin.write(data)

    def wait(self, status):
        """Leaves the pipe open."""
        self.process.wait(TIMEOUT_SECONDS)
        return self.finish(status)

    def finish(self, status):
        out, self.errors = self.process.communicate(timeout=TIMEOUT_SECONDS)
        assert self.process.returncode == status, (out, self.errors)
        return json.loads(out)


@pytest.fixture
def begin():
    with ExitStack() as stack:
        def begin_push(*args, **options):
            push = Push(*args, **options)
            stack.enter_context(push.process)
            stack.callback(push.process.kill)
            return push

        yield begin_push


@pytest.mark.parametrize("argument, option", [("job=a", "needs -t"), (__file__, "needs --file")],
                         ids=["tag", "file"])
def test_a_forgotten_option_is_named(cluster, name, argument, option):
    assert option in cluster[0].welford("push", name, argument, status=1).stderr


def test_a_forgotten_name_is_noticed(cluster):
    assert '"1.5" was taken as the name' in cluster[0].welford("push", "1.5", "2", "3").stderr
    assert count(cluster[0], "1.5") == 2


@pytest.mark.parametrize("form", ["f64", "f32"])
def test_text_is_not_taken_for_raw_values(cluster, name, form):
    done = cluster[0].welford("push", name, "--format", form, "--skip-invalid",
                              input="".join(f"{i}\n" for i in range(1000, 1008)), status=1)
    assert "this is text" in done.stderr
    assert not cluster[0].query(name)["series"]


def test_a_constant_whose_bytes_are_digits_is_raw(cluster, name):
    cluster[0].welford("push", name, "--format", "f32", input=b"1239" * 8)
    assert cluster[0].series(name)["mean"] == struct.unpack("<f", b"1239")[0]


def test_arguments_may_be_negative(cluster, name):
    done = cluster[0].welford("push", name, -5, "-.5", "-t", "a=-1", "-1e3", "+2", "--", -1)
    assert (done.stdout, done.stderr) == ("", "")
    series = cluster[1].series(name)
    assert (series["count"], series["sum"], series["tags"]) == (5, -1004.5, {"a": "-1"})


@pytest.mark.parametrize("value, reason", [("-inf", "not_finite"), ("nan", "not_finite"),
                                           ("1e101", "value_too_large"), ("-1,5", "bad_request")])
def test_a_bad_argument_sends_nothing(cluster, name, value, reason):
    done = cluster[0].welford("push", name, 1, value, "--json", status=1)
    assert "value 2" in done.stderr and json.loads(done.stdout)["error"]["reason"] == reason
    assert count(cluster[0], name) == 0


@pytest.mark.parametrize("args, cause", [
    (["", 1], "empty"), (["a" * 513, 1], "512"), (["a\tb", 1], "control character"),
    ([b"\xff", 1], "UTF-8"), (["x", 1, *(f"-tk{i}=v" for i in range(65))], "64"),
    (["x", "--file", "/nonexistent"], "No such file"), (["x", "--file", "/"], "directory"),
])
def test_refused_before_connecting(cluster, args, cause):
    assert cause in cluster[0].welford("push", *args, status=1).stderr


def test_a_file_is_checked_whole(cluster, name, tmp_path, begin):
    path = tmp_path / "values.txt"
    path.write_bytes(b"\xef\xbb\xbf# c\r\n" + b"+1.5\r\n" * 300000 + b"1,5\r\n2")
    done = cluster[0].welford("push", name, "--file", path.name, cwd=tmp_path, status=1)
    assert "values.txt: line 300002" in done.stderr and "decimal comma" in done.stderr
    with open(path) as file:
        assert begin(cluster[0].address, name, stdin=file).finish(1)["acknowledged"] == 0
    assert count(cluster[0], name) == 0

    done = cluster[0].welford("push", name, "--file", path, "--skip-invalid", "--json")
    assert json.loads(done.stdout) == {"acknowledged": 300001, "invalid": 1, "in_doubt": 0,
                                       "unsent": 0, "refused": {}, "reconnects": 0,
                                       "durable": False}
    assert done.stderr.count("line 300002") == 1
    assert cluster[1].series(name)["sum"] == 450002


@pytest.mark.parametrize("lines", [3, 200000])
def test_standard_input_is_read_from_where_it_stands(cluster, name, tmp_path, begin, lines):
    (tmp_path / "f").write_text("header\n" + "2\n" * lines)
    with open(tmp_path / "f", "rb", buffering=0) as file:
        file.readline()
        assert begin(cluster[0].address, name, stdin=file).finish(0)["acknowledged"] == lines


@pytest.mark.parametrize("text, flags, status, pushed", [
    (b"1\nx\n3\n", [], 4, 2), (b"1\nx\n3\n", ["--skip-invalid"], 0, 2), (b"x\n", [], 1, 0),
    (b"x\n", ["--skip-invalid"], 1, 0), (b"", [], 0, 0),
    ("1\n2\n".encode("utf-16"), ["--skip-invalid"], 1, 0),
])
def test_a_pipe(cluster, name, text, flags, status, pushed):
    assert cluster[0].welford("push", name, *flags, input=text, status=status).stderr
    assert count(cluster[0], name) == pushed


def test_reports_of_bad_values_are_bounded(cluster, name):
    done = cluster[0].welford("push", name, input="x\n" * 5000 + "1", status=4)
    assert len(done.stderr.splitlines()) == 12 and "5000 invalid" in done.stderr


def test_lines_take_the_common_tags(cluster, name):
    cluster[0].welford("push", "-t", "job=a", input=f"{name} 1 k=é\n{name}\t3 k=é job=a\n{name} 5")
    assert [(each["tags"], each["mean"]) for each in cluster[1].query(name)["series"]] == [
        ({"job": "a"}, 5), ({"job": "a", "k": "é"}, 2)]


@pytest.mark.parametrize("form, code", [("f64", "d"), ("f32", "f")])
def test_raw_values(cluster, name, tmp_path, form, code):
    push = ["push", name, "--format", form]
    good = pack(code, *range(200001))
    (tmp_path / "cut").write_bytes(good + b"\0\0\0")
    done = cluster[0].welford(*push, "--file", tmp_path / "cut", status=1)
    assert f"value 200002, at byte {len(good)}: it is cut off" in done.stderr
    done = cluster[0].welford(*push, input=good + pack(code, math.nan, -1), status=4)
    assert "value 200002" in done.stderr and "NaN" in done.stderr
    series = cluster[1].series(name)
    assert (series["count"], series["sum"]) == (200002, sum(range(200001)) - 1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_slow_pipe_and_a_signal(cluster, name, begin, number):
    push = begin(cluster[0].address, name)
    push.write(b"1 2")
    wait_until(lambda: count(cluster[1], name) == 1, "the first value")
    push.write(b"0\n3")
    wait_until(lambda: count(cluster[1], name) == 2, "the second value")
    push.process.send_signal(number)
    assert push.wait(4)["acknowledged"] == 2
    assert cluster[1].series(name)["sum"] == 21


def test_a_signal_in_a_flood_leaves_nothing_in_doubt(cluster, name, begin):
    with open("/dev/zero") as zeros:
        push = begin(cluster[0].address, name, "--format", "f64", stdin=zeros)
    wait_until(lambda: count(cluster[1], name), "the first values")
    push.process.terminate()
    counts = push.wait(4)
    assert (counts["in_doubt"], counts["acknowledged"]) == (0, count(cluster[1], name))


def test_progress_on_a_terminal(cluster, name, begin):
    screen, terminal = pty.openpty()
    push = begin(cluster[0].address, name, stderr=terminal)
    shown = bytearray()

    def shows(text):
        if select.select([screen], [], [], 0)[0]:
            shown.extend(os.read(screen, 4096))
        return text in shown

    push.write(b"1 2\n")
    wait_until(lambda: shows(b"2 samples acknowledged"), "progress")
    push.finish(0)
    wait_until(lambda: shows(b"\r\033[Kwelford: pushed 2 samples"), "the summary")
    os.close(screen)
    os.close(terminal)


def test_the_series_limit(start):
    node = start(None, "--max-series", 1)[0]
    node.push("a", [1])
    assert count(node, "a") == 1
    done = node.welford("push", "b", 1, "--json", status=1)
    assert json.loads(done.stdout)["error"]["reason"] == "series_limit"
    done = node.welford("push", "--json", input="a 1\nb 2\nb 3\n", status=4)
    assert json.loads(done.stdout)["refused"] == {"series_limit": 2}
    assert "3 series_limit; the latest: " in node.welford("status").stdout


def test_a_push_rides_through_a_restart(start, begin):
    first = start(None)
    push = begin(first[0].address, "x")
    push.write(b"1\n")
    wait_until(lambda: count(first[0], "x"), "the first value")
    first.drain()
    push.write(b"2\n3\n")
    second = start(None, port=first.port)
    counts = push.finish(0)
    assert (counts["acknowledged"], counts["reconnects"]) == (3, 1)
    assert second[0].series("x")["sum"] == 5


def test_retry_covers_the_first_connection_if_given(start, begin):
    first = start(None)
    first.drain()
    push = begin(first[0].address, "x", "1", "--retry", "60s")
    start(None, port=first.port)
    assert push.finish(0)["acknowledged"] == 1


def test_a_node_that_stays_away(start, begin):
    cluster = start(None)
    push = begin(cluster[0].address, "x", "--retry", "300ms")
    push.write(b"1\n")
    wait_until(lambda: count(cluster[0], "x"), "the first value")
    cluster.drain()
    push.write(b"2\n3\n")
    counts = push.wait(4)
    assert (counts["acknowledged"], counts["in_doubt"], counts["unsent"]) == (1, 0, 2)


def test_what_is_in_doubt_is_counted(start, begin):
    cluster = start(None)
    push = begin(cluster[0].address, "x", "--retry", "1s", "--timeout", "1s")
    push.write(b"1\n")
    wait_until(lambda: count(cluster[0], "x"), "the first value")
    with cluster[0].stopped():
        push.write(b"2\n3\n")
        counts = push.finish(4)
    # The first acknowledgement may have been stopped on its way too.
    assert counts["in_doubt"] >= 2 and counts["in_doubt"] + counts["acknowledged"] == 3
    assert f"{counts['in_doubt']} in doubt".encode() in push.errors


@pytest.mark.parametrize("text, options", [("", []), ("# none\n", []), ("", ["--format", "f64"]),
                                           ("a,b\n", ["--column", "a"]),
                                           ("a,b\nNA,1\n", ["--column", "a"])])
def test_input_with_no_values_is_refused(cluster, name, tmp_path, text, options):
    path = tmp_path / "empty"
    path.write_text(text)
    for source in (["--file", path], [])[:2 if text else 1]:
        done = cluster[0].welford("push", name, *source, *options, input=text, status=1)
        assert "has no values" in done.stderr


@pytest.mark.parametrize("args", [[], ["NAME"], ["NAME", "--format", "csv"]], ids=str)
def test_prometheus_text_is_refused_by_name(cluster, name, args):
    samples = f'{name}_total{{code="200",path="/a b"}} 7\n{name}_up 1\n'
    for text in (samples, f"# HELP {name}_up Up.\n# TYPE {name}_up gauge\n{name}_up 1\n"):
        done = cluster[0].welford("push", *(name if arg == "NAME" else arg for arg in args),
                                  "--skip-invalid", input=text, status=1)
        assert "Prometheus" in done.stderr
    assert cluster[0].query(f"{name}*")["series"] == []
