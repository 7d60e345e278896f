import pytest

from probe.genesis.oracle import Truth
from probe.live.calls import CallLog
from probe.live.deliverable import Evidence, field_name, of_outline
from probe.live.review import assess
from receipts.proof import TOOLS, Review

TRUTH = Truth(["Root", "Same", "Same", "Last"])


def calls(**change):
    """The three calls, with the last one changed."""
    made = CallLog()
    for tool in TOOLS[:2]:
        made.note({"tool": tool, "caller": "outside", "success": True, "clientName": "early"})
    tree = {"tool": TOOLS[2], "caller": "outside", "success": True, "outlineSha256": TRUTH.sha256}
    made.note(tree | {"clientName": "reader", "clientVersion": "1"} | change)
    return made


@pytest.fixture
def right():
    return of_outline(TRUTH.outline, [])


def test_a_right_answer_passes(right):
    assessment = assess(right, TRUTH, calls())
    assert assessment == (Review(True, True, True, True), {})
    assert assessment.verdicts.passed


@pytest.mark.parametrize(
    ("outline", "line"),
    [
        (["root", "Same", "Same", "Last"], "rootClass: the oracle has 'Root', the answer 'root'"),
        (["Root", "Same", "Last", "Same"], "directChildren[1].className: the oracle has 'Same'"),
        (["Root", "Same", "Same"], "the oracle has 'Last', the answer nothing"),
        ([*TRUTH.outline, "\x1b[2J"], r"the oracle has nothing, the answer '\x1b[2J'"),
    ],
)
def test_a_wrong_answer_shows_its_first_difference(outline, line):
    verdicts, reasons = assess(of_outline(outline, []), TRUTH, calls())
    assert not verdicts.answer_matches and not verdicts.passed
    assert line in reasons["answerMatches"][0]
    assert verdicts.evidence_traced == (outline == TRUTH.outline[:3])


def test_only_the_first_differences_are_shown():
    reasons = assess(of_outline(["x"] * 50, []), TRUTH, calls()).reasons
    assert reasons["answerMatches"][5:] == ["and 45 more"]


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda evidence: evidence.clear(), "rootClass has no evidence"),
        (lambda evidence: evidence.pop(), "directChildren[2].className has no evidence"),
        (lambda evidence: setattr(evidence[1], "field", field_name(2)), "cites"),
        (lambda evidence: evidence.append(Evidence("colour", field_name(0))), "is no claim"),
    ],
)
def test_every_claim_needs_its_own_field(right, change, reason):
    change(right.evidence)
    verdicts, reasons = assess(right, TRUTH, calls())
    assert verdicts == Review(True, False, True, True) and not verdicts.passed
    assert reason in reasons["evidenceTraced"][0]


def test_a_field_that_was_not_returned_is_no_evidence(right):
    shallow = calls(outlineSha256=Truth(["Root"]).sha256)
    assert assess(right, TRUTH, shallow).verdicts == Review(True, False, True, True)


def test_an_admitted_unsupported_claim_fails(right):
    right.unsupported_confident_claims.append({"claim": "it is blue"})
    verdicts = assess(right, TRUTH, calls()).verdicts
    assert verdicts == Review(True, True, False, True) and not verdicts.passed


@pytest.mark.parametrize("change", [{"caller": "runner"}, {"success": False}, {"tool": "other"}])
def test_only_the_outside_partys_successful_calls_count(right, change):
    verdicts, reasons = assess(right, TRUTH, calls(**change))
    assert verdicts == Review(True, False, True, False)
    assert [TOOLS[2] in reason for reason in reasons["outsideCallsMade"]] == [True]


def test_the_tree_alone_is_not_the_journey(right):
    made = calls()
    del made.counts["healthcheck"]
    verdicts = assess(right, TRUTH, made).verdicts
    assert verdicts == Review(True, True, True, False) and not verdicts.passed


def test_the_client_is_the_one_that_read_the_tree():
    made = calls()
    made.note({"tool": "healthcheck", "caller": "outside", "success": True, "clientName": "late"})
    assert made.client == ("reader", "1")
    assert [row.count for row in made.summary()] == [2, 1, 1]


def test_a_client_that_never_read_the_tree_is_still_named():
    assert calls(success=False).client == ("early", None)


def test_a_report_of_another_tool_or_with_a_malformed_digest_gives_no_tree():
    assert calls(tool="other").trees == calls(outlineSha256=7).trees == set()


def test_the_last_client_to_read_the_tree_is_named():
    made = calls()
    made.note({"tool": TOOLS[2], "caller": "outside", "success": True, "clientName": "late"})
    assert made.client == ("late", None)


def test_the_digest_covers_the_deliverable_and_the_verdicts(right):
    passed, failed = assess(right, TRUTH, calls()), assess(right, TRUTH, CallLog())
    assert len({passed.sha256("a"), passed.sha256("b"), failed.sha256("a")}) == 3
