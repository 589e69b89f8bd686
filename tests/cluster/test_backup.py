"""welford backup, and the restore of its file under plain mpirun and under the service."""

import json
import random
import shutil
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from asking import ask_all
from durable import Pusher, push_into_journals, totals, wait_trimmed
from harness import WELFORD, WELFORDD, environment, run, wait_until
from lasting import Hosts
from launching import LAUNCH, SANITIZED, deployment

ASH, BIRCH, CEDAR, DOGWOOD = range(4)
HISTORY = "--history", "500x1s"  # no bucket merges while a test runs
EXACT = "count", "sum", "mean", "variance", "min", "max", "last"


def state(node):
    """Every bit of the totals and of the history."""
    def exact(series):
        return [series["name"], series["tags"], *(series[field] for field in EXACT)]

    timelines = node.query("--window", "1h", "--timeline")["series"]
    moving = dict.fromkeys(["to", "rate", "count_rate"], "the newest bucket ends now")
    return ([exact(series) for series in node.query()["series"]],
            [[exact(series), [bucket | moving for bucket in series["buckets"]]]
             for series in timelines])


def fill(nodes):
    chance = random.Random(16)
    for node in nodes:
        node.push("x", [chance.gauss(1e9, 1) for _ in range(1000)], "-t", f"k={node.rank % 2}")
    nodes[0].push("gone", [1])
    nodes[0].welford("delete", "gone")
    nodes[-1].push("y", [0.1, 0.2])


def set_aside(folder):
    return sorted(path.name.partition(".")[0] for path in folder.glob("*.before-restore.*"))


@pytest.fixture(scope="module")
def saved(start_shared, tmp_path_factory):
    """A cluster in memory with many pages of series, and its backup."""
    cluster, path = start_shared(2, *HISTORY, statsd=True), tmp_path_factory.mktemp("saved") / "b"
    cluster[1].statsd("".join(f"many:{i}|ms|#i:{i}\n" for i in range(10000)))
    said = json.loads(cluster[1].welford("backup", path, "--json").stdout)
    assert (said["series"], said["bytes"]) == (10000, path.stat().st_size)
    return cluster, path


def test_a_restore_gives_every_bit_back_and_sets_the_newer_stores_aside(site, tmp_path):
    backup = tmp_path / "backup"
    cluster = site.start("ash ash birch", *HISTORY)
    fill(cluster.nodes)
    assert "Saved 3 series" in cluster[2].welford("backup", backup).stdout
    assert backup.stat().st_mode & 0o777 == 0o600
    before = state(cluster[0])
    cluster[2].push("x", [5])
    assert "Stop the cluster before a restore" in run(
        WELFORDD, "--node", "ash", "--state-dir", site.state, "--restore", backup, status=1).stderr
    cluster.drain()
    site.start("ash ash birch", *HISTORY).drain()
    stores = {name: site.files(name) for name in ("ash", "ash-1", "birch")}

    cluster = site.start("birch ash", *HISTORY, "--restore", backup)
    assert [state(node) for node in cluster] == [before] * 2
    assert "restored 3 series on birch" in cluster[1].status()["warnings"][0]
    cluster[1].push("y", [1])
    cluster.kill()
    assert {path.name.partition(".")[0]: site.files(path.name)
            for path in site.state.glob("*.before-restore.*")} == stores
    assert totals(site.start("birch ash ash", *HISTORY)[2], "y") == (3, 1.3)


def test_a_survivor_with_a_higher_epoch_does_not_overrule_a_restore(site, tmp_path):
    cluster = site.start("ash birch")
    cluster[0].push("x", [1])
    cluster[0].welford("backup", tmp_path / "backup")
    cluster[0].push("x", [20])
    cluster.drain()
    site.start("ash birch").drain()
    site.start("birch", "--restore", tmp_path / "backup").drain()
    assert "is another cluster's" in site.refusal("ash birch")
    assert totals(site.start("birch")[0]) == (1, 1)


