"""A stream that nobody reads changes no verdict, and no other file receives its text."""

import os

import pytest

from tests.faults import paused
from tests.support.world import COMMAND

pytestmark = pytest.mark.confined


@pytest.mark.parametrize("leaks", [False, True])
def test_a_reader_that_goes_away_during_the_run(world, leaks):
    reading, writing = os.pipe()
    then = [f"touch:{world.outside}/leak"] * leaks
    runner = paused.start(world, "--events", then=then, stdout=writing, stderr=writing)
    os.close(reading)
    os.close(writing)
    outcome = paused.resume(world, runner)
    assert (outcome.status, outcome.codes) == ((1, {"OUTSIDE_WRITE"}) if leaks else (0, set()))
    assert not world.roots()


@pytest.mark.parametrize("redirection", [">&-", "<&- >&- 2>&-", ">/dev/full 2>&1"])
def test_a_stream_that_is_closed_or_full_from_the_start(world, redirection):
    words = [COMMAND, "run", "--events", "--receipt", world.receipt_file, "--", "true"]
    outcome = world.finish(world.spawn(["sh", "-c", f'exec "$@" {redirection}', "sh", *words]))
    assert (outcome.status, outcome.receipt["status"]) == (0, "success"), outcome
    assert "Traceback" not in outcome.stderr and not world.roots()


def test_a_command_that_floods_a_closed_pipe_ends_as_it_would_alone(world):
    reading, writing = os.pipe()
    os.close(reading)
    runner = world.start("run", "--", "yes", stdout=writing)
    os.close(writing)
    outcome = world.finish(runner)
    assert (outcome.status, outcome.codes) == (1, {"STEP_FAILED"})
    assert "Traceback" not in outcome.stderr and not world.roots()


@pytest.mark.parametrize("words", [["gc"], ["conformance", "extra-role"]])
def test_the_other_commands_end_quietly_on_a_closed_pipe(world, words):
    reading, writing = os.pipe()
    os.close(reading)
    outcome = world.cli(*words, stdout=writing)
    os.close(writing)
    assert (outcome.status, outcome.stderr) == (141, "")
