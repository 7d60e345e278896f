"""A real library's suite, common plugins, and an old pytest."""

import shutil
import sqlite3
import sys
from contextlib import closing

import orjson
import pytest

from tests.probe.suite import rig
from tests.probe.suite.rig import CLEAN, GUILTY
from tests.support.needs import tool

pytestmark = [pytest.mark.slow, pytest.mark.confined]

MODULE = (sys.executable, "-m", "pytest")
ONCE = """
import os
def test_once(): os.makedirs(os.path.expanduser("~/once"), exist_ok=True)
"""


@rig.both_modes
def test_cookiecutter_writes_its_users_configuration_in_two_tests(unprivileged, mode):
    world, suites = unprivileged, tool("suites")
    shutil.copytree(suites / "cookiecutter", world.project, dirs_exist_ok=True)
    (own := world.home / ".cookiecutterrc").write_text("# the user's own")
    words = ["tests/test_get_user_config.py", "tests/test_get_config.py", "--junitxml=junit.xml"]
    words += ["--cov-report=xml", f"--cov-report=html:{world.out}/html"]
    env = {"PYTHONPATH": str(suites / "site")}
    outcome = rig.run(world, *words, mode=mode, program=MODULE, env=env)
    guilty = ["test_get_user_config_valid", "test_get_user_config_invalid"]
    expected = dict.fromkeys(guilty, "FORBIDDEN_CHANGE: .* on ~/.cookiecutterrc")
    rig.assert_fails_exactly(world.project / "junit.xml", expected, outcome)
    assert own.read_text() == "# the user's own"
    assert (world.out / "html/index.html").exists()
    assert "/gp-" not in (world.project / "coverage.xml").read_text()
    with closing(sqlite3.connect(world.project / ".coverage")) as data:
        measured = {path for (path,) in data.execute("SELECT path FROM file")}
    assert str(world.project / "cookiecutter/config.py") in measured


def test_coverage_data_outside_the_project_is_added_to(world):
    world.write("test_it.py", "def test_a():\n    pass\ndef test_b():\n    pass\n")
    env = {"PYTHONPATH": str(tool("suites") / "site"), "COVERAGE_FILE": str(world.out / "data")}
    assert " 75%" in rig.run(world, "--cov=.", "-k", "test_a", env=env).stdout
    outcome = rig.run(world, "--cov=.", "--cov-append", "-k", "test_b", env=env)
    assert outcome.status == 0 and " 75%" not in outcome.stdout, outcome


@pytest.mark.parametrize("place", ["project", "out"])
def test_the_reports_of_common_plugins_come_out_whole_and_name_the_finding(world, place):
    world.write("test_it.py", GUILTY + CLEAN)
    folder = getattr(world, place)
    words = [f"--{name}={folder}/{name}" for name in ("html", "report-log", "alluredir", "debug")]
    outcome = rig.run(world, *words, env={"PYTHONPATH": str(tool("suites") / "reports")})
    assert outcome.status == 1 and "1 failed, 1 passed" in outcome.stdout, outcome
    results = [orjson.loads(file.read_bytes()) for file in folder.glob("alluredir/*-result.json")]
    statuses = {result["name"]: result["status"] for result in results}
    assert statuses == {"test_guilty": "failed", "test_clean": "passed"}
    page, log = ((folder / name).read_text() for name in ("html", "report-log"))
    assert "FORBIDDEN_CHANGE" in page and "FORBIDDEN_CHANGE" in log
    assert "<style" in page and "assets/" not in page
    assert "pytest_runtest_call" in (folder / "debug").read_text()


def test_a_second_try_does_not_clear_a_test(world):
    world.write("test_it.py", ONCE)
    outcome = rig.run(world, "--reruns=1", env={"PYTHONPATH": str(tool("suites") / "reruns")})
    assert "1 failed, 1 rerun" in outcome.stdout and "on ~/once" in outcome.stdout, outcome


def test_pytest_7(world):
    world.write("test_it.py", GUILTY + CLEAN)
    env = {"PYTHONPATH": str(tool("suites") / "pytest7"), "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    program = (*MODULE, "-p", "pytest_genesis_probe")
    outcome = rig.run(world, "--junitxml=junit.xml", "--log-file=log", program=program, env=env)
    assert "pytest-7.0.1" in outcome.stdout and (world.project / "log").exists(), outcome
    rig.assert_fails_exactly(world.project / "junit.xml", {"test_guilty": "on ~/rc"}, outcome)
