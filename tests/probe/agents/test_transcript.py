"""`run --transcript`, with the real programs."""

import stat

import pytest

from probe.agents.masking import masked
from probe.secrets.finder import Finder
from receipts import transcript as transcripts
from tests.probe.agents.relay_rig import acknowledge
from tests.probe.agents.rig import (
    KEY,
    VENDORS,
    WRITER,
    agent,
    lines_of,
    real,
    script,
    turn,
    writing,
)
from tests.support.plans import allow, step, table
from tests.support.world import eventually


def test_a_secret_is_masked_wherever_it_stands_in_the_arguments():
    finder = Finder({"a": 'quo"ted-secret-value', "b": "123456789012"})
    given = {'quo"ted-secret-value': [{"n": 123456789012, "t": 'a quo"ted-secret-value'}, 7, None]}
    assert masked(given, finder) == {"[secret]": [{"n": "[secret]", "t": "a [secret]"}, 7, None]}
    assert masked("caf\udce9", finder) == "caf\\xe9"
    for _ in range(1000):
        given = [given]
    assert "too deeply" in str(masked(given, finder))


def test_it_needs_an_agent(world):
    outcome = world.run("run", "--transcript", "t.jsonl", "--", "true")
    assert outcome.status == 2 and "needs a plan with an agent" in outcome.stderr


@real
@pytest.mark.parametrize("vendor", VENDORS)
def test_each_call_has_its_own_decision_findings_and_footprint(world, vendor):
    file = world.out / "t.jsonl"
    file.write_text("older")
    world.write("key", KEY)
    stray = f"touch {world.outside}/x"
    moves = [writing(vendor, "a"), f"rm {KEY}", stray, "touch b", "getent hosts api.test"]
    tools = {"allow": [WRITER[vendor]], "commands": ["touch", "getent"]}
    outcome = world.run_plan(
        table("[secrets.key]", from_env="KEY")
        + script([*moves, {"say": f"Done {KEY}"}], ["touch c"])
        + agent(world, vendor, tools=tools)
        + turn()
        + step(command=["touch", "by-a-step"])
        + turn(),
        *("--transcript", file),
        env={"KEY": KEY},
    )
    assert stat.S_IMODE(file.stat().st_mode) == 0o600 and KEY not in file.read_text()
    lines = [line for line in lines_of(file) if line["type"] != "finding"]
    assert [line["type"] for line in lines] == [
        *("start", "prompt", "call", "effects", "call", *["call", "effects"] * 3, "reply", "done"),
        *("prompt", "call", "effects", "reply", "done", "end"),
    ], outcome
    assert (lines[0]["schema"], lines[0]["runId"]) == (transcripts.SCHEMA, outcome.receipt["runId"])
    assert (lines[1]["text"], lines[1]["vendor"], lines[1]["step"]) == ("Go on.", vendor, "step-1")
    assert lines[2]["paths"][0].endswith("/work/a")
    assert (lines[4]["arguments"], lines[4]["decision"]) == ({"command": "rm [secret]"}, "denied")
    assert "only commands that start with" in lines[4]["reason"]
    effects = {line["call"]: line for line in lines_of(file, "effects")}
    created = {
        n: [f["path"] for f in e["files"] if f["change"] == "created"] for n, e in effects.items()
    }
    work = "{root}/work"
    assert created == {1: [f"{work}/a"], 3: [], 4: [f"{work}/b"], 5: [], 6: [f"{work}/c"]}
    [outside] = effects[3]["findings"]
    assert outside["code"] == "OUTSIDE_WRITE" and outside["detail"].endswith("/outside/x")
    assert (effects[4]["findings"], effects[5]["hosts"][0]["host"]) == ([], "api.test")
    assert "touch" in effects[4]["programs"] and "python" not in effects[4]["programs"]
    assert lines_of(file, "reply")[0]["text"] == "Done [secret]"
    assert (lines[-1]["status"], lines[-1]["code"]) == ("failure", outcome.error[0])
    assert "Go on" not in outcome.stderr
    assert "OUTSIDE_WRITE by coder" in world.cli("receipts", "report", "--transcript", file).stdout


