"""welford run"""

import json
import os
import pty
import re
import shutil
import signal
import sys

import pytest

from harness import (BUILD, OPEN_MPI_5, RUNTIME_FLAG, TIMEOUT_SECONDS, TRANSPORTS, WELFORD, run,
                     wait_until, welford)
from hosts import SUBNET
from mpi_jobs import LIBRARY, LOCAL_MPIRUN, MPIRUN, build, running, settings
from package import sanitizer

# As over ssh, the environment stays behind.
AGENT = '#!/bin/sh\nexec env -i PATH="$PATH" HOME="$HOME" {} "$@"\n'
COUNT_SIGNALS = """
import signal
wanted = {signal.SIGINT, signal.SIGUSR1, signal.SIGTERM}
signal.pthread_sigmask(signal.SIG_BLOCK, wanted)
print("ready", flush=True)
while (got := signal.sigwaitinfo(wanted)).si_signo != signal.SIGTERM:
    print(signal.Signals(got.si_signo).name, "passed" if got.si_pid else "direct", flush=True)
raise SystemExit(42)
"""


@pytest.fixture(scope="module")
def node(start_shared):
    return start_shared()[0]


def welford_run(node, *args, env=None, **options):
    return node.welford("run", *args, env=settings(**env or {}), **options)


def pushing(folder, shares, world_size):
    """A command that reports for ranks which computed for these shares of 2 s."""
    lines = [f"mpi.rank.world_size {world_size} rank=0 node=n0\n"]
    for rank, share in shares.items():
        for name, mean in ("compute", share), ("wait", 1 - share):
            lines += [f"mpi.rank.{name} {mean * 100} rank={rank} node=n{rank // 100}\n"] * 20
    (folder / "lines").write_text("".join(lines))
    return ["sh", "-c", '"$0" push -t "job=$WELFORD_JOB" ${WELFORD_RUN:+-t run=$WELFORD_RUN} <"$1"',
            WELFORD, folder / "lines"]


def test_input_output_arguments_and_status_are_the_programs(node):
    done = welford_run(node, "sh", "-c", 'cat; echo "$@"; exit 4', "-", "--json", "--help",
                       input="in\n", status=4)
    assert done.stdout == "in\n--json --help\n"
    assert re.fullmatch(r"welford: no rank of job \d{8}-\d{6}-\d+ reported: .*\n", done.stderr)
    welford_run(node, "--", "sh", "-c", "kill -PIPE $$", status=-signal.SIGPIPE)
    assert "cannot run" in welford_run(node, "--", "/no/such", status=127).stderr
    welford_run(node, "--", "/", status=126)


@pytest.mark.parametrize("args, message", [
    ([], "give the command"), (["--job", "a\nb", "true"], "the job's name"),
    (["--job=", "true"], "is empty"), (["-o", "/no/such/file", "true"], "--output")])
def test_wrong_usage(args, message):
    assert message in welford("run", *args, status=2).stderr


@pytest.mark.parametrize("args, message", [
    (["-s", "127.0.0.1:9"], "no node is in reach"), (["--token-file", "/no/such"], "token file")])
def test_the_program_runs_without_a_node(args, message):
    done = welford("run", *args, "--", "echo", "ran", env=settings())
    assert done.stdout == "ran\n" and re.fullmatch(f"welford: .*{message}.*\n", done.stderr)


def test_the_program_runs_when_the_node_refuses(node):
    done = welford_run(node, "--cluster", "other", "--", "echo", "ran")
    assert done.stdout == "ran\n"
    assert re.fullmatch("welford: the node will not give the balance.*other.*\n", done.stderr)


