"""The archive's files outlive keepers that are away, that change, or whose copies are damaged."""

import json
import os
import shutil

import pytest

from archived import DAY_MS, FOUR, Sent, days_ago, files_of, hourly, spans, wait_filed, warnings
from asking import ask, delete, status
from harness import WELFORDD, run, wait_until

NAMES = [f"x{number}" for number in range(20)]


def filled(site, hosts, *days):
    """A cluster with a file for each of those days, and what it was sent."""
    cluster, sent = site.start(hosts, http=True), Sent()
    sent.push(cluster[-1], hourly(NAMES, *days))
    wait_filed(cluster[0], *stores(site, hosts)[:3], files=len(days))
    return cluster, sent


def stores(site, hosts):
    return [site.state / name for name in hosts.split()]


def contents(store):
    return {path.name: path.read_bytes() for path in files_of(store)}


def test_a_keeper_that_was_away_fetches_what_it_missed(site):
    cluster, sent = filled(site, "ash birch cedar", 9, 8)
    cluster.kill()
    cluster = site.start("ash birch", http=True)
    sent.push(cluster[1], hourly(NAMES, 8, 7, 6))
    delete(cluster[0], "x1")
    sent.samples = [sample for sample in sent.samples if sample[0] != "x1"]
    wait_filed(cluster[0])
    cluster.kill()

    cluster = site.start("ash birch cedar")
    sent.assert_whole(cluster[2])
    wait_filed(cluster[0], *stores(site, "ash birch cedar"), files=4)
    assert contents(site.state / "cedar") == contents(site.state / "ash")
    assert "warning" not in cluster.log and not warnings(cluster[2])
    cluster.drain()
    sent.assert_whole(site.start("cedar", "--take-over")[0])


@pytest.mark.slow
def test_keepers_that_change_hand_the_files_over(site):
    cluster, sent = filled(site, FOUR, 9, 8, 7)
    assert not files_of(site.state / "dogwood")
    for hosts in "dogwood elm fir ash", "birch cedar ash dogwood elm fir":
        cluster.kill()
        cluster = site.start(hosts)
        for node in cluster:
            if not (answer := ask(node, from_unix_ms=days_ago(9))).coverage.gaps:
                assert len(answer.series) == len(NAMES)
                sent.assert_stated(answer)
        wait_filed(cluster[0], *stores(site, hosts)[:3], files=3)
        wait_until(lambda: not any(map(files_of, stores(site, hosts)[3:])), "old copies to go")
        sent.assert_whole(*cluster)
        assert "warning" not in cluster.log


