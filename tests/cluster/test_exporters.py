"""--scrape, against node_exporter and against exporters that do as the test says."""

import base64
import gzip
import re
import shlex
import signal
import socket
import ssl
import time
from collections import defaultdict
from contextlib import ExitStack
from fnmatch import fnmatchcase
from types import SimpleNamespace
from urllib.parse import urlsplit

import pytest

import web
from exact import assert_accurate
from exporters import Exporter, fetch, node_exporter, whole
from harness import ROOT, WELFORDD, run, wait_until
from lasting import END_JOB, Hosts
from secure import Secrets

QUICK = "--scrape-interval", "10ms", "--scrape-timeout", "10m"

DCGM = """\
# HELP DCGM_FI_DEV_GPU_TEMP GPU temperature (in C).
# TYPE DCGM_FI_DEV_GPU_TEMP gauge
DCGM_FI_DEV_GPU_TEMP{{gpu="0",UUID="GPU-5f",device="nvidia0",modelName="NVIDIA A100",pod=""}} {0}
DCGM_FI_DEV_GPU_TEMP{{gpu="1",UUID="GPU-7c",device="nvidia1",modelName="NVIDIA A100",pod=""}} 30
# HELP DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION Total energy consumption since boot (in mJ).
# TYPE DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION counter
DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION{{gpu="0",UUID="GPU-5f",device="nvidia0",pod=""}} {1}
"""


def scrapes(*exporters):
    return [part for exporter in exporters for part in ("--scrape", exporter.url)]


def source(node, exporter):
    return next(each for each in node.status()["sources"] if f":{exporter.port}/" in each["target"])


@pytest.fixture(scope="module")
def rig(start_shared):
    """Two ranks on one host. `hung` never answers, through all the tests and the drain."""
    with ExitStack() as stack:
        one, other, hung = (stack.enter_context(Exporter()).listen() for _ in range(3))
        down, proxy = (stack.enter_context(Exporter()) for _ in range(2))
        cluster = start_shared(2, *QUICK, *scrapes(one, other, hung, down), "--cumulative", "*.up",
                               http=True, env={"http_proxy": proxy.url, "no_proxy": ""})
        yield SimpleNamespace(cluster=cluster, node=cluster[0], one=one, other=other, hung=hung,
                              down=down)
        cluster.drain()


def test_gpus_give_gauges_and_increments_through_a_reset(rig):
    rig.one.give(*(DCGM.format(*row) for row in [(61, 9000), (64, 9500), (70, 9500), (40, 200)]))
    heat = rig.cluster[1].series("DCGM_FI_DEV_GPU_TEMP", "--tag", "gpu=0")
    assert heat["tags"] == {"gpu": "0", "UUID": "GPU-5f", "device": "nvidia0",
                            "modelName": "NVIDIA A100", "metric_type": "gauge",
                            "node": rig.node.status()["node"], "exporter": str(rig.one.port)}
    assert_accurate(heat, [61, 64, 70, 40])
    energy = rig.cluster[1].series("DCGM_FI_DEV_TOTAL_ENERGY_CONSUMPTION")
    assert energy["tags"]["metric_type"] == "counter"
    assert_accurate(energy, [500, 0, 200])
    found = source(rig.node, rig.one)
    assert (found["kind"], found["target"], found["error"], found["points"]) == (
        "scrape", rig.one.url, None, 3)
    assert found["age_seconds"] >= 0 and rig.node.status()["baselines"] >= 1


def test_only_a_hosts_first_rank_scrapes_and_a_hung_exporter_is_asked_once(rig):
    rig.hung.give()
    assert len(rig.hung.requests) == 1
    assert source(rig.node, rig.hung)["age_seconds"] is None
    assert rig.cluster[1].status()["sources"] == []
    assert "only the first rank" not in rig.cluster[1].log


def test_two_exporters_of_one_series_stay_apart(rig, name):
    for exporter, totals in (rig.one, [10, 11]), (rig.other, [500, 520]):
        exporter.give(*(f"# TYPE {name} counter\n{name} {total}\n" for total in totals))
    assert {row["tags"]["exporter"]: row["sum"] for row in rig.node.query(name)["series"]} == {
        str(rig.one.port): 1, str(rig.other.port): 20}


