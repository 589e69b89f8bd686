"""Who can connect to Open MPI's own ports: the port filter, and the library that pins them."""

import json
import os
import signal
import socket
import subprocess
from contextlib import ExitStack

import pytest

from harness import BUILD, RUNTIME_FLAG, run, wait_until
from hosts import network
from launching import LAUNCH, MPIRUNS, PORT, SANITIZED, deployment
from listeners import AS_NOBODY, HAS_OTHER_USERS, MPI_PORTS, listeners, reached

pytestmark = pytest.mark.skipif(SANITIZED, reason="the launcher has deadlines")

ASH, BIRCH, CEDAR = range(3)
SBIN = {"PATH": os.environ["PATH"] + ":/usr/sbin"}
LIBRARY = {"LD_PRELOAD": "libwelford-ports.so", "LD_LIBRARY_PATH": str(BUILD / "lib/welford")}
LOOPBACK = ["127.0.0.1", "::1"]
NEXT_PORT = MPI_PORTS.stop  # stands for another service's

# Listens as Open MPI does, prints the port, and greets whom it accepts. Python's own accept()
# calls accept4, which the library leaves alone.
SERVER = """
import ctypes, os, socket, sys
listener = socket.socket(socket.AF_INET6)
listener.bind(("::", int(sys.argv[1])))
listener.listen()
print(listener.getsockname()[1], flush=True)
while True:
    accepted = ctypes.CDLL(None).accept(listener.fileno(), None, None)
    os.write(accepted, b"hello")
    os.close(accepted)
"""


@pytest.fixture
def serve():
    """serve(enter, port, **variables) starts SERVER, and returns its process and its port."""
    with ExitStack() as stack:
        def start(enter=(), port=0, **variables):
            server = stack.enter_context(subprocess.Popen(
                [*enter, "/usr/bin/python3", "-Ic", SERVER, str(port)], stdout=subprocess.PIPE,
                env=os.environ | variables))
            stack.callback(server.kill)
            return server, int(server.stdout.readline() or 0)

        yield start


def greets(enter, address, port):
    return run(*enter, "bash", "-c", f"cat </dev/tcp/{address}/{port}").stdout == "hello"


def nft(host, *words, **options):
    return run(*host.enter, "nft", *words, env=SBIN, **options).stdout


def add_networks(hosts):
    """Gives each host an IPv6 address and a second network. Returns all its addresses, by host."""
    addresses = {}
    for number, host in enumerate(hosts, 1):
        addresses[host] = [host.ip, f"10.78.0.{number}", f"fd77::{number}"]
        run(*host.enter, "sh", "-ec", f"ip address add 10.78.0.{number}/24 dev eth0; "
                                      f"ip address add fd77::{number}/64 dev eth0 nodad")
    return addresses


def of_mpi(host):
    """Every listener on the host but the node's and the test's own."""
    return [each for each in listeners(*host.enter) if each.port not in (PORT, 7820, NEXT_PORT)]


def targets(host, addresses):
    return {target for each in of_mpi(host) for target in each.targets(addresses)}


