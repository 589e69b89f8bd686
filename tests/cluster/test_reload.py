"""Reloading tokens, certificates and the hostfile, and what status says of each host."""

import http.client
import json
import os
import re
import secrets as random
import shutil
import signal
import socket
import ssl
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from threading import Event

import pytest

import package
import wire
from harness import TIMEOUT_SECONDS, WELFORD, WELFORDD, environment, run, wait_until
from lasting import Hosts
from secure import MANUAL, Secrets, start_guarded


@pytest.fixture
def secrets(tmp_path):
    return Secrets(tmp_path)


@pytest.fixture
def programs():
    """programs(*command) starts one with pipes, and ends it with the test."""
    with ExitStack() as stack:
        def start(*command, env=None):
            process = stack.enter_context(subprocess.Popen(
                list(map(str, command)), stdin=subprocess.PIPE, stdout=subprocess.PIPE,
                stderr=subprocess.PIPE, text=True, bufsize=1, env=environment(env)))
            stack.callback(process.kill)
            return process
        yield start


def python(programs, source, *args):
    return programs(sys.executable, "-u", "-c", source, *args,
                    env={"PYTHONPATH": str(package.PATH), "LD_PRELOAD": package.sanitizer(),
                         "ASAN_OPTIONS": "detect_leaks=0"})


def reload(*nodes, by=None, last="tokens"):
    """Returns once each node has dealt with the file `last`."""
    def count(node):
        return len(re.findall(f"(reloaded the|a reload kept the old) {last}", node.log))
    before = [count(node) for node in nodes]
    if by:
        by()
    for node in () if by else nodes:
        node.signal(signal.SIGHUP)
    wait_until(lambda: all(count(node) > n for node, n in zip(nodes, before)), "the reload")


def set_tokens(secrets, *lines):
    """Keeps the admin's token, with which the tests look on."""
    (secrets.folder / "tokens").write_text("\n".join([f"admin {secrets.token('admin')}", *lines]))


def looking(secrets, tls):
    return [*["--tls-ca", secrets.ca] * tls, "--token-file", secrets.file("admin")]


def status(node, secrets, tls=False):
    return json.loads(node.welford("status", "--json", *looking(secrets, tls)).stdout)


def count(node, secrets, name, tls=False):
    done = node.welford("query", name, "--fresh", "--json", *looking(secrets, tls), status=None)
    return sum(series["count"] for series in json.loads(done.stdout)["series"])


def served(node, secrets):
    """The certificates that the two ports give."""
    def of(port):
        with secrets.context().wrap_socket(socket.create_connection((node.host, port)),
                                           server_hostname="localhost") as connection:
            certificate = connection.getpeercert(binary_form=True)
            connection.sendall(b"GET /healthz HTTP/1.0\r\n\r\n" if port == node.http_port else
                               wire.frame(hello={"version": 1,
                                                 "token": secrets.token("admin").encode()}))
            assert connection.recv(1)
            return certificate
    return {of(node.port), of(node.http_port)}


def on_disk(secrets):
    return {ssl.PEM_cert_to_DER_cert((secrets.folder / "node.pem").read_text())}


def issue(secrets, out, *extensions, days=90, issuer="ca"):
    """Makes OUT.pem and OUT.key."""
    run("openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes",
        "-keyout", f"{out}.key", "-days", days, "-subj", f"/CN={out}", "-out", f"{out}.pem",
        "-CA", f"{issuer}.pem", "-CAkey", f"{issuer}.key",
        "-addext", "subjectAltName=DNS:localhost,IP:127.0.0.1",
        *(word for extension in extensions for word in ("-addext", extension)), cwd=secrets.folder)
    return secrets.folder / f"{out}.pem"


# ---- Under load ----

STEADY_PUSHER = """
import select, sys, warnings, welford
warnings.simplefilter("error")
pushed = 0
with welford.Client(sys.argv[1], tls_ca=sys.argv[2], token_file=sys.argv[3]) as client:
    while not select.select([sys.stdin], [], [], 0.002)[0]:
        client.push("load.python", [1] * 100)
        pushed += 100
    client.flush(60)
    print(pushed, client.counters().reconnects)
"""


