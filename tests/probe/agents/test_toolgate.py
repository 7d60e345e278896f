import random
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import orjson
import pytest

from probe.agents.tools import toolgate
from probe.agents.tools.hookserver import HookServer
from probe.agents.tools.toolgate import Decision, decide, reconcile, simple_words
from probe.agents.vendors.record import ToolCall
from probe.plan.agent_keys import ToolRules
from tests.support.needs import program

RULES = [ToolRules(allow=["Read", "mcp__notes__*"], commands=["git status", "echo"])]


def allows(command):
    return decide(RULES, "id", "Bash", {"command": command}).allowed


@pytest.mark.parametrize(
    "command",
    [
        "git status",
        "  git   status --short\n",
        "'git' \"status\"",
        "echo 'a; b && $(c) > `d`'",
        'echo "a; b | c" \\; *.py a#b',
        "echo 'two\nlines'",
    ],
)
def test_a_plain_command_matches_its_prefix(command):
    assert allows(command)


@pytest.mark.parametrize(
    "command",
    [
        *("", "git", "git push", "git statusx", "echoes", "/bin/echo", "A=1 echo", "sudo echo"),
        *(f"echo a{joint}id" for joint in (";", " && ", "||", "|", " & ", "\n", "\r", "\\\n")),
        *("echo $(id)", "echo `id`", 'echo "$(id)"', 'echo "`id`"', "echo $HOME", "echo $'a'"),
        *("echo <(id)", "echo a > b", "echo a >> b", "echo < b", "echo <<E\na\nE", "(echo)"),
        *("echo 'open", "echo #'\nid\n'", "echo \\", 'echo "\\\\"; id; "', "echo\0"),
    ],
)
def test_any_other_command_matches_none(command):
    assert not allows(command)


@pytest.mark.parametrize("python", [sys.executable, "/usr/bin/python3"])
def test_an_open_quote_is_no_plain_command_on_any_python(python):
    """Debian's Python 3.11.2 matches some patterns differently from later releases."""
    commands = ["git status a'", 'git status a"', "a 'b' c'd", "a " * 100_000 + "'"]
    code = "import json, re, sys; pattern, commands = json.load(sys.stdin)\n"
    code += "print([c for c in commands if re.fullmatch(pattern, c)])"
    given = orjson.dumps([toolgate._SIMPLE.pattern, [*commands, "a 'b'"]])
    done = subprocess.run([program(python), "-c", code], input=given, capture_output=True)
    assert done.stdout == b"[\"a 'b'\"]\n"
    assert not any(map(simple_words, commands))


def test_a_call_that_cannot_be_judged_is_denied():
    decision = decide([ToolRules(commands=["echo '"])], "id", "Bash", {"command": "echo"})
    assert not decision.allowed and decision.reason.startswith(toolgate.REASON_LEAD)


@pytest.mark.parametrize(
    ("rules", "arguments", "said"),
    [
        ([ToolRules(allow=["Read"])], {"command": "echo"}, "does not allow this tool"),
        (RULES, ["echo"], "one plain command"),
        (RULES, {"command": ["echo"]}, "one plain command"),
        (RULES, {"command": "echo a; id"}, "one plain command"),
    ],
)
def test_a_denial_tells_the_agent_why(rules, arguments, said):
    decision = decide(rules, "id", "Bash", arguments)
    assert not decision.allowed and said in decision.reason


def test_what_passes_as_plain_is_the_same_one_command_to_bash(tmp_path):
    generator = random.Random(6)
    letters = "ab '\"\\;#$(\n`|"
    texts = ("".join(generator.choices(letters, k=generator.randint(1, 9))) for _ in range(50000))
    plain = sorted({text for text in texts if simple_words(f"show {text}")})
    assert len(plain) > 500
    script = "show() { for w; do printf '%s\\0' \"$w\"; done; printf '\\1'; }\n"
    script += "".join(f"eval {shlex.quote(f'show {text}')}\n" for text in plain)
    done = subprocess.run(
        [program("bash")], input=script, capture_output=True, text=True, cwd=tmp_path
    )
    assert done.stderr == ""
    counts = [call.count("\0") for call in done.stdout.split("\1")[:-1]]
    assert counts == [len(simple_words(f"show {text}")) - 1 for text in plain]


