"""libwelford-mpi.so in programs that know nothing of it."""

import re
import signal
import socket
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from harness import ROOT, TIMEOUT_SECONDS, run, wait_until
from mpi_jobs import LIBRARY, LOCAL_MPIRUN, build, by_rank, odd_ranks, preloaded, running

RECEIVE_IN_PYTHON = "from mpi4py import MPI; MPI.COMM_WORLD.Recv([bytearray(4), MPI.INT], 0)"
MPICH = ["mpirun.mpich", "-iface", "lo"]


@pytest.fixture(scope="module")
def node(start_shared):
    return start_shared()[0]


@pytest.fixture(scope="module")
def program(tmp_path_factory):
    return build("mpicc", "ranks.c", tmp_path_factory.mktemp("mpi") / "ranks", "-pthread")


def run_held(node, job, launcher, holder, waiters, folder):
    """Rank 0 calls no MPI, and the others wait for it, until all that has shown in the cluster."""
    command = [*launcher, "-n", 1, holder, "hold", folder / "go"]
    for waiter in waiters:
        command += [":", "-n", 1, *waiter]

    def shows(name, ranks):
        found = by_rank(node, name, job)
        return all(rank in found and found[rank]["sum"] > 600 and found[rank]["mean"] > 0.75
                   for rank in ranks)

    with running("-s", node.address, "--job", job, "--", *command) as process:
        wait_until(lambda: process.poll() is not None or shows("mpi.rank.compute", [0])
                   and shows("mpi.rank.wait", range(1, len(waiters) + 1)), "each rank's time")
        assert process.poll() is None, process.stderr.read()
        if len(waiters) > 1:
            wait_until(lambda: 0 in odd_ranks(node, job), "the comparison to name rank 0")
        (folder / "go").touch()
        out, err = process.communicate(timeout=TIMEOUT_SECONDS)
    assert (process.returncode, out) == (0, ""), err
    return err


def test_every_way_to_wait_shows_while_it_lasts(node, program, tmp_path):
    waiters = [[program, mode] for mode in ("receive", "spin", "sleep", "threads")]
    waiters += [[build("mpif90", "receiver.F90", tmp_path / f"f{binding}", f"-DBINDING={binding}"),
                 tmp_path / f"file{binding}"] for binding in (77, 90, 2008)]
    # Debian's mpi4py is linked with Debian's Open MPI.
    if run("sh", "-c", "command -v mpirun").stdout == "/usr/bin/mpirun\n":
        waiters += [[sys.executable, "-c", RECEIVE_IN_PYTHON]]
    balance = run_held(node, "ways", LOCAL_MPIRUN, program, waiters, tmp_path)

    host = socket.gethostname().partition(".")[0]
    compute, wait = (by_rank(node, f"mpi.rank.{name}", "ways") for name in ("compute", "wait"))
    assert len(compute) == len(waiters) + 1
    for rank, series in compute.items():
        assert series["tags"] == {"job": "ways", "node": host, "rank": str(rank)}
        assert series["sum"] + wait[rank]["sum"] == pytest.approx(series["count"])
        assert re.search(rf"(?m)^ +{rank} +{host} +{series['sum'] / 1000:.2f} s "
                         rf"+{wait[rank]['sum'] / 1000:.2f} s", balance)


def test_mpich_whose_fortran_calls_its_c_is_timed_once(node, tmp_path):
    holder = build("mpicc.mpich", "ranks.c", tmp_path / "ranks", "-pthread")
    waiter = build("mpif90.mpich", "receiver.F90", tmp_path / "f90", "-DBINDING=90")
    run_held(node, "mpich", MPICH, holder, [[waiter, tmp_path / "file"]], tmp_path)


def test_the_table_of_calls_agrees_with_mpi():
    header = run("mpicc", "-E", "-P", "-x", "c", "-", input="#include <mpi.h>").stdout
    declared = {name: parameters.split(",")
                for name, parameters in re.findall(r"\bint\s+MPI_(\w+)\s*\(([^)]*)\)", header)}
    rows = re.findall(r"(?m)^(BLOCKING\w*|POLL)\((\w+), (\w+), (\d+)(?:, a(\d))?\)",
                      (ROOT / "client/mpi/calls.c").read_text())
    for kind, name, lower, count, flag in rows:
        parameters = declared[name]
        assert (lower, int(count)) == (name.lower(), len(parameters))
        assert sum("char" in each for each in parameters) == (kind == "BLOCKING_WITH_STRING")
        assert not flag or re.search(r"int \*(flag|outcount)", parameters[int(flag) - 1])

    names = [row[1] for row in rows] + ["Init", "Init_thread", "Finalize"]
    assert {"Allreduce", "Recv", "Waitall", "Probe", "Win_fence", "Iprobe"} <= set(names)
    assert set(run("nm", "-D", "--defined-only", "-j", LIBRARY).stdout.split()) == {
        symbol for name in names for symbol in
        (f"MPI_{name}", *(f"mpi_{name.lower()}{end}" for end in ("_", "__", "_f08_")))}
    assert not re.search(r"NEEDED.*(mpi|welford|gnutls)", run("readelf", "-d", LIBRARY).stdout)


