"""Debian's Prometheus and promtool against a real cluster, with the files of deploy/prometheus."""

import itertools
import json
import re
import shutil
import subprocess
import urllib.request
from contextlib import suppress
from urllib.parse import urlencode

import pytest

from harness import ROOT, run, wait_until
from web import get, push
from wire import Client

DEPLOY = ROOT / "deploy" / "prometheus"
STATISTICS = "count sum mean variance stddev min max last".split()

NAMES = ["a.b", "a-b", "a_b", "a b", "9lives", "温度", "é", 'say "hi"', "back\\slash\\n", "x{y=1}",
         "# HELP", "welford_mean", "<b>", "n" * 512]
KEYS = ["a.b", "a-b", "a_b", "a_2Eb", "aB", "AB", "9", "_", "__name__", "name", "job", "instance",
        "le", "quantile", "tag_job", "exported_job", "tag_a_empty", "a_empty", "a", "温度", '"']
AWKWARD = [*((name, {}) for name in NAMES),
           *(("keys", {key: value}) for key in KEYS for value in ("", "true", '"\\')),
           ("keys", {}), ("keys", dict.fromkeys(KEYS, "all"))]


def tags_of(labels):
    """The mapping of docs/prometheus.md, undone."""
    def unescape(match):
        return b"_" if match[1] == b"_" else bytes.fromhex(match[1].decode())

    tags = {}
    for label, value in labels.items():
        if label.startswith("tag_"):
            key, empty = re.fullmatch(r"tag_((?:[^_]|__|_[0-9A-F]{2})+)(_empty)?", label).groups()
            label = re.sub(rb"_(_|..)", unescape, key.encode()).decode()
            tags[label] = "" if empty else value
        elif label not in ("__name__", "name", "job", "instance"):
            tags[label] = value
    return tags


def samples(node, path, **parameters):
    text = get(node, path, **parameters).body.decode()
    run("promtool", "check", "metrics", input=text)
    lines = [line.rpartition(" ") for line in text.splitlines() if not line.startswith("#")]
    families = [name for name, _ in itertools.groupby(s.partition("{")[0] for s, _, _ in lines)]
    assert len(families) == len(set(families)), "a family's lines must stand together"
    assert len({series for series, _, _ in lines}) == len(lines)
    return {series: float(value) for series, _, value in lines}


@pytest.fixture(scope="module")
def cluster(start_shared, tmp_path_factory):
    hostfile = tmp_path_factory.mktemp("prometheus") / "hosts"
    hostfile.write_text("ash\ncedar\n")
    cluster = start_shared(4, "--node", "ash", "--hostfile", hostfile, "--tag-by-node", "step.*",
                           http=True)
    with Client(cluster[1]) as client:
        for i, (name, tags) in enumerate(AWKWARD):
            client.push(name, [i / 7, 1e9 + i, -1e-300], tags)
    for node, seconds in zip(cluster, [1.0, 1.1, 9.0, 1.2]):
        node.push("step.seconds", [seconds] * 3)
    for node in cluster:
        node.query("step.seconds")
    return cluster


@pytest.fixture(scope="module")
def promql(cluster, tmp_path_factory):
    """Asks a Prometheus that runs the shipped files, at the cluster's ports and a quicker pace."""
    folder = tmp_path_factory.mktemp("prometheus")
    config = (DEPLOY / "prometheus.yml").read_text().replace("15s", "1s").replace("[1m]", "[1h]")
    (folder / "prometheus.yml").write_text(
        re.sub(r":782(\d)", lambda match: f":{cluster[int(match[1])].http_port}", config))
    shutil.copy(DEPLOY / "alerts.yml", folder)
    address = f"127.0.0.1:{cluster.port + 300}"

    def ask(query):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with suppress(OSError):  # it is still starting
            with opener.open(f"http://{address}/api/v1/query?{urlencode({'query': query})}") as got:
                return [(r["metric"], float(r["value"][1]))
                        for r in json.load(got)["data"]["result"]]

    with subprocess.Popen(["setpriv", "--pdeathsig", "KILL", "prometheus", "--log.level=warn",
                           "--config.file=prometheus.yml", "--storage.tsdb.path=data",
                           f"--web.listen-address={address}"], cwd=folder) as process:
        try:
            wait_until(lambda: ask("sum(up) == 6"), "every target to be scraped")
            yield ask
        finally:
            process.kill()


def test_prometheus_holds_the_commands_values(cluster, promql):
    expected = cluster[3].query("--window", "1h")["series"]
    assert len(expected) == len(AWKWARD) + 4
    for statistic in STATISTICS:
        scraped = [(labels["name"], sorted(tags_of(labels).items()), value)
                   for labels, value in promql(f"welford_{statistic}")]
        assert sorted(scraped) == sorted(
            (series["name"], sorted(series["tags"].items()), series[statistic])
            for series in expected)


def test_the_rules_find_the_odd_node_and_the_missing_one(promql):
    def alerts():
        return {(labels["alertname"], labels["node"]) for labels, _ in promql('ALERTS{node!=""}')}

    wait_until(lambda: len(alerts()) >= 2)
    assert alerts() == {("WelfordOddNodeOut", "ash-2"), ("WelfordNodeMissing", "cedar")}
    for metric in set(re.findall(r"welford_\w+", (DEPLOY / "alerts.yml").read_text())):
        assert promql(metric), f"no node gives {metric}"


def test_promtool_passes_the_shipped_files():
    run("promtool", "check", "config", "prometheus.yml", cwd=DEPLOY)
    run("promtool", "test", "rules", "alerts_test.yml", cwd=DEPLOY)


def test_labels_are_as_documented(cluster):
    found = samples(cluster[2], "/metrics/global")
    assert len(found) == 3 + len(STATISTICS) * (len(AWKWARD) + 4)
    for label in ('a_b="true"', 'tag_job="true"', 'tag_a_2Eb="true"', 'tag_a_42="true"',
                  'tag_9="true"', 'tag_tag__job="true"', 'tag_a_empty="true"'):
        assert found[f'welford_count{{name="keys",{label}}}'] == 3


def test_filters_groups_and_chosen_statistics(cluster):
    found = samples(cluster[2], "/metrics/global", pattern="step.*", tag="node=ash-*", merge=1,
                    stat="max,count", fresh=1)
    assert found.pop("welford_answer_window_seconds") > 0
    assert 0 < found.pop("welford_answer_covered_ratio") <= 1
    assert found == {"welford_answer_stale": 0, 'welford_count{name="step.seconds"}': 9,
                     'welford_max{name="step.seconds"}': 9}
    assert "tag to group by" in get(cluster[2], "/metrics/global", compare=1).message


def test_a_nodes_own_health(start):
    node = start(None, "--node", "ash", http=True)[0]
    push(node, "x:1|c\nx:2|c\nnonsense")
    with Client(node) as client:
        client.batch(summaries=[{"id": client.define("bare"), "count": 2, "mean": 1}])
        client.flush()
    found = samples(node, "/metrics")
    expected = {"samples_total": 2, "summaries_total": 1, 'node_up{node="ash"}': 1, "stale": 0,
                'refused_total{reason="malformed_line"}': 1, 'refused_total{reason="bad_key"}': 0}
    assert {key: found["welford_" + key] for key in expected} == expected
    bare = samples(node, "/metrics/global", pattern="bare", fresh=1)
    assert 'welford_mean{name="bare"}' in bare and 'welford_min{name="bare"}' not in bare
