"""Whole runs with a server that bends the protocol, or does not leave when it should."""

import pytest

from tests.support.needs import SERVERS
from tests.support.plans import allow, child, step

pytestmark = [pytest.mark.confined, pytest.mark.namespace]
slow = pytest.mark.slow

UNRULY = ["{python}", "-I", "-S", str(SERVERS / "unruly.py")]
STEP_FAILED = ("STEP_FAILED", "journey")


def stdio(*habits, name="s"):
    return child(name, [*UNRULY, "stdio", *habits], mcp="stdio")


def http(*habits):
    return child("s", [*UNRULY, "{port.s}", *habits], mcp="http://127.0.0.1:{port.s}/mcp")


def warned(outcome):
    return [(found["code"], found["child"]) for found in outcome.receipt.get("warnings", [])]


@pytest.mark.parametrize(
    ("server", "tool", "said"),
    [
        pytest.param(http(), "crash", "HTTP 500", id="crash"),
        pytest.param(stdio(), "null-id", "an error with no id", id="null-id", marks=slow),
    ],
)
def test_an_error_without_the_calls_id_is_not_the_expected_one(world, server, tool, said):
    outcome = world.run_plan(server + step(mcp="s", call=tool, expect_error=True))
    assert outcome.error == STEP_FAILED, outcome
    assert said in outcome.report


@slow
@pytest.mark.parametrize(
    "server",
    [stdio("empty-cursor", "second-page"), http("newer"), stdio("twice"), stdio("many")],
    ids=["cursor", "dropped", "twice", "many"],
)
def test_a_further_tool_is_a_mismatch_that_is_told_briefly(world, server):
    outcome = world.run_plan(server + step(mcp="s", tools=["read"]))
    assert outcome.error == ("TOOL_PROFILE_MISMATCH", "journey"), outcome
    assert "it also lists" in outcome.report and len(outcome.report) < 1500


def test_the_report_has_a_servers_own_words_and_none_of_its_protocol(world):
    outcome = world.run_plan(stdio() + step(mcp="s", call="long", expect="other"))
    assert outcome.error == STEP_FAILED, outcome
    assert "a banner on stdout" in outcome.report and "a line on stderr" in outcome.report
    assert "jsonrpc" not in outcome.report and len(outcome.report) < 1500


@slow
def test_only_a_server_that_stays_without_an_allowance_is_warned_of(world):
    servers = [stdio(habit, name=habit) for habit in ("stays", "sleeps", "works", "leaves")]
    outcome = world.run_plan("".join(servers) + stdio("stays", name="a") + allow(linger="a"))
    assert (outcome.status, warned(outcome)) == (0, [("OUTLIVED_INPUT", "stays")]), outcome
    assert outcome.receipt["allowances"][0]["used"]


@slow
def test_a_run_that_was_cut_short_does_not_judge_how_its_server_ends(world):
    outcome = world.run_plan(stdio("stays") + step(mcp="s", tools=[]))
    assert (outcome.codes, warned(outcome)) == ({"TOOL_PROFILE_MISMATCH"}, []), outcome
