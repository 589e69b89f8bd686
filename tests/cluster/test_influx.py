"""InfluxDB's lines over HTTP: real clients, Telegraf's requests, and what they learn of faults."""

import base64
import gzip
import http.client
import itertools
import json
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import urlencode

import influxdb
import pytest

import web
from exact import assert_accurate
from harness import BUILD, TIMEOUT_SECONDS, run, wait_until
from secure import Secrets, start_guarded

DRAW = random.Random(8086)
VALUES = [DRAW.gauss(100, 30) for _ in range(3000)]


@pytest.fixture(scope="module")
def cluster(start_shared, tmp_path_factory):
    return start_shared(2, "--cumulative", "*.total", "--threads", 2,
                        "--state-dir", tmp_path_factory.mktemp("state"), http=True)


def write(node, lines, target="/write", headers=None):
    body = lines.encode() if isinstance(lines, str) else lines
    return web.request(node, "POST", target, body, headers, validate=False)


def python_client(node, **options):
    client = influxdb.InfluxDBClient(node.host, node.http_port, database="d", **options)
    client._session.trust_env = False  # no proxy
    return client


def assert_delivered(cluster, name, values=VALUES):
    """Each value came as `v`, with its place as the integer `i` and whether that is odd as `b`."""
    other = cluster[1]
    assert_accurate(other.series(f"{name}.v"), values)
    assert_accurate(other.series(f"{name}.i", fresh=False), range(len(values)))
    assert other.series(f"{name}.b", fresh=False)["sum"] == len(values) // 2
    assert [each["tags"] for each in other.query(f"{name}.*", fresh=False)["series"]] \
        == [{"at": "a b,c=d"}] * 3


def lines_of(name, values=VALUES, dated=True):
    began = time.time_ns() - 9 * 10**9
    return [f'{name},at=a\\ b\\,c\\=d v={value!r},i={i}i,b={i % 2 == 1},s="x, \\"y\\""'
            + f" {began + i * 10**6}" * dated for i, value in enumerate(values)]


# ---- Real clients ----

@pytest.mark.parametrize("packed, precision", [(False, None), (True, "ms")])
def test_pythons_client(cluster, name, packed, precision):
    client = python_client(cluster[0], gzip=packed)
    assert client.ping() == "welford"
    client.create_database("d")
    began = int(time.time() * 1000) - 9000
    client.write_points(
        [{"measurement": name, "tags": {"at": "a b,c=d"}, "time": precision and began + i,
          "fields": {"v": value, "i": i, "b": i % 2 == 1, "s": 'x,\n"y" \\'}}
         for i, value in enumerate(VALUES)], time_precision=precision, batch_size=1000)
    assert_delivered(cluster, name)


def test_pythons_client_shows_the_cause_of_a_refusal(cluster, name):
    client = python_client(cluster[0])
    with pytest.raises(influxdb.exceptions.InfluxDBClientError, match="would fit precision=s"):
        client.write_points([{"measurement": name, "fields": {"v": 1}, "time": int(time.time())}])
    with pytest.raises(influxdb.exceptions.InfluxDBClientError, match="answers no InfluxQL"):
        client.query("SELECT * FROM m")


def test_the_shell(cluster, name, tmp_path):
    shell = ["influx", "-host", cluster[0].host, "-port", cluster[0].http_port]
    env = {"HOME": str(tmp_path), "no_proxy": "*"}
    first, *others = lines_of(name)
    run(*shell, "-database", "d", "-execute", f"INSERT {first}", env=env)
    (tmp_path / "export").write_text(
        "\n".join(["# DDL", "CREATE DATABASE d", "# DML", "# CONTEXT-DATABASE: d", *others, ""]))
    run(*shell, "-import", "-path", tmp_path / "export", env=env)
    assert_delivered(cluster, name)
    for statement, words in ("INSERT m v=up", "no number"), ("SHOW DATABASES", "no InfluxQL"):
        done = run(*shell, "-database", "d", "-execute", statement, env=env, status=None)
        assert words in done.stdout + done.stderr


@pytest.fixture(scope="module")
def node_js():
    """Runs a script with npm's two clients. The script gets `values`, `name` and `url`."""
    folder = BUILD / "npm"
    assert (folder / "node_modules" / "influx").exists(), "tests/run --slow installs these clients"

    def run_script(node, name, script):
        start = f"""const values = JSON.parse(require("fs").readFileSync(0)), name = "{name}",
                    url = "http://{node.host}:{node.http_port}", began = Date.now() - 9000;"""
        return run("node", "-e", f"{start} (async () => {{ {script} }})()",
                   input=json.dumps(VALUES), env={"NODE_PATH": str(folder / "node_modules")}).stdout

    return run_script


