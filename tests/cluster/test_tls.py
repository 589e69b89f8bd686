"""TLS and tokens, over the native protocol and HTTP."""

import base64
import http.client
import json
import os
import re
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from threading import Barrier

import numpy as np
import pytest

import package
import web
import wire
from asking import without_rates
from harness import BUILD, ROOT, WELFORDD, run, wait_until, welford
from secure import MANUAL, SERVE, USE, Secrets, start_guarded


@pytest.fixture(scope="module")
def secrets(tmp_path_factory):
    return Secrets(tmp_path_factory.mktemp("secrets"))


@pytest.fixture(scope="module")
def stranger(tmp_path_factory):
    return Secrets(tmp_path_factory.mktemp("stranger"))


@pytest.fixture(scope="module")
def node(start_shared, secrets):
    cluster = start_guarded(start_shared, None, *secrets.tls, *secrets.tokens,
                            "--listen", "0.0.0.0:7700", port=7700, http=True)
    yield cluster[0]
    secrets.assert_absent(json.dumps(status(cluster[0], secrets)))
    cluster.drain()
    secrets.assert_absent(cluster.log)


def status(node, secrets):
    return json.loads(node.welford("status", "--json", *secrets.options("read")).stdout)


def counts(node, secrets):
    return status(node, secrets)["refused"]


def query(node, secrets, pattern):
    done = node.welford("query", pattern, "--fresh", "--json", *secrets.options("read"),
                        status=None)
    return json.loads(done.stdout)["series"]


def https(node, secrets, method, target, authorization=None, body=None):
    connection = http.client.HTTPSConnection(node.host, node.http_port, timeout=60,
                                             context=secrets.context())
    headers = {"Authorization": authorization} if authorization else {}
    connection.request(method, target, body, headers)
    reply = connection.getresponse()
    response = web.Response(reply.status, reply.headers, reply.read())
    connection.close()
    return response


def connect(node, secrets):
    """A wire client that has shaken hands and sent nothing."""
    client = wire.Client(node, greet=False)
    client.input.close()
    client.socket = secrets.context().wrap_socket(client.socket, server_hostname="localhost")
    client.input = client.socket.makefile("rb")
    return client


# ---- What works ----

def test_the_manuals_commands(start, secrets):
    flags = [secrets.folder / word if (secrets.folder / word).exists() else word
             for word in SERVE.split()[1:]]
    start_guarded(start, None, *flags)
    done = run("sh", "-ec", USE, cwd=secrets.folder,
               env={"PATH": f"{BUILD}/bin:{os.environ['PATH']}", "no_proxy": "*"})
    assert json.loads(done.stdout[done.stdout.index('{"'):])["series"][0]["mean"] == 0.5
    config = (ROOT / "deploy/prometheus/prometheus.yml").read_text().replace("- alerts.yml", "")
    addition = re.search(r"```yaml\n(.*?)```", MANUAL, re.S)[1]
    (secrets.folder / "prometheus.yml").write_text(
        config.replace("    static_configs", addition + "    static_configs"))
    run("promtool", "check", "config", "prometheus.yml", cwd=secrets.folder)


def test_a_large_push(node, secrets, name):
    values = np.arange(6_000_000, dtype="<f8")
    node.welford("push", name, "--format", "f64", *secrets.options("push"), input=values.tobytes())
    (series,) = query(node, secrets, name)
    assert (series["count"], series["sum"], series["last"]) == (6e6, values.sum(), values[-1])


def test_a_full_socket_keeps_the_frames_in_order(node, secrets, name, tmp_path):
    package.run_script(f"""
import os, signal, numpy, welford
with welford.Client(tls_ca={str(secrets.ca)!r}, token_file={str(secrets.file("push"))!r}) as client:
    client.push("{name}.first", 1)
    client.flush()
    os.kill({node.pid}, signal.SIGSTOP)
    try:
        for i in range(300):
            client.push(f"{name}.{{i}}", numpy.full(10000, i))
    finally:
        os.kill({node.pid}, signal.SIGCONT)
    if os.fork() == 0:
        client.push("{name}.child", 1)
        client.close()
        os._exit(0)
    assert os.wait()[1] == 0
    client.flush(60)
    assert client.counters().reconnects == 0
""", node, tmp_path)
    found = {s["name"].rpartition(".")[2]: s["sum"] for s in query(node, secrets, f"{name}.*")}
    assert found == {"first": 1, "child": 1, **{str(i): 10000 * i for i in range(300)}}


