"""Adds the live proof to a run: it commits to the oracle, then waits for the operator's steps."""

import os
import sys
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from probe.control.channel import Channel, Request
from probe.control.prompts import Prompts
from probe.engine.phases import Result
from probe.genesis.app import App
from probe.genesis.oracle import Truth
from probe.genesis.stack import Stack
from probe.live import KIND, bearer, typed, wording
from probe.live.order import Stage
from probe.live.session import Proceedings
from probe.runtime.console import write_all
from probe.runtime.faults import Fault, Halt, blocked, out_of_time
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from receipts.codes import Code, Phase
from receipts.errors import InputError
from receipts.escaping import printable

_ENDED = (Stage.CLOSED, Stage.ABORTED)


class Proof(Stack):
    """`variable` names the bearer in the client configuration. Call `finish` after the run."""

    _session: Proceedings
    _truth: Truth

    def __init__(self, app: App, bearer_file: Path | None, variable: str) -> None:
        super().__init__(app)
        self._bearer_file, self._variable = bearer_file, variable
        self._channel: Channel | None = None
        self._prompts = Prompts()
        #: Requests that are answered with the run's outcome.
        self._held: list[Request] = []

    def prepare(self, run: Run) -> None:
        self._session = Proceedings(
            run.receipt, lambda text: bool(run.tracked.finder.hits(text.encode()))
        )
        super().prepare(run)
        try:
            self._channel = Channel(KIND, run.receipt.run_id)
        except InputError as error:
            advice = "The store cannot hold a control socket; set GENESIS_PROBE_STORE."
            raise blocked(advice, detail=str(error)) from None
        self._watch(self._channel, self._take_requests)

    def open(self, gate: OpenGate) -> None:
        if self._bearer_file is None:
            return
        try:
            with open(bearer.create(self._bearer_file), "w") as file:
                self.run.lease.own(self._bearer_file)
                file.write(gate.secrets["bearer"] + "\n")
        except OSError as error:
            raise blocked(f"The --bearer-file cannot be written: {error.strerror}.") from None

    def hear(self, child: str, message: dict[str, Any]) -> None:
        super().hear(child, message)
        if (child, message["type"]) == ("server", "call"):
            self._session.note_call(message)

    def conclude(self, gate: OpenGate) -> None:
        with self.run.phase(Phase.ORACLE):
            truth = self.read_oracle(gate)
            if truth.outline != self.answer:
                # No differences: they would give away the oracle of the next attempt.
                detail = "the server's tree is not the bridge's; `rehearse` shows the differences"
                raise Halt(Fault(Code.ORACLE_MISMATCH, "server", detail=detail))
            self._commit(gate, truth)
            self._await(lambda: self._session.assessment)
        with self.run.phase(Phase.REVIEW):
            self._judge()
            self._await(lambda: self._session.state.stage is Stage.CLOSED)
            assert self._session.state.proven or self.run.receipt.findings

    def finish(self, result: Result) -> None:
        """Tell whoever is waiting how the run ended."""
        if self._channel is None:
            return
        receipt = result.receipt
        outcome = {"status": receipt.status, "receipt": printable(os.path.abspath(result.path))}
        outcome |= {"failure": receipt.error.code} if receipt.error else {}
        status = self._session.status() | outcome | {"exitStatus": result.exit_status}
        status.pop("code", None)
        if status["state"] not in _ENDED:
            status["state"] = Stage.ABORTED
        unheard = self._channel.take()
        self._channel.close()
        for request in self._held:
            request.reply(status)
        for request in unheard:
            late = {} if request.message.get("step") == "status" else {"error": "the run has ended"}
            request.reply(status | late)

    def _commit(self, gate: OpenGate, truth: Truth) -> None:
        run = self.run
        run.waiting.drain()  # so that no earlier call counts
        self.check_children()
        if run.receipt.findings:  # it can no longer succeed, so nobody is invited
            raise Halt
        self._truth = truth
        self._session.commit(truth, self.endpoint(gate))
        self.announce(gate, truth)
        invitation = wording.invitation(self._session.status(), self._variable)
        if run.options.events:
            run.console.say(invitation)
        else:
            run.console.end_line()
            with suppress(OSError):
                write_all(sys.stdout.fileno(), f"{invitation}\n".encode())
        if self._prompts.active:
            self._watch(self._prompts, self._take_line)

    def _await(self, step_taken: Callable[[], object]) -> None:
        self._invite()
        if not self.wait(step_taken):
            late = out_of_time(Code.SESSION_LIMIT_EXCEEDED, None, "no step was taken in time")
            raise Halt(late._replace(advice="Raise or leave out --timeout."))

    def _judge(self) -> None:
        assert self._session.assessment
        verdicts, reasons = self._session.assessment
        if not self._session.state.review_passed:
            code = Code.REVIEW_FAILED if verdicts.answer_matches else Code.ORACLE_MISMATCH
            lines = [line for found in reasons.values() for line in found]
            self.run.findings.report(Fault(code, detail="\n  ".join(lines)))

    def _watch(self, source: Channel | Prompts, callback: Callable[[], None]) -> None:
        """Until termination begins: from then on no step may be taken, least of all a reveal."""
        self.run.waiting.loop.watch(source, callback)
        self.run.resources.callback(self.run.waiting.loop.unwatch, source)

    def _take_requests(self) -> None:
        assert self._channel
        for request in self._channel.take():
            status = self._obey(request.message)
            if "error" not in status and status["state"] in _ENDED:
                self._held.append(request)
            else:
                request.reply(status)

    def _take_line(self) -> None:
        line = self._prompts.take()
        if not self._prompts.active:
            self.run.waiting.loop.unwatch(self._prompts)
            self.run.console.say("\nThe run goes on; steer it with `genesis-probe live`.")
        if line is None or (before := self._session.state).stage in _ENDED:
            return
        try:
            status = self._obey(typed.request(line, before.stage))
        except InputError as error:
            status = {"error": str(error)}
        if self._session.state == before:
            self.run.console.say(printable(status.get("error") or wording.describe(status)))
            self._invite()

    def _obey(self, message: dict[str, Any]) -> dict[str, Any]:
        """Take one step. It is in the receipt before anyone hears of it."""
        run, before = self.run, self._session.state
        run.waiting.drain()  # so that every call made before a freeze counts
        run.waiting.note_signal()
        if run.findings.halted and before.stage not in _ENDED:
            self._session.obey({"step": "abort"})
        status = self._session.obey(message)
        stage = self._session.state.stage
        if stage is before.stage or run.findings.halted:
            return status
        if stage is Stage.ABORTED:
            run.findings.halt(Fault(Code.OPERATOR_ABORTED))
        if stage is Stage.REVEALED:
            self.announce_reveal(self._truth)
        run.ledger.checkpoint()
        run.console.say("" if stage in _ENDED else f"\n{wording.describe(status)}")
        if stage is Stage.FROZEN:  # the next phase asks its own question
            self._invite()
        return status

    def _invite(self) -> None:
        status = self._session.status()
        if status["state"] in _ENDED:
            return
        self.run.console.end_line()
        if self._prompts.active:
            self._prompts.ask(wording.question(status))
        else:
            self.run.console.say(str(wording.next_step(status)))
