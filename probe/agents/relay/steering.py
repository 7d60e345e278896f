"""Takes the operator's answers to a relay, from `genesis-probe relay` or the terminal."""

from collections.abc import Callable
from typing import Any

from probe.agents.relay.wording import KIND, describe
from probe.control.channel import Channel
from probe.control.prompts import Prompts
from probe.runtime.faults import Fault, blocked
from probe.runtime.run import Run
from receipts.codes import Code
from receipts.errors import InputError

_QUESTION = "Type the code to go on, or `abort`: "


class Steering:
    """`acknowledge` raises InputError, and changes nothing, unless it is given the right code."""

    def __init__(
        self, run: Run, status: Callable[[], dict[str, Any]], acknowledge: Callable[[str], None]
    ) -> None:
        self._run, self._status, self._acknowledge = run, status, acknowledge
        try:
            self._channel = run.resources.enter_context(Channel(KIND, run.receipt.run_id))
        except InputError as error:
            advice = "The relay's control socket cannot be opened in the receipt store."
            raise blocked(advice, detail=str(error)) from None
        self._prompts = Prompts()
        run.waiting.loop.watch(self._channel, self._serve)
        run.resources.callback(run.waiting.loop.unwatch, self._channel)

    def wait(self, until: Callable[[], bool]) -> bool:
        """Announce the waiting review. False if the phase's time runs out first."""
        run, status = self._run, self._status()
        public = {key: status[key] for key in ("phase", "round", "verdict")}
        run.console.emit("GENESIS_PROBE_RELAY_REVIEW", **public)
        if self._prompts.active:
            run.console.say(describe(status))
            self._prompts.ask(_QUESTION)
            run.waiting.loop.watch(self._prompts, self._read)
        else:  # The review is an agent's text, and this stream may be a public log.
            where = f"Review {status['round']} of phase {status['phase']}"
            run.console.say(f"{where} is waiting; read it with: genesis-probe relay status")
        try:
            return run.waiting.until(until)
        finally:
            run.waiting.loop.unwatch(self._prompts)

    def _serve(self) -> None:
        for request in self._channel.take():
            request.reply(self._obey(request.message.get("action"), request.message.get("code")))

    def _read(self) -> None:
        if (line := self._prompts.take()) is not None:
            reply = self._obey("abort" if line == "abort" else "ack", line)
            if "error" in reply:
                self._prompts.ask(f"{reply['error'].capitalize()}. {_QUESTION}")
        if not self._prompts.active:
            self._run.waiting.loop.unwatch(self._prompts)

    def _obey(self, action: object, code: object) -> dict[str, Any]:
        refusal = {}
        try:
            if action == "abort":
                self._run.findings.halt(Fault(Code.OPERATOR_ABORTED))
            elif action == "ack" and not self._run.findings.halted:
                self._acknowledge(str(code))
            elif action != "status":
                raise InputError("the relay does not take that request now")
        except InputError as error:
            refusal = {"error": str(error)}
        status = self._status()
        if self._run.findings.halted:
            status = {"runId": status["runId"], "phase": status["phase"], "state": "ending"}
        return status | refusal
