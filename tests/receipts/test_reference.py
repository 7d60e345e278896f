import sys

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
