"""OpenTelemetry's own SDKs send to a cluster, with nothing but their environment set."""

import http.client
import json
import math
import random
import re
import subprocess
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from harness import BUILD, ROOT, TIMEOUT_SECONDS, environment, run
from secure import Secrets, start_guarded
from sorted_samples import QUANTILES, exact_quantiles

pytestmark = pytest.mark.slow

SDKS, PROGRAMS = BUILD / "otlp", ROOT / "tests/cluster/otlp"
PYTHON = SDKS / "python/bin/python"
COMMANDS = {
    "node-json": ["node", PROGRAMS / "sender.js", "http"],
    "node-protobuf": ["node", PROGRAMS / "sender.js", "proto"],
    "python": [PYTHON, PROGRAMS / "sender.py"],
}
ATTRIBUTES = {"route": "/a b", "code": 200, "cached": True, "share": 0.5, "path": ["x", "é"]}
TAGS = {"route": "/a b", "code": "200", "cached": "true", "share": "0.5", "path": '["x","é"]'}

each_sdk = pytest.mark.parametrize("sdk", COMMANDS)
each_temporality = pytest.mark.parametrize("temporality", ["cumulative", "delta"])


@pytest.fixture(scope="module", autouse=True)
def installed():
    assert PYTHON.exists(), f"run {PROGRAMS / 'install'} {BUILD}, or tests/run --slow"


@pytest.fixture(scope="module")
def cluster(start_shared):
    return start_shared(2, "--threads", 2, http=True)


@contextmanager
def sender(sdk, port, temporality="cumulative", scheme="http", **settings):
    """Gives a function that has one process record some measurements and export them."""
    settings = {"endpoint": f"{scheme}://127.0.0.1:{port}",
                "timeout": 30 if sdk == "python" else 30000,  # Python's is in seconds
                "metrics_temporality_preference": temporality, **settings}
    variables = {f"OTEL_EXPORTER_OTLP_{key.upper()}": str(value) for key, value in settings.items()}
    env = environment({**variables, "NODE_PATH": str(SDKS / "node_modules"), "no_proxy": "*"})
    with subprocess.Popen(COMMANDS[sdk], stdin=subprocess.PIPE, stdout=subprocess.PIPE, env=env,
                          text=True) as process:
        def export(measurements):
            print(json.dumps(measurements), file=process.stdin, flush=True)
            assert process.stdout.readline() == "exported\n"

        yield export
        process.stdin.close()
        assert process.wait(TIMEOUT_SECONDS) == 0


class Work:
    """Makes measurements, and knows what a cluster must then answer."""

    def __init__(self, name):
        self.name, self.values, self.random = name, [], random.Random(1)

    def more(self, spread=1.0):
        values = [0.0] + [self.random.lognormvariate(-2, spread) for _ in range(300)]
        self.values += values
        instruments = {"counter": "counter", "bounded": "histogram", "exponential": "histogram"}
        return [[instrument, f"{self.name}.{suffix}", value, ATTRIBUTES]
                for value in values for suffix, instrument in instruments.items()]

    def check(self, node, *options):
        """Returns the error that the answer states for its quantiles."""
        answer = node.query(f"{self.name}.*", "--quantile", ",".join(map(str, QUANTILES)), *options)
        found = {series["name"].rpartition(".")[2]: series for series in answer["series"]}
        assert len(found) == len(answer["series"]) == 3
        for series in found.values():
            assert series["sum"] == pytest.approx(math.fsum(self.values), rel=1e-12)
            assert series["tags"].pop("service.name").startswith("unknown_service")
        assert found["counter"]["tags"] == {**TAGS, "metric_type": "counter"}
        for series in found["bounded"], found["exponential"]:
            assert [series[key] for key in ("count", "min", "max", "variance", "tags")] == [
                len(self.values), min(self.values), max(self.values), None, TAGS]
        assert found["bounded"]["quantiles"] is None
        quantiles, error = (found["exponential"][key] for key in ("quantiles", "quantiles_error"))
        assert found["exponential"]["quantiles_covered"] == 1
        for got, exact in zip(quantiles.values(), exact_quantiles(self.values, None, quantiles)):
            assert abs(got - exact) <= error * exact
        return error


