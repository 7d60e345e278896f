"""Where `pytest --genesis-probe` starts, and how it refuses to."""

import re
import sys

import pytest

from tests.probe.cli.test_doctor import WATCHED
from tests.probe.suite import rig
from tests.probe.suite.rig import CLEAN, GUILTY, PYTEST
from tests.support.needs import TOP

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

#: A project that would show it if any of its code ran.
TELLING = "open(__file__ + '.ran', 'w')"
MARKED = """
import pytest
@pytest.mark.genesis_probe_allow(change="~", reason="why")
def test_marked(): pass
"""


def assert_refused(world, outcome, status, said):
    assert outcome.status == status and said in outcome.stderr, outcome
    assert "Traceback" not in outcome.stderr and not list(world.path.rglob("*.ran"))


def test_without_the_flag_the_marker_is_known_and_no_run_starts(world):
    world.write("test_it.py", MARKED)
    outcome = world.finish(world.spawn([PYTEST, "--strict-markers"]))
    assert outcome.status == 0 and not list(world.store.iterdir()), outcome


def test_a_project_may_have_packages_with_our_names(world):
    for name in ("probe", "children", "receipts"):
        world.write(f"{name}/__init__.py", "OWN = True")
    own = "import children, probe, receipts\nassert probe.OWN and children.OWN and receipts.OWN\n"
    world.write("test_it.py", own + GUILTY + CLEAN)
    env = {"PYTHONPATH": str(world.project)}
    outcome = rig.run(world, program=(sys.executable, "-m", "pytest"), env=env)
    assert "1 failed, 1 passed" in outcome.stdout and "on ~/rc" in outcome.stdout, outcome


@pytest.mark.parametrize(
    ("flags", "env", "said"),
    [
        ("--no-such-flag", {}, "--no-such-flag"),
        ("'unclosed", {}, "--genesis-probe-flags: No closing quotation"),
        ("-- true", {}, "cannot hold `--`"),
        ("", {"GENESIS_PROBE_SUITE": "/tmp/no-such-socket"}, "unset it"),
    ],
)
def test_bad_input_is_a_usage_error(world, flags, env, said):
    world.write("conftest.py", TELLING)
    assert_refused(world, rig.run(world, flags=flags, env=env), 4, said)


def test_a_limit_that_leaves_no_room_for_spans_is_refused(world):
    world.write("conftest.py", TELLING)
    limited = ("sh", "-c", 'ulimit -m 4000000; exec "$@"', "sh", PYTEST)
    assert_refused(world, rig.run(world, program=limited), 4, "ulimit -Hm")


def test_the_home_folder_is_refused(world):
    (world.home / "conftest.py").write_text(TELLING)
    assert_refused(world, rig.run(world, cwd=world.home), 4, "your home folder")


def test_nothing_runs_where_it_cannot_be_confined(world):
    world.write("conftest.py", TELLING)
    outcome = rig.run(world, program=(sys.executable, "-c", WATCHED, PYTEST))
    assert_refused(world, outcome, 3, "Level confined is not available")


def test_the_guide_shows_a_real_failure(world):
    guide = (TOP / "guides/pytest.md").read_text()
    world.write("test_it.py", guide.split("```python\n")[1].split("```")[0])
    command, *shown = guide.split("```console\n$ ")[1].split("```")[0].splitlines()
    outcome = world.finish(world.spawn(command.split()))
    printed = re.sub(r"(?m)^(\w+:) \S+ called", r"\1 python3.11 called", outcome.stdout)
    assert set(shown) - set(printed.splitlines()) == {"..."}, outcome