def test_each_signal_reaches_the_program_once(node):
    keyboard, terminal = pty.openpty()
    with running("-s", node.address, sys.executable, "-c", COUNT_SIGNALS, stdin=terminal,
                 preexec_fn=lambda: (os.setsid(), os.close(os.open(os.ttyname(0), os.O_RDWR)))
                 ) as process:
        assert process.stdout.readline() == "ready\n"
        with open(keyboard, "wb", buffering=0) as keys, open(terminal):
            # While welford is stopped, a copy from it cannot merge with the terminal's signal.
            process.send_signal(signal.SIGSTOP)
            os.waitid(os.P_PID, process.pid, os.WSTOPPED)
            keys.write(b"\x03")
            assert process.stdout.readline() == "SIGINT direct\n"
            process.send_signal(signal.SIGCONT)
            for number in signal.SIGUSR1, signal.SIGINT:
                process.send_signal(number)
                assert process.stdout.readline() == f"{number.name} passed\n"
            process.terminate()
            assert process.wait(TIMEOUT_SECONDS) == 42


def test_a_thousand_ranks_fit_a_screen(node, tmp_path):
    shares = {rank: 0.6 + rank % 7 / 1000 for rank in range(1000) if rank not in (7, 8, 9, 999)}
    command = pushing(tmp_path, shares | {612: 0.95}, 1000)
    done = welford_run(node, "--job", "many*", "--", *command)
    lines = done.stderr.splitlines()
    assert done.stdout == "" and len(lines) <= 24 and max(map(len, lines)) <= 100
    assert re.match(r" 612 +n6 +1.90 s +0.10 s +95.0% +█{19}░ +SLOW", lines[3])
    assert lines[-2].startswith("Ranks 7-9, 999 did not report.")
    assert lines[-1] == ("Rank 612 on n6 is slow: it computed for 95.0% of the time, and the "
                         "median rank for 60.3%.")


def test_a_job_that_runs_again_gets_a_balance_of_its_own(node, tmp_path):
    def balance(shares):
        done = welford_run(node, "--json", "-o", tmp_path / "out", *pushing(tmp_path, shares, 4),
                           env={"SLURM_JOB_ID": "4711"})
        assert done.stdout + done.stderr == ""
        return json.loads((tmp_path / "out").read_text())

    first = balance({0: 0.5, 1: 0.5, 2: 0.9, 3: 0.5})
    assert (first["job"], first["run"], first["missing_ranks"]) == ("4711", None, 0)
    assert [rank["slow"] for rank in first["ranks"]] == [False, False, True, False]
    second = balance({0: 0.25, 1: 0.25, 2: 0.25})
    assert second["run"] and second["missing_ranks"] == 1
    assert second["ranks"] == [{"rank": rank, "node": "n0", "compute_seconds": 0.5,
                                "wait_seconds": 1.5, "slow": False} for rank in range(3)]


@pytest.mark.parametrize("shares, verdict", [
    ([0.4, 0.8], "Rank 1 on n0 is slow"), ([0.7, 0.8], "No rank is slow"),
    ([0.15, 0.7, 0.3, 0.22], "Rank 1 on n0 is slow"), ([0.01, 0.05], "No rank is slow")])
def test_among_a_few_uneven_ranks_only_one_far_ahead_is_slow(node, tmp_path, shares, verdict):
    done = welford_run(node, *pushing(tmp_path, dict(enumerate(shares)), len(shares)))
    assert done.stderr.splitlines()[-1].startswith(verdict)


