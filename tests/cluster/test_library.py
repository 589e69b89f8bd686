"""libwelford as it ships, against real nodes."""

import ctypes
import re
from ctypes import byref, c_double, c_size_t, c_uint32, c_void_p

import pytest

from harness import BUILD, ROOT, run

LIB = BUILD / "lib"
OK, UNREACHABLE, REFUSED, IN_DOUBT = 0, 4, 5, 6
COUNT_ACKNOWLEDGED, COUNT_IN_DOUBT = 1, 3
WAIT_MS = 60000


@pytest.fixture
def lib():
    if "__asan_" in run("nm", "-D", LIB / "libwelford.so").stdout:
        pytest.skip("Python cannot load a library built with ASan")
    library = ctypes.CDLL(str(LIB / "libwelford.so"))
    library.welford_error.restype = ctypes.c_char_p
    return library


def open_handle(lib, servers):
    handle = c_void_p()
    assert lib.welford_open(servers.encode(), byref(handle)) == OK
    return handle


def open_series(lib, handle, name):
    series = c_uint32()
    assert lib.welford_series_open(handle, name.encode(), None, byref(series)) == OK
    return series.value


def test_only_the_api_is_exported():
    declared = set(re.findall(r"\b(welford_\w+)\(", (ROOT / "client/lib/welford.h").read_text()))
    for flag, file in ("-D", "libwelford.so"), ("-g", "libwelford.a"):
        listed = run("nm", flag, "--defined-only", LIB / file).stdout
        assert set(re.findall(r"^\w+ \w (\w+)$", listed, re.M)) == declared


def test_the_example_reports_each_rank(cluster):
    cluster[0].welford("push", "step.seconds", "-t", "job=another", "1")
    output = run("env", f"WELFORD_SERVER=127.0.0.1:1,{cluster[1].address}", "mpirun",
                 "--allow-run-as-root", "--oversubscribe", "-n", 3, BUILD / "bin/step_time").stdout
    assert re.findall(r"(.*): (\d+) steps", output) == [(f"rank={i}", "100") for i in range(3)]


def test_the_examples_of_the_manual_run(lib, start, tmp_path):
    """The first is a whole program, and the others go on where it would close its handle."""
    whole, *parts = re.findall(r"```c\n(.*?)```", (ROOT / "docs/c-api.md").read_text(), re.S)
    before, end, after = whole.rpartition("return welford_close")
    (tmp_path / "job.c").write_text("".join([before, *parts, end, after]))
    run("cc", "-Wall", "-Wextra", "-Werror", "job.c", "-I", BUILD / "include", "-L", LIB,
        "-lwelford", f"-Wl,-rpath,{LIB}", cwd=tmp_path)
    node = start(None)[0]
    assert re.fullmatch(r"step.seconds 0.25\np99.9 0.25\n\d{13}: mean 0.25\n(1 series\n){3}",
                        run(tmp_path / "a.out", env={"WELFORD_SERVER": node.address}).stdout)
    assert node.query()["series"] == []


def test_a_program_with_the_header_of_0_1_0_still_compares_means(lib, cluster, name, tmp_path):
    header = run("git", "show", "4ebd262:client/lib/welford.h", cwd=ROOT, status=None)
    if header.returncode:
        pytest.skip("the source has no git history")
    (tmp_path / "welford.h").write_text(header.stdout)
    run("cc", ROOT / "tests/cluster/old_header.c", "-I", tmp_path, "-o", tmp_path / "old",
        "-L", LIB, "-lwelford", f"-Wl,-rpath,{LIB}")
    for host, mean in enumerate([10, 11, 12, 13, 40]):
        cluster[0].push(name, [mean - 1, mean + 1], "-t", f"host={host}",
                        "-t", "metric_type=counter")
    output = run(tmp_path / "old", name, env={"WELFORD_SERVER": cluster[1].address}).stdout
    assert output == "host=4 mean 40 last 41 odd 1 median 12 nodes 3\n"


def test_every_form_of_push_is_counted_through_a_small_window(lib, cluster, name):
    handle = open_handle(lib, cluster[2].address)
    lib.welford_set_window_bytes(handle, c_size_t(1 << 20))
    lib.welford_set_block_ms(handle, WAIT_MS)
    x, n = open_series(lib, handle, name), 300_000
    wide, narrow = (c_double * n)(*range(n)), (ctypes.c_float * n)(*range(n))
    assert lib.welford_push_f64(handle, x, wide, c_size_t(n)) == OK
    assert lib.welford_push_f32(handle, x, narrow, c_size_t(n)) == OK
    assert lib.welford_push_interleaved(handle, (c_uint32 * n)(*[x] * n), wide, c_size_t(n)) == OK
    assert lib.welford_push_summary(handle, x, c_double(4), c_double(1), c_double(2),
                                    byref(c_double(-1)), None) == OK
    assert lib.welford_push(handle, x, c_double(0)) == OK
    assert lib.welford_push_weighted(handle, x, c_double(7), c_double(2)) == OK
    assert lib.welford_close(handle, WAIT_MS) == OK
    got = cluster[0].series(name)
    assert (got["count"], got["sum"]) == (3 * n + 7, 3 * sum(range(n)) + 18)
    assert (got["min"], got["last"]) == (-1, 7)


def test_reused_ids_keep_series_apart(lib, start):
    node = start(1)[0]
    handle = open_handle(lib, node.address)
    lib.welford_set_window_bytes(handle, c_size_t(1 << 20))
    lib.welford_set_block_ms(handle, WAIT_MS)
    for i in range(30_000):
        assert lib.welford_push_named(handle, b"%d" % i, None, c_double(i)) == OK
    assert lib.welford_close(handle, WAIT_MS) == OK
    sums = {int(series["name"]): series["sum"] for series in node.query()["series"]}
    assert sums == {i: i for i in range(30_000)}


def test_a_restart_without_a_disk_leaves_what_was_in_flight_in_doubt(lib, start):
    first = start(None)
    handle = open_handle(lib, first[0].address)
    x = open_series(lib, handle, "x")
    assert lib.welford_connect(handle, WAIT_MS) == OK
    with first[0].stopped():
        lib.welford_push(handle, x, c_double(1))
        lib.welford_flush(handle, 0)
        first.kill()
    lib.welford_push(handle, x, c_double(2))
    second = start(None, port=first.port)
    assert lib.welford_flush(handle, WAIT_MS) == IN_DOUBT
    assert lib.welford_count(handle, COUNT_IN_DOUBT) == 1
    assert lib.welford_count(handle, COUNT_ACKNOWLEDGED) == 1
    assert lib.welford_close(handle, 0) == OK
    assert second[0].series("x")["sum"] == 2


def test_connecting_fails_fast_with_the_cause(lib, cluster):
    for server, status, cause in (("127.0.0.1:1", UNREACHABLE, b"Connection refused"),
                                  (cluster[0].address, REFUSED, b"elsewhere")):
        handle = open_handle(lib, server)
        lib.welford_set_cluster(handle, b"elsewhere")
        assert lib.welford_connect(handle, 10000) == status
        assert cause in lib.welford_error(handle)
        lib.welford_close(handle, 0)
