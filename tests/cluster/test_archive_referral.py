"""A node that holds little history passes questions to one that holds it, unseen by the client."""

import json
import signal
import time
from contextlib import ExitStack

import pytest

from archived import FOUR, HOUR_MS, MINUTE_MS, Sent, days_ago, hourly, now_ms, wait_filed
from asking import ask, read_pages, status
from harness import wait_until
from lasting import Hosts
from web import get
from wire import Client

SMALL = "--history-memory", "100kB"
ONLY_ON_REQUEST = "1h"  # an epoch comes only with a fresh question


def send_last_hour(node):
    """Returns far more buckets than SMALL has room for."""
    sent, end_ms = Sent(), now_ms()
    sent.push(node, [(f"x{number:03}", end_ms - minute * MINUTE_MS, number + 1 / (1 + minute))
                     for number in range(300) for minute in range(55)])
    ask(node, "none")
    return sent


def fill_for_long_answers(node):
    Sent().push(node, hourly([f"x{number}" for number in range(1500)], 9))
    wait_filed(node)


def long_query():
    """Its answer is of 20 MB, which no socket's buffers take."""
    return {"pattern": b"x*", "from_unix_ms": days_ago(10), "timeline": True,
            "quantiles": [q / 32 for q in range(32)]}


def bits(answer):
    answer.coverage.age_seconds = 0
    return answer.SerializeToString()


def lines(response):
    assert response.status == 200
    return [line for line in response.body.splitlines() if b"_age_seconds" not in line]


def watch_until_same_epoch(clients, epoch):
    """A watcher may skip epochs, but not the last."""
    answers = [client.expect("answer") for client in clients]
    while any(answer.coverage.epoch < epoch for answer in answers) or \
            len({answer.coverage.epoch for answer in answers}) > 1:
        behind = min(range(len(clients)), key=lambda at: answers[at].coverage.epoch)
        answers[behind] = clients[behind].expect("answer")
    return answers


@pytest.mark.parametrize("hosts", [FOUR, "ash! birch! cedar! dogwood!"], ids=["disks", "no disks"])
def test_a_node_with_little_history_gives_the_same_bits_as_one_with_all(site, hosts):
    cluster = site.start(hosts, *SMALL, interval=ONLY_ON_REQUEST, http=True)
    full, small = cluster[0], cluster[3]
    sent = send_last_hour(small)
    small.push("x000", [7], "-t", "host=a")
    epoch = ask(small, "none").coverage.epoch
    wait_until(lambda: status(full).coverage.epoch == epoch)
    assert status(small).history_bytes <= 100_000 < status(full).history_bytes / 2

    for query in ({"window_ms": HOUR_MS, "timeline": True, "histogram": True}, {"timeline": True},
                  {"window_ms": MINUTE_MS}, {"window_ms": HOUR_MS, "merge": True}, {},
                  {"to_unix_ms": now_ms() - 40 * MINUTE_MS, "step_ms": 5 * MINUTE_MS}):
        first, second = (ask(node, fresh=False, **query) for node in (full, small))
        assert len(first.series) >= 300 and bits(first) == bits(second), query
    sent.assert_stated(ask(small, to_unix_ms=now_ms() - 40 * MINUTE_MS, fresh=False))
    first, second = ({**get(node, "/v1/query", window="1h", timeline=1).json, "age_seconds": 0}
                     for node in (full, small))
    assert len(first["series"]) == 301 and first == second
    for more in {}, {"quantile": 0.5}:
        first, second = (lines(get(node, "/metrics/global", window="1h", **more))
                         for node in (full, small))
        assert len(first) > 900 and first == second

    with Client(full, push=False) as one, Client(small, push=False) as other:
        for client in one, other:
            client.send(query={"pattern": b"x00*", "window_ms": HOUR_MS, "watch": True})
        for count in range(56, 59):
            small.push("x000", [1])
            first, second = watch_until_same_epoch([one, other], ask(small, "none").coverage.epoch)
            assert first.series[0].count == count and bits(first) == bits(second)


@pytest.mark.slow
def test_a_node_turns_from_a_silent_keeper_to_the_next(site):
    cluster, sent = site.start("ash birch birch", http=True), Sent()
    sent.push(cluster[2], hourly(["old"], 9))
    wait_filed(cluster[2])
    with cluster[1].stopped():
        answer = ask(cluster[2], from_unix_ms=days_ago(9), fresh=False)
    assert answer.series and not answer.coverage.no_keeper
    sent.assert_stated(answer)


@pytest.mark.slow
def test_with_its_keepers_stopped_a_node_answers_what_it_has(site):
    cluster = site.start("ash ash birch", *SMALL, http=True)
    small = cluster[1]
    sent = send_last_hour(small)
    sent.push(small, hourly(["old"], 9))
    wait_filed(small)
    with ExitStack() as stack, Client(small, push=False) as client:
        for keeper in cluster[0], cluster[2]:
            stack.enter_context(keeper.stopped())
        client.send(query={"from_unix_ms": days_ago(10)})
        answer = ask(small, window_ms=HOUR_MS, fresh=False)
        for each in answer, client.expect("answer"):
            assert each.coverage.clipped and each.coverage.no_keeper and each.series
            assert each.coverage.from_unix_ms > now_ms() - 30 * MINUTE_MS
            sent.assert_stated(each)
        assert not ask(small, fresh=False).coverage.clipped
    sent.assert_whole(small)


