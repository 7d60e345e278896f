"""The private report opens with the cause and stays short. The rest goes to a second file."""

import stat

import pytest

from probe.report import globs
from tests.support.plans import child, python, step

pytestmark = pytest.mark.confined

NOISY = """
import os, sys
for n in range(400):
    open(f"file{n}", "w").close()
    for folder in sys.argv[1:]:
        try: open(f"{folder}/{n}", "w")
        except OSError as error: print(error, "x" * 9000 * (n == 399))
try: os.mkdir(f"{folder}/__pycache__")
except OSError: exit(1)
"""


def noisy(world, children=1):
    command = python(NOISY, world.outside, world.home, world.project)
    plan = "".join(child(f"c{n}", command, ready={"exit": True}) for n in range(children))
    return world.run_plan(plan)


@pytest.mark.parametrize("children", [1, 9])
def test_a_noisy_failure_fits_two_screens_and_loses_nothing(world, children):
    outcome = noisy(world, children)
    lines = outcome.report.splitlines()
    assert len(lines) <= 60 and max(map(len, lines)) < 500, outcome
    assert lines[2].startswith("OUTSIDE_WRITE") and "fix:" in "".join(lines[:9])
    details = world.out / "report.txt.details"
    assert str(details) in lines[-1] and stat.S_IMODE(details.stat().st_mode) == 0o600
    assert " is work/file399" in details.read_text()
    assert " x `__pycache__`" in outcome.report


def test_a_short_report_removes_the_details_of_an_earlier_one(world):
    noisy(world)
    assert "No findings." in world.run_plan(step(command=["true"])).report
    assert not (world.out / "report.txt.details").exists()


def test_a_file_of_the_users_is_never_replaced_by_the_details(world):
    (world.out / "report.txt.details").write_text("mine")
    assert " is work/file399" in noisy(world).report
    assert (world.out / "report.txt.details").read_text() == "mine"


def test_a_time_out_does_not_read_as_a_wrong_result(world):
    outcome = world.run("run", "--timeout", "1", "--", "sleep", "600")
    assert outcome.receipt["findings"][0]["timedOut"] is True
    assert "Next: Time ran out" in outcome.stderr
    assert "Next step: Time ran out" in world.cli("receipts", "show").stdout


def test_the_summary_does_not_claim_what_an_allowance_took_back(world):
    line = f"echo > {world.outside}/file"
    said = world.run("run", "--allow-write", world.outside, "--", "sh", "-c", line).stderr
    assert "no write outside" not in said and "write; no other write outside the root" in said
    assert "Proven: no write outside the root" in world.run("run", "--", "true").stderr


@pytest.mark.parametrize(
    ("path", "pattern"),
    [
        ("/n/app.1234", "/n/app.*"),
        ("/n/tmpab_cdefg", "/n/tmp*"),
        ("/n/app_abcdefgh", "/n/app_*"),
        ("/n/appab3d_fgh", "/n/app*"),
        ("/n/run-2026-12-26T10:00:00.log", "/n/run-*.log"),
        ("/n/12345/notes.db", "/n/[0-9]*/notes.db"),
        ("/n/x9Kq2mZp0", "/n/x*"),
        ("/n/9Kq2mZp0", "/n/????????"),
        ("/n/MyApp/settings.json", "/n/MyApp/settings.json"),
    ],
)
def test_what_changes_between_runs_becomes_a_wildcard(path, pattern):
    assert globs.lasting(path) == pattern


def test_many_paths_are_covered_by_their_folder_unless_everyone_shares_it():
    paths = [f"/n/{folder}/{name}" for folder in "abcde" for name in "xy"]
    assert globs.covering(paths, {"/"}) == ["/n/*"]
    assert globs.covering(paths, {"/", "/n"}) == [f"/n/{folder}/*" for folder in "abcde"]
