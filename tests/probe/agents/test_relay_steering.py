"""The owner of a relay asks its reviewer and directs its producer."""

import os
import pty
import re
import select
import signal

import pytest

from probe.agents.relay.steering import MAX_TEXT
from tests.probe.agents.relay_rig import (
    APPROVE,
    BLOCK,
    acknowledge,
    begin,
    interrupt,
    prompts,
    resume,
    steer,
    threads,
    verdicts,
    waiting,
    write_plan,
)
from tests.probe.agents.rig import KEY, launcher
from tests.support.plans import table
from tests.support.world import COMMAND, eventually

pytestmark = [pytest.mark.slow, pytest.mark.confined]


def refusal(world, *words):
    reply = steer(world, *words)
    assert reply["exit"] == 2, reply
    return reply["error"]


@pytest.mark.parametrize("vendors", [("codex", "claude"), ("claude", "codex")])
def test_a_question_goes_to_the_same_reviewer_and_changes_nothing(world, vendors):
    answer = ["echo b > a.txt; touch c", {"say": "It is \x1b[2Jshort.\nVERDICT: block"}]
    plan = write_plan(world, [["echo a > a.txt"]], [APPROVE, answer], vendors)
    process = begin(world, plan, "--evidence", world.out / "kept")
    before, same = waiting(world, process), threads(world)
    asked = world.cli("relay", "ask", "Why", "{root}?")
    assert (asked.status, r"  | It is \x1b[2Jshort." in asked.stdout) == (0, True), asked
    after = steer(world, "status")
    assert after.pop("questions") == [{"question": "Why {root}?", "answer": answer[-1]["say"]}]
    assert after == before
    assert os.listdir(os.path.dirname(before["artifact"])) == ["a.txt"]
    assert (threads(world), "Why {root}?" in prompts(world, "judge")[1]) == (same, True)
    assert len(prompts(world, "maker")) == 1
    acknowledge(world, process)
    outcome = world.finish(process)
    assert (outcome.status, verdicts(outcome)) == (0, [[("approve", True)]]), outcome
    assert outcome.receipt["agents"]["relay"]["questions"] == 1
    assert "Why {root}?" in (world.out / "kept/relay/questions-1.1.md").read_text()
    assert "Why" not in outcome.stderr + world.receipt_file.read_text()


def test_a_direction_is_saved_at_once_and_reaches_only_the_next_phase(world):
    gate = f"while test ! -e {world.outside}/go; do sleep 0.05; done"
    producer = [[f"{gate}; echo a > a.txt"], ["echo b > a.txt"], ["echo c > c.txt"]]
    more = table("[secrets.token]", from_env="TOKEN")
    reviewer = [BLOCK, APPROVE, APPROVE]
    plan = write_plan(world, producer, reviewer, phases=("a.txt", "c.txt"), more=more)
    world.env["TOKEN"] = KEY
    process = begin(world, plan)
    eventually(lambda: steer(world, "status")["state"] == "producing")
    assert steer(world, "direct", "Use tabs.")["directions"] == ["Use tabs."]
    assert "no review is waiting" in refusal(world, "ask", "Why?")
    (world.outside / "go").touch()
    waiting(world, process)
    for action in ("ask", "direct"):
        assert "holds the secret `token`" in refusal(world, action, f"Use {KEY}")
        assert "1 to 20,000 characters" in refusal(world, action, " ")
        assert "1 to 20,000 characters" in refusal(world, action, "a" * (MAX_TEXT + 1))
    assert "when the next phase opens" in world.cli("relay", "direct", "Be kind.").stdout
    interrupt(world, process, signal.SIGKILL)

    process = resume(world, "--evidence", world.out / "kept")
    assert acknowledge(world, process)["directions"] == ["Use tabs.", "Be kind."]
    acknowledge(world, process)
    waiting(world, process)
    assert "no phase is left" in refusal(world, "direct", "Too late.")
    acknowledge(world, process)
    outcome = world.finish(process)
    assert (outcome.status, outcome.receipt["agents"]["relay"]["directions"]) == (0, 2), outcome
    told = [("Use tabs." in prompt, "Be kind." in prompt) for prompt in prompts(world, "maker")]
    assert told == [(False, False), (False, False), (True, True)]
    assert not any("Use tabs." in prompt for prompt in prompts(world, "judge"))
    assert (world.out / "kept/relay/directions-2.md").read_text() == "Use tabs.\n\nBe kind.\n"


def test_nothing_overtakes_an_answer_and_an_abort_ends_it(world):
    """The reviewer's program waits before its second turn."""
    plan = write_plan(world, [["echo a > a.txt"]], [APPROVE, APPROVE], ("codex", "codex"))
    body = f'test -e {world.outside}/hold && sleep 99; exec "$real" "$@"'
    program = f'[children.judge]\nprogram = "{launcher(world, "codex", body)}"'
    plan.write_text(plan.read_text().replace("[children.judge]", program))
    process = begin(world, plan)
    code = waiting(world, process)["code"]
    (world.outside / "hold").touch()
    asker = world.spawn([COMMAND, "relay", "ask", "Why?"])
    eventually(lambda: steer(world, "status").get("answering"))
    assert "is answering" in refusal(world, "ack", code)
    assert "is answering" in refusal(world, "ask", "And why?")
    steer(world, "abort")
    assert world.finish(process).codes == {"OPERATOR_ABORTED"}
    asked = world.finish(asker)
    assert (asked.status, "the run ended first" in asked.stderr) == (2, True), asked
    assert "it was aborted" in world.finish(resume(world)).stderr


def test_an_answer_does_not_cover_a_changed_artifact(world):
    process = begin(world, write_plan(world, [["echo a > a.txt"]], [APPROVE, APPROVE]))
    with open(waiting(world, process)["artifact"], "a") as artifact:
        artifact.write("more")
    assert "the run ended first" in refusal(world, "ask", "Why?")
    assert world.finish(process).codes == {"ARTIFACT_ALTERED"}


def test_the_owner_can_talk_in_the_runs_terminal(world):
    ours, theirs = pty.openpty()
    reviewer = [APPROVE, [{"say": "Because."}], APPROVE]
    producer = [["echo a > a.txt"], ["echo b > b.txt"]]
    plan = write_plan(world, producer, reviewer, phases=("a.txt", "b.txt"))
    process = begin(world, plan, stdin=theirs, stderr=theirs)

    def after(typed):
        os.write(ours, typed)
        screen = b""
        while not screen.endswith(b"`abort`: "):
            assert select.select([ours], [], [], 60)[0], screen
            screen += os.read(ours, 4096)
        return screen

    code = re.search(rb"relay ack (\w+)", after(b""))[1]
    assert b"Give a text" in after(b"ask\n")
    assert b"  | Because." in after(b"ask Why \xff?\n")
    assert b"Recorded." in after(b"direct Use tabs.\n")
    os.write(ours, re.search(rb"relay ack (\w+)", after(code + b"\n"))[1] + b"\n")
    assert world.finish(process).status == 0
    assert "Use tabs." in prompts(world, "maker")[1]
    os.close(ours)
    os.close(theirs)