def test_senders_past_the_ration_are_slowed_and_lose_nothing(node, secrets, name):
    frame = memoryview(wire.frame(batch={"number": 1, "runs": [{"f64": [1] * 500_000}]}))
    all_began = Barrier(48)

    def push(_):
        with connect(node, secrets) as client:
            client.send(hello={"version": 1, "push": True, "token": secrets.token("push").encode()})
            client.expect("welcome")
            client.define(name)
            client.socket.sendall(frame[:2_500_000])
            all_began.wait()
            client.socket.sendall(frame[2_500_000:])
            assert client.expect("ack").batch == 1

    with ThreadPoolExecutor(48) as pool:
        list(pool.map(push, range(48)))
    assert query(node, secrets, name)[0]["count"] == 48 * 500_000


def test_a_long_answer(node, secrets, name):
    lines = "".join(f"{name}:{i}|h|#n:{i:05}\n" for i in range(30000))
    pushed = https(node, secrets, "POST", "/v1/push", f"Bearer {secrets.token('push')}", lines)
    assert pushed.json["accepted"] == 30000
    native = query(node, secrets, name)
    assert [series["mean"] for series in native] == list(range(30000))
    over_http = https(node, secrets, "GET", f"/v1/query?pattern={name}",
                      f"Bearer {secrets.token('read')}").json["series"]
    assert without_rates(native) == without_rates(over_http)
    deleted = node.welford("delete", name, "--json", *secrets.options("admin"))
    assert 30000 in json.loads(deleted.stdout).values()


def test_http_takes_basic_and_leaves_the_page_open(node, secrets):
    def basic(pair):
        return "Basic " + base64.b64encode(pair.encode()).decode()

    token = secrets.token("read")
    for header in basic(f"me:{token}"), basic(f":{token}"), f"bearer  {token} ":
        assert https(node, secrets, "GET", "/metrics", header).status == 200
    for header in basic(token), basic(""), basic("me:"), "Basic !", token, "Bearer ":
        assert https(node, secrets, "GET", "/metrics", header).error == (401, "unauthenticated")
    for path in "/", "/main.js", "/healthz", "/openapi.json":
        assert https(node, secrets, "GET", path).status == 200


def test_the_c_example_takes_the_environment(node, secrets):
    def example(role, status):
        env = {"WELFORD_SERVER": node.address, "WELFORD_TLS_CA": str(secrets.ca),
               "WELFORD_TOKEN_FILE": str(secrets.file(role))}
        return run("mpirun", "--allow-run-as-root", "--mca", "odls_base_sigkill_timeout", 0,
                   "-np", 1, BUILD / "bin/step_time", status=status, env=env)

    assert "rank=0: 100 steps" in example("admin", 0).stdout
    assert "needs the role push" in example("read", 1).stderr


def test_tokens_alone_on_loopback_with_several_roles(start, secrets, tmp_path):
    read, push = secrets.token("read"), secrets.token("push")
    (tmp_path / "tokens").write_text(
        f'\ufeff# ours\r\n\r\n Read, push\t{read}  # both\r\npush="{push}"\r\nread: {push}')
    (tmp_path / "token").write_text(f"\ufeff {read} \r\n\r\n")
    node = start_guarded(start, None, "--tokens", tmp_path / "tokens")[0]
    for file in tmp_path / "token", secrets.file("push"):
        node.push("x", [1], "--token-file", file)
        assert node.series("x", "--token-file", file)["mean"] == 1
        assert "role admin" in node.welford("delete", "x", "--token-file", file, status=1).stderr
    assert "needs a token" in node.welford("status", status=1).stderr


# ---- What is refused ----