def test_a_histogram_gives_a_count_and_a_mean_although_its_sum_falls(rig):
    page = ('# TYPE lag histogram\nlag_bucket{{le="+Inf"}} {0}\nlag_sum {1}\nlag_count {0}\n'
            '# TYPE idle summary\nidle{{quantile="0.5"}} NaN\nidle_sum 0\nidle_count 0\n')
    refused = rig.node.status()["refused"]
    rig.one.give(*(page.format(*row) for row in [(10, 5), (12, 1), (12, 1), (13, -2), (2, -1)]))
    lag = rig.node.series("lag")
    assert (lag["count"], lag["sum"], lag["variance"]) == (5, -8, None)
    assert lag["mean"] == pytest.approx(-1.6)
    assert_accurate(rig.node.series("lag_sum"), [-4, 0, -3, -1])
    for counter in "lag_count", "lag_bucket":
        assert_accurate(rig.node.series(counter), [2, 0, 1, 2])
    assert rig.node.query("idle")["series"] == []
    assert rig.node.status()["refused"] == refused


def test_a_point_with_its_own_timestamp_counts_once_and_at_that_time(rig, name):
    then = int(time.time()) - 600
    before = rig.node.status()["repeated_points"]
    rig.one.give(*[f"{name} 5 {then}000\n"] * 3, f"{name} 5 {then + 1}000\n")
    assert_accurate(rig.node.series(name), [5, 5])
    assert rig.node.status()["repeated_points"] == before + 2
    assert rig.node.query(name, "--window", "2m")["series"] == []


def test_cumulative_names_an_untyped_total(rig):
    rig.one.give('{"link.up"} 7\n', '{"link.up"} 9\n')
    assert_accurate(rig.node.series("link.up"), [2])


def test_bad_lines_are_counted_and_the_rest_are_taken(rig, name):
    rig.one.give(f"{name} 1\nbroken{{ 2\nendless +Inf\n")
    assert_accurate(rig.node.series(name), [1])
    messages = rig.node.status()["refused_messages"]
    assert "line 2: broken: expected a name" in messages["malformed_line"]
    assert "endless" in messages["not_finite"]


def test_a_large_scrape_counts_whole(rig, name):
    page = "".join(f'{name}{{i="{i}"}} {i}\n' for i in range(3000)).encode()
    packed = gzip.compress(page.rstrip())
    rig.one.give(b"HTTP/1.1 200 OK\r\nConnection: close\r\nContent-Encoding: gzip\r\n"
                 b"Transfer-Encoding: chunked\r\n\r\n%x\r\n%s\r\n0\r\n\r\n" % (len(packed), packed))
    assert_accurate(rig.node.series(name, "--by", "node"), range(3000))


