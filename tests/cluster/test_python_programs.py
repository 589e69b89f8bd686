"""Whole programs that use the Python package: how they install, fork and end."""

import importlib.util
import re
import shutil
import sys

import numpy as np
import pytest

from exact import assert_accurate
from harness import ROOT, run
from package import run_script, sanitizer
from wire import Client

WORKERS = """
import atexit, concurrent.futures, multiprocessing, os, sys, threading, time
name, method = sys.argv[1:]
if __name__ == "__main__":
    atexit.register(lambda: welford.push(name, 1, {"from": "atexit"}))
import welford

def work(origin, client=welford):
    for _ in range(10):
        client.push(name, 1, {"from": origin})

def busy():
    while not done.is_set():
        welford.flush()
        welford.push("noise", 1)

if __name__ == "__main__":
    context, done = multiprocessing.get_context(method), threading.Event()
    threading.Thread(target=busy).start()
    work("parent")
    process = context.Process(target=work, args=("process", welford.Client()), daemon=True)
    process.start()
    process.join()
    with context.Pool(2) as pool:
        pool.map(work, ["pool"] * 4)
    with concurrent.futures.ProcessPoolExecutor(1, context) as executor:
        executor.submit(work, "executor").result()
    done.set()
    work("parent")
"""


@pytest.mark.parametrize("method", ["fork", "spawn", "forkserver"])
def test_every_process_flushes_its_own_samples_at_exit(cluster, name, tmp_path, method):
    if method == "fork" and sanitizer():
        pytest.skip("a child hangs if the busy thread held the lock of ASan's allocator")
    assert run_script(WORKERS, cluster[0], tmp_path, name, method).stderr == ""
    assert {s["tags"]["from"]: s["count"] for s in cluster[1].query(name)["series"]} == {
        "parent": 20, "process": 10, "pool": 40, "executor": 10, "atexit": 1}


def test_a_pool_still_ends_a_worker_that_is_stuck_in_c(cluster, name, tmp_path):
    run_script("""
import ctypes, multiprocessing, os, sys, welford
reader, writer = os.pipe()

def work():
    welford.push(sys.argv[1], 1)
    libc, mutex = ctypes.CDLL(None), ctypes.create_string_buffer(64)
    libc.pthread_mutex_lock(mutex)
    os.write(writer, b".")
    libc.pthread_mutex_lock(mutex)

with multiprocessing.get_context("fork").Pool(1) as pool:
    pool.apply_async(work)
    os.read(reader, 1)
""", cluster[0], tmp_path, name)
    assert cluster[0].series(name)["count"] == 1


def test_exit_is_bounded_and_says_what_was_lost(cluster, tmp_path):
    done = run_script("import sys, welford\n"
                      "welford.Client('127.0.0.1:1', exit_timeout=0.1).push('x', [1, 2])\n"
                      "assert 'numpy' not in sys.modules", cluster[0], tmp_path)
    assert len(re.findall("2 samples were not acknowledged.*Connection refused", done.stderr)) == 1


@pytest.mark.parametrize("rows, columns, dtype, block", [
    (40_000, 3, "f8", 0), (300, 700, "f4", 0), (2, 15_000, "f8", 0), (300, 600, "f8", 60)])
def test_libwelford_splits_a_table_and_keeps_its_order(start, tmp_path, rows, columns, dtype,
                                                       block):
    node = start(None)[0]
    values = (np.random.default_rng(rows).uniform(0, 4, (rows, columns + 1))
              + (1.7e12 if dtype == "f8" else 100) * np.arange(columns + 1)).astype(dtype)
    values[:, -1] = np.nan  # between the rows
    np.save(tmp_path / "values", values)
    run_script(f"""
import numpy, welford
values = numpy.load("values.npy")[:, :-1]
with welford.Client(block={block}, window_bytes={1 << 20 if block else None}) as client:
    client.push("x", values[:1, :2], axis=0)
    client.push("x", values, axis=0)
    client.push("y", 1, dict(column=0))
    client.push("y", numpy.full((200, 2), 2), axis=0)
    client.push("y", numpy.full((200, 2), 3), axis=0)
    client.push("y", [4] * 40, dict(column=1))
""", node, tmp_path, cwd=tmp_path)
    with Client(node) as client:
        assert [(s["count"], s["last"]) for s in client.query("y")] == [(401, 3), (440, 4)]
        found = client.query("x")
    assert len(found) == columns
    for series in found:
        index = int(series["tags"]["column"])
        column = values[:, index].tolist()
        assert_accurate(series, column + column[:index < 2])
        assert series["last"] == column[-1]


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_run(start, tmp_path, page):
    source = "".join(re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.S))
    if not importlib.util.find_spec("pandas"):
        source = re.sub(r".*to_pandas.*", "", source)
    done = run_script(source, start(None)[0], tmp_path)
    ending = r"3\.0\n$" if page == "README.md" else r"1\.0 over 100\.0 samples\n.*\]\n$"
    assert re.search(ending, done.stdout, re.S)
    assert not done.stderr


def test_a_missing_tool_is_named(tmp_path):
    done = run(sys.executable, "setup.py", "build_ext", cwd=ROOT, env={"PATH": ""}, status=1)
    assert "needs cmake" in done.stderr
    done = run("cmake", "-S", ROOT, "-B", tmp_path, "-G", "Ninja", "-DWELFORD_CLIENT_ONLY=ON",
               f"-DCMAKE_FIND_ROOT_PATH={tmp_path}", "-DCMAKE_FIND_ROOT_PATH_MODE_LIBRARY=ONLY",
               status=1)
    assert "Install libprotobuf-c-dev" in done.stderr


@pytest.mark.parametrize("source", [pytest.param("checkout", marks=pytest.mark.slow), "git"])
def test_pip_installs_it(cluster, name, tmp_path, source):
    if sanitizer():
        pytest.skip("pip makes a build of its own")
    clone, python = tmp_path / "clone", tmp_path / "venv/bin/python"
    shutil.copytree(ROOT, clone, ignore=shutil.ignore_patterns("build*", ".*", "tests", "daemon"))
    run(sys.executable, "-m", "venv", "--system-site-packages", "--without-pip", tmp_path / "venv")
    pip = python, "-m", "pip", "install", "--no-build-isolation", "--no-index", "--no-cache-dir"
    if source == "git":
        run("sh", "-c", "git init -q && git add . && "
            "git -c user.name=test -c user.email=test@localhost commit -qm test", cwd=clone)
    run(*pip, f"git+{clone.as_uri()}" if source == "git" else ".", cwd=clone, timeout=180)
    shutil.rmtree(clone)
    run(python, "-c", f"import welford; welford.push('{name}', [1, 3])", cwd=tmp_path,
        env={"WELFORD_SERVER": cluster[0].address})
    assert_accurate(cluster[1].series(name), [1, 3])
    assert list(tmp_path.glob("venv/lib/*/site-packages/welford/py.typed"))
    (notices,) = tmp_path.glob("venv/lib/*/site-packages/welford-*.dist-info/**/NOTICES")
    assert "Yann Collet" in notices.read_text()
