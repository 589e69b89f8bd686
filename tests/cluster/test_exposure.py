"""Where a node may listen, and the firewall rule for MPI."""

import os
import re

import pytest

from harness import ROOT, WELFORDD, run
from hosts import network

SBIN = {"PATH": os.environ["PATH"] + ":/usr/sbin"}


@pytest.mark.parametrize("flag", ["--listen", "--http"])
@pytest.mark.parametrize("host", ["0.0.0.0", "0", "[::]", "10.77.0.1", "[::ffff:10.77.0.1]"])
def test_an_address_off_loopback_is_refused_with_both_ways_out(flag, host):
    for action in ([], ["--check-config"]):
        message = run(WELFORDD, flag, f"{host}:9000", *action, status=2).stderr
        assert f"{flag} {host}:9000 is not a loopback address" in message
        assert "--tls-cert" in message and "--tokens" in message and "--trusted-network" in message
    run(WELFORDD, flag, f"{host}:9000", "--trusted-network", "--check-config")


@pytest.mark.parametrize("host", ["localhost", "127.3.2.1", "127.1", "[::1]", "[::ffff:127.0.0.1]"])
def test_loopback_needs_nothing(host):
    run(WELFORDD, "--listen", f"{host}:1", "--http", f"{host}:2", "--statsd", f"{host}:3",
        "--check-config")


@pytest.mark.parametrize("word, status", [("on", 0), ("Yes", 0), ("true", 0), ("off", 2), ("no", 2),
                                          ("False", 2), ("maybe", 2)])
def test_a_config_file_can_trust_the_network(tmp_path, word, status):
    (tmp_path / "conf").write_text(f"statsd = 0.0.0.0:8125\ntrusted-network = {word}\n")
    run(WELFORDD, "--config", tmp_path / "conf", "--check-config", status=status)


def test_the_firewall_rule_keeps_mpi_to_the_cluster(start, tmp_path):
    def reaches(host, port):
        done = run(*host.enter, "bash", "-c", f"</dev/tcp/{ash.ip}/{port}", status=None)
        return done.returncode == 0

    rule = (ROOT / "deploy/welford.nft").read_text()
    with network("ash", "birch", "outsider") as (ash, birch, outsider):
        members = f"{ash.ip}, {birch.ip}, 10.77.0.254"  # the last runs mpirun
        (tmp_path / "rule").write_text(rule.replace("10.0.0.1, 10.0.0.2, 10.0.0.3", members))
        for host in ash, ash, birch:
            run(*host.enter, "nft", "-f", tmp_path / "rule", env=SBIN)
        cluster = start(2, hosts=[ash, birch], port=7620, http=True)
        cluster[1].push("x", [1, 3])
        assert cluster[0].series("x")["mean"] == 2
        listening = run(*ash.enter, "ss", "-Hltn").stdout
        ports = set(map(int, re.findall(r"0\.0\.0\.0:(\d+)", listening)))
        mpi_ports = ports - {7620, cluster[0].http_port}
        assert mpi_ports
        assert {port for port in ports if reaches(outsider, port)} == {7620}
        run(*ash.enter, "nft", "delete table inet welford", env=SBIN)
        assert all(reaches(outsider, port) for port in ports)
        cluster.kill()  # Open MPI need not survive a stranger's connection
