"""The manual says what the product does."""

import re

import pytest

from probe.observe.noise import TABLE
from tests.support.needs import TOP

PAGES = [TOP / "README.md", TOP / "CONTRIBUTING.md", *sorted((TOP / "guides").glob("*.md"))]


def test_the_guide_shows_the_table_of_harmless_attempts():
    text = (TOP / "guides/evidence.md").read_text()
    section = text.split("## Harmless attempts")[1].split("\n## ")[0]
    rows = [line for line in section.splitlines() if line.startswith("| ")][1:]
    assert rows == [f"| {row.what} | {row.treatment} | {row.reason} |" for row in TABLE]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.confined
def test_the_readme_shows_a_real_leak(world):
    command, *shown = (
        (TOP / "README.md").read_text().split("```console\n$ ")[1].split("```")[0].splitlines()
    )
    outcome = world.finish(world.spawn(["sh", "-c", command]))
    printed = outcome.stderr.replace(str(world.project), "/home/you/notes").splitlines()
    assert outcome.status == 1
    assert [line for line in shown if line != "..." and line not in printed] == []
    assert list(world.project.iterdir()) == []