REFUSALS = {  # the authority, the token and the host that a client uses to push
    "no token": ("ours", None, "127.0.0.1", "unauthenticated", "needs a token"),
    "wrong token": ("ours", "wrong", "127.0.0.1", "unauthenticated", "not one that this node"),
    "read token": ("ours", "read", "127.0.0.1", "forbidden", "needs the role push"),
    "plain text": (None, "push", "127.0.0.1", "tls_required", "needs TLS"),
    "untrusted": ("other", "push", "127.0.0.1", "tls_failed", "certificate is not trusted"),
    "wrong name": ("ours", "push", "127.0.0.2", "tls_failed", "not for the name 127.0.0.2"),
}
PYTHON_PUSH = """
import sys, welford
client = welford.Client(sys.argv[1], tls_ca=sys.argv[2] or None, token_file=sys.argv[3] or None)
client.push("refused", 1)
try:
    client.close(timeout=None)
except welford.RefusedError as error:
    sys.exit(str(error))
"""


@pytest.mark.parametrize("client", ["cli", "python"])
@pytest.mark.parametrize("case", REFUSALS)
def test_a_push_is_refused_at_once_with_the_cause(node, secrets, stranger, tmp_path, case, client):
    authority, role, host, reason, words = REFUSALS[case]
    ca = {"ours": secrets.ca, "other": stranger.ca, None: ""}[authority]
    address, token = f"{host}:{node.port}", secrets.file(role) if role else ""
    before = counts(node, secrets).get(reason, 0)
    if client == "cli":
        done = welford("push", "refused", 1, "-s", address, "--timeout", "1h", status=1,
                       *["--tls-ca", ca] * bool(ca), *["--token-file", token] * bool(token))
    else:
        done = package.run_script(PYTHON_PUSH, node, tmp_path, address, ca, token, status=1,
                                  timeout=30)
    assert words in done.stderr
    secrets.assert_absent(done.stderr)
    wait_until(lambda: counts(node, secrets).get(reason, 0) > before, "the refusal's count")
    assert query(node, secrets, "refused") == []


@pytest.mark.parametrize("role, command, needed", [
    ("read", ["delete", "kept"], "admin"), ("push", ["delete", "kept"], "admin"),
    ("read", ["forget", "ash"], "admin"), ("push", ["query"], "read"), ("push", ["watch"], "read"),
    ("push", ["status", "--wait", "1h"], "read"),
    ("push", ["wait", "kept", "--until", "last > 0"], "read")])
def test_a_question_needs_its_role(node, secrets, role, command, needed):
    node.push("kept", [1], *secrets.options("admin"))
    done = node.welford(*command, *secrets.options(role), status=1)
    assert f"needs the role {needed}" in done.stderr
    assert query(node, secrets, "kept")


def test_http_refusals(node, secrets, stranger):
    before = counts(node, secrets)
    own_errors = "/write", "/api/v2/write", "/query", "/v1/metrics"  # in their protocols' forms
    guarded = [(method.upper(), path) for path, methods in web.OPENAPI["paths"].items()
               for method in methods
               if "security" not in methods[method] and path not in own_errors]
    for method, path in guarded:
        body, other = ("refused:1|h", "read") if method == "POST" else (None, "push")
        for role, error, words in ((None, (401, "unauthenticated"), "needs a token"),
                                   ("wrong", (401, "unauthenticated"), "not one that"),
                                   (other, (403, "forbidden"), "needs the role")):
            got = https(node, secrets, method, path, role and f"Bearer {secrets.token(role)}", body)
            assert got.error == error and words in got.message
            assert ("WWW-Authenticate" in got.headers) == (got.status == 401)
    plain = web.push(node, "refused:1|h\n" * 10000)
    assert plain.error == (400, "tls_required") and "https://" in plain.message
    with pytest.raises(ssl.SSLCertVerificationError):
        https(node, stranger, "GET", "/healthz")
    added = {"unauthenticated": 2 * len(guarded), "forbidden": len(guarded), "tls_required": 1,
             "tls_failed": 1}
    expected = {**before, **{key: before.get(key, 0) + more for key, more in added.items()}}
    wait_until(lambda: counts(node, secrets) == expected, f"{expected}")
    assert query(node, secrets, "refused") == []


def test_the_wrong_kind_of_port_is_named(node, secrets, start):
    plain = start(http=True)[0]
    done = plain.welford("status", *secrets.options("read"), status=1)
    assert "does not speak TLS" in done.stderr
    # By the handshake's random bytes, libmicrohttpd answers 400 or only closes.
    done = welford("status", "-s", f"127.0.0.1:{plain.http_port}", *secrets.options("read"),
                   status=None)
    assert done.returncode in (1, 3) and "not speak TLS" in done.stderr
    with socket.create_connection((node.host, node.port)) as connection:
        connection.sendall(b"GET / HTTP/1.0\r\n\r\n")
        assert b"native protocol over TLS" in connection.makefile("rb").read()


