"""How a turn is set up and judged, with a stand-in for the vendor's program."""

import errno
import os
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from unittest.mock import Mock

import orjson
import pytest

from children import hook
from probe.agents import rules, turn
from probe.agents.progress import progress
from probe.agents.tools.attached import Attached
from probe.agents.tools.hookserver import Call
from probe.agents.tools.turn_gate import TurnGate
from probe.agents.vendors import claude
from probe.agents.vendors.adapter import Endpoint
from probe.runtime.faults import Fault, Halt
from probe.runtime.open_gate import OpenGate
from probe.runtime.process import Process
from receipts import transcript
from receipts.codes import Code
from tests.probe.agents import rig
from tests.probe.agents.staged import agent, faults, prepared, staged
from tests.probe.engine.staged import codes, loaded
from tests.support.plans import child, table

#: Beyond the largest that a kernel gives out.
NO_PROCESS = 2**22 + 1
SECRET = table("[secrets.token]")


class Stage:
    """Its agent does what a sound turn does, until a test changes that."""

    def __init__(self, run):
        self.run, self.feature, self.gate = run, prepared(run), OpenGate(run, {})
        self.agent, self.gate.launch = self.feature._agents["coder"], self._launch
        self.version, self.exit_code, self.start_error = claude.TESTED, 0, 0
        self.chatter, self.launches = b"", 0

    def take(self):
        """The codes of the run after one more turn, and whether that turn was let through."""
        with self.run.findings.guard():
            self.feature.steps["turn"](self.run, self.gate, self.run.plan.steps[-1])
            return codes(self.run), True
        return codes(self.run), False

    def _launch(self, name, _argv, _env, _cwd, stdio):
        self.launches += 1
        prompt, process = os.read(stdio.theirs[0], 4096).decode(), Process(0, name, name, False)
        for descriptor in (*stdio.theirs.values(), *dict(stdio.ours)):
            os.close(descriptor)

        def act():
            hook.ask(str(self.agent.hook_socket), b'{"hook_event_name": "UserPromptSubmit"}', 0)
            record = self.agent.home / "projects/work/thread.jsonl"
            record.parent.mkdir(parents=True, exist_ok=True)
            asked = {"type": "user", "sessionId": "thread", "message": {"content": prompt}}
            record.write_bytes(orjson.dumps(asked))
            init = {"type": "system", "subtype": "init", "session_id": "thread"}
            result = {"type": "result", "subtype": "success", "is_error": False}
            for row in (init | {"claude_code_version": self.version}, result):
                stdio.ours[0][1].raw(orjson.dumps(row) + b"\n")
            stdio.ours[0][1].raw(self.chatter)
            process.exit_code = self.exit_code

        if self.start_error:
            process.exit_code, process.start_error = 127, self.start_error
        else:
            process.pid = NO_PROCESS
            self.run.waiting.loop.post(act)
        return process


@pytest.fixture
def stage_of(world):
    with ExitStack() as stack:
        yield lambda more="", **keys: Stage(
            stack.enter_context(staged(world, more + agent(**keys) + rig.turn()))
        )


def test_sound_turns_of_one_thread_pass_and_name_the_version(stage_of):
    stage = stage_of()
    assert [stage.take(), stage.take()] == [([], True)] * 2
    assert stage.agent.record.thread_verified
    assert stage.run.receipt.versions.programs.get("claude") == claude.TESTED


@pytest.mark.parametrize("kind", ["secret", "path"])
def test_a_version_that_is_a_secret_or_no_name_stays_out_of_the_receipt(stage_of, kind):
    stage = stage_of(SECRET)
    stage.version = stage.gate.secrets["token"] if kind == "secret" else "/home/someone/claude"
    assert stage.take() == ([Code.HERMETIC_GAP], False)
    assert stage.agent.record.version is None
    assert "claude" not in stage.run.receipt.versions.programs


def test_an_agent_that_gives_no_version_has_none_on_record(stage_of):
    stage = stage_of()
    stage.version = None
    assert (stage.take(), stage.agent.record.version) == (([], True), None)


def test_a_program_that_cannot_be_started_fails_its_turn(stage_of):
    stage = stage_of()
    stage.start_error = errno.ENOEXEC
    assert stage.take() == ([Code.CHILD_FAILED], False)


def test_a_complete_turn_of_a_program_that_then_fails_is_interrupted(stage_of):
    stage = stage_of()
    stage.exit_code = 3
    assert stage.take() == ([Code.TURN_INTERRUPTED], False)


def test_a_turn_whose_output_is_over_the_limit_is_not_judged_by_its_start(stage_of, monkeypatch):
    monkeypatch.setattr(turn, "MAX_OUTPUT", 1000)
    stage = stage_of()
    stage.chatter = b"\n" * 1000
    assert stage.take() == ([Code.EVIDENCE_UNAVAILABLE], False)


