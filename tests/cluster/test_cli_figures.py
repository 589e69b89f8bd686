"""Quantiles, histograms, rates, totals and distinct counts, from the command and over HTTP."""

import fcntl
import math
import os
import pty
import random
import re
import select
import struct
import subprocess
import termios

import pytest

from harness import TIMEOUT_SECONDS, WELFORD, environment
from web import get, push
from wire import Client


@pytest.fixture(scope="module")
def cluster(start_shared):
    return start_shared(3, "--node", "ash", "--tag-by-node", "*.queue", "--quantiles", "*.sketched",
                        http=True)


def tables(text):
    """The rows of all tables by their labels. A cell ends where its column's title does."""
    rows = {}
    for block in text.split("\n\n"):
        titles, *lines = block.splitlines()
        for line in lines * titles.startswith("SERIES"):
            ends = {cell.end(): cell[0] for cell in re.finditer(r"\S+", line)}
            rows[line.strip().split("  ")[0]] = {
                title[0]: ends[title.end()] for title in list(re.finditer(r"\S+", titles))[1:]
                if title.end() in ends}
    return rows


def bars(text):
    return [(float(low), float(high), float(count), bar) for low, high, count, bar
            in re.findall(r"(?m)^ *(\S+) +(\S+) +(\S+) +\S+% *(\S*)$", text)]


def query(node, *args):
    return node.welford("query", "--fresh", *args).stdout


def push_partly_as_a_summary(node, name):
    with Client(node) as client:
        client.push(name, [1, 2, 3])
        client.batch(summaries=[{"id": client.define(name), "count": 9, "mean": 2}])
        client.flush()


def test_quantiles_are_asked_for_in_either_spelling(cluster, name):
    values = [math.exp(random.Random(i).gauss(0, 1)) for i in range(6000)]
    for node in cluster:
        node.push(name, values[node.rank::3])
    found = cluster[0].series(name, "--quantile", "p99.9, 0.25", "--quantile", "0.999")["quantiles"]
    assert list(found) == ["0.25", "0.999"]
    values.sort()
    assert list(found.values()) == pytest.approx([values[1499], values[5993]], rel=6e-3)
    answer = get(cluster[1], "/v1/query", pattern=name, quantile="0.25,p99.9", fresh=1).json
    assert answer["series"][0]["quantiles"] == found
    row = tables(query(cluster[2], name, "--quantile", "0.999,p25"))[name]
    assert list(row)[-3:] == ["LAST", "P25", "P99.9"]
    assert float(row["P99.9"]) == pytest.approx(found["0.999"], rel=1e-3)

    most = ",".join(f"p{i}" for i in range(32))
    assert len(tables(query(cluster[2], name, "--quantile", most))[name]) == 7 + 32


@pytest.mark.parametrize("command", ["query", "watch"])
def test_a_bad_quantile_is_wrong_usage(cluster, command):
    assert '--quantile: "99" is above 1; write p99 or 0.99' in cluster[0].welford(
        command, "--quantile", "0.5,99", status=2).stderr


def test_tables_by_type(cluster, name):
    for node, size in zip(cluster, [10, 20, 70]):
        push(node, f"{name}.queue:{size}|g\n{name}.errors:{size}|c\n{name}.ms:{size}|ms\n"
                   f"{name}.users:ann|s\n{name}.users:u{size}|s\n{name}.sketched:{size}|c\n")
    rows = tables(query(cluster[1], f"{name}.*"))
    assert rows[f"{name}.ms"].items() >= {"COUNT": "3", "P50": "20", "P99": "70"}.items()
    assert rows[f"{name}.users{{metric_type=set}}"] == {"COUNT": "6", "DISTINCT": "4"}
    assert rows[f"{name}.queue{{metric_type=gauge,node=ash-1}}"]["LAST"] == "20"
    assert rows[f"{name}.queue, all 3"] == {"LAST_SUM": "100"}
    errors = rows[f"{name}.errors{{metric_type=counter}}"]
    assert list(errors) == ["COUNT", "SUM", "RATE"] and errors["SUM"] == "100"
    assert float(errors["RATE"]) > 0
    assert rows[f"{name}.sketched{{metric_type=counter}}"]["P50"] == "20"
    merged = tables(query(cluster[1], f"{name}.queue", "--merge"))
    assert [row["LAST_SUM"] for row in merged.values()] == ["100"]

    series, *buckets = tables(query(cluster[1], f"{name}.errors", "--timeline")).values()
    assert sum(float(bucket["SUM"]) for bucket in buckets) == 100
    assert all(bucket.keys() == series.keys() for bucket in buckets)
    assert "a counter has quantiles only if" in query(cluster[1], f"{name}.e*", "--quantile", "p9")


def test_json_has_every_figure_for_series_and_buckets(cluster, name):
    push(cluster[0], f"{name}:5|c\n{name}:7|ms\n{name}:a|s\n{name}:b|s\n")
    answer = get(cluster[1], "/v1/query", pattern=name, timeline=1, histogram=1, fresh=1).json
    timing, counter, members = answer["series"]
    assert timing["histogram"] == [{"from": 7, "to": 7, "count": 1}]
    assert timing["buckets"][0]["quantiles"] == timing["quantiles"] == dict.fromkeys(
        ["0.5", "0.9", "0.99"], 7)
    assert counter["rate"] == 5 / answer["window"]["seconds"]
    assert counter["histogram"] is counter["quantiles"] is counter["quantiles_covered"] is None
    assert (members["distinct"], counter["distinct"]) == (2, None)
    assert [one["histogram"] for one in cluster[2].query(name, "--histogram")["series"]] == [
        timing["histogram"], None, None]

    quick = get(cluster[1], "/v1/query", pattern=name, sketches=0).json["series"]
    assert [(one["quantiles"], one["distinct"], "histogram" in one) for one in quick] == [
        (None, None, False)] * 3


