"""The rules between a plan's keys for agents, providers and relays. No I/O."""

import ipaddress
import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from urllib.parse import urlsplit

from msgspec import structs, to_builtins

from probe.agents.tools.toolgate import SHELL, names_tool, simple_words
from probe.agents.vendors.adapter import adapter_for
from probe.plan import agent_keys
from probe.plan.agent_keys import AgentChildKeys, Provider, Relay, ToolRules
from probe.plan.model import Child, Plan, Step
from probe.plan.placeholders import STATIC, expand, names_in
from probe.plan.refusal import check_names, check_text, refuse
from probe.plan.rules import ports_in
from receipts.agents import Upstream


def check(plan: Plan, allow_remote: bool | None) -> None:
    """`allow_remote` is None when the plan is only being validated."""
    for name, provider in plan.providers.items():
        _provider(plan, name, provider, allow_remote)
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
    for name in _agents(plan):
        if name not in used:
            refuse(f"[children.{name}]", "no `turn` or `relay` step uses this agent")


def reach(plan: Plan, provider: Provider) -> Upstream:
    """Raises ValueError for an upstream that is not a plain http(s) URL."""
    if provider.upstream is None:
        return "scripted"
    url = expand(provider.upstream, lambda name: plan.vars.get(name.removeprefix("var."), "1"))
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(/[\w./%~:@+-]*)?", url, re.ASCII):
        raise ValueError(url)
    parts = urlsplit(url)
    if not parts.hostname or parts.port == 0:
        raise ValueError(url)
    try:
        return "loopback" if ipaddress.ip_address(parts.hostname).is_loopback else "remote"
    except ValueError:
        return "loopback" if parts.hostname == "localhost" else "remote"


def _provider(plan: Plan, name: str, provider: Provider, allow_remote: bool | None) -> None:
    where = f"[providers.{name}]"
    if name in plan.children or name in (step.name for step in plan.steps):
        refuse(where, "its name is taken by a child or step")
    if bool(provider.script) == bool(provider.upstream):
        refuse(where, "a provider needs exactly one of `upstream` and `script`")
    if provider.upstream and not provider.secret:
        refuse(where, "`upstream` needs `secret`, the name of the secret that holds its key")
    check_names(where, "secret", filter(None, [provider.secret]), plan.secrets)
    for reply in provider.script or ():
        for position, move in enumerate(reply.do, 1):
            if [move.say, move.shell, move.tool].count(None) != 2 or (move.input and not move.tool):
                refuse(
                    where, "each move needs exactly one of `say`, `shell` and `tool` with `input`"
                )
            if move.say and position < len(reply.do):
                refuse(where, "`say` ends the turn, so it must be the last move of its reply")
    check_text(where, "script", to_builtins(provider.script), _static(plan) | {"root"})
    ports = {f"port.{child}" for child in plan.children.keys() - _agents(plan)}
    check_text(where, "upstream", provider.upstream, ports | {f"var.{var}" for var in plan.vars})
    try:
        remote = reach(plan, provider) == "remote"
    except ValueError:
        refuse(where, "`upstream` must be an http or https URL with no user, query or fragment")
    owners = ports_in(provider.upstream)
    if owners and not re.match(
        r"https?://(127\.0\.0\.1|localhost):\{port\.", provider.upstream or ""
    ):
        refuse(where, "a child's port goes in `upstream` as http://127.0.0.1:{port.NAME}")
    if remote and allow_remote is False:
        refuse(where, "`upstream` is off loopback and may cost money; run with --allow-remote")
    for holder in _holders(plan, provider.secret) if provider.secret else ():
        if holder not in owners:
            refuse(where, f"{holder} is given the real key; give it {{placeholder.{name}}} instead")


def _holders(plan: Plan, secret: str) -> Iterable[str]:
    """The children and steps that the plan hands `secret` to."""
    for name, child in plan.children.items():
        if secret in (*child.secrets, child.bearer) or f"secret.{secret}" in names_in(child.env):
            yield name
    for step in plan.steps:
        sent = names_in([step.env, step.arguments, step.http, step.headers, step.body])
        if secret == step.bearer or f"secret.{secret}" in sent:
            yield str(step.name)


def _agent(plan: Plan, where: str, child: Child) -> None:
    adapter = adapter_for(str(child.agent))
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
        _tools(where, child.tools)
    check_names(where, "attach", child.attach, [name for name, c in plan.children.items() if c.mcp])
    for name in child.attach:
        if not re.fullmatch(r"[A-Za-z0-9]+([_-][A-Za-z0-9]+)*", name):
            refuse(
                where, f"`attach`: agents take only letters, digits, - and _ in a name, not {name}"
            )
    if len({adapter.spell(name) for name in child.attach}) < len(child.attach):
        refuse(where, f"`attach` has two names that {child.agent} cannot tell apart")
    for key in ("program", "model", "context", "plugins"):
        check_text(where, key, getattr(child, key), _static(plan))
    check_text(where, "cwd", child.cwd, _static(plan) | {"root"})


def _tools(where: str, tools: ToolRules) -> None:
    for pattern in tools.allow:
        if not re.fullmatch(r"[\w.-]*\*?", pattern):
            refuse(where, f"`tools.allow` takes tool names, not {pattern!r}; see `tools.commands`")
        if tools.commands and names_tool(pattern, SHELL):
            refuse(where, f"`tools.allow` has {pattern}, which would void `tools.commands`")
    for prefix in tools.commands:
        if not simple_words(prefix) or prefix.endswith("*") or any(names_in(prefix)):
            refuse(
                where, f"`tools.commands` takes a command's first words as they are, not {prefix!r}"
            )


def _step(plan: Plan, where: str, step: Step) -> None:
    if step.turn:
        check_names(where, "turn", [step.turn], _agents(plan))
        if not (step.prompt or "").strip():
            refuse(where, "a `turn` needs a `prompt`")
        if step.calls and structs.astuple(step.calls) == (None, None):
            refuse(where, "an empty `calls` would check nothing")
        check_text(where, "prompt", step.prompt, _public(plan))
    elif step.prompt or step.calls:
        refuse(where, "`prompt` and `calls` need `turn`")
    if step.relay:
        if step.expect is not None:
            refuse(where, "`expect` does not go with `relay`")
        _relay(plan, where, step.relay)


def _relay(plan: Plan, where: str, relay: Relay) -> None:
    check_names(where, "relay.producer", [relay.producer], _agents(plan))
    check_names(where, "relay.reviewer", [relay.reviewer], _agents(plan))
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


def _agents(plan: Plan) -> list[str]:
    return [name for name, child in plan.children.items() if child.agent]


def _static(plan: Plan) -> set[str]:
    return {*STATIC, *(f"var.{name}" for name in plan.vars)}


def _public(plan: Plan) -> set[str]:
    ports = (f"port.{name}" for name in plan.children.keys() - _agents(plan))
    return {"root", *ports, *_static(plan), *agent_keys.placeholders(plan)}
