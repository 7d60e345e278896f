"""Takes the operator's requests to a relay, from `genesis-probe relay` or the terminal."""

from collections.abc import Callable, Mapping
from typing import Any, Protocol

from probe.agents.relay import wording
from probe.control.channel import Channel, Request
from probe.control.prompts import Prompts
from probe.runtime.faults import Fault, blocked
from probe.runtime.run import Run
from receipts.codes import Code
from receipts.errors import InputError

#: The most characters of a question or a direction.
MAX_TEXT = 20_000
_QUESTION = "Type the code to go on, `ask TEXT`, `direct TEXT`, or `abort`: "


class Steered(Protocol):
    """Each request raises InputError, and changes nothing, unless it is in order."""

    def status(self) -> dict[str, Any]: ...

    def acknowledge(self, code: str) -> None: ...

    def direct(self, text: str) -> None: ...

    def check_question(self) -> None: ...


class Steering:
    def __init__(self, run: Run, relay: Steered) -> None:
        self._run, self._relay = run, relay
        try:
            self._channel = run.resources.enter_context(Channel(wording.KIND, run.receipt.run_id))
        except InputError as error:
            advice = "The relay's control socket cannot be opened in the receipt store."
            raise blocked(advice, detail=str(error)) from None
        self._prompts = Prompts()
        #: A question needs a turn, which cannot run inside an event, so `wait` takes it from here.
        self._question: Request | None = None
        run.waiting.loop.watch(self._channel, self._serve)
        run.resources.callback(run.waiting.loop.unwatch, self._channel)
        run.resources.callback(self._answer, {"error": "the run ended first; read its receipt"})

    def wait(self, until: Callable[[], bool], consult: Callable[[str], str]) -> bool:
        """Announce the waiting review, and let `consult` answer questions. False if time is up."""
        run, status = self._run, self._relay.status()
        public = {key: status[key] for key in ("phase", "round", "verdict")}
        run.console.emit("GENESIS_PROBE_RELAY_REVIEW", **public)
        if self._prompts.active:
            run.console.say(wording.describe(status))
        else:  # The review is an agent's text, and this stream may be a public log.
            where = f"Review {status['round']} of phase {status['phase']}"
            run.console.say(f"{where} is waiting; read it with: genesis-probe relay status")
        while self._listen(lambda: until() or self._question):
            if not self._question:
                return True
            self._answer({"answer": consult(self._question.message["text"].strip())})
        return False

    def _listen(self, until: Callable[[], object]) -> bool:
        loop = self._run.waiting.loop
        if self._prompts.active:
            self._prompts.ask(_QUESTION)
            loop.watch(self._prompts, self._read)
        try:
            return self._run.waiting.until(until)
        finally:
            loop.unwatch(self._prompts)

    def _answer(self, answer: dict[str, str]) -> None:
        if request := self._question:
            self._question = None
            request.reply(self._status() | answer)

    def _serve(self) -> None:
        for request in self._channel.take():
            self._obey(request)

    def _read(self) -> None:
        if (line := self._prompts.take()) is not None:
            word, _, text = line.encode(errors="replace").decode().partition(" ")
            action = word if line == "abort" or word in ("ask", "direct") else "ack"

            def show(reply: Mapping[str, Any]) -> None:
                if error := reply.get("error"):
                    self._run.console.say(f"{error[0].upper()}{error[1:]}.")
                elif action in ("ask", "direct"):
                    self._run.console.say(wording.outcome(action, dict(reply)))

            self._obey(Request({"action": action, "code": line, "text": text}, show))
            if "code" in self._status() and not self._question:
                self._prompts.ask(_QUESTION)
        if not self._prompts.active:
            self._run.waiting.loop.unwatch(self._prompts)

    def _obey(self, request: Request) -> None:
        action, refusal = request.message.get("action"), {}
        try:
            if action == "abort":
                self._run.findings.halt(Fault(Code.OPERATOR_ABORTED))
            elif action != "status":
                self._act(action, request)
        except InputError as error:
            refusal = {"error": str(error)}
        if request is not self._question:
            request.reply(self._status() | refusal)

    def _act(self, action: object, request: Request) -> None:
        if self._run.findings.halted or action not in ("ack", "ask", "direct"):
            raise InputError("the relay does not take that request now")
        if action == "direct":
            self._relay.direct(self._text(request))
        elif self._question:
            raise InputError("the reviewer is answering a question; try again after that")
        elif action == "ack":
            self._relay.acknowledge(str(request.message.get("code")))
        else:
            self._relay.check_question()
            self._text(request)
            self._question = request

    def _text(self, request: Request) -> str:
        text = request.message.get("text")
        if not isinstance(text, str) or not 0 < len(text.strip()) <= MAX_TEXT:
            raise InputError(f"give a text of 1 to {MAX_TEXT:,} characters")
        if secrets := self._run.tracked.finder.leaks(text.encode()):
            raise InputError(f"the text holds the secret `{min(secrets)}`, so it went nowhere")
        return text.strip()

    def _status(self) -> dict[str, Any]:
        status = self._relay.status()
        if self._run.findings.halted:
            return {"runId": status["runId"], "phase": status["phase"], "state": "ending"}
        return status | ({"answering": True} if self._question else {})
