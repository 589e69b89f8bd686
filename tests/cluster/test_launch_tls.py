"""TLS and tokens on three hosts under welford-launch."""

import re
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from durable import Pusher
from harness import wait_until
from hosts import network
from launching import SANITIZED, Deployment
from secure import MANUAL, Secrets

pytestmark = pytest.mark.skipif(SANITIZED, reason="the launcher has deadlines")


@pytest.fixture
def three():
    with ExitStack() as stack:
        hosts = stack.enter_context(network("ash", "birch", "cedar"))
        for host in hosts:
            stack.callback(host.power_off)
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="welford-"))
        yield Deployment(hosts, Path(folder), stack)


def test_a_client_rides_through_a_killed_rank(three):
    secrets = Secrets(three.config.parent, ",".join(f"IP:{host.ip}" for host in three.hosts))
    keys = dict(re.findall(r"(\S+) = (\S+)", re.search(r"```ini\n(.*?)```", MANUAL, re.S)[1]))
    keys["trusted-network"] = None
    three.configure(**keys | {"tls-cert": secrets.dated("2020", "2021")})
    assert "expired at 2021-01-02" in three.run("--check", status=2)
    three.configure(**keys)
    checked = three.run("--check")
    launcher = three.launch()
    launcher.wait_serving("3/3")

    def totals():
        found = three.nodes[2].query("x", *secrets.options("read"))["series"]
        return (found[0]["count"], found[0]["sum"]) if found else (0, 0)

    with Pusher(three.nodes[1].address, "x", *secrets.options("push"), pause=0.01,
                block=lambda number: b"%d\n" % number) as pusher:
        wait_until(lambda: totals()[0], "the first samples")
        three.signal(1, signal.SIGKILL, "welfordd")
        launcher.wait_serving("3/3", start=2)
        pusher.finish()
    assert totals() == (pusher.blocks, sum(range(pusher.blocks)))
    for node in three.nodes:
        assert "needs TLS" in node.welford("status", status=1).stderr
        assert "needs a token" in node.welford("status", *secrets.options(None), status=1).stderr
    launcher.stop()
    secrets.assert_absent(checked + launcher.log)
