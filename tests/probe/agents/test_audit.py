"""The verdicts that no launcher can provoke from a real program."""

import json
from dataclasses import replace
from pathlib import Path

import pytest

from probe.agents import threads
from probe.agents.audit import Observed, audit, worst
from probe.agents.tools.toolgate import Tally
from probe.agents.vendors import claude
from probe.agents.vendors.adapter import Endpoint, Setup
from probe.agents.vendors.record import Account, Transcript, parse

SETUP = Setup(Path("/h"), Path("/w"), Endpoint(""), "", True, None, {"a": Endpoint("")}, [], "Rule")
SAID = Account(
    version="1",
    cwd="/w",
    plugins=set(),
    output_style="default",
    own_credential=True,
    mcp_servers={"a": True},
    instructions="One Rule.",
    ambient=[],
)
SEEN = Observed({"A": "1"}, {"A": "1", "SHLVL": "1"}, 1, [], [], [], True, Tally(0, 0, [], 0, True))


def not_ok(said, seen):
    return {row: v for row, (v, _) in audit(SETUP, "1", said, seen).items() if v != "ok"}


def test_what_the_launch_imposed_is_no_evidence():
    assert not_ok(SAID, SEEN) == {}
    verdicts = not_ok(Account(), replace(SEEN, environment=None))
    assert (len(verdicts), set(verdicts.values()), "hook" in verdicts) == (9, {"unknown"}, False)


@pytest.mark.parametrize(
    ("said", "seen", "verdicts"),
    [
        ({}, {"requests": 0}, {"credential-source": "unknown"}),
        ({}, {"managed_files": ["policy"]}, {"ambient-settings": "gap"}),
        ({}, {"environment": {"A": "2"}}, {"environment": "gap"}),
        ({}, {"tally": Tally(1, 0, [], 0, False)}, {"hook": "unknown"}),
        ({}, {"altered_files": ["a"]}, {"injected-files": "gap"}),
        ({}, {"protected_reads": ["a"]}, {"ambient-settings": "gap"}),
        ({}, {"protected_reads": None}, {"ambient-settings": "unknown"}),
        ({}, {"prompt_hook_ran": False}, {"hook": "gap"}),
        ({}, {"tally": Tally(0, 0, [], 1, True)}, {"hook": "gap"}),
        ({"instructions": "Another."}, {}, {"injected-files": "gap"}),
        ({"own_credential": False}, {}, {"credential-source": "gap"}),
        ({"version": "2"}, {}, {"version": "gap"}),
        ({"mcp_servers_complete": False}, {}, {}),
        ({"mcp_servers": {"a": False}}, {}, {"mcp-servers": "gap"}),
        ({"mcp_servers": {}}, {}, {"mcp-servers": "gap"}),
        ({"mcp_servers": {}, "mcp_servers_complete": False}, {}, {"mcp-servers": "unknown"}),
        ({"mcp_servers": {"b": True}, "mcp_servers_complete": False}, {}, {"mcp-servers": "gap"}),
    ],
)
def test_one_departure_changes_one_row(said, seen, verdicts):
    assert not_ok(replace(SAID, **said), replace(SEEN, **seen)) == verdicts


def test_with_no_context_the_instructions_need_no_record():
    verdicts = audit(replace(SETUP, context=""), "1", replace(SAID, instructions=None), SEEN)
    assert verdicts["injected-files"] == ("ok", "")


def test_a_gap_shows_both_sides_in_order():
    verdicts = audit(SETUP, "1", replace(SAID, version="21", plugins={"b", "a"}), SEEN)
    assert verdicts["version"] == ("gap", "the record has 21, and the plan 1")
    assert verdicts["plugins"] == ("gap", "the record has ['a', 'b'], and the plan []")


def test_a_later_turn_cannot_improve_a_row():
    assert [worst("unknown", other) for other in ("ok", "gap")] == ["unknown", "gap"]


@pytest.mark.parametrize(("turns", "code"), [(0, "NONCE_MISSING"), (2, "NONCE_AMBIGUOUS")])
def test_a_nonce_must_be_in_one_turn_of_a_record(turns, code):
    with pytest.raises(threads.Refused) as refusal:
        threads.locate("n", [Transcript(Path("a"), "t", ["n"] * turns)])
    assert refusal.value.code == code


@pytest.mark.parametrize(
    ("recorded", "reported", "earlier", "others", "code"),
    [
        ("one", "other", None, [], "THREAD_CHANGED"),
        (None, None, None, [], "THREAD_CHANGED"),
        ("one", "one", "other", [], "THREAD_CHANGED"),
        ("one", "one", None, ["one"], "THREAD_SHARED"),
    ],
)
def test_the_record_must_be_of_the_agents_own_thread(recorded, reported, earlier, others, code):
    with pytest.raises(threads.Refused) as refusal:
        threads.confirm(Transcript(Path("a"), recorded, []), reported, earlier, others)
    assert refusal.value.code == code


def test_only_a_real_prompt_in_claudes_record_can_hold_the_nonce(world):
    prompt = {"type": "user", "sessionId": "t", "message": {"content": "real"}}
    others = [{"type": "assistant"}, {"isSidechain": True}, {"toolUseResult": {}}]
    rows = [prompt, *(prompt | {"message": {"content": "echo"}} | other for other in others)]
    world.write("projects/p/t.jsonl", "".join(f"{json.dumps(row)}\n" for row in rows))
    assert [record.prompts for record in claude.transcripts(world.project)] == [["real"]]


def test_a_row_with_half_a_surrogate_pair_is_still_read():
    lines = [b"chatter\n", rb'{"a": "\ud83d", "b": "\\ud8"}', b"[]", b'{"torn']
    assert list(parse(lines)) == [{"a": "\ufffd", "b": "\\ud8"}]
