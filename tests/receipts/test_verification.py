"""Break one thing in a receipt's agents, review or stream, and expect the reason that names it."""

import orjson
import pytest

from probe.cli import main
from probe.cli.receipts import output
from receipts.agents import AUDIT_ROWS
from receipts.proof import Oracle
from receipts.render.text import Terminal
from receipts.reveal import stream_faults
from tests.receipts import samples as s

WRITER, RELAY = "agents.children.0", "agents.relay"
ROUNDS = f"{RELAY}.phases.0.rounds"
PROVIDER = {"name": "model", "upstream": "scripted"}
TWICE, NO_BUNDLE = "an agent or a provider is listed twice", "without a verified bundle"
NO_THREAD, NO_APPROVAL = "without a verified thread", "without an acknowledged approval"
WENT_ON = "went on without an acknowledged blocking review"


def one_round(artifact, verdict, acknowledged=s.ENDED):
    digests = {"artifactSha256": s.digest(artifact), "reviewSha256": s.digest("review")}
    return digests | {"verdict": verdict, "acknowledgedAt": acknowledged}


BLOCK, APPROVE = one_round("first", "block"), one_round("second", "approve")
UNREAD = {"acknowledgedAt": None}


def problems(edits, failed=False):
    content = s.changed(s.relay(), edits)
    examined = s.examine(s.failure() | {"agents": content["agents"]} if failed else content)
    assert examined.sound == (examined.problems == [])
    return examined.problems


def test_the_unbroken_records_are_sound():
    assert problems({ROUNDS: [BLOCK, APPROVE], f"{RELAY}.maxRounds": 2}) == []
    assert problems({f"{WRITER}.audit.0.verdict": "unknown"}) == []


@pytest.mark.parametrize("failed", [False, True])
@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ({"agents.providers": [PROVIDER, PROVIDER]}, TWICE),
        ({"agents.children.1.name": "writer", RELAY: None}, TWICE),
        ({f"{WRITER}.provider": "other"}, "uses a provider that is not listed"),
        ({f"{WRITER}.audit.0.row": AUDIT_ROWS[1]}, "does not have each audit row once"),
        ({f"{WRITER}.toolCalls.mode": "observe"}, "has denied calls under `observe`"),
        ({f"{RELAY}.reviewer": "writer"}, "not between two listed agents"),
        ({f"{RELAY}.reviewer": "other"}, "not between two listed agents"),
        ({ROUNDS: [BLOCK, APPROVE], f"{RELAY}.maxRounds": 1}, "more rounds than its limit"),
        ({ROUNDS: [one_round("first", "approve"), APPROVE]}, WENT_ON),
        ({ROUNDS: [BLOCK | UNREAD, APPROVE]}, WENT_ON),
        ({ROUNDS: [BLOCK, one_round("first", "approve")]}, "reviewed an unchanged artifact"),
    ],
)
def test_what_no_run_may_record(edits, reason, failed):
    (problem,) = problems(edits, failed)
    assert reason in problem


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ({f"{WRITER}.toolCalls.undecided": 1}, "with an undecided tool call"),
        ({f"{WRITER}.turns": 0}, NO_THREAD),
        ({f"{WRITER}.threadVerified": None}, NO_THREAD),
        ({f"{WRITER}.audit.0.verdict": "gap"}, "audit row plugins is gap"),
        ({f"{WRITER}.audit.0": {"row": "plugins", "required": True}}, "plugins is unknown"),
        ({f"{RELAY}.phases": []}, NO_BUNDLE),
        ({f"{RELAY}.bundleVerified": None}, NO_BUNDLE),
        ({f"{RELAY}.bundleSha256": None}, NO_BUNDLE),
        ({ROUNDS: []}, NO_APPROVAL),
        ({ROUNDS: [BLOCK]}, NO_APPROVAL),
        ({ROUNDS: [APPROVE | UNREAD]}, NO_APPROVAL),
    ],
)
def test_what_only_a_failed_run_may_record(edits, reason):
    (problem,) = problems(edits)
    assert reason in problem
    assert problems(edits, failed=True) == []


def test_a_relay_phase_waits_for_the_approval_of_the_one_before():
    phases = [{"name": "design", "rounds": [BLOCK]}, {"name": "build", "rounds": [APPROVE]}]
    assert problems({f"{RELAY}.phases": phases}, failed=True) == [
        "relay phase build began before design was approved"
    ]


@pytest.mark.parametrize("verdict", s.live()["live"]["review"])
def test_a_live_success_needs_every_verdict(verdict):
    examined = s.examine(s.changed(s.live(), {f"live.review.{verdict}": False}))
    assert "a successful live run needs a passed review" in examined.problems


def test_an_empty_reveal_does_not_match_a_sealed_oracle():
    faults = stream_faults([{"type": "GENESIS_ORACLE_REVEAL"}], Oracle(s.COMMITMENT))
    assert list(faults) == ["the stream's reveal is not the receipt's"]


@pytest.mark.parametrize(
    ("sample", "decision", "style"), [(s.success, "accepted", "good"), (s.leak, "rejected", "bad")]
)
def test_a_decision_is_told_as_it_was_made(tmp_path, monkeypatch, capfd, sample, decision, style):
    terminal = Terminal(colour=True, width=None)
    monkeypatch.setattr(output, "terminal", lambda: terminal)
    file = s.save(tmp_path / "receipt.json", sample())
    words = ["receipts", "accept", "--policy", "isolation", f"receipt={file}"]
    assert main([*words, "--json"]) == (decision == "rejected")
    told = orjson.loads(capfd.readouterr().out)
    assert (told["decision"], told["promotes"]) == (decision, not told["unmet"])
    assert main(words) == (decision == "rejected")
    lines = [terminal.paint(decision, style), *(f"  - {rule}" for rule in told["unmet"])]
    assert capfd.readouterr().out.splitlines() == lines


@pytest.mark.parametrize(
    ("name", "status", "told"),
    [
        ("", 2, "cannot use proof="),
        ("cut.json", 2, "cut.json: not valid JSON"),
        ("empty.json", 1, "runtime idle evidence is needed"),
    ],
)
def test_a_proof_that_is_lacking_never_promotes(tmp_path, monkeypatch, capfd, name, status, told):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "cut.json").write_text("{")
    (tmp_path / "empty.json").write_text("{}")
    assert main(["receipts", "accept", "--policy", "visible-proof", f"proof={name}"]) == status
    assert told in "".join(capfd.readouterr())


def test_a_relay_may_stop_before_its_next_phase():
    phases = [{"name": "design", "rounds": [BLOCK]}, {"name": "build", "rounds": []}]
    assert problems({f"{RELAY}.phases": phases}, failed=True) == []
