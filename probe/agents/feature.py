"""How providers, agents and their steps join a run."""

from typing import TYPE_CHECKING

from msgspec import structs

from probe.agents import turn
from probe.agents.agent import Agent
from probe.egress.custody import Custody
from probe.engine.journey import failed
from probe.plan.model import Step
from probe.runtime.faults import Halt
from probe.runtime.feature import Feature
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from probe.steps.expect import satisfied
from receipts import agents

if TYPE_CHECKING:
    from probe.agents.relay.step import Relaying


class Agents(Feature):
    def prepare(self, run: Run) -> None:
        self._custody = Custody(run)
        # Before the proxies close, and whether or not the processes can be shown to have ended.
        run.resources.callback(self._custody.count)
        names = [name for name, child in run.plan.children.items() if child.agent]
        self._agents = {name: Agent(run, name, self._custody) for name in names}
        records = [agent.record for agent in self._agents.values()]
        run.receipt.agents = agents.Agents(self._custody.uses, records)
        self._relay: Relaying | None = None
        for step in run.plan.steps:
            if step.relay:
                from probe.agents.relay import step as relaying

                self._relay = relaying.Relaying(run, step.relay, self._agents)
                run.receipt.agents.relay = self._relay.machine.record

    def open(self, gate: OpenGate) -> None:
        self._custody.open(gate)

    def step(self, gate: OpenGate, step: Step) -> None:
        if step.turn:
            self._turn(gate, step, self._agents[step.turn])
        elif self._relay:
            self._relay.take(gate, step.timeout)

    def collect(self, run: Run) -> None:
        self._custody.count()
        if self._relay:
            self._relay.check_kept()

    def _turn(self, gate: OpenGate, step: Step, agent: Agent) -> None:
        prompt = gate.expand(step.prompt or "")
        done = turn.take(gate, agent, list(self._agents.values()), prompt, step.timeout)
        for kind, wanted in structs.asdict(step.calls).items() if step.calls else ():
            if wanted not in (None, count := getattr(done.tally, kind)):
                asked = "".join(f"\n    {d.tool}: {d.reason}" for d in done.decisions[:20])
                detail = f"{count} of its calls were {kind}, and the plan expects {wanted}{asked}"
                raise Halt(failed(agent.name, detail))
        if not satisfied(gate.expand(step.expect), [done.reply]):
            reply = gate.run.finder.mask(done.reply)[:1000]
            raise Halt(failed(agent.name, f"its reply does not hold {step.expect!r}: {reply!r}"))
