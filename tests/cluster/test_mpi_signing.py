"""Under the service, the kernel signs Open MPI's connections with a key from the tree key."""

import hmac
import re
import signal
from contextlib import suppress
from pathlib import Path
from secrets import token_hex

import pytest

from harness import run, wait_until
from hosts import SUBNET
from launching import SANITIZED, deployment
from listeners import MPI_PORTS

pytestmark = pytest.mark.skipif(SANITIZED, reason="the launcher has deadlines")

ASH, BIRCH = range(2)
OF_MPI = " or ".join(f"( {end} >= :{MPI_PORTS[0]} and {end} <= :{MPI_PORTS[-1]} )"
                     for end in ("sport", "dport"))


@pytest.fixture
def two():
    with deployment("ash", "birch") as site:
        site.configure(tree_key="tree.key")
        yield site


def give_key(site):
    """Writes a new tree key, and returns the key that every release must derive from it."""
    token = token_hex(32)
    site.config.with_name("new.key").write_text(token)
    site.config.with_name("new.key").replace(site.config.with_name("tree.key"))
    secret = hmac.digest(token.encode(), b"welford tree secret", "sha256")
    return hmac.digest(secret, b"welford mpi signatures", "sha256").hex()


def keys_in_use(site):
    """The keys that the kernel has for Open MPI's sockets. One that signs nothing gives None."""
    keys = set()
    for host in site.hosts:
        said = run(*host.enter, "ss", "-HOtni", "state", "listening", "state", "established",
                   OF_MPI).stdout
        assert len(said.splitlines()) >= 6  # of mpirun or its helper, of PMIx and of the relay
        keys |= set(re.findall("[0-9a-f]{64}", said))  # some versions print them out of place
        keys |= {None for line in said.splitlines() if "md5keys:" not in line}
    return keys


def all_that_is_shown(site):
    shown = site.run("--check") + site.run("--probe", "ash", "look")
    for host in site.hosts:
        for pid in host.processes():
            with suppress(OSError):
                shown += "".join(Path(f"/proc/{pid}/{name}").read_text(errors="replace")
                                 for name in ("cmdline", "environ"))
    return shown + "".join(launcher.log for launcher in site.launchers.values())


def test_every_connection_is_signed_and_the_next_job_takes_a_new_key(two):
    first = give_key(two)
    two.start()
    assert keys_in_use(two) == {first}
    shown = all_that_is_shown(two)
    assert "over signed connections" in shown and first[:16] not in shown

    before = two.node_status(BIRCH)["tree_key"]
    second = give_key(two)
    wait_until(lambda: before not in [two.node_status(host)["tree_key"] for host in (ASH, BIRCH)])
    two.nodes[BIRCH].push("x", [1, 3])
    assert two.nodes[ASH].series("x")["mean"] == 2
    assert (two.jobs, keys_in_use(two)) == (1, {first})
    two.signal(BIRCH, signal.SIGKILL, "relay")
    wait_until(lambda: two.jobs == 2, "the next job")
    wait_until(lambda: keys_in_use(two) == {second}, "the last job's helpers to end")
    assert two.nodes[ASH].series("x")["count"] == 2


@pytest.mark.slow
def test_a_job_forms_although_the_heads_first_address_leads_to_another_host():
    """That host would refuse an unsigned call at once. To a signed one it stays silent."""
    with deployment("ash", "birch", "outsider") as site:
        ash, birch, outsider = site.hosts
        run(*ash.enter, "sh", "-ec", f"""ip address flush dev eth0
            ip link add docker0 up type bridge; ip address add 172.17.0.1/32 dev docker0
            ip link add lan up type bridge; ip link set eth0 master lan
            ip address add {ash.ip}/24 dev lan""")
        run(*outsider.enter, "ip", "address", "add", "172.17.0.1/32", "dev", "lo")
        run(*birch.enter, "ip", "route", "add", "172.17.0.1", "via", outsider.ip)
        site.hostfile.write_text("ash\nbirch\n")
        site.configure(tree_key="tree.key")
        give_key(site)
        site.launch(BIRCH).wait_ready()
        site.launch(ASH, OMPI_MCA_btl_tcp_if_include=SUBNET)
        site.wait_serving(ASH, BIRCH)
        assert "did not start" not in site.launchers[ASH].log


def test_a_host_that_cannot_sign_joins_only_when_all_do_without(two, tmp_path):
    run("cc", "-shared", "-fPIC", "-o", tmp_path / "no.so",
        Path(__file__).with_name("no_signatures.c"))
    lacking, off = {"LD_PRELOAD": str(tmp_path / "no.so")}, {"WELFORD_MPI_SIGNING": "off"}
    give_key(two)
    two.launch(BIRCH).wait_ready()
    two.launch(ASH, **lacking).wait_status("cannot sign TCP connections")
    two.nodes[ASH].push("x", [1])

    two.launchers[ASH].stop()
    two.launch(ASH, **lacking, **off).wait_log(
        "birch is left out: WELFORD_MPI_SIGNING is off on the head, but not there")
    two.launchers[BIRCH].stop()
    two.launch(BIRCH, **off)
    two.wait_serving(ASH, BIRCH)
    assert two.nodes[BIRCH].series("x")["count"] == 1
    assert keys_in_use(two) == {None}
    assert "over unsigned connections" in two.run("--check")
