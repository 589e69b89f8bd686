"""--sample-host, on this machine and on made-up ones. test_sample_host_load.py checks its figures
against other tools'."""

import json
import os
import re
import shutil
import signal

import pytest

from harness import ROOT, WELFORD, WELFORDD, run, wait_until
from sampled import MadeUpHost, host_series, host_source, sampler_of

pytestmark = pytest.mark.xdist_group("sample_host")

CPU = "/sys/devices/system/cpu/cpu"
HWMON = "/sys/class/hwmon/hwmon"
RAPL = "/sys/class/powercap/intel-rapl"
PORT = "/sys/class/infiniband/mlx5_0/ports/1/counters"
HUNG = "/proc/pressure/io"
DISKS = ["sda", "sda1", "cciss/c0d0", "nvme0c0n1", "nvme0n1", "dm-0", "md0", "loop0", "zram0"]

# The fullest file system that counts has 4 KiB free, and is read-only for the node, as in the
# service's sandbox. The others are full, but read-only, remote or covered.
MOUNTS = """
cd "$MOUNTS"; mkdir data image remote covered
for each in data:/dev/sdb image:/dev/loop0 remote:server:/export covered:/dev/sdc; do
    mount -t tmpfs -o size=64m "${each#*:}" "${each%%:*}"
    fallocate -l 64m "${each%%:*}/filler"
done
truncate -s -4k data/filler
mount -o remount,bind,ro data
mount -o remount,ro image
mount --bind remote covered
"""


def diskstats(sectors):
    return "\n".join(f"8 0 {name} 0 0 {sectors:9} 0 0 0 0 0 0 0 0" for name in DISKS)


def server_files():
    """One package with two cores of two threads."""
    files = {"/proc/diskstats": diskstats(5000), "/sys/block/sda/device/type": 0,
             "/sys/block/cciss!c0d0/device/type": 0, "/sys/block/nvme0c0n1/device/type": 0,
             "/sys/class/nvme-subsystem/nvme0n1/device/type": 0, "/sys/block/loop0/size": 0,
             "/sys/block/zram0/size": 0, "/sys/block/dm-0/slaves/md0": 0,
             "/sys/block/md0/slaves/sda1": 0,
             f"{PORT}/symbol_error": 40, f"{PORT}/link_downed": 2, f"{PORT}/port_rcv_data": 0,
             f"{PORT}/port_rcv_errors": "N/A (no PMA)"}
    for cpu in range(4):
        files |= {f"{CPU}{cpu}/cpufreq/scaling_cur_freq": 1000000 * (cpu + 1),
                  f"{CPU}{cpu}/topology/thread_siblings_list": f"{cpu % 2},{cpu % 2 + 2}",
                  f"{CPU}{cpu}/topology/core_siblings_list": "0-3",
                  f"{CPU}{cpu}/thermal_throttle/core_throttle_count": 7,
                  f"{CPU}{cpu}/thermal_throttle/package_throttle_count": 7}
    for zone, name in {":0": "package-0", ":0:0": "core", ":1": "psys"}.items():
        files |= {f"{RAPL}{zone}/name": name, f"{RAPL}{zone}/energy_uj": 1000,
                  f"{RAPL}{zone}/max_energy_range_uj": 262143328850}
    chips = [{"name": "coretemp", "temp1_label": "Package id 0", "temp1_input": 71500},
             {"name": "nct6775", "temp1_input": 40000, "temp2_input": 127000,
              "temp3_input": 99000, "temp3_fault": 1},
             {"name": "nvme", "temp1_input": 90000},
             {"name": "amdgpu", "power1_average": 900000000},
             {"name": "power_meter", "power1_average": 412000000}]
    return files | {f"{HWMON}{number}/{name}": text
                    for number, chip in enumerate(chips) for name, text in chip.items()}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    host = MadeUpHost(tmp_path_factory.mktemp("server"), server_files())
    host.path("/sys/block/nvme0n1").symlink_to("../class/nvme-subsystem/nvme0n1")
    os.mkfifo(host.path(HUNG))
    return host