@pytest.mark.parametrize("answer, cause", [
    (lambda: whole(b"lost 1\nlost2 2\n")[:-8], "its answer broke off"),
    (lambda: b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n7\r\nlost 1\n\r\n", "broke"),
    (lambda: b"HTTP/1.0 200 OK\r\n\r\nlost 1\nlost2 2", "its last line has no end"),
    (lambda: whole(b"lost 1\n", status=500), "HTTP status 500"),
    (lambda: whole(b"", "Location: /other", status=302), "a redirect is not followed"),
    (lambda: whole(b"<html>\x1b[2J"),
     "not Prometheus' text: line 1: expected a name, not \"<html>\\x1b"),
    (lambda: b"SSH-2.0-OpenSSH\r\n", "its answer is not HTTP"),
    (lambda: whole(b"lost 1\n", *["X: " + "y" * 999] * 70), "headers are longer"),
    (lambda: whole(gzip.compress(b"lost 1\n" + b"#" * (64 << 20), 1), "Content-Encoding: gzip"),
     "longer than 64 MiB"),
], ids=["length", "chunks", "close", "500", "302", "html", "ssh", "headers", "unpacked"])
def test_a_scrape_that_fails_counts_nothing_and_says_why(rig, answer, cause):
    rig.other.give(answer())
    assert cause in source(rig.node, rig.other)["error"]
    assert rig.other.requests[-1].path == "/metrics"
    rig.other.give("")
    assert source(rig.node, rig.other)["error"] is None
    assert rig.node.query("lost*")["series"] == []


def test_an_exporter_that_is_down_shows_on_every_node_until_it_is_back(rig):
    url, cause = rig.down.url, "cannot connect: Connection refused"
    warning = f"on {rig.node.status()['node']}: a source fails (scrape {url}): {cause}"
    metric = f'welford_source_failing{{kind="scrape",target="{url}"}} '
    wait_until(lambda: warning in rig.cluster[1].status()["warnings"], "the other node's warning")
    shown = rig.node.welford("status").stdout
    assert f"scrape {url}, 0 points\n            FAILING: {cause}\n" in shown
    assert metric + "1\n" in web.get(rig.node, "/metrics").body.decode()
    assert cause in [each["error"] for each in web.get(rig.node, "/v1/status").json["sources"]]

    rig.down.listen().give(whole(b"", status=503), whole(b"", status=503), "back 1\n")
    wait_until(lambda: not any(url in line for line in rig.cluster[1].status()["warnings"]))
    assert re.search(f"scrape {url}, 1 point read .* ago\n(?! *FAILING)",
                     rig.node.welford("status").stdout)
    assert metric + "0\n" in web.get(rig.node, "/metrics").body.decode()
    assert re.findall(f"the exporter at {url} is (.*)", rig.node.log) == [f"down: {cause}", "up"]


def test_a_hung_exporter_times_out(start):
    with Exporter().listen() as hung:
        node = start(None, *scrapes(hung), "--scrape-timeout", "50ms")[0]
        assert "the --scrape-timeout of 50ms" in wait_until(lambda: source(node, hung)["error"])


def test_a_rank_warns_if_only_it_has_the_flags_and_is_not_its_hosts_first(start):
    with Exporter().listen() as exporter:
        cluster = start(2, rank_flags={1: [*scrapes(exporter), "--sample-host", "1s"]})
        wait_until(lambda: len(cluster[0].status()["warnings"]) == 2, "the warnings")
        for said in "\n".join(cluster[0].status()["warnings"]), cluster[1].log:
            assert "Give that rank this --sample-host" in said
            assert "Give that rank these --scrape URLs" in said
        assert not exporter.requests and not cluster[0].query()["series"]


def test_a_lasting_node_counts_each_gain_once_with_or_without_a_job_and_through_a_reload():
    def give(*totals):
        exporter.give(*(f"# TYPE done counter\ndone {total}\n" for total in totals))

    with Exporter().listen() as exporter, Hosts("ash birch") as hosts:
        ash, birch = hosts.nodes
        birch.end(signal.SIGTERM)
        birch.start(*QUICK, *scrapes(exporter))
        give(100, 101)
        hosts.form(hosts.nodes)
        give(103)
        birch.signal(signal.SIGHUP)
        wait_until(lambda: "reloading" in birch.log, "the reload")
        give(107)
        ash.view(END_JOB)
        wait_until(lambda: birch.view()["phase"] == "alone", "the job's end")
        give(115)
        exporter.give(whole(b"", status=503))
        warning = f"on birch: a source fails (scrape {exporter.url}): it answers with HTTP status"
        wait_until(lambda: warning in str(birch.status()["warnings"]), "its own warning")
        hosts.form(hosts.nodes)
        wait_until(lambda: warning in str(ash.status()["warnings"]), "the other's warning")
        give(131)
        assert_accurate(ash.series("done", "--tag", "node=birch"), [1, 2, 4, 8, 16])


def test_https_with_a_password_and_a_query_that_no_message_shows(start, tmp_path):
    secrets = Secrets(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "node.pem", tmp_path / "node.key")
    (tmp_path / "password").write_text("\ufeffhunter2\r\n")
    with Exporter(tls).listen() as guarded, Exporter(tls, "127.0.0.2").listen() as misnamed, \
            Exporter().listen() as open_one:
        flags = [*QUICK, "--scrape", f"https://prom@localhost:{guarded.port}?key=hunter3",
                 *scrapes(misnamed, open_one), "--scrape-ca", secrets.ca]
        done = run(WELFORDD, "--http", "off", *flags, status=None)
        assert "needs --scrape-password" in done.stderr
        node = start(None, *flags, "--scrape-password", tmp_path / "password", http=True)[0]
        guarded.give("secret 1\n", whole(b"", status=401))
        open_one.give()
        assert_accurate(node.series("secret"), [1])
        asked = guarded.requests[0]
        assert asked.path == "/metrics?key=hunter3"
        assert base64.b64decode(asked.headers["Authorization"].split()[1]) == b"prom:hunter2"
        assert "Authorization" not in open_one.requests[0].headers
        assert "its certificate" in wait_until(lambda: source(node, misnamed)["error"])
        said = node.log + node.welford("status").stdout + web.get(node, "/metrics").body.decode()
        assert "status 401" in said and "hunter" not in said


@pytest.mark.parametrize("urls, cause", [
    (["http://gpu17.invalid:9400/metrics"], '"gpu17.invalid" is not this host'),
    (["192.0.2.1:9100"], '"192.0.2.1" is not this host'),
    (["http://[2001:db8::1]:9100"], "is not this host"),
    (["http://prom:hunter2@localhost:9100/"], "give --scrape-password FILE"),
    (["http://prom:hunter2@/"], "not one URL"),
    (["localhost:9100 localhost:9400"], "not one URL"),
    (["9100"], "not one URL"),
    (["ftp://localhost/metrics"], "neither http:// nor https://"),
    (["localhost:9100", "http://127.0.0.1:9100/metrics"], "would count twice"),
    ([f"localhost:{9100 + i}" for i in range(17)], "at most 16"),
])
def test_a_bad_url_is_refused_at_the_start(urls, cause):
    done = run(WELFORDD, "--check-config", *(f"--scrape={url}" for url in urls), status=None)
    assert done.returncode != 0 and cause in done.stderr and "hunter2" not in done.stderr


def test_a_host_may_go_by_its_own_name_if_that_resolves_to_it(start, hosts, tmp_path):
    own, address = socket.gethostname().partition(".")[0], "10.77.0.254"
    names = own, address, "[::1]", "0.0.0.0", "LOCALHOST"
    run(WELFORDD, "--check-config", *(f"--scrape={name}:{i}" for i, name in enumerate(names, 1)))
    (tmp_path / "hosts").write_text(f"127.0.0.1 localhost {own}\n{address} {own}.here.invalid\n"
                                    f"{hosts[0].ip} {own}.there.invalid\n")
    prefix = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"',
              tmp_path / "hosts"]
    with Exporter(host=address).listen() as exporter:
        node = start(None, *QUICK, "--scrape", f"{own}.here.invalid:{exporter.port}",
                     "--scrape", f"{own}.there.invalid:9100", prefix=prefix)[0]
        exporter.give("near 1\n")
        assert_accurate(node.series("near"), [1])
        assert "not this host's" in wait_until(lambda: node.status()["sources"][1]["error"])


