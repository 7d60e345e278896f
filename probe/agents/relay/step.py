"""Takes a relay step: runs the turns that the state machine calls for, and keeps the result."""

import shutil
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from probe.agents import tree, turn
from probe.agents.agent import Agent
from probe.agents.relay import wording
from probe.agents.relay.machine import Machine
from probe.agents.relay.result import Result
from probe.agents.relay.steering import Steering
from probe.agents.relay.work import Direction, Exchange, Handed, Work
from probe.agents.threads import Refused
from probe.agents.tree import Tree
from probe.plan.agent_keys import Relay, RelayPhase, ToolRules
from probe.runtime.faults import Fault, Halt, blocked, out_of_time
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from receipts.codes import Code
from receipts.errors import InputError
from receipts.fields import now

#: The most questions about one review, and the most directions for one phase.
MAX_TEXTS = 50
#: All that a reviewer may use for an answer, so that a question changes nothing.
_READING = ToolRules(allow=["Read"])


class Saver:
    """Is told of each change to a relay. This one keeps nothing; each method may raise `Halt`."""

    def begin(self, gate: OpenGate) -> None:
        """The relay's step begins."""

    def begin_turn(self, agent: Agent) -> list[str]:
        """Returns what the agent must be told before its prompt."""
        return []

    def end_turn(self) -> None:
        """The turn has passed every check, and its output is in the work."""

    def save(self) -> None:
        """The operator has added to the work."""