def test_only_the_jobs_hosts_and_user_reach_its_ports(serve):
    with deployment("ash", "birch", "outsider") as site:
        ash, birch, outsider = site.hosts
        addresses = add_networks(site.hosts)
        site.hostfile.write_text("ash\nbirch\n")  # names that only the stand-in for ssh knows
        site.launch(BIRCH).wait_ready()
        site.launch(ASH)
        site.wait_serving(ASH, BIRCH)
        site.nodes[BIRCH].push("x", [1, 3])
        assert site.nodes[ASH].series("x")["mean"] == 2
        assert site.run("--check").count("filter   ok") == 2

        unrelated = set()
        for host in ash, birch:
            found = of_mpi(host)
            assert len({each.pid for each in found}) == 2  # mpirun or its helper, and the relay
            assert "127.0.0.1" in {each.address for each in found}  # PMIx
            assert all(each.port in MPI_PORTS for each in found), found
            serve(host.enter, NEXT_PORT)
            unrelated |= {f"{host.ip}/{PORT}", *(f"{own}/{NEXT_PORT}" for own in addresses[host])}
        remote = targets(ash, addresses[ash]) | targets(birch, addresses[birch])
        assert any(target.startswith("fd77") for target in remote)
        strangers = [(outsider.enter, remote)]
        if HAS_OTHER_USERS:
            strangers += [([*host.enter, *AS_NOBODY], remote | targets(host, LOOPBACK))
                          for host in (ash, birch)]
        for enter, closed in strangers:
            assert reached(enter, closed | unrelated) == unrelated

        listing = nft(ash, "--stateless", "list ruleset")
        assert "reject" in listing
        nft(ash, "flush ruleset")
        wait_until(lambda: nft(ash, "--stateless", "list ruleset") == listing, "the repair")

        # Open MPI need not survive a stranger's connection, so nothing may take one.
        for host in ASH, BIRCH:
            site.filters[host].close()
            site.signal(host, signal.SIGSTOP, "welford-launch", "relay", "orted", "prted",
                        *MPIRUNS)
            run(*site.hosts[host].enter, LAUNCH, "--port-filter", "remove")
            assert nft(site.hosts[host], "list ruleset") == ""
        for enter, closed in strangers:
            assert reached(enter, closed) == closed


@pytest.mark.slow
def test_a_host_is_admitted_only_while_it_is_in_the_job(serve):
    with deployment("ash", "birch", "cedar") as site:
        ash, _, cedar = site.hosts
        serve(ash.enter, MPI_PORTS[-1])
        target = {f"{ash.ip}/{MPI_PORTS[-1]}"}
        site.hostfile.write_text("ash\nbirch\n")
        site.launch(BIRCH).wait_ready()
        site.launch(ASH)
        site.wait_serving(ASH, BIRCH)
        assert not reached(cedar.enter, target)
        site.hostfile.write_text("ash\nbirch\ncedar\n")
        cedar.set_login_seconds(1)  # so that it hears late what the others know
        site.launch(CEDAR).wait_ready()

        def has_joined():
            assert not HAS_OTHER_USERS or not reached([*cedar.enter, *AS_NOBODY], target)
            return site.launchers[CEDAR].status.startswith("3/3")

        wait_until(has_joined, "a job with the new host")
        assert reached(cedar.enter, target)
        site.launchers[CEDAR].stop()
        site.wait_serving(ASH, BIRCH)
        wait_until(lambda: not reached(cedar.enter, target), "its rehearsal to lapse")


def test_without_a_filter_the_job_forms_and_status_says_why(tmp_path):
    broken = tmp_path / "nft"
    broken.write_text("#!/bin/sh\necho 'Error: no nf_tables here' >&2; exit 1\n")
    broken.chmod(0o755)
    with deployment("ash", "birch") as site:
        site.start_filter(BIRCH, PATH=f"{tmp_path}:{os.environ['PATH']}")
        _, birch = site.start()
        cause = "Open MPI's ports are open: nft failed: Error: no nf_tables here"
        birch.wait_status(cause)
        assert f"filter   no       {cause}" in site.run("--check")
        wait_until(lambda: any("birch" in text and cause in text
                               for text in site.nodes[ASH].status()["warnings"]), "the warning")
        broken.unlink()
        wait_until(lambda: not site.nodes[ASH].status()["warnings"], "the warning to go")
        assert site.hosts[ASH].ip in nft(site.hosts[BIRCH], "list ruleset")
        site.filters[BIRCH].close()
        birch.wait_status("ports are open: welford-port-filter.service does not run")
        assert site.jobs == 1


