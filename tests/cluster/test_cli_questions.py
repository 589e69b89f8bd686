"""`welford query` over windows and groups, `compare` and `delete`, and the examples of them."""

import json
import os
import random
import re
import socket
from collections import defaultdict
from fractions import Fraction

import pytest

from asking import without_rates
from datasets import DATA, needs_public_data
from exact import Exact, assert_accurate
from harness import BUILD, ROOT, run, wait_until

USER = {"PATH": f"{BUILD / 'bin'}:{os.environ['PATH']}",
        "OMPI_ALLOW_RUN_AS_ROOT": "1", "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1"}


def spread(cluster, name, groups, tag="host"):
    """Deals the samples of every group out to all nodes."""
    lines = [f"{name} {value!r} {tag}={group}\n" for group in groups for value in groups[group]]
    for node in cluster:
        node.welford("push", input="".join(lines[node.rank::len(cluster)]))


def compare(node, *args, **options):
    return node.welford("compare", "--fresh", *args, **options)


def nist_groups(name):
    groups = defaultdict(list)
    for line in filter(str.strip, (DATA / "nist" / f"{name}.dat").read_text().splitlines()[60:]):
        group, value = line.split()
        groups[group].append(float(value))
    return groups


def generated_groups(name):
    """Of the same shape and scale as NIST's."""
    rng = random.Random(name)
    groups, size, centre, noise = {"SiRstv": (5, 5, 196.2, 0.1),
                                   "AtmWtAg": (2, 24, 107.86814, 1.5e-5)}[name]
    return {group: [rng.gauss(centre + group * noise / 2, noise) for _ in range(size)]
            for group in range(groups)}


@pytest.mark.parametrize("source", [pytest.param(nist_groups, marks=needs_public_data),
                                    generated_groups])
@pytest.mark.parametrize("dataset, offset", [("SiRstv", 0), ("SiRstv", 1e12),
                                             ("AtmWtAg", 0), ("AtmWtAg", 1e8)])
def test_the_sums_of_squares_are_exact(cluster, name, source, dataset, offset):
    groups = {key: [value + offset for value in values] for key, values in source(dataset).items()}
    spread(cluster, name, groups)
    parts = [Exact.of(values) for values in groups.values()]
    whole, within = sum(parts, Exact()), sum(part.m2 for part in parts)
    between = whole.m2 - within
    f = between / (len(parts) - 1) / (within / (whole.count - len(parts)))
    for window in [], ["--window", "1h"]:
        done = compare(cluster[2], name, "--by", "host", "--json", *window)
        anova = json.loads(done.stdout)["anova"]
        for key, truth in ("between_ss", between), ("within_ss", within), ("f", f):
            error = abs(Fraction(anova[key]) / truth - 1)
            assert error <= Fraction(1, 10**12)


def noisy_hosts(seed, slow=()):
    """Hosts that differ by 1%, with steps that vary by 5%, and 1% of them stragglers."""
    rng = random.Random(seed)
    speeds = {f"gpu-{i:02}": rng.gauss(0.5, 0.005) * (1.08 if i in slow else 1) for i in range(64)}
    return {host: [mean * rng.lognormvariate(0, 0.05) * (1.5 if rng.random() < 0.01 else 1)
                   for _ in range(200)] for host, mean in speeds.items()}


def test_two_slow_hosts_of_64_come_first(cluster, name):
    spread(cluster, name, noisy_hosts(1, slow=(17, 40)))
    groups = json.loads(compare(cluster[1], name, "--by", "host", "--json").stdout)["series"]
    assert {group["tags"]["host"] for group in groups[:2]} == {"gpu-17", "gpu-40"}
    assert [group["odd"] for group in groups] == [True] * 2 + [False] * 62

    lines = compare(cluster[1], name, "--by", "host").stdout.splitlines()
    assert re.fullmatch(r"2 of 64 groups stand out: gpu-(17|40) \(high\), gpu-(17|40) \(high\)\.",
                        lines[-1])
    rows = [line for line in lines if line.startswith("gpu-")]
    assert len({row.index("│") for row in rows}) == 1 and max(map(len, lines)) <= 80
    for row, group in zip(rows, groups, strict=True):
        low, high = (side.count("█") for side in row.split("│"))
        assert high - low == round(min(group["score"], 8)) and ("ODD" in row) == group["odd"]

    low = compare(cluster[1], name, "--by", "host", "--direction", "low").stdout
    assert low.endswith("None of the 64 groups stands out as low.\n")