def flip(path):
    """As a disk would, which leaves the file's time as it was."""
    before = path.stat()
    with path.open("r+b") as file:
        file.seek(before.st_size // 2)
        byte = file.read(1)[0]
        file.seek(before.st_size // 2)
        file.write(bytes([byte ^ 4]))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def cut(path):
    os.truncate(path, path.stat().st_size // 2)


HARMS = flip, cut, os.unlink


@pytest.mark.parametrize("running", [True, False], ids=["running", "stopped"])
def test_a_harmed_file_is_named_and_mended_from_another_keeper(site, running):
    cluster, sent = filled(site, FOUR, 9, 8, 7)
    whole, paths = contents(site.state / "birch"), files_of(site.state / "birch")
    if not running:
        cluster.drain()
    for harm, path in zip(HARMS, paths, strict=True):
        harm(path)
    if not running:
        cluster = site.start(FOUR)

    def is_mended():
        sent.assert_whole(cluster[1], cluster[3])
        return contents(site.state / "birch") == whole

    wait_until(is_mended)
    assert all(f"{path} is damaged" in cluster[1].log for path in paths[:2])
    assert (f"gone: open {paths[2]}" if running else "of the archive's 3 files") in cluster[1].log
    wait_until(lambda: not warnings(cluster[0]), "the warnings to go")
    assert "in order again" in cluster[1].log


def test_keepers_that_each_lack_a_file_mend_each_other(site):
    cluster, sent = filled(site, "ash birch", 9, 8)
    cluster.drain()
    whole = contents(site.state / "ash")
    for place, store in enumerate(stores(site, "ash birch")):
        flip(files_of(store)[place])
    cluster = site.start("ash birch")
    wait_until(lambda: contents(site.state / "ash") == contents(site.state / "birch") == whole)
    wait_filed(cluster[0])
    sent.assert_whole(*cluster)


@pytest.mark.parametrize("harm", [flip, cut, pytest.param(os.unlink, marks=pytest.mark.slow)])
def test_with_one_keeper_a_harmed_file_is_a_gap_until_it_is_put_back(site, harm):
    cluster, sent = filled(site, "ash ash", 9)
    (path,) = files_of(site.state / "ash")
    whole, lost = path.read_bytes(), [ms for _, ms, _ in sent.samples]
    sent.push(cluster[0], hourly(NAMES, 7))
    wait_filed(cluster[0], files=2)
    harm(path)

    def gaps():
        answer = ask(cluster[1], from_unix_ms=days_ago(20))
        if not answer.coverage.gaps:
            sent.assert_stated(answer)
        return spans(answer.coverage.gaps)

    ((from_ms, to_ms),) = wait_until(gaps)
    assert days_ago(9) <= from_ms <= min(lost) and max(lost) < to_ms <= days_ago(9) + DAY_MS
    wait_until(lambda: str(path) in warnings(cluster[1]), "a warning")
    assert str(path) in cluster[0].log
    assert spans(status(cluster[1]).archive.gaps) == [(from_ms, to_ms)]
    sent.assert_whole(cluster[1], from_ms=days_ago(8))

    sent.push(cluster[0], hourly(["late"], 9))
    delete(cluster[0], "x1")
    sent.samples = [sample for sample in sent.samples if sample[0] != "x1"]
    path.with_name("copy").write_bytes(whole)
    path.with_name("copy").rename(path)
    wait_until(lambda: not gaps() and not warnings(cluster[1]), "the gap to close")
    wait_filed(cluster[0], site.state / "ash", files=2)
    sent.assert_whole(*cluster)


def test_a_backup_from_a_node_that_is_no_keeper_restores_the_archive(site, tmp_path):
    cluster, sent = filled(site, FOUR, 9, 8)
    sent.push(cluster[3], hourly(NAMES, 8, 1))  # these have no file yet
    delete(cluster[3], "x1")
    sent.samples = [sample for sample in sent.samples if sample[0] != "x1"]
    said = json.loads(cluster[3].welford("backup", tmp_path / "backup", "--json").stdout)
    assert (said["series"], said["no_keeper"], said["gaps"]) == (len(NAMES) - 1, False, [])
    assert "archive" in run(WELFORDD, "--check-backup", tmp_path / "backup").stdout
    cluster.kill()
    shutil.rmtree(site.state)

    cluster = site.start("elm fir", "--restore", tmp_path / "backup")
    sent.assert_whole(*cluster)
    wait_filed(cluster[0], *stores(site, "elm fir"))
    cluster.kill()
    sent.assert_whole(*site.start("fir elm"))


def test_a_backup_of_a_damaged_archive_says_so_and_its_restore_has_the_gap(site, tmp_path):
    cluster, sent = filled(site, "ash", 9)
    (path,) = files_of(site.state / "ash")
    sent.push(cluster[0], hourly(NAMES, 7))
    wait_filed(cluster[0], files=2)
    flip(path)
    done = cluster[0].welford("backup", tmp_path / "backup", status=None)
    if done.returncode:  # it was the first to read the damage
        assert f"{path} turned out to be damaged" in done.stderr
        done = cluster[0].welford("backup", tmp_path / "backup")
    assert "GAP" in done.stdout
    cluster.drain()
    node = site.start("birch", "--restore", tmp_path / "backup")[0]
    assert len(ask(node, from_unix_ms=days_ago(9)).coverage.gaps) == 1
    sent.assert_whole(node, from_ms=days_ago(8))
