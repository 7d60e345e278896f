import random

import msgspec
import pytest

from receipts import store, verdict
from receipts.codes import ISOLATION_FAULTS, Code, Phase
from receipts.model import Finding, Receipt
from receipts.verify import problems
from tests.receipts import samples

LACK, LEAK, WRITE = Code.EVIDENCE_UNAVAILABLE, Code.SECRET_LEAK, Code.OUTSIDE_WRITE


def finding(code, phase=Phase.JOURNEY):
    return Finding(code=code, phase=phase, child=None, count=1)


def settled(edits=None, findings=(), complete=True):
    receipt = msgspec.convert(samples.changed(samples.success(), edits or {}), Receipt)
    receipt.findings = list(findings)
    verdict.settle(receipt, complete)
    return receipt


def test_full_evidence_and_no_finding_is_success():
    assert settled() == msgspec.convert(samples.success(), Receipt)


@pytest.mark.parametrize(
    ("key", "value"),
    [
        *(
            (f"diagnostics.{flag}", value)
            for flag in ("gateOpened", "terminationVerified", "listenerClosureVerified")
            for value in (None, False)
        ),
        ("endedAt", None),
        ("diagnostics.afterManifest", None),
        ("diagnostics.afterManifest.rootPresent", True),
    ],
)
def test_unknown_is_never_success(key, value):
    assert settled({key: value}).status == "incomplete"


@pytest.mark.parametrize(
    ("codes", "status", "error", "outcome"),
    [
        ([LACK], "blocked", LACK, "blocked"),
        ([LEAK], "failure", LEAK, "failed"),
        ([LACK, LEAK, WRITE], "failure", LEAK, "failed"),
        ([WRITE, LACK], "failure", WRITE, "failed"),
    ],
)
def test_the_first_failure_outranks_missing_evidence(codes, status, error, outcome):
    receipt = settled(findings=map(finding, codes))
    assert (receipt.status, receipt.error.code) == (status, error)
    outcomes = {phase.name: phase.outcome for phase in receipt.phases if phase.outcome != "passed"}
    assert outcomes == {"journey": outcome}


@pytest.mark.parametrize(
    ("edits", "codes", "complete", "isolated"),
    [
        *(({}, [LACK, code], False, False) for code in sorted(ISOLATION_FAULTS)),
        ({}, [LEAK], True, True),
        ({}, [LACK], True, None),
        ({}, [], False, None),
        ({"diagnostics.gateOpened": False}, [], True, None),
        ({"children.0.evidence": "none", "children.1.evidence": "none"}, [], True, None),
        ({"children.1.evidence": "none"}, [], True, True),
        ({"allowances": [samples.allowance("write")]}, [], True, False),
        ({"allowances": [samples.allowance("write", used=False)]}, [], True, True),
        ({"allowances": [samples.allowance("connect")]}, [], True, True),
    ],
)
def test_isolation(edits, codes, complete, isolated):
    receipt = settled(edits, map(finding, codes), complete)
    assert receipt.diagnostics.diagnostic_paths_isolated is isolated


@pytest.mark.parametrize("seed", range(3))
def test_the_verifier_derives_the_same_from_any_findings(seed):
    rng = random.Random(seed)
    codes = [code for code in Code if code != Code.CHILD_TERMINATION_UNVERIFIED] + [LACK] * 20
    phases = [Phase.CHILD_READINESS, Phase.JOURNEY, Phase.TERMINATION, Phase.UNCLASSIFIED]
    for _ in range(40):
        findings = [
            finding(rng.choice(codes), rng.choice(phases)) for _ in range(rng.randint(1, 4))
        ]
        receipt = settled(findings=findings, complete=rng.random() < 0.5)
        assert receipt.status in ("failure", "blocked")
        assert problems(store.encode(receipt)) == []
