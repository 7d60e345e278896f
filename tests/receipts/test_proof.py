"""The rules that verification applies to a receipt's live record."""

import pytest
from msgspec.structs import replace

from probe.genesis.oracle import Truth
from receipts.proof import TOOLS, Live, OutsideCalls, Review, live_inconsistencies

TRUTH = Truth(["Root"])
TIMES = [f"2026-01-01T00:00:0{second}.000Z" for second in range(4)]
CALLS = [OutsideCalls(tool, 1) for tool in TOOLS]
PROVEN = Live(*TIMES, "0" * 64, None, CALLS, Review(True, True, True, True))


def test_every_honest_record_is_consistent():
    assert live_inconsistencies(PROVEN, TRUTH.revealed(), success=True) == []
    for live, oracle in [
        (Live(), None),
        (Live(TIMES[0]), TRUTH.sealed()),
        (Live(*TIMES[:2], deliverable_sha256="0" * 64), TRUTH.sealed()),
        (replace(PROVEN, cleanup_at=None), TRUTH.revealed()),
        (replace(PROVEN, review=Review(False, True, True, True)), TRUTH.revealed()),
    ]:
        assert live_inconsistencies(live, oracle, success=False) == []
        assert live_inconsistencies(live, oracle, success=True)


@pytest.mark.parametrize(
    ("change", "oracle", "problem"),
    [
        ({"frozen_at": None, "deliverable_sha256": None}, TRUTH.revealed(), "step before it"),
        ({"frozen_at": TIMES[3]}, TRUTH.revealed(), "order of time"),
        ({"deliverable_sha256": None}, TRUTH.revealed(), "deliverable's digest"),
        ({"review": None}, TRUTH.revealed(), "and the review"),
        ({"outside_calls": [*CALLS[:2], OutsideCalls(TOOLS[2], 0)]}, TRUTH.revealed(), "Calls"),
        ({}, TRUTH.sealed(), "oracle.revealed"),
        ({}, None, "commitment"),
    ],
)
def test_each_contradiction_is_named(change, oracle, problem):
    first, *_ = live_inconsistencies(replace(PROVEN, **change), oracle, success=False)
    assert problem in first
