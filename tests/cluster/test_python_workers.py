"""Programs that start worker processes: what those inherit, and how they fork and end."""

import re

import pytest

from package import run_script

METHODS = ["fork", "spawn", "forkserver"]

INHERITING = """
import concurrent.futures, multiprocessing, sys
name, server, method = sys.argv[1:]
context = multiprocessing.get_context(method)

def work(origin):
    import welford
    welford.push(name, 1, {"from": origin})
    welford.push(name, None)

def parent_of_another():
    in_process(work, "grandchild")

def in_process(target, *args):
    process = context.Process(target=target, args=args)
    process.start()
    process.join()
    assert process.exitcode == 0

if __name__ == "__main__":
    in_process(int)  # so that the fork server is older than the client
    import welford
    welford.set_default_client(welford.Client(server, tags={"job": "a"}, errors="warn"))
    in_process(parent_of_another)
    with context.Pool(1) as pool:
        pool.map(work, ["pool"] * 2)
    welford.set_default_client(welford.Client(server, tags={"job": "b"}, errors="warn"))
    with concurrent.futures.ProcessPoolExecutor(1, context) as executor:
        executor.submit(work, "executor").result()
"""


class Nowhere:
    address = "127.0.0.1:1"


@pytest.mark.parametrize("method", METHODS)
def test_workers_inherit_the_default_client(cluster, name, tmp_path, method):
    run_script(INHERITING, Nowhere, tmp_path, name, cluster[0].address, method)
    assert {(s["tags"]["job"], s["tags"]["from"]): s["count"]
            for s in cluster[1].query(name)["series"]} == {
        ("a", "grandchild"): 1, ("a", "pool"): 2, ("b", "executor"): 1}


@pytest.mark.parametrize("method", METHODS[1:])
def test_a_worker_keeps_the_client_that_it_chose_itself(cluster, name, tmp_path, method):
    run_script("""
import multiprocessing, sys, welford

def choose(who):
    welford.set_default_client(welford.Client(tags={"who": who}))

def work(value):
    welford.push(sys.argv[1], value)

def run(value, *initializer):
    with multiprocessing.get_context(sys.argv[2]).Pool(1, *initializer) as pool:
        pool.apply(work, [value])

choose(__name__)
if __name__ == "__main__":
    run(1)
    choose("later")
    run(2)
    run(3, choose, ["initializer"])
""", cluster[0], tmp_path, name, method)
    assert {s["tags"]["who"]: s["sum"] for s in cluster[1].query(name)["series"]} == {
        "__mp_main__": 1, "later": 2, "initializer": 3}


def test_a_fork_finds_no_thread_and_the_parent_is_still_heard(cluster, name, tmp_path):
    done = run_script("""
import os, time, warnings
threads = []
os.register_at_fork(before=lambda: threads.append(len(os.listdir("/proc/self/task"))))
import multiprocessing, sys, welford  # whose hook runs before that one
warnings.simplefilter("always")

def forks():
    for _ in range(20):
        welford.push(sys.argv[1], 1)
        if os.fork() == 0:
            os._exit(0)
        os.wait()
    assert set(threads) == {1}, threads
    while welford.counters().acknowledged < 20:
        time.sleep(0.01)

forks()
with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply(forks)
""", cluster[0], tmp_path, name)
    assert (done.stderr, cluster[1].series(name)["count"]) == ("", 40)


BUSY_POOL = """
import multiprocessing, sys, welford

def work(started):
    welford.push(sys.argv[1], 1)
    started.wait()
    while True:
        welford.push("noise", 1)

if __name__ == "__main__":
    welford.set_default_client(welford.Client(exit_timeout=float(sys.argv[3])))
    context = multiprocessing.get_context(sys.argv[2])
    started = context.Barrier(5)
    with context.Pool(4, work, [started]):
        started.wait()
"""


@pytest.mark.parametrize("method", METHODS)
def test_a_worker_that_is_ended_in_a_push_flushes(cluster, name, tmp_path, method):
    assert run_script(BUSY_POOL, cluster[0], tmp_path, name, method, 30).stderr == ""
    assert cluster[1].series(name)["count"] == 4


@pytest.mark.parametrize("method", METHODS)
def test_a_worker_that_cannot_flush_names_the_cause(tmp_path, method):
    done = run_script(BUSY_POOL, Nowhere, tmp_path, "x", method, 1)
    causes = re.findall("welford, at exit: (.*?(?:refused|held))", done.stderr)
    assert len(causes) == 4
    assert all(re.search("not acknowledged.*127.0.0.1:1.*refused", cause) for cause in causes)


@pytest.mark.parametrize("method", ["fork", "forkserver", "spawn"])
def test_a_daemonic_process_flushes_and_still_ends_by_the_signal(cluster, name, tmp_path, method):
    run_script(f"""
import multiprocessing, signal, threading, welford

def work(pushed):
    first = threading.Thread(target=welford.push, args=("{name}", 1))
    first.start()
    first.join()
    welford.push("{name}", [1] * 9)
    pushed.send(True)
    threading.Event().wait()

def main():
    class Local(welford.Client):
        pass

    welford.set_default_client(Local(tags=dict(job="a")))
    context = multiprocessing.get_context("{method}")
    ours, theirs = context.Pipe()
    worker = context.Process(target=work, args=(theirs,), daemon=True)
    worker.start()
    ours.recv()
    worker.terminate()
    worker.join()
    assert worker.exitcode == -signal.SIGTERM, worker.exitcode

if __name__ == "__main__":
    main()
""", cluster[0], tmp_path)
    assert cluster[0].series(name, "-t", "job=a")["count"] == 10


def test_a_fork_leaves_no_thread_to_start_again(cluster, name, tmp_path):
    run_script(f"""
import os, welford
welford.push("{name}", 1)
if os.fork() == 0:
    os._exit(0)
os.wait()
assert (welford.counters().acknowledged, len(os.listdir("/proc/self/task"))) == (1, 1)
""", cluster[0], tmp_path)