@pytest.mark.slow
def test_nodes_client_for_version_1(cluster, name, node_js):
    shown = node_js(cluster[0], name, """
        const client = new (require("influx").InfluxDB)(url + "/d");
        console.log((await client.ping(60000))[0].online);
        await client.createDatabase("d");
        await client.writePoints(values.map((v, i) => ({
            measurement: name, tags: {at: "a b,c=d"}, timestamp: new Date(began + i),
            fields: {v, i, b: i % 2 == 1, s: 'x,\\n"y"'}})));
        await client.writePoints([{measurement: name, fields: {v: 1}, timestamp: began}])
            .catch(error => console.log(error.message));""")
    assert shown.startswith("true\n") and "would fit precision=ms" in shown
    assert_delivered(cluster, name)


@pytest.mark.slow
def test_nodes_client_for_version_2(cluster, name, node_js):
    shown = node_js(cluster[0], name, """
        const {InfluxDB, Point} = require("@influxdata/influxdb-client");
        const writer = new InfluxDB({url, token: "any"})
            .getWriteApi("o", "b", "us", {batchSize: 5000});
        values.forEach((v, i) => writer.writePoint(
            new Point(name).tag("at", "a b,c=d").floatField("v", v).uintField("i", i)
                .booleanField("b", i % 2 == 1).stringField("s", 'x,\\n"y"')));
        await writer.flush();
        writer.writeRecord("m v=up");
        await writer.close().catch(error => console.log(error.code, error.message));""")
    assert shown.startswith("invalid partial write: 1 refused") and "no number" in shown
    assert_delivered(cluster, name)


# ---- Telegraf's requests ----

def streamed(lines):
    """In gzip and in chunks."""
    packed = gzip.compress("".join(f"{line}\n" for line in lines).encode())
    return (packed[at:at + 4096] for at in range(0, len(packed), 4096))


@pytest.mark.parametrize("target, credentials", [
    ("/write?db=telegraf", {}), ("/api/v2/write?bucket=b&org=o", {"Authorization": "Token T"})])
def test_telegraf_sends_a_batch_again_with_newer_lines(cluster, name, target, credentials):
    node = cluster[0]
    before = node.status()
    created = write(node, urlencode({"q": 'CREATE DATABASE "telegraf"'}), "/query",
                    {"Content-Type": "application/x-www-form-urlencoded"})
    assert (created.status, created.json) == (200, {"results": [{"statement_id": 0}]})
    lines = lines_of(name)
    headers = {"Content-Encoding": "gzip", "Content-Type": "text/plain", **credentials}
    for batch in lines[:2000], lines:
        reply = write(node, streamed(batch), target, headers)
        assert (reply.status, reply.body) == (204, b"")
    assert_delivered(cluster, name)
    after = node.status()
    assert after["repeated_points"] - before["repeated_points"] == 2000
    assert after["non_numeric_points"] - before["non_numeric_points"] == 2000 + len(lines)
    assert "with a value that is not a number" in node.welford("status").stdout
    assert after["refused"] == before["refused"]


def test_a_partly_bad_batch_counts_its_good_lines_and_is_not_to_be_sent_again(cluster, name):
    lines = f"{name} v=1\n{name} v=two\n{name} v=4,w=nan\n"
    first, second = write(cluster[0], lines), write(cluster[0], lines, "/api/v2/write")
    assert (first.status, second.status) == (400, 400)
    assert first.json["error"].startswith("partial write: 2 refused, and the rest counted: ")
    assert second.json == {"code": "invalid", "message": first.json["error"]}
    assert cluster[1].series(f"{name}.*")["sum"] == 10


def test_faults_of_a_whole_request(cluster):
    node = cluster[0]
    reply = write(node, "m v=1", "/write?precision=sec")
    assert reply.status == 400 and 'the precision "sec" is not' in reply.json["error"]
    reply = write(node, gzip.compress(b"\n" * (17 << 20)), "/api/v2/write",
                  {"Content-Encoding": "gzip"})
    assert (reply.status, reply.json["code"]) == (413, "request too large")
    reply = write(node, urlencode({"q": "CREATE USER u WITH PASSWORD 'hunter2'"}), "/query")
    assert reply.status == 400 and "hunter2" not in reply.json["error"] + node.log
    assert write(node, "").status == 204
    assert web.request(node, "GET", "/ping", validate=False).status == 204
    assert web.get(node, "/health").json["status"] == "pass"


