"""Puts a checkpoint's work, threads and findings into the run that resumes it."""

from copy import deepcopy
from pathlib import Path

from probe.agents import tree
from probe.agents.agent import Agent
from probe.agents.relay import lineage, wording
from probe.agents.relay.checkpoint import Thread
from probe.agents.relay.resuming import Earlier
from probe.agents.relay.step import Relaying
from probe.agents.tree import File, Tree
from probe.containment import overlap, within
from probe.egress.providers import Providers
from probe.runtime.faults import Fault, Halt, blocked, failed
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from receipts.agents import Resumed
from receipts.codes import Code, Phase


def inherit(run: Run, relay: Relaying, providers: Providers, earlier: Earlier) -> None:
    """Before the root exists: the receipt takes over all that counts against the relay."""
    state, before = earlier.state, earlier.receipt
    relay.work = earlier.work
    relay.work.replay(relay.machine)
    relay.machine.record.resumed = Resumed(
        run_id=before.run_id,
        receipt_sha256=earlier.receipt_sha256,
        ended_by=before.error.code if before.error else None,
        rounds=sum(one.review is not None for one in relay.work.handed),
        interrupted=list(state.interrupted),
    )
    for fault, step in lineage.inherited(before):
        run.ledger.add(fault, Phase.UNCLASSIFIED, step)
    for own, old in zip(run.receipt.allowances, before.allowances, strict=True):
        own.used |= old.used
    assert before.agents
    providers.carry(before.agents.providers, state.scripts)
    for agent in relay.agents:
        saved = state.agents[agent.name].record
        for key in ("tool_calls", "audit", "version", "turns", "thread_verified"):
            setattr(agent.record, key, deepcopy(getattr(saved, key)))
        if saved.turns:  # Each was at level confined, and this run may need no other.
            next(c for c in run.receipt.children if c.name == agent.name).evidence = "observed"


def restore(run: Run, gate: OpenGate, relay: Relaying, earlier: Earlier) -> dict[str, list[str]]:
    """Lay out the threads and the artifacts. Returns what each agent must be told of that."""
    notices = {}
    for agent in relay.agents:
        if thread := earlier.state.agents[agent.name].thread:
            _restore_thread(gate, agent, thread, earlier.records[agent.name])
            notices[agent.name] = [wording.moved(agent.cwd)]
        elif agent.name in earlier.state.interrupted:
            what = f"the first turn of {agent.name} was interrupted"
            run.console.say(f"genesis-probe: {what}, so its thread begins again.")
    for name, artifact in relay.work.latest(relay.plan):
        _restore_artifact(run, relay.producer.cwd / name, artifact)
    return notices


def _restore_thread(gate: OpenGate, agent: Agent, thread: Thread, record: bytes) -> None:
    agent.setup(gate)
    try:
        tree.write(agent.home, {thread.path: File(record)})
        found = [transcript.thread for transcript in agent.adapter.transcripts(agent.home)]
    except OSError as error:
        raise blocked(f"A thread could not be restored: {error.strerror}.", agent.name) from None
    if found != [thread.id]:
        detail = f"the checkpoint's record is not that of thread {thread.id}"
        raise Halt(Fault(Code.THREAD_CHANGED, agent.name, detail=detail))
    agent.thread = thread.id


def _restore_artifact(run: Run, path: Path, artifact: Tree) -> None:
    """A file outside the root and the views is real: it has outlived the run, and is left alone."""
    stage = run.processes.stage
    views = [layer.real for layer in stage.layers if layer.is_overlay] if stage else []
    real = [top for at, top in run.binding.allowed.items() if run.plan.allow[at].write]
    is_disposable = any(within(str(path), top) for top in (run.root, *views))
    if is_disposable and not any(overlap(str(path), top) for top in real):
        try:
            tree.replace(path, artifact, run.processes.sight)
        except OSError as error:
            detail = f"{error.filename}: {error.strerror}"
            raise Halt(failed(None, f"an artifact could not be restored: {detail}")) from None
