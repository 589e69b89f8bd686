"""The manual leads nowhere that is missing, and leaves out no flag."""

import re

import pytest

from harness import ROOT, WELFORD, WELFORDD, run
from manual import assert_links_lead_somewhere

README = ROOT / "README.md"
PAGES = sorted((ROOT / "docs").glob("*.md"))
COMMANDS = ("push", "query", "compare", "watch", "wait", "delete", "status", "forget", "backup",
            "run")


def flags(text):
    return set(re.findall(r"--[a-z][a-z-]+", text))


def test_every_link_leads_somewhere():
    assert_links_lead_somewhere(ROOT)


def test_the_readme_lists_every_page():
    listed = re.findall(r"(?m)^\| \[.*?\]\(docs/(.*?)\)", README.read_text())
    assert sorted(listed) == [page.name for page in PAGES]


@pytest.mark.parametrize("program, commands, pages", [
    (WELFORDD, [[]], ["daemon.md"]),
    (WELFORD, [[command] for command in COMMANDS], ["cli.md", "csv.md"]),
], ids=["welfordd", "welford"])
def test_every_flag_is_described(program, commands, pages):
    offered = flags("".join(run(program, *command, "--help").stdout for command in commands))
    described = flags("".join((ROOT / "docs" / page).read_text() for page in pages))
    assert offered and offered - described == set()
