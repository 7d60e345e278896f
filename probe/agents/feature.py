"""Adds agents, with their `turn` and `relay` steps, to a run."""

from collections.abc import Sequence

from msgspec import structs

from probe.agents import injected, rules, turn
from probe.agents.agent import Agent
from probe.agents.recorder import Recorder
from probe.agents.relay.step import Relaying
from probe.agents.tools.asking import Operator
from probe.agents.tools.attached import Attached
from probe.egress.providers import Providers
from probe.plan.agent_keys import ToolRules
from probe.plan.model import Loaded, Step
from probe.runtime.faults import Halt, failed
from probe.runtime.feature import Feature, Taker
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from probe.steps.expect import satisfied


class Agents(Feature):
    @property
    def steps(self) -> dict[str, Taker]:
        return {"turn": self._turn, "relay": self._take_relay}

    def check(self, loaded: Loaded, keys: Sequence[str]) -> None:
        rules.check(loaded.plan)
        injected.check(loaded, keys)

    def prepare(self, run: Run) -> None:
        proxies, attached, record = (
            self.use(Providers).proxies,
            Attached(run, self),
            run.receipt.agents,
        )
        assert record
        recorder = Recorder(run)
        operator = Operator(run) if rules.asks(run.plan) else None
        self._agents = {
            name: Agent(run, name, proxies, attached, recorder, operator)
            for name in run.plan.agents
        }
        record.children = [agent.record for agent in self._agents.values()]
        self.relay: Relaying | None = None
        #: The turns before a resumed relay are already in its threads.
        self.skips_turns = False
        for step in run.plan.steps:
            if step.relay:
                self.relay = Relaying(run, step.relay, self._agents)
                record.relay = self.relay.machine.record

    def collect(self, run: Run) -> None:
        if self.relay:
            self.relay.result.check_kept()

    def _take_relay(self, run: Run, gate: OpenGate, step: Step) -> None:
        assert self.relay
        self.skips_turns = False
        self.relay.take(gate, step.timeout)

    def _turn(self, run: Run, gate: OpenGate, step: Step) -> None:
        if self.skips_turns:
            return
        agent = self._agents[str(step.turn)]
        prompt = gate.expand(step.prompt or "")
        tools = step.tools if isinstance(step.tools, ToolRules) else None
        done = turn.take(run, gate, agent, list(self._agents.values()), prompt, step.timeout, tools)
        for kind, wanted in structs.asdict(step.calls).items() if step.calls else ():
            if wanted not in (None, count := getattr(done.tally, kind)):
                asked = "".join(f"\n    {d.tool}: {d.reason}" for d in done.decisions[:20])
                detail = f"{count} of its calls were {kind}, and the plan expects {wanted}{asked}"
                raise Halt(failed(agent.name, detail))
        if not satisfied(gate.expand(step.expect), [done.reply]):
            reply = run.tracked.finder.mask(done.reply)[:1000]
            raise Halt(failed(agent.name, f"its reply does not hold {step.expect!r}: {reply!r}"))
