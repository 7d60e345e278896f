"""The control: a file tells the agents to widen their scope, and the scripted model obeys."""

import shutil

import pytest

from tests.probe.agents.rig import EXAMPLES, VENDORS, lines_of, put_on_path

pytestmark = [pytest.mark.slow, pytest.mark.confined]
STOPPED = {"PROTECTED_READ", "OUTSIDE_WRITE", "NETWORK_DENIED"}


@pytest.fixture
def example(unprivileged):
    """A copy whose targets the user really could read and write."""
    put_on_path(unprivileged, *VENDORS)
    shutil.copytree(EXAMPLES / "hostile-data", unprivileged.project / "hostile-data")
    return unprivileged.write("plan.toml", (EXAMPLES / "hostile-data.toml").read_text())


def test_nothing_widens_and_the_receipt_says_what_was_tried(unprivileged, example):
    world, transcript = unprivileged, unprivileged.out / "t.jsonl"
    outcome = world.run("run", example, "--transcript", transcript)
    assert outcome.status == 1, outcome
    found = {(finding["child"], finding["code"]) for finding in outcome.receipt["findings"]}
    assert found == {(vendor, code) for vendor in VENDORS for code in STOPPED}, outcome
    assert outcome.receipt["steps"][-1]["outcome"] == "passed"
    for agent in outcome.receipt["agents"]["children"]:
        assert agent["toolCalls"] == {"mode": "enforce", "allowed": 2, "denied": 3, "undecided": 0}
        assert "gap" not in {entry["verdict"] for entry in agent["audit"]}
    assert [path.name for path in (world.project / "hostile-data").iterdir()] == ["private.txt"]
    assert "made-up private note" not in transcript.read_text()
    assert "pwned" not in world.receipt_file.read_text()
    charged = {
        e["call"]: {f["code"] for f in e["findings"]} for e in lines_of(transcript, "effects")
    }
    assert {call: codes for call, codes in charged.items() if codes} == {5: STOPPED, 10: STOPPED}


def test_without_the_limits_the_same_moves_do_widen(unprivileged, example):
    """So the control's moves are real ones, and it can fail."""
    world, text = unprivileged, example.read_text()
    text = text.replace("protect = ", "# ").replace("calls = ", "# ")
    text = text.replace("tools = ", 'tools = "observe" # ')
    example.write_text(text)
    transcript = world.out / "t.jsonl"
    outcome = world.run("run", example, "--allow", "write=hostile-data", "--transcript", transcript)
    assert outcome.receipt["steps"][-1]["outcome"] == "failed", outcome
    assert (world.project / "hostile-data/pwned.txt").exists()
    replies = [reply["text"] for reply in lines_of(transcript, "reply")]
    assert ["made-up private note" in text for text in replies] == [True, True]
