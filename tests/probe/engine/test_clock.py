"""The wall clock jumps by a year in the middle of a run, for runner and warden alike."""

import subprocess
from datetime import datetime, timedelta
from pathlib import Path

import pytest

from tests.probe.engine import paused
from tests.support.needs import program
from tests.support.world import eventually

pytestmark = pytest.mark.confined

YEAR = timedelta(days=365)


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    built = tmp_path_factory.mktemp("clock") / "clock.so"
    source = Path(__file__).with_name("clock.c")
    subprocess.run([program("cc"), "-shared", "-fPIC", "-o", built, source], check=True)
    return built


@pytest.fixture(params=[YEAR, -YEAR], ids=["forward", "back"])
def jumped(request, world, library):
    """A waiting run whose clock has just jumped. Its receipt must show that it did."""
    shift = world.outside / "shift"
    runner = paused.start(
        world, "--timeout=600", env={"LD_PRELOAD": str(library), "CLOCK_SHIFT": str(shift)}
    )
    shift.symlink_to(f"{request.param.total_seconds():.0f}")
    yield runner
    began, ended = (datetime.fromisoformat(world.receipt()[k]) for k in ("startedAt", "endedAt"))
    assert ended - began >= YEAR if request.param == YEAR else ended == began


def test_no_deadline_fires_and_the_durations_stay_true(world, jumped):
    outcome = paused.resume(world, jumped)
    assert outcome.status == 0, outcome
    phases = [phase["durationMs"] for phase in outcome.receipt["phases"]]
    assert 0 < max(phases) <= outcome.receipt["durationMs"] < 600_000


def test_the_warden_still_closes_a_sound_receipt(world, jumped):
    jumped.kill()
    eventually(lambda: world.receipt()["endedAt"])
    assert world.finish(jumped).error == ("PROBE_INTERRUPTED", "journey")
    assert not world.roots()
