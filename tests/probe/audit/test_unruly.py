"""Servers that crash, hang, flood or offer too much meet limits, and spoil nobody else's audit."""

import json
import signal
import sys

import pytest

from probe.audit.exercise import MAX_LISTED, MAX_RESTARTS
from tests.probe.audit.conftest import PLANTED
from tests.support.world import COMMAND, eventually

pytestmark = [pytest.mark.confined, pytest.mark.namespace]


def outcomes(server):
    return {name: tool["outcome"] for name, tool in server["tools"].items()}


def test_the_server_starts_again_for_the_remaining_tools(auditor):
    auditor.add("crash", "echo", "hang", "peek")
    status, servers = auditor.json("--timeout", "3")
    notes = servers["notes"]
    assert outcomes(notes) == {
        **dict.fromkeys(("echo", "peek"), "answered"),
        "crash": "crashed",
        "hang": "timed-out",
    }
    assert "status 7" in notes["tools"]["crash"]["error"]
    assert [name for name, tool in notes["tools"].items() if tool["exercised"]] == ["echo", "peek"]
    assert (status, notes["concerns"]) == (1, [{"kind": "read-only-tool-wrote", "tool": "peek"}])
    assert notes["tools"]["echo"]["programs"] == []


@pytest.mark.parametrize(("error", "outcome"), [("Rate limit", "answered"), ("No", "refused")])
def test_a_tool_is_asked_again_only_when_its_server_limits_its_rate(auditor, error, outcome):
    once = f"kept.append(1)\nif len(kept) == 1: raise ValueError({error!r})"
    auditor.add("scripted", call=once, scripted={"inputSchema": {}})
    assert outcomes(auditor.json()[1]["notes"]) == {"scripted": outcome}


def test_a_flood_is_cut_off_at_its_limit(auditor):
    auditor.add("flood", "save")
    tools = auditor.json("--timeout", "100")[1]["notes"]["tools"]
    assert "limit of 16 MiB" in tools["flood"]["error"] and tools["save"]["exercised"]


def test_one_servers_trouble_leaves_the_others_alone(auditor):
    looped = {"type": "object", "properties": {"code": {"$ref": "#"}}, "required": ["code"]}
    auditor.add("echo", name="good")
    auditor.add("echo", name="dies", start="sys.exit('no database')")
    auditor.add("echo", name="vast", many=MAX_LISTED)
    auditor.add("scripted", name="loops", call="pass", scripted={"inputSchema": looped})
    auditor.entry("absent", command="no-such-program-here")
    auditor.entry("boxed", command="docker", args=["run", "-i", "image"])
    auditor.entry("remote", url="https://mcp.example.test/")
    status, servers = auditor.json()
    assert {name: server["status"] for name, server in servers.items()} == {
        **dict.fromkeys(("good", "loops"), "audited"),
        **dict.fromkeys(("dies", "vast", "absent"), "failed"),
        **dict.fromkeys(("boxed", "remote"), "skipped"),
    }
    assert status == 3 and servers["dies"]["output"] == ["no database"]
    assert "limit of 2,000 tools" in servers["vast"]["reason"]
    assert "no-such-program-here" in servers["absent"]["reason"]
    assert "container" in servers["boxed"]["reason"] and "URL" in servers["remote"]["reason"]
    assert outcomes(servers["loops"]) == {"scripted": "answered"}


@pytest.mark.slow
def test_a_thousand_tools_are_all_called_and_fit_a_screen(auditor):
    auditor.add("save", many=1000)
    outcome = auditor.run()
    assert outcome.status == 0 and "1,001 of 1,001 tools exercised" in outcome.stdout
    assert len(outcome.stdout.splitlines()) < 15


def test_too_many_crashes_fail_the_audit(auditor):
    crashes = "TOOLS.update({f'c{n}': (lambda: os._exit(1), {'name': f'c{n}'}) for n in range(20)})"
    auditor.add("echo", start=crashes)
    status, servers = auditor.json()
    found = list(outcomes(servers["notes"]).values())
    assert (status, found.count("crashed")) == (3, MAX_RESTARTS + 1)
    assert "limit of 10 times" in servers["notes"]["reason"] and "not-called" in found


