"""The JSON API, the embedded files, and who may ask."""

import gzip
import http.client
import json
import socket
from pathlib import Path

import pytest

from asking import without_rates
from harness import ROOT, run
from web import OPENAPI, get, push, request, send


@pytest.fixture(scope="module")
def cluster(start_shared):
    return start_shared(3, "--threads", 2, "--http-host", "Stats.Example.org",
                        "--http-host", "*.lab", http=True)


def test_a_query_gives_the_commands_json(cluster, name):
    cluster[0].push(name, [0.1, 0.2, 1e9], "-t", "job=a b&c")
    cluster[1].push(name, [5], "-t", "job=z")
    answer = get(cluster[2], "/v1/query", pattern=name, fresh=1).json
    expected = cluster[0].query(name)
    assert list(answer) == list(expected) and len(answer["series"]) == 2
    assert without_rates(answer["series"]) == without_rates(expected["series"])
    tagged = get(cluster[2], "/v1/query", pattern=name, tag=["job=a b&*", "absent="]).json
    assert without_rates(tagged["series"]) == without_rates(expected["series"][:1])
    assert get(cluster[2], "/v1/query", pattern="no such name").json["series"] == []
    assert list(get(cluster[1], "/v1/status").json) == list(cluster[1].status())


def test_groups_windows_and_timelines(cluster, name):
    push(cluster[1], "".join(f"{name}:{v}|h|#a:{v % 2},b:{v % 3},c:{v}\n" for v in range(12)))

    def means(**parameters):
        answer = get(cluster[2], "/v1/query", pattern=name, fresh="true", **parameters).json
        return [series["mean"] for series in answer["series"]]

    assert means(merge=1) == [5.5]
    assert means(by="a") == [5, 6]
    assert means(by="a,b") == means(by=["a", "b"]) == [3, 7, 5, 6, 4, 8]
    answer = get(cluster[2], f"/v1/query?pattern={name}&merge&timeline&window=5m&").json
    assert answer["window"]["requested_seconds"] == 300
    assert sum(bucket["count"] for bucket in answer["series"][0]["buckets"]) == 12


def test_compare_finds_the_odd_group(cluster, name):
    means = {"a": 10, "b": 11, "c": 12, "d": 13, "slow": 90, "fast": 9}
    push(cluster[0], "".join(f"{name}:{v}|h|#host:{host}\n" for host, v in means.items()))
    answer = get(cluster[1], "/v1/compare", name=name, by="host", fresh=1).json
    assert [s["tags"]["host"] for s in answer["series"] if s["odd"]] == ["slow"]
    low = get(cluster[1], "/v1/compare", pattern=name, by="host", direction="low", limit=1).json
    assert [s["tags"]["host"] for s in low["series"]] == ["fast"] and low["truncated"]

    top = get(cluster[1], "/v1/compare", name=name, by="host", min_effect="900%", top=1).json
    assert [(s["tags"]["host"], s["odd"], s["slight"]) for s in top["series"]] == [
        ("slow", False, True)]
    assert (top["comparison"]["min_effect"], top["comparison"]["groups"]) == (9, 6)
    pair = get(cluster[1], "/v1/compare", name=name, by="host", tag="host=*s*").json
    assert pair["comparison"]["difference"] == {
        "size": 81, "standard_error": None, "beyond_noise": None}


def test_a_long_answer_and_its_limit(cluster, name):
    assert push(cluster[0], "".join(f"{name}.{i:04}:{i}|g\n" for i in range(2500))).status == 200
    for limit in 0, 1, 1024, 2499, 2500, 2501:
        answer = request(cluster[1], "GET", f"/v1/query?pattern={name}.*&fresh&limit={limit}",
                         validate=limit < 2).json
        assert [s["mean"] for s in answer["series"]] == list(range(min(limit, 2500)))
        assert answer["truncated"] == (limit < 2500)


