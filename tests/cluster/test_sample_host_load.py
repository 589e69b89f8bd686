"""The host's figures against vmstat's and node_exporter's under a known load, and a hang that no
signal ends. Other programs may load the machine too, so the known load is only a lower bound."""

import mmap
import os
import re
import signal
import socket
import struct
import subprocess
import time
import urllib.request
from contextlib import ExitStack, contextmanager, suppress

import pytest

from harness import BUILD, run, wait_until
from hosts import network
from sampled import host_series, host_source, sampler_of

pytestmark = pytest.mark.slow

SECONDS = 10
MIB = 1 << 20
LOAD_MIB = 200
EXPORTER = "127.0.0.1:9100"
# So that /sys has the interfaces of the tests' network namespace.
OWN_SYS = ["unshare", "--mount", "sh", "-ec", 'mount -t sysfs sysfs /sys; exec "$@"', "-"]


@contextmanager
def running(*command):
    with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
        try:
            yield process
        finally:
            process.kill()


def scrape():
    with suppress(OSError), urllib.request.urlopen(f"http://{EXPORTER}/metrics") as answer:
        return {key: float(value)
                for key, value in re.findall(r"(?m)^(node_.*) (.*)", answer.read().decode())}


def total(scraped, pattern):
    values = [value for key, value in scraped.items() if re.match(f"node_{pattern}", key)]
    assert values, pattern
    return sum(values)


def write_and_read_the_disk():
    path = BUILD / f"host-load-{os.getpid()}"
    descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_DIRECT)
    with open(descriptor, "r+b", 0) as file, mmap.mmap(-1, MIB) as block:
        path.unlink()
        block.write(os.urandom(MIB))
        assert all(file.write(block) == MIB for _ in range(LOAD_MIB))
        file.seek(0)
        assert all(file.readinto(block) == MIB for _ in range(LOAD_MIB))


def receive_from(host):
    with socket.create_server(("10.77.0.254", 9000)) as server, running(
            *host.enter, "bash", "-c", f"head -c {LOAD_MIB}M /dev/zero >/dev/tcp/10.77.0.254/9000"):
        with server.accept()[0] as connection:
            while connection.recv(MIB):
                pass


def test_the_figures_agree_with_vmstat_and_node_exporter(start):
    with ExitStack() as stack:
        (host,) = stack.enter_context(network("ash"))
        stack.enter_context(running("prometheus-node-exporter", f"--web.listen-address={EXPORTER}"))
        node = start(None, "--sample-host", "100ms", prefix=OWN_SYS)[0]
        wait_until(lambda: "cpu.busy" in host_series(node) and scrape(), "the first readings")
        stack.enter_context(running("sh", "-c", "while :; do :; done"))

        first, before, began = host_series(node), scrape(), time.monotonic()
        with subprocess.Popen(["vmstat", str(SECONDS), "2"], stdout=subprocess.PIPE) as vmstat:
            time.sleep(1)  # so that the load is well inside each tool's span
            write_and_read_the_disk()
            receive_from(host)
            _, names, _, numbers = vmstat.communicate()[0].decode().splitlines()
        last, after, seconds = host_series(node), scrape(), time.monotonic() - began
    vmstat = dict(zip(names.split(), map(float, numbers.split())))

    def gained(name, field="sum"):
        return last[name][field] - first[name][field]

    def mean(name):
        return gained(name) / gained(name, "count")

    def exported(pattern):
        return total(after, pattern) - total(before, pattern)

    def check(name, ours, *theirs, **tolerance):
        print(f"{name}: {ours:.6g}, against", *(f"{value:.6g}" for value in theirs))
        assert list(theirs) == [pytest.approx(ours, **tolerance)] * len(theirs), name

    for name, modes, percent in (("busy", "user|nice|system|irq|softirq",
                                  vmstat["us"] + vmstat["sy"]),
                                 ("waiting", "iowait", vmstat["wa"]),
                                 ("stolen", "steal", vmstat["st"])):
        check(name, mean(f"cpu.{name}"), percent / 100,
              exported(f'cpu_seconds_total.*"({modes})"') / exported("cpu_seconds_total"), abs=0.04)
    assert mean("cpu.busy") + mean("cpu.stolen") > 0.95 / os.cpu_count()
    if "pressure.cpu" in last:
        check("pressure", mean("pressure.cpu"), exported("pressure_cpu_waiting") / seconds,
              abs=0.04)

    disks = r'{device="([shv]d|xvd|nvme)'
    for name, column in ("read", "bi"), ("written", "bo"):
        assert gained(f"disk.{name}_bytes") >= LOAD_MIB * MIB
        check(name, gained(f"disk.{name}_bytes"), exported(f"disk_{name}_bytes_total{disks}"),
              vmstat[column] * 1024 * SECONDS, rel=0.1)
    check("disk busy", mean("disk.busy"),
          max(after[key] - before[key] for key in after
              if re.match(f"node_disk_io_time_seconds_total{disks}", key)) / seconds, abs=0.04)
    check("received", gained("net.received_bytes"), LOAD_MIB * MIB,
          exported('network_receive_bytes_total{device="host1"'), rel=0.01)

    available = total(after, "memory_MemAvailable_bytes")
    check("memory", last["memory.used"]["last"],
          1 - available / total(after, "memory_MemTotal_bytes"), abs=0.02)
    fullest = max(int(line.split()[1].rstrip("%"))
                  for line in run("df", "--output=source,pcent").stdout.splitlines()
                  if line.startswith("/dev/") and not line.startswith("/dev/loop"))
    check("space", last["disk.used"]["last"], fullest / 100, abs=0.015)


def thread_states(pid):
    return set(run("ps", "-L", "-o", "state=", pid, status=None).stdout.split())


def test_a_node_exits_while_a_dead_mount_holds_a_read_that_no_signal_ends(start, tmp_path):
    """The kernel waits for ever for a request that a FUSE server has taken, and does not answer."""
    with open("/dev/fuse", "r+b", 0) as fuse:
        options = f"fd={fuse.fileno()},rootmode=40000,user_id=0,group_id=0"
        cluster = start(None, "--sample-host", "100ms", prefix=["unshare", "--mount"])
        node = cluster[0]
        subprocess.run(["nsenter", "--target", str(node.pid), "--mount", "mount", "-i",
                        "-t", "fuse", "-o", options, "/dev/dead", tmp_path],
                       pass_fds=[fuse.fileno()], check=True)
        (request,) = struct.unpack_from("8xQ", fuse.read(MIB))
        fuse.write(struct.pack("IiQII56x", 80, 0, request, 7, 31))  # the version of the protocol
        assert struct.unpack_from("4xI", fuse.read(MIB)) == (17,)  # FUSE_STATFS
        wait_until(lambda: host_source(node)["error"].endswith(" hangs"), "the hang")
        sampler = sampler_of(node)
        cluster.drain()
        os.kill(sampler, signal.SIGKILL)
        wait_until(lambda: "D" in thread_states(sampler), "the read to stay")
        start(None, port=cluster.port)
    wait_until(lambda: thread_states(sampler) <= {"Z"}, "the sampler to end with the mount")