def test_healthy_hosts_raise_no_alarm(cluster, name):
    spread(cluster, name, noisy_hosts(2))
    assert compare(cluster[0], name, "--by", "host").stdout.endswith(
        "None of the 64 groups stands out.\n")


def test_a_memory_total_that_is_4_kb_lower_on_60_of_200_hosts(cluster, name):
    spread(cluster, name, {i: [263846100 - 4 * (i < 60)] * 3 for i in range(200)})
    text = compare(cluster[0], name, "--by", "host").stdout
    assert text.endswith("Two populations: 60 of 200 groups stand apart from the rest.\n"
                         "Beyond that, none of the 200 groups stands out.\n")
    assert len(re.findall(r"apart +█", text)) == 60 and "ODD" not in text


def test_min_effect_and_top(cluster, name):
    means = {**{f"h{i}": 1000 for i in range(17)}, "bit": 1005, "slow": 1030, "slower": 1100}
    spread(cluster, name, {host: [mean] * 3 for host, mean in means.items()})

    def ask(*args):
        return compare(cluster[0], name, "--by", "host", *args).stdout

    assert ask().endswith("1 of 20 groups differs by less than the minimum effect of 1%.\n"
                          "2 of 20 groups stand out: slower (high), slow (high).\n")
    assert re.search(r"(?m)^bit .* \+0\.5% .* slight ", ask())
    assert ask("--min-effect", "5%").endswith("1 of 20 groups stands out: slower (high).\n")
    assert ask("--min-effect", "0", "--top", 1).endswith("stand out: slower (high) and 2 more.\n")
    answer = json.loads(ask("--top", 3, "--json"))
    assert [(group["odd"], group["slight"]) for group in answer["series"]] == [
        (True, False), (True, False), (False, True)]
    assert answer["comparison"]["groups"] == 20


@pytest.mark.parametrize("groups, verdict", [
    ({"a": [9, 11] * 50, "b": [11, 13] * 50},
     "a is lower than the other group by 2 (17%), which is beyond noise."),
    ({"a": [10, 14], "b": [8, 12]},
     "a is higher than the other group by 2 (20%), which is within noise."),
    ({"a": [3], "b": [0]},
     "a is higher than the other group by 3, with too few samples to tell noise."),
    ({"a": [1, 3], "b": [2, 2]}, "The two groups have the same mean."),
], ids=["beyond", "within", "unknown", "same"])
def test_two_groups_get_their_difference(cluster, name, groups, verdict):
    spread(cluster, name, groups)
    assert compare(cluster[0], name, "--by", "host").stdout.splitlines()[-1] == verdict


def test_too_few_groups_and_a_missing_tag(cluster, name):
    spread(cluster, name, {"a": [1, 1], "b": [9, 9]})
    cluster[0].push(name, [5])
    text = compare(cluster[0], name, "--by", "host").stdout
    assert "Too few groups" in text and "LEFT OUT: 1 series" in text and "ODD" not in text
    answer = json.loads(compare(cluster[0], name, "--by", "host", "--json").stdout)
    assert answer["anova"] == {"between_ss": 64, "within_ss": 0, "f": None}
    assert answer["comparison"]["too_few"] and answer["comparison"]["left_out"] == 1

    assert "--tag-by-node" in compare(cluster[0], name, "--by", "node", status=1).stderr
    assert 'the tag "rack"' in compare(cluster[0], name, "--by", "rack", status=1).stderr
    assert "--tag-by-node" in cluster[0].welford("query", name, "--by", "node").stderr
    assert "no series matches" in compare(cluster[0], name + "x", "--by", "host", status=1).stderr


def test_merge_and_by(cluster, name):
    cluster[0].welford("push", input="".join(
        f"{name} {i} rack={i % 2} job={i % 3} i={i}\n" for i in range(60)))
    merged = cluster[1].series(name, "--merge")
    assert merged["tags"] == {}
    assert_accurate(merged, range(60))
    assert_accurate(cluster[1].series(name, "--by", "rack", "-t", "rack=1"), range(1, 60, 2))
    groups = cluster[1].query(name, "--by", "rack, job")["series"]
    assert without_rates(groups) == without_rates(
        cluster[2].query(name, "--by", "job", "--by", "rack")["series"])
    assert [(group["tags"], group["count"]) for group in groups] == [
        ({"job": job, "rack": rack}, 10) for job in "012" for rack in "01"]


