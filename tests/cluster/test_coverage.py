"""Real clusters own up to late nodes and gaps, in every form of an answer."""

import re
import time
from datetime import datetime

from harness import wait_until
from lasting import Hosts
from web import get


def metrics(node, path):
    lines = get(node, path).body.decode().splitlines()
    return {line.rpartition(" ")[0]: float(line.rpartition(" ")[2])
            for line in lines if not line.startswith("#")}


def window_after(node, unix_seconds):
    """The first window of a second that begins after that time."""
    def ask():
        window = node.query("--window", "1s")["window"]
        return datetime.fromisoformat(window["from"]).timestamp() > unix_seconds and window

    return wait_until(ask, "a later window")


def test_a_healthy_cluster_covers_all_and_says_nothing(start):
    cluster = start(3, http=True)
    cluster[1].push("x", [1])
    for node in cluster:
        for window in [], ["--window", "1s"]:
            assert node.query(*window)["window"]["covered"] == 1
        assert "GAPS" not in node.welford("query", "--fresh").stdout
        assert get(node, "/v1/status").json["warnings"] == []
        assert metrics(node, "/metrics/global")["welford_answer_covered_ratio"] == 1


def test_a_stopped_rank_is_named_late_until_it_goes_on(site):
    cluster = site.start("ash birch cedar", http=True)
    cluster[0].push("x", [1])
    for node in cluster:
        node.query()
    with cluster[2].stopped():
        for node in cluster[0], cluster[1]:
            wait_until(lambda: get(node, "/v1/query").json["late"] == ["cedar"], "cedar to be late")
            assert "\nLATE: cedar\n" in node.welford("query").stdout
            tree = get(node, "/v1/status").json["tree"]
            assert [each["late"] for each in tree] == [False, False, True]
            found = metrics(node, "/metrics")
            assert [found[f'welford_node_late{{node="{each["name"]}"}}'] for each in tree] == [
                0, 0, 1]
            wait_until(lambda: node.status()["stale"], "a stale status")
            assert get(node, "/healthz").status == 200
    for node in cluster:
        wait_until(lambda: node.query()["late"] == [], "no node to be late")


def test_a_pause_between_jobs_is_a_gap_of_its_length(site):
    first = site.start("ash birch")
    first[0].push("x", [1])
    wait_until(lambda: first[0].query()["window"]["seconds"] > 2, "a span of two seconds")
    surely_up = time.time()
    first.drain()
    surely_down = time.time()
    wait_until(lambda: time.time() > surely_down + 2, "the pause")
    still_down = time.time()
    node = site.start("ash birch", http=True)[1]
    node.query()
    up_again = time.time()

    window = get(node, "/v1/query", fresh=1).json["window"]
    gap = (1 - window["covered"]) * window["seconds"]
    rounding = 0.1
    assert still_down - surely_down - rounding <= gap <= up_again - surely_up + rounding
    text = node.welford("query").stdout
    assert " (1 restart), " in text.splitlines()[0] and "\nGAPS: " in text
    assert 0 < metrics(node, "/metrics/global")["welford_answer_covered_ratio"] < 1
    assert window_after(node, up_again)["covered"] == 1


def test_an_absent_node_is_a_gap_of_its_share(start, tmp_path):
    (tmp_path / "hosts").write_text("ash\nbirch\n")
    node = start(3, "--node", "ash", "--hostfile", tmp_path / "hosts")[1]
    node.query()
    all_up = time.time()  # the ranks began moments apart
    assert window_after(node, all_up)["covered"] == 0.75
    text = node.welford("query", "--window", "1s", status=1).stdout
    assert "\nABSENT: birch\nGAPS: 75% of" in text


def test_a_node_with_no_job_yet_says_nothing_of_the_cluster():
    with Hosts("ash birch cedar") as hosts:
        node = hosts.nodes[1]
        answer = get(node, "/v1/query").json
        assert (answer["epoch"], answer["stale"], answer["window"]["covered"]) == (0, True, 0)
        assert node.query(fresh=False)["error"]["reason"] == "failed"
        for done in (node.welford("query", status=1), node.welford("status"),
                     node.welford("compare", "x", "--by", "node", status=1),
                     node.welford("status", "--wait", "2s", status=3)):
            text = done.stdout + done.stderr
            assert "has not joined a job yet" in text
            assert not re.search("ABSENT|0 series|no series matches|Epoch", text)
        assert not [name for name in metrics(node, "/metrics") if re.search("node_|series$", name)]
        assert metrics(node, "/metrics/global")["welford_answer_covered_ratio"] == 0
        assert get(node, "/healthz").status == 200


def test_a_lost_voter_is_marked_and_warned_of():
    with Hosts("ash birch cedar dogwood") as hosts:
        ash, birch, cedar, dogwood = hosts.nodes
        hosts.form(hosts.nodes)
        hosts.form([ash, birch, dogwood])
        status = get(dogwood, "/v1/status").json
        assert [node["name"] for node in status["tree"] if node["voter"]] == [
            "ash", "birch", "cedar"]
        (warning,) = status["warnings"]
        text = dogwood.welford("status", "--wait", "60s").stdout
        assert "cedar" in warning and f"\nWARNING: {warning}\n" in text
        assert re.search(r"\ncedar .* ABSENT +voter\n", text)
        found = metrics(dogwood, "/metrics")
        assert found["welford_warnings"] == 1
        assert re.findall(r'node_voter{node="(\w+)"}', " ".join(found)) == ["ash", "birch", "cedar"]
