"""Decides the tool calls of one turn: by the rules, and where they say so, by the operator."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial

from probe.agents.agent import Agent
from probe.agents.tools import paths, toolgate
from probe.agents.tools.asking import Answer
from probe.agents.tools.hookserver import Call
from probe.agents.tools.paths import FileUse
from probe.agents.tools.toolgate import Decision
from probe.plan.agent_keys import ToolRules
from probe.runtime.run import Run
from receipts.agents import Asked

_ANSWERS: dict[Answer, str] = {
    "allowed": "The plan leaves this call to the operator, who allowed it.",
    "denied": "The plan leaves this call to the operator, who denied it.",
    "unanswered": "The plan leaves this call to the operator, who did not answer.",
}
_MOVED = "The plan denies this call: its path led elsewhere by the time it was allowed."


@dataclass(eq=False)
class _Waiting:
    call: Call
    decision: Decision | None = None
    done: threading.Event = field(default_factory=threading.Event)


class TurnGate:
    """`judge` is for the hook's threads. All else happens on the main thread."""

    def __init__(self, run: Run, agent: Agent, rules: Sequence[ToolRules]) -> None:
        """A call must pass each of `rules`."""
        self.decisions: list[Decision] = []
        self._run, self._agent, self._rules = run, agent, rules
        self._recorder, self._operator = agent.recorder, agent.operator
        self._closed = False

    def judge(self, call: Call) -> Decision | None:
        """None if the turn is over."""
        waiting, post = _Waiting(call), self._run.waiting.loop.post
        post(partial(self._take, waiting))
        if not waiting.done.wait(self._agent.ask_seconds):
            post(partial(self._give_up, waiting))
            waiting.done.wait()
        return waiting.decision

    def close(self) -> None:
        """Deny what still waits for the operator."""
        self._closed = True
        if self._operator:
            self._operator.withdraw_all()

    def _take(self, waiting: _Waiting) -> None:
        if self._closed:
            waiting.done.set()
            return
        call, files = waiting.call, self._files(waiting.call)
        decision = toolgate.decide(self._rules, call.id, call.tool, call.arguments, files)
        if decision.asks:
            assert self._operator
            on_answer = partial(self._answered, waiting, decision, files)
            self._operator.ask(waiting, self._agent.name, call, files, on_answer)
        else:
            self._settle(waiting, decision, files)

    def _give_up(self, waiting: _Waiting) -> None:
        if self._operator:
            self._operator.withdraw(waiting)

    def _answered(
        self, waiting: _Waiting, decision: Decision, files: FileUse | None, answer: Answer
    ) -> None:
        counts = self._agent.record.tool_calls
        counts.asked = counts.asked or Asked()
        setattr(counts.asked, answer, getattr(counts.asked, answer) + 1)
        decision = replace(decision, allowed=answer == "allowed", reason=_ANSWERS[answer])
        if decision.allowed and self._files(waiting.call) != files:
            decision = replace(decision, allowed=False, reason=_MOVED)
        self._settle(waiting, decision, files)

    def _settle(self, waiting: _Waiting, decision: Decision, files: FileUse | None) -> None:
        counts = self._agent.record.tool_calls
        counts.allowed += decision.allowed
        counts.denied += not decision.allowed
        self.decisions.append(decision)
        self._recorder.call(waiting.call, decision, files)
        if not self._run.findings.halted:  # As when the transcript could not take the call.
            waiting.decision = decision
        waiting.done.set()

    def _files(self, call: Call) -> FileUse | None:
        if (use := self._agent.adapter.file_use(call.tool, call.arguments)) is None:
            return None
        with suppress(OSError):
            return paths.resolved(use, call.folder, self._run.processes.sight)
        return FileUse(use.access, None)
