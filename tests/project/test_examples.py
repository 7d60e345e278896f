"""The plans in guides/examples pass, with the real programs."""

import tomllib

import pytest

from tests.support.needs import TOP

pytestmark = [pytest.mark.slow, pytest.mark.confined]

EXAMPLES = TOP / "guides" / "examples"
NEEDS = {
    "attesting": None,
    "everything": "mcp-servers",
    "fastmcp": "python-servers",
    "filesystem": "mcp-servers",
    "git": "python-servers",
    "github": "github-server",
    "memory": "mcp-servers",
    "redis": "daemons",
}


def test_every_example_without_an_agent_is_run_here():
    plans = {path.stem: tomllib.loads(path.read_text()) for path in EXAMPLES.glob("*.toml")}
    assert {name for name, plan in plans.items() if "providers" not in plan} == set(NEEDS)


@pytest.mark.parametrize("name", NEEDS)
def test_an_example_passes(anyone, install, name):
    if NEEDS[name]:
        install(anyone, NEEDS[name])
    outcome = anyone.run("run", EXAMPLES / f"{name}.toml")
    assert outcome.status == 0, outcome
    assert outcome.receipt["level"] == "confined" and "warnings" not in outcome.receipt
    assert outcome.diagnostics["diagnosticPathsIsolated"] is True
    used = [(a["kind"], a["used"]) for a in outcome.receipt["allowances"]]
    assert used == ([("listen", True)] if name == "everything" else [])
    assert not [*anyone.home.iterdir(), *anyone.tmp.iterdir(), *anyone.project.iterdir()]


def test_the_attesting_example_needs_no_kernel_and_notices_its_default(world):
    assert world.run("run", EXAMPLES / "attesting.toml", "--level", "attested").status == 0
    text = (EXAMPLES / "attesting.toml").read_text().replace("{plan_dir}", str(EXAMPLES))
    careless = world.write("plan.toml", text.replace("GUESTBOOK_DB =", "# "))
    assert world.run("run", careless).error == ("SINK_DEFAULT_ROOT", "attestation")
