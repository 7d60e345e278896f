"""guides/plans.md says what the product does."""

import re
import sys

import pytest

from probe.runtime import environment
from tests.support.needs import TOP

GUIDE = (TOP / "guides" / "plans.md").read_text()


def blocks(language):
    return re.findall(rf"(?ms)^```{language}\n(.*?)^```", GUIDE)


def test_its_toml_makes_one_valid_plan(world):
    world.write("testdata/notes/a.md", "")
    outcome = world.cli("check", world.write("plan.toml", "\n".join(blocks("toml"))))
    assert "2 children, 4 steps, 1 allowance" in outcome.stdout, outcome


def test_it_names_every_variable_that_a_child_gets():
    names = {*environment.build("/root", "/root/work", {}), *environment.INHERITED} - {"PWD"}
    families = {re.sub(r"^(XDG|LC)_.*", r"\1_*", name) for name in names}
    assert not [name for name in families if f"`{name}`" not in GUIDE]


@pytest.mark.slow
@pytest.mark.confined
def test_its_python_runs(world):
    _, api, fixture = blocks("python")
    world.write("coverage/keep", "")
    world.write("test_nothing.py", "def test_nothing():\n    pass\n")
    assert world.cli("init", "--", "true").status == 0
    script = world.finish(world.spawn([sys.executable, "-c", f"{api}print(receipt.status)"]))
    assert script.stdout == "success\n", script
    suite = world.finish(world.spawn(["pytest", "-q", world.write("test_guide.py", fixture)]))
    assert "2 passed" in suite.stdout, suite
