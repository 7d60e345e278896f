"""A full disk and an unwritable store never give a success, a traceback or a leftover."""

import pytest

from tests.probe.engine import paused
from tests.support.world import eventually

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

PAGE = 4096


def assert_tidy(world, outcome):
    assert "Traceback" not in outcome.stderr and "UNEXPECTED_FAILURE" not in outcome.stderr
    assert not world.roots() and not list(world.path.rglob("*.partial"))


@pytest.mark.parametrize("pages", range(5))
def test_a_store_with_little_room_refuses_or_fails_until_all_fits(world, disk, pages):
    disk(world.store).fill(spare=pages * PAGE)
    outcome = world.run("run", "--", "echo", "ran")
    assert_tidy(world, outcome)
    if outcome.status == 2:
        assert "No space left" in outcome.stderr and outcome.stdout == ""
        assert str(world.store) in outcome.stderr
        assert outcome.receipt is None, "a refused run changed its --receipt file"
    if outcome.status == 1:
        assert outcome.codes == {"CLEANUP_FAILED"} and "No space left" in outcome.stderr
    assert len(paused.successes(world)) == (2 if outcome.status == 0 else 0)
    assert outcome.status in {0: (2,), 4: (0,)}.get(pages, (0, 1, 2))


@pytest.mark.parametrize("place", ["store", "out"])
def test_a_disk_that_fills_during_the_run_fails_it_and_gc_finishes_later(world, disk, place):
    small = disk(getattr(world, place))
    runner = paused.start(world)
    small.fill()
    outcome = paused.resume(world, runner)
    assert_tidy(world, outcome)
    assert outcome.status == 1 and "CLEANUP_FAILED" in outcome.stderr, outcome
    assert "No space left" in outcome.stderr and not paused.successes(world)
    small.free()
    collected = world.cli("gc")
    assert collected.status == 0 and collected.error == ("CLEANUP_FAILED", "erasure"), collected
    (stored,) = world.store.glob("*.json")
    assert stored.read_bytes() == world.receipt_file.read_bytes()


def test_a_runner_killed_on_a_full_store_is_still_cleaned_up(world, disk):
    small = disk(world.store)
    runner = paused.start(world)
    small.fill()
    runner.kill()
    eventually(lambda: world.receipt()["endedAt"])
    assert not world.roots() and world.receipt()["error"]["code"] == "PROBE_INTERRUPTED"
    assert "No space left" in eventually(lambda: "No space" in (s := world.cli("gc").stdout) and s)
    small.free()
    assert world.cli("gc").status == 0
    assert [f.read_bytes() for f in world.store.glob("*.json")] == [world.receipt_file.read_bytes()]


@pytest.mark.parametrize("inodes", [1, 2, 6, 13])
def test_no_room_for_the_root_blocks_the_run(world, disk, inodes):
    disk(world.tmp, f"nr_inodes={inodes}")
    outcome = world.run("run", "--", "echo", "ran")
    assert_tidy(world, outcome)
    assert (outcome.status, outcome.stdout) == (3, ""), outcome
    assert outcome.error == ("EVIDENCE_UNAVAILABLE", "isolation-setup")
    assert "No space left" in outcome.stderr


def test_a_child_that_fills_the_roots_disk_fails_and_is_erased(world, disk):
    disk(world.tmp)
    outcome = world.run("run", "--", "sh", "-c", "cat /dev/zero >~/big")
    assert_tidy(world, outcome)
    assert outcome.codes == {"STEP_FAILED"} and not any(world.tmp.iterdir())


@pytest.mark.parametrize("folder", ["", ".runs"])
def test_an_unwritable_store_is_refused_before_anything_starts(unprivileged, folder):
    (unprivileged.store / ".runs").mkdir()
    (unprivileged.store / folder).chmod(0o500)
    outcome = unprivileged.run("run", "--", "echo", "ran")
    assert_tidy(unprivileged, outcome)
    assert (outcome.status, outcome.stdout, outcome.receipt) == (2, "", None), outcome
    assert str(unprivileged.store) in outcome.stderr and "Permission denied" in outcome.stderr
    assert not list(unprivileged.store.glob(".runs/*"))


def test_a_store_that_turns_unwritable_fails_the_run(unprivileged):
    runner = paused.start(unprivileged)
    unprivileged.store.chmod(0o500)
    outcome = paused.resume(unprivileged, runner)
    assert_tidy(unprivileged, outcome)
    assert (outcome.status, outcome.error) == (1, ("CLEANUP_FAILED", "erasure"))
    assert not paused.successes(unprivileged)


def test_a_store_that_vanishes_does_not_keep_the_warden_from_cleaning_up(world):
    runner = paused.start(world)
    world.store.rename(world.path / "moved")
    runner.kill()
    eventually(lambda: world.receipt()["endedAt"])
    assert not world.roots() and world.receipt()["error"]["code"] == "PROBE_INTERRUPTED"
