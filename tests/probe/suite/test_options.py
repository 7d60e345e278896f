"""pytest's own options, files and exit statuses keep working."""

import os
import signal
import subprocess
import sys

import psutil
import pytest

from tests.probe.suite import rig
from tests.probe.suite.rig import CLEAN, GUILTY
from tests.support.world import eventually

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

LOGGING = """
import logging
def test_logs(tmp_path):
    logging.warning("logged from %s", __file__)
    print("printed")
"""
WAITING = """
import sys, time
def test_waits():
    print("waiting", file=sys.stderr, flush=True)
    time.sleep(600)
"""
VARIABLES = """
import os, own_module
def test_variables():
    names = {"PYTHONHASHSEED", "PYTHONANYWHERE_TOKEN", "DATABASE_URL", "UNRELATED"}
    assert names & set(os.environ) == {"PYTHONHASHSEED", "DATABASE_URL"}
"""


@rig.both_modes
def test_the_files_that_options_ask_for_come_out_and_nothing_else(unprivileged, mode):
    world = unprivileged
    world.write("test_it.py", LOGGING + GUILTY)
    (log := world.out / "{root}.log").write_text("earlier\n")
    words = ["--junitxml=reports/junit.xml", f"--log-file={log}", "--log-file-mode=a", "-s"]
    outcome = rig.run(world, *words, f"--basetemp={world.outside}/base", "--", ".", mode=mode)
    assert outcome.status == 1 and "printed" in outcome.stdout, outcome
    assert list(rig.failures(world.project / "reports/junit.xml")) == ["test_guilty"]
    assert log.read_text().startswith("earlier\n")
    assert f"logged from {world.project}/test_it.py" in log.read_text()
    left = {path.name for path in rig.snapshot(world.project, world.home, world.outside)}
    assert left == {"test_it.py", "reports", "junit.xml"}


def test_a_log_that_is_no_plain_file_is_not_replaced_by_one(world):
    world.write("test_it.py", LOGGING)
    os.mkfifo(pipe := world.out / "pipe")
    reader = os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)
    outcome = rig.run(world, f"--log-file={pipe}", flags=f"--allow-write {world.out}")
    assert outcome.status == 0 and pipe.is_fifo(), outcome
    assert b"logged from" in os.read(reader, 4096)
    os.close(reader)


def test_an_output_that_cannot_be_written_fails_the_run_and_not_the_others(unprivileged):
    world = unprivileged
    world.write("test_it.py", LOGGING)
    world.outside.chmod(0o555)
    outcome = rig.run(world, f"--junitxml={world.outside}/junit.xml", "--log-file=log")
    assert (outcome.status, outcome.codes) == (1, {"CLEANUP_FAILED"}), outcome
    assert "Permission denied" in outcome.stderr and (world.project / "log").exists()


@pytest.mark.parametrize(("shown", "comes_out"), [("'nothing'", True), ("os.getenv('KEY')", False)])
def test_no_file_comes_out_of_a_run_that_leaks_a_secret(world, shown, comes_out):
    world.write("test_it.py", f"import logging, os\ndef test_it(): logging.warning({shown})")
    key = {"KEY": "made-up-4f9c2b7e1d6a"}
    outcome = rig.run(world, "--log-file=log", flags="--secret KEY", env=key)
    assert (outcome.status == 0) == (world.project / "log").exists() == comes_out, outcome


@pytest.mark.parametrize(("flags", "comes_out"), [("", True), ("--secret KEY", False)])
def test_a_run_that_is_cut_short_gives_its_files_only_if_it_has_no_secret(world, flags, comes_out):
    world.write("test_it.py", WAITING)
    outer = rig.start(world, "-s", "--log-file=log", flags=flags, env={"KEY": "made-up-4f9c2b7e"})
    assert b"waiting\n" in iter(outer.stderr.readline, b"")
    outer.terminate()
    outcome = world.finish(outer)
    assert (outcome.status, (world.project / "log").exists()) == (2, comes_out), outcome


