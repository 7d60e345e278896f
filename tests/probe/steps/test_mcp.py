"""MCP steps against a server with the habits of real ones."""

import pytest

from tests.support.needs import SERVERS
from tests.support.plans import allow, child, step

pytestmark = [pytest.mark.confined, pytest.mark.namespace]
slow = pytest.mark.slow

QUIRKY = ["{python}", "-I", "-S", str(SERVERS / "quirky.py")]
TOOLS = ["reject", "add", "echo", "fail"]
SECRETS = "[secrets.bearer]\n[secrets.planted]\n"
STEP_FAILED = ("STEP_FAILED", "journey")


def server(transport, *quirks, name="s", generation="older", env=(), **keys):
    env = {"PLANTED": "{secret.planted}", **dict(env)}
    if transport == "http":
        env = {"TOKEN": "{secret.bearer}", "PORT": f"{{port.{name}}}", **env}
    url = "stdio" if transport == "stdio" else f"http://127.0.0.1:{{port.{name}}}/mcp"
    return child(name, [*QUIRKY, transport, generation, *quirks], env=env, mcp=url, **keys)


def run(world, *tables, flags=(), **options):
    return world.run_plan(SECRETS + "".join(tables), *flags, **options)


def leakers(outcome):
    found = outcome.receipt["findings"]
    assert {(f["code"], f["place"]) for f in found} == {("SECRET_LEAK", "result")}, outcome
    return {finding["child"] for finding in found}


def test_both_transports_and_generations_give_tools_results_and_errors(world):
    tables = []
    for transport, *quirks in (["stdio"], ["http"], ["http", "json"]):
        for generation in ("older", "newer"):
            name = "-".join([transport, generation, *quirks])
            tables += [
                server(transport, *quirks, name=name, generation=generation),
                step(mcp=name, tools=TOOLS, expect_refusal=transport == "http"),
                step(mcp=name, call="add", arguments={"a": 2, "b": 3}, expect={"sum": 5}),
                step(mcp=name, call="echo", arguments={"text": '{"é": [1]}'}, expect={"é": [1]}),
                step(mcp=name, call="echo", arguments={"text": "in {root}"}, expect="{root}"),
                step(mcp=name, call="resource", expect="inner text"),
                step(mcp=name, call="fail", expect_error="on fire"),
                step(mcp=name, call="reject", expect_error="not today", expect={"code": -32000}),
            ]
    outcome = run(world, *tables)
    assert outcome.status == 0, outcome
    assert [record["outcome"] for record in outcome.receipt["steps"]] == ["passed"] * 42
    assert outcome.receipt["tools"] == TOOLS


def test_a_stdio_server_meets_initialize_first_and_gets_to_say_goodbye(world):
    touchy = server("stdio", "touchy", "floods", expect_files=["work/goodbye"])
    outcome = run(world, touchy, step(mcp="s", call="echo", arguments={"text": "a"}, expect="a"))
    assert outcome.status == 0, outcome


@pytest.mark.parametrize("tools", [TOOLS[1:], pytest.param([*TOOLS, "more"], marks=slow)])
def test_the_tool_list_must_be_exact(world, tools):
    outcome = run(world, server("stdio"), step(mcp="s", tools=tools))
    assert outcome.error == ("TOOL_PROFILE_MISMATCH", "journey"), outcome
    said = "it does not list 'more'" if "more" in tools else "it also lists 'reject'"
    assert said in outcome.report
    assert outcome.receipt["tools"] == []


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"call": "fail"}, "fail gave the error 'the disk is on fire'"),
        ({"call": "echo", "expect_error": True}, "echo gave the result"),
        pytest.param({"call": "fail", "expect_error": "flooded"}, "on fire", marks=slow),
        pytest.param({"call": "reject"}, "not today", marks=slow),
        pytest.param({"call": "resource", "expect": "outer"}, "inner text", marks=slow),
        pytest.param({"call": "shapeless", "expect_error": True}, "not valid", marks=slow),
        pytest.param({"call": "hang", "timeout": 0.2}, "time ran out", marks=slow),
    ],
)
def test_a_wrong_answer_fails_its_step_and_ends_the_run(world, keys, said):
    outcome = run(world, server("stdio"), step(mcp="s", **keys), step(mcp="s", tools=TOOLS))
    assert outcome.error == STEP_FAILED, outcome
    assert said in outcome.report
    assert [record["outcome"] for record in outcome.receipt["steps"]] == ["failed"]
    assert ("Time ran out." in outcome.report) == ("timeout" in keys)


@pytest.mark.parametrize(
    ("tool", "said"),
    [
        ("page", "HTTP 500"),
        pytest.param("forbidden", "HTTP 401", marks=slow),
        pytest.param("shapeless", "not valid MCP", marks=slow),
    ],
)
def test_trouble_with_the_transport_is_not_the_expected_error(world, tool, said):
    quiet = server("http", env={"PLANTED": ""})
    outcome = run(world, quiet, step(mcp="s", call=tool, expect_error=True))
    assert outcome.error == STEP_FAILED, outcome
    assert said in outcome.report


