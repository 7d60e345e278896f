"""The warden says why it cannot confine a run, and keeps the gate shut after a finding."""

from unittest.mock import Mock

import pytest

from probe.observe.paths import PathRules
from probe.rules.verdict import Verdict
from probe.warden.messages import Open, Prepare
from probe.warden.server import Warden
from receipts.codes import Code


def warden_of(root):
    return Warden(Mock(), Mock(), str(root))


def test_a_root_that_cannot_be_made(world):
    assert "could not be made" in str(warden_of(world.tmp)._answer(Prepare(None), []))


@pytest.mark.confined
def test_rules_that_landlock_refuses(world):
    rules = PathRules(f"{world.tmp}/root", writable=((f"{world.outside}/gone", 0),))
    assert "Landlock refused" in str(warden_of(rules.root)._answer(Prepare(rules), []))


@pytest.mark.parametrize(
    ("code", "opens"), [(Code.OUTSIDE_ATTEMPT, True), (Code.OUTSIDE_WRITE, False)]
)
def test_a_finding_keeps_the_gate_shut_and_a_warning_does_not(world, code, opens):
    warden = warden_of(world.tmp)
    warden._jobs.sightings.record(0, Verdict(code=code))
    assert warden._answer(Open([]), []) is opens