def test_a_window_leaves_old_samples_out_and_says_when_it_is_clipped(start):
    node = start(None, "--history", "500x100ms,10x10s")[0]
    node.push("x", [1, 3])
    assert node.series("x")["count"] == 2
    wait_until(lambda: not node.query("x", "--window", "100ms")["series"], "the window to pass")
    assert "samples in the window" in node.welford("query", "x", "--window=100ms", status=1).stderr
    assert node.query("x", "--window", "100ms")["window"]["clipped"] is False
    node.push("x", [8])

    answer = node.query("x", "--window", "1h", "--timeline")
    assert answer["window"]["clipped"] and answer["window"]["requested_seconds"] == 3600
    old, new = answer["series"][0]["buckets"]
    assert [old[key] for key in ("count", "mean", "stddev", "min", "max")] == [2, 2, 1, 1, 3]
    assert new["mean"] == 8 and old["from"] < old["to"] <= new["from"]
    text = node.welford("query", "x", "--window", "1h", "--timeline").stdout
    assert "CLIPPED: the window of 1h is longer than the history kept so far" in text
    assert [row.split()[-8] for row in text.splitlines()[-3:]] == ["4", "2", "8"]


def test_delete(cluster, name):
    spread(cluster, name, {"a1": [1], "a2": [2], "b": [3]})
    assert "Would delete 2 series" in cluster[0].welford(
        "delete", name, "-t", "host=a*", "--dry-run").stdout
    done = cluster[1].welford("delete", name, "-t", "host=a*", "--json")
    assert json.loads(done.stdout)["deleted"] == 2
    assert [node.series(name)["sum"] for node in cluster] == [3, 3, 3]
    assert "Deleted 1 series" in cluster[2].welford("delete", name).stdout
    assert "no series matches" in cluster[2].welford("delete", name, status=1).stderr


def test_a_delete_without_a_reply_is_in_doubt(start):
    cluster = start(2)
    with cluster[1].stopped():
        done = cluster[0].welford("delete", "x", "--timeout", "1s", status=4)
    assert "may or may not" in done.stderr


def test_status_names_what_fills_the_cap(start):
    node = start(None, "--max-series", 10, "--expire", "1h")[0]
    node.welford("push", input="".join(f"many 1 i={i}\n" for i in range(9)) + "one 1\n")
    node.query()
    status = node.status()
    assert status["top_names"] == [{"name": "many", "series": 9}, {"name": "one", "series": 1}]
    assert status["expire_seconds"] == 3600 <= status["history_seconds"]
    assert re.search(r"AT --max-series.*\nNAME +SERIES\nmany +9\n", node.welford("status").stdout)


def test_the_readme_finds_the_slow_node():
    section = (ROOT / "README.md").read_text().partition("## Finding a slow node")[2]
    commands, shown = re.findall(r"```\w*\n(.*?)```", section, re.S)[:2]
    tidy = "trap 'jobs -p | xargs -r kill' EXIT\n"
    output = run("bash", "-eo", "pipefail", "-c", tidy + commands, env=USER).stdout
    host = socket.gethostname().partition(".")[0]
    assert output.endswith(f"1 of 4 groups stands out: {host}-2 (high).\n")
    assert re.sub(rf"\b{re.escape(host)}(?=[- ])", "ash",
                  output[output.index("GROUP"):]).split() == shown.split(), output


def test_the_heat_example_ends_once_it_has_converged(cluster):
    output = run(ROOT / "client/examples/heat-job.sh", 3, "1e-9", "50s",
                 env={**USER, "WELFORD_SERVER": cluster[1].address}).stdout
    assert "holds for 3 series" in output
    assert sorted(re.findall(r"rank (\d): from (\S+) to (\S+)", output)) == [
        ("0", "96.0000", "68.0000"), ("1", "64.0000", "36.0000"), ("2", "32.0000", "4.0000")]
    assert cluster[0].series("heat.change", "--merge")["max"] > 1e-3
