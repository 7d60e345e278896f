"""The relay between the two real programs, steered as an operator would."""

import hashlib
import os
import pty
import re
import select
import signal
import subprocess

import pytest

from tests.probe.agents.relay_rig import APPROVE, BLOCK, start, steer, verdicts, waiting
from tests.probe.agents.rig import EXAMPLES, KEY, put_on_path
from tests.support.plans import allow, step, table
from tests.support.world import COMMAND, eventually

pytestmark = [pytest.mark.slow, pytest.mark.confined]


def test_the_example_completes_with_one_revision(world):
    put_on_path(world, "codex", "claude")
    kept = world.out / "kept"
    process = world.start("run", EXAMPLES / "relay.toml", "--evidence", kept)
    stale = "00000000"
    waiting(world, process)
    assert "what the user will see" in steer(world, "ask", "Why block it?")["answer"]
    for expected in (("design", 1, "block"), ("design", 2, "approve"), ("build", 1, "approve")):
        status = waiting(world, process)
        assert (status["phase"], status["round"], status["verdict"]) == expected
        refused = steer(world, "ack", stale)
        assert (refused.pop("exit"), refused.pop("error")) == (
            2,
            "that is not the code of the review that is waiting",
        )
        assert refused | {"exit": 0} == status
        assert steer(world, "ack", status["code"])["exit"] == 0
        stale = status["code"]
    outcome = world.finish(process)
    assert outcome.status == 0, outcome
    assert verdicts(outcome) == [[("block", True), ("approve", True)], [("approve", True)]]
    agents = outcome.receipt["agents"]
    assert [(a["turns"], a["threadVerified"]) for a in agents["children"]] == [(3, True), (4, True)]
    bundle = kept / "relay/relay.bundle"
    assert hashlib.sha256(bundle.read_bytes()).hexdigest() == agents["relay"]["bundleSha256"]
    subprocess.run(["git", "clone", "-q", bundle, world.out / "clone"], env=world.env, check=True)
    assert (world.out / "clone/design.md").read_text() == "Greet the user with Hello.\n"
    assert (world.out / "clone/src/greet.sh").read_text() == "echo Hello\n"
    assert (kept / "relay/review-1.1.md").read_text() == "Name the greeting.\nVERDICT: block"
    assert "Name the greeting" not in outcome.stderr + world.receipt_file.read_text()
    assert steer(world, "status")["exit"] == 2


def test_an_unchanged_artifact_is_refused(world):
    process = start(world, [["echo a > a.txt"], ["touch a.txt"]], [BLOCK, APPROVE])
    steer(world, "ack", waiting(world, process)["code"])
    outcome = world.finish(process)
    assert (outcome.codes, verdicts(outcome)) == ({"ARTIFACT_UNCHANGED"}, [[("block", True)]])
    assert (world.out / "kept/relay/relay.bundle").exists()
    assert outcome.receipt["agents"]["relay"]["bundleVerified"] is True


def test_the_rounds_are_bounded(world):
    process = start(world, [["echo a > a.txt"]], [BLOCK], rounds=1)
    steer(world, "ack", waiting(world, process)["code"])
    assert world.finish(process).codes == {"RELAY_EXHAUSTED"}


@pytest.mark.parametrize(
    ("producer", "reviewer", "code"),
    [
        (["true"], APPROVE, "EXPECTED_FILE_MISSING"),
        (["echo a > b; ln -s b a.txt"], APPROVE, "EXPECTED_FILE_MISSING"),
        (["echo a > a.txt"], ["echo b > a.txt", *APPROVE], "ARTIFACT_ALTERED"),
        (["echo a > a.txt"], [{"say": "Looks fine."}], "STEP_FAILED"),
        (["echo $TOKEN > a.txt"], APPROVE, "SECRET_LEAK"),
    ],
)
def test_a_faulty_round_never_reaches_the_operator(world, producer, reviewer, code):
    secret = table("[secrets.token]", from_env="TOKEN")
    keys = {"env": {"TOKEN": "{secret.token}"}}
    process = start(world, [producer], [reviewer], more=secret, keys=keys, env={"TOKEN": KEY})
    outcome = world.finish(process)
    assert (outcome.codes, verdicts(outcome), outcome.receipt["kept"]) == ({code}, [[]], []), (
        outcome
    )


def test_an_agent_cannot_reach_the_operators_channel(world):
    attempt = f"echo a > a.txt; GENESIS_PROBE_STORE={world.store} {COMMAND} relay abort"
    outcome = world.finish(start(world, [[attempt]], [APPROVE]))
    assert (outcome.codes, verdicts(outcome)) == ({"NETWORK_DENIED"}, [[]]), outcome