def test_the_systems_authorities_do_not_vouch_for_ours(node):
    assert "not trusted" in node.welford("status", "--tls", status=1).stderr
    assert "not trusted" in node.welford("status", env={"WELFORD_TLS": "1"}, status=1).stderr
    assert "neither" in node.welford("status", env={"WELFORD_TLS": "maybe"}, status=2).stderr


def test_a_token_never_leaves_loopback_in_plain_text(secrets, hosts):
    with socket.create_server(("10.77.0.254", 7777)) as server:
        done = welford("push", "x", 1, "-s", "10.77.0.254:7777", "--token-file",
                       secrets.file("push"), status=1)
        assert "never sent in plain text" in done.stderr
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_nothing_is_served_or_held_before_the_hello(node, secrets):
    with connect(node, secrets) as client:
        client.send(status={})
        assert "must be a Hello" in client.expect_closing("BAD_REQUEST")
    with connect(node, secrets) as client:
        client.socket.sendall(b"\0\x10\0\0" + bytes(20000))
        assert "16 KiB" in client.expect_closing("BAD_REQUEST")
    with connect(node, secrets) as client:
        client.send(hello={"version": 1, "cluster": b"another"})
        client.expect_closing("UNAUTHENTICATED")


def test_unfinished_handshakes_do_not_lock_others_out(start, secrets):
    node = start_guarded(start, None, *secrets.tls, *secrets.tokens, "--max-connections", 2,
                         http=True)[0]
    with socket.create_connection((node.host, node.port)) as half, connect(node, secrets) as mute:
        half.sendall(b"\x16\x03")
        done = node.welford("status", *secrets.options("read"), status=3)
        assert "--max-connections" in done.stderr
        assert https(node, secrets, "GET", "/healthz").error == (503, "connection_limit")
        assert "sent nothing that admits it" in mute.expect_closing("CONNECTION_LIMIT")
    node.welford("status", "--wait", "30s", *secrets.options("read"))


def test_a_drain_with_connections_at_every_stage(start, secrets):
    cluster = start_guarded(start, None, *secrets.tls, *secrets.tokens, http=True)
    node = cluster[0]
    waiting = [socket.create_connection((node.host, port))
               for port in (node.port, node.http_port) * 2]
    for connection in waiting[:2]:
        connection.sendall(b"\x16\x03")
    with connect(node, secrets) as client:
        client.send(hello={"version": 1, "push": True, "token": secrets.token("push").encode()})
        client.expect("welcome")
        cluster.drain()
        client.expect_closing("DRAINING")
    for connection in waiting:
        connection.close()


# ---- Settings ----

@pytest.mark.parametrize("text, words", [
    ("read {0}\nread {0:.31}", ":2: the token is too short"), ("{0}", ":1: expected a role"),
    ("{0} read", "expected a role"), ("write {0}", "expected a role"), ("read", "expected a role"),
    ("read {0} {0}", "expected a role"), ("read {0}\u00a0", "byte 65"), ("# {0}", "has no token"),
    ("read " + "{0}" * 9, "too long")])
def test_a_bad_tokens_file_is_named_and_not_quoted(secrets, tmp_path, text, words):
    (tmp_path / "tokens").write_text(text.format(secrets.token("read")))
    message = run(WELFORDD, "--tokens", tmp_path / "tokens", status=2).stderr
    assert words in message
    secrets.assert_absent(message)