class Relaying:
    def __init__(self, run: Run, plan: Relay, agents: Mapping[str, Agent]) -> None:
        if run.receipt.level != "confined":
            raise blocked(
                "A relay needs level confined, which keeps agents from its control socket."
            )
        if not shutil.which("git"):
            raise blocked("`git` is missing; a relay needs it for its bundle.")
        if not run.options.evidence and not run.options.checkpoint:
            run.console.say("genesis-probe: without --evidence DIR the relay's result is not kept.")
        self._run, self.plan, self.agents = run, plan, list(agents.values())
        self.producer, self._reviewer = agents[plan.producer], agents[plan.reviewer]
        self.machine, self.work, self.saver = Machine(run.receipt.run_id, plan), Work(), Saver()
        self.result = Result(run, self.machine.record)
        self._steering = Steering(run, self)
        self._begun = False

    def take(self, gate: OpenGate, seconds: float | None) -> None:
        """`seconds` limits each turn. Finished rounds are kept even if the relay fails."""
        machine = self.machine
        moves = {"producing": self._produce, "reviewing": self._review, "waiting": self._wait}
        with self._run.findings.guard():
            self.saver.begin(gate)
            self._begun = True
            while move := moves.get(machine.state):
                move(gate, seconds)
            if machine.state == "exhausted":
                detail = f"phase {self._phase.name} was blocked {self.plan.max_rounds} times"
                raise Halt(Fault(Code.RELAY_EXHAUSTED, detail=detail))
        if commits := self.work.commits(self.plan, machine.record):
            self.result.write(commits, self.work.texts(machine.record))

    def status(self) -> dict[str, Any]:
        machine = self.machine
        status: dict[str, Any] = {"runId": self._run.receipt.run_id, "phase": self._phase.name}
        status["state"] = machine.state if self._begun else "starting"
        if directions := self.work.directions_for(machine.phase + 1):
            status["directions"] = directions
        if status["state"] != "waiting":
            return status
        if exchanges := self.work.handed[-1].exchanges:
            status["questions"] = list(map(asdict, exchanges))
        return status | {
            "round": len(machine.rounds),
            "verdict": machine.rounds[-1].verdict,
            "artifact": str(self._path),
            "artifactSha256": machine.rounds[-1].artifact_sha256,
            "review": self.work.handed[-1].review,
            "code": machine.code,
        }

    def acknowledge(self, code: str) -> None:
        self._require_begun()
        try:
            artifact = self._artifact(Code.ARTIFACT_ALTERED) if self.machine.code else {}
            self.machine.acknowledge(code, tree.digest(artifact), time := now())
        except Refused as refusal:
            self._run.findings.halt(Fault(refusal.code, detail=refusal.detail))
            raise InputError("the artifact changed after its review, so the run ends") from None
        self.work.handed[-1].acknowledged_at = time
        self._save()

    def direct(self, text: str) -> None:
        self._require_begun()
        if len(self.work.directions_for(phase := self.machine.next_phase())) >= MAX_TEXTS:
            raise InputError(f"a phase takes at most {MAX_TEXTS} directions")
        self.machine.directed()
        self.work.directions.append(Direction(phase, text))
        self._save()

    def check_question(self) -> None:
        self._require_begun()
        self.machine.require_waiting()
        if len(self.work.handed[-1].exchanges) >= MAX_TEXTS:
            raise InputError(f"a review takes at most {MAX_TEXTS} questions")

    @property
    def _phase(self) -> RelayPhase:
        return self.plan.phases[self.machine.phase]

    @property
    def _path(self) -> Path:
        return self.producer.cwd / self._phase.artifact

    def _produce(self, gate: OpenGate, seconds: float | None) -> None:
        machine, work = self.machine, self.work
        blocked_by = work.handed[-1].review if machine.rounds else None
        task, directions = gate.expand(self._phase.produce), work.directions_for(machine.phase)
        prompt = wording.production(task, self._path, directions, blocked_by)
        with self._turn(gate, self.producer, prompt, seconds):
            artifact = self._artifact(Code.EXPECTED_FILE_MISSING)
            self._require_no_secret(artifact)
            machine.produced(tree.digest(artifact))
            work.handed.append(Handed(machine.phase, artifact))

    def _review(self, gate: OpenGate, seconds: float | None) -> None:
        prompt = wording.review(gate.expand(self._phase.review), self._path)
        with self._turn(gate, self._reviewer, prompt, seconds) as reply:
            self.machine.reviewed(reply, tree.digest(self._artifact(Code.ARTIFACT_ALTERED)))
            self.work.handed[-1].review = reply

    def _wait(self, gate: OpenGate, seconds: float | None) -> None:
        consult = partial(self._consult, gate, seconds)
        if not self._steering.wait(lambda: self.machine.state != "waiting", consult):
            late = out_of_time(Code.STEP_FAILED, None, "time ran out while a review waited")
            raise Halt(late._replace(advice="Nobody gave the code. Raise or leave out --timeout."))

    def _consult(self, gate: OpenGate, seconds: float | None, question: str) -> str:
        prompt = wording.question(question)
        with self._turn(gate, self._reviewer, prompt, seconds, _READING) as reply:
            self.machine.answered(tree.digest(self._artifact(Code.ARTIFACT_ALTERED)))
            self.work.handed[-1].exchanges.append(Exchange(question, reply))
        return reply

    @contextmanager
    def _turn(
        self,
        gate: OpenGate,
        agent: Agent,
        prompt: str,
        seconds: float | None,
        tools: ToolRules | None = None,
    ) -> Iterator[str]:
        """Take a turn and give its reply. The body judges that, and then the turn is saved."""
        run = self._run
        run.waiting.check()
        prompt = "\n\n".join([*self.saver.begin_turn(agent), prompt])
        try:
            reply = turn.take(run, gate, agent, self.agents, prompt, seconds, tools).reply
            if run.ledger.has_failed:  # Nobody is asked to go on with a run that has failed.
                raise Halt
            yield run.tracked.finder.mask(reply)
        except Refused as refusal:
            raise Halt(Fault(refusal.code, agent.name, detail=refusal.detail)) from None
        self.saver.end_turn()
        run.ledger.checkpoint()

    def _artifact(self, code: Code) -> Tree:
        try:
            if artifact := tree.read(self._path, self._run.processes.sight):
                return artifact
        except OSError as error:
            raise Refused(code, f"the artifact {error.filename}: {error.strerror}") from None
        raise Refused(code, f"the artifact {self._path} holds no file")

    def _require_no_secret(self, artifact: Tree) -> None:
        """The scan of the root does not open a Git bundle."""
        for name, file in artifact.items():
            for secret in self._run.tracked.finder.leaks(name.encode() + b"\0" + file.data):
                detail = f"the secret `{secret}` is in the artifact {self._path / name}"
                raise Halt(Fault(Code.SECRET_LEAK, self.producer.name, place="file", detail=detail))

    def _require_begun(self) -> None:
        if not self._begun:
            raise InputError("the relay's step has not begun yet")

    def _save(self) -> None:
        """The operator hears of a change only once it is safe."""
        try:
            self.saver.save()
        except Halt as halt:
            self._run.findings.halt(halt.fault)
            raise InputError("the checkpoint could not be saved, so the run ends") from None
        self._run.ledger.checkpoint()
