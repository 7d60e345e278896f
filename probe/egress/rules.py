"""Checks the rules between a plan's keys for providers. No I/O."""

import ipaddress
import re
from collections.abc import Iterable
from urllib.parse import urlsplit

from msgspec import to_builtins

from probe.plan.agent_keys import Provider
from probe.plan.model import Plan
from probe.plan.placeholders import expand, names_in
from probe.plan.refusal import check_names, check_text, refuse
from probe.plan.rules import ports_in, static_names
from receipts.agents import Upstream


def check(plan: Plan, allow_remote: bool | None) -> None:
    for name, provider in plan.providers.items():
        _provider(plan, name, provider, allow_remote)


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
    if provider.budget and not (provider.budget.requests or provider.budget.tokens):
        refuse(where, "an empty `budget` would limit nothing; give `requests`, `tokens` or both")
    for reply in provider.script or ():
        for position, move in enumerate(reply.do, 1):
            if [move.say, move.shell, move.tool].count(None) != 2 or (move.input and not move.tool):
                refuse(
                    where, "each move needs exactly one of `say`, `shell` and `tool` with `input`"
                )
            if move.say and position < len(reply.do):
                refuse(where, "`say` ends the turn, so it must be the last move of its reply")
    check_text(where, "script", to_builtins(provider.script), static_names(plan) | {"root"})
    ports = {f"port.{child}" for child in plan.children.keys() - plan.agents}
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
    for holder in holders(plan, provider.secret) if provider.secret else ():
        if holder not in owners:
            refuse(where, f"{holder} is given the real key; give it {{placeholder.{name}}} instead")


def holders(plan: Plan, secret: str) -> Iterable[str]:
    """The children and steps that the plan hands `secret` to."""
    for name, child in plan.children.items():
        if secret in (*child.secrets, child.bearer) or f"secret.{secret}" in names_in(child.env):
            yield name
    for step in plan.steps:
        sent = names_in([step.env, step.arguments, step.http, step.headers, step.body])
        if secret == step.bearer or f"secret.{secret}" in sent:
            yield str(step.name)
