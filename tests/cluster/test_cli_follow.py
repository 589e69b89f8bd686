"""`welford watch` and `welford wait`, which stay with a cluster as it changes."""

import fcntl
import json
import os
import pty
import re
import select
import signal
import socket
import struct
import subprocess
import termios
from contextlib import contextmanager
from types import SimpleNamespace

from harness import SANITIZER_REPORT, TIMEOUT_SECONDS, WELFORD, environment, wait_until
from lasting import Hosts
from wire import pb


@contextmanager
def running(node, *args, stdout=subprocess.PIPE):
    with subprocess.Popen([WELFORD, "-s", node.address, *args], stdout=stdout, bufsize=0,
                          stderr=subprocess.PIPE, env=environment()) as process:
        try:
            yield process
        finally:
            process.kill()
            assert not SANITIZER_REPORT.search(process.stderr.read().decode())


def line_of(pipe):
    assert select.select([pipe], [], [], TIMEOUT_SECONDS)[0]
    return pipe.readline().decode()


def answer_with(watch, condition):
    return wait_until(lambda: condition(answer := json.loads(line_of(watch.stdout))) and answer)


def has_sum(total):
    return lambda answer: [series["sum"] for series in answer["series"]] == [total]


def assert_gives_up(node, name, until, *args, saying):
    """On a busy machine, the first timeout may be over before any answer."""
    assert any(saying in node.welford("wait", name, "--until", until, "--timeout", timeout, *args,
                                      status=3).stderr for timeout in ("400ms", "2s", "20s"))


def test_watch_and_wait_ride_through_a_restart(site):
    cluster = site.start("ash birch")
    cluster[0].push("x", [1])
    with running(cluster[1], "wait", "x", "--until", "sum >= 3", "--json") as wait, \
            running(cluster[1], "watch", "x") as watch:
        before = answer_with(watch, has_sum(1))
        cluster.kill()
        assert "trying again" in line_of(watch.stderr) and "trying again" in line_of(wait.stderr)
        site.start("ash birch")[0].push("x", [2])
        assert answer_with(watch, has_sum(3))["epoch"] > before["epoch"]
        assert wait.wait(TIMEOUT_SECONDS) == 0
        assert json.load(wait.stdout).items() >= {"matched": 1, "unmet": 0}.items()


def test_watch_and_wait_stay_connected_from_before_a_job_into_the_second():
    with Hosts("ash birch") as hosts:
        ash, birch = hosts.nodes
        with running(birch, "wait", "x", "--until", "sum >= 3") as wait, \
                running(birch, "watch", "x") as watch:
            assert json.loads(line_of(watch.stdout))["nodes"]["reporting"] == 0
            ash.push("x", [1])
            hosts.form(hosts.nodes)
            answer_with(watch, has_sum(1))
            hosts.form(hosts.nodes)
            ash.push("x", [2])
            assert answer_with(watch, has_sum(3))["epoch"] >> 32 == 1
            assert wait.wait(TIMEOUT_SECONDS) == 0 and b"(1 restart)" in wait.stdout.read()
            assert not select.select([watch.stderr], [], [], 0)[0]


def test_watch_prints_each_epoch_once_and_ends_with_its_reader(cluster, name):
    with running(cluster[2], "watch", name, "--merge") as watch:
        epochs = [answer_with(watch, lambda answer: answer["series"] == [])["epoch"]]
        for i in range(5):
            cluster[0].welford("push", input="".join(f"{name} 1 i={j}\n" for j in range(10)))
            answer_with(watch, lambda a: epochs.append(a["epoch"]) or has_sum(10 * i + 10)(a))
        assert epochs == sorted(set(epochs))
        watch.stdout.close()
        cluster[0].push(name, [1])
        assert watch.wait(TIMEOUT_SECONDS) == 0


def test_a_stuck_cluster_is_shown_and_satisfies_no_wait(start):
    cluster = start(2)
    cluster[0].push("x", [1])
    with running(cluster[0], "watch", "x") as watch:
        answer_with(watch, has_sum(1))
        with cluster[1].stopped():
            answer_with(watch, lambda answer: answer["stale"])
            assert_gives_up(cluster[0], "x", "sum == 1", saying="no fresh answer")
        answer_with(watch, lambda answer: not answer["stale"])


def test_the_live_table_fits_the_terminal_and_leaves_it_clean(cluster, name):
    cluster[0].welford("push", input="".join(f"{name} 1234.5 i=é{i:04}\n" for i in range(3000)))
    ours, theirs = pty.openpty()
    fcntl.ioctl(theirs, termios.TIOCSWINSZ, struct.pack("HHHH", 12, 50, 0, 0))
    seen = bytearray()

    def shows(text):
        if select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 1 << 16))
        return text in seen

    with running(cluster[1], "watch", name, "--fresh", stdout=theirs) as watch:
        wait_until(lambda: shows(b"more series"), "a frame")
        watch.send_signal(signal.SIGINT)
        assert watch.wait(TIMEOUT_SECONDS) == -signal.SIGINT
        wait_until(lambda: shows(b"\033[?1049l"), "the screen to be left")
    os.close(ours)
    os.close(theirs)
    assert seen.startswith(b"\033[?1049h") and seen.endswith(b"\033[?25h\033[?1049l")
    lines = re.sub(r"\033\[[?\d]*\w", "", seen.decode().split("\033[H")[1]).splitlines()
    assert len(lines) == 12 and max(map(len, lines)) <= 50
    assert lines[-1] == "… and 2994 more series"
    assert lines[-2].endswith("{i=é0005}      1  1234.5  1234.5")