@pytest.fixture(scope="module")
def node(start_shared, server):
    """Its drain, at the end of this file, comes while a read hangs."""
    return start_shared(None, "--sample-host", "100ms", "--tag-by-node", "*",
                        prefix=server.prefix(MOUNTS), env={"MOUNTS": str(server.root)})[0]


def wait_for_series(node, *names):
    return wait_until(lambda: (found := host_series(node)).keys() >= {*names} and found, str(names))


def test_gauges_show_the_hottest_sensor_and_the_fullest_file_system(node):
    expected = {"cpu.mhz": 2500, "temperature.celsius": 71.5, "power.watts": 412,
                "disk.used": 1 - 2**-14, "disk.free_bytes": 4096}
    found = wait_for_series(node, *expected)
    for name, value in expected.items():
        assert (found[name]["min"], found[name]["max"]) == (value, value), name
        assert found[name]["tags"] == {"node": node.status()["node"], "metric_type": "gauge"}
    assert not found.keys() & {"pressure.cpu", "pressure.io", "net.sent_bytes"}


def test_counters_count_each_event_once(node, server):
    expected = {"cpu.throttles": 2 * 10 + 100, "infiniband.errors": 3,
                "disk.read_bytes": 3 * 8 * 512}
    found = wait_for_series(node, *expected, "cpu.watts")
    assert [found[name]["sum"] for name in (*expected, "cpu.watts")] == [0] * 4
    for cpu in range(4):
        server.write(f"{CPU}{cpu}/thermal_throttle/core_throttle_count", 17)
        server.write(f"{CPU}{cpu}/thermal_throttle/package_throttle_count", 107)
    for name, text in {f"{PORT}/symbol_error": 0, f"{PORT}/link_downed": 5,  # a reset, and a gain
                       f"{PORT}/port_rcv_data": 10**9, "/proc/diskstats": diskstats(5008),
                       f"{RAPL}:1/energy_uj": 10**11, f"{RAPL}:0:0/energy_uj": 10**11,
                       f"{RAPL}:0/energy_uj": 1000 + 50 * 10**6}.items():
        server.write(name, text)

    def sums():
        found = host_series(node)
        return found["cpu.watts"]["sum"] > 0 and {name: found[name]["sum"] for name in expected}

    wait_until(lambda: sums() == expected, "the gains")
    assert host_series(node)["cpu.watts"]["max"] <= 50 / 0.1  # readings are 100 ms apart or more


def test_a_read_that_hangs_shows_in_status_and_holds_up_nothing(node):
    wait_until(lambda: host_source(node)["error"] == f"a read of {HUNG} hangs", "the hang")
    assert node.log.count(f"a read of {HUNG} hangs") == 1
    before = host_series(node)["cpu.busy"]["count"]
    wait_until(lambda: host_series(node)["cpu.busy"]["count"] > before, "another reading")
    node.push("x", [1, 2])
    assert node.series("x")["count"] == 2


def test_text_of_an_unknown_form_shows_in_status_until_it_is_mended(node, server):
    trouble = "cannot read /proc/diskstats: its text has an unknown form"
    text = server.path("/proc/diskstats").read_text().rstrip()
    server.write("/proc/diskstats", "x" + text[1:])
    wait_until(lambda: trouble in host_source(node)["error"], "the trouble")
    server.write("/proc/diskstats", text)
    wait_until(lambda: trouble not in host_source(node)["error"], "its end")


@pytest.mark.slow
def test_a_sampler_that_is_killed_is_started_again_also_after_an_upgrade(start, tmp_path):
    program = shutil.copy(WELFORDD, tmp_path)
    node = start(None, "--sample-host", "100ms",
                 prefix=["sh", "-c", 'shift; exec "$0" "$@"', program])[0]
    first = wait_until(lambda: sampler_of(node), "the sampler")
    wait_for_series(node, "cpu.busy")
    os.replace(shutil.copy("/bin/false", tmp_path), program)
    os.kill(first, signal.SIGKILL)
    wait_until(lambda: "welford-host has ended" in node.log, "the warning")
    before = host_series(node)["cpu.busy"]["count"]
    wait_until(lambda: host_series(node)["cpu.busy"]["count"] > before, "another reading")
    assert sampler_of(node) != first and "has ended" not in host_source(node)["error"]


