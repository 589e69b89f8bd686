"""How the command words what an answer lacks. A scripted node gives answers that are hard to
bring about in a real cluster."""

import json
import socket
import struct
import threading
from contextlib import contextmanager, suppress

from harness import welford
from wire import pb

RESTART = 1 << 32
WHOLE = {"epoch": 7, "nodes_reporting": 2, "nodes_expected": 2}
JOBLESS = {"stale": True, "nodes_expected": 2, "absent": ["ash", "birch"]}


def answer(coverage, *lasts):
    return {"answer": {"coverage": coverage,
                       "series": [{"name": b"x", "count": 1, "last": last} for last in lasts]}}


def status(coverage, **fields):
    return {"status": {"coverage": coverage, "node": "ash", **fields}}


@contextmanager
def scripted(*conversations):
    """Yields a function that runs the command against a node. Each connection gets the next list
    of replies, or else the last."""
    def serve():
        waiting = list(conversations)
        with suppress(OSError):
            while True:
                with server.accept()[0] as peer, suppress(ConnectionError):
                    for reply in {"welcome": {"version": 1}}, *waiting[0]:
                        message = pb.Reply(**reply).SerializeToString()
                        peer.sendall(struct.pack(">I", len(message)) + message)
                    while peer.recv(4096):
                        pass
                waiting = waiting[1:] or waiting

    with socket.create_server(("127.0.0.1", 0)) as server:
        thread = threading.Thread(target=serve)
        thread.start()
        try:
            yield lambda *args, **options: welford(
                "-s", f"127.0.0.1:{server.getsockname()[1]}", *args, **options)
        finally:
            server.shutdown(socket.SHUT_RDWR)
            thread.join()


def test_a_whole_answer_has_no_warning():
    with scripted([answer(WHOLE, 1)]) as ask:
        first, second, *_ = ask("query").stdout.splitlines()
    assert first == "Epoch 7, 0 us old, from 2 of 2 nodes." and second.startswith("Covers the")


def test_the_smallest_gap_is_told_also_when_nothing_matches():
    coverage = {**WHOLE, "epoch": 2 * RESTART + 1, "uncovered": 1e-12, "late": ["a\033c", "b"]}
    with scripted([answer(coverage)]) as ask:
        assert ask("query", status=1).stdout.splitlines() == [
            "Epoch 1 (2 restarts), 0 us old, from 2 of 2 nodes.", "LATE: a\\x1bc, b",
            "GAPS: over 99.9% of the nodes' time is covered, so samples may be missing."]


def test_a_command_confirms_with_the_restarts_apart():
    with scripted([{"done": {"epoch": RESTART + 3, "count": 1}}]) as ask:
        assert "in epoch 3 (1 restart)." in ask("delete", "x").stdout
        assert "from epoch 3 (1 restart) on" in ask("forget", "elm").stdout
        assert json.loads(ask("delete", "x", "--json").stdout)["epoch"] == RESTART + 3


def test_status_marks_voters_and_late_nodes_and_prints_warnings():
    tree = [{"name": "ash", "present": True, "parent": -1, "voter": True},
            {"name": "birch", "present": True, "rank": 1, "voter": True},
            {"name": "cedar", "present": True, "rank": 2},
            {"name": "dogwood", "present": True, "rank": 3}, {"name": "elm", "voter": True}]
    reply = status({**WHOLE, "late": ["birch", "cedar"]}, tree=tree, warnings=["one\033c", "two"])
    with scripted([reply]) as ask:
        heading, table, _ = ask("status").stdout.split("\n\n")
    assert heading.endswith("LATE: birch, cedar\nWARNING: one\\x1bc\nWARNING: two")
    titles, *rows = table.splitlines()
    assert [row[titles.index("NOTES"):] for row in rows] == [
        "voter", "voter, LATE", "LATE", "", "voter"]


def test_status_waits_past_answers_from_outside_a_job():
    jobless, stale = [status(JOBLESS)], [status({**WHOLE, "stale": True})]
    with scripted(jobless, stale, [status(WHOLE)]) as ask:
        assert json.loads(ask("status", "--wait", "60s", "--json").stdout)["stale"] is False
    with scripted(stale) as ask:
        done = ask("status", "--wait", "2s", status=3)
    assert done.stdout == "" and "answers, but rounds are not completing" in done.stderr