@pytest.mark.parametrize("target, words", [
    ("/v1/query?patern=a", '"patern"; this path takes pattern, tag'),
    ("/v1/query?direction=low", '"direction"'),
    ("/v1/query?window=5", "parameter window"),
    ("/v1/query?window=1m&window=2m", "window: it is given twice"),
    ("/v1/query?fresh=perhaps", "parameter fresh"),
    ("/v1/query?timeout=1h", "parameter timeout"),
    ("/v1/query?tag=job", "KEY=PATTERN"),
    ("/v1/query?" + "tag=a=b&" * 65, "limit of 64"),
    ("/v1/query?by=" + "a," * 64 + "a", "limit of 64"),
    ("/v1/query?by=a,", "parameter by"),
    ("/v1/query?limit=-1", "parameter limit"),
    ("/v1/query?limit=nan", "parameter limit"),
    ("/v1/query?pattern=a%00%ff", r'pattern "a\x00\xff"'),
    ("/v1/compare?by=a", "name is missing"),
    ("/v1/compare?name=a", "by is missing"),
    ("/v1/compare?name=a&pattern=b&by=c", "either name or pattern"),
    ("/v1/compare?name=a&by=a&direction=up", "parameter direction"),
    ("/v1/status?x", '"x"'),
    ("/metrics?pattern=a", '"pattern"'),
    ("/metrics/global?stat=median", "parameter stat"),
    ("/v1/compare?name=a&by=a&min_effect=5", "parameter min_effect"),
    ("/v1/compare?name=a&by=a&top=0", "parameter top"),
    ("/metrics/global?min_effect=0.05", "compare=1"),
    ("/metrics/global?stat=odd", "compare=1"),
    ("/metrics/global?stat=value", "compare=1"),
    ("/metrics/global?stat=m2", "quantile, quantiles_covered, quantiles_error, value"),
    ("/metrics/global?compare=median&by=a", 'a statistic: "median" is not one of count'),
    ("/metrics/global?histogram=1", '"histogram"'),
    ("/v1/query?quantile=99", 'parameter quantile: "99" is above 1; write p99 or 0.99'),
    ("/v1/query?quantile=0.5,", "parameter quantile"),
    ("/v1/query?quantile=" + ",".join(f"p{i}" for i in range(33)), "limit of 32"),
    ("/v1/query?histogram=1&sketches=0", "sketches=0 leaves out"),
    ("/v1/query?stat=mean", 'unknown parameter "stat"'),
    ("/v1/compare?name=a&by=a&stat=median", 'parameter stat: "median"'),
    ("/v1/compare?name=a&by=a&stat=p50&stat=p99", "stat: it is given twice"),
], ids=lambda value: value[:36])
def test_a_bad_parameter_is_named(cluster, target, words):
    response = get(cluster[0], target)
    assert response.error == (400, "bad_request") and words in response.message


@pytest.mark.parametrize("path", ["/v1/query", "/v1/compare", "/metrics/global"])
def test_the_file_lists_the_parameters_that_a_path_takes(cluster, path):
    listed = {OPENAPI["components"]["parameters"][p["$ref"].rpartition("/")[2]]["name"]
              for p in OPENAPI["paths"][path]["get"]["parameters"]}
    assert set(get(cluster[0], path, x=1).message.partition("takes ")[2].split(", ")) == listed


def test_a_push_says_what_it_refused(cluster, name):
    answer = push(cluster[1], f"\ufeff{name}:1|h\r\nnonsense\n\n{name}:inf|h\n{name}:3|h").json
    assert (answer["accepted"], answer["refused"]) == (2, 2)
    assert {r["reason"] for r in answer["refusals"]} == {"malformed_line", "not_finite"}
    assert cluster[0].series(name)["sum"] == 4
    assert push(cluster[1], "nonsense").error == (400, "malformed_line")
    assert push(cluster[1], "").json == {"accepted": 0, "refused": 0, "refusals": []}
    assert push(cluster[1], b"a:1|c", **{"Content-Encoding": "br"}).status == 415