def test_a_token_and_a_certificate_are_replaced_under_load(start, secrets, programs):
    cluster = start_guarded(start, 2, *secrets.tls, *secrets.tokens, "--threads", 2, http=True)
    renewal, addition, switch, withdrawal = re.findall(r"```sh\n(.*?)```", MANUAL, re.S)[3:7]
    stop = Event()

    def follow_the_manual(commands):
        run("sh", "-ec", commands, cwd=secrets.folder)

    def post(keeps_its_connection):
        """A sender that has its own copy of the token, which the test replaces."""
        sent = 0
        with closing(http.client.HTTPSConnection(cluster[0].host, cluster[0].http_port, timeout=60,
                                                 context=secrets.context())) as connection:
            while not stop.wait(0.005):
                connection.request("POST", "/v1/push", "load.http:1|ms\n" * 10,
                                   {"Authorization": f"Bearer {bearer}"})
                reply = connection.getresponse()
                assert (reply.status, json.load(reply)["accepted"]) == (200, 10)
                sent += 10
                if not keeps_its_connection:
                    connection.close()
        return sent

    def feed():
        sent = 0
        while not stop.wait(0.005):
            command.stdin.write("1\n" * 50)
            sent += 50
        return sent

    def wait_for_progress():
        for name in "load.python", "load.cli", "load.http":
            before = count(cluster[0], secrets, name, tls=True)
            wait_until(lambda: count(cluster[0], secrets, name, tls=True) > before + 100, name)

    bearer = secrets.token("push")
    program = python(programs, STEADY_PUSHER, cluster[1].address, secrets.ca, secrets.file("push"))
    command = programs(WELFORD, "push", "load.cli", "-s", cluster[0].address,
                       *secrets.options("push"))
    with ThreadPoolExecutor(3) as pool, ExitStack() as stack:
        stack.callback(stop.set)
        posts, fed = [pool.submit(post, True), pool.submit(post, False)], pool.submit(feed)
        wait_for_progress()

        old_certificate = on_disk(secrets)
        follow_the_manual(renewal)
        reload(*cluster, last="certificate")
        assert all(served(node, secrets) == on_disk(secrets) != old_certificate for node in cluster)
        follow_the_manual(addition)
        reload(*cluster, by=lambda: cluster.process.send_signal(signal.SIGUSR2))
        wait_for_progress()
        assert [status(node, secrets, tls=True)["refused"] for node in cluster] == [{}, {}]

        follow_the_manual(switch)
        old_token, bearer = bearer, secrets.token("push")
        wait_for_progress()
        follow_the_manual(withdrawal)
        assert old_token not in (secrets.folder / "tokens").read_text()
        reload(*cluster)
        wait_for_progress()

    output, errors = program.communicate("\n", TIMEOUT_SECONDS)
    assert (program.returncode, errors) == (0, "")
    assert "token" not in command.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert command.returncode == 0
    pushed, reconnects = map(int, output.split())
    assert reconnects == 1
    assert [count(cluster[1], secrets, f"load.{name}", tls=True)
            for name in ("python", "cli", "http")] == [pushed, fed.result(),
                                                       sum(each.result() for each in posts)]
    for node in cluster:  # only the one connection that had the old token
        found = status(node, secrets, tls=True)
        assert (found["refused"], found["warnings"]) == ({"unauthenticated": 1}, [])
        assert "the token has been withdrawn" in found["refused_messages"]["unauthenticated"]
    secrets.assert_absent(cluster.log)
    assert old_token not in cluster.log


# ---- Tokens ----

