"""Debian's Prometheus and promtool against a real cluster, with the files of deploy/prometheus."""

import itertools
import re
import time

import pytest

from harness import run, wait_until
from scraping import DEPLOY, scraping
from web import get, push
from wire import Client

STATISTICS = ("count sum mean variance stddev min max last last_sum quantiles_covered "
              "quantiles_error").split()
RATES = ["rate", "count_rate"]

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
        elif label not in ("__name__", "name", "job", "instance", "quantile"):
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
    with scraping(cluster, tmp_path_factory.mktemp("prometheus")) as prometheus:
        yield prometheus


def test_prometheus_holds_the_commands_values(cluster, promql):
    expected = cluster[3].query("--window", "1h")["series"]
    assert len(expected) == len(AWKWARD) + 4
    for statistic in STATISTICS:
        scraped = [(labels["name"], sorted(tags_of(labels).items()), value)
                   for labels, value in promql(f"welford_{statistic}")]
        assert sorted(scraped) == sorted(
            (series["name"], sorted(series["tags"].items()), series[statistic])
            for series in expected)
    assert sorted((labels["name"], sorted(tags_of(labels).items()), labels["quantile"], value)
                  for labels, value in promql("welford_quantile")) == sorted(
        (series["name"], sorted(series["tags"].items()), *quantile)
        for series in expected for quantile in series["quantiles"].items())
    assert all(len(promql(f"welford_{rate}")) == len(expected) for rate in RATES)


def test_the_rules_find_the_odd_node_and_the_missing_one(promql):
    def alerts():
        return {(labels["alertname"], labels["node"]) for labels, _ in promql('ALERTS{node!=""}')}

    expected = {("WelfordOddNodeOut", "ash-2"), ("WelfordNodeMissing", "cedar")}
    wait_until(lambda: alerts() == expected, f"the alerts {expected} and no other")


def test_every_scraped_family_is_recorded(promql):
    names = promql.get("label/__name__/values", {"match[]": '{job=~"welford-.*"}'})
    scraped = {name.removeprefix("scraped_") for name in names if name.startswith("scraped_")}
    assert scraped == {name for name in names if name.startswith("welford_")}


def test_promtool_passes_the_shipped_files():
    run("promtool", "check", "config", "prometheus.yml", cwd=DEPLOY)
    run("promtool", "test", "rules", "alerts_test.yml", "series_test.yml", cwd=DEPLOY)


@pytest.mark.parametrize("alert", re.findall(r"alert: (\w+)", (DEPLOY / "alerts.yml").read_text()))
def test_promtool_sees_each_alert_quiet_and_firing_after_a_failed_scrape(alert):
    cases = (DEPLOY / "alerts_test.yml").read_text().split("- name:")
    assert any(f"alertname: {alert}, exp_alerts: []" in case for case in cases)
    assert any(re.search(rf"alertname: {alert}\n +exp_alerts:.*\n +- ", case)
               and re.search(r'values: ".*stale|up{.*values: "1\S* 0 1', case) for case in cases)


def test_promtool_sees_each_recording_rule():
    """Those of alerts.yml are tested through the alerts that read them."""
    alerts = (DEPLOY / "alerts.yml").read_text()
    for rules, users in [(alerts, alerts[alerts.index("- alert:"):]),
                         ((DEPLOY / "recording/series.yml").read_text(),
                          (DEPLOY / "series_test.yml").read_text())]:
        recorded = set(re.findall(r"record: (\S+)", rules))
        assert recorded and recorded <= set(re.findall(r"(?<!\w)welford[\w:]+", users))


def test_labels_are_as_documented(cluster):
    found = samples(cluster[2], "/metrics/global")
    assert len(found) == 5 + (len(STATISTICS + RATES) + 3) * (len(AWKWARD) + 4)
    for label in ('a_b="true"', 'tag_job="true"', 'tag_a_2Eb="true"', 'tag_a_42="true"',
                  'tag_9="true"', 'tag_tag__job="true"', 'tag_a_empty="true"'):
        assert found[f'welford_count{{name="keys",{label}}}'] == 3


