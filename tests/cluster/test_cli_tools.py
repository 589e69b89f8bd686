"""`welford push` at the end of a live pipe from the real vmstat, iostat, sar and perf."""

import signal
import subprocess
from collections import defaultdict

import pytest

from exact import assert_accurate
from harness import TIMEOUT_SECONDS, WELFORD, environment, run, wait_until

EVENTS = ["-e", "task-clock,page-faults"]
BUSY = ["sh", "-c", "for i in $(seq 40); do sleep 0.05; done"]


@pytest.fixture
def pipe(cluster, name, tmp_path):
    def through_push(tool, *options, endless=True):
        """Returns the words of each line that the tool printed. An endless one is stopped once the
        node has its samples."""
        copy = tmp_path / "output"
        # A shell's `&` leaves SIGINT ignored, and the tool would inherit that.
        source = subprocess.Popen(["env", "--default-signal=INT", *tool], stdout=subprocess.PIPE,
                                  stderr=subprocess.STDOUT, env=environment({"LC_ALL": "C"}))
        tee = subprocess.Popen(["tee", copy], stdin=source.stdout, stdout=subprocess.PIPE)
        push = subprocess.Popen([WELFORD, "push", name, "-s", cluster[0].address, *options],
                                stdin=tee.stdout, stderr=subprocess.PIPE, env=environment())
        with source, tee, push:
            try:
                if endless:
                    wait_until(lambda: any(series["count"] > 2 for series in
                                           cluster[0].query(f"{name}.*")["series"]))
                    assert source.poll() is None
            finally:
                if endless:
                    source.send_signal(signal.SIGINT)
            said = push.communicate(timeout=TIMEOUT_SECONDS)[1]
        assert push.returncode == 0, said
        return [line.replace(",", " ").split() for line in copy.read_text().splitlines()
                if line.strip()]

    return through_push


def assert_groups(node, name, tag, groups):
    found = {series["tags"][tag]: series for series in node.query(name)["series"]}
    assert found.keys() == groups.keys() and found
    for key, values in groups.items():
        assert_accurate(found[key], values)


@pytest.mark.parametrize("flags", [[], ["--timestamp"]], ids=["plain", "timestamp"])
def test_vmstat(cluster, name, pipe, flags):
    _, header, *rows = pipe(["vmstat", *flags, "1", "600"], "--format", "csv")
    for column in ("r", "free", "cs", "us", "st"):
        assert_accurate(cluster[0].series(f"{name}.{column}"),
                        [float(row[header.index(column)]) for row in rows if row[0].isdigit()])


def test_iostat(cluster, name, pipe):
    lines = pipe(["iostat", "-t", "1", "600"], "--column", "%idle", "--column", "tps",
                 "--tag-column", "Device")
    idle, disks = [], defaultdict(list)
    for above, line in zip(lines, lines[1:]):
        if above[0] == "avg-cpu:":
            idle.append(float(line[-1]))
        elif len(line) == 8 and line[0] != "Device":
            disks[line[0]].append(float(line[1]))
    assert_accurate(cluster[0].series(f"{name}.%idle"), idle)
    if disks:
        assert_groups(cluster[0], f"{name}.tps", "Device", disks)


def test_sar(cluster, name, pipe):
    lines = pipe(["sar", "-P", "ALL", "-u", "-w", "1", "600"], "--column", "%idle",
                 "--tag-column", "CPU", "--totals", "skip")
    cpus = defaultdict(list)
    for line in lines:
        if len(line) == 8 and line[0] != "Average:" and line[1] != "CPU":
            cpus[line[1]].append(float(line[-1]))
    assert_groups(cluster[0], f"{name}.%idle", "CPU", cpus)


@pytest.mark.parametrize("flags, options", [
    (["-x,"], ["--header-line", "0", "--column", "2", "--tag-column", "4"]),
    ([], ["--column", "counts", "--tag-column", "events"])], ids=["commas", "aligned"])
def test_perf_stat(cluster, name, pipe, flags, options):
    if run("perf", "stat", *EVENTS, "true", status=None).returncode:
        pytest.skip("this kernel does not let perf count")
    lines = pipe(["perf", "stat", "-I", "200", *flags, *EVENTS, *BUSY], *options, endless=False)
    events = defaultdict(list)
    for line in lines:
        if line[0] != "#" and line[1] != "<not":
            events[line[3 if line[2] == "msec" else 2]].append(float(line[1]))
    assert len(events) == 2
    assert_groups(cluster[0], f"{name}.*", options[-1], events)
