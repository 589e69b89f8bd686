"""The `welford` command: its usage, its questions and its output."""

import json
import os
import subprocess

import pytest

from harness import WELFORD, environment, wait_until, welford

NOBODY = "127.0.0.1:9"  # in the tests' own network namespace


@pytest.mark.parametrize("args, cause", [
    ([], "no command"),
    (["psuh", "-t", "a=b"], 'unknown command "psuh"'),
    (["query", "--fres"], 'unknown option "--fres"'),
    (["query", "--fresh=1"], "takes no value"),
    (["query", "a", "b"], '"b" is one argument too many'),
    (["query", "-t", "host"], "KEY=VALUE"),
    (["query", "-s", "localhost"], "HOST:PORT"),
    (["query", "-s", ""], "empty"),
    (["query", "--timeout", "5"], "with a unit"),
    (["status", "--wait"], "needs a value"),
    (["status", "--fresh"], "unknown option"),
    (["query", "--window", "0"], "above 0"),
    (["query", "--merge", "--by", "a"], "not both"),
    (["query", "--by", "a,,b"], "keys of tags"),
    (["query", "--by", "node=a"], "keys of tags"),
    (["compare", "--by", "node"], "name the series"),
    (["compare", "x"], "--by node"),
    (["compare", "x", "--by", "a", "--direction", "up"], "high, low or both"),
    (["compare", "x", "--by", "a", "--min-effect", "5"], "a percentage such as 5%"),
    (["compare", "x", "--by", "a", "--min-effect", "-1%"], "--min-effect"),
    (["compare", "x", "--by", "a", "--top", "0"], "from 1 up"),
    (["wait", "x"], "--until"),
    (["wait", "x", "--until", "last"], "in quotes"),
    (["wait", "x", "--until", "last < 1", "--min-series", "0"], "from 1 up"),
    (["wait", "x", "--until", "last < 1", "--timeout", "0"], "above 0"),
    (["delete"], "name the series"),
    (["delete", "", "--dry-run"], "name the series"),
    (["forget"], "name the node"),
    (["push", "x", "1", "--file", "f"], "not both"),
    (["push", "x", "--file", "f", "--file", "g"], "twice"),
    (["push", "x", "--format", "f16"], "text, csv, f64 or f32"),
    (["push", "--format", "f64"], "needs a NAME"),
    (["push", "x", "-t", "a", "1"], "KEY=VALUE"),
    (["\033[2J"], "\\x1b[2J"),
])
def test_wrong_usage(args, cause):
    plain = welford(*args, status=2)
    assert cause in plain.stderr and plain.stdout == ""
    assert cause in json.loads(welford("--json", *args, status=2).stdout)["error"]["message"]


@pytest.mark.parametrize("command", ["push", "query", "compare", "watch", "wait", "delete",
                                     "status", "forget"])
def test_help(command):
    assert f"  {command} " in welford("--help").stdout
    text = welford(command, "--help").stdout
    assert text.startswith(f"Usage: welford {command}") and "Examples:" in text
    assert welford("help", command).stdout == text
    assert max(map(len, text.splitlines())) <= 80


def test_version(cluster):
    assert welford("--version").stdout == f"welford {cluster[0].status()['version']}\n"


@pytest.mark.parametrize("args", [["query"], ["status"], ["forget", "a"], ["push", "x", "1"],
                                  ["status", "--wait", "200ms"], ["watch"], ["delete", "x"],
                                  ["wait", "x", "--until", "count > 0", "--timeout", "200ms"]])
def test_no_server(args):
    done = welford(*args, "-s", NOBODY, "--json", status=3, timeout=20)
    assert NOBODY in done.stderr and NOBODY in json.loads(done.stdout)["error"]["message"]


def test_servers_are_tried_in_turn(cluster, name):
    live = cluster[1].address
    welford("-s", NOBODY, "push", name, 1, f"--server={live}")
    welford("push", name, 3, env={"WELFORD_SERVER": live})
    done = welford("--fresh", f"-s{NOBODY},{live}", "query", "--json", name,
                   env={"WELFORD_SERVER": NOBODY})
    assert json.loads(done.stdout)["series"][0]["sum"] == 4


@pytest.mark.parametrize("args", [["status", "--wait", "1h"], ["push", "x", "1", "--retry", "1h"]])
def test_another_cluster_refuses_at_once(cluster, args):
    done = cluster[0].welford(*args, "--json", status=1, env={"WELFORD_CLUSTER": "other"})
    assert json.loads(done.stdout)["error"]["reason"] == "wrong_cluster"