def test_a_reload_ends_only_what_a_token_no_longer_allows(start, secrets):
    gone, demoted, promoted = (random.token_hex(16) for _ in range(3))
    set_tokens(secrets, f"push {gone}", f"read,push {demoted}", f"push {promoted}")
    (node,) = start_guarded(start, None, *secrets.tokens, "--threads", 3)
    with ExitStack() as stack:
        def connect(token, **hello):
            return stack.enter_context(wire.Client(node, token=token.encode(), **hello))

        withdrawn, pusher, kept = connect(gone), connect(demoted), connect(promoted)
        reader, silent = connect(demoted, push=False), connect("", greet=False)
        withdrawn.batch(runs=[{"id": withdrawn.define("x"), "f64": [1, 2]}])
        set_tokens(secrets, f"read {demoted}", f"read,push {promoted}")
        reload(node)
        assert withdrawn.expect_closing("UNAUTHENTICATED") == "the token has been withdrawn"
        assert "needs the role push" in pusher.expect_closing("FORBIDDEN")
        kept.push("x", [3])
        assert kept.series("x")["count"] == 1 + 2 * withdrawn.acknowledged
        assert reader.status().node
        silent.send(hello={"version": 1, "token": gone.encode()})
        silent.expect_closing("UNAUTHENTICATED")
    assert status(node, secrets)["refused"] == {"unauthenticated": 2, "forbidden": 1}


def test_what_waits_when_its_token_is_withdrawn(start, secrets):
    gone = random.token_hex(16)
    set_tokens(secrets, f"admin {gone}")
    cluster = start_guarded(start, 2, *secrets.tokens, http=True)
    node = cluster[0]
    with ExitStack() as stack:
        def request(method, target, **headers):
            connection = stack.enter_context(
                closing(http.client.HTTPConnection(node.host, node.http_port, timeout=60)))
            connection.request(method, target,
                               headers={"Authorization": f"Bearer {gone}", **headers})
            return connection

        with wire.Client(node, token=gone.encode()) as client:
            client.push("doomed", [1])
            assert client.series("doomed")
        with cluster[1].stopped():  # so that no round completes
            deleter, asker = (
                stack.enter_context(wire.Client(node, token=gone.encode(), push=False))
                for _ in range(2))
            deleter.send(remove={"pattern": b"doomed"})
            asker.send(query={"fresh": True})
            question = request("GET", "/v1/query?fresh=1")
            upload = request("POST", "/v1/push", **{"Content-Length": "14"})
            upload.send(b"x:1|ms\n")
            assert request("GET", "/v1/status").getresponse().status == 200  # the others are read
            set_tokens(secrets)
            reload(node)
            asker.expect_closing("UNAUTHENTICATED")
            upload.send(b"x:2|ms\n")
            for connection in question, upload:
                reply = connection.getresponse()
                assert reply.status == 401 and b"has been withdrawn" in reply.read()
        assert deleter.expect("done").count == 1
        deleter.expect_closing("UNAUTHENTICATED")
    assert count(node, secrets, "*") == 0
    assert status(node, secrets)["refused"] == {"unauthenticated": 4}


# ---- Bad files ----

def test_a_bad_file_is_refused_and_the_old_one_stays(start, secrets):
    cluster = start_guarded(start, 2, *secrets.tls, *secrets.tokens, http=True)
    node, folder, certificate = cluster[1], secrets.folder, on_disk(secrets)

    def wait_for_warnings(*words):
        def agrees(asked):
            found = status(asked, secrets, tls=True)["warnings"]
            return len(found) == len(words) and all(
                any(re.match(f"on [^ ]+-1: a reload kept the old .*{each}", line) for line in found)
                for each in words)
        wait_until(lambda: all(map(agrees, cluster)), str(words))
        assert all(each in node.log for each in words)

    good = {name: (folder / name).read_bytes() for name in ("tokens", "node.pem", "node.key")}
    for name, content, words in [
            ("tokens", b"", "the file has no token"),
            ("tokens", good["tokens"] + b"psuh " + secrets.token("push").encode(), "tokens:4"),
            ("node.pem", good["node.pem"][:300], "node.pem is damaged or cut short"),
            ("node.key", good["node.key"][:100], "node.key"),
            ("node.pem", secrets.dated("2001", "2002").read_bytes(), "expired at 2002-01-02"),
            ("node.key", (folder / "ca.key").read_bytes(), "do not match")]:
        (folder / name).write_bytes(content)
        reload(node, last="certificate")
        wait_for_warnings(words)
        assert served(node, secrets) == certificate
        (folder / name).write_bytes(good[name])
    reload(node, last="certificate")
    wait_for_warnings()
    secrets.assert_absent(cluster.log)


