"""The Python package's watch: how it follows, reconnects and ends."""

import itertools
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

from harness import TIMEOUT_SECONDS, wait_until
from package import run_script
from python_client import NOWHERE, client_fixture, welford  # noqa: F401
from wire import Client


def first(watch, condition):
    return next(answer for answer in itertools.islice(watch, 1200) if condition(answer))


def test_each_answer_is_of_a_new_epoch_and_the_client_works_meanwhile(client, name):
    client.push(name, 1, {"job": "a"})
    epochs = []
    for answer in client.watch(name, fresh=True, merge=True, timeline=True):
        epochs.append(answer.coverage.epoch)
        (series,) = answer
        assert series.count == sum(bucket.count for bucket in series.buckets)
        if series.count >= 5:
            break
        client.push(name, 1, {"job": "b"})
        assert client.query(name, fresh=True, merge=True)[0].count == len(epochs) + 1
    assert len(epochs) >= 5 and epochs == sorted(set(epochs))


def test_a_slow_loop_does_not_fall_behind(client):
    with client.watch("nothing") as watch:
        epoch = next(watch).coverage.epoch
        wait_until(lambda: client.query("nothing").coverage.epoch > epoch + 10, "ten epochs")
        assert next(watch).coverage.epoch > epoch + 5


@pytest.fixture(scope="module")
def quiet(start_shared):
    """A node that has no new epoch while a test lasts."""
    return start_shared(None, interval="1h")[0]


def test_each_way_to_leave_a_watch_drops_its_connection(quiet):
    def assert_watches(count):
        wait_until(lambda: asker.status().connections == count + 1, f"{count} watches")

    client = welford.Client(quiet.address)
    with Client(quiet, push=False) as asker:
        for _ in client.watch():
            assert_watches(1)
            break
        assert_watches(0)
        with client.watch() as watch:
            next(watch)
            assert_watches(1)
        assert_watches(0)
        assert list(watch) == []

        for closes_client in False, True:
            watch = client.watch()
            next(watch)
            with ThreadPoolExecutor() as pool:
                rest = pool.submit(list, watch)
                wait_until(rest.running)
                client.query()
                (client if closes_client else watch).close()
                assert rest.result(TIMEOUT_SECONDS) == []
            assert_watches(0)


def test_a_quiet_node_repeats_no_epoch_and_is_no_outage(quiet, tmp_path):
    done = run_script("""
import signal, welford
watch = welford.watch(timeout=0.5)
signal.signal(signal.SIGALRM, lambda *_: watch.close())
for answer in watch:
    print("answer")
    signal.setitimer(signal.ITIMER_REAL, 1.2)
""", quiet, tmp_path)
    assert (done.stdout, done.stderr) == ("answer\n", "")


def test_ctrl_c_ends_a_watch_that_waits(quiet, tmp_path):
    done = run_script("""
import os, signal, threading, welford
signal.signal(signal.SIGINT, signal.default_int_handler)
watch = welford.watch(timeout=None)
def interrupt():
    while not watch._lock.locked():  # until the loop waits again
        os.sched_yield()
    os.kill(os.getpid(), signal.SIGINT)
try:
    for answer in watch:
        threading.Thread(target=interrupt).start()
finally:
    print(list(watch))
""", quiet, tmp_path, status=-signal.SIGINT)
    assert done.stdout == "[]\n" and done.stderr.endswith("\nKeyboardInterrupt\n")


def test_a_watch_survives_a_fork_and_holds_up_no_exit(cluster, tmp_path):
    done = run_script("""
import os, threading, welford
watch = welford.watch()
epoch = next(watch).coverage.epoch
child = os.fork()
assert next(watch).coverage.epoch >= epoch
if child:
    assert os.waitpid(child, 0)[1] == 0
    next(watch)
    threading.Thread(target=list, args=(watch,), daemon=True).start()
""", cluster[0], tmp_path)
    assert done.stderr == ""


def test_a_watch_rides_through_a_restart_and_says_so_once(start, caplog):
    old = start(None)
    with welford.Client(old[0].address) as client, ThreadPoolExecutor() as pool:
        watch, impatient = client.watch("x"), client.watch("x", retry=0.3)
        next(watch), next(impatient)
        old.kill()
        with pytest.raises(welford.UnreachableError, match=old[0].address):
            list(impatient)
        assert list(impatient) == []
        caplog.clear()
        found = pool.submit(first, watch, len)
        try:
            wait_until(lambda: caplog.messages, "a warning")
            start(None, port=old.port)[0].push("x", [7])
            assert found.result(TIMEOUT_SECONDS)[0].mean == 7
        finally:
            watch.close()
    assert len(caplog.messages) == 1 and "trying again" in caplog.text


def test_a_watch_leaves_a_silent_server_for_another(start):
    silent, other = start(None)[0], start(None)[0]
    other.push("x", [7])
    with welford.Client([silent.address, other.address]).watch("x", timeout=None) as watch:
        with other.stopped():  # or it would answer if the first were slow to greet
            assert not next(watch)
        with silent.stopped():
            assert first(watch, len)[0].mean == 7


def test_a_watch_that_never_had_an_answer_raises(client):
    with pytest.raises(welford.UnreachableError, match="Connection refused"):
        next(welford.Client(NOWHERE).watch())
    with pytest.raises(welford.RefusedError, match="backslash"):
        next(client.watch("x\\"))
