"""The dashboard's queries, asked of a real Prometheus while a cluster with TLS loses a node."""

import itertools
import json
import re
import statistics
from contextlib import suppress
from string import Template

import pytest

from harness import ROOT, wait_until
from lasting import Hosts, Lasting
from scraping import quicken, scraping
from secure import Secrets

DASHBOARD = json.loads((ROOT / "deploy/grafana/welford.json").read_text())
SECONDS = {"ash": [1, 1.5], "birch": [1.25] * 3, "cedar": [8, 9, 10, 11], "dogwood": [1.125]}


def fill(query, variables):
    return quicken(Template(query).substitute(variables, __rate_interval="1m"))


def choose_variables(promql):
    """Gives each variable the last of its choices, as a user might."""
    chosen = {}
    for variable in DASHBOARD["templating"]["list"]:
        if variable["type"] == "query":
            selector, label = re.fullmatch(r"label_values\((.*), (\w+)\)",
                                           fill(variable["query"], chosen)).groups()
            chosen[variable["name"]] = max(promql.get(f"label/{label}/values",
                                                      {"match[]": selector}))
    return chosen


def read_panels(promql):
    """The values of each panel by their legends. A query with no data gives None."""
    variables = choose_variables(promql)
    panels = {}
    for panel in DASHBOARD["panels"]:
        for target in panel.get("targets", []):
            shown = panels.setdefault(panel["title"], {})
            found = promql(fill(target["expr"], variables))
            for labels, value in found or [({}, None)]:
                legend = " ".join(re.sub(r"{{(\w+)}}", lambda name: labels.get(name[1], ""),
                                         target.get("legendFormat", "")).split())
                assert legend not in shown, f"{panel['title']} shows {legend!r} twice"
                shown[legend] = value
    return panels


def wait_shown(promql, pushed, meanwhile, expected):
    """Waits until every query has data, and the panels show these samples and values."""
    values = list(itertools.chain(*pushed.values()))
    expected = {
        "Samples": {"count": len(values)},
        "Mean and range": {"mean": statistics.mean(values), "min": min(values), "max": max(values)},
        "Standard deviation": {"stddev": statistics.pstdev(values)},
        "Mean by host": {node: statistics.mean(own) for node, own in pushed.items()}, **expected}
    assert expected.keys() <= {panel["title"] for panel in DASHBOARD["panels"]}
    wrong = {}

    def is_shown():
        meanwhile()
        wrong.clear()
        wrong.update((title, shown) for title, shown in read_panels(promql).items()
                     if None in shown.values()
                     or shown != pytest.approx(expected.get(title, shown), rel=1e-12))
        return not wrong

    wait_until(is_shown, wrong)


def has_started(node):
    """Stands in for `serves`, whose Hello a node with TLS would refuse."""
    with suppress(OSError, ValueError):
        return node.view()


def test_every_panel_has_data_and_counts_once_through_the_loss_of_a_node(tmp_path, monkeypatch):
    monkeypatch.setattr(Lasting, "serves", has_started)
    secrets = Secrets(tmp_path)
    edits = {"    # scheme": "    scheme", "    # tls_config": "    tls_config",
             "    # authorization": "    authorization", "/etc/welford/ca.pem": str(secrets.ca),
             "/etc/prometheus/welford.token": str(secrets.file("read"))}
    pushed = {node: [] for node in SECONDS}
    ticks = itertools.count()

    def push(node):
        node.push("step.seconds", SECONDS[node.name], *secrets.options("push"))
        pushed[node.name] += SECONDS[node.name]

    def tick():
        """Keeps one series changing, so that the nodes' copies of it differ."""
        dogwood.push("a.tick", [next(ticks)], *secrets.options("push"))

    with Hosts(" ".join(SECONDS), *secrets.tls, *secrets.tokens, "--sample-host", "1h",
               "--tag-by-node", "step.*") as hosts:
        *sources, dogwood = hosts.nodes
        hosts.form(hosts.nodes)
        for node in hosts.nodes:
            push(node)
        with scraping(hosts.nodes, tmp_path, edits) as promql:
            assert choose_variables(promql) == {
                "job": "welford", "series_job": "welford-global", "name": "step.seconds"}
            wait_shown(promql, pushed, tick, {
                "Nodes in the job": {"": 4}, "Absent nodes": {"": 0}, "Warnings": {"": 0},
                "Nodes in trouble": {"none": 0}, "Restarts": {"of the job": 0, "of nodes": 0}})

            source = wait_until(lambda: promql('welford:source{job="welford-global"}'))[0][0]
            lost, = (node for node in sources if source["instance"].endswith(f":{node.http_port}"))
            lost.end()
            hosts.form([node for node in hosts.nodes if node is not lost])
            push(dogwood)
            wait_shown(promql, pushed, tick, {
                "Nodes in the job": {"": 3}, "Absent nodes": {"": 1}, "Warnings": {"": 1},
                "Restarts": {"of the job": 1, "of nodes": 0}})

            lost.start()  # it is in no job, and has an old state
            push(dogwood)
            wait_until(lambda: promql("count(scraped_welford_answer_stale offset 2s) == 6"))
            wait_shown(promql, pushed, tick, {
                "Nodes in the job": {"": 3}, "Stale nodes": {"": 1},
                "Nodes in trouble": {f"{lost.name} absent": 1},
                "Restarts": {"of the job": 1, "of nodes": 1}})

            for metric in set(re.findall(r"welford[_:][\w:]+",
                                         (ROOT / "deploy/prometheus/alerts.yml").read_text())):
                assert promql.history(metric), f"nothing gives {metric}"
            (means,), (sums,), (counts,) = (promql.history(f'welford_{family}{{name="a.tick"}}')
                                            for family in ("mean", "sum", "count"))
    assert len(set(counts.values())) > 3 and list(counts.values()) == sorted(counts.values())
    for time, mean in means.items():
        assert mean == pytest.approx(sums[time] / counts[time], rel=1e-12)


def test_panels_use_the_chosen_data_source_and_do_not_overlap():
    cells = [(x, y) for box in (panel["gridPos"] for panel in DASHBOARD["panels"])
             for x in range(box["x"], box["x"] + box["w"])
             for y in range(box["y"], box["y"] + box["h"])]
    assert len(cells) == len(set(cells)) and max(cells)[0] < 24
    assert len({panel["id"] for panel in DASHBOARD["panels"]}) == len(DASHBOARD["panels"])
    assert {panel["datasource"]["uid"] for panel in DASHBOARD["panels"]
            if panel["type"] != "row"} == {"${datasource}"}