def test_a_file_system_that_hangs_holds_up_nothing_else(start, secrets):
    cluster = start_guarded(start, None, *secrets.tokens, "--stall-timeout", "1s")
    (secrets.folder / "tokens").unlink()
    os.mkfifo(secrets.folder / "tokens")  # opening it waits for a writer
    cluster[0].signal(signal.SIGHUP)
    (warning,) = wait_until(lambda: status(cluster[0], secrets)["warnings"])
    assert "a reload is stuck" in warning and warning.endswith("/tokens")
    cluster[0].welford("push", "x", 1, "--token-file", secrets.file("push"))
    cluster.drain()


def test_no_sighup_ends_a_node_from_its_start_to_its_exit(start, secrets):
    config = secrets.folder / "config"
    os.mkfifo(config)
    cluster = start(None, *secrets.tls, *secrets.tokens, "--config", config, wait=False)
    with open(config, "w"):  # the node is now reading its settings
        cluster.process.send_signal(signal.SIGHUP)
    wait_until(lambda: "reloaded the certificate" in cluster.log)
    cluster.process.send_signal(signal.SIGUSR1)
    while cluster.process.poll() is None:
        cluster.process.send_signal(signal.SIGHUP)
        time.sleep(0.001)
    assert cluster.wait_exit() == 0


# ---- Certificates ----

def check(secrets, chain, key):
    return run(WELFORDD, "--check-config",
               "--tls-cert", chain, "--tls-key", key, cwd=secrets.folder, status=None).stderr


@pytest.mark.parametrize("extension, words", [
    ("extendedKeyUsage=clientAuth", "extendedKeyUsage lacks serverAuth"),
    ("keyUsage=keyAgreement", "keyUsage lacks digitalSignature"),
    ("extendedKeyUsage=clientAuth,serverAuth", ""),
    ("keyUsage=digitalSignature", "")])
def test_the_leaf_must_be_for_a_server(secrets, extension, words):
    said = check(secrets, issue(secrets, "leaf", extension), "leaf.key")
    assert words in said and bool(said) == bool(words)


def test_the_whole_chain_must_be_in_date(start, secrets):
    folder = secrets.folder
    shutil.copy(secrets.dated("2001", "2002"), folder / "old.pem")
    shutil.copy(folder / "node.key", folder / "old.key")
    leaf = issue(secrets, "leaf", issuer="old")
    leaf.write_text(leaf.read_text() + (folder / "old.pem").read_text())
    assert 'the issuer "CN=Welford" expired at 2002-01-02' in check(secrets, leaf, "leaf.key")

    middle = issue(secrets, "middle", "keyUsage=keyCertSign", days=29)
    issue(secrets, "node", issuer="middle")
    with open(folder / "node.pem", "a") as chain:
        chain.write(middle.read_text())
    (node,) = start_guarded(start, None, *secrets.tls, *secrets.tokens)
    found = status(node, secrets, tls=True)
    end = run("openssl", "x509", "-in", middle, "-noout", "-enddate").stdout.strip().split("=")[1]
    assert found["certificate_ends_unix"] == ssl.cert_time_to_seconds(end)
    day = time.strftime("%F", time.gmtime(found["certificate_ends_unix"]))
    assert found["warnings"] == [
        f"on {found['node']}: the certificate expires on {day}. Renew it, and reload"]
    assert f"is valid until {day}" in node.welford("status", *secrets.options("read")).stdout

    issue(secrets, "node", days=31)
    reload(node, last="certificate")
    found = status(node, secrets, tls=True)
    assert found["warnings"] == [] and found["certificate_ends_unix"] > time.time() + 30 * 86400