def test_filters_groups_and_chosen_statistics(cluster):
    found = samples(cluster[2], "/metrics/global", pattern="step.*", tag="node=ash-*", merge=1,
                    stat="max,count", fresh=1)
    assert found.pop("welford_answer_window_seconds") > 0
    assert 0 < found.pop("welford_answer_epoch") <= cluster[2].status()["epoch"]
    assert found.pop("welford_answer_timestamp_seconds") == pytest.approx(time.time(), abs=60)
    assert 0 < found.pop("welford_answer_covered_ratio") <= 1
    assert found == {"welford_answer_stale": 0, 'welford_count{name="step.seconds"}': 9,
                     'welford_max{name="step.seconds"}': 9}
    assert "tag to group by" in get(cluster[2], "/metrics/global", compare=1).message


def test_each_type_of_series_has_only_its_own_figures(start):
    cluster = start(3, "--node", "ash", "--tag-by-node", "*", http=True)
    for node, size in zip(cluster, [10, 20, 70]):
        push(node, f"queue:{size}|g\nerrors:{size}|c\nms:{size}|ms\nusers:a|s\nusers:{size}|s")

    def scrape(**parameters):
        found = samples(cluster[0], "/metrics/global", fresh=1, **parameters)
        seconds = found["welford_answer_window_seconds"]
        return seconds, {re.sub(r'welford_|name=|,metric_type="\w+"', "", key): value
                         for key, value in found.items() if "_answer_" not in key}

    seconds, found = scrape(merge=1)
    assert found['rate{"errors"}'] == 100 / seconds and found['count_rate{"errors"}'] == 3 / seconds
    assert found['last_sum{"queue"}'] == 100
    assert {key: value for key, value in found.items() if re.match("quant|dist", key)} == {
        'distinct{"users"}': 4, 'quantiles_covered{"ms"}': 1, 'quantiles_error{"ms"}': 0.00069,
        'quantile{"ms",quantile="0.5"}': 20,
        'quantile{"ms",quantile="0.9"}': 70, 'quantile{"ms",quantile="0.99"}': 70}
    for parameters in {"stat": "p25,sum"}, {"stat": "sum", "quantile": "0.25"}:
        assert scrape(pattern="ms", merge=1, **parameters)[1] == {
            'sum{"ms"}': 100, 'quantile{"ms",quantile="0.25"}': 10,
            'quantiles_covered{"ms"}': 1, 'quantiles_error{"ms"}': 0.00069}
    assert scrape(merge=1, stat="distinct")[1] == {'distinct{"users"}': 4}

    seconds, found = scrape(pattern="errors", by="node", compare=1, stat="value")
    assert found['value{"errors",node="ash-2"}'] == 70 / seconds
    for pattern, compare, expected in ("ms", "p99", [10, 20, 70]), ("users", 1, [2, 2, 2]):
        _, found = scrape(pattern=pattern, by="node", compare=compare, stat="value")
        assert sorted(found.values()) == expected


def test_a_nodes_own_health(start):
    node = start(None, "--node", "ash", http=True)[0]
    push(node, "x:1|c\nx:2|c\nnonsense")
    with Client(node) as client:
        client.batch(summaries=[{"id": client.define("bare"), "count": 2, "mean": 1}])
        client.flush()
    found = samples(node, "/metrics")
    expected = {"samples_total": 2, "summaries_total": 1, 'node_up{node="ash"}': 1, "stale": 0,
                "job_restarts_total": 0,
                'refused_total{reason="malformed_line"}': 1, 'refused_total{reason="bad_key"}': 0}
    assert {key: found["welford_" + key] for key in expected} == expected
    assert "welford_certificate_end_timestamp_seconds" not in found
    bare = samples(node, "/metrics/global", pattern="bare", fresh=1)
    assert 'welford_mean{name="bare"}' in bare and 'welford_min{name="bare"}' not in bare