def test_the_filter_takes_nothing_but_addresses():
    def tell(request):
        with socket.socket(socket.AF_UNIX) as connection:
            connection.connect(str(host.folder / "filter"))
            connection.sendall(request.encode() + b"\n")
            return json.loads(connection.makefile().readline())

    with deployment("ash") as site:
        host = site.hosts[ASH]
        nft(host, "add table inet other")
        site.start_filter(ASH)
        assert tell('[["10.0.0.1"], ["fe80::1%x }; flush ruleset;"]]') == ""
        listing = nft(host, "list ruleset")
        assert all(text in listing for text in ("inet other", "10.0.0.1", "fe80::1 "))
        for request in ('[["10.0.0.2 }; flush ruleset"]]', '[["ash"]]', "[[7]]", "7", "",
                        "[[], [], []]", "[" * 100000):
            assert "refused a list of hosts" in tell(request)
        assert nft(host, "list ruleset") == listing
    assert "not an IP address" in run(LAUNCH, "--port-filter", "print", "root", "ash",
                                      status=2).stderr
    assert "no user named" in run(LAUNCH, "--port-filter", "print", "a b", status=2).stderr


def test_the_printed_rules_close_a_plain_mpirun(start):
    flags = [RUNTIME_FLAG, "oob_tcp_dynamic_ipv4_ports", "61700-61703",
             RUNTIME_FLAG, "oob_tcp_dynamic_ipv6_ports", "61704-61707",
             "--mca", "btl_tcp_port_min_v4", "61708", "--mca", "btl_tcp_port_min_v6", "61708"]
    with network("ash", "birch", "outsider") as (ash, birch, outsider):
        rules = run(LAUNCH, "--port-filter", "print", "root", ash.ip, birch.ip,
                    "10.77.0.254").stdout  # the last runs mpirun
        for host in ash, ash, birch:
            nft(host, "-f", "-", input=rules)
        cluster = start(2, hosts=[ash, birch], port=PORT, mpirun_flags=flags)
        cluster[1].push("x", [1, 3])
        assert cluster[0].series("x")["mean"] == 2
        ports = targets(ash, [ash.ip])
        assert len(ports) >= 2
        assert reached(outsider.enter, {*ports, f"{ash.ip}/{PORT}"}) == {f"{ash.ip}/{PORT}"}
        cluster.drain()


def test_a_pinned_port_is_never_shared_and_is_free_again_at_once(serve):
    pinned = LIBRARY | {"WELFORD_MPI_PORTS": "61700-61701"}
    (first, port), (_, other) = serve(**pinned), serve(**pinned)
    assert (port, other, serve(**pinned)[1]) == (61700, 61701, 0)
    assert greets([], "127.0.0.1", port)
    first.kill()
    first.wait()
    assert f":{port}" in run("ss", "-Htn", "state", "time-wait").stdout
    assert serve(**pinned)[1] == port


def test_a_local_listener_accepts_only_its_user(serve):
    _, port = serve(**LIBRARY, WELFORD_MPI_LOCAL="1")
    assert greets([], "::1", port)
    assert not HAS_OTHER_USERS or not greets(AS_NOBODY, "::1", port)


def test_with_no_privilege_a_listener_takes_only_those_who_have_the_key(serve, tmp_path):
    def with_key(host, name):
        variables = LIBRARY | {"WELFORD_MPI_PORTS": "62000-62009",
                               "WELFORD_MPI_KEY": tmp_path / name}
        return [*host.enter, "env", *(f"{name}={value}" for name, value in variables.items())]

    def unsigned():
        said = run(*ash.enter, "nstat", "-asz", "TcpExtTCPMD5NotFound", "TcpExtTCPMD5Failure")
        return sum(int(line.split()[1]) for line in said.stdout.splitlines()[1:])

    for name in "job", "other":
        (tmp_path / name).write_text(f"{name * 10}\n")
    with network("ash", "birch") as hosts:
        ash, birch = hosts
        addresses = add_networks(hosts)[ash]
        assert serve(with_key(ash, "missing"))[1] == 0
        _, port = serve(with_key(ash, "job"))
        for host, address in [(birch, each) for each in addresses] + \
                [(ash, each) for each in addresses + LOOPBACK]:
            assert greets(with_key(host, "job"), address, port)
            for stranger in host.enter, with_key(host, "other"):
                dropped = unsigned()
                with subprocess.Popen([*stranger, "bash", "-c", f": </dev/tcp/{address}/{port}"]
                                      ) as caller:
                    wait_until(lambda: unsigned() > dropped, "the kernel to drop its packet")
                    assert caller.poll() is None
                    caller.kill()