@pytest.mark.parametrize(
    ("code", "who", "verdict"),
    [
        (Code.PROTECTED_READ, "coder", "gap"),
        (Code.PROTECTED_READ, "other", "ok"),
        (Code.OUTSIDE_WRITE, "coder", "ok"),
    ],
)
def test_only_its_own_read_of_personal_settings_is_a_gap_however_late_it_is_heard(
    stage_of, code, who, verdict
):
    stage = stage_of()
    seen = Fault(code, who, target=stage.agent.personal[0])
    stage.run.waiting.drains.append(lambda: stage.run.findings.report(seen))
    stage.take()
    assert {e.row: e.verdict for e in stage.agent.record.audit}["ambient-settings"] == verdict


def test_no_turn_starts_once_a_file_of_its_configuration_is_gone(stage_of):
    stage = stage_of()
    (stage.agent.setup(stage.gate).home / "probe-settings.json").unlink()
    assert (stage.take(), stage.launches) == (([Code.HERMETIC_GAP], False), 0)


def test_no_turn_starts_in_a_home_that_was_there_before(stage_of, world):
    stage = stage_of()
    stage.agent.home.symlink_to(world.outside)
    assert (stage.take(), stage.launches) == (([Code.CHILD_FAILED], False), 0)
    assert list(world.outside.iterdir()) == []


def test_no_agent_is_told_a_secret_together_with_a_strangers_port(stage_of):
    env = {"URL": "http://localhost:{port.db}", "TOKEN": "{secret.token}"}
    stage = stage_of(SECRET + child("db", ["true", "{port.db}"]), env=env)
    stage.gate.ports["db"], stage.gate.holder = 1, lambda *_: "stranger"
    assert (stage.take(), stage.launches) == (([Code.CHILD_NOT_READY], False), 0)


def test_a_context_file_that_is_gone_since_the_plan_was_checked_blocks_the_run(world):
    context = world.write("context.md", "Be brief.")
    with staged(world, agent(context=["context.md"]) + rig.turn()) as run:
        context.unlink()
        with pytest.raises(Halt) as halt:
            prepared(run)
    assert halt.value.fault[:2] == (Code.EVIDENCE_UNAVAILABLE, "coder")


def test_a_call_that_still_waits_for_the_operator_is_denied_when_the_turn_ends(stage_of):
    stage = stage_of(tools={"ask": ["Bash"]})
    run, coder = stage.run, stage.agent
    coder.setup(stage.gate)
    gate, run.console.emit = TurnGate(run, coder, coder.rules(None)), Mock()
    with ThreadPoolExecutor() as pool:
        pool.submit(gate.judge, Call("id", "Bash", {"command": "true"}, ""))
        run.waiting.until(lambda: run.console.emit.called)
        gate.close()
        decided = [decision.allowed for decision in gate.decisions]
        coder.operator.withdraw_all()  # The thread must end, whatever was decided.
    assert (decided, faults(run)) == ([False], [])


@pytest.mark.parametrize("tools", ["observe", {"allow": ["Read"]}, {"ask": ["Read"]}])
def test_only_a_plan_with_ask_needs_an_operator(world, tools):
    plan = loaded(world, rig.script(["true"]) + agent(tools=tools) + rig.turn()).plan
    assert rules.asks(plan) == ("ask" in tools)


def test_agents_share_one_guard_in_front_of_a_server_with_a_bearer(world):
    server = child("notes", ["true"], mcp="http://127.0.0.1:{port.notes}/mcp", bearer="token")
    guards = [Mock(url=f"http://guard-{n}.invalid", placeholder=lambda _: "fake") for n in "ab"]
    feature = Mock()
    feature.use().guard_child.side_effect = guards
    with staged(world, SECRET + server + agent(attach=["notes"]) + rig.turn()) as run:
        attached, gate = Attached(run, feature), OpenGate(run, {"notes": 1})
        given = [attached.endpoint(gate, "notes") for _ in range(2)]
    assert given == [Endpoint("http://guard-a.invalid/mcp", "fake")] * 2


def test_a_terminal_is_shown_each_prompt_call_and_reply():
    lines = [
        transcript.Prompt(1, "coder", "claude", None, "Go on."),
        transcript.Call(1, "coder", 1, "Bash", {"command": "ls"}, [], "allowed", "", False),
        transcript.Reply(1, "coder", "Done."),
    ]
    shown = [text.strip() for line in lines for text in progress(line, in_turn=True)]
    assert shown == ["coder is asked: Go on.", "coder is allowed Bash: ls", "coder says: Done."]