def test_a_code_does_not_cover_a_later_change(world):
    process = start(world, [["echo a > a.txt"]], [APPROVE])
    status = waiting(world, process)
    with open(status["artifact"], "a") as artifact:
        artifact.write("more")
    assert steer(world, "ack", status["code"])["exit"] == 2
    outcome = world.finish(process)
    assert (outcome.codes, verdicts(outcome)) == ({"ARTIFACT_ALTERED"}, [[("approve", False)]])


def test_a_later_step_cannot_swap_the_result(world):
    swap = step(command=["sh", "-c", "echo > ../relay/relay.bundle"])
    process = start(world, [["echo a > a.txt"]], [APPROVE], more=swap)
    steer(world, "ack", waiting(world, process)["code"])
    assert world.finish(process).codes == {"ARTIFACT_ALTERED"}


@pytest.mark.parametrize(
    ("number", "when", "verified"),
    [
        (signal.SIGTERM, "waiting", False),
        (signal.SIGINT, "later", False),
        (signal.SIGKILL, "waiting", None),
        (signal.SIGKILL, "later", None),
    ],
)
def test_a_bundle_that_went_with_the_root_is_not_verified(world, number, when, verified):
    later = step(command=["sh", "-c", "touch later; sleep 60"])
    # A finding makes the runner save its draft, which is what a killed runner leaves.
    denied = step(command=["sh", "-c", f"touch {world.outside}/x; true"])
    process = start(world, [["echo a > a.txt"]], [APPROVE], more=denied + later)
    code = waiting(world, process)["code"]
    if when == "later":
        steer(world, "ack", code)
        eventually(lambda: list(world.tmp.glob("gp-*/work/later")))
    process.send_signal(number)
    eventually(lambda: world.receipt()["endedAt"])
    outcome = world.finish(process)
    assert "PROBE_INTERRUPTED" in outcome.codes and not list(world.out.glob("kept/*/*"))
    assert outcome.receipt["agents"]["relay"]["bundleVerified"] is verified


def test_a_bundle_that_a_later_step_removed_is_not_verified(world):
    remove = step(command=["rm", "../relay/relay.bundle"])
    process = start(world, [["echo a > a.txt"]], [APPROVE], more=remove)
    steer(world, "ack", waiting(world, process)["code"])
    outcome = world.finish(process)
    assert outcome.codes == {"EXPECTED_FILE_MISSING"}
    assert outcome.receipt["agents"]["relay"]["bundleVerified"] is False


def test_a_code_sent_to_a_stopped_relay_does_not_count_later(world):
    process = start(world, [["echo a > a.txt"]], [APPROVE])
    status = waiting(world, process)
    process.send_signal(signal.SIGSTOP)
    os.waitpid(process.pid, os.WUNTRACED)
    refused = steer(world, "ack", status["code"])
    assert (refused["exit"], refused["state"]) == (2, "stopped")
    process.send_signal(signal.SIGCONT)
    assert steer(world, "status") == status
    steer(world, "abort")
    assert verdicts(world.finish(process)) == [[("approve", False)]]


def test_abort_ends_the_run_and_cleans_up(world):
    process = start(world, [["echo a > a.txt"]], [APPROVE])
    waiting(world, process)
    assert steer(world, "abort")["state"] == "ending"
    assert (world.finish(process).codes, world.roots()) == ({"OPERATOR_ABORTED"}, [])


def test_the_code_can_be_typed_in_the_runs_terminal(world):
    ours, theirs = pty.openpty()
    review = [{"say": "Fine \x1b[2J.\nVERDICT: approve"}]
    process = start(world, [["echo a > a.txt"]], [review], stdin=theirs, stderr=theirs)

    def until_asked():
        screen = b""
        while not screen.endswith(b"`abort`: "):
            assert select.select([ours], [], [], 60)[0], screen
            screen += os.read(ours, 4096)
        return screen

    screen = until_asked()
    assert rb"| Fine \x1b[2J." in screen and b"\x1b[2J" not in screen
    os.write(ours, b"wrong\n")
    assert b"not the code" in until_asked()
    os.write(ours, re.search(rb"relay ack (\w+)", screen)[1] + b"\n")
    assert world.finish(process).status == 0
    os.close(ours)
    os.close(theirs)


def test_a_relay_is_blocked_below_level_confined(world):
    more = "".join(allow(unobserved=name) for name in ("maker", "judge", "writing", "judging"))
    outcome = world.finish(start(world, [["true"]], [APPROVE], "--level", "attested", more=more))
    assert (outcome.status, "needs level confined" in outcome.stderr) == (3, True), outcome