def test_a_restore_that_fails_at_the_root_costs_no_other_rank_its_store(saved, site):
    push_into_journals(site.start("ash birch"), {1: [5]})
    cluster = site.start("ash birch", "--restore", saved[1], prefix=["prlimit", "--fsize=500000"],
                         transport="tcp", wait=False)
    assert cluster.wait_exit() == 1 and "File too large" in cluster.log
    assert sorted(path.name for path in site.state.iterdir()) == ["ash", "birch"]
    assert totals(site.start("ash birch")[0]) == (1, 5)


def test_a_backup_under_load_is_one_epoch_with_all_that_was_acknowledged(site, tmp_path):
    cluster = site.start("ash birch")
    columns = 4000  # a row is one batch, and the series fill several pages

    def row(number):
        header = ",".join(f"c{i}" for i in range(columns)) + "\n"
        return (header * (number == 0) + ",".join("1" * columns) + "\n").encode()

    with Pusher(cluster[1].address, "wide", "--format", "csv", block=row, pause=0.02) as pusher:
        wait_until(lambda: totals(cluster[0], "wide*")[0] > columns)
        cluster[1].push("x", [7])
        cluster[0].welford("backup", tmp_path / "backup")
        pusher.finish()
    assert totals(cluster[0], "wide*")[0] == columns * pusher.blocks
    cluster.drain()
    node = site.start("ash", "--restore", tmp_path / "backup")[0]
    assert totals(node) == (1, 7)
    counts = [series["count"] for series in node.query("wide*")["series"]]
    assert len(counts) == columns and len(set(counts)) == 1


def test_the_backup_of_a_cluster_in_memory_can_be_piped_and_restored(saved, site):
    cluster, path = saved
    piped = subprocess.run([WELFORD, "backup", "-", "-s", cluster[0].address], check=True,
                           capture_output=True, env=environment())
    assert b"from 2 of 2 nodes" in piped.stderr
    assert "It has 10000 series" in run(WELFORDD, "--check-backup", "/dev/stdin",
                                        input=piped.stdout).stdout
    assert state(site.start("ash", *HISTORY, "--restore", path)[0]) == state(cluster[0])


