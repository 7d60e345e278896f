"""A relay between the real programs survives signals, and loses no finding by it."""

import hashlib
import os
import signal
import subprocess

import pytest

from probe.agents.relay.wording import INTERRUPTED
from tests.probe.agents.relay_rig import (
    APPROVE,
    BLOCK,
    acknowledge,
    begin,
    interrupt,
    prompts,
    resume,
    saved_state,
    steer,
    threads,
    verdicts,
    waiting,
    write_plan,
)
from tests.probe.agents.rig import KEY
from tests.support.plans import step, table
from tests.support.world import eventually

pytestmark = [pytest.mark.slow, pytest.mark.confined]
SIGNALS = [signal.SIGINT, signal.SIGTERM, signal.SIGKILL]


def held(world, name, spoil="true"):
    """A command that stalls while the test holds it, after it has done some damage."""
    return f"if test -e {world.outside}/{name}; then {spoil}; touch stalled; sleep 99; fi"


def stall(world, process):
    def stalled():
        assert process.poll() is None, str(world.finish(process))
        return list(world.tmp.glob("gp-*/work/stalled"))

    eventually(stalled, 90)


def three_rounds(world, vendors):
    spoil = "echo spoiled > a.txt"
    producer = [
        ["echo one > a.txt"],
        [held(world, "maker", spoil), "echo two >> a.txt"],
        ["mkdir src; cp a.txt src/run; chmod +x src/run"],
    ]
    reviewer = [BLOCK, [held(world, "judge", spoil), *APPROVE], APPROVE]
    return write_plan(world, producer, reviewer, vendors, ("a.txt", "src"))


@pytest.fixture(scope="module")
def unbroken():
    """The bundle of a run that was never interrupted, once a test has made it."""
    return {}


def unbroken_bundle(world, plan, known):
    if not known:
        process = world.start("run", plan, "--evidence", world.out / "whole")
        for _ in range(3):
            acknowledge(world, process)
        assert world.finish(process).status == 0
        known["bundle"] = (world.out / "whole/relay/relay.bundle").read_bytes()
    return known["bundle"]


@pytest.mark.parametrize(
    ("number", "vendors"),
    [
        (signal.SIGINT, ("codex", "claude")),
        (signal.SIGTERM, ("claude", "codex")),
        (signal.SIGKILL, ("codex", "claude")),
    ],
)
def test_a_relay_resumes_at_a_review_and_in_mid_turn(world, unbroken, number, vendors):
    plan = three_rounds(world, vendors)
    expected = unbroken_bundle(world, plan, unbroken)
    for name in ("maker", "judge"):
        (world.outside / name).touch()

    def cut(process):
        outcome = interrupt(world, process, number)
        assert (outcome.codes, world.roots()) == ({"PROBE_INTERRUPTED"}, []), outcome
        assert "Run it again" not in outcome.stderr
        return outcome.receipt["runId"], hashlib.sha256(world.receipt_file.read_bytes()).hexdigest()

    process = begin(world, plan)
    first = waiting(world, process)
    cut(process)
    same = threads(world)
    assert all(same.values())

    process = resume(world)
    again = waiting(world, process)
    assert again["artifact"] != first["artifact"]
    assert all(again[key] == first[key] for key in ("round", "review", "artifactSha256"))
    assert steer(world, "ack", first["code"])["exit"] == 2
    acknowledge(world, process)
    for name in ("maker", "judge"):
        stall(world, process)
        last = cut(process)
        assert saved_state(world)["interrupted"] == [name]
        (world.outside / name).unlink()
        process = resume(world, "--evidence", world.out / f"after-{name}")
    assert [acknowledge(world, process)["phase"] for _ in range(2)] == ["p1", "p2"]

    outcome = world.finish(process)
    assert outcome.status == 0, outcome
    assert verdicts(outcome) == [[("block", True), ("approve", True)], [("approve", True)]]
    relay = outcome.receipt["agents"]["relay"]
    assert relay["bundleVerified"] is True
    assert relay["resumed"] == {
        "runId": last[0],
        "receiptSha256": last[1],
        "endedBy": "PROBE_INTERRUPTED",
        "rounds": 1,
        "interrupted": ["judge"],
    }
    assert (world.out / "after-judge/relay/relay.bundle").read_bytes() == expected
    assert (world.out / "saved/relay.bundle").read_bytes() == expected
    assert threads(world) == same
    for name in same:
        assert [INTERRUPTED in prompt for prompt in prompts(world, name)] == [False, True, False]
    refused = world.finish(resume(world))
    assert (refused.status, "has finished" in refused.stderr) == (2, True), refused


def test_an_earlier_finding_stays_through_every_resume(anyone):
    stray = f"test -e {anyone.outside}/once && touch {anyone.outside}/x; echo a > a.txt"
    (anyone.outside / "once").touch()
    first = anyone.finish(begin(anyone, write_plan(anyone, [[stray]], [APPROVE])))
    assert (first.codes, "--resume" in first.stderr) == ({"OUTSIDE_WRITE"}, True), first
    (anyone.outside / "once").unlink()
    process = resume(anyone)
    waiting(anyone, process)
    second = interrupt(anyone, process, signal.SIGTERM)
    assert "the first turn of maker was interrupted" in second.stderr
    process = resume(anyone)
    acknowledge(anyone, process)
    outcome = anyone.finish(process)
    assert (outcome.status, outcome.codes) == (1, {"OUTSIDE_WRITE"}), outcome
    assert [finding["earlier"] for finding in outcome.receipt["findings"]] == [True]
    assert outcome.diagnostics["diagnosticPathsIsolated"] is False
    assert outcome.receipt["agents"]["relay"]["bundleVerified"] is True
    assert "earlier run" in outcome.stderr


