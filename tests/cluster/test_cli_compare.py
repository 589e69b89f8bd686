"""`welford compare` on quantiles, counters, sets and gauges."""

import json
import random
import re

import pytest

from harness import wait_until
from test_cli_coverage import WHOLE, scripted


@pytest.fixture(scope="module", name="cluster")
def cluster_with_statsd(start_shared):
    return start_shared(3, statsd=True)


def send(node, name, lines):
    """Sends StatsD lines, and waits until the cluster has them."""
    node.statsd("".join(f"{line}\n" for line in lines) + f"{name}.sent:1|c|#via:{node.rank}\n")
    wait_until(lambda: node.query(f"{name}.sent", "-t", f"via={node.rank}")["series"], "the lines")


def compare(node, name, *args, by="host", **options):
    return node.welford("compare", "--fresh", name, "--by", by, *args, **options)


def answer_of(node, name, *args, **options):
    return json.loads(compare(node, name, "--json", *args, **options).stdout)


def verdict(node, name, *args, **options):
    return compare(node, name, *args, **options).stdout.splitlines()[-1]


def test_a_slow_host_shows_in_p50_and_a_long_tail_in_p99(cluster, name):
    rng = random.Random(1)

    def step(host):
        usual = rng.gauss(1, 0.02) * (200 if rng.random() < 0.002 else 1)
        return {3: 1.08 * usual, 7: usual * (3 if rng.random() < 0.05 else 1)}.get(host, usual)

    lines = [f"{name} {step(host)} host=h{host}\n" for host in range(32) for _ in range(1000)]
    for node in cluster:
        node.welford("push", input="".join(lines[node.rank::len(cluster)]))

    assert verdict(cluster[0], name) == "None of the 32 groups stands out."
    text = compare(cluster[0], name, "--stat", "p50").stdout
    assert text.endswith("1 of 32 groups stands out in p50: h3 (high).\n")
    assert re.search(r"GROUP +COUNT +P50 +VS MEDIAN", text) and "ANOVA" not in text
    assert re.search(r"(?m)^h3 +1,?000 +1\.0[78]\d* +\+[78]\.\d% .*ODD", text)
    assert "The median of the groups' p50 is " in text

    for node in cluster:
        answer = answer_of(node, name, "--stat", "p99", "--window", "1h")
        first = answer["series"][0]
        assert answer["comparison"]["stat"] == "p99"
        assert first["tags"] == {"host": "h7"} and first["odd"]
        assert all(group["value"] == group["quantiles"]["0.99"] for group in answer["series"])


@pytest.mark.parametrize("own, others", [(["1"] * 5000, ["1"] * 5), (["5000"], ["5"])],
                         ids=["one by one", "added up"])
def test_a_counter_is_compared_by_its_rate(cluster, name, own, others):
    send(cluster[0], name, [f"{name}:{value}|c|#host:h{host}"
                            for host in range(8) for value in (own if host == 2 else others)])
    assert verdict(cluster[1], name) == "1 of 8 groups stands out in rate: h2 (high)."
    answer = answer_of(cluster[1], name)
    assert all(group["value"] == group["rate"] for group in answer["series"])
    assert answer_of(cluster[1], name, "--stat", "sum")["series"][0]["value"] == 5000
    assert re.search("GROUP +SUM +COUNT ", compare(cluster[1], name, "--stat", "count").stdout)
    assert answer_of(cluster[1], name, "--stat", "mean")["comparison"]["stat"] == "mean"


def test_nodes_with_no_errors_count_as_0(start):
    cluster = start(4, "--tag-by-node", "errors", "--tag-by-node", "requests", statsd=True)
    send(cluster[2], "errors", ["errors:1|c"] * 5000)
    answer = answer_of(cluster[0], "errors", by="node")
    assert [(group["sum"], group["odd"], group["mean"]) for group in answer["series"]] == [
        (5000, True, 1)] + [(0, False, None)] * 3
    assert re.search(r"(?m)^\S+ +0 +0 ", compare(cluster[0], "errors", by="node").stdout)

    for node in list(cluster)[1:]:
        send(node, "requests", ["requests:1|c"] * 5000)
    assert compare(cluster[0], "requests", by="node").stdout.endswith(
        "Beyond that, none of the 4 groups stands out in rate.\n")


def test_a_host_that_has_stopped_counts_as_0_in_any_total(start):
    node = start(None, "--history", "20x100ms", statsd=True)[0]

    def send_from(hosts):
        node.statsd("".join(f"t:1|ms|#host:{host}\nu:{i}|s|#host:{host}\n"
                            for host in hosts for i in range(1000)))

    def idle_hosts(name, stat):
        send_from("abc")
        groups = answer_of(node, name, "--window", "1s", "--stat", stat, status=None)["series"]
        return [group["tags"]["host"] for group in groups if group["value"] == 0]

    send_from("abcd")
    wait_until(lambda: idle_hosts("t", "count") == ["d"], "a timing's 0")
    wait_until(lambda: idle_hosts("u", "distinct") == ["d"], "a set's 0")


def test_sets_and_gauges(cluster, name):
    send(cluster[0], name,
         [f"{name}.users:u{user}|s|#host:h{host}"
          for host in range(6) for user in range(3000 if host == 4 else 20 + host)]
         + [f"{name}.queue:{900 if host == 1 else 10 + queue}|g|#host:h{host},queue:{queue}"
            for host in range(6) for queue in range(2)])
    assert verdict(cluster[1], f"{name}.users") == (
        "1 of 6 groups stands out in distinct: h4 (high).")
    first = answer_of(cluster[1], f"{name}.queue", "--stat", "last_sum")["series"][0]
    assert (first["tags"]["host"], first["value"], first["odd"]) == ("h1", 1800, True)
    refusal = compare(cluster[1], f"{name}.queue", "--stat", "p50", status=1).stderr
    assert "has no p50" in refusal and "--quantiles" in refusal


def test_a_statistic_that_cannot_be_compared(cluster, name):
    assert "--stat: \"p101\" is not one of" in compare(
        cluster[0], name, "--stat", "p101", status=2).stderr
    assert "stddev cannot be compared" in compare(
        cluster[0], name, "--stat", "stddev", status=1).stderr


def test_a_node_of_0_1_0_compares_only_means():
    groups = [{"name": b"x", "tags": [{"key": b"host", "value": b"a"}], "count": 2, "mean": 7.5}]
    reply = {"answer": {"coverage": WHOLE, "series": groups,
                        "comparison": {"groups": 1, "too_few": True, "median": 7.5}}}
    with scripted([reply]) as ask:
        for form in [], ["--json"]:
            refused = ask("compare", "x", "--by", "host", "--stat", "p99", *form, status=1)
            assert "compares only means" in refused.stderr and "7.5" not in refused.stdout
        for stat in [], ["--stat", "mean"]:
            assert re.search(r"(?m)^a +2 +7\.5 ", ask("compare", "x", "--by", "host", *stat).stdout)
