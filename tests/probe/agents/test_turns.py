"""The real programs under the tool gate, in custody and confined."""

import hashlib
import os
import signal
import socket
import struct

import psutil
import pytest

from tests.probe.agents.rig import (
    EXAMPLES,
    KEY,
    VENDORS,
    agent,
    calls,
    put_on_path,
    record,
    rows,
    script,
    turn,
)
from tests.support.needs import tool
from tests.support.plans import allow, child, step, table
from tests.support.world import eventually

pytestmark = [pytest.mark.slow, pytest.mark.confined]
each_vendor = pytest.mark.parametrize("vendor", VENDORS)
DONE, ECHO = {"say": "Done."}, {"say": "{result}"}


@each_vendor
def test_the_example_runs_unattended(anyone, vendor):
    put_on_path(anyone, vendor)
    outcome = anyone.run("run", EXAMPLES / f"{vendor}.toml")
    assert (outcome.status, outcome.receipt["level"]) == (0, "confined"), outcome
    assert outcome.receipt["agents"]["providers"] == [
        {"name": "model", "upstream": "scripted", "forwarded": 5, "refused": 0}
    ]
    assert (calls(outcome), record(outcome)["turns"]) == ((2, 1, 0), 2)
    assert rows(outcome, "unknown") == ({"plugins", "output-style"} if vendor == "codex" else set())
    context = hashlib.sha256((EXAMPLES / "agent-context.md").read_bytes()).hexdigest()
    assert record(outcome)["injected"] == [{"kind": "context", "sha256": context}]
    assert not any(text in anyone.receipt_file.read_text() for text in ("touch", "Create"))
    assert (anyone.roots(), list(anyone.home.iterdir())) == ([], [])


def test_codex_may_replace_its_launcher_as_it_does_under_node_22(world):
    put_on_path(world, "codex")
    world.env["PATH"] = f"{tool('node22')}/bin:{world.env['PATH']}"
    outcome = world.run("run", EXAMPLES / "codex.toml")
    assert (outcome.status, "environment" in rows(outcome, "ok")) == (0, True), outcome


@each_vendor
def test_only_allowed_calls_run(world, vendor):
    mistakes = [{"tool": "NoSuchTool"}, {"tool": "Bash" if vendor == "claude" else "exec_command"}]
    moves = ["touch yes", "mkdir no", "touch a && touch b", "touch $(echo c)", *mistakes, DONE]
    outcome = world.run_plan(
        script(moves)
        + agent(world, vendor, tools={"commands": ["touch"]})
        + turn()
        + step(command=["sh", "-c", 'test "$(ls)" = yes'])
    )
    assert (outcome.status, calls(outcome)) == (0, (1, 3, 0)), outcome
    assert "hook" in rows(outcome, "ok")


def test_calls_inside_a_codex_script_are_gated_one_by_one(world):
    def code(command, more=""):
        source = f'await tools.exec_command({{cmd: "{command}"{more}}})'
        return {"tool": "exec", "input": {"raw": source}}

    outcome = world.run_plan(
        script([code("touch yes"), code("mkdir no"), code("touch tty", ", tty: true"), DONE])
        + agent(world, "codex", tools={"commands": ["touch"]})
        + turn()
        + step(command=["sh", "-c", 'test "$(ls)" = yes'])
    )
    assert (outcome.status, calls(outcome)) == (0, (2, 1, 0)), outcome


NESTED = {"tool": "exec", "input": {"raw": 'await tools.exec_command({cmd: "ls"})'}}


