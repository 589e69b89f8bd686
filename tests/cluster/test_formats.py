"""State folders that releases wrote, which stores/make describes."""

import json
import shutil
import tarfile
from pathlib import Path

import pytest

from archived import DAY_MS, files_of, now_ms, shifted_clock, wait_filed
from asking import ask, ask_all
from exact import assert_accurate
from web import push_once, request
from wire import Client, statistics_dict

STORES = Path(__file__).with_name("stores")
FORMAT = 2
HISTORY = "--history", "9x3650d"  # however old the files are by now


def unpack(site, version):
    with tarfile.open(STORES / f"format-{version}.tar.gz") as archive:
        archive.extractall(site.state)


def format_of(site, node):
    return int.from_bytes(site.files(node)["store.db"][60:64], "big")


def soon_after_it_was_stored(site, tmp_path):
    return shifted_clock(tmp_path, int((site.state / "time").read_text()) + 60 - now_ms() // 1000)


def young(series):
    """Leaves out those of the archive, which has them only while the files are young."""
    return [one for one in series if not one.name.startswith(b"old.")]


def assert_whole(cluster):
    assert_accurate(cluster[0].series("x", "-t", "k=v"), [1, 2, 30, 40, 500])
    assert {"old.kept": 108} | ask_all(cluster) == \
        {"early": 9, "old.kept": 108, "x v": 573, "y": 0.25, "z": 7}
    lately = ask(cluster[0], window_ms=2**60, timeline=True)
    assert lately.coverage.from_unix_ms > ask(cluster[0]).coverage.from_unix_ms
    assert {s.name: [b.count for b in s.buckets] for s in young(lately.series)} == \
        {b"x": [1, 1, 3], b"y": [1], b"z": [1]}
    assert [s.last for s in young(lately.series)] == [500, 0.25, 7]
    assert [s.last for s in young(ask(cluster[0]).series)] == [9, 500, 0.25, 7]
    assert_accurate(cluster[0].series("y"), [0.25])
    assert cluster[0].query()["absent"] == ["birch"]


@pytest.mark.parametrize("hosts", ["ash ash", "ash"], ids=["as stored", "adopted"])
@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_format_opens_whole_and_goes_on(site, version, hosts):
    unpack(site, version)
    assert format_of(site, "ash") == version
    site.start(hosts, *HISTORY).kill()
    cluster = site.start("ash ash", *HISTORY)
    assert_whole(cluster)
    for window in [], ["--window", "3650d"]:  # format 1 holds no sketches
        assert cluster[0].series("x", *window)["quantiles"] == \
            (None if version == 1 else {"0.5": 30, "0.9": 500, "0.99": 500})
    with Client(cluster[1], **json.loads((site.state / "stream.json").read_text())) as client:
        assert (client.welcome.resumed, client.last_batch) == (True, 2)
        client.push("x", [-1], {"k": "v"})
    assert cluster[0].series("x")["last"] == -1
    cluster.drain()
    assert format_of(site, "ash") == format_of(site, "ash-1") == FORMAT


@pytest.mark.parametrize("version", range(2, FORMAT + 1))  # format 1 holds no readings
def test_a_stored_gauge_goes_on_from_its_reading(site, version):
    unpack(site, version)
    node = site.start("ash ash", *HISTORY, statsd=True)[0]
    node.statsd("gone:-2|g|#k:v\n")
    assert node.series("gone")["last"] == 7


@pytest.mark.parametrize("version", range(1, FORMAT + 1))
def test_a_stored_format_remembers_pushes(site, version):
    unpack(site, version)
    for _ in range(2):
        cluster = site.start("ash ash", *HISTORY, http=True)
        answer = push_once(cluster[0], "stored", "z:7|h\nbad\n").json
        assert (answer["accepted"], answer["refusals"][0]["reason"]) == (1, "malformed_line")
        assert ask_all(cluster)["z"] == (14 if version == 1 else 7)  # format 1 holds no receipts
        cluster.kill()


@pytest.mark.parametrize("version", range(2, FORMAT + 1))  # format 1 holds neither
def test_a_stored_format_remembers_points_and_totals(site, tmp_path, version):
    unpack(site, version)
    prefix = soon_after_it_was_stored(site, tmp_path)
    for flags, line in ([], (site.state / "line").read_bytes()), \
            (["--cumulative", "t.*"], b"t total=58"):
        cluster = site.start("ash ash", *HISTORY, *flags, http=True, prefix=prefix)
        assert request(cluster[0], "POST", "/write", line, validate=False).status == 204
        found = cluster[0].query("t.*")["series"]
        cluster.kill()
    assert [each["sum"] for each in found] == [8]


@pytest.mark.parametrize("kind", ["store", "backup"])
@pytest.mark.parametrize("version", range(2, FORMAT + 1))  # format 1 holds no archive
def test_a_stored_archive_is_read_and_finishes_its_work(site, tmp_path, version, kind):
    unpack(site, version)
    store = site.state / ("ash" if kind == "store" else "elm")
    assert any(b"gone" in path.read_bytes() for path in files_of(site.state / "ash"))
    flags = ["--restore", STORES / f"format-{version}.backup"] * (kind == "backup")
    cluster = site.start(f"{store.name} {store.name}", *HISTORY, *flags,
                         prefix=soon_after_it_was_stored(site, tmp_path))
    for _ in "as stored", "filed":
        answer = ask(cluster[1], "old.*", window_ms=2**60)
        (series,) = answer.series
        assert_accurate(statistics_dict(series), [3, 5, 100])
        assert series.figures.values[0] == 5 and not answer.coverage.gaps
        wait_filed(cluster[0], store, files=1)
    assert b"gone" not in files_of(store)[0].read_bytes()


def test_format_1_gets_an_archive_that_begins_with_its_history(site, tmp_path):
    unpack(site, 1)
    cluster = site.start("ash ash", *HISTORY, "--archive", "off")
    before = ask(cluster[0], window_ms=2**60)
    cluster.kill()
    shutil.rmtree(site.state)

    unpack(site, 1)
    hour_later = before.coverage.from_unix_ms // 1000 + 3600 - now_ms() // 1000
    cluster = site.start("ash ash", "--history", "2x1s", prefix=shifted_clock(tmp_path, hour_later))
    began_ms = before.coverage.from_unix_ms
    assert wait_filed(cluster[0]).from_unix_ms >= began_ms - 1
    answer = ask(cluster[1], from_unix_ms=began_ms - DAY_MS)
    assert answer.coverage.clipped and answer.coverage.from_unix_ms >= began_ms - 1
    assert {s.name: s.sum for s in answer.series} == {b"x": 573, b"y": 0.25, b"z": 7}
    assert ask(cluster[1], from_unix_ms=began_ms - DAY_MS, to_unix_ms=began_ms - 9).coverage.clipped


def test_an_old_journal_does_not_count_as_new(site):
    unpack(site, 1)
    cluster = site.start("ash ash")
    assert ask_all(cluster)["y"] == 0.25
    assert ask_all(cluster, window_ms=10000) == {}


def test_an_old_journal_that_was_away_at_the_upgrade_replaces_no_newer_last(site, tmp_path):
    unpack(site, 1)
    (site.state / "ash-1").rename(tmp_path / "away")
    cluster = site.start("ash", *HISTORY)
    cluster[0].push("y", [2])
    cluster.drain()
    (tmp_path / "away").rename(site.state / "ash-1")
    series = site.start("ash ash", *HISTORY)[0].series("y")
    assert (series["sum"], series["last"]) == (2.25, 2)


def test_a_job_that_is_refused_migrates_nothing(site):
    unpack(site, 1)
    before = site.files("ash"), site.files("ash-1")
    assert "needs --state-dir too" in site.refusal("cedar! ash ash")
    assert (site.files("ash"), site.files("ash-1")) == before
