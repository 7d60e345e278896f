"""Break one thing in a sound receipt, and expect the reason that names it."""

import pytest

from tests.receipts import samples as s
from tests.receipts.samples import allowance, changed, error, examine, finding, phases

ISOLATED = "diagnostics.diagnosticPathsIsolated"
STOPPED, CLOSED = "diagnostics.terminationVerified", "diagnostics.listenerClosureVerified"
BEFORE, AFTER = "diagnostics.beforeManifest", "diagnostics.afterManifest"
UNENDED = {"endedAt": None, "durationMs": None}
ENTRY = {"path": "a", "type": "file", "bytes": 0}
KEPT = {"path": "work/a", "bytes": 1, "sha256": "a" * 64}
ORDER = "phases are out of order, repeated or unclassified"
DOTS = "a kept file or manifest entry has a path with . or .."
SHUT = "the gate never opened, but there are steps, telemetry or an oracle"
UNSEEN = "a child has no evidence, and no `unobserved` allowance at attested covers it"


def unverified():
    content = s.failed_with("CHILD_TERMINATION_UNVERIFIED", "termination", None)
    return changed(content, {STOPPED: False, f"{AFTER}.rootPresent": True})


def blocked_then_failed():
    content = s.failure()
    content["findings"].insert(0, finding("EVIDENCE_UNAVAILABLE", "child-readiness"))
    return changed(content, {"phases.3.outcome": "blocked"})


def closed_by_warden():
    content = s.failed_with("PROBE_INTERRUPTED", "journey", None)
    edits = {"phases": content["phases"][:5], BEFORE: None, CLOSED: None, ISOLATED: None}
    return changed(content, edits)


def before_erasure():
    content = s.failure()
    return changed(content, UNENDED | {"phases": content["phases"][:-1], AFTER: None})


def running_with_a_finding():
    content = changed(s.leak(), UNENDED | {"status": "incomplete", "error": None, ISOLATED: None})
    return changed(content, {"phases": content["phases"][:5], "phases.4.outcome": "running"})


def unclassified():
    content = s.failed_with("UNEXPECTED_FAILURE", "unclassified", None)
    assert {phase["outcome"] for phase in content["phases"]} == {"passed"}
    return content


def allowed_write():
    return changed(s.success(), {"allowances": [allowance("write")], ISOLATED: False})


def unused_write():
    return changed(s.success(), {"allowances": [allowance("write", used=False)]})


def nothing_observed():
    edits = {"children.0.evidence": "none", "allowances": [allowance("unobserved")] * 2}
    return changed(s.attested(), edits | {ISOLATED: None})


def late_second_attestation():
    return changed(s.failed_with("ATTESTATION_DUPLICATE", "journey", "db"), {ISOLATED: False})


def interrupted_as_the_gate_opened():
    return s.failed_with("PROBE_INTERRUPTED", "attestation", None)


def finding_of_an_mcp_step():
    return changed(s.failed_with("STEP_FAILED", child="call"), {"steps.0.name": "call"})


def undeletable():
    return changed(s.failed_with("CLEANUP_FAILED", "erasure", None), {f"{AFTER}.rootPresent": True})


def at_the_limits():
    edits = {f"{BEFORE}.entries": [ENTRY] * 1000, f"{BEFORE}.omitted": 5, "kept": [KEPT]}
    return changed(s.success(), edits | {"endedAt": s.STARTED})


def with_workspace():
    return s.success() | {"workspace": {"mode": "copy", "created": 0, "modified": 0, "removed": 0}}


def resumed_with_an_earlier_warning():
    before = {"runId": "a" * 32, "receiptSha256": "a" * 64, "endedBy": "PROBE_INTERRUPTED"}
    edits = {"agents.relay.resumed": before | {"rounds": 1, "interrupted": []}}
    warning = finding("OUTSIDE_SIGNAL", "journey", earlier=True)
    return changed(s.relay(), edits | {"warnings": [warning]})