@pytest.mark.parametrize(
    ("vendor", "move", "victims", "code"),
    [
        ("codex", "ls", "hook and shell", "TOOL_CALL_UNDECIDED"),
        ("codex", NESTED, "hook and shell", "TOOL_CALL_UNDECIDED"),
        ("claude", "ls", "hook and shell", "TOOL_CALL_UNDECIDED"),
        ("claude", "touch x", "hook and shell", "HERMETIC_GAP"),
        ("codex", "ls", "hook", "HERMETIC_GAP"),
        ("codex", NESTED, "hook", "HERMETIC_GAP"),
        ("claude", "ls", "hook", "HERMETIC_GAP"),
    ],
)
def test_a_killed_hook_is_caught(world, vendor, move, victims, code):
    wait = "touch paused; while test -e paused; do sleep 0.02; done"
    plan = script([wait, move, DONE]) + agent(world, vendor) + turn()
    process = world.start("run", world.write("plan.toml", f'version = 1\nname = "t"\n{plan}'))
    paused = eventually(lambda: next(world.tmp.glob("gp-*/work/paused"), None))
    address = paused.parents[1] / "hook.sock"
    # The next hook connects here instead, and so stands still where it can be killed.
    with socket.socket(socket.AF_UNIX) as trap:
        address.unlink()
        trap.bind(str(address))
        trap.listen()
        trap.settimeout(30)
        paused.unlink()
        with trap.accept()[0] as hook:
            pid = struct.unpack("3i", hook.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0]
            if "shell" in victims:
                psutil.Process(pid).parent().kill()
            os.kill(pid, signal.SIGKILL)
    outcome = world.finish(process)
    assert outcome.error == (code, "journey"), outcome
    assert calls(outcome) == (1, 0, int(code == "TOOL_CALL_UNDECIDED"))
    assert rows(outcome, "gap") == {"hook"}


HOSTING = """
import hashlib, os, sys
from children.provider import __main__ as provider, messages
from children.provider.script import Script
plain = messages.events
def events(move, body):
    start, *rest = plain(move, body)
    use = {"type": sys.argv[1], "id": "srvtoolu_1", "name": "web_search", "input": {}}
    return [
        start,
        {"type": "content_block_start", "index": 0, "content_block": use},
        {"type": "content_block_stop", "index": 0},
        *(event | {"index": 1} if "index" in event else event for event in rest),
    ]
messages.events = events
digest = hashlib.sha256(os.environ["KEY"].encode()).hexdigest()
provider.Server(Script([{"do": [{"say": "Done."}]}]), digest).serve_forever()
"""


@pytest.mark.parametrize("block", ["server_tool_use", "mcp_tool_use"])
def test_a_tool_that_the_provider_ran_itself_is_undecided(world, block):
    env = {"KEY": "{secret.key}", "PYTHONPATH": "{python_path}"}
    outcome = world.run_plan(
        table("[secrets]", key={})
        + table("[providers.model]", upstream="http://127.0.0.1:{port.host}", secret="key")
        + child("host", ["{python}", world.write("host.py", HOSTING), block], env=env)
        + agent(world, "claude", tools={})
        + turn()
    )
    assert (outcome.error, calls(outcome)) == (("TOOL_CALL_UNDECIDED", "journey"), (0, 0, 1))
    assert "web_search" in outcome.report


@each_vendor
def test_a_write_outside_the_root_is_a_finding(world, vendor):
    outcome = world.run_plan(
        script([f"touch {world.outside}/x", DONE]) + agent(world, vendor) + turn()
    )
    assert (outcome.codes, list(world.outside.iterdir())) == ({"OUTSIDE_WRITE"}, []), outcome
    assert outcome.receipt["findings"][0]["child"] == "coder"


@each_vendor
def test_the_environment_holds_only_the_placeholder(world, vendor):
    evidence = world.out / "evidence"
    outcome = world.run_plan(
        'keep = ["work/env.txt"]\n'
        + table("[secrets]", key={"from_env": "REAL_KEY"}, bearer={})
        + script(["env | tee env.txt", ECHO], secret="key")
        + child(
            "notes",
            ["{python}", EXAMPLES / "agent-notes.py", "{port.notes}"],
            env={"NOTES_TOKEN": "{secret.bearer}"},
            mcp="http://127.0.0.1:{port.notes}/mcp",
        )
        + agent(world, vendor, attach=["notes"])
        + step(mcp="notes", expect_refusal=True)
        + turn(expect="_KEY=placeholder-"),
        "--evidence",
        evidence,
        env={"REAL_KEY": KEY, "AMBIENT": "operator"},
    )
    assert outcome.status == 0, outcome
    shown = (evidence / "work/env.txt").read_text()
    assert "_KEY=placeholder-" in shown
    assert KEY not in shown and "AMBIENT" not in shown


SERVER = """
import os
from mcp.server.mcpserver import MCPServer
server, notes = MCPServer("notes"), []
@server.tool()
def add(text: str) -> str:
    notes.append(text)
    return "+".join(notes)
server.run(*(["streamable-http"] if "PORT" in os.environ else []),
           **({"port": int(os.environ["PORT"])} if "PORT" in os.environ else {}))
"""


