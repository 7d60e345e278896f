"""The verdicts that no launcher can provoke from a real program."""

from dataclasses import replace
from pathlib import Path

import pytest

from probe.agents import threads
from probe.agents.audit import Observed, audit, worst
from probe.agents.tools.toolgate import Tally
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
        ({"mcp_servers": {"a": False}}, {}, {"mcp-servers": "gap"}),
        ({"mcp_servers": {}}, {}, {"mcp-servers": "gap"}),
        ({"mcp_servers": {}, "mcp_servers_complete": False}, {}, {"mcp-servers": "unknown"}),
        ({"mcp_servers": {"b": True}, "mcp_servers_complete": False}, {}, {"mcp-servers": "gap"}),
    ],
)
def test_one_departure_changes_one_row(said, seen, verdicts):
    assert not_ok(replace(SAID, **said), replace(SEEN, **seen)) == verdicts


def test_a_later_turn_cannot_improve_a_row():
    assert [worst("unknown", other) for other in ("ok", "gap")] == ["unknown", "gap"]


def test_a_nonce_in_two_turns_of_one_record_is_ambiguous():
    with pytest.raises(threads.Refused) as refusal:
        threads.locate("n", [Transcript(Path("a"), "t", ["n", "n"])])
    assert refusal.value.code == "NONCE_AMBIGUOUS"


def test_the_record_must_be_of_the_thread_that_the_agent_reported():
    with pytest.raises(threads.Refused) as refusal:
        threads.confirm(Transcript(Path("a"), "one", []), "other", None, [])
    assert refusal.value.code == "THREAD_CHANGED"


def test_a_row_with_half_a_surrogate_pair_is_still_read():
    lines = [b"chatter\n", rb'{"a": "\ud83d", "b": "\\ud8"}', b"[]", b'{"torn']
    assert list(parse(lines)) == [{"a": "\ufffd", "b": "\\ud8"}]
