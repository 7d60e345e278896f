"""Path patterns, a turn's own rules and `ask`: as decisions, and with the real programs."""

import os

import orjson
import pytest

from probe.agents.tools import paths
from probe.agents.tools.paths import FileUse
from probe.agents.tools.toolgate import decide
from probe.agents.vendors import claude, codex
from probe.plan.agent_keys import ToolRules
from probe.runtime.sight import Sight
from receipts.verify import problems
from tests.probe.agents.rig import (
    READER,
    VENDORS,
    WRITER,
    agent,
    decisions,
    lines_of,
    patching,
    reading,
    real,
    record,
    script,
    turn,
    writing,
)
from tests.support.plans import allow, step
from tests.support.shell import Shell
from tests.support.world import eventually

each_vendor = pytest.mark.parametrize("vendor", VENDORS)


@pytest.mark.parametrize(
    ("pattern", "inside", "outside"),
    [
        ("src", ["src", "src/a/b.py"], ["srcs/a", "a/src", "../src"]),
        ("./src/", ["src/.env"], ["Src/a"]),
        (".", ["a", "a/b"], ["../a", "../[w]2/a", "../w/a"]),
        ("*.md", ["a.md"], ["docs/a.md", "a.mdx"]),
        ("src/**/a.py", ["src/a.py", "src/b/c/a.py"], ["src/ba.py", "a.py"]),
        ("{root}/tmp", ["/r*/tmp/a"], ["/rx/tmp/a", "tmp/a"]),
        ("../{var.kind}", ["../a.txt"], ["a.txt"]),
    ],
)
def test_what_a_pattern_covers(pattern, inside, outside):
    anchored = paths.anchored(pattern, "/p/[w]", {"root": "/r*"}, {"var.kind": "*.txt"})
    absolute = {name: os.path.normpath(os.path.join("/p/[w]", name)) for name in inside + outside}
    assert [name for name, path in absolute.items() if paths.covers([anchored], path)] == inside


def may(top, access, *names):
    files = paths.resolved(FileUse(access, list(names)), str(top), Sight())
    rules = ToolRules(allow=["T"], read=[f"{top}/src"], write=[f"{top}/src"])
    return decide([rules], "id", "T", {}, files).allowed


def test_a_path_is_judged_by_every_place_that_it_could_mean(tmp_path):
    (tmp_path / "src/deep/er").mkdir(parents=True)
    (tmp_path / "other").mkdir()
    links = {"src/out": "../other", "src/new": "../missing", "in": "src/a", "src/down": "deep/er"}
    for name, target in (links | {"src/loop": "loop"}).items():
        (tmp_path / name).symlink_to(target)
    assert may(tmp_path, "write", "src/a", "src/not/yet/there", f"{tmp_path}/other/../src/b")
    assert may(tmp_path, "read", "in") and not may(tmp_path, "write", "in")
    wrong = ["a", "src/../a", "src/out/a", "src/new", "src/out/../a", "src/down/../../a"]
    wrong += ["src/none/../out/a", "src/loop", "src/a\0", "src/a\n", " src/a", ""]
    wrong += [f"/proc/self/root{tmp_path}/src/a"]
    for access in ("read", "write"):
        assert [name for name in wrong if may(tmp_path, access, "src/a", name)] == []
    assert not may(tmp_path, "write")
    assert paths.resolved(FileUse("read", ["a"]), "", Sight()).paths is None


@pytest.mark.parametrize(
    ("body", "named"),
    [
        ("*** Add File: a\n+*** Add File: text\n*** Delete File: b c", ["a", "b c"]),
        ("*** Update File: a\r\n*** Move to: b \r\n@@\n-x\n+y\n*** End of File", ["a", "b"]),
        ("*** Add File: a\n+x\n \u00a0*** Delete File: b", ["a", "b"]),
        ("*** Environment ID: other\n*** Add File: a\n+x", None),
    ],
)
def test_every_path_of_a_patch_counts(body, named):
    given = {"command": patching(body)["input"]["raw"]}
    assert codex.file_use("apply_patch", given) == FileUse("write", named)


@pytest.mark.parametrize("adapter", [claude, codex])
def test_a_file_tool_with_strange_arguments_has_no_known_path(adapter):
    for tool, access in adapter.FILE_TOOLS.items():
        for arguments in (None, [], {}, dict.fromkeys(("path", "file_path", "command"), 1)):
            assert adapter.file_use(tool, arguments) == FileUse(access, None)
    assert adapter.file_use("Bash", {"command": "ls"}) is None


def verdict(rules, tool, command="", files=None):
    decision = decide([ToolRules(**one) for one in rules], "id", tool, {"command": command}, files)
    return "ask" if decision.asks else "allow" if decision.allowed else "deny"


