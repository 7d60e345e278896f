"""Checks the rules between a plan's keys for agents and relays. No I/O."""

import re
from fnmatch import fnmatchcase

from msgspec import structs

from probe.agents.tools import rules as tool_rules
from probe.agents.vendors.registry import ADAPTERS
from probe.plan import agent_keys
from probe.plan.agent_keys import AgentChildKeys, Relay, ToolRules
from probe.plan.model import Child, Plan, Step
from probe.plan.refusal import check_names, check_text, refuse
from probe.plan.rules import static_names


def check(plan: Plan) -> None:
    for name, child in plan.children.items():
        where = f"[children.{name}]"
        if child.agent:
            _agent(plan, where, child)
        for key in () if child.agent else AgentChildKeys.__struct_fields__:
            if getattr(child, key):
                refuse(where, f"`{key}` needs `agent`")
        if waited := [other for other in child.needs if plan.children[other].agent]:
            refuse(where, f"it cannot need {waited[0]}: an agent runs only during its turns")
    used: set[str | None] = set()
    for number, step in enumerate(plan.steps, 1):
        _step(plan, f"[steps #{number}]", step)
        used |= {step.turn, *((step.relay.producer, step.relay.reviewer) if step.relay else ())}
    if sum(step.relay is not None for step in plan.steps) > 1:
        refuse("[steps]", "a plan has at most one `relay`; give that one more phases")
    for name in plan.agents:
        if name not in used:
            refuse(f"[children.{name}]", "no `turn` or `relay` step uses this agent")


def asks(plan: Plan) -> bool:
    """Whether any call may be put to the operator."""
    tables = [child.tools for child in plan.children.values()] + [s.tools for s in plan.steps]
    return any(isinstance(tools, ToolRules) and tools.ask for tools in tables)


def _agent(plan: Plan, where: str, child: Child) -> None:
    adapter = ADAPTERS[str(child.agent)]
    if child.command:
        refuse(where, "the adapter builds an agent's `command`; name its executable in `program`")
    for key in ("sinks", "mcp", "bearer", "ready"):
        if getattr(child, key):
            refuse(where, f"`{key}` does not go with `agent`")
    if child.login not in (None, "api-key"):
        refuse(
            where,
            f'the {child.agent} adapter cannot do `login` = "{child.login}": a subscription or '
            'cloud login cannot be held in custody; use "api-key"',
        )
    for variable in child.env:
        if any(fnmatchcase(variable, pattern) for pattern in adapter.RESERVED):
            refuse(
                where,
                f"`env` cannot set {variable}: the {child.agent} adapter sets the home and the "
                "provider itself, and supports no subscription or cloud login",
            )
    if child.plugins and not adapter.LOADS_PLUGINS:
        refuse(where, f"the {child.agent} adapter cannot load `plugins`; use `context` or `attach`")
    if child.provider is None:
        refuse(where, "an agent needs `provider`, the name of a [providers.NAME] table")
    check_names(where, "provider", [child.provider], plan.providers)
    if (plan.providers[child.provider].upstream or "").rstrip("/").endswith("/v1"):
        refuse(f"[providers.{child.provider}]", "leave /v1 out of `upstream`; the agent adds it")
    if child.tools is None:
        refuse(where, 'an agent needs `tools`: a table of `allow` and `commands`, or "observe"')
    if isinstance(child.tools, ToolRules):
        tool_rules.check(plan, where, adapter, child.tools)
    check_names(where, "attach", child.attach, [name for name, c in plan.children.items() if c.mcp])
    for name in child.attach:
        if not re.fullmatch(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", name):
            refuse(
                where, f"`attach`: agents take only letters, digits, - and _ in a name, not {name}"
            )
    if len({adapter.spell(name) for name in child.attach}) < len(child.attach):
        refuse(where, f"`attach` has two names that {child.agent} cannot tell apart")
    for key in ("program", "model", "context", "plugins"):
        check_text(where, key, getattr(child, key), static_names(plan))
    check_text(where, "cwd", child.cwd, static_names(plan) | {"root"})


def _step(plan: Plan, where: str, step: Step) -> None:
    if step.turn:
        check_names(where, "turn", [step.turn], plan.agents)
        if not (step.prompt or "").strip():
            refuse(where, "a `turn` needs a `prompt`")
        if step.calls and structs.astuple(step.calls) == (None, None):
            refuse(where, "an empty `calls` would check nothing")
        check_text(where, "prompt", step.prompt, _public(plan))
        if isinstance(step.tools, list):
            refuse(where, 'a turn\'s `tools` is a table, as in tools = { allow = ["Read"] }')
        if step.tools:
            child = plan.children[step.turn]
            tool_rules.check(plan, where, ADAPTERS[str(child.agent)], step.tools, child.tools)
    elif isinstance(step.tools, ToolRules):
        refuse(where, "a table of `tools` needs `turn`; with `mcp` it is a list of names")
    elif step.prompt or step.calls:
        refuse(where, "`prompt` and `calls` need `turn`")
    if step.relay:
        if step.expect is not None:
            refuse(where, "`expect` does not go with `relay`")
        _relay(plan, where, step.relay)


def _relay(plan: Plan, where: str, relay: Relay) -> None:
    check_names(where, "relay.producer", [relay.producer], plan.agents)
    check_names(where, "relay.reviewer", [relay.reviewer], plan.agents)
    if relay.producer == relay.reviewer:
        refuse(where, "the relay's `producer` and `reviewer` must be two children")
    if len({phase.name for phase in relay.phases}) < len(relay.phases):
        refuse(where, "two of the relay's phases have the same `name`")
    for phase in relay.phases:
        parts = phase.artifact.lower().split("/")
        if {"", ".", "..", "~", ".git"} & set(parts) or not phase.artifact.isprintable():
            refuse(
                where, "`artifact` needs a path under the producer's folder, like src or plan.md"
            )
        check_text(where, "artifact", phase.artifact, set())
        check_text(where, "relay.phases", [phase.produce, phase.review], _public(plan))


def _public(plan: Plan) -> set[str]:
    ports = (f"port.{name}" for name in plan.children.keys() - plan.agents)
    return {"root", *ports, *static_names(plan), *agent_keys.placeholders(plan)}