def test_a_string_with_newlines_may_span_the_slices_of_a_large_body(cluster, name):
    text = f"\n{name} v=1000" * 30
    assert write(cluster[0], f'{name} s="{text}\n",v=1\n' * 500).status == 204
    assert cluster[1].series(f"{name}.*")["sum"] == 500


def test_lines_are_counted_at_their_own_time(cluster, name):
    hour = int(time.time()) // 3600 - 72
    lines = f"{name} v=5 {hour}\n{name} v=7 {hour - 1}"
    assert write(cluster[0], lines, "/write?precision=h").status == 204
    began, ended = (time.strftime("%FT%TZ", time.gmtime(at * 3600)) for at in (hour, hour + 1))
    assert cluster[1].series(f"{name}.v", "--from", began, "--to", ended)["sum"] == 5
    assert cluster[1].series(f"{name}.v")["last"] == 5


def test_a_running_total_through_a_reset_and_a_retry(cluster, name):
    began = int(time.time()) - 20
    lines = [f"{name} total={total}i {began + i}\n"
             for i, total in enumerate([5000, 5300, 5700, 40, 100])]
    for batch in lines[:2], lines[:4], lines[2:]:
        assert write(cluster[0], "".join(batch), "/write?precision=s").status == 204
    series = cluster[1].series(f"{name}.total")
    assert series["tags"] == {"metric_type": "counter"}
    assert_accurate(series, [300, 400, 40, 60])


@pytest.mark.parametrize("end", ["kill", "drain"])
def test_a_retry_and_a_total_count_once_across_a_restart(site, end):
    began = int(time.time()) - 20
    lines = [f"m v={i},total={5000 + i * i}i {began + i}\n" for i in range(6)]
    for batch in lines[:2], lines[:4], lines[5:]:
        cluster = site.start("ash birch", "--cumulative", "*.total", "--threads", 2, http=True)
        assert write(cluster[1], "".join(batch), "/write?precision=s").status == 204
        getattr(cluster, end)()
    node = site.start("ash birch")[0]
    assert_accurate(node.series("m.v"), [0, 1, 2, 3, 5])
    assert_accurate(node.series("m.total"), [1, 3, 5, 16])


@pytest.mark.parametrize("restarts", [0, 2], ids=["at once", "from a checkpoint"])
def test_what_was_deleted_can_be_sent_anew(site, restarts):
    began = int(time.time()) - 20
    lines = "".join(f"m v=1,total={i}i {began + i}\n" for i in range(4))
    cluster = site.start("ash", "--cumulative", "*.total", http=True)
    assert write(cluster[0], lines, "/write?precision=s").status == 204
    cluster[0].welford("delete", "m.*")
    for _ in range(restarts):
        cluster.kill()
        cluster = site.start("ash", "--cumulative", "*.total", http=True)
    for _ in "anew", "a retry":
        assert write(cluster[0], lines, "/write?precision=s").status == 204
    assert [each["sum"] for each in cluster[0].query("m.*")["series"]] == [3, 4]


@pytest.mark.parametrize("restarts", [0, 2], ids=["at once", "from a checkpoint"])
def test_a_delete_frees_only_its_own_series_to_be_sent_anew_through_each_node(site, restarts):
    began = int(time.time()) - 20
    lines = "".join(f"m gone=1,gone.total={i}i,kept=1,kept.total={i}i {began + i}\n"
                    for i in range(4))
    cluster = site.start("ash birch", "--cumulative", "*.total", http=True)
    for _ in "first", "anew", "anew again":
        for count in 1, 2:
            for _ in "new", "a retry":
                assert write(cluster[count - 1], lines, "/write?precision=s").status == 204
            assert [each["sum"] for each in cluster[0].query("m.gone*")["series"]] \
                == [4 * count, 3 * count]
        assert [each["sum"] for each in cluster[1].query("m.kept*")["series"]] == [8, 6]
        cluster[1].welford("delete", "m.gone*")
        cluster[0].query("m.kept")
        for _ in range(restarts):
            cluster.kill()
            cluster = site.start("ash birch", "--cumulative", "*.total", http=True)


