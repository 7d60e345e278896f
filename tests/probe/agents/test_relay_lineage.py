"""Which findings outlast their run, when a relay has finished, and what its receipt then says."""

from copy import deepcopy
from datetime import UTC, datetime

import msgspec
import pytest

from probe.agents.relay import lineage
from receipts import account
from receipts.codes import Code, Phase
from receipts.model import Allowance, Finding, Receipt
from receipts.policy import isolation
from tests.receipts import samples as s

RESUMED = {
    "runId": "1" * 32,
    "receiptSha256": "2" * 64,
    "endedBy": "PROBE_INTERRUPTED",
    "rounds": 1,
    "interrupted": [],
}


def receipt(*codes, gate=True, verified=True, **keys):
    made = msgspec.convert(s.relay(), Receipt)
    made.findings = [
        Finding(code=code, phase=Phase.JOURNEY, child=None, count=2, **keys) for code in codes
    ]
    made.diagnostics.gate_opened, made.agents.relay.bundle_verified = gate, verified
    return made


def kept(before):
    return [fault.code for fault, _ in lineage.inherited(before)]


def test_every_finding_lasts_but_an_interruption():
    gone = set(Code) - set(kept(receipt(*Code)))
    assert gone == {Code.PROBE_INTERRUPTED, Code.SESSION_LIMIT_EXCEEDED, Code.TURN_INTERRUPTED}
    assert kept(receipt(Code.STEP_FAILED, timed_out=True)) == []


def test_a_run_that_could_not_start_is_forgiven_but_not_what_it_took_over():
    codes = [Code.EVIDENCE_UNAVAILABLE, Code.OUTSIDE_WRITE]
    assert kept(receipt(*codes, gate=False)) == codes[1:]
    assert kept(receipt(*codes, gate=False, earlier=True)) == codes


def test_a_warning_lasts_with_its_count_and_step():
    before = receipt(Code.SECRET_SCAN_INCOMPLETE, step="one")
    before.findings, before.warnings = [], before.findings
    ((fault, step),) = lineage.inherited(before)
    assert (fault.times, fault.earlier, step) == (2, True, "one")


@pytest.mark.parametrize(
    ("code", "kind", "used", "warns"),
    [
        (Code.PROBE_INTERRUPTED, "write", True, True),
        (Code.PROBE_INTERRUPTED, "write", False, False),
        (Code.PROBE_INTERRUPTED, "attempt", True, False),
        (Code.TURN_INTERRUPTED, "write", True, False),
    ],
)
def test_real_files_that_a_signal_left_unsearched_are_a_warning(code, kind, used, warns):
    before = receipt(code)
    before.allowances = [Allowance(kind, "why", used)]
    assert kept(before) == [Code.SECRET_SCAN_INCOMPLETE] * warns


@pytest.mark.parametrize(
    ("before", "state", "ending"),
    [
        (receipt(), "done", "every phase was approved"),
        (receipt(Code.STEP_FAILED), "done", "every phase was approved"),
        (receipt(Code.TURN_INTERRUPTED), "done", None),
        (receipt(verified=False), "done", None),
        (receipt(Code.RELAY_EXHAUSTED), "exhausted", "it ran out of rounds"),
        (receipt(Code.OPERATOR_ABORTED, verified=None), "waiting", "it was aborted"),
        (receipt(Code.OUTSIDE_WRITE), "producing", None),
    ],
)
def test_a_relay_has_finished_when_nothing_is_left_to_do(before, state, ending):
    assert lineage.ending(before, state) == ending


def test_a_resumed_receipt_says_what_it_took_on_trust_and_vouches_for_no_commit():
    def decide(content):
        demands = isolation.Demands(commit=content["versions"]["commit"])
        return isolation.decide(s.examine(content), demands, None, datetime.now(UTC))

    whole = s.changed(s.relay(), {"versions.commit": "a" * 40, "versions.clean": True})
    resumed = s.changed(deepcopy(whole), {"agents.relay.resumed": RESUMED})
    assert (decide(whole).unmet, len(decide(resumed).unmet)) == ([], 1)
    assert "resumed run 1111111111" in " ".join(account.not_checked(s.examine(resumed).receipt))


def test_a_receipt_claims_no_more_of_an_earlier_run_than_it_can():
    more = s.changed(s.relay(), {"agents.relay.resumed": RESUMED | {"rounds": 2}})
    assert s.examine(more).problems == ["the relay took over more rounds than it has"]
    alone = s.changed(s.failure(), {"findings.0.earlier": True})
    assert s.examine(alone).problems == [
        "findings[0] is of an earlier run, but this one resumed none"
    ]
