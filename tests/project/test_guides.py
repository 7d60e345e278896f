"""The manual says what the product does."""

import os
import re

import pytest

from probe.egress import trust
from probe.observe.noise import TABLE
from receipts import claims
from receipts.codes import WARNINGS
from tests.support.needs import TOP

PAGES = [TOP / "README.md", TOP / "CONTRIBUTING.md", *sorted((TOP / "guides").glob("*.md"))]


def table_in_evidence(heading):
    """The rows of the table whose first line starts like this."""
    text = (TOP / "guides/evidence.md").read_text()
    lines = text.partition(f"\n| {heading} |")[2].partition("\n\n")[0].splitlines()[2:]
    return [line.strip("| ").split(" | ") for line in lines]


def level(row):
    return f"`{row.level}`" if row.level else "both"


def test_the_guide_shows_the_table_of_harmless_attempts():
    rows = [[row.what, row.treatment, row.reason] for row in TABLE]
    assert table_in_evidence("Attempt | Treatment") == rows


def test_the_guide_shows_the_table_of_claims_and_limits():
    assert table_in_evidence("Claim") == [[c.text, level(c), c.evidence] for c in claims.CLAIMS]
    assert table_in_evidence("Level | Not checked") == [
        [level(row), row.text] for row in claims.LIMITS
    ]


def test_the_guide_explains_every_warning():
    assert {row[0].strip("`") for row in table_in_evidence("Warning")} == WARNINGS


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_link_leads_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", page.read_text()):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings]


@pytest.mark.confined
@pytest.mark.parametrize(
    ("command", "status"), [("genesis-probe rehearse", 0), ("pytest -q --genesis-probe", 1)]
)
def test_the_readme_shows_real_output(world, command, status):
    shown = (TOP / "README.md").read_text().partition(f"$ {command}\n")[2].partition("\n```")[0]
    world.write(
        "test_settings.py",
        "from pathlib import Path\n"
        "def test_defaults(): pass\n"
        "def test_save(): (Path.home() / '.apprc').write_text('dark')\n",
    )
    outcome = world.finish(world.spawn(command.split()))
    pattern = re.escape(shown).replace(re.escape("..."), ".*")
    assert outcome.status == status and len(shown.splitlines()) > 3, outcome
    assert re.search(pattern, outcome.stdout + outcome.stderr, re.DOTALL), outcome
    assert (os.listdir(world.project), os.listdir(world.home)) == (["test_settings.py"], [])


def test_the_hosts_guide_shows_its_example_and_every_variable():
    guide = (TOP / "guides/hosts.md").read_text()
    example = (TOP / "guides/examples/github.toml").read_text()
    assert example[example.index("version =") :] in guide
    trust.point_to("/root", variables := {trust.DIGEST_VARIABLE: ""})
    assert [name for name in variables if f"`{name}`" not in guide] == []
