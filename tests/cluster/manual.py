"""The links of the README and the manual, in the checkout or in an install."""

import re
from pathlib import Path


def prose(page: Path) -> str:
    return re.sub(r"(?s)```.*?```", "", page.read_text())


def anchors(page: Path) -> set[str]:
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-")
            for heading in re.findall(r"(?m)^#+ (.*)", prose(page))}


def assert_links_lead_somewhere(folder: Path) -> None:
    """`folder` has README.md, the other top pages and docs/."""
    links = [(page, path, anchor) for page in (*folder.glob("*.md"), *folder.glob("docs/*.md"))
             for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose(page))]
    assert links
    for page, path, anchor in links:
        target = page.parent / path if path else page
        assert target.exists(), f"{page.name}: {path}"
        assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"