SOUND = [
    *s.OURS,
    *(unverified, blocked_then_failed, closed_by_warden, before_erasure, running_with_a_finding),
    *(unclassified, allowed_write, unused_write, nothing_observed, late_second_attestation),
    *(interrupted_as_the_gate_opened, finding_of_an_mcp_step, undeletable, at_the_limits),
    *(with_workspace, resumed_with_an_earlier_warning),
]


@pytest.mark.parametrize("sample", SOUND)
def test_a_receipt_that_the_engine_can_write_is_sound(sample):
    assert examine(sample()).problems == []


CONTRADICTIONS = [
    (s.running, {"error": error("STEP_FAILED", "journey")}, "incomplete, but there is an error"),
    (s.success, {"status": "incomplete"}, "incomplete, but the run has ended"),
    (s.failure, {"status": "success"}, "status is success, but the findings give failure"),
    (s.failure, {"status": "blocked"}, "status is blocked, but the findings give failure"),
    (s.blocked, {"status": "failure"}, "status is failure, but the findings give blocked"),
    (s.success, {"status": "failure"}, "status is failure, but the findings give success"),
    (s.failure, {"error": None}, "which is STEP_FAILED in journey"),
    (s.failure, {"error.phase": "erasure"}, "which is STEP_FAILED in journey"),
    (s.failure, {"error": error("CHILD_FAILED", "journey")}, "which is STEP_FAILED in journey"),
    (s.success, {"error": error("STEP_FAILED", "journey")}, "findings, which is null"),
    (
        blocked_then_failed,
        {"error": error("EVIDENCE_UNAVAILABLE", "child-readiness")},
        "which is STEP_FAILED in journey",
    ),
    (s.failure, {"error.message": "KeyError: 'x'"}, "not the fixed message of STEP_FAILED"),
    (s.success, {"startedAt": "2025-13-01T00:00:00.000Z"}, "startedAt is no real time"),
    (s.success, {"endedAt": "2027-02-30T00:00:00.000Z"}, "endedAt is no real time"),
    (s.success, {"endedAt": "2026-03-01T09:59:59.999Z"}, "endedAt is before startedAt"),
    (s.success, {"durationMs": None}, "endedAt and durationMs do not come together"),
    (s.running, {"durationMs": 1}, "endedAt and durationMs do not come together"),
    (s.success, {"phases.2.name": "journey", "phases.4.name": "attestation"}, ORDER),
    (s.blocked, {"phases.1.name": "erasure"}, ORDER),
    (s.blocked, {"phases.2.name": "unclassified"}, ORDER),
    (s.failure, {"phases.6.outcome": "running"}, "erasure is running, but the run has ended"),
    (before_erasure, {"phases.1.outcome": "running"}, "running, but a later phase has begun"),
    (s.failure, {"phases.4.outcome": "passed"}, "reads passed, but the findings give failed"),
    (s.failure, {"phases.0.outcome": "failed"}, "reads failed, but the findings give passed"),
    (s.blocked, {"phases.0.outcome": "failed"}, "reads failed, but the findings give blocked"),
    (s.failure, {"phases.4": ...}, "findings[0] is in phase journey, which never began"),
    (s.failure, {"findings.0.child": "ghost"}, "findings[0] names a child that is not listed"),
    (s.failure, {"findings.0.earlier": True}, "of an earlier run, but this one resumed none"),
    (resumed_with_an_earlier_warning, {"agents.relay.resumed": ...}, "this one resumed none"),
    (s.failure, {"findings.0.count": 0}, "findings[0] has a count of 0"),
    *(
        (s.refused, {"phases.3.name": name}, "never opened, but a phase behind it began")
        for name in ("child-readiness", "journey", "oracle", "review")
    ),
    (s.refused, {"steps": s.success()["steps"]}, SHUT),
    (s.refused, {"telemetry": s.telemetry()}, SHUT),
    (s.blocked, {"oracle": s.oracle(), "diagnostics.gateOpened": None}, SHUT),
    (s.failure, {"phases.2": ...}, "gateOpened is true without an attestation phase"),
    (s.failure, {"level": None}, "gateOpened is true without a level"),
    (s.refused, {"diagnostics.gateOpened": True}, "true after SINK_DEFAULT_ROOT in attestation"),
    (s.blocked, {"diagnostics.gateOpened": True}, "true after EVIDENCE_UNAVAILABLE in bootstrap"),
    (s.failure, {"findings.0.phase": "isolation-setup"}, "after STEP_FAILED in isolation-setup"),
    (s.leak, {ISOLATED: None}, "is null, but OUTSIDE_WRITE makes it false"),
    (s.leak, {ISOLATED: True}, "is true despite OUTSIDE_WRITE"),
    (s.refused, {ISOLATED: True}, "is true despite SINK_DEFAULT_ROOT"),
    (allowed_write, {ISOLATED: True}, "is true despite a used write allowance"),
    (s.attested, {ISOLATED: None}, "success, but diagnosticPathsIsolated is null"),
    (s.success, {ISOLATED: None, "children": []}, "success, but diagnosticPathsIsolated is null"),
    (nothing_observed, {ISOLATED: True}, "is true, but no child has any evidence"),
    (s.success, {ISOLATED: False}, "is false, but no finding or allowance says why"),
    (s.success, {"children.1.name": "db"}, "a child is listed twice"),
    (s.attested, {"children.1.evidence": "observed"}, "children[1] was observed, but the level"),
    (s.attested, {"children.0.evidence": "both"}, "children[0] was observed, but the level"),
    (s.attested, {"level": "confined"}, "children[0] was only attested, but the level"),
    (s.success, {"children.0.sinkRoles": []}, "children[0] attested no sink role"),
    (s.attested, {"children.0.sinkRoles": []}, "children[0] attested no sink role"),
    (s.attested, {"forbiddenPaths": 1}, "a forbidden path, but the level is not confined"),
    (with_workspace, {"level": "attested"}, "there is a workspace or a forbidden path, but"),
    (s.attested, {"allowances.0.reason": "a\nb"}, "holds a character that is not printable"),
    (s.failure, {STOPPED: False}, "was not shown to end, but no finding says so"),
    (s.failure, {CLOSED: False}, "was not shown to end, but no finding says so"),
    (unverified, {STOPPED: True}, "verified despite CHILD_TERMINATION_UNVERIFIED"),
    (s.failure, {f"{AFTER}.rootPresent": True}, "still present, but no finding says so"),
    (s.success, {"kept": [KEPT, KEPT]}, "a kept file is listed twice"),
    (s.success, {f"{AFTER}.entries": [ENTRY]}, "afterManifest has entries, but no root"),
    (s.success, {f"{AFTER}.omitted": 1}, "afterManifest has entries, but no root"),
    (closed_by_warden, {f"{AFTER}.omitted": 1}, "afterManifest has entries, but no root"),
    (s.success, {f"{BEFORE}.rootPresent": False}, "beforeManifest has entries, but no root"),
    (s.success, {f"{BEFORE}.entries": [ENTRY] * 1001}, "lists more than 1000 entries"),
    (s.success, {"kept": [KEPT | {"path": "../a"}]}, DOTS),
    (s.success, {f"{BEFORE}.entries.0.path": "a/./b"}, DOTS),
    (s.rehearsal, {"telemetry.1.successCount": 2}, "telemetry[1] has more successes than calls"),
    (s.live, {"mode": "rehearsal"}, "there is a live record, but the mode is not live"),
    (s.live, {"live.review.answerMatches": False}, "needs a passed review"),
    (s.relay, {"agents.children.0.toolCalls.undecided": 1}, "undecided tool call"),
]

