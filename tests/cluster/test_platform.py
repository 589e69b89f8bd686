"""What differs between users' machines: their MPI, their libmicrohttpd and their names."""

import os
import re
import socket
import sys
from pathlib import Path

import pytest

from harness import BUILD, ROOT, WELFORDD, run, wait_until, welford
from web import get

MICROHTTPD = os.environ.get("WELFORD_MICROHTTPD")  # the file that tests/run has chosen

HOSTS = """
::1 both
127.0.0.1 both twice mixed
127.0.0.1 twice
127.0.0.2 both
192.0.2.1 mixed
0.0.0.0 any
:: any
"""

# The kernel's form of systemd's MemoryDenyWriteExecute, since Linux 6.3. A command follows.
DENY_WRITE_EXECUTE = [sys.executable, "-c", """
import ctypes, os, sys
PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN = 65, 1
if ctypes.CDLL(None).prctl(PR_SET_MDWE, PR_MDWE_REFUSE_EXEC_GAIN, 0, 0, 0) != 0:
    sys.exit(1)
os.execvp(sys.argv[1], sys.argv[1:])
"""]


@pytest.fixture
def with_names(tmp_path):
    """A command follows, and sees HOSTS as /etc/hosts."""
    (tmp_path / "hosts").write_text(HOSTS)
    return ["unshare", "--mount", "env", "RESOLV_MULTI=on",
            "sh", "-c", 'mount --bind "$0" /etc/hosts && exec "$@"', tmp_path / "hosts"]


def listening_at(name):
    return "--listen", f"{name}:9100", "--http", f"{name}:9101", "--statsd", f"{name}:9102"


@pytest.mark.parametrize("name, ips", [
    ("both", ["127.0.0.1", "127.0.0.2", "::1"]), ("twice", ["127.0.0.1"]),
    ("mixed", ["127.0.0.1"]), ("any", ["127.0.0.1", "::1"]),
])
def test_every_address_of_a_name_is_served(start, with_names, name, ips):
    flags = *listening_at(name), *["--trusted-network"] * (name in ("mixed", "any"))
    cluster = start(None, *flags, prefix=with_names, port=9100, wait=False)
    node = cluster[0]
    wait_until(lambda: "serving on" in node.log or cluster.process.poll())
    for ip in ips:
        host = f"[{ip}]" if ":" in ip else ip
        welford("push", "x", 1, "-s", f"{host}:9100", "--retry", "0s")
        run("curl", "-fsS", "--noproxy", "*", "-d", "x:10|h", f"http://{host}:9101/v1/push")
        for kind, line in (socket.SOCK_STREAM, b"x:100|h\n"), (socket.SOCK_DGRAM, b"x:1000|h"):
            with socket.socket(socket.AF_INET6 if ":" in ip else socket.AF_INET, kind) as sender:
                sender.connect((ip, 9102))
                sender.send(line)
    wait_until(lambda: node.series("x")["sum"] == 1111 * len(ips))
    assert ("192.0.2.1" in node.log) == (name == "mixed")


@pytest.mark.parametrize("kind, port", [(socket.SOCK_STREAM, 9100), (socket.SOCK_DGRAM, 9102)])
def test_a_name_with_one_address_in_use_stops_the_start(start, with_names, kind, port):
    with socket.socket(socket.AF_INET, kind) as other:
        other.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, kind == socket.SOCK_STREAM)
        other.bind(("127.0.0.2", port))
        if kind == socket.SOCK_STREAM:
            other.listen()
        cluster = start(None, *listening_at("both"), prefix=with_names, wait=False)
        wait_until(lambda: "serving on" in cluster.log or cluster.process.poll())
        assert f"both:{port} (127.0.0.2): Address already in use" in cluster.log
        assert cluster.wait_exit() == 1


def test_the_launcher_tries_every_address_of_a_name(with_names, tmp_path):
    config = tmp_path / "welford.conf"
    config.write_text("listen = both:9100\nhttp = mixed:9101\ntrusted-network = on\n")
    check = *with_names, BUILD / "bin/welford-launch", "--config", config, "--check"
    run(*check)
    with socket.create_server(("127.0.0.2", 9100)):
        assert "Address already in use" in run(*check, status=1).stdout


@pytest.mark.parametrize("flag", ["--listen", "--http", "--statsd"])
def test_a_name_counts_as_loopback_only_if_all_its_addresses_are(with_names, flag):
    done = run(*with_names, WELFORDD, flag, "mixed:9100", "--check-config", status=2)
    assert "mixed:9100 is not a loopback address" in done.stderr
    assert "not from 1 to 65535" in run(*with_names, WELFORDD, flag, "both:0", status=2).stderr


@pytest.mark.parametrize("flags", [[], ["-pmi-port"]])
def test_another_mpis_mpirun_is_refused(tmp_path, flags):
    # Two Open MPI processes that start at once can both fail to make their one temporary folder.
    apart = "sh", "-c", 'TMPDIR=$(mktemp -d -p "$0") exec "$@"', tmp_path
    done = run("mpirun.mpich", "-iface", "lo", *flags, "-n", 2, *apart,
               "timeout", 10, WELFORDD, "--http", "off", "--state-dir", tmp_path / "state",
               status=None, env={"ASAN_OPTIONS": "detect_leaks=0"})
    assert done.stderr.count("started 2 processes") == 2, done.stderr
    assert done.returncode == 1 and "Open MPI" in done.stderr
    assert not (tmp_path / "state").exists()


def test_alone_in_a_batch_script_of_many_tasks(start):
    batch = {"SLURM_JOB_ID": "7", "SLURM_JOBID": "7", "SLURM_NTASKS": "32", "SLURM_NPROCS": "32",
             "SLURM_PROCID": "0", "SLURM_NNODES": "4", "SLURM_NODELIST": "gpu[1-4]"}
    assert start(env=batch)[0].status()["nodes"]["reporting"] == 1


def test_mpirun_inside_another_launchers_task(start):
    assert start(1, env={"PMI_SIZE": "8"})[0].status()["nodes"]["reporting"] == 1


def test_the_units_environment_lets_ranks_run_without_writable_code(start):
    if run(*DENY_WRITE_EXECUTE, "true", status=None).returncode:
        pytest.skip("this kernel has no PR_SET_MDWE")
    unit = (ROOT / "deploy/systemd/welford.service.in").read_text()
    assert "\nMemoryDenyWriteExecute=yes\n" in unit
    # Debian's Open MPI 4 runs either way. tests/run --open-mpi-5 has one that needs the setting.
    cluster = start(2, prefix=DENY_WRITE_EXECUTE, transport="tcp",
                    env=dict(re.findall(r"(?m)^Environment=(\w+)=(.*)", unit)))
    cluster[1].push("x", [1, 3])
    assert cluster[0].series("x")["mean"] == 2


@pytest.mark.skipif(not MICROHTTPD, reason="for tests/run --libmicrohttpd-1")
def test_libmicrohttpd_1_is_what_serves(start):
    node = start(http=True)[0]
    assert get(node, "/v1/status").json["rank"] == 0
    (loaded,) = set(re.findall(r"/.*/libmicrohttpd\.so.*",
                               Path(f"/proc/{node.pid}/maps").read_text()))
    assert Path(loaded).samefile(MICROHTTPD)
    version = run(sys.executable, "-c", "import ctypes, sys; library = ctypes.CDLL(sys.argv[1]); "
                  "print(library.MHD_get_version_bin())", loaded).stdout
    assert int(version) >> 16 == 0x0100