def test_a_body_in_gzip_counts_whole_or_not_at_all(cluster, name):
    def packed(body):
        return push(cluster[1], body, **{"Content-Encoding": "gzip"})

    lines = gzip.compress(f"{name}:1|h\n".encode() * 100_000)
    assert packed(lines + lines).json["accepted"] == 200_000
    assert "cut short" in packed(lines[:-4]).message
    assert "not valid gzip" in packed(lines[:-8] + bytes(8)).message
    assert "not valid gzip" in packed(f"{name}:1|h").message
    assert packed(lines + gzip.compress(b"\n" * (16 << 20))).error == (413, "frame_too_large")
    assert cluster[0].series(name)["count"] == 200_000


def test_curl_pushes_in_each_usual_way(cluster, name):
    curl = ["curl", "-s", "--noproxy", "*", f"http://127.0.0.1:{cluster[0].http_port}/v1/push"]
    assert json.loads(run(*curl, "-d", f"{name}:+1|h").stdout)["accepted"] == 1
    lines = f"{name}:1|h\n" * 50_000  # enough for "Expect: 100-continue"
    for flags in ["--data-binary", "@-"], ["-X", "POST", "-T", "-"]:
        assert json.loads(run(*curl, *flags, input=lines).stdout)["accepted"] == 50_000
    assert "not as a form" in run(*curl, "-F", "file=@-", input=lines).stdout
    assert cluster[2].series(name)["sum"] == 100_001


def test_wrong_paths_and_methods(cluster):
    assert get(cluster[0], "/v1/querry").error == (404, "not_found")
    for method, path, allowed in ("GET", "/v1/push", "POST"), ("PUT", "/metrics", "GET, HEAD"):
        response = request(cluster[0], method, path)
        assert (response.status, response.headers["Allow"]) == (405, allowed)


def test_head_and_errors_leave_the_connection_usable(cluster):
    connection = http.client.HTTPConnection("127.0.0.1", cluster[0].http_port, timeout=60)
    connection.connect()
    first = connection.sock
    for path in "/metrics", "/v1/query?limit=0", "/healthz", "/openapi.json", "/nothing":
        for method in "HEAD", "GET":
            connection.request(method, path)
            reply = connection.getresponse()
            assert reply.status == (404 if path == "/nothing" else 200)
            assert bool(reply.read()) == (method == "GET")
    assert connection.sock is first
    connection.close()
    with send(cluster[0], b"HEAD /metrics/global HTTP/1.1\r\nHost: localhost\r\n\r\n") as streamed:
        head, _, body = streamed.makefile("rb").read().partition(b"\r\n\r\n")
    assert head.startswith(b"HTTP/1.1 200") and body == b""


def test_files_are_embedded_whole(cluster):
    kinds = {".html": "text/html", ".js": "text/javascript", ".css": "text/css",
             ".json": "application/json", ".svg": "image/svg+xml", ".png": "image/png"}
    for file in [*ROOT.glob("daemon/http/web/*"), ROOT / "daemon/http/openapi.json",
                 Path("/usr/share/javascript/chart.js/chart.min.js")]:
        response = get(cluster[1], "/" + file.name.removesuffix("index.html"))
        assert response.body == file.read_bytes()
        assert response.headers.get_content_type() == kinds[file.suffix]
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert response.headers["Content-Security-Policy"].startswith("default-src 'none'; ")


def test_only_known_host_names_are_answered(cluster):
    def ask(host, path="/v1/query?limit=0"):
        return request(cluster[0], "GET", path, headers={"Host": host})

    own = socket.gethostname()
    for host in ("LOCALHOST:1", "localhost.", "127.0.0.1", "[::1]:7820", own,
                 "stats.example.ORG:80", "a.lab"):
        assert ask(host).status == 200, host
    for host in "other.test", "localhost.test", "127.0.0.1.test", own + ".test", "a" * 300:
        for path in "/v1/query", "/openapi.json", "/metrics":
            assert ask(host, path).status == 403 and "--http-host" in ask(host, path).message


def test_a_page_from_another_site_cannot_push(cluster, name):
    for origin in "http://other.test", "null", "http://127.0.0.1:1", "http://127.0.0.1":
        assert push(cluster[0], f"{name}:100|h", Origin=origin).status == 403
    assert push(cluster[0], f"{name}:1|h",
                Origin=f"http://127.0.0.1:{cluster[0].http_port}").status == 200
    assert cluster[0].series(name)["sum"] == 1
