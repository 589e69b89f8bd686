"""StatsD gauges across workers and restarts. What each line means is in tests/unit/statsd."""

import socket

from asking import ask, delete
from durable import wait_trimmed
from harness import wait_until


def readings(node):
    return {series.name.decode(): series.last for series in ask(node).series}


def test_last_is_the_reading_whichever_workers_took_the_lines(start):
    node = start(None, "--threads", 2, statsd=True, interval="1h")[0]
    with socket.create_connection((node.host, node.statsd_port)) as one, \
            socket.create_connection((node.host, node.statsd_port)) as other:
        for taken, (name, connection, value) in enumerate([
                ("a", one, "+1"), ("a", other, "-1"), ("b", other, "+1"), ("b", one, "-1")], 1):
            connection.sendall(f"{name}:{value}|g\n".encode())
            wait_until(lambda: node.status()["scalar_samples"] == taken, "the line to be read")
        assert readings(node) == {"a": 0, "b": 0}


def test_datadogs_negative_gauge_is_a_value(start):
    node = start(None, statsd=True)[0]
    for _ in range(3):
        node.statsd("g:-5|g|#a:b\n")
    assert (node.series("g")["last"], node.series("g")["sum"]) == (-5, -15)


def test_with_delta_every_minus_is_a_change(start):
    node = start(None, "--statsd-signed-gauges", "delta", statsd=True)[0]
    node.statsd("g:-5|g|#a:b\n" * 3)
    assert node.series("g")["last"] == -15


def test_a_reading_and_its_kind_outlast_restarts_on_their_own_node(site):
    cluster = site.start("ash birch", statsd=True)
    cluster[0].statsd("set:30|g\nrelative:+9|g|#a:b\nnegative:-5|g\ndeleted:4|g\n")
    cluster[1].statsd("other:70|g\n")
    delete(cluster[0], "deleted")
    wait_trimmed(*cluster)
    for restarts, end in enumerate(["kill", "drain"], 1):
        getattr(cluster, end)()
        cluster = site.start("ash birch", statsd=True)
        cluster[0].statsd("set:+1|g\nrelative:-1|g|#a:b\nnegative:-6|g\n"
                          "deleted:+1|g\nother:+1|g\n")
        assert readings(cluster[1]) == {"set": 30 + restarts, "relative": 9 - restarts,
                                        "negative": -6, "deleted": 4 + restarts, "other": restarts}