def test_the_closer_pattern_decides_and_the_stricter_table_wins():
    assert [verdict([{"allow": ["*"], "ask": ["Write"]}], t) for t in ("Read", "Write")] == [
        *("allow", "ask")
    ]
    assert [verdict([{"allow": ["Read"], "ask": ["*", "Read*"]}], t) for t in ("Read", "W")] == [
        *("allow", "ask")
    ]
    shell = {"commands": ["ls"], "ask": ["Bash"]}
    assert [verdict([shell], "Bash", line) for line in ("ls", "ls; id")] == ["allow", "ask"]
    assert verdict([shell, {"allow": ["*"]}], "Bash", "id") == "ask"
    assert verdict([shell, {"commands": ["ls"]}], "Bash", "id") == "deny"
    limited = {"ask": ["Write"], "write": ["/a"], "read": []}
    assert verdict([limited], "Write", files=FileUse("write", ["/a/x"])) == "ask"
    assert verdict([limited], "Write", files=FileUse("write", ["/b"])) == "deny"
    nothing = decide([ToolRules(**limited)], "id", "Write", {}, FileUse("read", ["/a/x"]))
    assert not (nothing.allowed or nothing.asks) and nothing.reason.endswith("allows nothing.")
    assert verdict([{"allow": ["Write"]}], "Write", files=FileUse("write", None)) == "allow"


@real
@each_vendor
def test_file_tools_keep_to_their_paths_and_a_turn_narrows_them(world, vendor):
    layout = "mkdir src docs other; echo x >other/a.png; echo x >src/a.png; ln -s ../other src/out"
    first = [writing(vendor, path) for path in ("src/b", "src/out/b", "src/../b", "docs/b")]
    first += [reading(vendor, path) for path in ("src/a.png", "src/out/a.png")]
    second = [writing(vendor, "src/c"), writing(vendor, "docs/c"), "touch d"]
    tools = {"allow": [READER[vendor], WRITER[vendor]], "commands": ["touch"]}
    tools |= {"read": ["src"], "write": ["src", "{root}/work/docs"]}
    made = 'test "$(find . -type f ! -name a.png | sort | xargs)" = "./docs/b ./docs/c ./e ./src/b"'
    outcome = world.run_plan(
        script(first, second, ["touch e"])
        + agent(world, vendor, tools=tools)
        + step(command=["sh", "-c", layout])
        + turn()
        + turn(tools={"allow": [WRITER[vendor]], "write": ["docs", "other"]})
        + turn()
        + step(command=["sh", "-c", made]),
        *("--transcript", transcript := world.out / "t.jsonl"),
    )
    assert outcome.status == 0, outcome
    assert "".join(word[0] for word in decisions(transcript)) == "addaad" + "dad" + "a"
    assert "/work/other/b; it allows only " in lines_of(transcript, "call")[1]["reason"]


@real
def test_a_patch_cannot_move_or_script_its_way_out(world):
    source = 'await tools.apply_patch("*** Begin Patch\\n*** Add File: c\\n+x\\n*** End Patch")'
    moves = [
        writing("codex", "src/a", "x"),
        patching("*** Update File: src/a\n*** Move to: a\n@@\n-x\n+y"),
        patching("*** Add File: src/b\n+x\n  *** Add File: b\n+x"),
        {"tool": "exec", "input": {"raw": source}},
    ]
    outcome = world.run_plan(
        script(moves)
        + agent(world, "codex", tools="observe")
        + turn(tools={"allow": ["apply_patch"], "write": ["src"]}, calls={"denied": 3})
        + step(command=["sh", "-c", 'test "$(find . -type f)" = ./src/a'])
    )
    assert outcome.status == 0, outcome
    shown = " ".join(world.cli("receipts", "show").stdout.split())
    assert "not restricted, except in turns with rules of their own" in shown


def start(world, plan, *flags):
    return world.start("run", world.write("plan.toml", f'version = 1\nname = "t"\n{plan}'), *flags)


def waiting(world, process):
    def look():
        assert process.poll() is None, world.finish(process)
        return orjson.loads(world.cli("calls", "status", "--json").stdout).get("calls")

    return eventually(look)[0]