def test_query_json(cluster, name):
    cluster[0].welford("push", name, "-t", "job=a", 1, 3)
    cluster[0].welford("push", name, "-t", "job=b", 5)
    answer = cluster[2].query(name, "-t", "job=a*")
    assert answer["nodes"] == {"reporting": 3, "expected": 3} and answer["absent"] == []
    assert answer["window"].keys() == {"from", "to", "seconds", "covered"}
    seconds = answer["window"]["seconds"]
    assert answer["series"] == [{
        "name": name, "tags": {"job": "a"}, "count": 2, "sum": 4, "mean": 2, "variance": 1,
        "stddev": 1, "sample_variance": 2, "sample_stddev": 2 ** 0.5, "m2": 2, "min": 1, "max": 3,
        "last": 3, "rate": 4 / seconds, "count_rate": 2 / seconds, "last_sum": 3, "distinct": None,
        "quantiles": {"0.5": 1, "0.9": 3, "0.99": 3}, "quantiles_covered": 1,
        "quantiles_error": 0.00069}]


def test_query_table(cluster, name):
    cluster[0].push(name, [1.7e12 + 1, 1.7e12 + 2], "-t", "k=v")
    text = cluster[1].welford("query", name, "--fresh").stdout
    assert "from 3 of 3 nodes" in text and "divide by the count" in text
    header, row = text.splitlines()[-2:]
    assert len(header) == len(row)
    assert dict(zip(header.split(), row.split())) == {
        "SERIES": name + "{k=v}", "COUNT": "2", "MEAN": "1700000000001.5", "STDDEV": "0.5",
        "VARIANCE": "0.25", "MIN": "1700000000001", "MAX": "1700000000002", "LAST": "1700000000002",
        "P50": "1700000000001", "P99": "1700000000002"}


def test_nothing_matches(cluster, name):
    done = cluster[0].welford("query", name, "--json", status=1)
    assert json.loads(done.stdout)["series"] == [] and "no series matches" in done.stderr


def test_a_series_pasted_from_the_table_is_told_of_tags(cluster, name):
    assert "-t KEY=PATTERN" in cluster[0].welford("query", name + "{k=v}", status=1).stderr


def test_a_long_answer_and_a_reader_that_leaves(cluster, name):
    cluster[0].welford("push", input="".join(f"{name} {i} i={i:05}\n" for i in range(30000)))
    assert [each["mean"] for each in cluster[1].query(name)["series"]] == list(range(30000))
    assert cluster[1].welford("query", name).stdout.count(name) == 30000
    for form in [], ["--json"]:
        read_end, write_end = os.pipe()
        os.close(read_end)
        done = subprocess.run([WELFORD, "query", name, "-s", cluster[1].address, *form],
                              stdout=write_end, stderr=subprocess.PIPE, env=environment())
        os.close(write_end)
        assert (done.returncode, done.stderr) == (0, b"")


@pytest.mark.parametrize("args, status", [(["status"], 1), (["status", "--json"], 1),
                                          (["push", "full", "1", "--json"], 4)])
def test_a_write_error_is_an_error(cluster, args, status):
    with open("/dev/full", "w") as full:
        done = subprocess.run([WELFORD, *args, "-s", cluster[0].address], stdout=full,
                              stderr=subprocess.PIPE, env=environment())
    assert done.returncode == status and b"No space left" in done.stderr


def test_status(start):
    cluster = start(4)
    cluster[3].push("x", range(1000))
    status = cluster[3].status()
    assert status["simd_samples"] + status["scalar_samples"] == 1000 and status["refused"] == {}
    text = cluster[3].welford("status").stdout
    assert "memory only" in text and f"Fold:     {status['fold']}\n" in text
    assert f"{status['simd_samples']} on the SIMD path" in text

    def depth(node):
        return 0 if node["parent"] is None else 1 + depth(status["tree"][node["parent"]])

    rows = text.split("\n\n")[1].splitlines()[1:]
    names = [row.lstrip("├└│─ ").split()[0] for row in rows]
    assert {name: row.index(name) for name, row in zip(names, rows)} == {
        node["name"]: 3 * depth(node) for node in status["tree"]}
    assert "(this node)" in rows[names.index(status["node"])]


def test_status_waits_for_the_job(start):
    cluster = start(2, wait=False)
    done = cluster[1].welford("status", "--wait", "60s", "--json")
    assert json.loads(done.stdout)["nodes"]["reporting"] == 2


def test_a_stopped_rank(start):
    cluster = start(2)
    with cluster[1].stopped():
        wait_until(lambda: "STALE" in cluster[0].welford("status").stdout, "a stale status")
        cluster[0].welford("query", "--fresh", "--timeout", "300ms", status=3)
        cluster[1].welford("push", "x", 1, "--timeout", "200ms", status=3)


def test_forget_refuses_a_node_that_is_not_absent(cluster):
    for node in "nobody", cluster[1].status()["node"]:
        assert node in cluster[0].welford("forget", node, status=1).stderr