def test_wait_follows_an_epoch_that_jumps_and_goes_back_and_names_the_late():
    replies = [answer(JOBLESS), answer(WHOLE, 1), answer({**WHOLE, "epoch": 3 * RESTART}, 1),
               answer({**WHOLE, "epoch": RESTART + 2, "late": ["birch"]}, 0)]
    with scripted(replies) as ask:
        done = ask("wait", "x", "--until", "last == 0")
    assert done.stdout == "The condition holds for 1 series in epoch 2 (1 restart).\n"
    assert "birch is late" in done.stderr


def test_watch_prints_an_epoch_that_jumps_or_goes_back():
    epochs = [7, 3 * RESTART, RESTART + 2]
    replies = [answer(JOBLESS), *(answer({**WHOLE, "epoch": epoch}, 1) for epoch in epochs),
               {"error": {"reason": "BAD_REQUEST", "message": "the script's end"}}]
    with scripted(replies) as ask:
        lines = ask("watch", status=1).stdout.splitlines()
    assert [json.loads(line)["epoch"] for line in lines] == [0, *epochs]


def test_a_node_that_ignores_the_span_gives_no_answer():
    with scripted([answer(WHOLE, 1)]) as ask:
        for command in (["query", "--from", "1h ago"], ["query", "--to", "now", "--csv"],
                        ["watch", "--step", "1m"],
                        ["wait", "x", "--from", "1h ago", "--until", "last == 1"]):
            done = ask(*command, status=1)
            assert done.stdout == "" and "runs Welford 0.1.0" in done.stderr


def test_what_an_answer_in_csv_lacks_goes_to_standard_error():
    coverage = {**WHOLE, "stale": True, "absent": ["elm"], "clipped": True, "no_keeper": True,
                "gaps": [{"from_unix_ms": 3_600_000, "to_unix_ms": 7_200_000}]}
    with scripted([answer(coverage, 1)]) as ask:
        done = ask("query", "--csv", env={"TZ": "UTC"})
        window = json.loads(ask("query", "--json").stdout)["window"]
    assert [line.split(",")[0] for line in done.stdout.splitlines()] == ["name", "x"]
    assert done.stderr.splitlines()[1:] == [
        "ABSENT: elm",
        "GAPS: the archive has lost samples from 1970-01-01 01:00:00 to 02:00:00 UTC.",
        "CLIPPED: no keeper is in reach, so this is only what the node itself holds."]
    assert done.stderr.startswith("STALE: ") and window["clipped"] and window["no_keeper"]
    assert window["gaps"] == [
        {"from": "1970-01-01T01:00:00.000Z", "to": "1970-01-01T02:00:00.000Z"}]


def test_an_answer_without_a_keeper_proves_no_absence_and_ends_no_wait():
    partial = {**WHOLE, "clipped": True, "no_keeper": True}
    with scripted([answer(partial)]) as ask:
        assert json.loads(ask("query", "--json", status=1).stdout)["error"]["reason"] == "failed"
    with scripted([answer(partial, 0), answer({**WHOLE, "epoch": 8}, 0)]) as ask:
        assert ask("wait", "x", "--until", "last == 0").stdout.endswith("in epoch 8.\n")


def test_a_delete_that_could_not_search_the_archive_claims_no_match_and_denies_none():
    with scripted([status(WHOLE, archive={"seconds": 1})], [answer(WHOLE)],
                  [answer({**WHOLE, "no_keeper": True})],
                  [{"done": {"epoch": 9, "reaches_archive": True}}]) as ask:
        assert "Deleted any expired series that match" in ask("delete", "x").stdout


def test_status_names_the_archives_gaps_and_the_keepers_that_lack_files():
    tree = [{"name": "ash", "present": True, "parent": -1, "durable": True, "keeper": True,
             "files_lacking": 2}]
    archive = {"seconds": 86400, "from_unix_ms": 1000, "bytes": 3 << 30, "files": 7,
               "gaps": [{"from_unix_ms": ms, "to_unix_ms": ms + 1} for ms in range(0, 14, 2)]}
    with scripted([status(WHOLE, tree=tree, archive=archive)]) as ask:
        text = ask("status", env={"TZ": "UTC"}).stdout
    assert ("The archive reaches back to 1970-01-01 00:00:01 UTC, and keeps up to 1d.\n"
            "It takes 3.0 GiB in 7 files on each keeper.\n") in text
    assert text.count("GAPS: the archive") == 5 and "of 2 more spans" in text
    assert "keeper, LACKS 2 files" in text
