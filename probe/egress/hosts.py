"""Joins the gateway to the phases. Every run has this feature, so it imports little until used."""

import os
from collections.abc import Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from probe.plan.model import Loaded, Plan, Step
from probe.rules.traffic import Traffic
from probe.runtime.faults import Halt, blocked, failed
from probe.runtime.feature import Feature
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from probe.warden.messages import RouteNames

if TYPE_CHECKING:
    from probe.egress.custody import Custody
    from probe.egress.gateway import Gateway

#: Seconds for which a step's last request may still be on its way when the step has ended.
LAST_REQUEST = 1.0


class Hosts(Feature):
    def check(self, loaded: Loaded, keys: Sequence[str]) -> None:
        plan = loaded.plan
        if _answers_names(plan) or any(step.expect_hosts for step in plan.steps):
            from probe.egress import host_rules

            host_rules.check(plan, loaded.allow_remote)

    def prepare(self, run: Run) -> None:
        self._run, self._custodies = run, dict[str, "Custody"]()
        #: What a child sent between the opening of the gate and our turn in `open`.
        self._early: list[Traffic] = []
        run.processes.on_traffic = self._early.append
        if not _answers_names(run.plan):
            return
        if run.receipt.level != "confined":
            raise blocked("`hosts` and --sinkhole need level confined; see `genesis-probe doctor`.")
        from probe.egress import custody, host_rules, trust

        run.receipt.hosts = host_rules.records(run.plan)
        run.processes.environment_changes.append(lambda env: trust.point_to(run.root, env))
        for name, host in run.plan.hosts.items():
            if host.custody:
                held = self._custodies[name] = custody.Custody(host.placeholder_prefix)
                run.placeholders.values[f"placeholder.{name}"] = held.placeholder("")
                custody.require_sendable(host.custody, run.binding.supplied.get(host.custody, ""))

    def open(self, gate: OpenGate) -> None:
        run, self._gate = self._run, gate
        may_name = any(allow.connect or allow.attempt for allow in run.plan.allow)
        if run.receipt.level == "confined" and (may_name or _answers_names(run.plan)):
            from probe.egress.routes import Routes

            if Routes.of(run.plan, gate.expand).has_names:
                run.processes.warden.ask(RouteNames(self._gateway.known_addresses()))
        run.processes.on_traffic = lambda event: self._gateway.hear(event)
        for event in self._early:
            self._gateway.hear(event)

    def ready(self, gate: OpenGate) -> None:
        if self._run.plan.hosts:
            self._gateway.stand_ins_ready.set()

    def after_step(self, step: Step) -> None:
        def uncalled() -> list[str]:
            called = self._gateway.journal.called
            return [name for name in step.expect_hosts if (step.name, name) not in called]

        if step.expect_hosts and not self._run.waiting.until(lambda: not uncalled(), LAST_REQUEST):
            raise Halt(failed(step.name, f"no request went to {', '.join(uncalled())}"))

    def collect(self, run: Run) -> None:
        if "_gateway" in vars(self):
            self._gateway.close()

    @cached_property
    def _gateway(self) -> "Gateway":
        from probe.egress.gateway import Gateway

        return Gateway(self._run, self._gate, self._custodies, os.environ)


def _answers_names(plan: Plan) -> bool:
    return bool(plan.hosts) or plan.sinkhole