@real
def test_without_the_kernel_it_has_the_calls_and_no_footprint(world):
    plan = script(["touch a"]) + allow(unobserved="model") + allow(unobserved="coder")
    plan += agent(world, "claude") + turn()
    outcome = world.run_plan(plan, "--level", "attested", "--transcript", file := world.out / "t")
    assert outcome.status == 0, outcome
    assert [(effects["call"], effects["files"]) for effects in lines_of(file, "effects")] == [
        (1, [])
    ]


@real
def test_what_no_call_did_is_charged_to_none(world):
    plan = script(["touch started; sleep 60"]) + agent(world, "claude")
    plan += step(command=["sh", "-c", f"touch {world.outside}/x; true"]) + turn()
    plan = world.write("plan.toml", f'version = 1\nname = "t"\n{plan}')
    process = world.start("run", plan, "--transcript", file := world.out / "t.jsonl")
    eventually(lambda: list(world.tmp.glob("gp-*/work/started")))
    process.terminate()
    world.finish(process)
    codes = [line["finding"]["code"] for line in lines_of(file, "finding")]
    assert list(dict.fromkeys(codes)) == ["OUTSIDE_WRITE", "PROBE_INTERRUPTED"]
    assert [effects["findings"] for effects in lines_of(file, "effects")] == [[]]
    assert lines_of(file, "done")[0]["completed"] is False


@real
def test_a_file_that_cannot_be_made_ends_the_run_before_any_turn(world):
    plan = script(["ls"]) + agent(world, "codex") + turn()
    outcome = world.run_plan(plan, "--transcript", world.out / ("t" * 300))
    assert outcome.error == ("CLEANUP_FAILED", "bootstrap"), outcome


@real
def test_it_is_written_as_the_run_goes_and_outlives_a_killed_runner(world):
    file = world.out / "t.jsonl"
    plan = script(["touch started; sleep 60"]) + agent(world, "claude") + turn()
    plan = world.write("plan.toml", f'version = 1\nname = "t"\n{plan}')
    process = world.start("run", plan, "--transcript", file)
    eventually(lambda: list(world.tmp.glob("gp-*/work/started")))
    process.kill()
    eventually(lambda: not world.roots())
    assert [line["type"] for line in lines_of(file)] == ["start", "prompt", "call"]
    assert "has no end" in world.cli("receipts", "report", "--transcript", file).stdout


@real
def test_no_call_runs_that_the_transcript_could_not_take(world, disk):
    disk(world.outside, "size=16k")
    plan = script([f"touch unrecorded # {'x' * 20_000}"]) + agent(world, "codex") + turn()
    footprint = world.out / "f.json"
    outcome = world.run_plan(plan, "--transcript", world.outside / "t", "--footprint", footprint)
    assert outcome.error == ("CLEANUP_FAILED", "journey"), outcome
    assert "The --transcript could not be written: No space" in outcome.stderr
    assert "unrecorded" not in footprint.read_text()


@real
def test_a_relays_turns_have_the_transcript_the_rules_and_the_budget(world):
    phase = {"name": "only", "artifact": "a", "produce": "Write.", "review": "Judge."}
    review = [writing("claude", "b"), {"say": "VERDICT: approve"}]
    plan = script([writing("codex", "b"), writing("codex", "a")], review, budget={"requests": 5})
    plan += agent(world, "codex", "maker", tools={"allow": ["apply_patch"], "write": ["a"]})
    plan += agent(world, "claude", "judge", tools={"ask": ["Write"]}, ask_timeout=0.1)
    plan += step(relay={"producer": "maker", "reviewer": "judge", "phases": [phase]})
    plan = world.write("plan.toml", f'version = 1\nname = "t"\n{plan}')
    process = world.start("run", plan, "--transcript", file := world.out / "t.jsonl")
    acknowledge(world, process)
    outcome = world.finish(process)
    assert outcome.status == 0 and "5 of 5 requests and 500 tokens" in outcome.stderr, outcome
    assert [(c["agent"], c["decision"], c["asked"]) for c in lines_of(file, "call")] == [
        ("maker", "denied", False),
        ("maker", "allowed", False),
        ("judge", "denied", True),
    ]


def test_the_python_api_passes_it_on(world):
    code = "import probe; probe.run_command(['true'], transcript='t.jsonl')"
    assert "needs a plan with an agent" in world.finish(world.spawn(["python", "-c", code])).stderr
