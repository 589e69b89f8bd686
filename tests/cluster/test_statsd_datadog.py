"""Datadog's own Go client, as Debian has it, against a node with the default settings."""

from pathlib import Path

import pytest

from exact import assert_accurate
from harness import BUILD, run, wait_until

READINGS = [7, -5, 0, -2.5, -1]
TAGS = {"peer": "db:5432", "canary": ""}
SENT = [
    ("level", {"metric_type": "gauge"}, READINGS),
    ("level", {"metric_type": "gauge", "room": "cold"}, READINGS),
    ("shard:8000", {"metric_type": "counter", **TAGS}, [-3]),
    ("Shop::Cart", TAGS, [12.5]),
    ("size", TAGS, [1, 2, 6, -4, 8]),
]


@pytest.fixture(scope="module")
def sender(tmp_path_factory):
    program = tmp_path_factory.mktemp("go") / "datadog_sender"
    run("go", "build", "-o", program, Path(__file__).with_name("datadog_sender.go"), timeout=300,
        env={"GO111MODULE": "off", "GOPATH": "/usr/share/gocode", "GOPROXY": "off", "GOFLAGS": "",
             "GOCACHE": str(BUILD / "go-cache"), "CGO_ENABLED": "0"})
    return program


@pytest.fixture(scope="module")
def node(start_shared):
    return start_shared(None, statsd=True)[0]


@pytest.mark.parametrize("lines_a_datagram", [1, 100])
@pytest.mark.parametrize("pods", [[""], ["pod-a", "pod-b"]], ids=["host", "pods"])
def test_negative_gauges_packed_values_and_tags(sender, node, name, pods, lines_a_datagram):
    before = node.status()["scalar_samples"]
    for pod in pods:
        run(sender, f"{node.host}:{node.statsd_port}", name, lines_a_datagram,
            env={"DD_ENTITY_ID": pod})
    samples = len(pods) * sum(len(values) for _, _, values in SENT)
    wait_until(lambda: node.status()["scalar_samples"] - before >= samples, "every sample")

    answer = node.query(f"{name}.*")["series"]
    assert len(answer) == len(SENT)
    for metric, tags, values in SENT:
        [series] = [s for s in answer if (s["name"], s["tags"]) == (f"{name}.{metric}", tags)]
        assert_accurate(series, values * len(pods))
        assert series["last"] == values[-1]
    assert node.status()["refused"] == {}
