from datetime import datetime, timedelta

import orjson
import pytest
from freezegun import freeze_time

from probe.cli import main
from receipts.authenticity import Authenticity
from receipts.model import GIVEN_WITH_ALLOW
from receipts.policy import isolation, visible_proof
from receipts.policy.isolation import Demands
from tests.receipts import samples as s
from tests.receipts.samples import changed, examine, save
from tests.receipts.test_consistency import allowed_write

ENDED = datetime.fromisoformat(s.ENDED)
HOUR = timedelta(hours=1)
EVERYTHING = Demands(HOUR, s.COMMIT, s.digest("plan"), no_warnings=True)
TUI, RESUME = "same_tui_visible_attach", "visible_resume_prompt"

TRUE_IN_BOTH = [
    *("idle_guard.no_active_human_typing", "idle_guard.no_running_turn"),
    *("idle_guard.checked_before_prompt", "turn_visibility.visible_to_user"),
    *("interruptibility.user_can_interrupt", "interruptibility.manual_takeover_available"),
]
FALSE_IN_BOTH = [
    *("boundary.reads_raw_transcripts", "boundary.reads_session_files"),
    *("boundary.reads_credentials", "boundary.mutates_hidden_session_state"),
]
IN_BOTH = dict.fromkeys(TRUE_IN_BOTH, True) | dict.fromkeys(FALSE_IN_BOTH, False)
IDLE = IN_BOTH | {"boundary.reads_stdout_stderr": False}
PROOF = IN_BOTH | {
    "user_opt_in": True,
    "quota_guard.passed": True,
    "turn_visibility.prompt_public_safe": True,
    "writeback.compact_evidence_planned": True,
    "boundary.spends_quota_before_writeback": False,
}


def fixture(values, surface=TUI):
    groups = {path.split(".")[0]: {} for path in values}
    return changed(groups | {"observed_surface": surface, "label": "a short label"}, values)


def rules(content, demands=None, authenticity=None, now=ENDED):
    decision = isolation.decide(examine(content), demands or Demands(), authenticity, now)
    assert decision.promotes == (decision.name == "accepted") == (not decision.unmet)
    return sorted({rule.split(":")[0] for rule in decision.unmet})


def test_isolation_promotes_a_sound_confined_success():
    assert rules(s.success()) == []
    assert rules(s.success(), EVERYTHING, Authenticity.VERIFIED, ENDED + HOUR) == []


@pytest.mark.parametrize(
    ("content", "unmet"),
    [
        (s.failure(), ["success"]),
        (s.attested(), ["confined"]),
        (allowed_write(), ["diagnosticPathsIsolated"]),
        (s.running(), ["confined", "diagnosticPathsIsolated", "success"]),
        (s.failure() | {"status": "success"}, ["sound"]),
        (s.success() | {"level": True}, ["schema", "sound"]),
        (s.original(), ["schema"]),
    ],
)
def test_isolation_names_each_unmet_rule(content, unmet):
    assert rules(content) == unmet


@pytest.mark.parametrize(
    ("edits", "now", "unmet"),
    [
        ({}, ENDED + HOUR + timedelta(seconds=1), "fresh"),
        ({}, ENDED - timedelta(minutes=6), "fresh"),
        ({"versions.commit": "a" * 40}, ENDED, "commit"),
        ({"versions.commit": None}, ENDED, "commit"),
        ({"versions.clean": False}, ENDED, "commit"),
        ({"versions.clean": None}, ENDED, "commit"),
        ({"plan.sha256": "a" * 64}, ENDED, "plan"),
        ({"givenVars": ["port"]}, ENDED, "plan"),
        ({"allowances": [s.allowance("connect", reason=GIVEN_WITH_ALLOW)]}, ENDED, "plan"),
        ({"warnings": [s.finding("OUTSIDE_SIGNAL", "journey")]}, ENDED, "warnings"),
    ],
)
def test_a_demand_holds_only_on_request(edits, now, unmet):
    content = changed(s.success(), edits)
    assert rules(content, EVERYTHING, now=now) == [unmet]
    assert rules(content, now=now) == []


def test_a_run_that_never_ended_is_not_fresh():
    assert "fresh" in rules(s.running(), EVERYTHING)


@pytest.mark.parametrize("state", [a for a in Authenticity if a is not Authenticity.VERIFIED])
def test_a_demanded_signature_must_verify(state):
    assert rules(s.success(), authenticity=state) == ["signed"]


@pytest.mark.parametrize(("age", "status"), [("2h", 0), ("119m", 1), ("7200", 0), ("1d", 0)])
def test_max_age_counts_from_the_end_of_the_run(tmp_path, age, status):
    words = ["receipts", "accept", "--policy", "isolation", "--max-age", age]
    with freeze_time(ENDED + 2 * HOUR):
        assert main([*words, f"receipt={save(tmp_path / 'r.json', s.success())}"]) == status


