"""`welford push` on tables."""

import csv
import json
import random
import subprocess

import pytest

from datasets import DATA, needs_public_data
from exact import assert_accurate
from harness import TIMEOUT_SECONDS, WELFORD, environment, wait_until


def save(rows, delimiter=",", comma=False, quote="", bom="", end="\n"):
    def cell(text):
        return quote + (text.replace(".", ",") if comma else text) + quote

    return (bom + "".join(delimiter.join(map(cell, row)) + end for row in rows)).encode()


FORMS = [dict(delimiter=";"), dict(delimiter="\t"), dict(delimiter=";", comma=True),
         dict(comma=True, quote='"'), dict(quote='"'), dict(bom="\ufeff"), dict(end="\r\n"),
         dict(delimiter=";", comma=True, quote='"', bom="\ufeff", end="\r\n")]


@pytest.fixture
def push(cluster, name, tmp_path):
    def push_file(data, *args, status=0, name=name):
        path = tmp_path / "table.CSV"
        path.write_bytes(data)
        return cluster[0].welford("push", name, "--file", path, *args, status=status)

    return push_file


def assert_same_bits(node, name, push, original, rows):
    """Returns the figures of each series, by header."""
    push(original, name=f"{name}.original")
    for number, form in enumerate(FORMS):
        push(save(rows, **form), name=f"{name}.{number}")
    node.welford("push", f"{name}.pipe", "--format", "csv", input=save(rows, **FORMS[-1]))
    saved = {}
    for series in node.query(f"{name}.*")["series"]:
        form, header = series["name"].removeprefix(f"{name}.").split(".")
        saved.setdefault(form, {})[header] = {**series, "name": header}
    assert len(saved) == len(FORMS) + 2
    for form, figures in saved.items():
        assert figures == saved["original"], form
    return saved["original"]


@needs_public_data
@pytest.mark.parametrize("stem", ["ec2_cpu_utilization_5f5533", "ec2_network_in_257a54"])
def test_nab_files_give_the_same_bits_however_saved(cluster, name, push, stem):
    original = (DATA / "nab" / f"{stem}.csv").read_bytes()
    rows = list(csv.reader(original.decode().splitlines()))
    figures = assert_same_bits(cluster[0], name, push, original, rows)
    assert list(figures) == ["value"]
    assert_accurate(figures["value"], [float(row[1]) for row in rows[1:]])


def noisy_table(count, gap):
    rng = random.Random(1)
    rows = [[repr(rng.gauss(mean, 1)) for mean in (0, 1e9, -5)] for _ in range(count)]
    if gap:
        rows[count // 2][1] = ""
    return [["a", "b", "c"], *rows]


@pytest.mark.parametrize("gap", [False, True])
def test_several_columns_give_the_same_bits_however_saved(cluster, name, push, gap):
    table = noisy_table(5000, gap)
    assert list(assert_same_bits(cluster[0], name, push, save(table), table)) == table[0]


def test_a_long_table_is_accurate(cluster, name, push):
    table = noisy_table(12000, gap=True)
    push(save(table, **FORMS[-1]))
    for header, *cells in zip(*table):
        assert_accurate(cluster[0].series(f"{name}.{header}"), [float(c) for c in cells if c])


def test_tag_columns_group_rows(cluster, name, push):
    rows = [[f"n{i % 300}", str(i), str(-i)] for i in range(20000)]
    done = push(save([["HOST", "Watts", "other"], *rows]), "--column", "watts",
                "--tag-column", "host", "-t", "job=a")
    assert done.stderr == ""
    found = cluster[0].query(f"{name}.*")["series"]
    assert len(found) == 300
    for series in found:
        values = range(int(series["tags"]["host"][1:]), 20000, 300)
        assert (series["name"], series["tags"]["job"]) == (f"{name}.watts", "a")
        assert series["last"] == values[-1]
        assert_accurate(series, values)


def test_a_file_is_judged_whole_before_anything_is_sent(cluster, name, push):
    opening = b"host;v\n" + b"n1;1,250\n" * 40000
    said = push(opening, "--skip-invalid", status=1).stderr
    assert "line 2" in said and "--decimal" in said
    assert "line 40003" in push(opening + b"n1;0,5\nn1;oops\n", status=1).stderr
    assert cluster[0].query(f"{name}.*")["series"] == []

    done = push(opening + b"n1;0,5\nn1;oops\nn1;NA\n", "--skip-invalid", "--json")
    assert 'taking "v" with decimal commas; leaving "host" (text)' in done.stderr
    counts = json.loads(done.stdout)
    assert (counts["acknowledged"], counts["invalid"], counts["missing"]) == (40001, 1, 1)
    assert cluster[0].series(f"{name}.v")["sum"] == 50000.5


def test_a_slow_pipe_is_pushed_as_it_comes(cluster, name):
    command = [WELFORD, "push", name, "-s", cluster[0].address, "--tag-column", "index",
               "--column", "power.draw"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, env=environment(), bufsize=0) as process:
        process.stdin.write(b"index, name, power.draw [W]\n0, A100, 61.25 W\n1, A100, [N/A]\n")
        wait_until(lambda: cluster[0].query(f"{name}.*")["series"])
        process.communicate(b"0, A100, 70.75 W\n0, A100, ERR!\n", TIMEOUT_SECONDS)
    assert process.returncode == 4
    series = cluster[0].series(f"{name}.power.draw")
    assert (series["tags"], series["count"], series["mean"]) == ({"index": "0"}, 2, 66)


@pytest.mark.parametrize("args", [["--decimal", "dot"], ["--delimiter", ";;"], ["--totals", "no"],
                                  ["--tables", "2"],
                                  ["--header-line", "-1"], ["--column", "v", "--format", "f64"]],
                         ids=lambda args: args[0].lstrip("-"))
def test_wrong_usage_names_the_option(push, args):
    assert args[0] in push(b"v\n1\n", *args, status=2).stderr