def work_out(pages, added):
    """The samples that these scrapes must give, by name and tags, apart from summaries' own."""
    values = defaultdict(list)
    for page in pages:
        types = dict(re.findall(r"(?m)^# TYPE (\S+) (\S+)", page))
        for name, labels, value in re.findall(r"(?m)^(\w+)(\{.*\})? (\S+)$", page):
            tags = {"exported_node" if key == "node" else key: re.sub(r'\\(["\\])', r"\1", text)
                    for key, text in re.findall(r'(\w+)="((?:\\.|[^"\\])*)"', labels) if text}
            kind = {"summary": "gauge"}.get(types.get(name), types.get(name, "counter"))
            tags |= added | ({} if kind == "untyped" else {"metric_type": kind})
            values[name, frozenset(tags.items())].append(float(value))
    for (name, tags), read in values.items():
        if ("metric_type", "counter") in tags:
            samples, top = [], read[0]
            for value in read[1:]:
                is_reset = value < top * 0.999
                samples.append(value if is_reset else max(value - top, 0))
                top = value if is_reset else max(value, top)
            read = samples
        if read:
            yield (name, tags), read


def test_node_exporter(start):
    """One node scrapes it through a recording. Another does so itself, with the manual's flags."""
    manual = (ROOT / "docs/exporters.md").read_text().replace("\\\n", "")
    example = re.search(r"(?s)```sh\nwelfordd (.*?)```", manual)[1]
    with node_exporter() as url, Exporter().listen() as recording:
        flags = shlex.split(example.replace("http://localhost:9100/metrics", url))
        direct = start(None, *flags, "--scrape-interval", "100ms")[0]
        node = start(None, *QUICK, *scrapes(recording))[0]
        pages = [fetch(url).decode() for _ in range(4)]
        recording.give(*pages)
        status = node.status()
        expected = dict(work_out(pages, {"node": status["node"], "exporter": str(recording.port)}))
        found = {(row["name"], frozenset(row["tags"].items())): row
                 for row in node.query()["series"]}
        assert len(expected) > 200 and not any(status["refused"].values())
        assert {name for name, _ in found.keys() - expected.keys()} <= {"go_gc_duration_seconds"}
        for key, samples in expected.items():
            assert_accurate(found[key], samples)

        wait_until(lambda: direct.query("node_cpu_seconds_total")["series"], "two scrapes")
        only = [flags[i + 1] for i, flag in enumerate(flags) if flag == "--scrape-only"]
        assert {row["name"] for row in direct.query()["series"]} == {
            name for name, _ in expected if any(fnmatchcase(name, pattern) for pattern in only)}
        assert direct.series("node_load1")["tags"] == {
            "node": status["node"], "exporter": str(urlsplit(url).port), "metric_type": "gauge"}
