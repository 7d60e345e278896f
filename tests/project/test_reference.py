import sys

import msgspec
import pytest

from receipts.codes import WARNINGS, Code
from scripts import reference
from tests.support.needs import TOP

SCRIPT = [sys.executable, TOP / "scripts/reference.py"]


def test_the_reference_matches_the_code(world):
    outcome = world.finish(world.spawn([*SCRIPT, "--check"]))
    assert outcome.status == 0, outcome


def test_the_reference_covers_commands_keys_and_codes_and_drift_is_noticed(world):
    page = world.out / "reference.md"
    assert world.finish(world.spawn([*SCRIPT, page])).status == 0
    text = page.read_text()
    for entry in (
        "receipts verify`",
        "`--key PUB`",
        "`[children.NAME]`",
        "`sinks`",
        "`SECRET_LEAK`",
    ):
        assert entry in text
    page.write_text(text.replace("`sinks`", "`drains`"))
    outcome = world.finish(world.spawn([*SCRIPT, "--check", page]))
    assert outcome.status == 1
    assert "run scripts/reference" in outcome.stdout


def test_a_table_without_a_docstring_of_its_own_is_an_error():
    class Documented(msgspec.Struct):
        """Says nothing of its subclasses."""

    class Bare(Documented):
        pass

    with pytest.raises(SystemExit, match=r"`\[bare\]` has no docstring"):
        list(reference.nested(msgspec.inspect.type_info(Bare), "bare", "[{}]"))


def test_warnings_are_listed_apart_from_findings():
    findings, warnings = "\n".join(reference.codes()).split("### Warnings")
    assert {code for code in Code if f"| `{code}` |" in warnings} == WARNINGS
    assert {code for code in Code if f"| `{code}` |" in findings} == set(Code) - WARNINGS
