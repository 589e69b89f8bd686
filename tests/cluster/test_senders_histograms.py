"""What answers make of histograms that have no sum of squares, and may have wide buckets."""

import csv
import json
import math
import random
import subprocess

import pytest

from archived import days_ago, now_ms, wait_filed
from harness import WELFORD, environment
from package import run_script
from senders_histograms import CUMULATIVE, point, send
from web import get

SPREAD = "variance", "stddev", "sample_variance", "sample_stddev", "m2"
HOSTS = [f"n{number}" for number in range(8)]


@pytest.fixture(scope="module")
def cluster(start_shared):
    return start_shared(2, "--history", "60x1s", http=True)


def test_every_form_of_an_answer_lacks_the_variance(cluster, name, tmp_path):
    send(cluster[0], name, [point([1.5, 3, 3, 7], scale=0)])
    node = cluster[1]
    found = node.series(name, "--window", "1m", "--timeline")
    assert [found[key] for key in ("count", "sum", "mean", "quantiles_error")] == \
        [4, 14.5, 3.625, 0.42]
    assert {found[key] for key in (*SPREAD, "min", "max", "last")} == {None}
    (served,) = get(node, "/v1/query", pattern=name, window="1m", timeline=1).json["series"]
    assert [(one["stddev"], one["min"], one["quantiles_error"]) for one in served["buckets"]] == \
        [(None, None, 0.42)]

    (row,) = csv.DictReader(node.welford("query", name, "--csv").stdout.splitlines())
    assert {row[key] for key in SPREAD} == {""} and row["quantiles_error"] == "0.42"

    text = get(node, "/metrics/global", pattern=name).body.decode()
    assert {line.partition("{")[0] for line in text.splitlines() if name in line} == {
        f"welford_{family}" for family in
        "count sum mean rate count_rate quantile quantiles_covered quantiles_error".split()}

    table = node.welford("query", name, "--histogram").stdout
    rows = [line.split() for line in table.splitlines()]
    assert "4 3.625 - - - - - 2.828 5.657".split() in [row[1:] for row in rows]
    assert [row[:3] for row in rows if "█" in "".join(row)] == \
        [["1", "2", "1"], ["2", "4", "2"], ["4", "8", "1"]]
    assert "off by up to 42%" in table and "has no variance" in table

    with subprocess.Popen([WELFORD, "wait", name, "--until", "stddev < 9", "--timeout", "1m"],
                          env=environment({"WELFORD_SERVER": node.address}),
                          stderr=subprocess.PIPE, text=True) as waiting:
        warning = waiting.stderr.readline()
        waiting.kill()
    assert "has no sum of squares; still waiting" in warning

    assert run_script(f"""
import welford
(series,) = welford.query({name!r}, window=60, timeline=True)
for part in series, series.buckets[0]:
    print(part.m2, part.variance, part.stddev, part.min, part.quantiles_error)
""", node, tmp_path).stdout == "None None None None 0.42\n" * 2


def test_a_merged_sketch_is_as_coarse_as_its_coarsest_sender(cluster, name):
    chance = random.Random(19)
    values = {scale: [chance.lognormvariate(0, 2) for _ in range(500)] for scale in (6, 2)}
    for node, (scale, some) in zip(cluster, values.items()):
        send(node, name, [point(some, scale, extremes=True, scale_tag=str(scale))])
    assert "off by" not in cluster[0].welford("query", name, "--fresh", "-t", "scale_tag=6").stdout
    for options, some, error in (["-t", "scale_tag=6"], values[6], 0.0058), \
            (["--merge"], values[6] + values[2], 0.091):
        found = cluster[0].series(name, *options)
        assert (found["quantiles_error"], found["min"], found["max"]) == \
            (error, min(some), max(some))
        for quantile, value in found["quantiles"].items():
            exact = sorted(some)[math.ceil(float(quantile) * len(some)) - 1]
            assert abs(value - exact) <= error * exact


