import hashlib
import os

import msgspec
import orjson
import pytest
from freezegun import freeze_time

from probe.genesis.oracle import Truth
from probe.live import typed, wording
from probe.live.deliverable import of_outline
from probe.live.order import Stage
from probe.live.session import Proceedings, freeze_request
from receipts.errors import InputError
from receipts.model import PlanIdentity, Receipt, Versions
from receipts.proof import TOOLS, Client, live_inconsistencies

TRUTH = Truth(["Hidden.Root", "Hidden.Child"])
RIGHT = msgspec.json.encode(of_outline(TRUTH.outline, []))
FREEZE = freeze_request(RIGHT)


@pytest.fixture
def receipt():
    plan, versions = PlanIdentity("test", "0" * 64), Versions("1", "linux")
    return Receipt(run_id="1" * 32, plan=plan, versions=versions, started_at="")


@pytest.fixture
def session(receipt):
    return Proceedings(receipt, lambda text: "made-up-bearer" in text)


def journey(session, name="client"):
    for tool in TOOLS:
        report = {"tool": tool, "caller": "outside", "success": True, "clientVersion": "1"}
        session.note_call(report | {"clientName": name, "outlineSha256": TRUTH.sha256})


def acknowledge(session, step):
    return session.obey({"step": step, "code": session.state.code})


def test_the_receipt_binds_each_step_and_its_time(session, receipt):
    with freeze_time("2030-01-01 10:00:00") as clock:
        session.commit(TRUTH, "endpoint")
        journey(session)
        clock.tick(60)
        session.obey(FREEZE)
        clock.tick(-30)
        acknowledge(session, "reveal")
        clock.tick(90)
        acknowledge(session, "cleanup")
    live = receipt.live
    times = [live.committed_at, live.frozen_at, live.revealed_at, live.cleanup_at]
    assert times == [f"2030-01-01T10:0{minute}:00.000Z" for minute in (0, 1, 1, 2)]
    assert live.deliverable_sha256 == hashlib.sha256(RIGHT).hexdigest()
    assert (live.client, receipt.oracle) == (Client("client", "1"), TRUTH.revealed())
    assert session.state.proven
    assert live_inconsistencies(live, receipt.oracle, success=True) == []


def test_calls_before_the_commitment_or_after_the_freeze_do_not_count(session, receipt):
    journey(session)
    session.commit(TRUTH, "endpoint")
    session.obey(FREEZE)
    journey(session)
    assert acknowledge(session, "reveal")["review"]["verdicts"]["outsideCallsMade"] is False
    assert receipt.live.client is None


@pytest.mark.parametrize("name", ["made-up-bearer", "/home/someone", "x" * 65, "a\n", None, 7])
def test_a_client_name_is_checked(session, receipt, name):
    session.commit(TRUTH, "endpoint")
    journey(session, name)
    session.obey(FREEZE)
    assert receipt.live.client == Client(None, "1")


def test_a_refused_step_changes_nothing_and_gives_nothing_away(session, receipt):
    always = [{"step": step, "code": "00000000"} for step in ("reveal", "cleanup", "other")]
    always += [freeze_request(b"{}"), {"step": "freeze", "deliverable": "é="}, {"step": "reveal"}]

    def refuse(messages):
        before = session.state, msgspec.json.encode(receipt)
        replies = [session.obey(message) for message in messages]
        assert all(list(reply) == ["runId", "state", "error"] for reply in replies)
        assert (session.state, msgspec.json.encode(receipt)) == before
        shown = str([replies, before, session.status(), wording.describe(session.status())])
        assert "Hidden" not in shown and TRUTH.salt_hex not in shown

    refuse([*always, FREEZE])
    session.commit(TRUTH, "endpoint")
    refuse(always)
    code = session.obey(FREEZE)["code"]
    refuse([*always, freeze_request(RIGHT + b"\n"), {"step": "cleanup", "code": code}])
    session.obey({"step": "abort"})
    refuse([*always, {"step": "reveal", "code": code}])


def test_a_failed_review_is_worded_with_its_reasons(session):
    session.commit(TRUTH, "endpoint")
    journey(session)
    session.obey(freeze_request(RIGHT.replace(b"Hidden.Child", b"Guess")))
    text = wording.describe(orjson.loads(orjson.dumps(acknowledge(session, "reveal"))))
    assert "Review: FAILED\n  NO   the answer matches the oracle\n" in text
    assert "the oracle has 'Hidden.Child', the answer 'Guess'" in text
    assert "yes  the outside client made the three calls" in text


def test_what_a_typed_line_means(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    (tmp_path / "my answer.json").write_bytes(RIGHT)
    for line in ("~/my answer.json", r"~/my\ answer.json", "freeze '~/my answer.json'"):
        assert typed.request(line, Stage.COMMITTED) == FREEZE
    os.mkfifo(tmp_path / "pipe")
    with pytest.raises(InputError, match="is not a file"):
        typed.request("~/pipe", Stage.COMMITTED)
    for line, stage, step in [
        ("abcd", Stage.FROZEN, "reveal"),
        ("abcd", Stage.REVEALED, "cleanup"),
        ("genesis-probe live cleanup abcd", Stage.FROZEN, "cleanup"),
    ]:
        assert typed.request(line, stage) == {"step": step, "code": "abcd"}
    assert [typed.request(line, Stage.FROZEN)["step"] for line in ("", "abort")] == [
        "status",
        "abort",
    ]
