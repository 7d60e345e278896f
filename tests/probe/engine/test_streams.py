"""A stream that nobody reads changes no verdict, and no other file receives its text."""

import os

import pytest

from tests.probe.engine import paused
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


@pytest.mark.parametrize("last", ["$TOKEN", "clean"])
@pytest.mark.parametrize("redirection", ["| true", "2>&1 | head -1", ">&-", ">/dev/full"])
def test_output_is_scanned_to_its_end_whoever_reads_it(world, redirection, last):
    script = f"for word in starting listening {last}; do echo $word; sleep .2; done"
    words = [COMMAND, "run", "--secret", "TOKEN", "--receipt", world.receipt_file, "--"]
    line = ["sh", "-c", f'"$@" {redirection}', "sh", *words, "sh", "-c", script]
    outcome = world.finish(world.spawn(line, {"TOKEN": "made-up-1234"}))
    leaked = {"SECRET_LEAK"} if last == "$TOKEN" else set()
    assert outcome.codes == leaked | ({"STEP_FAILED"} if "full" in redirection else set())


@pytest.mark.parametrize(
    ("script", "code"),
    [("yes; true", "EVIDENCE_UNAVAILABLE"), ("while echo; do sleep .2; done", "STEP_FAILED")],
)
def test_endless_output_that_nobody_reads_is_cut_and_never_a_success(world, script, code):
    reading, writing = os.pipe()
    os.close(reading)
    outcome = world.run("run", "--", "sh", "-c", script, stdout=writing)
    os.close(writing)
    assert outcome.codes == {code}
    assert "the rest was not scanned" in outcome.stderr
