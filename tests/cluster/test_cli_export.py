"""An answer as CSV, from the command and over HTTP."""

import csv
import io

import pytest

import web
from harness import welford


@pytest.fixture(scope="module")
def node(start_shared):
    return start_shared(None, statsd=True, http=True)[0]


def table_of(text):
    return list(csv.reader(io.StringIO(text, newline=""), strict=True))


def test_every_figure_has_the_bits_of_the_json(node, name):
    node.push(name, [-0.1, -1e-300, -2 / 3])
    series = node.series(name, "--quantile", "0.25")
    done = node.welford("query", name, "--csv", "--quantile", "0.25")
    row = dict(zip(*table_of(done.stdout), strict=True))
    assert done.stderr == "" and row["name"] == name
    assert float(row["p25"]) == series["quantiles"]["0.25"]
    for key in set(series) - {"name", "tags", "quantiles", "rate", "count_rate"}:
        assert (float(row[key]) if row[key] else None) == series[key], key


def test_no_name_or_tag_becomes_a_formula(node):
    cells = {"=1+1": "'=1+1", "+1": "'+1", "-1+1": "'-1+1", "@SUM(A1)": "'@SUM(A1)",
             "＝1": "'＝1", "＠a": "'＠a", "\u3000=1": "'\u3000=1", '"=1': "'\"=1", "'a": "''a",
             "-inf": "'-inf", "a;=1;b": "a;'=1;b", "-2.5": "-2.5", 'a,"b"': 'a,"b"', "a-b": "a-b"}
    for text in cells:
        node.welford("push", "-t", f"risky={text}", "--", text, 1)
    node.welford("push", "keys", 1, "-t", "risky=x", "-t", "@k=1", "-t", "count=2",
                 "-t", "tag.count=3", "-t", "name=4")
    header, *rows = table_of(node.welford("query", "-t", "risky=*", "--fresh", "--csv").stdout)
    assert header[:7] == ["name", "'@k", "tag.count", "tag.name", "risky", "tag.tag.count",
                          "from_utc"]
    assert sorted(row[:6] for row in rows) == sorted(
        [["keys", "1", "2", "4", "x", "3"],
         *([cell, "", "", "", cell, ""] for cell in cells.values())])


def test_a_tag_on_the_last_page_has_its_column(node, tmp_path):
    node.statsd("".join(f"paged.{i:05}:{i}|h|#a:{i}\n" for i in range(20000)))
    node.statsd("paged.z:1|h|#z:1\n")
    options = "query", "paged.*", "--fresh", "--csv"
    expected = [["name", "a", "z"], *([f"paged.{i:05}", str(i), ""] for i in range(20000)),
                ["paged.z", "", "1"]]
    text = node.welford(*options, env={"TMPDIR": str(tmp_path)}).stdout
    assert [row[:3] for row in table_of(text)] == expected and not list(tmp_path.iterdir())
    whole = web.get(node, "/v1/query", pattern="paged.*", format="csv")
    assert [row[:3] for row in table_of(whole.body.decode())] == expected
    assert "Welford-Warnings" not in whole.headers
    for limit in 3, 15000:
        cut = web.get(node, "/v1/query", pattern="paged.*", format="csv", limit=limit)
        assert [row[:2] for row in table_of(cut.body.decode())] == [
            row[:2] for row in expected[:limit + 1]]
        assert cut.headers["Welford-Warnings"] == "truncated"
    done = node.welford(*options, env={"TMPDIR": str(tmp_path / "missing")}, status=1)
    assert done.stdout == "" and "missing: No such file" in done.stderr


def test_too_many_different_tags_are_refused_before_any_row(node):
    node.statsd("".join(f"wide:1|h|#k{i}:v\n" for i in range(256)))
    assert len(table_of(node.welford("query", "wide", "--fresh", "--csv").stdout)) == 257
    node.statsd("wide:1|h|#more:v\n")
    done = node.welford("query", "wide", "--fresh", "--csv", status=1)
    assert done.stdout == "" and "up to 256 different tags" in done.stderr
    assert web.get(node, "/v1/query", pattern="wide", format="csv").error == (400, "bad_request")


def test_no_match_gives_only_the_header(node):
    assert len(table_of(node.welford("query", "nothing", "--csv", status=1).stdout)) == 1


@pytest.mark.parametrize("options, why", [
    ("query --csv --json", "--csv or --json"), ("query --csv --histogram", "--csv or --histogram"),
    ("query --from 14:00 --window 1h", "--from or --window"), ("query --step 0", "above 0"),
    ("query --to 01/02/2027", "--to: \"01/02/2027\" is ambiguous"),
    ("query x --from yesterday 02:00", "quote a time"),
    ("compare x --by a --step 1h", "only with --json or --csv")])
def test_wrong_usage_is_named(options, why):
    assert why in welford(*options.split(), status=2).stderr