def test_the_live_table_follows_a_resize_and_the_job_control_of_a_shell(cluster, name):
    cluster[0].welford("push", input="".join(f"{name} 1 i={i}\n" for i in range(100)))
    ours, theirs = pty.openpty()
    seen = bytearray()

    def resize(rows):
        fcntl.ioctl(ours, termios.TIOCSWINSZ, struct.pack("HHHH", rows, 80, 0, 0))

    def type_and_see(keys, text):
        seen.clear()
        os.write(ours, keys.encode())
        while text not in seen:
            assert select.select([ours], [], [], TIMEOUT_SECONDS)[0], seen
            seen.extend(os.read(ours, 1 << 16))

    resize(12)
    command = f"{WELFORD} -s {cluster[0].address}"
    with subprocess.Popen(["setsid", "--ctty", "bash", "--norc", "+o", "history", "-i"],
                          stdin=theirs, stdout=theirs, stderr=theirs, env=environment()):
        try:
            type_and_see(f"{command} watch {name} --fresh\n", b"and 94 more")
            resize(20)
            type_and_see("", b"and 86 more")
            type_and_see("\x1a", b"Stopped")
            assert b"\033[?25h\033[?1049l" in seen
            type_and_see(f"bg; {command} push {name} 2; {command} query {name} --fresh --merge; "
                         f"{command} query {name} --fresh --merge; echo $((6 * 7))nd\n", b"42nd")
            assert b"\033[?1049h" not in seen
            type_and_see("fg\n", b"and 87 more")
            assert b"\033[?1049h" in seen
            type_and_see("\x03", b"\033[?1049l")
        finally:
            os.close(ours)  # the hangup ends the shell and its job
            os.close(theirs)


def test_wait_needs_every_series_and_enough_of_them(cluster, name):
    until = "last < 1e-6 and count >= 1"
    assert_gives_up(cluster[0], name, until, saying="no series matches")
    cluster[1].push(name, [1e-7], "-t", "rank=0")
    assert_gives_up(cluster[0], name, until, "--min-series", 2,
                    saying="holds for 1 series, and --min-series is 2")
    cluster[2].push(name, [0.5], "-t", "rank=1")
    assert_gives_up(cluster[0], name, until, saying=f"1 of 2 series, such as {name}{{rank=1}}, "
                                                    "whose last is 0.5 and not < 1e-06")
    with running(cluster[0], "wait", name, "--until", until, "--min-series", "2") as wait:
        cluster[2].push(name, [0], "-t", "rank=1")
        assert wait.wait(TIMEOUT_SECONDS) == 0 and b"holds for 2 series" in wait.stdout.read()


def test_wait_does_not_judge_by_an_epoch_from_before_it_began(start):
    node = start(None, interval="500ms")[0]
    node.push("x", [0])
    assert node.series("x")["last"] == 0
    node.push("x", [1])
    assert_gives_up(node, "x", "last == 0", saying="gave up")


def test_wait_passes_over_stale_empty_and_partly_unmet_answers():
    def page(epoch, last, stale=False, more=False):
        return {"answer": {"coverage": epoch and {"epoch": epoch, "stale": stale}, "more": more,
                           "series": [{"name": b"x", "count": 1, "last": each} for each in last]}}

    replies = [{"welcome": {"version": 1}}, page(1, [0], stale=True), page(2, []),
               page(3, [0], more=True), page(None, [1]), page(4, [1], more=True), page(None, [0]),
               page(5, [0], more=True), page(None, [0])]
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.settimeout(TIMEOUT_SECONDS)
        node = SimpleNamespace(address=f"127.0.0.1:{server.getsockname()[1]}")
        with running(node, "wait", "x", "--until", "last == 0", "--json") as wait, \
                server.accept()[0] as peer:
            for message in (pb.Reply(**reply).SerializeToString() for reply in replies):
                peer.sendall(struct.pack(">I", len(message)) + message)
            assert json.loads(line_of(wait.stdout)) == {"epoch": 5, "matched": 2, "unmet": 0}


def test_wait_sees_old_samples_leave_its_window(start):
    node = start(None, "--history", "20x100ms")[0]
    node.push("x", [100])
    with running(node, "wait", "x", "--until", "max < 2", "--window", "200ms") as wait:
        wait_until(lambda: node.push("x", [1]) or wait.poll() is not None, "the wait to end")
        assert wait.returncode == 0


def test_a_refusal_ends_them_at_once(start):
    node = start(None, "--history", "off")[0]
    for command in ["watch"], ["wait", "x", "--until", "count > 0"]:
        assert "--history off" in node.welford(*command, "--window", "1m", status=1).stderr
