"""Saves a relay to its checkpoint after each change, and starts a resumed one from there."""

import os
import shlex
from copy import deepcopy

import msgspec

from probe.agents import tree
from probe.agents.agent import Agent
from probe.agents.feature import Agents
from probe.agents.relay import checkpoint, lineage, restoring, resuming, wording
from probe.agents.relay.checkpoint import Folder, SavedAgent, Source, State, Thread
from probe.agents.relay.result import BUNDLE
from probe.agents.relay.resuming import Earlier
from probe.agents.relay.step import Saver
from probe.containment import overlap, within
from probe.egress.providers import Providers
from probe.engine import survey
from probe.runtime.faults import Fault, Halt, blocked
from probe.runtime.feature import Feature
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from receipts import store
from receipts.codes import Code
from receipts.escaping import printable


class Saving(Feature, Saver):
    def __init__(
        self, features: list[Feature], folder: Folder, source: Source, earlier: Earlier | None
    ) -> None:
        super().__init__(features)
        self._folder, self._source, self._from = folder, source, earlier
        #: The record of each thread as its last whole turn left it, by agent.
        self._records = dict(earlier.records) if earlier else {}
        #: What each agent is told before its next prompt.
        self._notices: dict[str, list[str]] = {}
        self._turning: str | None = None
        self._searched: survey.Searched = {}
        #: The objects that have passed the secret scan.
        self._clean: set[str] = set()

    def prepare(self, run: Run) -> None:
        relay = self.use(Agents).relay
        assert relay
        self._run, self._relay, relay.saver = run, relay, self
        self._keep_from_children()
        if earlier := self._from:
            restoring.inherit(run, relay, self.use(Providers), earlier)
            self.use(Agents).skips_turns = earlier.state.begun
            runs = [*earlier.state.runs, run.receipt.run_id]
            self._state = msgspec.structs.replace(earlier.state, runs=runs)
        else:
            saved = {agent.name: SavedAgent(deepcopy(agent.record), None) for agent in relay.agents}
            self._state = State(source=self._source, runs=[run.receipt.run_id], agents=saved)
        run.ledger.checkpoint()  # The receipt that the state names must already bind the last.
        self.save()

    def begin(self, gate: OpenGate) -> None:
        if self._from and self._from.state.begun:
            self._notices = restoring.restore(self._run, gate, self._relay, self._from)
        else:
            self.end_turn()

    def begin_turn(self, agent: Agent) -> list[str]:
        notices = self._notices.pop(agent.name, [])
        notices += [wording.INTERRUPTED] * (agent.name in self._state.interrupted)
        self._state.interrupted = sorted({*self._state.interrupted, agent.name})
        self._turning = agent.name
        self.save()
        return notices

    def end_turn(self) -> None:
        """A signal would keep the root from its last search, so what is saved must pass one now."""
        run, state = self._run, self._state
        try:
            survey.search(run, self._searched)
        except survey.Signalled:
            run.waiting.check()
        if run.ledger.has_failed:
            raise Halt
        agents, records = {}, {}
        for agent in self._relay.agents:
            thread = None
            if agent.thread:
                path, records[agent.name] = _record_of(agent)
                thread = Thread(agent.thread, path, checkpoint.digest(records[agent.name]))
            agents[agent.name] = SavedAgent(deepcopy(agent.record), thread)
        state.scripts = self.use(Providers).used_replies()
        state.agents, self._records, state.begun = agents, records, True
        state.interrupted = [name for name in state.interrupted if name != self._turning]
        self.save()

    def save(self) -> None:
        state, work = self._state, self._relay.work
        state.rounds, objects = checkpoint.store_rounds(work)
        objects |= {checkpoint.digest(data): data for data in self._records.values()}
        state.directions, state.saves = [*work.directions], state.saves + 1
        self._require_no_secret(checkpoint.encode(state), objects)
        try:
            self._folder.save(state, objects)
            (mark := resuming.mark(state)).parent.mkdir(0o700, exist_ok=True)
            store.write_atomic(mark, b"%d\n" % state.saves, 0o600, durable=True)
        except OSError as error:
            raise blocked(f"The checkpoint could not be saved: {error.strerror}.") from None

    def collect(self, run: Run) -> None:
        """The bundle goes beside the checkpoint, so that it is not lost without --evidence."""
        machine, path = self._relay.machine, self._folder.path
        if machine.record.bundle_verified:
            try:
                store.write_atomic(path / BUNDLE, self._relay.result.bundle, 0o600)
            except OSError as error:
                advice = f"The bundle could not be put beside the checkpoint: {error.strerror}."
                run.findings.report(Fault(Code.CLEANUP_FAILED, advice=advice))
        if not lineage.ending(run.receipt, machine.state):
            given = printable(shlex.quote(str(run.options.checkpoint)))
            run.ledger.sequel = f"To go on with the relay: genesis-probe run --resume {given}"

    def _keep_from_children(self) -> None:
        run, path = self._run, str(self._folder.path)
        for at, allowed in run.binding.allowed.items():
            if run.plan.allow[at].write and overlap(path, allowed):
                raise blocked("A `write` allowance would let a child change the checkpoint.")
        # In the project it reads as empty, so that a search of the project is no finding.
        if run.scope and within(path, run.scope.project):
            run.scope.credentials.append(path)
        else:
            run.binding.unreadable.append(path)

    def _require_no_secret(self, state: bytes, objects: dict[str, bytes]) -> None:
        """No allowance excuses a secret here."""
        finder = self._run.tracked.finder
        unseen = {name: data for name, data in objects.items() if name not in self._clean}
        for data in (state, *unseen.values()):
            for secret in finder.leaks(data):
                advice = "The checkpoint was not saved, because it would have held a secret."
                detail = f"the secret `{secret}` is in a thread's record, an artifact or a flag"
                raise Halt(Fault(Code.SECRET_LEAK, place="file", advice=advice, detail=detail))
        self._clean = set(objects)


def _record_of(agent: Agent) -> tuple[str, bytes]:
    """The path in its home, and the content."""
    try:
        (path,) = (
            t.path for t in agent.adapter.transcripts(agent.home) if t.thread == agent.thread
        )
        with tree.open_regular(path) as file:
            data = file.read(checkpoint.MAX_BYTES + 1)
    except (OSError, ValueError):
        detail = f"thread {agent.thread} no longer has exactly one record to save"
        raise Halt(Fault(Code.THREAD_CHANGED, agent.name, detail=detail)) from None
    if len(data) > checkpoint.MAX_BYTES:
        limit = checkpoint.MAX_BYTES >> 20
        raise blocked(f"A thread's record is too large for a checkpoint: {limit} MiB.", agent.name)
    return os.path.relpath(path, agent.home), data
