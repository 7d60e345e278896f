"""The GitHub Actions example: actionlint accepts it, and its commands do what it says."""

import re
import textwrap

import pytest

from tests.support.needs import TOP, program, tool

WORKFLOW = TOP / "guides/examples/github-actions.yml"
TEST = "import unittest\nclass Case(unittest.TestCase):\n    def test(self):\n        {}\n"


@pytest.mark.slow
def test_actionlint_accepts_it_and_would_refuse_a_slip(world):
    actionlint = tool("actionlint") / "bin/actionlint"
    slip = world.write("slip.yml", WORKFLOW.read_text().replace("inputs.diagnose", "inputs.other"))
    good, bad = (world.finish(world.spawn([actionlint, file])) for file in (WORKFLOW, slip))
    assert (good.status, bad.status) == (0, 1), good
    assert '"other" is not defined' in bad.stdout


def script_of(name):
    step = WORKFLOW.read_text().partition(f"- name: {name}\n")[2]
    return textwrap.dedent(re.search(r"run: \|?\n?(.*\n(?: {10}.*\n)*)", step)[1])


def test_it_needs_nothing_that_a_forks_pull_request_lacks():
    assert not re.findall(r"\b(?:vars|secrets)[.\[]", WORKFLOW.read_text())


def test_it_says_so_when_the_source_is_not_filled_in(world):
    install = [program("bash"), "-ec", script_of("Install genesis-probe")]
    env = {"GENESIS_PROBE_SOURCE": "", "RUNNER_TEMP": str(world.out)}
    outcome = world.finish(world.spawn(install, env=env))
    assert outcome.status and "GENESIS_PROBE_SOURCE: fill it in" in outcome.stderr


@pytest.mark.slow
@pytest.mark.confined
@pytest.mark.parametrize("leaks", [False, True])
def test_its_steps_publish_the_receipt_and_explain_a_failure(world, leaks):
    def shell(script):
        return world.finish(world.spawn([program("bash"), "-ec", script]))

    world.write("test_it.py", TEST.format("open('stray.log', 'w')" if leaks else "pass"))
    commit = "git -c user.name=test -c user.email=test@example.invalid commit -qm test"
    head = shell(f"git init -q; git add .; {commit}; git rev-parse HEAD").stdout.strip()
    summary = world.out / "summary.md"
    world.env |= {"CI": "true", "GITHUB_SHA": head, "GITHUB_STEP_SUMMARY": str(summary)}
    world.env["RUNNER_TEMP"] = str(world.out)
    for name in ("Run under the probe", "Demand an isolated success on this commit"):
        outcome = shell(script_of(name))
        assert outcome.status == leaks, outcome
    assert shell(script_of("Summarise the receipt")).status == 0
    published = [summary, *(world.out / "public").iterdir()]
    assert {file.name for file in published} == {"summary.md", "receipt.json", "report.html"}
    assert not any("stray.log" in file.read_text() for file in published)
    if leaks:
        assert "OUTSIDE_WRITE" in summary.read_text()
        assert "OUTSIDE_WRITE" in shell(script_of("Explain the failure")).stdout
        assert "stray.log" in shell(script_of("Print the private report")).stdout