@pytest.mark.parametrize("change, cause", [
    (lambda data: b"", "not a file of welford backup"),
    (lambda data: data[:len(data) // 2], "cut short"),
    (lambda data: data[:-16], "cut short"),
    (lambda data: data + data, "does not end where it should"),
    (lambda data: data[:9999] + bytes([data[9999] ^ 1]) + data[10000:], "fails its checksum"),
    (lambda data: data.replace(b"\n", b"\r\n"), "damaged"),
    (lambda data: data.replace(b"format 2", b"format 99", 1), "a newer version"),
], ids=["empty", "half", "no end", "twice", "a bit", "line ends", "newer"])
def test_a_bad_backup_is_named_and_changes_nothing(saved, tmp_path, change, cause):
    bad = tmp_path / "bad"
    bad.write_bytes(change(saved[1].read_bytes()))
    (tmp_path / "state/ash").mkdir(parents=True)
    for flags in ["--check-backup"], ["--node=ash", "--state-dir", tmp_path / "state", "--restore"]:
        assert cause in run(WELFORDD, *flags, bad, status=1).stderr
    assert [path.name for path in (tmp_path / "state").iterdir()] == ["ash"]


def test_a_backup_that_fails_leaves_the_last_one(saved, tmp_path):
    cluster, path = saved[0], tmp_path / "backup"
    path.write_text("yesterday's")
    assert "File too large" in run("prlimit", "--fsize=500000", WELFORD, "backup", path, "-s",
                                   cluster[0].address, status=1).stderr
    assert "not a plain file" in cluster[0].welford("backup", tmp_path, status=2).stderr
    assert "No such file" in cluster[0].welford("backup", tmp_path / "a/b", status=1).stderr
    with cluster[0].stopped():
        assert "--stale" in cluster[1].welford("backup", path, "--timeout", "300ms",
                                               status=3).stderr
        with subprocess.Popen([WELFORD, "backup", path, "-s", cluster[1].address],
                              env=environment()) as waiting:
            wait_until(lambda: len(list(tmp_path.iterdir())) == 2, "the draft")
            waiting.send_signal(signal.SIGTERM)
        assert [each.read_text() for each in tmp_path.iterdir()] == ["yesterday's"]
        assert "Saved 10000 series" in cluster[1].welford("backup", path, "--stale").stdout


def test_a_released_backup_opens(site):
    backup = Path(__file__).with_name("stores") / "format-2.backup"
    cluster = site.start("elm", "--history", "9x3650d", "--restore", backup)
    assert ask_all(cluster) == {"early": 9, "old.kept": 108, "x v": 73, "z": 7}
    assert ask_all(cluster, window_ms=2**60) | {"old.kept": 0} == {"old.kept": 0, "x v": 73, "z": 7}
    assert cluster[0].series("x")["quantiles"] == {"0.5": 2, "0.9": 40, "0.99": 40}


# ---- Under the service ----

@pytest.fixture
def four():
    if SANITIZED:
        pytest.skip("the launcher has deadlines")
    with deployment("ash", "birch", "cedar", "dogwood") as hosts:
        hosts.configure(history=HISTORY[1])
        yield hosts


def test_one_command_restores_a_running_cluster_and_hosts_that_were_away_follow(four):
    backup = four.folder / "backup"
    four.start()
    fill(four.nodes)
    four.nodes[DOGWOOD].welford("backup", backup)
    before = state(four.nodes[ASH])
    four.nodes[BIRCH].push("x", [5])
    assert "nothing was restored from that file: it is not a file of" in four.run(
        "--restore", str(four.config), status=1)
    assert totals(four.nodes[ASH])[0] == 4001

    # Most of the old voters are away, so they could go on with their own newer state.
    for host in ASH, BIRCH:
        four.launchers[host].stop()
    said = four.run("--restore", str(backup), host=DOGWOOD)
    assert "It has 3 series" in said and "birch is away" in said and "on 2 of 4 hosts" in said
    assert state(four.nodes[CEDAR]) == before
    assert set_aside(four.state) == ["cedar", "dogwood"]

    # They return while the host that restored is down, and cedar is slow to tell them.
    four.launchers[DOGWOOD].stop()
    held = four.hosts[CEDAR].hold_logins()
    for host in ASH, BIRCH:
        four.launch(host).wait_ready()
        four.nodes[host].push("late", [host + 1])
    four.launchers[ASH].wait_log("cedar is about to have this host follow")
    held.unlink()
    wait_until(lambda: len(set_aside(four.state)) == 4, "cedar to tell them")
    four.launch(DOGWOOD)
    four.wait_serving(ASH, BIRCH, CEDAR, DOGWOOD)
    four.wait_voters(3)
    assert totals(four.nodes[CEDAR], "late") == (2, 3)
    four.nodes[ASH].welford("delete", "late")
    assert [state(node) for node in four.nodes] == [before] * 4
    assert set_aside(four.state) == ["ash", "birch", "cedar", "dogwood"]
    wait_until(lambda: not list(four.state.glob(".*")), "the note to go")


@pytest.mark.slow
def test_a_host_that_is_cut_off_through_a_restore_loses_no_sample_and_counts_none_twice(four):
    backup, away = four.folder / "backup", four.nodes[DOGWOOD]
    four.start()
    away.push("x", [1])
    wait_trimmed(away)
    four.nodes[ASH].welford("backup", backup)
    away.push("x", [20])  # which the restore gives up
    wait_trimmed(away)
    four.hosts[DOGWOOD].set_apart()
    four.wait_serving(ASH, BIRCH, CEDAR)
    assert "dogwood is away" in four.run("--restore", str(backup))

    def push(value):
        run(*four.hosts[DOGWOOD].enter, WELFORD, "push", "x", value, "-s", away.address)

    push(300)
    four.launchers[DOGWOOD].stop()
    four.launch(DOGWOOD).wait_ready()
    push(4000)
    four.hosts[DOGWOOD].set_connected(True)
    with Pusher(away.address, "y", block=lambda number: b"%d\n" % number, pause=0.01) as pusher:
        four.wait_serving(ASH, BIRCH, CEDAR, DOGWOOD)
        pusher.finish()
    assert totals(four.nodes[ASH]) == (3, 4301)
    assert totals(four.nodes[ASH], "y") == (pusher.blocks, sum(range(pusher.blocks)))
    assert ["restored 1 series" in text for text in away.status()["warnings"]] == [True]


def test_a_late_node_carries_only_the_deltas_that_the_backup_lacks(tmp_path):
    with Hosts("ash birch", interval="1h") as hosts:
        ash, birch = hosts.nodes
        hosts.form(hosts.nodes)
        hosts.form([ash])
        wait_until(lambda: birch.view()["phase"] == "alone")
        birch.push("x", [1, 20])
        birch.end()
        untrimmed = shutil.copytree(birch.store, tmp_path / "birch")
        birch.start()
        hosts.form(hosts.nodes)
        ash.welford("backup", tmp_path / "backup")
        for node in hosts.nodes:
            node.end()
        # As if birch had lost power before it could trim what the backup has.
        shutil.rmtree(birch.store)
        untrimmed.rename(birch.store)
        birch.start()
        birch.push("x", [300])
        birch.end()
        ash.start("--restore", tmp_path / "backup", "--restored-as", "abc,1,ash")
        birch.start("--restored-as", "abc,1,ash,late")
        hosts.form(hosts.nodes)
        assert totals(ash) == (3, 321)


@pytest.mark.slow
def test_of_two_restores_at_once_the_later_holds(four, saved):
    four.start()
    with ThreadPoolExecutor() as pool:
        said = list(pool.map(lambda host: four.run("--restore", str(saved[1]), host=host,
                                                   status=None), (ASH, CEDAR)))
    assert any("on 4 of 4 hosts" in each for each in said), said
    four.wait_serving(ASH, BIRCH, CEDAR, DOGWOOD)
    assert state(four.nodes[BIRCH]) == state(saved[0][0])


def test_nodes_that_follow_a_restore_found_no_cluster_without_it():
    with Hosts("ash birch cedar", "--restored-as", "abc,1,dogwood") as hosts:
        assert "it lacks dogwood" in hosts.refusal(hosts.nodes)


@pytest.mark.slow
def test_a_restore_replaces_a_new_cluster_and_damaged_stores(four, saved):
    four.start()
    four.nodes[ASH].push("x", [1])
    for host in ASH, CEDAR:
        four.launchers[host].stop()
        (four.state / four.hosts[host].name / "store.db").write_text("damaged")
        four.launch(host).wait_status("is damaged")
    for _ in range(2):
        done = run(*four.hosts[ASH].enter, LAUNCH, "--config", four.config, "--restore", "-",
                   input=saved[1].read_bytes())
        assert "on 4 of 4 hosts" in done.stdout
        assert state(four.nodes[BIRCH]) == state(saved[0][0])
    assert len(set_aside(four.state)) == 8


@pytest.mark.slow
def test_a_host_that_runs_alone_keeps_what_was_restored(saved):
    with deployment("ash") as one:
        one.configure(history=HISTORY[1])
        assert "does not run here" in one.run("--restore", str(saved[1]), status=1)
        one.start()
        one.run("--restore", str(saved[1]))
        one.launchers[ASH].stop()
        one.start()
        assert state(one.nodes[ASH]) == state(saved[0][0])
