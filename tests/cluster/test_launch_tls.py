"""TLS for clients and between the nodes, on three hosts under welford-launch."""

import re
import signal
from secrets import token_hex

import pytest

from capture import NAME, SERIES, assert_hidden, capture, push_from_within
from durable import Pusher
from harness import wait_until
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