@pytest.mark.parametrize(
    ("tool", "arguments", "allowed"),
    [
        ("Read", None, True),
        ("ReadAll", {}, False),
        ("mcp__notes__add", {}, True),
        ("mcp__other__add", {}, False),
        ("Monitor", {"command": "echo"}, False),
        ("Bash", {"command": ["echo"]}, False),
        ("Bash", "echo", False),
    ],
)
def test_tools_match_by_name(tool, arguments, allowed):
    assert decide(RULES, "id", tool, arguments).allowed is allowed
    assert decide([], "id", tool, arguments).allowed
    assert not decide([ToolRules()], "id", tool, arguments).allowed


YES, NO = Decision("a", "Bash", True, ""), Decision("b", "Bash", False, "")
RAN = ToolCall("a", "Bash", "ran")


@pytest.mark.parametrize(
    ("calls", "starts", "undecided", "unasked"),
    [
        ([RAN, ToolCall("b", "Bash", "blocked"), ToolCall("c", "Typo", "rejected")], 1, [], 0),
        ([RAN, ToolCall("b", "Bash", "ran")], 2, ["Bash"], 0),
        ([RAN, ToolCall("c", "Read", "ran")], 1, ["Read"], 0),
        ([RAN, RAN], 0, ["Bash"], 0),
        ([RAN], 2, ["Bash"], 0),
        ([RAN, ToolCall("c", "Bash", "blocked")], 1, [], 1),
    ],
)
def test_decisions_are_compared_with_the_record(calls, starts, undecided, unasked):
    tally = reconcile([YES, NO], calls, starts)
    assert (tally.allowed, tally.denied, tally.recorded) == (1, 1, True)
    assert (tally.undecided, tally.unasked) == (undecided, unasked)


def test_a_record_without_an_allowed_shell_call_is_noticed():
    assert not reconcile([YES], [], 0).recorded


@contextmanager
def serving(address, rules):
    def judge(call):
        server.decisions.append(decision := decide(rules, call.id, call.tool, call.arguments))
        return decision

    server = HookServer(address, judge, lambda: None)
    server.decisions = []
    with server.bound():
        server.start()
        yield server


def hook(address, request):
    data = request if isinstance(request, bytes) else orjson.dumps(request)
    command = [sys.executable, "-P", "-m", "children.hook", address]
    return subprocess.run(command, input=data, capture_output=True)


def call(command):
    names = {"hook_event_name": "PreToolUse", "tool_name": "Bash", "tool_use_id": command}
    return names | {"tool_input": {"command": command}}


def test_the_hook_prints_the_runners_decision(world):
    with serving(world.tmp / "s", RULES) as server, ThreadPoolExecutor() as pool:
        answers = list(pool.map(lambda c: hook(world.tmp / "s", call(c)), ["echo", "id"]))
    outputs = [orjson.loads(answer.stdout)["hookSpecificOutput"] for answer in answers]
    assert [output["permissionDecision"] for output in outputs] == ["allow", "deny"]
    assert {d.call_id: d.allowed for d in server.decisions} == {"echo": True, "id": False}


@pytest.mark.parametrize("request_", [b"", b"{", [], call("echo") | {"tool_use_id": None}])
def test_the_hook_denies_what_the_runner_cannot_read(world, request_):
    with serving(world.tmp / "s", []) as server:
        answer = hook(world.tmp / "s", request_)
    assert (answer.returncode, answer.stdout, server.decisions) == (2, b"", [])


def test_the_hook_denies_without_a_runner(world):
    answer = hook(world.tmp / "gone", call("echo"))
    assert (answer.returncode, answer.stdout) == (2, b"")


def test_the_hook_denies_on_an_error_of_its_own(world):
    closed_stdin = ["sh", "-c", 'exec "$@" <&-', "-", sys.executable, "-P", "-m", "children.hook"]
    assert world.finish(world.spawn([*closed_stdin, world.tmp / "s"])).status == 2