LACKS = [
    (s.success, UNENDED, "the run has not ended"),
    *(
        (s.live, {f"phases.{n}": ...}, f"phase {p['name']} did not pass")
        for n, p in enumerate(s.live()["phases"])
    ),
    (s.rehearsal, {"phases.5": ...}, "phase oracle did not pass"),
    (
        s.success,
        {"phases": phases("bootstrap", bootstrap="failed")},
        "phase bootstrap did not pass",
    ),
    (s.success, {"steps.0.outcome": "failed"}, "a step did not pass"),
    (s.success, {"diagnostics.gateOpened": None}, "gateOpened is not true"),
    (s.success, {STOPPED: None}, "terminationVerified is not true"),
    (s.success, {CLOSED: None}, "listenerClosureVerified is not true"),
    *(
        (with_workspace, {f"workspace.{count}": ...}, "the workspace's changes were not counted")
        for count in ("created", "modified", "removed")
    ),
    (s.success, {BEFORE: None}, "there is no beforeManifest"),
    (s.success, {AFTER: None}, "the root was not shown to be erased"),
    (s.success, {f"{AFTER}.rootPresent": True}, "the root was not shown to be erased"),
    (s.attested, {"allowances.0.kind": "linger"}, UNSEEN),
    (nothing_observed, {"allowances.1": ...}, UNSEEN),
    (s.success, {"children.1.evidence": "none", "allowances": [allowance("unobserved")]}, UNSEEN),
    (s.rehearsal, {"oracle": None}, "the oracle was not revealed"),
    (s.rehearsal, {"oracle": {"commitment": s.COMMITMENT}}, "the oracle was not revealed"),
    (s.rehearsal, {"tools.2": ...}, "the tools are not those of profile local-readonly-probe"),
    (s.rehearsal, {"profile": "x"}, "the tools are not those of profile local-readonly-probe"),
    (
        s.rehearsal,
        {"telemetry.0.successCount": 0},
        "telemetry lacks a successful call of each tool",
    ),
    (s.live, {"live": None}, "there is no live record"),
]