def test_neither_end_offers_a_cbc_cipher(start, secrets, programs):
    (node,) = start_guarded(start, None, *secrets.tls, http=True)
    only_cbc = ["-tls1_2", "-cipher", "ALL:!AESGCM:!CHACHA20:!AESCCM:!ARIAGCM"]

    def cipher(port, *options):
        done = run("openssl", "s_client", "-connect", f"{node.host}:{port}", *options, status=None)
        return re.search(r"Cipher is (\S+)", done.stdout)[1]

    for port in node.port, node.http_port:
        assert cipher(port, *only_cbc) == "(NONE)"
        assert "GCM" in cipher(port, "-tls1_2")
    address = f"{node.host}:{node.statsd_port}"
    server = programs("openssl", "s_server", "-accept", address, "-cert", secrets.tls[1], "-key",
                      secrets.tls[3], "-no_dhe", *only_cbc)
    assert server.stdout.readline() == "ACCEPT\n"
    assert cipher(node.statsd_port) != "(NONE)"
    done = run(WELFORD, "status", "-s", address, "--tls-ca", secrets.ca, status=1)
    assert "TLS failed: Handshake failed" in done.stderr


# ---- Clients ----

PUSHER_ON_REQUEST = """
import os, sys, time, welford
client = welford.Client(sys.argv[1])
os.chdir("/")
for line in sys.stdin:
    began = time.monotonic()
    client.push("x", 1)
    took = time.monotonic() - began
    try:
        client.flush(30)
        print("ok" if took < 0.9 else "blocked")
    except welford.Error as error:
        print(type(error).__name__, error)
"""


@pytest.fixture
def push(programs, secrets, monkeypatch):
    """push(node) has one lasting program push a sample, and returns how that went."""
    started = []

    def push(node):
        if not started:
            monkeypatch.chdir(secrets.folder)
            started.append(python(programs, "import os; os.environ.update(WELFORD_TLS_CA='ca.pem', "
                                  "WELFORD_TOKEN_FILE='push.token')" + PUSHER_ON_REQUEST,
                                  node.address))
        started[0].stdin.write("\n")
        return started[0].stdout.readline().strip() or started[0].stderr.read()
    return push


def test_a_client_whose_file_has_the_withdrawn_token_fails_until_it_is_mended(start, secrets, push):
    (node,) = start_guarded(start, None, *secrets.tls, *secrets.tokens)
    new = random.token_hex(16)
    assert push(node) == "ok"
    set_tokens(secrets, f"push {new}")
    reload(node)
    assert re.fullmatch("RefusedError .*the token is not one that this node knows", push(node))
    secrets.file("push").write_text("")
    assert "no newer one could be read: the token file" in push(node)
    secrets.file("push").write_text(new)
    assert push(node) == "ok"
    assert count(node, secrets, "x", tls=True) == 4


def test_a_client_goes_on_with_what_worked_while_its_files_are_bad(start, secrets, push):
    flags = [*secrets.tls, *secrets.tokens, "--state-dir", secrets.folder / "state"]
    cluster = start_guarded(start, None, *flags)
    assert push(cluster[0]) == "ok"
    file, authority = secrets.file("push"), secrets.ca.read_text()
    for spoil in [lambda: file.write_text("half"), lambda: file.write_text("a" * 40), file.unlink,
                  lambda: secrets.ca.write_text(authority[:200]), lambda: os.mkfifo(file)]:
        spoil()
        cluster.drain()
        cluster = start_guarded(start, None, *flags, port=cluster.port)
        assert push(cluster[0]) == "ok"
    secrets.ca.write_text(authority)
    assert count(cluster[0], secrets, "x", tls=True) == 6


def test_a_client_trusts_an_authority_that_is_added_to_its_file(start, secrets, push):
    (secrets.folder / "next").mkdir()
    successor = Secrets(secrets.folder / "next")
    cluster = start_guarded(start, None, *secrets.tls, *secrets.tokens)
    assert push(cluster[0]) == "ok"
    cluster.drain()
    (node,) = start_guarded(start, None, *successor.tls, *secrets.tokens, port=cluster.port)
    assert "its issuer is unknown" in push(node)
    secrets.ca.write_text(secrets.ca.read_text() + successor.ca.read_text())
    assert push(node) == "ok"


