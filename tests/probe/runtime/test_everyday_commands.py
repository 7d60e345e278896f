"""Everyday commands pass in a fresh checkout, which stays untouched."""

import os

import pytest

from tests.support.needs import program
from tests.support.plans import step

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

SUITE = {
    "sums.py": "def add(a, b):\n    return a + b\n",
    "test_sums.py": "from sums import add\n\ndef test_add(tmp_path):\n"
    "    (tmp_path / 'sum').write_text(str(add(1, 2)))\n",
}
PACKAGE = {
    "package.json": '{"name": "sums", "version": "1.0.0", "scripts": {"test": "node --test"}}',
    "sums.test.js": "require('node:test')('adds', () => require('node:assert').equal(1 + 2, 3));",
}
STRICT = "[pytest]\naddopts = -p no:cacheprovider --strict-config\nfilterwarnings = error\n"


def untouched(checkout, *words):
    before = checkout.state()
    outcome = checkout.world.run("run", *words)
    assert checkout.state() == before
    return outcome


@pytest.mark.slow
@pytest.mark.parametrize("settings", [{}, {"pytest.ini": STRICT}], ids=["plain", "no-cache"])
def test_pytest_passes(checkout, settings):
    checkout.commit(SUITE | settings)
    outcome = untouched(checkout, "--", "pytest", "-q")
    assert outcome.status == 0, outcome
    assert "1 passed in" in outcome.stdout


@pytest.mark.slow
def test_a_projects_own_pytest_cache_is_a_finding_with_a_fix_that_works(checkout):
    checkout.commit(SUITE | {"pytest.ini": "[pytest]\ncache_dir = .own-cache\n"})
    outcome = untouched(checkout, "--", "pytest", "-q")
    assert outcome.codes == {"OUTSIDE_WRITE"}, outcome
    setting = outcome.report.partition("add --env '")[2].partition("'")[0]
    assert untouched(checkout, "--env", setting, "--", "pytest", "-q").status == 0


@pytest.mark.slow
def test_npm_test_passes(checkout):
    checkout.commit(PACKAGE)
    checkout.world.env["PATH"] += os.pathsep + os.path.dirname(program("node"))
    outcome = untouched(checkout, "--", program("npm"), "test")
    assert outcome.status == 0, outcome
    assert "pass 1" in outcome.stdout


@pytest.mark.parametrize(("verb", "said"), [("status", "modified:"), ("diff", "+edited")])
def test_git_may_look(checkout, verb, said):
    checkout.commit(SUITE)
    checkout.world.write("sums.py", "edited\n")
    outcome = untouched(checkout, "--", "git", verb)
    assert outcome.status == 0, outcome
    assert said in outcome.stdout


@pytest.mark.parametrize("script", ["echo x > out.txt", "git add ."])
def test_any_other_write_is_a_finding(checkout, script):
    checkout.commit(SUITE)
    outcome = untouched(checkout, "--", "sh", "-c", script)
    assert outcome.error == ("OUTSIDE_WRITE", "journey"), outcome
    assert outcome.receipt["findings"][0]["place"] == "project"


def test_git_does_not_climb_from_the_root_into_a_checkout_around_it(checkout):
    world = checkout.world
    checkout.commit(SUITE)
    world.env["TMPDIR"] = str(world.project)
    before = (world.project / ".git/config").read_bytes()
    plan = step(command=["git", "config", "user.name", "Other"], expect_exit=128)
    plan += step(command=["pwd"], expect=f"{world.project}/gp-")
    outcome = world.run_plan(plan, "--level", "confined")
    assert outcome.status == 0, outcome
    assert (world.project / ".git/config").read_bytes() == before