def test_a_node_in_no_job_answers_what_it_has_and_all_is_there_after_a_failover(site, tmp_path):
    with Hosts(FOUR, *SMALL) as hosts:
        ash, birch, cedar, dogwood = hosts.nodes
        job = hosts.form(hosts.nodes)
        sent = send_last_hour(dogwood)
        sent.push(dogwood, hourly(["old"], 9))
        wait_filed(dogwood, ash.store, birch.store, cedar.store)
        watcher = Client(dogwood, push=False)
        watcher.send(query={"pattern": b"old", "from_unix_ms": days_ago(10), "watch": True})
        assert watcher.expect("answer").series[0].count == 24

        ash.end()
        job.kill()
        for node in birch, dogwood:
            wait_until(lambda: node.view()["phase"] == "alone", "the job's end")
        answer = ask(dogwood, from_unix_ms=days_ago(10), fresh=False)
        assert answer.coverage.clipped and answer.coverage.no_keeper and answer.series
        sent.assert_stated(answer)
        answer = ask(birch, from_unix_ms=days_ago(10), fresh=False)
        assert answer.coverage.stale and not answer.coverage.no_keeper
        assert sum(series.count for series in answer.series) == len(sent.samples)
        wait_until(lambda: watcher.expect("answer").coverage.no_keeper)
        assert "no keeper" in dogwood.welford("backup", tmp_path / "b", "--stale").stdout
        said = json.loads(dogwood.welford("backup", tmp_path / "b", "--stale", "--json").stdout)
        assert said["no_keeper"] and said["gaps"]
        sent.push(dogwood, hourly(["old"], 8))

        hosts.form([birch, cedar, dogwood])
        sent.assert_whole(birch, cedar, dogwood)
        wait_until(lambda: [one.count for one in watcher.expect("answer").series] == [48])
        watcher.close()

        birch.end()  # it comes back with what its disk has
        birch.start()
        answer = ask(birch, from_unix_ms=days_ago(10), fresh=False)
        assert answer.coverage.clipped
        sent.assert_stated(answer)

    node = site.start("elm", "--restore", tmp_path / "b")[0]
    assert sum(series.count for series in ask(node).series) == len(sent.samples) - 24
    assert ask(node, from_unix_ms=days_ago(10)).coverage.gaps
    answer = ask(node, window_ms=HOUR_MS)
    assert answer.coverage.clipped and answer.series
    sent.assert_stated(answer)


def test_with_no_disks_a_failover_keeps_the_whole_history():
    with Hosts(FOUR, *SMALL, durable=False) as hosts:
        ash, birch, cedar, dogwood = hosts.nodes
        hosts.form(hosts.nodes)
        sent = send_last_hour(dogwood)
        assert status(dogwood).history_bytes <= 100_000 < status(birch).history_bytes
        ash.end()
        hosts.form([birch, cedar, dogwood])
        sent.assert_whole(birch, cedar, dogwood, from_ms=now_ms() - HOUR_MS)


def test_an_answer_whose_job_ends_midway_fails_and_is_not_taken_for_whole():
    with Hosts(FOUR) as hosts:
        job, dogwood = hosts.form(hosts.nodes), hosts.nodes[3]
        fill_for_long_answers(dogwood)
        with Client(dogwood, push=False) as client:
            client.send(query=long_query())
            assert client.expect("answer").more
            job.kill()
            wait_until(lambda: dogwood.view()["phase"] == "alone", "the job's end")
            while (reply := client.receive()).HasField("answer"):
                assert reply.answer.more
            assert "has been lost. Ask again" in reply.error.message
            assert client.series("x1", fresh=False)["count"] == 24


def test_a_node_that_trimmed_its_history_gets_it_back_as_a_keeper(site):
    cluster = site.start(FOUR, *SMALL, http=True)
    sent = send_last_hour(cluster[3])
    cluster.kill()
    site.start("dogwood ash birch cedar", *SMALL).drain()
    sent.assert_whole(site.start("dogwood", "--take-over", *SMALL)[0])


def test_unread_answers_hold_up_no_sender_no_round_no_other_question_and_no_drain(site):
    cluster = site.start("ash ash", http=True)
    fill_for_long_answers(cluster[1])
    with ExitStack() as stack:
        idlers = [stack.enter_context(Client(cluster[number % 2], push=False))
                  for number in range(20)]
        for client in idlers:
            client.send(query=long_query())
        for number in range(10):
            began = time.monotonic()
            cluster[number % 2].push("y", [1])
            assert ask(cluster[1], "y").series[0].count == number + 1
            assert ask(cluster[1], "x1", from_unix_ms=days_ago(10)).series[0].count == 24
            assert time.monotonic() - began < 20
        assert sum(len(page.series) for page in read_pages(idlers[-1])) == 1500
        cluster[1].signal(signal.SIGUSR1)
        assert cluster.wait_exit() == 0
    assert "warning" not in cluster.log