def test_partial_quantiles_are_marked_everywhere(cluster, name):
    push_partly_as_a_summary(cluster[0], name)
    assert cluster[1].series(name)["quantiles_covered"] == 0.25
    text = query(cluster[1], name)
    assert tables(text)[name]["P50"] == "2*"
    assert "* Of only part of the samples, down to 25%" in text
    assert "some of its samples are in no sketch" in cluster[1].welford(
        "wait", name, "--until", "p50 == 2", "--timeout", "1s", status=3).stderr
    assert f'welford_quantiles_covered{{name="{name}"}} 0.25\n' in get(
        cluster[1], "/metrics/global", pattern=name, stat="p50").body.decode()


def test_a_histogram_in_a_pipe_shows_two_modes_zeros_and_one_stall(cluster, name):
    noise = random.Random(1)
    for node, mode in zip(cluster, [0.1, 0.13]):
        node.push(name, [noise.gauss(mode, 0.002) for _ in range(5000)])
    cluster[2].push(name, [0] * 100 + [-1, 30])
    text = query(cluster[0], name, "--histogram")
    rows = bars(text)

    def count_at(value):
        return next(count for low, high, count, _ in rows if low <= value < high)

    assert max(map(len, text[text.index("FROM"):].splitlines())) == 80 and "\033" not in text
    assert len(rows) <= 28 and sum(count for _, _, count, _ in rows) == 10102
    assert min(count_at(0.1), count_at(0.13)) > 1000 and count_at(0.115) == 0
    assert count_at(30) == count_at(-1) == 1 and (0, 0, 100) in [row[:3] for row in rows]
    assert all(bool(bar) == (count > 0) for _, _, count, bar in rows)


def test_a_histogram_says_why_there_is_none(cluster, name):
    push(cluster[0], f"{name}.a:1|g\n{name}.b:1|s\n")
    cluster[0].welford("push", name, "--format", "csv", input="c,d\n1,2\n3,\n")
    reasons = re.findall(r"No histogram: (.*)", query(cluster[0], f"{name}.*", "--histogram"))
    assert len(reasons) == 4
    assert "a gauge has quantiles only if welfordd --quantiles names it" in reasons[0]
    assert "a set" in reasons[1] and all("a table's columns" in one for one in reasons[2:])


def test_a_live_histogram_fits_the_terminal(cluster, name):
    for suffix in "ab":
        cluster[0].push(f"{name}.{suffix}", range(1000))
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 20, 60, 0, 0))
    seen = b""
    with subprocess.Popen([WELFORD, "-s", cluster[1].address, "watch", f"{name}.*", "--fresh",
                           "--histogram"], stdout=theirs, env=environment()) as watch:
        try:
            while b"more series" not in seen:
                assert select.select([ours], [], [], TIMEOUT_SECONDS)[0], seen
                seen += os.read(ours, 1 << 16)
        finally:
            watch.kill()
            os.close(ours)
            os.close(theirs)
    frame = seen[:seen.index(b"more series")].decode()
    lines = re.sub(r"\033\[[?\d]*\w", "", frame).splitlines()
    assert len(lines) <= 20 and max(map(len, lines)) == 60 and lines[-1] == "… and 1 "
    assert sum(count for _, _, count, _ in bars("\n".join(lines))) == 1000


def test_wait_takes_any_statistic(cluster, name):
    cluster[0].push(name, [0.1] * 90 + [0.5] * 10)
    command = [WELFORD, "-s", cluster[1].address, "wait", name, "--until", "p99 < 0.2 and P0.5 > 0"]
    cluster[1].welford("wait", name, "--until", "p99 == 0.5 and p75 == 0.1")
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment()) as wait:
        cluster[2].push(name, [0.1] * 1000)
        assert wait.wait(TIMEOUT_SECONDS) == 0
    for node in cluster:
        push(node, f"{name}.queue:2|g\n{name}.users:u{node.rank}|s\n{name}.hits:5|c\n")
    for suffix, until in [("queue", "last_sum == 6"), ("users", "distinct == 3"),
                          ("hits", "rate > 0 and count_rate > 0")]:
        done = cluster[0].welford("wait", f"{name}.{suffix}", "--merge", "--until", until)
        assert "holds for 1 series" in done.stdout and not done.stderr


def test_wait_says_at_once_why_a_series_lacks_a_figure(cluster, name):
    push(cluster[0], f"{name}:1|g")
    command = [WELFORD, "-s", cluster[1].address, "wait", name, "--until",
               "count > 5 and p99 < 1 and distinct > 1"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, bufsize=0, env=environment()) as wait:
        try:
            for words in (b"has no p99: a gauge has quantiles only if welfordd --quantiles",
                          b"has no distinct: only a StatsD set"):
                assert select.select([wait.stderr], [], [], TIMEOUT_SECONDS)[0]
                assert words in wait.stderr.readline()
            assert wait.poll() is None
        finally:
            wait.kill()
