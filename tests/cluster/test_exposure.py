"""Where a node may listen. test_mpi_ports.py has Open MPI's own ports."""

import pytest

from harness import WELFORDD, run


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