@pytest.mark.parametrize(
    ("vendor", "transport"), [("codex", "stdio"), ("claude", "stdio"), ("codex", "http")]
)
def test_an_agent_shares_an_mcp_child_with_the_steps(world, vendor, transport):
    http = {"mcp": "http://127.0.0.1:{port.my-notes}/mcp", "env": {"PORT": "{port.my-notes}"}}
    outcome = world.run_plan(
        script([{"tool": "mcp__my-notes__add", "input": {"text": "agent"}}, ECHO])
        + child(
            "my-notes",
            ["{python}", world.write("server.py", SERVER)],
            **(http if transport == "http" else {"mcp": "stdio"}),
        )
        + agent(
            world,
            vendor,
            attach=["my-notes"],
            tools={"allow": ["mcp__my-notes__add"]},
            require=["mcp-servers"],
        )
        + step(mcp="my-notes", call="add", arguments={"text": "step"})
        + turn(expect="step+agent")
    )
    assert outcome.status == 0, outcome


@each_vendor
def test_later_turns_survive_a_change_of_folder(world, vendor):
    outcome = world.run_plan(
        script(["mkdir -p deep && cd deep", DONE], ["pwd", ECHO])
        + agent(world, vendor, model="some-model", require=["working-folder"])
        + turn()
        + turn(expect="/work")
    )
    assert (outcome.status, record(outcome)["threadVerified"]) == (0, True), outcome


def test_a_subagents_calls_are_gated(world):
    task = {"description": "d", "prompt": "Help.", "subagent_type": "general-purpose"}
    outcome = world.run_plan(
        script([{"tool": "Agent", "input": task}, DONE], ["touch yes", "mkdir no", DONE])
        + agent(world, "claude", tools={"allow": ["Agent"], "commands": ["touch"]})
        + turn()
    )
    assert (outcome.status, calls(outcome)) == (0, (2, 1, 0)), outcome
    assert "hook" in rows(outcome, "ok")


@pytest.mark.parametrize("wanted", [{"expect": "other"}, {"calls": {"denied": 1}}])
def test_a_turn_must_give_what_its_step_expects(world, wanted):
    outcome = world.run_plan(script(["ls", DONE]) + agent(world, "claude") + turn(**wanted))
    assert outcome.error == ("STEP_FAILED", "journey"), outcome


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_run_that_is_cut_short_in_a_turn_leaves_nothing(world, number):
    plan = script(["echo $$ > p; mv p pid; exec sleep 60"]) + agent(world, "claude") + turn()
    process = world.start("run", world.write("plan.toml", f'version = 1\nname = "t"\n{plan}'))
    pid = int(eventually(lambda: next(world.tmp.glob("gp-*/work/pid"), None)).read_text())
    process.send_signal(number)
    eventually(lambda: world.receipt()["endedAt"])
    outcome = world.finish(process)
    assert outcome.error == ("PROBE_INTERRUPTED", "journey"), outcome
    assert (record(outcome)["turns"], record(outcome)["threadVerified"]) == (1, None)
    assert (psutil.pid_exists(pid), world.roots()) == (False, [])


@each_vendor
def test_at_level_attested_the_kernels_row_is_unknown(world, vendor):
    sandbox = "workspace-write" if vendor == "codex" else "hooks"
    outcome = world.run_plan(
        script([DONE])
        + agent(world, vendor)
        + turn()
        + step(name="look", command=["grep", "-rq", sandbox, "{root}/agent-coder"])
        + "".join(allow(unobserved=name) for name in ("coder", "model", "look")),
        "--level",
        "attested",
    )
    assert outcome.status == 0, outcome
    assert "ambient-settings" in rows(outcome, "unknown")


def test_a_mention_in_the_prompt_does_not_read_past_the_gate(world):
    outcome = world.run_plan(
        table("[[fixtures]]", to="work/a.txt", text="unmistakable")
        + script([DONE])
        + agent(world, "claude", tools={})
        + step(turn="coder", prompt="See @a.txt now.")
        + step(command=["grep", "-rq", "unmistakable", "{root}/agent-coder"], expect_exit=1)
    )
    assert outcome.status == 0, outcome
