"""TLS for clients and between the nodes, on three hosts under welford-launch."""

import re
import signal
from secrets import token_hex

import pytest

from capture import NAME, SERIES, assert_hidden, capture, push_from_within
from durable import Pusher
from harness import run, wait_until
from launching import SANITIZED, deployment
from secure import MANUAL, Secrets

pytestmark = pytest.mark.skipif(SANITIZED, reason="the launcher has deadlines")


@pytest.fixture
def three():
    with deployment("ash", "birch", "cedar") as hosts:
        yield hosts


def test_a_client_rides_through_a_killed_node(three):
    secrets = Secrets(three.config.parent, ",".join(f"IP:{host.ip}" for host in three.hosts))
    keys = dict(re.findall(r"(\S+) = (\S+)", re.search(r"```ini\n(.*?)```", MANUAL, re.S)[1]))
    keys["trusted-network"] = None
    three.configure(**keys | {"tls-cert": secrets.dated("2020", "2021")})
    assert "expired at 2021-01-02" in three.run("--check", status=2)
    three.configure(**keys)
    launchers = three.start()
    checked = three.run("--check")

    def totals():
        found = three.nodes[2].query("x", *secrets.options("read"))["series"]
        return (found[0]["count"], found[0]["sum"]) if found else (0, 0)

    with Pusher(three.nodes[1].address, "x", *secrets.options("push"), pause=0.01,
                block=lambda number: b"%d\n" % number) as pusher:
        wait_until(lambda: totals()[0], "the first samples")
        jobs = three.jobs
        three.signal(1, signal.SIGKILL, "node")
        wait_until(lambda: three.jobs > jobs, "the next job")
        three.wait_serving(0, 1, 2)
        pusher.finish()
    assert totals() == (pusher.blocks, sum(range(pusher.blocks)))
    for node in three.nodes:
        assert "needs TLS" in node.welford("status", status=1).stderr
        assert "needs a token" in node.welford("status", *secrets.options(None), status=1).stderr
    checked += three.run("--stop-cluster")
    secrets.assert_absent(checked + "".join(launcher.log for launcher in launchers))


def test_a_capture_between_two_hosts_shows_no_series(three):
    (three.config.parent / "tree.key").write_text(token_hex(32))
    three.configure(tree_key="tree.key")
    with capture(three.hosts[1]) as frames:
        three.start()
        push_from_within(three.hosts[1], three.nodes[1])
        assert len(three.nodes[2].query(NAME)["series"]) == SERIES
        jobs = three.jobs
        three.signal(1, signal.SIGKILL, "node")  # so that a recovery crosses the link too
        wait_until(lambda: three.jobs > jobs, "the next job")
        three.wait_serving(0, 1, 2)
        assert three.node_status(1)["phase"] == "serving"  # a query's answer would be in the clear
    assert_hidden(frames, three.hosts[1], three.nodes[1])


@pytest.mark.parametrize("odd, text, fault", [
    (1, token_hex(32), "the tree keys differ: it has "),
    pytest.param(0, token_hex(32), "the tree keys differ: it has ", marks=pytest.mark.slow),
    pytest.param(0, "", "has no token", marks=pytest.mark.slow),
], ids=["a member", "the head", "the head's file is empty"])
def test_a_host_with_the_wrong_key_is_left_out_until_it_has_the_right_one(three, odd, text, fault):
    key, own = three.config.parent / "tree.key", three.folder / "own.key"
    key.write_text(token_hex(32))
    own.write_text(key.read_text())
    run(*three.hosts[odd].enter, "mount", "--bind", own, key)
    three.configure(tree_key="tree.key")
    launchers = three.start()
    right = three.node_status(odd)["tree_key"]
    own.write_text(text)
    wait_until(lambda: three.node_status(odd)["tree_key"] != right, "the node to read its key")
    three.signal(2, signal.SIGKILL, "relay")

    head = three.wait_serving(*{0, 1, 2} - {odd})
    name = three.hosts[odd].name
    wait_until(lambda: re.search(f"{name} is left out: .*{fault}", launchers[head].log))
    assert re.search(f"{name}\n(  .*\n)*  config +FAILED .*{fault}",
                     three.run("--check", host=2, status=1))
    three.nodes[odd].push("x", [1])

    own.write_text(key.read_text())
    three.wait_serving(0, 1, 2)
    assert three.nodes[2].series("x")["count"] == 1
    logs = "".join(launcher.log for launcher in launchers)
    assert "Give every host the same --tree-key" not in logs  # no job was tried with it
    assert key.read_text()[:16] not in logs
