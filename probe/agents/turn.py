"""Takes one turn: runs the agent behind the tool gate, then checks its record against ours."""

import io
import os
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

import psutil

from probe.agents import threads
from probe.agents.agent import Agent
from probe.agents.audit import Observed, audit, worst
from probe.agents.threads import Refused
from probe.agents.tools.hookserver import HookServer
from probe.agents.tools.toolgate import Decision, Tally, reconcile
from probe.agents.tools.turn_gate import TurnGate
from probe.agents.vendors.adapter import Setup
from probe.agents.vendors.record import Account, Transcript, parse, rows
from probe.containment import within
from probe.plan.agent_keys import ToolRules
from probe.runtime.faults import Fault, Halt, blocked, out_of_time
from probe.runtime.launch import pipes
from probe.runtime.open_gate import OpenGate
from probe.runtime.output import Callbacks
from probe.runtime.process import Process
from probe.runtime.run import Run
from receipts.agents import AuditRow, AuditVerdict
from receipts.codes import Code
from receipts.fields import is_name

MAX_OUTPUT = 128 * 1024 * 1024
#: Seconds for the output to end, which a process left behind may hold open.
OUTPUT_GRACE = 2.0


@dataclass(frozen=True)
class Turn:
    reply: str
    tally: Tally
    decisions: list[Decision]


@dataclass
class _Launch:
    """What the runner saw of the agent's process."""

    process: Process
    constructed: dict[str, str]
    output: bytearray
    requests: int
    hook: HookServer
    decisions: list[Decision]
    environment: dict[str, str] | None = None


def take(
    run: Run,
    gate: OpenGate,
    agent: Agent,
    everyone: Sequence[Agent],
    prompt: str,
    seconds: float | None,
    tools: ToolRules | None = None,
) -> Turn:
    """Halts unless the turn ended, in the agent's own thread, gated and with no audit gap.

    A call must pass `tools` as well as the agent's own rules.
    """
    with agent.recorder.turn(agent, prompt):
        nonce = threads.fresh_nonce()
        agent.setup(gate)
        if altered := agent.altered_files():
            next(e for e in agent.record.audit if e.row == "injected-files").verdict = "gap"
            detail = f"changed before the turn: {', '.join(altered)}"
            raise Halt(Fault(Code.HERMETIC_GAP, agent.name, "injected-files", detail=detail))
        earlier = {e.row: e.verdict if agent.record.turns else "ok" for e in agent.record.audit}
        agent.record.turns += 1
        if tools:
            counts = agent.record.tool_calls
            counts.narrowed_turns = (counts.narrowed_turns or 0) + 1
        # These speak for every turn, so they are open again until this one has been judged.
        agent.record.thread_verified = None
        for entry in agent.record.audit:
            entry.verdict = "unknown"
        run.ledger.checkpoint()
        tool_gate = TurnGate(run, agent, agent.rules(tools))
        launch = _launch(run, gate, agent, tool_gate, threads.with_nonce(prompt, nonce), seconds)
        run.waiting.drain()
        agent.recorder.rest()
        said, found = _read(gate, agent, everyone, launch, nonce)
        tally = reconcile(launch.decisions, said.calls, said.shell_starts)
        agent.record.tool_calls.undecided += len(tally.undecided)
        faults = _thread_faults(agent, everyone, launch.process, said, found)
        if tally.undecided:
            detail = f"ran without being allowed: {', '.join(tally.undecided)}"
            count = len(tally.undecided)
            faults.append(Fault(Code.TOOL_CALL_UNDECIDED, agent.name, times=count, detail=detail))
        if agent.record.thread_verified:
            faults += _audit_faults(run, agent.setup(gate), agent, launch, said, tally, earlier)
        for fault in faults:
            run.findings.halt(fault)
        if faults:
            raise Halt
    run.console.emit(
        "GENESIS_PROBE_TURN", child=agent.name, allowed=tally.allowed, denied=tally.denied
    )
    return Turn(said.reply, tally, launch.decisions)


