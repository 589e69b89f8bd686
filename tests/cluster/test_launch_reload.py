"""SIGHUP to the launcher, and the unit's ExecReload."""

import signal

import pytest

from harness import WELFORD, run, wait_until
from launching import SANITIZED, deployment

pytestmark = pytest.mark.skipif(SANITIZED, reason="the launcher has deadlines")

ASH = 0
RELOAD = "--probe", "here", "reload"


def test_a_reload_reaches_the_node_and_a_bad_file_changes_nothing(tmp_path):
    def give(letter):
        tokens.write_text(f"read {letter * 32}\n")

    def admits(letter):
        (tmp_path / "token").write_text(letter * 32)
        return run(*site.hosts[ASH].enter, WELFORD, "status", "--token-file", tmp_path / "token",
                   status=None).returncode == 0

    tokens = tmp_path / "tokens"
    give("a")
    with deployment("ash", "birch") as site:
        site.configure(tokens=tokens, listen="127.0.0.1:7620")
        assert "does not run" in site.run(*RELOAD, status=2)
        ash, _ = site.start()
        processes = site.everywhere("node", "relay")
        assert admits("a")

        give("b")
        site.run(*RELOAD)
        wait_until(lambda: admits("b") and not admits("a"), "the new token")
        give("c")
        ash.process.send_signal(signal.SIGHUP)
        wait_until(lambda: admits("c"), "the next token")

        tokens.write_text("read short\n")
        assert "too short" in site.run(*RELOAD, status=2)
        ash.process.send_signal(signal.SIGHUP)
        ash.wait_log("cannot reload: ")
        assert admits("c")

        # A token can be withdrawn although the hostfile is bad.
        give("d")
        site.hostfile.write_text("ash birch\n")
        assert "one host a line" in site.run(*RELOAD, status=2)
        wait_until(lambda: admits("d"), "the last token")
        site.hostfile.write_text("ash\nbirch\ncedar\n")
        site.run(*RELOAD)
        ash.wait_status("left out: cedar")
        assert site.everywhere("node", "relay") == processes and site.jobs == 1


def test_sighup_does_not_kill_a_node_that_is_starting():
    with deployment("ash") as site:
        ash = site.launch(ASH).wait_ready()
        site.signal(ASH, signal.SIGKILL, "node")

        def has_restarted():
            ash.process.send_signal(signal.SIGHUP)
            return ash.log.count("serving on 0.0.0.0") == 2

        wait_until(has_restarted, "the node to start again")
        site.run(*RELOAD)
        assert ash.log.count("the node has failed") == 1


def test_every_status_warns_of_a_hostfile_or_a_tree_key_that_is_refused(tmp_path):
    def warnings():
        return " ".join(site.nodes[1].status()["warnings"])

    key = tmp_path / "tree.key"
    key.write_text("a" * 32)
    with deployment("ash", "birch") as site:
        site.configure(tree_key=key)
        site.start()
        key.write_text("")
        wait_until(lambda: "no new job can start: --tree-key" in warnings(), "the key's warning")
        key.write_text("a" * 32)
        site.hostfile.write_text("ash birch\n")
        wait_until(lambda: "one host a line" in warnings(), "the hostfile's warning")
        site.hostfile.write_text("ash\nbirch\n")
        wait_until(lambda: not warnings(), "the warnings to go")
