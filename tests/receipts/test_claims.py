"""Warnings, limits and versions, as the verifier and the readers treat them."""

import pytest

from receipts import account, claims
from receipts.codes import Code
from receipts.errors import InputError
from receipts.model import as_json
from receipts.version import VERSION
from tests.receipts import samples as s
from tests.receipts.samples import changed, examine, save

WARNING = {"code": "OUTSIDE_SIGNAL", "phase": "journey", "child": None, "count": 1}


def warned(**keys):
    return s.success() | {"warnings": [WARNING | keys]}


def test_a_warning_leaves_a_success_sound():
    assert examine(warned()).problems == []


@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (warned(code="OUTSIDE_WRITE"), "would be a finding"),
        (warned() | {"strict": True}, "would be a finding"),
        (warned(phase="review"), "never began"),
        (warned(child="stranger"), "not listed"),
        (warned(count=0), "count of 0"),
    ],
)
def test_a_finding_cannot_hide_among_the_warnings(content, problem):
    (found,) = examine(content).problems
    assert problem in found


def test_the_keys_of_later_releases_are_left_out_while_empty():
    later = {"warnings", "strict", "givenVars", "cancelledCalls"}
    assert not later & as_json(examine(s.success()).receipt).keys()
    full = warned() | {"givenVars": ["a"], "cancelledCalls": 2}
    assert later - as_json(examine(full).receipt).keys() == {"strict"}


@pytest.mark.parametrize("sample", [s.rehearsal, s.relay])
def test_cancelled_calls_do_not_make_a_clean_browser_or_agent_run_unreadable_to_0_1(sample):
    content = sample() | {"cancelledCalls": 2}
    assert "cancelledCalls" not in as_json(examine(content).receipt)
    assert as_json(examine(content | {"strict": True}).receipt)["cancelledCalls"] == 2


@pytest.mark.parametrize("code", ["SECRET_IN_TRANSIENT_FILE", "SECRET_SCAN_INCOMPLETE"])
def test_a_warning_about_files_withdraws_the_claim_about_secrets(code):
    def proven(content):
        return [claim for claim, _ in account.proven(examine(content).receipt)]

    assert claims.NO_SECRET.text in proven(warned())
    assert claims.NO_SECRET.text not in proven(warned(code=code))


@pytest.mark.parametrize(
    "words", [["show"], *(["report", "--format", f] for f in ("html", "markdown", "junit"))]
)
def test_every_reader_shows_the_warnings_and_the_limits(world, receipts, words):
    text = receipts(*words, save(world.out / "r.json", warned())).stdout
    assert "OUTSIDE_SIGNAL" in text and "not part of this run" in text
    assert "is sent to an allowed address is not read" in text
    assert "Release 0.1 gave no warnings" in text


@pytest.mark.parametrize("words", [["show"], ["report"]])
def test_a_signed_receipt_is_not_called_unsigned(world, receipts, words):
    path = save(world.out / "r.json", s.success())
    assert "an unsigned one" in receipts(*words, path).stdout
    (world.out / "r.intoto.json").write_text("{}")
    text = receipts(*words, path).stdout
    assert "unsigned" not in text and "is not checked here" in text


def test_unknown_keys_from_a_newer_version_are_refused_not_called_unsound(world, receipts):
    newer = changed(s.success(), {"versions.tool": "10.0.0"})
    assert examine(newer).sound
    with pytest.raises(InputError, match="written by a newer version"):
        examine(newer | {"later": 1})
    outcome = receipts("verify", save(world.out / "r.json", newer | {"later": 1}))
    assert outcome.status == 2 and "unsound" not in outcome.stdout + outcome.stderr
    for tool in (VERSION, "0.1.0", "next"):
        assert not examine(changed(s.success(), {"versions.tool": tool}) | {"later": 1}).sound


@pytest.mark.parametrize(
    ("sample", "edits", "admission"),
    [
        (s.success, {"givenVars": ["port"]}, "--var replaced port"),
        (s.relay, {"agents.children.0.toolCalls": {"mode": "observe"}}, "writer were counted"),
    ],
)
def test_a_looser_run_says_what_it_left_open(sample, edits, admission):
    def admits(content):
        return any(admission in line for line in account.not_checked(examine(content).receipt))

    assert admits(changed(sample(), edits)) and not admits(sample())


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (s.running(), "`genesis-probe gc`"),
        (s.failed_with("STEP_FAILED", timedOut=True), "--timeout"),
        (s.failed_with("NETWORK_DENIED", place="wildcard"), "bind to loopback, or allow"),
        (s.failed_with("NETWORK_DENIED", place="remote"), Code.NETWORK_DENIED.next_step),
        (s.failure() | {"findings": []}, Code.STEP_FAILED.next_step),
    ],
)
def test_the_next_step_fits_the_cause(content, advice):
    assert advice in str(account.next_step(examine(content).receipt))


def test_a_clean_run_of_a_users_plan_keeps_its_count_of_cancelled_calls():
    receipt = examine(s.success() | {"cancelledCalls": 2}).receipt
    assert as_json(receipt).get("cancelledCalls") == 2


def test_what_landlock_lacks_is_sound_only_at_level_confined():
    lacks = {"landlockLacks": ["truncation"]}
    assert s.success()["level"] == "confined" and examine(s.success() | lacks).problems == []
    problems = examine(s.success() | lacks | {"level": "attested"}).problems
    assert "landlockLacks is given, but the level is not confined" in problems


@pytest.mark.parametrize(
    ("edits", "helps"),
    [
        ({}, True),
        ({"findings.0.place": "home"}, False),
        ({"workspace": {"mode": "copy"}}, False),
        ({"mode": "rehearsal"}, False),
    ],
)
def test_the_next_step_is_a_workspace_only_where_one_would_take_the_write(edits, helps):
    content = changed(s.failed_with("OUTSIDE_WRITE", place="project"), edits)
    advice = account.next_step(examine(content).receipt)
    assert str(advice).startswith("Add --workspace") == helps


@pytest.mark.parametrize(("now", "earlier"), [(0, 0), (2, 0), (0, 3), (2, 3)])
def test_the_account_admits_the_answers_whose_tokens_are_unknown(now, earlier):
    budget = {"maxRequests": 9, "maxTokens": None, "requests": 9}
    budget |= {"unmetered": now, "unmeteredEarlier": earlier}
    receipt = examine(changed(s.relay(), {"agents.providers.0.budget": budget})).receipt
    admitted = [line for line in account.not_checked(receipt) if "tokens" in line]
    expected = f"The tokens of {now + earlier} of the answers of provider model are unknown"
    assert admitted == [expected] * bool(now + earlier)