def test_a_watch_follows_its_token_file(start, secrets, programs):
    (node,) = start_guarded(start, None, *secrets.tokens)
    watch = programs(WELFORD, "watch", "x", "--json", "-s", node.address, "--token-file",
                     secrets.file("read"))

    def push_and_see(total):
        node.welford("push", "x", 1, "--token-file", secrets.file("admin"))
        while [s["count"] for s in json.loads(watch.stdout.readline())["series"]] != [total]:
            pass

    push_and_see(1)
    secrets.file("read").write_text(random.token_hex(16))
    set_tokens(secrets, f"read {secrets.token('read')}")
    reload(node)
    push_and_see(2)
    set_tokens(secrets)
    reload(node)
    assert "not one that this node knows" in watch.communicate(timeout=TIMEOUT_SECONDS)[1]
    assert watch.returncode == 1


# ---- What status says of the hosts ----

def test_hosts_whose_tokens_or_settings_differ(start, secrets):
    lines = (secrets.folder / "tokens").read_text().splitlines()
    copy = secrets.folder / "copy"
    copy.write_text("# the same\r\n" + "\r\n".join([*reversed(lines), lines[0]]))
    own = {0: ["--node", "ash", "--tag-by-node", "a", "--tag-by-node", "b"],
           1: ["--node", "birch", "--tag-by-node", "b", "--tag-by-node", "a", "--tokens", copy,
               "--interval", "0.05s", "--http-host", "birch.example.org"],
           2: ["--node", "cedar", "--tag-by-node", "a", "--expire", "60m"]}
    cluster = start_guarded(start, 3, *secrets.tokens, rank_flags=own)
    for node in cluster:
        found = status(node, secrets)
        assert found["warnings"] == [] and found["certificate_ends_unix"] == 0
        assert found["differences"] == ["tag-by-node is a b on ash and birch; a on cedar",
                                        "expire is never on ash and birch; 1h on cedar"]
    assert "Hosts differ: expire is" in node.welford("status", *looking(secrets, False)).stdout

    copy.write_text("\n".join(lines).replace("read", "read,push"))
    reload(cluster[1])
    for node in cluster:
        (warning,) = wait_until(lambda: status(node, secrets)["warnings"])
        assert warning.startswith("the tokens on birch differ from those on ash and cedar.")


def test_the_launchers_warning_reaches_every_node(tmp_path):
    file = tmp_path / "warning"
    file.write_text("the port filter failed:\r\n  no \x1b[31mnft\n")
    text = "the port filter failed: no \\x1b[31mnft"

    def warnings(node):
        return [line for line in node.status()["warnings"] if line.startswith("on ")]

    with Hosts("ash birch", "--warnings", file) as hosts:
        ash, birch = hosts.nodes
        assert warnings(birch) == [f"on birch: {text}"]
        for _ in range(2):  # each job learns it anew
            job = hosts.form(hosts.nodes)
            assert warnings(ash) == warnings(birch) == [f"on ash and birch: {text}"]
        file.unlink()
        ash.signal(signal.SIGHUP)
        wait_until(lambda: warnings(ash) == warnings(birch) == [f"on birch: {text}"])
        job.kill()
        wait_until(lambda: ash.view()["phase"] == "alone")
        assert warnings(ash) == []


def test_a_plain_root_expects_the_hosts_that_are_added(start, tmp_path):
    hostfile = tmp_path / "hosts"
    hostfile.write_text("localhost\ngpu1\n")
    cluster = start(2, "--hostfile", hostfile)
    hostfile.write_text("localhost\ngpu[2-3\n")
    reload(cluster[0], last="hostfile")
    assert "hosts:2" in wait_until(lambda: cluster[1].status()["warnings"])[0]
    hostfile.write_text("localhost\ngpu[2-3]\n")
    reload(cluster[0], last="hostfile")
    assert cluster[1].query()["absent"] == ["gpu1", "gpu2", "gpu3"]
    assert cluster[1].status()["warnings"] == []