def test_what_expired_and_was_deleted_can_be_sent_anew(site):
    line = f"m v=1 {time.time_ns()}"
    node = site.start("ash", "--expire", "200ms", http=True)[0]
    for _ in "first", "anew":
        assert write(node, line).status == 204
        wait_until(lambda: not node.query("m.v")["series"], "the series to expire")
        assert node.series("m.v", "--from", "1h ago")["count"] == 1
        node.welford("delete", "m.v")


def test_a_retry_of_lines_that_came_during_their_delete_counts_none_twice(cluster, name):
    numbers, is_deleted = itertools.count(), threading.Event()

    def send_until_deleted():
        lines = []
        while not is_deleted.is_set() and len(lines) < 5000:
            lines.append(f"{name} v={next(numbers)} {time.time_ns()}\n")
            assert write(cluster[1], lines[-1]).status == 204
        return lines

    with ThreadPoolExecutor(4) as pool:
        senders = [pool.submit(send_until_deleted) for _ in range(4)]
        wait_until(lambda: cluster[1].query(f"{name}.v")["series"], "the first line")
        cluster[1].welford("delete", f"{name}.v")
        is_deleted.set()
    lines = [line for sender in senders for line in sender.result()]
    assert write(cluster[1], "".join(lines)).status == 204
    assert cluster[1].series(f"{name}.v")["count"] <= len(lines)


def test_a_checkpoint_keeps_the_latest_256_deletes(site):
    line = f"m v=1 {int(time.time())}"
    cluster = site.start("ash", http=True)
    for lines, name in 5 * [("a v=1", "a.v")] + [(line, "m.v")] + 255 * [("a v=1", "a.v")]:
        assert write(cluster[0], lines, "/write?precision=s").status == 204
        cluster[0].welford("delete", name)
    for _ in range(2):
        cluster.kill()
        cluster = site.start("ash", http=True)
    assert write(cluster[0], line, "/write?precision=s").status == 204
    assert cluster[0].series("m.v")["count"] == 1


def test_what_found_no_room_counts_once_when_it_is_sent_again(site):
    began = int(time.time()) - 20
    lines = f"a v=1,w=2 {began}\nz total=1 {began}\nz total=11 {began + 1}\n"
    for cap, status in (1, 400), (100, 204), (100, 204):
        cluster = site.start("ash", "--cumulative", "*.total", "--max-series", cap, http=True)
        assert write(cluster[0], lines, "/write?precision=s").status == status
        sums = [each["sum"] for each in cluster[0].query()["series"]]
        assert sums == ([1] if cap == 1 else [1, 2, 10])
        cluster.kill()


def test_baselines_alone_keep_no_place_under_the_cap(start):
    node = start(None, "--cumulative", "*.total", "--max-series", 2, "--threads", 1, http=True)[0]
    assert write(node, "a total=1\nb total=1\n").status == 204
    wait_until(lambda: write(node, "c v=1\n").status == 204, "the places to be given back")


def test_tokens_and_tls(start, tmp_path):
    secrets = Secrets(tmp_path)
    node = start_guarded(start, None, *secrets.tls, *secrets.tokens, http=True)[0]

    def ask(method, target, authorization=None, body=None):
        connection = http.client.HTTPSConnection("localhost", node.http_port,
                                                 timeout=TIMEOUT_SECONDS, context=secrets.context())
        connection.request(method, target, body, {"Authorization": authorization or ""})
        with connection.getresponse() as reply:
            return reply.status, json.loads(reply.read() or "null")

    client = python_client(node, ssl=True, verify_ssl=str(secrets.ca),
                           password=secrets.token("push"))
    client.create_database("d")
    client.write_points(["m v=1"], protocol="line")
    assert ask("POST", "/api/v2/write", f"Token {secrets.token('push')}", "m v=2") == (204, None)
    assert ask("GET", "/ping") == (204, None)

    unasked = base64.b64encode(b"root:root").decode()
    status, body = ask("POST", "/write", f"Basic {unasked}", "m v=4")
    assert status == 401 and "token" in body["error"]
    status, body = ask("POST", "/api/v2/write", f"Token {secrets.token('read')}", "m v=8")
    assert (status, body["code"]) == (403, "forbidden")
    assert ask("POST", "/query?q=CREATE+DATABASE+d")[0] == 401
    assert node.series("m.v", *secrets.options("read"))["sum"] == 3
    secrets.assert_absent(node.log)