def _launch(
    run: Run, gate: OpenGate, agent: Agent, tool_gate: TurnGate, prompt: str, seconds: float | None
) -> _Launch:
    setup, output = agent.setup(gate), bytearray()
    gate.check_told_ports(agent.name, agent.child.env)
    env = gate.expand(agent.child.env) | agent.adapter.environment(setup)
    argv = [agent.program, *agent.adapter.arguments(setup, agent.thread)]
    before = agent.proxy.forwarded[agent.name]
    agent.proxy.trouble = None

    def capture(chunk: bytes) -> None:
        if len(output) <= MAX_OUTPUT:
            output.extend(chunk)
            agent.recorder.output(chunk)

    # The hook's report of the prompt is a moment at which the agent is known to be alive.
    def look() -> None:
        with suppress(psutil.Error):
            found, own = psutil.Process(launch.process.pid).environ(), agent.adapter.LAUNCHER_SETS
            launch.environment = {n: v for n, v in found.items() if not n.startswith(own)} or None

    hook = HookServer(agent.hook_socket, tool_gate.judge, look)
    stdio = pipes(Callbacks(raw=capture), stdin=_readable(run.root, prompt))
    try:
        with hook.bound():
            process = gate.launch(agent.name, argv, env, str(setup.cwd), stdio)
            constructed = run.processes.environment(str(setup.cwd), env)
            launch = _Launch(process, constructed, output, 0, hook, tool_gate.decisions)
            run.waiting.until(lambda: process.pid or process.exited)
            hook.start()
            if run.waiting.until(lambda: process.exited, seconds):
                run.waiting.until(lambda: not process.open_streams, OUTPUT_GRACE)
    finally:
        tool_gate.close()
    launch.requests = agent.proxy.forwarded[agent.name] - before
    return launch


def _readable(root: str, text: str) -> int:
    """A descriptor that reads as `text`, which keeps the prompt out of the command line."""
    with tempfile.TemporaryFile(dir=root) as file:
        file.write(text.encode(errors="replace"))
        file.seek(0)
        return os.dup(file.fileno())


def _read(
    gate: OpenGate, agent: Agent, everyone: Sequence[Agent], launch: _Launch, nonce: str
) -> tuple[Account, Transcript | Refused]:
    if len(launch.output) > MAX_OUTPUT:
        raise blocked(f"A turn printed more than the limit of {MAX_OUTPUT >> 20} MiB.", agent.name)
    found: Transcript | Refused
    try:
        records = [t for other in everyone for t in other.adapter.transcripts(other.home)]
        try:
            found = threads.locate(nonce, records)
        except Refused as refusal:
            found = refusal
        record = rows(found.path) if isinstance(found, Transcript) else ()
        output = parse(io.BytesIO(launch.output))
        return agent.adapter.account(agent.setup(gate), output, record), found
    except (OSError, LookupError, TypeError, AttributeError):
        advice = f"An agent's record cannot be read; the tested version is {agent.adapter.TESTED}."
        raise blocked(advice, agent.name) from None


def _thread_faults(
    agent: Agent,
    everyone: Sequence[Agent],
    process: Process,
    said: Account,
    found: Transcript | Refused,
) -> list[Fault]:
    agent.record.thread_verified = False
    if process.start_error:
        return [process.ending(Code.CHILD_FAILED)]
    if not process.exited:
        return [out_of_time(Code.TURN_INTERRUPTED, agent.name, "time ran out during the turn")]
    if process.exit_code or not said.completed:
        reasons = "; ".join(filter(None, [said.error, agent.proxy.trouble])) or "no reason is given"
        return [process.ending(Code.TURN_INTERRUPTED, f"before its turn was complete: {reasons}")]
    try:
        if isinstance(found, Refused):
            raise found
        others = [other.thread for other in everyone if other is not agent]
        agent.thread = threads.confirm(found, said.thread, agent.thread, others)
    except Refused as refusal:
        return [Fault(refusal.code, agent.name, detail=refusal.detail)]
    agent.record.thread_verified = True
    return []


def _audit_faults(
    run: Run,
    setup: Setup,
    agent: Agent,
    launch: _Launch,
    said: Account,
    tally: Tally,
    earlier: Mapping[AuditRow, AuditVerdict],
) -> list[Fault]:
    own = [entry.fault for entry in run.ledger.details if entry.fault.child == agent.name]
    denied = {fault.target for fault in own if fault.code == Code.PROTECTED_READ}
    reads = sorted(path for path in denied if any(within(path, top) for top in agent.personal))
    seen = Observed(
        constructed=launch.constructed,
        environment=launch.environment,
        requests=launch.requests,
        altered_files=agent.altered_files(),
        protected_reads=reads if setup.confined else None,
        managed_files=agent.managed_files(),
        prompt_hook_ran=launch.hook.prompted,
        tally=tally,
    )
    results = audit(setup, agent.child.agent_version or agent.adapter.TESTED, said, seen)
    if (
        said.version
        and is_name(said.version)
        and not run.tracked.finder.hits(said.version.encode())
    ):
        agent.record.version = run.receipt.versions.programs[agent.record.agent] = said.version
    faults = []
    for entry in agent.record.audit:
        verdict, reason = results[entry.row]
        entry.verdict = worst(earlier[entry.row], verdict)
        if verdict == "gap":
            faults.append(Fault(Code.HERMETIC_GAP, agent.name, entry.row, detail=reason))
        elif verdict == "unknown" and entry.required:
            advice = f"The plan requires the audit row `{entry.row}`, and {reason}."
            faults.append(Fault(Code.EVIDENCE_UNAVAILABLE, agent.name, entry.row, advice=advice))
    return faults