def test_only_the_first_node_of_a_host_samples_it_and_its_sampler_dies_with_it(start):
    cluster = start(2, "--sample-host", "100ms")
    found = wait_for_series(cluster[1], "cpu.busy", "memory.used", "disk.used", "net.retransmits")
    assert {series["tags"]["node"] for series in found.values()} == {cluster[0].status()["node"]}
    source = host_source(cluster[0])
    assert not source["error"] and source["points"] >= 4
    assert not sampler_of(cluster[1]) and not cluster[1].status()["sources"]
    sampler = sampler_of(cluster[0])
    cluster.kill()
    wait_until(lambda: run("ps", "-o", "state=", sampler, status=None).stdout.strip() in ("", "Z"),
               "the sampler to end")


def test_a_container_counts_the_bytes_of_its_uplink_once(start):
    """The node's namespace has a bridge over one end of a veth pair, and nothing else speaks."""
    cluster = start(None, "--sample-host", "100ms", wait=False, prefix=[
        "unshare", "--net", "--mount", "sh", "-ec", """
        mount -t sysfs sysfs /sys
        ip link set lo up
        ip link add top type bridge mcast_snooping 0
        ip link add uplink master top type veth peer name outside netns "$0"
        for link in top uplink; do ip link set $link addrgenmode none; ip link set $link up; done
        ip address add 10.78.0.1/24 dev top
        ip neighbour add 10.78.0.2 lladdr 02:00:00:00:00:02 dev top
        exec "$@" """, os.getpid()])
    node = cluster[0]
    wait_until(lambda: "serving" in node.log, "the node")
    inside = ["nsenter", "--target", node.pid, "--net"]
    run("ip", "link", "set", "outside", "up")
    wait_until(lambda: "state UP" in run(*inside, "ip", "link", "show", "top").stdout, "the link")

    def sent():
        found = json.loads(run(*inside, WELFORD, "query", "host.net.sent_bytes", "--fresh",
                               "--json", "-s", node.address, status=None).stdout)["series"]
        return found[0] if found else None

    assert wait_until(sent, "the first readings")["sum"] == 0
    run(*inside, "bash", "-c", "for i in {1..10}; do printf %958s >/dev/udp/10.78.0.2/9; done")
    count = wait_until(lambda: (found := sent())["sum"] >= 10000 and found["count"], "the bytes")
    assert wait_until(lambda: (found := sent())["count"] > count and found["sum"], "more") == 10000


@pytest.mark.parametrize("value", ["10ms", "2h", "0s", "on"])
def test_a_bad_interval_is_refused(value):
    assert "sample-host" in run(WELFORDD, "--sample-host", value, status=2).stderr


def test_the_manual_lists_every_series():
    source = (ROOT / "daemon/host/parser/metrics.h").read_text()
    names = {f"host.{name}" for name in re.findall(r'\(\w+, "(.*?)"\)', source)}
    rows = re.findall(r"(?m)^\| (`host\..*?) \|", (ROOT / "docs/host.md").read_text())
    assert names and names == set(re.findall(r"host\.[\w.]+", " ".join(rows)))


def test_libsensors_settings_apply_and_a_bad_line_of_them_shows_in_status(start, tmp_path):
    host = MadeUpHost(tmp_path, {
        f"{HWMON}0/name": "nct6775", f"{HWMON}0/temp1_input": 40000, f"{HWMON}0/temp2_input": 90000,
        "/etc/sensors.d/own.conf": 'chip "nct6775-*"\n  ignore temp2\n  nonsense'})
    node = start(None, "--sample-host", "1s", prefix=host.prefix())[0]
    assert wait_for_series(node, "temperature.celsius")["temperature.celsius"]["max"] == 40
    assert "libsensors' settings: /etc/sensors.d/own.conf:3: " in host_source(node)["error"]