def test_a_span_has_only_the_extremes_that_were_set_in_it(cluster, name):
    began_ms = now_ms()
    for step, values in enumerate([[1, 9], [1, 9, 1.1, 20]]):
        send(cluster[0], name, [point(values, 0, True, began_ms + step) |
                                {"startTimeUnixNano": str(days_ago(9) * 10**6)}], CUMULATIVE)
    found = cluster[1].series(name, "--quantile", "0,1", "--histogram")
    assert (found["count"], found["min"], found["max"]) == (2, None, 20)
    assert found["quantiles"] == {"0": 1.414, "1": 20}
    assert [(one["from"], one["to"]) for one in found["histogram"]] == [(1, 2), (16, 20)]


def odd_groups(node, name, *options):
    answer = json.loads(node.welford("compare", name, "--by", "host", "--fresh", "--json",
                                     *options).stdout)
    assert answer["anova"]["within_ss"] is answer["anova"]["f"] is None
    assert answer["comparison"]["groups"] == len(HOSTS)
    return [group["tags"]["host"] for group in answer["series"] if group["odd"]]


def steps(chance, host):
    """n3 is slow."""
    return [chance.gauss(1.3 if host == "n3" else 1, 0.05) for _ in range(200)]


def test_compare_goes_by_the_sketch_with_or_without_showing_it(cluster, name):
    chance = random.Random(1)
    send(cluster[0], name, [point(steps(chance, host), 4, host=host) for host in HOSTS])
    assert odd_groups(cluster[1], name) == odd_groups(cluster[1], name, "--stat", "p50") == ["n3"]
    table = cluster[1].welford("compare", name, "--by", "host").stdout
    assert "No stddev or ANOVA" in table and table.endswith("stands out: n3 (high).\n")
    assert "off by up to 2.3%" in \
        cluster[1].welford("compare", name, "--by", "host", "--stat", "p50").stdout
    assert "histograms without it" in \
        cluster[1].welford("compare", name, "--by", "host", "--stat", "max", status=1).stderr


def test_compare_tells_a_slow_host_from_a_stall_by_the_buckets_of_time(start, name):
    node = start(None, "--history", "60x1h", http=True)[0]
    chance = random.Random(2)
    for hours in range(1, 9):
        send(node, name, [point(steps(chance, host) + [5000] * (host == "n5" and hours == 2),
                                unix_ms=now_ms() - hours * 3_600_000, host=host) for host in HOSTS])
        if hours == 2:
            assert odd_groups(node, name) == []
    assert odd_groups(node, name) == odd_groups(node, name, "--window", "20h") == ["n3"]


def test_the_journal_the_checkpoint_the_archive_and_a_backup_keep_them(site, tmp_path):
    def state(node):
        moving = dict.fromkeys(["rate", "count_rate"])
        return [series | moving for options in ([], ["--from", "9d ago", "--to", "1d ago"])
                for series in node.query("--histogram", *options)["series"]]

    cluster = site.start("ash", http=True)
    send(cluster[0], "old", [point([0.1, 3, 70], 1, True, days_ago(3)),
                             point([5, 6], unix_ms=days_ago(2), k="bare")])
    wait_filed(cluster[0], site.state / "ash")
    before = state(cluster[0])
    assert [(one["m2"], one["max"], one["quantiles_error"]) for one in before] == \
        [(None, 70, 0.19), (None, None, None)] * 2
    cluster[0].welford("backup", tmp_path / "backup")
    cluster.kill()

    cluster = site.start("ash", http=True, interval="1h")
    send(cluster[0], "young", [point([2, 4], 3)])
    cluster.kill()
    cluster = site.start("ash")
    young = cluster[0].series("young")
    assert (young["sum"], young["m2"], young["min"], young["quantiles_error"]) == \
        (6, None, None, 0.045)
    assert [one for one in state(cluster[0]) if one["name"] == "old"] == before
    cluster.kill()
    assert state(site.start("elm", "--restore", tmp_path / "backup")[0]) == before
