"""The conversation that docs/protocol.md describes."""

import pytest

from harness import wait_until
from wire import FRAME_MAX_BYTES, Client, frame, pb


@pytest.fixture(scope="module")
def cluster(start_shared):
    return start_shared(2, "--threads", 3)


@pytest.fixture
def client(cluster):
    with Client(cluster[1]) as client:
        yield client


def test_welcome(client):
    welcome = client.welcome
    assert (welcome.version, welcome.cluster) == (1, "default")
    assert not (welcome.durable or welcome.resumed or welcome.last_batch)
    assert welcome.node == client.status().node


def test_an_ack_comes_without_a_flush(start):
    with Client(start(interval="1h")[0]) as client:
        client.batch(runs=[{"id": client.define("x"), "f64": [1]}])
        assert client.expect("ack").batch == 1


def test_a_conversation_a_byte_at_a_time(cluster, name):
    with Client(cluster[0], greet=False) as client:
        def trickle(data):
            for byte in data:
                client.socket.sendall(bytes([byte]))

        trickle(frame(hello={"version": 1, "push": True}))
        client.expect("welcome")
        trickle(frame(define={"series": [{"name": name.encode()}]})
                + frame(batch={"number": 1, "ids": [0], "values": [7]}) + frame(flush={}))
        assert client.expect("ack").batch == 1
        assert client.series(name)["sum"] == 7


def test_a_question_may_follow_the_hello_at_once(cluster):
    with Client(cluster[0], greet=False) as client:
        client.socket.sendall(frame(hello={"version": 1}) + frame(status={}))
        client.expect("welcome")
        assert [node.parent for node in client.expect("status").tree] == [-1, 0]


def test_the_largest_frame(client, name):
    values = [1.0] * (FRAME_MAX_BYTES // 8 - 4)
    data = frame(batch={"number": 1, "runs": [{"id": client.define(name), "f64": values}]})
    padding = FRAME_MAX_BYTES + 4 - len(data) - 2  # in a field that no version has
    client.socket.sendall(FRAME_MAX_BYTES.to_bytes(4, "big") + data[4:]
                          + bytes([15 << 3 | 2, padding]) + bytes(padding))
    assert client.expect("ack").batch == 1
    assert client.series(name)["count"] == len(values)


def test_tags_in_any_order_are_one_series(client, name):
    client.push(name, [1], {"a": "é", "b": "x=y"})
    client.push(name, [2], {"b": "x=y", "a": "é"})
    series = client.series(name)
    assert (series["tags"], series["count"]) == ({"a": "é", "b": "x=y"}, 2)


def test_an_id_defined_again_names_another_series(client, name):
    client.batch(ids=[client.define(f"{name}.a")], values=[1])
    client.send(define={"series": [{"id": 0, "name": f"{name}.b".encode()}]})
    client.batch(ids=[0], values=[2])
    client.flush()
    assert [series["sum"] for series in client.query(f"{name}.*")] == [1, 2]


def test_a_summary_leaves_unset_what_it_lacks(client, name):
    client.batch(summaries=[{"id": client.define(name), "count": 4, "mean": 2, "m2": 8, "max": 5}])
    client.flush()
    series = client.series(name)
    assert [series[k] for k in ("sum", "variance", "min", "max", "last")] == [8, 2, None, 5, None]


def test_status_counts_each_path(start):
    with Client(start()[0]) as client:
        series = client.define("x")
        client.batch(runs=[{"id": series, "f64": [1] * 64, "f32": [1] * 32}], ids=[series] * 3,
                     values=[1] * 3, summaries=[{"id": series, "count": 9}])
        client.flush()
        status = client.status()
        assert (status.simd_samples, status.scalar_samples, status.summaries) == (96, 3, 1)


def test_patterns(client):
    for name, host in [("p.a", "web1"), ("p.*", "web2"), ("p.ab", "db")]:
        client.push(name, [1], {"host": host})

    def names(*args):
        return [series["name"] for series in client.query(*args)]

    assert names("p.*") == ["p.*", "p.a", "p.ab"]
    assert names("p.\\*") == ["p.*"]
    assert names("p.*", {"host": "web*"}) == ["p.*", "p.a"]
    assert names("p.*", {"rack": "*"}) == names("p.?") == []


def test_resuming_counts_each_batch_once(cluster, name):
    """Connections break with batches in flight, and come back on any worker."""
    client = Client(cluster[1])
    for target in range(20, 401, 20):
        series = client.define(name)
        while client.last_batch < target:
            client.batch(ids=[series], values=[client.last_batch + 1])
        client.socket.sendall(frame(batch={"number": target + 1, "ids": [0], "values": [9]})[:-3])
        client.close()
        client = client.resume(cluster[1])
        assert client.welcome.resumed and client.last_batch <= target
    with client:
        count = client.last_batch
        series = client.series(name)
        assert (series["count"], series["sum"]) == (count, count * (count + 1) / 2)


def test_resuming_fences_the_old_connection(cluster, client, name):
    client.push(name, [1, float("nan")])
    with client.resume(cluster[1]) as resumed:
        assert (resumed.welcome.resumed, resumed.last_batch, resumed.refused) == (True, 1, 1)
        client.batch(ids=[0], values=[100])
        assert client.expect("error").reason == pb.FENCED
        resumed.push(name, [2])
        assert resumed.series(name)["sum"] == 3


def test_another_store_does_not_resume(cluster, client, name):
    client.push(name, [1])
    with client.resume(cluster[0]) as other:
        assert other.welcome.store_id != client.welcome.store_id
        assert (other.welcome.resumed, other.last_batch) == (False, 0)


def test_goodbye_forgets_the_stream(cluster, client, name):
    client.push(name, [1])
    client.send(goodbye={})
    assert client.receive() is None
    with client.resume(cluster[1]) as again:
        assert (again.welcome.resumed, again.last_batch) == (False, 0)


def test_pages_are_sorted_and_from_one_epoch(start):
    node = start()[0]
    ids = range(4000)
    with Client(node) as writer, Client(node, push=False) as reader:
        for i in ids:
            writer.define("paged", {"i": f"{i * 7 % len(ids):04}", "pad": "x" * 3000})
        writer.batch(ids=ids, values=[1] * len(ids))
        writer.flush()
        pages = reader.pages()
        first = next(pages)
        assert first.more and first.coverage.nodes_reporting == 1

        writer.batch(ids=ids, values=[1] * len(ids))
        writer.flush()
        assert writer.series("paged", {"i": "3999"})["count"] == 2
        found = [(int(s.tags[0].value), s.count) for page in [first, *pages] for s in page.series]
        assert found == [(i, 1) for i in ids]


def test_a_client_may_leave_with_its_question_open(start):
    cluster = start(2)
    with Client(cluster[0]) as observer:
        with cluster[1].stopped():
            with Client(cluster[0]) as client:
                client.send(query={"fresh": True})
            wait_until(lambda: observer.status().connections == 1, "the connection to close")
        assert observer.query() == []
