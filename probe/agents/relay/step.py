"""Takes a relay step: runs the turns that the state machine calls for, and keeps the result."""

import hashlib
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from probe.agents import tree, turn
from probe.agents.agent import Agent
from probe.agents.relay import bundle
from probe.agents.relay.machine import VERDICT_RULE, Machine
from probe.agents.relay.steering import Steering
from probe.agents.threads import Refused
from probe.agents.tree import File, Tree
from probe.containment import overlap
from probe.plan.agent_keys import Relay, RelayPhase
from probe.runtime.faults import Fault, Halt, blocked, failed, out_of_time
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from receipts.codes import Code
from receipts.errors import InputError
from receipts.fields import now

FOLDER, BUNDLE = "relay", "relay.bundle"
BUNDLE_PATH = f"{FOLDER}/{BUNDLE}"


class Relaying:
    def __init__(self, run: Run, plan: Relay, agents: Mapping[str, Agent]) -> None:
        if run.receipt.level != "confined":
            raise blocked(
                "A relay needs level confined, which keeps agents from its control socket."
            )
        if not shutil.which("git"):
            raise blocked("`git` is missing; a relay needs it for its bundle.")
        if not run.options.evidence:
            run.console.say("genesis-probe: without --evidence DIR the relay's result is not kept.")
        self._run, self._plan, self._agents = run, plan, list(agents.values())
        self._producer, self._reviewer = agents[plan.producer], agents[plan.reviewer]
        self.machine = Machine(run.receipt.run_id, plan)
        self._steering = Steering(run, self._status, self._acknowledge)
        self._review = ""
        self._commits: list[bundle.Commit] = []
        #: What leaves the run, by path under FOLDER.
        self._results: Tree = {}
        #: The digest of each result once it is written, by path in the root.
        self._written: dict[str, str] = {}

    def take(self, gate: OpenGate, seconds: float | None) -> None:
        """`seconds` limits each turn. Finished rounds are kept even if the relay fails."""
        with self._run.findings.guard():
            while self.machine.state == "producing":
                self._round(gate, seconds)
            if self.machine.state == "exhausted":
                detail = f"phase {self._phase.name} was blocked {self._plan.max_rounds} times"
                raise Halt(Fault(Code.RELAY_EXHAUSTED, detail=detail))
        if self._commits:
            self._keep()

    def check_kept(self) -> None:
        """Mark the bundle as verified if it was kept, and nothing that was kept had changed.

        Only the end of the run can say so: a later step could change the result, and after a
        signal it is erased with the root.
        """
        if not self._written:
            return
        kept = {file.path: file.sha256 for file in self._run.receipt.kept}
        altered = [path for path, sha in self._written.items() if kept.get(path, sha) != sha]
        self.machine.record.bundle_verified = BUNDLE_PATH in kept and not altered
        for path in altered:
            detail = f"{path} changed after the relay wrote it"
            self._run.findings.report(Fault(Code.ARTIFACT_ALTERED, detail=detail))

    @property
    def _phase(self) -> RelayPhase:
        return self._plan.phases[self.machine.phase]

    @property
    def _path(self) -> Path:
        return self._producer.cwd.resolve() / self._phase.artifact

    def _round(self, gate: OpenGate, seconds: float | None) -> None:
        machine, phase, actor = self.machine, self._phase, self._producer
        task = f"{gate.expand(phase.produce)}\n\nThe artifact is {self._path}."
        if machine.rounds:
            task += f" The reviewer blocked it, so change it. The review:\n\n{self._review}"
        try:
            self._turn(gate, actor, task, seconds)
            artifact = self._artifact(Code.EXPECTED_FILE_MISSING)
            machine.produced(tree.digest(artifact))
            self._require_no_secret(artifact)
            actor = self._reviewer
            task = f"{gate.expand(phase.review)}\n\nThe artifact is {self._path}; do not change it."
            self._review = self._turn(gate, actor, f"{task} {VERDICT_RULE}", seconds)
            machine.reviewed(self._review, tree.digest(self._artifact(Code.ARTIFACT_ALTERED)))
        except Refused as refusal:
            raise Halt(Fault(refusal.code, actor.name, detail=refusal.detail)) from None
        self._note(artifact)
        self._run.ledger.checkpoint()
        if not self._steering.wait(lambda: machine.state != "waiting"):
            late = out_of_time(Code.STEP_FAILED, None, "time ran out while a review waited")
            raise Halt(late._replace(advice="Nobody gave the code. Raise or leave out --timeout."))

    def _turn(self, gate: OpenGate, agent: Agent, prompt: str, seconds: float | None) -> str:
        reply = turn.take(self._run, gate, agent, self._agents, prompt, seconds).reply
        if self._run.receipt.findings:  # The run has failed, so nobody is asked to go on with it.
            raise Halt
        return self._run.tracked.finder.mask(reply)

    def _artifact(self, code: Code) -> Tree:
        try:
            if artifact := tree.read(self._path):
                return artifact
        except OSError as error:
            raise Refused(code, f"the artifact {error.filename}: {error.strerror}") from None
        raise Refused(code, f"the artifact {self._path} holds no file")

    def _require_no_secret(self, artifact: Tree) -> None:
        """The scan of the root does not open a Git bundle."""
        for name, file in artifact.items():
            for secret in self._run.tracked.finder.leaks(name.encode() + b"\0" + file.data):
                detail = f"the secret `{secret}` is in the artifact {self._path / name}"
                raise Halt(
                    Fault(Code.SECRET_LEAK, self._producer.name, place="file", detail=detail)
                )

    def _note(self, artifact: Tree) -> None:
        top, number, last = self._phase.artifact, len(self.machine.rounds), self.machine.rounds[-1]
        before = self._commits[-1].files if self._commits else {}
        files = {n: f for n, f in before.items() if not overlap(n, top)}
        files |= {f"{top}/{name}".rstrip("/"): file for name, file in artifact.items()}
        message = (
            f"{self._phase.name}, round {number}: {last.verdict}\n\n"
            f"Artifact-SHA256: {last.artifact_sha256}\nReview-SHA256: {last.review_sha256}\n"
        )
        self._commits.append(bundle.Commit(files, message, int(time.time())))
        self._results[f"review-{self.machine.phase + 1}.{number}.md"] = File(self._review.encode())

    def _keep(self) -> None:
        root, record = Path(self._run.root), self.machine.record
        try:
            data = bundle.build(root / f"{FOLDER}-git", self._commits)
            (root / FOLDER).mkdir(0o700)  # Never one that a child made, which could be a link.
            tree.write(root / FOLDER, self._results | {BUNDLE: File(data)})
        except (Refused, OSError) as error:
            record.bundle_verified = False
            why = (
                error.detail
                if isinstance(error, Refused)
                else f"{error.filename}: {error.strerror}"
            )
            raise Halt(failed(None, f"the relay's result could not be kept: {why}")) from None
        for name, file in (self._results | {BUNDLE: File(data)}).items():
            self._written[f"{FOLDER}/{name}"] = hashlib.sha256(file.data).hexdigest()
        self._run.plan.keep += self._written
        record.bundle_sha256 = self._written[BUNDLE_PATH]

    def _status(self) -> dict[str, Any]:
        machine = self.machine
        status = {"runId": self._run.receipt.run_id, "state": machine.state}
        status |= {"phase": self._phase.name}
        if machine.code is None:
            return status
        return status | {
            "round": len(machine.rounds),
            "verdict": machine.rounds[-1].verdict,
            "artifact": str(self._path),
            "artifactSha256": machine.rounds[-1].artifact_sha256,
            "review": self._review,
            "code": machine.code,
        }

    def _acknowledge(self, code: str) -> None:
        try:
            artifact = self._artifact(Code.ARTIFACT_ALTERED) if self.machine.code else {}
            self.machine.acknowledge(code, tree.digest(artifact), now())
        except Refused as refusal:
            self._run.findings.halt(Fault(refusal.code, detail=refusal.detail))
            raise InputError("the artifact changed after its review, so the run ends") from None
        self._run.ledger.checkpoint()
