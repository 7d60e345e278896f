"""Puts tool calls to the operator, at the run's terminal and through `genesis-probe calls`."""

from collections.abc import Callable
from itertools import count
from typing import Any, Literal, NamedTuple

from probe.agents.masking import masked
from probe.agents.tools.hookserver import Call
from probe.agents.tools.paths import FileUse
from probe.agents.tools.wording import KIND, describe
from probe.control.channel import Channel
from probe.control.codes import code_for, same_code
from probe.control.prompts import Prompts
from probe.runtime.faults import blocked
from probe.runtime.run import Run
from receipts.errors import InputError

Answer = Literal["allowed", "denied", "unanswered"]


class _Question(NamedTuple):
    shown: dict[str, Any]
    on_answer: Callable[[Answer], None]


class Operator:
    """Use it on the main thread only. The terminal shows one question at a time, oldest first."""

    def __init__(self, run: Run) -> None:
        if run.receipt.level != "confined":
            raise blocked(
                "`tools.ask` needs level confined, which keeps agents from its control socket."
            )
        try:
            self._channel = run.resources.enter_context(Channel(KIND, run.receipt.run_id))
        except InputError as error:
            advice = "The control socket for `tools.ask` cannot be opened in the receipt store."
            raise blocked(advice, detail=str(error)) from None
        self._run, self._prompts, self._numbers = run, Prompts(), count()
        self._open: dict[object, _Question] = {}
        self._on_screen: object | None = None
        #: The question on the screen replaced one that a `y` may have been meant for.
        self._needs_code = False
        run.waiting.loop.watch(self._channel, self._serve)
        run.resources.callback(run.waiting.loop.unwatch, self._channel)

    def ask(
        self,
        key: object,
        agent: str,
        call: Call,
        files: FileUse | None,
        on_answer: Callable[[Answer], None],
    ) -> None:
        """`on_answer` is called once, at the latest when `key` is withdrawn."""
        run, reached = self._run, (files and files.paths) or []
        said = {"tool": call.tool, "arguments": call.arguments, "paths": reached}
        code = code_for(run.receipt.run_id, "call", str(next(self._numbers)))
        shown = {"agent": agent, "code": code}
        shown |= {name: masked(value, run.tracked.finder) for name, value in said.items()}
        self._open[key] = _Question(shown, on_answer)
        run.console.emit("GENESIS_PROBE_CALL_WAITING", child=agent)
        if not self._prompts.active:  # The call is an agent's text, and this may be a public log.
            run.console.say(f"A call of {agent} is waiting; see it: genesis-probe calls status")
        self._show_next()

    def withdraw(self, key: object) -> None:
        if key in self._open:
            self._close(key, "unanswered")
            self._show_next()

    def withdraw_all(self) -> None:
        for key in list(self._open):
            self._close(key, "unanswered")

    def _close(self, key: object, answer: Answer, typed: bool = False) -> None:
        if key is self._on_screen:
            self._on_screen, self._needs_code = None, not typed
            self._run.waiting.loop.unwatch(self._prompts)
            if not typed:
                self._run.console.say("")
        self._open.pop(key).on_answer(answer)

    def _show_next(self) -> None:
        if self._open and self._on_screen is None and self._prompts.active:
            self._on_screen = next(iter(self._open))
            self._run.console.say(describe(self._open[self._on_screen].shown))
            self._prompt()
            self._run.waiting.loop.watch(self._prompts, self._read)

    def _prompt(self) -> None:
        yes = "its code" if self._needs_code else "y"
        self._prompts.ask(f"Type {yes} to allow it, or n to deny it: ")

    def _read(self) -> None:
        line, key = self._prompts.take(), self._on_screen
        if not self._prompts.active:
            self._run.waiting.loop.unwatch(self._prompts)
        if line is None:
            return
        is_yes = line.lower() in ("y", "yes") and not self._needs_code
        if is_yes or same_code(line, self._open[key].shown["code"]):
            self._close(key, "allowed", typed=True)
        elif line.lower() in ("n", "no"):
            self._close(key, "denied", typed=True)
        else:
            self._prompt()
        self._show_next()

    def _serve(self) -> None:
        for request in self._channel.take():
            outcome = self._obey(request.message.get("action"), str(request.message.get("code")))
            waiting = [question.shown for question in self._open.values()]
            state = "waiting" if waiting else "working"
            status = {"runId": self._run.receipt.run_id, "state": state, "calls": waiting}
            request.reply(status | outcome)

    def _obey(self, action: object, code: str) -> dict[str, str]:
        if action == "status":
            return {}
        if action not in ("allow", "deny"):
            return {"error": "the run does not take that request"}
        for key, question in self._open.items():
            if same_code(code, question.shown["code"]):
                answer: Answer = "allowed" if action == "allow" else "denied"
                self._close(key, answer)
                self._show_next()
                return {"answer": answer}
        return {"error": "no waiting call has that code; see `genesis-probe calls status`"}
