"""The manual's links, and the pages that the sources name."""

import re
import subprocess

from programs import ROOT

PAGES = [
    *ROOT.glob("*.md"),
    *ROOT.glob("docs/*.md"),
    *ROOT.glob("*/README.md"),
    *ROOT.glob("tests/*/README.md"),
]


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def broken_links(page):
    def leads_somewhere(link):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        return target.exists() and (not anchor or anchor in anchors(target))

    links = re.findall(r"\]\((?!https?:)([^)\s]+)\)", re.sub(r"`[^`\n]*`", "", prose(page)))
    return [link for link in links if not leads_somewhere(link)]


def test_every_link_leads_to_a_file_and_a_heading():
    assert [(page.name, link) for page in PAGES for link in broken_links(page)] == []


def test_a_missing_file_or_heading_is_found(tmp_path):
    (tmp_path / "a.md").write_text("# It's `here`\n[1](#its-here) [2](a.md#gone) [3](b.md) [4](a.md)\n")
    assert broken_links(tmp_path / "a.md") == ["a.md#gone", "b.md"]


def test_the_readme_lists_every_page():
    listed = set(re.findall(r"^\| \[[^]]*\]\(docs/([\w-]+\.md)\)", prose(ROOT / "README.md"), re.MULTILINE))
    assert listed == {page.name for page in ROOT.glob("docs/*.md")}


def test_the_pages_that_the_sources_name_exist():
    command = [
        "grep",
        "-rhoIE",
        r"docs/[a-z-]+\.md",
        "include",
        "src",
        "examples",
        "python",
        "bench",
        "weights",
    ]
    named = subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=True).stdout.split()
    assert [name for name in named if not (ROOT / name).exists()] == []