@pytest.mark.parametrize(("sample", "edits", "reason"), CONTRADICTIONS)
def test_a_contradiction_is_named(sample, edits, reason):
    examined = examine(changed(sample(), edits))
    assert not examined.sound
    assert any(reason in problem for problem in examined.problems), examined.problems


@pytest.mark.parametrize(("sample", "edits", "lack"), LACKS)
def test_success_needs_all_its_evidence(sample, edits, lack):
    assert f"status is success, but {lack}" in examine(changed(sample(), edits)).problems


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ({"oracle.saltHex": "1" * 64}, "the revealed oracle and salt do not match the commitment"),
        ({"oracle.canonicalJson": s.ORACLE.replace("Base", "Bass")}, "do not match the commitment"),
        ({"oracle.saltHex": None}, "canonicalJson or saltHex is missing"),
        ({"oracle.canonicalJson": None}, "canonicalJson or saltHex is missing"),
        ({"oracle.revealed": False, "oracle.saltHex": None}, "unrevealed oracle"),
        ({"oracle.revealed": False, "oracle.canonicalJson": None}, "unrevealed oracle"),
    ],
)
@pytest.mark.parametrize("sample", [s.rehearsal, s.original])
def test_the_reveal_is_held_to_the_commitment(sample, edits, reason):
    assert any(reason in problem for problem in examine(changed(sample(), edits)).problems)


@pytest.mark.parametrize(
    "text",
    [
        "a log line",
        s.ORACLE.replace(":", ": "),
        s.ORACLE.replace('"index":1', '"index":5'),
        s.ORACLE.replace('"index":1', '"index":1,"payload":"x"'),
    ],
)
def test_a_matching_commitment_does_not_admit_free_text(text):
    edits = {"oracle.canonicalJson": text, "oracle.commitment": s.digest(f"{s.SALT}\n{text}")}
    assert examine(changed(s.rehearsal(), edits)).problems == [
        "oracle.canonicalJson is not an oracle in canonical form"
    ]


def test_a_flood_of_problems_is_cut_short():
    problems = examine(
        s.failure() | {"findings": [finding("STEP_FAILED", "review")] * 500}
    ).problems
    assert problems[100:] == ["there are more than these 100 problems"]
