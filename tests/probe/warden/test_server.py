"""The warden says why it cannot confine a run, guards the gate, and erases only its own root."""

import os
from contextlib import closing
from unittest.mock import Mock

import pytest

from probe.kernel import support
from probe.kernel.offer import terms_of
from probe.root import layout
from probe.rules.paths import PathRules
from probe.rules.verdict import Totals, Verdict
from probe.warden import reclaim
from probe.warden.lease import Lease
from probe.warden.messages import Confine, Erase, Open, Prepare, Stop, Sync, Track
from probe.warden.server import Warden
from receipts.codes import Code


def warden_of(root):
    return Warden(Mock(), Mock(), str(root))


def test_a_root_that_cannot_be_made(world):
    assert "could not be made" in str(warden_of(world.tmp)._answer(Prepare(), []))


def test_only_the_root_that_it_made_and_noted_is_erased(world):
    run = "a" * 32
    root = world.tmp / layout.root_name(run)
    with closing(Lease.take(run, [world.store / f"1-{run}.json"], str(root))) as lease:
        warden = Warden(Mock(), lease, str(root))
        assert warden._answer(Prepare(), []) is None
        assert not reclaim.is_foreign(lease.holdings())
        root.rename(world.outside / "moved")
        root.mkdir()
        assert warden._answer(Erase(), []) is False and root.exists()


@pytest.mark.confined
def test_rules_that_landlock_refuses(world):
    rules = PathRules(f"{world.tmp}/root", writable=((f"{world.outside}/gone", 0),))
    request = Confine(rules, terms_of(support.offer()), [])
    assert "Landlock refused" in str(warden_of(rules.root)._answer(request, []))


@pytest.mark.parametrize(
    ("code", "opens"), [(Code.OUTSIDE_ATTEMPT, True), (Code.OUTSIDE_WRITE, False)]
)
def test_a_finding_keeps_the_gate_shut_and_a_warning_does_not(world, code, opens):
    warden = warden_of(world.tmp)
    warden._jobs.sightings.record(0, Verdict(code=code))
    assert warden._answer(Open([]), []) is opens


@pytest.mark.parametrize("message", [Sync(), Stop([], [])])
def test_it_tells_the_repeats_when_asked_and_at_the_end(world, monkeypatch, message):
    monkeypatch.setattr("probe.warden.stopping._end_all", lambda *_: True)
    warden = Warden(channel := Mock(), Mock(), str(world.tmp))
    for _ in range(3):
        warden._jobs.sightings.record(0, Verdict(code=Code.OUTSIDE_WRITE))
    warden._answer(message, [])
    assert sum(call.args[0].times for call in channel.send.call_args_list) == 3


@pytest.mark.confined
def test_a_secret_that_it_is_told_to_track_is_looked_for_from_then_on(rig):
    rig.confine("made-up-token-4f9a1c77e2")
    warden, later = warden_of(rig.root), "made-up-later-8b3d5e60a1"
    warden._jobs = rig.jobs
    warden._answer(Track("later", later), [])
    codes = rig.run(lambda: os.write(os.open(".", os.O_TMPFILE | os.O_RDWR), later.encode()))
    assert codes == ["SECRET_IN_TRANSIENT_FILE"]


@pytest.mark.parametrize("ended", [True, False])
def test_stopping_tells_the_observers_totals_once_every_process_has_ended(
    world, monkeypatch, ended
):
    monkeypatch.setattr("probe.warden.stopping._end_all", lambda *_: ended)
    warden, totals = Warden(channel := Mock(), Mock(), str(world.tmp)), Totals(cancelled_calls=2)
    warden._jobs.sandbox = Mock(listening=(), decide=lambda _: None, conclude=lambda _: totals)
    warden._answer(Stop([], []), [])
    assert [call.args[0] for call in channel.send.call_args_list] == [totals] * ended
