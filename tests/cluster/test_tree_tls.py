"""TLS between neighbours in the tree, under plain mpirun and between lasting nodes."""

import os
import re
import secrets
from pathlib import Path

import pytest

from capture import NAME, SERIES, assert_hidden, capture, push_from_within
from harness import TIMEOUT_SECONDS, environment, run, wait_until
from hosts import network
from lasting import END_JOB, Hosts

FINGERPRINT = "[0-9a-f]{16}"


def write_key(path, token=None):
    path.write_text((token or secrets.token_hex(32)) + "\n")
    return path


@pytest.fixture
def hosts():
    """For one test: beside their bridge, Open MPI 5 would not run the others on loopback."""
    with network("ash", "birch", "cedar") as three:
        yield three


@pytest.mark.parametrize("has_key", [True, False])
def test_a_capture_between_two_hosts_shows_no_series(hosts, start, tmp_path, has_key):
    flags = ["--tree-key", write_key(tmp_path / "key")] * has_key
    with capture(hosts[1]) as frames:
        cluster = start(3, *flags, hosts=hosts)
        push_from_within(hosts[1], cluster[1])
        assert len(cluster[2].query(NAME)["series"]) == SERIES
    assert_hidden(frames, hosts[1], cluster[1])


@pytest.mark.parametrize("odd, has_key", [(0, True), (1, False), (2, True)])
def test_a_plain_job_ends_and_says_whose_keys_differ(start, tmp_path, odd, has_key):
    key, other = write_key(tmp_path / "key"), write_key(tmp_path / "other")
    flags = {rank: ["--node", f"n{rank}", "--tree-key", key] for rank in range(3)}
    flags[odd] = ["--node", f"n{odd}", *["--tree-key", other] * has_key]
    cluster = start(3, rank_flags=flags, wait=False)
    assert cluster.wait_exit() != 0
    assert re.search(f"the tree keys differ: .*n{odd} has {FINGERPRINT if has_key else 'none'}",
                     cluster.log)
    assert "serving on" not in cluster.log
    assert key.read_text()[:16] not in cluster.log and other.read_text()[:16] not in cluster.log


def test_a_plain_job_does_not_start_without_its_key_file(start, tmp_path):
    cluster = start(2, "--tree-key", tmp_path / "lost.key", wait=False)
    assert cluster.wait_exit() != 0
    assert re.search("--tree-key: .*lost.key: No such file", cluster.log)


@pytest.fixture(scope="module")
def bad_network(tmp_path_factory):
    library = tmp_path_factory.mktemp("preload") / "bad_network.so"
    run("mpicc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("bad_network.c"))
    return library


@pytest.mark.parametrize("fault, cause", [
    ("flip", "n0 cannot trust what came from rank 1 (n1): it was changed on the way"),
    ("swell", "n0 cannot trust what came from rank 1 (n1): it is too large"),
    ("stray", "a message came from rank 1 to a rank that is not its neighbour")])
def test_a_message_that_the_network_has_changed_ends_the_job(start, tmp_path, bad_network, fault,
                                                             cause):
    asan = f"{environment().get('ASAN_OPTIONS', '')}:verify_asan_link_order=0"
    cluster = start(3, "--tree-key", write_key(tmp_path / "key"), transport="tcp",
                    rank_flags={rank: ["--node", f"n{rank}"] for rank in range(3)},
                    prefix=["env", f"LD_PRELOAD={bad_network}", f"BAD_NETWORK={fault}",
                            f"ASAN_OPTIONS={asan}"])
    cluster[1].welford("push", "--retry", "1s", status=None,
                       input="".join(f"x 1 n={n}\n" for n in range(SERIES)))
    assert cluster.wait_exit() != 0
    assert cause in cluster.log


@pytest.fixture
def four(tmp_path):
    """Lasting nodes, each with its own copy of one key. The second has a child, the fourth."""
    site, token = Hosts("ash birch cedar dogwood"), secrets.token_hex(32)
    for node in site.nodes:
        node.key = write_key(tmp_path / f"{node.name}.key", token)
        node._flags += ["--tree-key", node.key]
    with site:
        yield site


def failed_job(site):
    for node in site.nodes:
        node.view(END_JOB)
    site.launch(site.nodes).wait(TIMEOUT_SECONDS)
    for node in site.nodes:
        wait_until(lambda: node.view()["phase"] == "alone")
    return {node.name: node.view() for node in site.nodes}


def test_the_others_blame_a_node_with_another_key_until_all_have_it(four):
    four.form(four.nodes)
    for odd in four.nodes:
        token = odd.key.read_text().strip()
        write_key(odd.key)
        views = failed_job(four)
        for name, view in views.items():
            assert re.search(f"the tree keys differ: .*{odd.name} has {FINGERPRINT}", view["cause"])
            assert (view["culprit"] == odd.name) == (name != odd.name)
            assert not view["orderly"]
        odd.push("x", [1])
        write_key(odd.key, token)
    token = secrets.token_hex(32)
    for node in four.nodes:
        write_key(node.key, token)
    four.form(four.nodes)
    assert four.nodes[3].series("x")["count"] == 4
    assert not any(token[:16] in node.log for node in four.nodes)


def test_a_node_with_a_bad_key_file_serves_and_joins_no_job(four, capfd):
    four.form(four.nodes)
    birch = four.nodes[1]
    token = birch.key.read_text().strip()
    birch.key.unlink()
    wait_until(lambda: "birch.key: No such file" in birch.log)
    birch.push("x", [1])
    assert four.nodes[0].series("x")["count"] == 1  # the job that runs needs no file
    failed_job(four)
    assert "the node on rank 1's host cannot read its key: --tree-key" in capfd.readouterr().err
    birch.push("x", [1])
    write_key(birch.key, token)
    four.form(four.nodes)
    assert four.nodes[0].series("x")["count"] == 2


def test_a_node_whose_key_file_hangs_joins_with_the_last_key(four):
    birch = four.nodes[1]
    hanging = birch.key.with_suffix(".fifo")
    os.mkfifo(hanging)  # to open it blocks, as on a disk that hangs
    hanging.replace(birch.key)
    for count in 1, 2:
        four.form(four.nodes)
        birch.push("x", [1])
        assert four.nodes[0].series("x")["count"] == count