def test_settings_that_cannot_work(secrets, stranger):
    cert, key = secrets.tls[:2], secrets.tls[2:]
    everywhere = ["--listen", "0.0.0.0:7620"]
    for flags, words in (
            (cert, "need each other"), ([*cert, *stranger.tls[2:]], "do not match"),
            (["--tls-cert", "/no.pem", *key], "/no.pem: No such file"),
            (["--tls-cert", key[1], *key], "BEGIN CERTIFICATE"),
            (["--tokens", secrets.token("read")], "looks like a token"),
            ([*everywhere, *secrets.tls], "Either use TLS with tokens"),
            ([*everywhere, *secrets.tokens, "--trusted-network"], "never cross a network"),
            (["--statsd", "0.0.0.0:8125", *secrets.tls, *secrets.tokens], "--trusted-network")):
        message = run(WELFORDD, *flags, status=2).stderr
        assert words in message
        secrets.assert_absent(message)
    checked = run(WELFORDD, *everywhere, *secrets.tls, *secrets.tokens, "--check-config").stdout
    assert f"tokens = {secrets.tokens[1]}" in checked
    secrets.assert_absent(checked)
    for flags, words in ((["--token-file", secrets.tokens[1]], "one token and nothing else"),
                         (["--token-file", secrets.token("read")], "looks like a token"),
                         (["--tls-ca", key[1]], "no certificate"),
                         (["--tls-ca", "/no.pem"], "/no.pem: No such file")):
        message = welford("status", *flags, status=2).stderr
        assert words in message
        secrets.assert_absent(message)


@pytest.mark.parametrize("years, in_node, in_client", [
    (("2020", "2021"), "expired at 2021-01-02 03:04:05 UTC", "has expired"),
    (("2120", "2121"), "is not valid until 2120-01-02 03:04:05 UTC", "is not valid yet")])
def test_a_certificate_out_of_its_dates(tmp_path, years, in_node, in_client):
    own = Secrets(tmp_path)
    certificate, key = own.dated(*years), own.tls[2:]
    assert in_node in run(WELFORDD, "--tls-cert", certificate, *key, status=2).stderr
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key[1])
    with socket.create_server(("127.0.0.1", 0)) as server, ThreadPoolExecutor() as pool:
        server.settimeout(60)
        handshake = pool.submit(lambda: context.wrap_socket(server.accept()[0], server_side=True))
        done = welford("push", "x", 1, "-s", f"127.0.0.1:{server.getsockname()[1]}",
                       *own.options("push"), status=1)
        assert in_client in done.stderr
        assert isinstance(handshake.exception(), ssl.SSLError)


@pytest.mark.parametrize("token", [
    "5c1f90abe77d" * 4, "/k3Qz8Lw+Hn2/Vb7Xc0Rt5Yu9Io4Pa1Sd6Fg8Jh3Kl0",
    "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxIn0.Qz8LwHn2Vb7Xc0Rt5Yu9"])
def test_a_token_in_the_wrong_place_is_not_shown(secrets, tmp_path, token):
    (tmp_path / "tokens").write_text(f"read {token}\n")
    for command in ([WELFORDD, "--tokens", token], [WELFORDD, "--tokens", f"read {token}"],
                    [WELFORDD, *secrets.tls[:2], "--tls-key", token],
                    [WELFORDD, "--hostfile", tmp_path / "tokens"],
                    [WELFORDD, "--config", tmp_path / "tokens"],
                    [BUILD / "bin/welford", "status", "--token-file", token],
                    [BUILD / "bin/welford", "status", "--tls-ca", token]):
        message = run(*command, status=2).stderr
        assert "looks like a token" in message and token[4:20] not in message


@pytest.mark.parametrize("path", ["/etc/welford/no-such-folder/at-all/tokens",
                                  "Secrets/of-the-Training-cluster/push.token"])
def test_a_missing_file_of_tokens_is_named(path):
    assert f"{path}: No such file" in run(WELFORDD, "--tokens", path, status=2).stderr


def test_the_slurm_script_ignores_credentials_for_another_cluster(secrets, tmp_path):
    env = {"PATH": f"{tmp_path}:{BUILD}/bin:{os.environ['PATH']}", "SLURM_JOB_ID": "12999",
           "SLURM_JOB_NUM_NODES": "1", "WELFORD_TLS_CA": str(secrets.ca),
           "WELFORD_TOKEN_FILE": str(secrets.file("read"))}
    for program, first in ("mpirun", "welfordd"), ("srun", "bash"):  # no Slurm is here
        (tmp_path / program).write_text(f'#!/bin/sh\nuntil [ "$1" = {first} ]; do shift; done\n'
                                        'exec env -u LD_PRELOAD "$@"\n')
        (tmp_path / program).chmod(0o755)
    run("bash", ROOT / "deploy/slurm/with-welford.sbatch", "welford", "push", "x", 3, env=env,
        cwd=tmp_path)
    assert json.loads((tmp_path / "welford-12999.json").read_text())["series"][0]["mean"] == 3