@pytest.mark.parametrize("leak", ["cat ../token", "gzip < ../token > aside.gz"])
def test_a_round_that_left_a_secret_is_not_saved(world, leak):
    """The first goes to the thread's record, and the second to a file that is no artifact."""
    more = table("[secrets.token]", from_env="TOKEN")
    more += table("[[allow]]", secret_in="./token", reason="the test's own copy")
    more += table("[[allow]]", secret_in="maker", reason="it prints what it reads")
    more += step(command=["sh", "-c", "echo $T > ../token"], env={"T": "{secret.token}"})
    plan = write_plan(world, [[f"{leak}; echo a > a.txt"]], [APPROVE], more=more)
    outcome = world.finish(begin(world, plan, env={"TOKEN": KEY}))
    assert (outcome.codes, saved_state(world)["rounds"]) == ({"SECRET_LEAK"}, []), outcome
    files = [path for path in (world.out / "saved").rglob("*") if path.is_file()]
    assert not any(KEY.encode() in path.read_bytes() for path in files)
    assert not any(path.stat().st_mode & 0o077 for path in files if "receipt" not in path.name)


@pytest.mark.parametrize(
    ("damage", "code"), [("rm", "THREAD_CHANGED"), ("truncate -s 257M", "EVIDENCE_UNAVAILABLE")]
)
def test_a_round_is_not_saved_without_the_whole_record_of_each_thread(world, damage, code):
    reviewer = [f"{damage} ../agent-maker/sessions/*/*/*/*.jsonl", *APPROVE]
    plan = write_plan(world, [["echo a > a.txt"]], [reviewer], ("codex", "codex"))
    outcome = world.finish(begin(world, plan))
    assert (outcome.codes, saved_state(world)["rounds"][0]["review"]) == ({code}, None), outcome


def test_turns_before_the_relay_are_not_repeated_and_a_later_step_is(world):
    plan = write_plan(
        world,
        [[{"say": "Briefed."}], ["echo a > a.txt"]],
        [APPROVE],
        more=step(turn="maker", prompt="A briefing.", expect="Briefed."),
    )
    with plan.open("a") as file:
        file.write(step(command=["sh", "-c", f"{held(world, 'later')}; grep -q a a.txt"]))
    (world.outside / "later").touch()
    process = begin(world, plan)
    acknowledge(world, process)
    stall(world, process)
    interrupt(world, process, signal.SIGINT)
    (world.outside / "later").unlink()
    outcome = world.finish(resume(world))
    assert (outcome.status, len(prompts(world, "maker"))) == (0, 2), outcome
    assert [agent["turns"] for agent in outcome.receipt["agents"]["children"]] == [2, 1]


def test_a_relay_resumes_after_its_runner_and_its_warden_were_killed(world):
    process = begin(world, write_plan(world, [["echo a > a.txt"]], [APPROVE]))
    waiting(world, process)
    refused = world.cli("run", "--resume", world.out / "saved")
    assert (refused.status, "is still running" in refused.stderr) == (2, True), refused
    warden = world.warden_of(process)
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    warden.kill()
    process.kill()
    process.wait()
    process = resume(world)
    acknowledge(world, process)
    assert (world.finish(process).status, world.roots()) == (0, [])


def test_a_budget_is_for_the_whole_relay(world):
    plan = write_plan(world, [["echo a > a.txt"], ["echo b > a.txt"]], [BLOCK, APPROVE])
    text = plan.read_text()
    plan.write_text(text.replace("[providers.writing]", "[providers.writing]\nbudget.requests = 3"))
    process = begin(world, plan)
    waiting(world, process)
    interrupt(world, process, signal.SIGKILL)
    process = resume(world)
    acknowledge(world, process)
    outcome = world.finish(process)
    assert "BUDGET_EXCEEDED" in outcome.codes, outcome
    assert outcome.receipt["agents"]["providers"][0]["forwarded"] == 3


@pytest.mark.parametrize("mode", ["view", "copy"])
def test_a_resumed_relay_never_writes_the_real_checkout(anyone, mode):
    for name in ("src/old", "src/same"):
        anyone.write(name, "real\n")
    look = {"say": "{result}\nVERDICT: approve"}
    producer = [["rm src/old; echo new > src/new; grep -r nothing ."], ["cat src/* > b.txt"]]
    plan = write_plan(anyone, producer, [APPROVE, ["cat b.txt", look]], phases=("src", "b.txt"))
    subprocess.run(["git", "init", "-q", anyone.project], env=anyone.env, check=True)
    saved, patch = anyone.project / "saved", anyone.out / "patch"
    process = anyone.start("run", plan, "--checkpoint", "saved", "--workspace-mode", mode)
    waiting(anyone, process)
    interrupt(anyone, process, signal.SIGTERM)
    process = anyone.start("run", "--resume", saved, "--patch", patch)
    acknowledge(anyone, process)
    assert "new\nreal" in acknowledge(anyone, process)["review"]
    outcome = anyone.finish(process)
    assert outcome.status == 0, outcome
    counts = [
        outcome.receipt["workspace"][key] for key in ("mode", "created", "modified", "removed")
    ]
    assert counts == [mode, 2, 0, 1]
    assert sorted(path.name for path in (anyone.project / "src").iterdir()) == ["old", "same"]
    assert "src/new" in patch.read_text() and "saved" not in patch.read_text()