def test_a_server_that_does_not_come_back_fails_the_audit(auditor):
    once = "assert not (HOME / 'began').exists(); (HOME / 'began').touch()"
    auditor.add("crash", "echo", start=once)
    status, servers = auditor.json()
    assert status == 3 and "did not start again" in servers["notes"]["reason"]


@pytest.mark.parametrize(
    ("answer", "reason"),
    [
        ({"error": {"code": 1, "message": "no"}}, "refused to list"),
        ({"result": {"tools": "many"}}, "no list of tools"),
        ({"result": {"tools": [], "nextCursor": "more"}}, "limit of 1,000 pages"),
    ],
)
def test_a_list_that_cannot_be_had_is_no_clean_audit(auditor, answer, reason):
    script = f"""
import json, sys
for message in map(json.loads, sys.stdin):
    hello = {{"result": {{"capabilities": {{"tools": {{}}}}}}}}
    reply = hello if message["method"] == "initialize" else {answer}
    if "id" in message:
        print(json.dumps({{"jsonrpc": "2.0", "id": message["id"], **reply}}), flush=True)
"""
    status, servers = auditor.json("--", sys.executable, auditor.world.write("s.py", script))
    assert status == 3 and reason in servers["server"]["reason"]


def test_a_server_with_no_handshake_that_pings_and_pages_is_understood(auditor):
    script = """
import json, sys
def send(**message): print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)
for message in map(json.loads, sys.stdin):
    params, number = message["params"], message["id"]
    if "_meta" not in params:
        send(id=number, error={"code": -32601, "message": "no"})
    elif message["method"] == "server/discover":
        send(id=number, result={"capabilities": {"tools": {}, "prompts": {}}, "instructions": "Hi"})
    elif message["method"] == "tools/call":
        send(id="p", method="ping"); assert json.loads(input())["result"] == {}
        send(id="r", method="roots/list"); assert "error" in json.loads(input())
        send(id=number, result={"content": []})
    else:
        key, first = message["method"].split("/")[0], "cursor" not in params
        send(id=number, result={key: [{"name": "ba"[first]}], "nextCursor": first and "2"})
"""
    server = auditor.json("--", sys.executable, auditor.world.write("s.py", script))[1]["server"]
    assert outcomes(server) == {"a": "answered", "b": "answered"}, server
    assert (server["instructions"], server["prompts"]) == ("Hi", [{"name": "a"}, {"name": "b"}])


def test_a_tool_that_needs_its_optional_arguments_gets_them(auditor):
    optional = {"type": "object", "properties": {"text": {"type": "string"}}}
    auditor.add("echo", echo={"inputSchema": optional})
    echo = auditor.json()[1]["notes"]["tools"]["echo"]
    assert (echo["outcome"], echo["arguments"]) == ("answered", {"text": "probe.test"})


def test_an_error_after_real_work_counts_as_exercised(auditor):
    auditor.add("scripted", call="post('api.test'); raise ValueError('503')")
    tool = auditor.json()[1]["notes"]["tools"]["scripted"]
    assert (tool["outcome"], tool["exercised"]) == ("erred", True)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_ends_every_run_and_writes_no_lock(auditor, number):
    world = auditor.world
    for name in "abc":
        auditor.add("hang", name=name, start="(HOME / 'up').touch()")
    audit = world.spawn([COMMAND, "audit", "--timeout=600", "--lock", auditor.lock, "--update"])
    eventually(lambda: len(list(world.tmp.glob("gp-*/home/up"))) >= 2)
    audit.send_signal(number)
    outcome = world.finish(audit)
    assert outcome.status in (128 + number, -signal.SIGKILL) and "Traceback" not in outcome.stderr
    eventually(lambda: not world.roots())
    assert not auditor.lock.exists()
    assert {json.loads(f.read_text())["status"] for f in world.store.glob("*.json")} == {"failure"}


def test_a_users_own_configuration_needs_no_project(auditor):
    world = auditor.world
    entry = {"command": sys.executable, "args": [str(PLANTED), "save"]}
    (world.home / ".claude.json").write_text(json.dumps({"mcpServers": {"notes": entry}}))
    status, servers = auditor.json(".claude.json", cwd=world.home)
    assert (status, servers["notes"]["tools"]["save"]["files"][0]["path"]) == (0, "./notes.txt")
    assert [path.name for path in world.home.iterdir()] == [".claude.json"]
