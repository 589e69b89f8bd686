"""Real StatsD clients, unchanged, each pushing to a node of its own."""

import pytest

from exact import Exact, assert_accurate
from harness import BUILD, run, wait_until

VALUES = [1_700_000_000_000 + i % 3 for i in range(40)]  # few enough for any UDP buffer


def python(node, protocol, prefix):
    kind = "TCPStatsClient" if protocol == "tcp" else "StatsClient"
    run("/usr/bin/python3", "-c", f"""if True:
        import statsd
        client = statsd.{kind}("{node.host}", {node.statsd_port}, prefix="{prefix}")
        for value in {VALUES}:
            client.timing("time", value)
        with client.pipeline() as pipeline:
            pipeline.incr("hits", 5)
            pipeline.decr("hits", 2)
        client.gauge("depth", 7)
        client.gauge("depth", -3, delta=True)
        client.close()""")


def ruby(node, protocol, prefix):
    run("ruby", "-e", f"""
        require "statsd"
        client = Statsd.new("{node.host}", {node.statsd_port}, :{protocol})
        client.namespace = "{prefix}"
        {VALUES}.each {{ |value| client.timing("time", value) }}
        client.batch do |batch|
            batch.count("hits", 5)
            batch.count("hits", -2)
        end
        client.gauge("depth", 7)
        client.gauge("depth", -3)""")


def hot_shots(node, protocol, prefix):
    run("node", "-e", f"""
        const StatsD = require("hot-shots");
        const client = new StatsD({{
            host: "{node.host}", port: {node.statsd_port}, protocol: "{protocol}",
            prefix: "{prefix}.", errorHandler: error => {{ throw error; }}}});
        for (const value of {VALUES})
            client.timing("time", value);
        client.increment("hits", 5);
        client.decrement("hits", 2);
        client.gauge("depth", 7);
        client.gaugeDelta("depth", -3);
        client.distribution("size", 9, {{route: "/a"}}, () => client.close());""",
        env={"NODE_PATH": str(BUILD / "npm" / "node_modules")})


@pytest.fixture(scope="module")
def cluster(start_shared):
    return start_shared(4, statsd=True)


def wait_for_samples(cluster, pattern, count):
    wait_until(lambda: sum(s["count"] for s in cluster[0].query(pattern)["series"]) >= count)
    assert [node.status()["refused"] for node in cluster] == [{}] * len(cluster)


@pytest.mark.parametrize("protocol", ["tcp", "udp"])
def test_three_clients_on_three_nodes_give_the_exact_global_answer(cluster, protocol):
    for client, node in zip([python, ruby, hot_shots], cluster[1:]):
        client(node, protocol, protocol)
    wait_for_samples(cluster, f"{protocol}.*", 3 * (len(VALUES) + 4) + 1)
    root = cluster[0]
    assert_accurate(root.series(f"{protocol}.time"), Exact.of(VALUES, weight=3))
    assert_accurate(root.series(f"{protocol}.hits", "-t", "metric_type=counter"), [5, -2] * 3)
    assert_accurate(root.series(f"{protocol}.depth", "-t", "metric_type=gauge"), [7, 4] * 3)
    assert_accurate(root.series(f"{protocol}.size", "-t", "route=/a"), [9])


def test_ruby_sends_far_more_than_a_line_may_hold_with_no_newline(cluster):
    run("ruby", "-e", f"""
        require "statsd"
        client = Statsd.new("{cluster[1].host}", {cluster[1].statsd_port}, :tcp)
        def client.rand = 0  # so that it sends every sampled message
        500.times {{ {VALUES}.each {{ |value| client.timing("long", value, 0.5) }} }}""")
    wait_for_samples(cluster, "long", 1000 * len(VALUES))
    assert_accurate(cluster[0].series("long"), Exact.of(VALUES, weight=1000))


def test_ruby_can_use_any_rate_if_its_namespace_starts_with_a_newline(cluster):
    run("ruby", "-e", f"""
        require "statsd"
        client = Statsd.new("{cluster[1].host}", {cluster[1].statsd_port}, :tcp)
        client.namespace = "\\napp"
        def client.rand = 0
        {VALUES}.each {{ |value| client.timing("time", value, 0.25) }}""")
    wait_for_samples(cluster, "app.time", 4 * len(VALUES))
    assert_accurate(cluster[0].series("app.time"), Exact.of(VALUES, weight=4))


def test_python_sets_a_negative_gauge_with_one_sample(cluster):
    run("/usr/bin/python3", "-c", f"""if True:
        import statsd
        statsd.StatsClient("{cluster[1].host}", {cluster[1].statsd_port}).gauge("cold", -5)""")
    wait_for_samples(cluster, "cold", 1)
    assert_accurate(cluster[0].series("cold"), [-5])