@real
@each_vendor
def test_the_operator_decides_through_the_control_channel(world, vendor):
    hidden = "\x1b[2J" * (vendor == "codex")  # Claude Code refuses such a command by itself.
    plan = script(["touch free", "mkdir yes", f"mkdir no # {hidden}\nmore"])
    plan += agent(world, vendor, tools={"commands": ["touch"], "ask": ["Bash"]}) + turn()
    process = start(world, plan + step(command=["sh", "-c", 'test "$(echo *)" = "free yes"']))
    first = waiting(world, process)
    assert (first["agent"], first["arguments"]) == ("coder", {"command": "mkdir yes"})
    assert world.cli("calls", "allow", "00000000").status == 2
    assert "You allowed the call." in world.cli("calls", "allow", first["code"]).stdout
    second = waiting(world, process)
    assert world.cli("calls", "allow", first["code"]).status == 2
    shown = world.cli("calls", "status").stdout
    assert f"| command: mkdir no # {ascii(hidden)[1:-1]}\n  |   more\n" in shown
    assert world.cli("calls", "deny", second["code"]).status == 0
    outcome = world.finish(process)
    assert outcome.status == 0, outcome
    assert record(outcome)["toolCalls"]["asked"] == {"allowed": 1, "denied": 1, "unanswered": 0}
    assert "genesis-probe calls status" in outcome.stderr and "mkdir" not in outcome.stderr
    for forged in ({"denied": 2}, {"allowed": 3}):
        receipt = world.receipt()
        receipt["agents"]["children"][0]["toolCalls"]["asked"] |= forged
        assert "answers of the operator" in " ".join(problems(orjson.dumps(receipt)))


@real
@each_vendor
def test_silence_denies(world, vendor):
    outcome = world.run_plan(
        script(["touch no"])
        + agent(world, vendor, tools={"ask": ["Bash"]}, ask_timeout=0.1)
        + turn(calls={"allowed": 0, "denied": 1})
        + step(command=["test", "!", "-e", "no"])
    )
    assert outcome.status == 0, outcome
    assert record(outcome)["toolCalls"]["asked"]["unanswered"] == 1


@real
def test_an_answer_is_for_the_file_that_was_shown_and_a_signal_denies(world):
    plan = script([writing("claude", "src/a"), writing("claude", "b")])
    plan += agent(world, "claude", tools={"ask": ["Write"]}) + turn()
    process = start(world, plan, "--transcript", transcript := world.out / "t.jsonl")
    call = waiting(world, process)
    (world.roots()[0] / "work/src").symlink_to("../home")
    assert world.cli("calls", "allow", call["code"]).status == 0
    waiting(world, process)
    process.terminate()
    outcome = world.finish(process)
    assert (outcome.codes, decisions(transcript)) == ({"PROBE_INTERRUPTED"}, ["denied"] * 2)
    assert "led elsewhere" in lines_of(transcript, "call")[0]["reason"]
    assert lines_of(transcript)[-1]["code"] == "PROBE_INTERRUPTED"
    assert (world.roots(), world.strays()) == ([], [])


@real
def test_a_terminal_shows_the_turn_and_takes_the_answers(world):
    moves = [f"touch {name}" for name in "abcd"] + [{"say": "Done\x1b[2J\ngenesis-probe: forged"}]
    plan = script(moves) + agent(world, "codex", tools={"ask": ["Bash"]}) + turn()
    plan += step(command=["sh", "-c", 'test "$(echo *)" = "a d"'])
    world.write("plan.toml", f'version = 1\nname = "t"\n{plan}')
    shell = Shell(world)
    try:
        shell.enter("env -u CI genesis-probe run plan.toml")
        shell.shows(r"(?s)coder is asked: Go on\..*touch a\s+Type y ")
        shell.enter("")
        shell.shows("Type y ")
        shell.enter("y")
        shell.shows(r"(?s)is allowed Bash: touch a\s+changed: \S+/work/a .*touch b\s+Type y ")
        shell.enter("n")
        code = shell.shows(r"code (\w+)\):\s+\| command: touch c\s+Type y ")[1]
        world.cli("calls", "deny", code)
        # A `y` that was meant for the question before must not answer this one.
        code = shell.shows(r"code (\w+)\):\s+\| command: touch d\s+Type its code ")[1]
        shell.enter("y")
        shell.shows("Type its code ")
        shell.enter(code)
        shell.shows(r"coder says: Done\\x1b\[2J\\ngenesis-probe: forged")
        assert shell.status() == 0, shell.screen
    finally:
        shell.close()


def test_asking_needs_the_confinement(world):
    plan = script(["ls"]) + allow(unobserved="model") + allow(unobserved="coder")
    plan += agent(world, "claude", tools={"ask": ["Bash"]}) + turn()
    outcome = world.run_plan(plan, "--level", "attested")
    assert outcome.status == 3 and "`tools.ask` needs level confined" in outcome.stderr


@real
def test_asking_needs_a_private_control_folder(world):
    (folder := world.store / f".control-{os.geteuid()}").mkdir()
    folder.chmod(0o755)
    plan = script(["ls"]) + agent(world, "claude", tools={"ask": ["Bash"]}) + turn()
    outcome = world.run_plan(plan)
    assert outcome.status == 3 and "control socket for `tools.ask`" in outcome.stderr


def test_an_answer_with_no_run_is_an_error(world):
    outcome = world.cli("calls", "allow", "0" * 8, "--json")
    assert (outcome.status, orjson.loads(outcome.stdout)["state"]) == (2, "none")
    assert "no agent run is unfinished" in outcome.stderr