@each_sdk
@each_temporality
def test_two_processes_and_a_restart_add_up(cluster, name, sdk, temporality):
    work, port = Work(name), cluster[0].http_port
    with sender(sdk, port, temporality) as first:
        with sender(sdk, port, temporality, compression="gzip") as second:
            first(work.more(0.001))
            second(work.more(0.001))
            assert work.check(cluster[1]) < 0.001
            second([])
            first(work.more(0.1))
            second(work.more())
        with sender(sdk, port, temporality) as restarted:
            restarted(work.more())
            first(work.more())
    assert 0.006 < work.check(cluster[1]) < 0.05
    assert not cluster[0].status()["refused"]


@each_sdk
@each_temporality
def test_a_histogram_whose_scale_falls_below_zero(cluster, name, sdk, temporality):
    work = Work(name)
    with sender(sdk, cluster[0].http_port, temporality) as export:
        export(work.more())
        export(work.more(30))
    assert 1 <= work.check(cluster[1]) < 4


@each_sdk
@each_temporality
def test_a_histogram_that_records_no_min_and_max(cluster, name, sdk, temporality):
    with sender(sdk, cluster[0].http_port, temporality) as export:
        for value in 2, 5:
            export([["histogram", f"{name}.bare", value, {}]])
    found = cluster[1].series(f"{name}.bare")
    assert [found[key] for key in ("count", "sum", "min", "max")] == [2, 7, None, None]


@each_sdk
@each_temporality
def test_gauges_levels_and_observed_counters(cluster, name, sdk, temporality):
    with sender(sdk, cluster[0].http_port, temporality) as export:
        for gauge, change, total in (2.5, 5, 10), (-7, -8, 10), (1, 1, 25):
            export([["gauge", f"{name}.gauge", gauge, {}], ["level", f"{name}.level", change, {}],
                    ["observed", f"{name}.observed", total, {}]])
        gauge, level, observed = cluster[1].query(f"{name}.*")["series"]
    assert [gauge[key] for key in ("count", "sum", "last")] == [3, -3.5, 1]
    assert [level[key] for key in ("count", "min", "max", "last")] == [3, -3, 5, -2]
    assert gauge["tags"]["metric_type"] == level["tags"]["metric_type"] == "gauge"
    assert (observed["sum"], observed["tags"]["metric_type"]) == (25, "counter")


@contextmanager
def impatient_proxy(node):
    """Passes each request on, but answers 504 to the first try of each. Gives its port, and the
    node's statuses."""
    bodies, statuses = set(), []

    class Handler(BaseHTTPRequestHandler):
        def chunks(self):
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size + 2)[:-2]
            self.rfile.readline()

        def do_POST(self):
            size = self.headers["Content-Length"]
            body = self.rfile.read(int(size)) if size else b"".join(self.chunks())
            connection = http.client.HTTPConnection(node.host, node.http_port, TIMEOUT_SECONDS)
            connection.request("POST", self.path, body,
                               {key: self.headers[key] for key in ("Content-Type", "User-Agent")})
            statuses.append(connection.getresponse().status)
            connection.close()
            status = 200 if body in bodies else 504
            bodies.add(body)
            self.send_response(status)
            self.end_headers()

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield server.server_port, statuses
        finally:
            server.shutdown()


@each_sdk
@each_temporality
def test_a_retry_counts_once(cluster, name, sdk, temporality):
    work = Work(name)
    with impatient_proxy(cluster[0]) as (port, statuses), sender(sdk, port, temporality) as export:
        export(work.more())
        export(work.more())
        assert statuses == [200] * 4
    work.check(cluster[1])


@each_sdk
def test_tokens_and_tls(start, tmp_path, name, sdk):
    secrets, work = Secrets(tmp_path), Work(name)
    node = start_guarded(start, None, *secrets.tls, *secrets.tokens, http=True)[0]
    for role, measured in ("read", Work(name)), ("push", work):
        with sender(sdk, node.http_port, scheme="https", certificate=secrets.ca,
                    headers=f"Authorization=Bearer%20{secrets.token(role)}") as export:
            export(measured.more())
    work.check(node, *secrets.options("read"))


def test_each_field_has_the_number_and_the_type_that_otlp_gives_it(tmp_path):
    """This also covers what no SDK sends, such as summaries and flags."""
    own = tmp_path / "own"
    run("protoc", f"--descriptor_set_out={own}", "otlp.proto", cwd=ROOT / "daemon/otlp")
    done = run(PYTHON, PROGRAMS / "compare_fields.py", own)
    text = (ROOT / "daemon/otlp/otlp.proto").read_text()
    assert len(set(done.stdout.split())) == len(re.findall(r"(?m)^  (optional|repeated) ", text))