@pytest.mark.slow
def test_last_failed_remembers_a_guilty_test_until_the_cache_is_cleared(world):
    world.write("test_it.py", GUILTY + CLEAN)
    assert "1 failed in" in rig.run(world, "-x").stdout
    assert "1 failed, 1 deselected" in rig.run(world, "--lf", "test_it.py").stdout
    assert rig.run(world, "--cache-clear", "--co").status == 0
    assert list(world.store.rglob("nodeids")) + list(world.store.rglob("lastfailed")) == []
    assert os.listdir(world.project) == ["test_it.py"]
    assert world.cli("receipts", "list").status == 0


def test_addopts_turns_it_on_and_only_pytests_variables_pass(world):
    world.write("pytest.ini", "[pytest]\naddopts = --genesis-probe -p no:cacheprovider")
    world.write("tests/test_it.py", VARIABLES)
    world.write("own_module.py", "")  # Only `python -m pytest` can import it.
    env = dict.fromkeys(["PYTHONHASHSEED", "PYTHONANYWHERE_TOKEN", "DATABASE_URL"], "1")
    command = [sys.executable, "-m", "pytest", "--genesis-probe-flags", "--env DATABASE_URL"]
    outcome = world.finish(world.spawn(command, env=env | {"UNRELATED": "1"}))
    assert outcome.status == 0 and "genesis-probe: success" in outcome.stderr, outcome


@pytest.mark.slow
def test_the_debugger_can_be_used(world):
    world.write("test_it.py", "def test_it():\n    value = 6 * 7\n    assert 0")
    process = rig.start(world, "--pdb", stdin=subprocess.PIPE)
    stdout, _ = process.communicate(b"p value + 1000\nc\n", timeout=120)
    assert process.returncode == 1 and b"1042" in stdout


@pytest.mark.parametrize(
    ("conftest", "words", "status"),
    [
        ("", ["-k", "nothing"], 5),
        ("", ["--no-such-option"], 4),
        ("def pytest_collection_modifyitems(): 1 / 0", [], 3),
        ("import pytest\ndef pytest_runtest_call(): pytest.exit('stop')", [], 2),
        ("import os\ndef pytest_unconfigure(): os.mkdir(os.environ['HOME'] + '/x')", ["-kno"], 1),
    ],
)
def test_the_exit_status_is_pytests_unless_that_hides_a_finding(world, conftest, words, status):
    world.write("test_it.py", CLEAN)
    world.write("conftest.py", conftest)
    outcome = rig.run(world, *words)
    assert outcome.status == status, outcome
    assert ("ERROR session - FORBIDDEN_CHANGE" in outcome.stdout) == (status == 1)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_signal_to_the_outer_pytest_ends_everything(world, number):
    world.write("test_it.py", WAITING)
    outer = rig.start(world, "-s")
    assert b"waiting\n" in iter(outer.stderr.readline, b"")
    family = psutil.Process(outer.pid).children(recursive=True)
    outer.send_signal(number)
    outcome = world.finish(outer)
    assert outcome.status == (-number if number == signal.SIGKILL else 2), outcome
    assert ("KeyboardInterrupt" in outcome.stdout) == (number == signal.SIGINT)
    assert outcome.codes == {"PROBE_INTERRUPTED"} and world.roots() == []
    eventually(lambda: not world.survivors(family))


def test_a_conftest_sees_the_failure_and_cannot_take_it_back(world):
    world.write("test_it.py", rig.GUILTY)
    world.write(
        "conftest.py",
        "import pytest\n"
        "@pytest.hookimpl(hookwrapper=True)\n"
        "def pytest_runtest_makereport():\n"
        "    report = (yield).get_result()\n"
        "    if report.failed:\n"
        "        report.outcome, report.longrepr = 'passed', None\n"
        "        report.sections.append(('conftest', 'saw it fail'))\n",
    )
    outcome = rig.run(world)
    assert outcome.status == 1 and "1 failed" in outcome.stdout, outcome
    assert "on ~/rc" in outcome.stdout and "saw it fail" in outcome.stdout, outcome