@pytest.mark.parametrize("way", ["-x", "a list on the command line", "a list in a file"])
def test_the_environment_reaches_other_hosts(node, hosts, tmp_path, way):
    (tmp_path / "agent").write_text(AGENT.format(hosts[0].agent))
    (tmp_path / "agent").chmod(0o755)
    (tmp_path / "token").write_text("t" * 32)
    (tmp_path / ".openmpi").mkdir()
    own = ["-x", "OWN"] if way == "-x" else []
    flags = ["--mca", "mca_base_env_list", "OWN"] if "command line" in way else []
    if way == "a list in a file":
        (tmp_path / ".openmpi/mca-params.conf").write_text("mca_base_env_list = OWN\n")
    flags += [RUNTIME_FLAG, f"plm_{'ssh' if OPEN_MPI_5 else 'rsh'}_agent", tmp_path / "agent",
              RUNTIME_FLAG, "oob_tcp_if_include", SUBNET]
    show = ["sh", "-c", 'echo "$(hostname)|$OWN|$LD_PRELOAD|$WELFORD_JOB|$WELFORD_TOKEN_FILE|'
            '${WELFORD_SERVER-unset}"']
    before = f"{sanitizer()} libm.so.6"
    done = welford("run", "--job", "a b=c", "--token-file", "token", "--", "nice", *MPIRUN, *flags,
                   *own, "-n", 1, "--host", hosts[1].ip, *show, ":",
                   *own, "-n", 1, "--host", hosts[2].ip, *show, cwd=tmp_path,
                   env=settings(LD_PRELOAD=before, OWN="kept", HOME=str(tmp_path)))
    assert sorted(done.stdout.splitlines()) == [
        f"{host}|kept|{before}:{LIBRARY}|a b=c|{tmp_path}/token|unset"
        for host in ("birch", "cedar")]


@pytest.mark.slow
def test_each_rank_reports_to_its_own_hosts_node(start, hosts, tmp_path):
    cluster = start(3, hosts=hosts, port=7620)
    program = build("mpicc", "ranks.c", tmp_path / "ranks", "-pthread")
    (tmp_path / "agent").write_text(AGENT.format(hosts[0].agent))
    (tmp_path / "agent").chmod(0o755)
    done = run(*hosts[0].enter, WELFORD, "run", "--json", "--", *MPIRUN, *TRANSPORTS["tcp"],
               RUNTIME_FLAG, f"plm_{'ssh' if OPEN_MPI_5 else 'rsh'}_agent", tmp_path / "agent",
               "--host", ",".join(host.ip for host in hosts), program, "sum", env=settings())
    assert done.stdout == "sum 3\n"
    assert [rank["node"] for rank in json.loads(done.stderr)["ranks"]] == ["ash", "birch", "cedar"]
    assert all(each.status()["summaries"] >= 2 for each in cluster)


@pytest.mark.parametrize("given, env, expected", [
    ("-n 2 ./a --export=A", "ALL", "-n 2 ./a --export=A|ALL"),
    ("-n2 ./a --export=A", "NONE", "-n2 ./a --export=A|{names}"),
    ("--export=NONE ./a", "", "--export={names} ./a|"),
    ("-N 2 --export A,LD_PRELOAD=b ./a", "", "-N 2 --export A,LD_PRELOAD=b:{library},{rest} ./a|")])
def test_srun_is_told_to_export_the_variables(node, tmp_path, given, env, expected):
    (tmp_path / "srun").write_text('#!/bin/sh\necho "$*|$SLURM_EXPORT_ENV"\n')
    (tmp_path / "srun").chmod(0o755)
    rest = "ASAN_OPTIONS=detect_leaks=0:verify_asan_link_order=0,WELFORD_JOB,WELFORD_SERVER"
    done = welford_run(node, tmp_path / "srun", *given.split(), env={"SLURM_EXPORT_ENV": env})
    assert done.stdout == expected.format(names=f"LD_PRELOAD,{rest}", rest=rest,
                                          library=LIBRARY) + "\n"


def test_an_install_in_a_folder_with_a_space_finds_its_libraries(node, tmp_path):
    prefix = tmp_path / "my tools"
    for file in WELFORD, LIBRARY, BUILD / "lib/libwelford.so.0":
        copy = prefix / file.relative_to(BUILD)
        copy.parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(file, copy)
    program = build("mpicc", "ranks.c", tmp_path / "ranks", "-pthread")
    done = run(prefix / "bin/welford", "run", "-s", node.address, "--job", "space", "--",
               *LOCAL_MPIRUN, "-n", 1, program, "sum", env=settings())
    assert done.stdout == "sum 0\n"
    wait_until(lambda: node.query("mpi.rank.wait", "-t", "job=space")["series"], "the rank")