@pytest.mark.parametrize("trouble", ["no node", "hung node", "wrong token"])
def test_the_program_runs_as_before_with_one_line(program, start, tmp_path, trouble):
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        env = {"WELFORD_SERVER": f"127.0.0.1:{port.getsockname()[1]}"}
        if trouble == "hung node":
            port.listen()
        if trouble == "wrong token":
            for name, text in ("tokens", "admin " + "a" * 32), ("token", "b" * 32):
                (tmp_path / name).write_text(text)
                (tmp_path / name).chmod(0o600)
            address = start(None, "--tokens", tmp_path / "tokens", wait=False)[0]
            wait_until(lambda: address.welford("status", status=None).returncode == 1, "the node")
            env |= {"WELFORD_SERVER": address.address, "WELFORD_TOKEN_FILE": f"{tmp_path}/token"}
        done = run(*LOCAL_MPIRUN, "-n", 3, *preloaded(**env), program, "sum")
    assert done.stdout == "sum 3\n"
    assert re.fullmatch(r"welford: rank 0 cannot report its times: .*\n", done.stderr)
    assert "b" * 32 not in done.stderr


def test_an_abort_keeps_its_status(node, program):
    run(*LOCAL_MPIRUN, "-n", 1, *preloaded(WELFORD_SERVER=node.address), program, "abort", status=9)


def test_an_exit_without_finalize_reports_under_the_schedulers_id(node, program):
    run(*LOCAL_MPIRUN, "-n", 1, *preloaded(WELFORD_SERVER=node.address, PBS_JOBID="17.head"),
        program, "exit", status=5)
    wait_until(lambda: by_rank(node, "mpi.rank.compute", "17.head"), "the rank's time")


def test_a_signal_handler_that_exits_inside_malloc_ends_the_rank(node, program):
    run(*LOCAL_MPIRUN, "-n", 1, *preloaded(WELFORD_SERVER=node.address, WELFORD_JOB="signal"),
        program, "signal", status=signal.SIGPIPE)
    wait_until(lambda: by_rank(node, "mpi.rank.compute", "signal"), "the rank's time")


def free_stack_bytes(pid):
    """Of the reporter's thread, or None unless it is in a system call."""
    for task in Path(f"/proc/{pid}/task").iterdir():
        with suppress(OSError):
            call = (task / "syscall").read_text().split()
            if (task / "comm").read_text() == "welford\n" and call != ["running"]:
                pointer = int(call[-2], 16)
                starts = re.findall(r"(?m)^(\w+)-", (task / "maps").read_text())
                return min(pointer - int(at, 16) for at in starts if int(at, 16) <= pointer)
    return None


def test_thread_local_arrays_larger_than_a_stack_leave_the_reporter_room(node, tmp_path):
    """As in a Fortran program with large threadprivate arrays."""
    large = build("mpicc.mpich", "ranks.c", tmp_path / "ranks", "-pthread",
                  f"-DTHREAD_LOCAL_BYTES={20 << 20}")
    with running("-s", node.address, "--", *MPICH, "-n", 1, "sh", "-c", 'echo $$; exec "$@"', "sh",
                 large, "hold", tmp_path / "go") as process:
        pid = int(process.stdout.readline())
        assert wait_until(lambda: free_stack_bytes(pid), "the reporter to sleep") > 1 << 20
        (tmp_path / "go").touch()
        assert process.wait(TIMEOUT_SECONDS) == 0


def test_ranks_with_no_name_for_their_job_agree_on_one(start, program):
    node = start()[0]
    run(*LOCAL_MPIRUN, "-n", 2, *preloaded(WELFORD_SERVER=node.address), program, "sum")
    wait_until(lambda: len(by_rank(node, "mpi.rank.wait", "*")) == 2, "both ranks")
    assert len(node.query("mpi.rank.wait", "--by", "job")["series"]) == 1


def test_a_process_without_mpi_is_left_alone():
    done = run(*preloaded(), "sh", "-c",
               "ls /proc/$$/task | wc -l; grep -c gnutls /proc/$$/maps; exit 3", status=3)
    assert (done.stdout, done.stderr) == ("1\n0\n", "")
    done = run(*preloaded(), sys.executable, "-c",
               "import ctypes; print(ctypes.CDLL(None).MPI_Init(0, 0))")
    assert done.stdout == "1\n" and "has loaded no MPI library" in done.stderr
