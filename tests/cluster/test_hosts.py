"""A cluster over several hosts."""

import datasets
from exact import assert_accurate
from harness import wait_until


def test_names_and_ports_follow_the_host(start, hosts):
    ash, birch, cedar = hosts
    cluster = start(4, hosts=[ash, birch, birch, cedar])
    values = datasets.generated(400)["hard.offset"]
    for node in cluster:
        node.push("x", values[node.rank::4])
    for node in cluster:
        assert_accurate(node.series("x"), values)
    names = [node.status()["node"] for node in cluster]
    assert (names[0], names[1], names[3]) == ("ash", "birch", "cedar")
    assert names[2].startswith("birch") and names[2].endswith("1")


def test_a_short_partition_loses_nothing(start, hosts):
    cluster = start(3, hosts=hosts)
    cluster[2].push("x", [1])
    hosts[2].set_connected(False)
    try:
        cluster[1].push("x", [3])
        wait_until(lambda: cluster[0].query(fresh=False)["stale"], "staleness")
    finally:
        hosts[2].set_connected(True)
    assert_accurate(cluster[0].series("x"), [1, 3])