@pytest.mark.parametrize(
    ("proof", "idle", "decision"),
    [
        (TUI, TUI, "same_tui_visible_attach_accepted"),
        (RESUME, RESUME, "visible_surface_spike_passed_not_same_tui"),
        (*["remote_control_visible_prompt"] * 2, "visible_surface_spike_passed_not_same_tui"),
        (TUI, None, "runtime_idle_evidence_required"),
        (TUI, RESUME, "runtime_idle_evidence_required"),
        (RESUME, TUI, "runtime_idle_evidence_required"),
        ("headless", "headless", "visible_session_proof_required"),
        ([TUI], TUI, "visible_session_proof_required"),
    ],
)
def test_visible_proof_gives_the_first_decision_that_fits(proof, idle, decision):
    made = visible_proof.decide(fixture(PROOF, proof), idle and fixture(IDLE, idle))
    assert made.name == decision
    assert made.promotes == (proof == idle == TUI) == (not made.unmet)


@pytest.mark.parametrize(
    ("name", "path"), [*(("proof", p) for p in PROOF), *(("idle", p) for p in IDLE)]
)
def test_each_value_must_be_literally_right(name, path):
    right = (PROOF | IDLE)[path]
    decision = {"proof": "visible_session_proof_required", "idle": "runtime_idle_evidence_required"}
    for wrong in (not right, int(right), str(right).lower(), None, ...):
        files = {"proof": fixture(PROOF), "idle": fixture(IDLE)}
        changed(files[name], {path: wrong})
        unmet = [f"{name}: {path} must be {str(right).lower()}"]
        assert visible_proof.decide(**files) == (decision[name], False, unmet)


def test_a_group_of_the_wrong_type_fails_all_its_rules():
    assert len(visible_proof.decide(fixture(PROOF) | {"boundary": []}, fixture(IDLE)).unmet) == 5


@pytest.mark.parametrize(
    ("extra", "kind"),
    [
        ({"note": "see /home/someone/log"}, "an absolute path"),
        ({"note": ["Bearer abc12345"]}, "a bearer"),
        ({"note": "run 123e4567-e89b-12d3-a456-426614174000"}, "a local id"),
        ({"note": "$ ls\nnotes.txt"}, "command output"),
        ({"note": "word " * 41}, "command output"),
        ({"a\nb": True}, "command output"),
        ({"run": {"sessionId": "abc"}}, "a local id"),
        ({"agent_pid": 4242}, "a local id"),
        ({"api_key": "abc"}, "a credential"),
        ({"stdout": ["ok"]}, "command output"),
    ],
)
def test_a_fixture_that_is_not_public_safe_is_named(extra, kind):
    assert list(visible_proof.unsafe_parts(fixture(PROOF) | fixture(IDLE) | {"pid": None})) == []
    (part,) = visible_proof.unsafe_parts(fixture(PROOF) | extra)
    assert kind in part


def test_accept_prints_the_decision_and_exits_by_it(world):
    save(world.project / "proof.json", fixture(PROOF))
    (world.project / "idle.json").write_bytes(s.encode(fixture(IDLE)).decode().encode("utf-16"))
    words = ("receipts", "accept", "--policy", "visible-proof", "proof=proof.json")
    both, alone = world.cli(*words, "idle=idle.json"), world.cli(*words, "--json")
    assert (both.status, both.stdout) == (0, "same_tui_visible_attach_accepted\n")
    assert alone.status == 1
    assert orjson.loads(alone.stdout)["decision"] == "runtime_idle_evidence_required"
    assert orjson.loads(alone.stdout)["unmet"][0].startswith("idle: ")


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("visible-proof proof=unsafe.json", "not public-safe: note holds an absolute path"),
        ("visible-proof proof=proof.json idle=unsafe.json", "not public-safe"),
        ("visible-proof proof=list.json", "a fixture is a JSON object"),
        ("visible-proof idle=proof.json", "proof=FILE is missing"),
        ("visible-proof proof=proof.json --key=k.pub", "--key belongs to the isolation policy"),
        ("isolation r.json", "takes receipt=FILE"),
        ("isolation receipt=r.json idle=r.json", "takes receipt=FILE"),
        ("isolation receipt=r.json receipt=r.json", "given twice"),
        ("isolation receipt=proof.json", "no receipt"),
        ("isolation receipt=r.json --max-age=", "is no age"),
        ("isolation receipt=r.json --commit=", "needs all 40 hex digits"),
        ("isolation receipt=r.json --commit=c0ffeec", "needs all 40 hex digits"),
        (f"isolation receipt=r.json --plan-sha256={'g' * 64}", "needs all 64 hex digits"),
        ("isolation receipt=r.json --key=", "cannot read"),
    ],
)
def test_bad_input_gives_no_decision(tmp_path, monkeypatch, capfd, words, cause):
    monkeypatch.chdir(tmp_path)
    unsafe = fixture(PROOF) | {"note": "/home/someone"}
    for name, content in {
        "r": s.success(),
        "proof": fixture(PROOF),
        "unsafe": unsafe,
        "list": [],
    }.items():
        save(tmp_path / f"{name}.json", content)
    assert main(["receipts", "accept", "--policy", *words.split()]) == 2
    out, err = capfd.readouterr()
    assert out == ""
    assert cause in err
    assert "someone" not in err