@pytest.mark.parametrize("transport", ["stdio", "http"])
@slow
def test_a_crash_during_a_call_is_the_childs_failure(world, transport):
    outcome = run(world, server(transport), step(mcp="s", call="crash", expect_error=True))
    assert outcome.error == ("CHILD_FAILED", "journey"), outcome
    assert outcome.receipt["findings"][0]["exitCode"] == 7


@slow
def test_a_tool_list_that_never_ends_fails(world):
    assert run(world, server("stdio", "endless"), step(mcp="s", tools=TOOLS)).error == STEP_FAILED


@slow
@pytest.mark.parametrize("kind", [["stdio"], ["http"], ["http", "json"]], ids="-".join)
def test_a_reply_may_be_large_up_to_the_limit(world, kind):
    calls = [step(mcp="s", call="big", arguments={"megabytes": n}, expect="end") for n in (3, 17)]
    outcome = run(world, server(*kind), *calls)
    assert [record["outcome"] for record in outcome.receipt["steps"]] == ["passed", "failed"]


@pytest.mark.parametrize(
    ("quirk", "said"),
    [
        ("open", "`initialize` with no bearer got HTTP 200"),
        pytest.param("any-bearer", "`initialize` with a wrong bearer", marks=slow),
        pytest.param("guards-handshake", "`tools/list` with no bearer", marks=slow),
    ],
)
def test_a_server_that_lets_strangers_in_fails_the_refusal_step(world, quirk, said):
    lax = server("http", quirk, generation="newer", env={"TOKEN": ""} if quirk == "open" else {})
    outcome = run(world, lax, step(mcp="s", expect_refusal=True))
    assert outcome.error == STEP_FAILED, outcome
    assert said in outcome.report


@slow
def test_a_secret_is_found_wherever_a_server_sends_it(world):
    kinds = [["tells"], ["tells", "escapes"], ["notifies"], ["describes"], ["greets"]]
    kinds = [[transport, *quirks] for transport in ("stdio", "http") for quirks in kinds]
    kinds += [["stdio", "notifies", "escapes"], ["http", "tells", "json", "gzip"]]
    kinds += [["http", "header"], ["http", "blurts"]]
    tables = []
    for kind in [*kinds, ["stdio"], ["http"]]:
        name = "-".join(kind)
        tables.append(server(*kind, name=name))
        tables.append(step(mcp=name, tools=TOOLS, call="echo", expect_refusal=kind[0] == "http"))
    value = "madé-up-planted-välue"
    plan = SECRETS + 'from_env = "PLANTED"\n' + "".join(tables)
    outcome = world.run_plan(plan, env={"PLANTED": value})
    assert leakers(outcome) == set(map("-".join, kinds))
    assert value not in outcome.report + outcome.stderr + str(outcome.receipt)


@slow
def test_a_secret_on_an_error_page_is_found(world):
    outcome = run(world, server("http"), step(mcp="s", call="page"))
    assert outcome.codes == {"SECRET_LEAK", "STEP_FAILED"}, outcome


@slow
def test_an_allowance_lets_one_server_return_a_secret(world):
    tables = [server("http", "tells", name=name) + step(mcp=name, call="echo") for name in "ab"]
    outcome = run(world, *tables, allow(secret_in="a"))
    assert leakers(outcome) == {"b"}
    assert outcome.receipt["allowances"][0]["used"]


@slow
def test_a_redirect_never_takes_the_bearer_elsewhere(world, stranger):
    moving = server("http", env={"ELSEWHERE": f"http://127.0.0.1:{stranger.listen()}/mcp"})
    outcome = run(world, moving, step(mcp="s", call="moved", expect_error=True))
    assert outcome.error == STEP_FAILED, outcome
    assert stranger.heard() is None


@pytest.mark.parametrize(
    ("table", "said"),
    [
        (server("http", env={"TOKEN": "its-own"}), "name the secret that it needs"),
        (server("stdio", "rude"), "no MCP handshake"),
    ],
    ids=["refusal", "error"],
)
@slow
def test_a_hopeless_handshake_is_not_waited_for(world, table, said):
    outcome = run(world, table, flags=("--timeout", "600"))
    assert outcome.error == ("CHILD_NOT_READY", "child-readiness"), outcome
    assert said in outcome.report


@slow
def test_a_silent_server_is_never_ready(world):
    outcome = run(world, server("stdio", "mute"), flags=("--timeout", "3"))
    assert outcome.error == ("CHILD_NOT_READY", "child-readiness"), outcome
    assert outcome.diagnostics["terminationVerified"]


@slow
def test_a_stdio_server_that_exits_at_once_has_failed(world):
    outcome = run(world, child("s", ["true"], mcp="stdio"))
    assert outcome.error == ("CHILD_FAILED", "child-readiness"), outcome
