"""Writes the narrowest plan under which the audited servers pass."""

import os
import re
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec

from probe.audit import decoys, needs
from probe.audit.examine import Examined
from probe.audit.model import Tool
from probe.audit.targets import Target
from probe.plan import placeholders, project
from probe.plan.model import Plan
from probe.plan.toml_text import inline, key
from probe.rules.hosts import as_pattern
from probe.starter.secrets_and_vars import Namer
from receipts.escaping import plain
from receipts.fields import is_name
from receipts.privacy import private_kind

_HEAD = """\
## Written by `genesis-probe audit --plan`. It passes while each server does no more than it did.
## Every secret is made up, and every host gets a canned reply: put real replies there.
version = 1
name = "audited"
strict = true"""


def render(audited: Sequence[tuple[Target, Examined]], folder: str) -> str:
    """`folder` is where the plan's file will be."""
    whole, hosts, lines = Plan(version=1, name="audited"), dict[str, dict[str, Any]](), []
    for target, (server, wanted) in ((t, (e.server, e.needs)) for t, e in audited):
        assert target.plan is not None
        child = target.plan.children[target.child]
        whole.vars |= target.plan.vars
        whole.secrets |= target.plan.secrets
        whole.fixtures += [f for f in target.plan.fixtures if f not in whole.fixtures]
        whole.hosts |= target.plan.hosts
        own = {"command": child.command, "env": child.env, "cwd": child.cwd, "mcp": "stdio"}
        blocks = [_table(f"[children.{key(target.child)}]", own)]
        if all(is_name(name) and not private_kind(name) for name in server.tools):
            blocks.append(_table("[[steps]]", {"mcp": target.child, "tools": list(server.tools)}))
        blocks += [_call(target, name, server.tools[name]) for name in wanted.order]
        allowances = [*needs.secret_argument(target.child, child.command or []), *wanted.allow]
        blocks += [_table("[[allow]]", msgspec.to_builtins(allow)) for allow in allowances]
        moved = inline(_from_plan(folder, target.folder))[1:-1]
        lines += [block.replace("{plan_dir}", moved) for block in dict.fromkeys(blocks)]
        for called in (h for a in (server.startup, *server.tools.values()) for h in a.hosts):
            if as_pattern(called.host) and not _is_declared(whole, called.host):
                host = hosts.setdefault(called.host, {"match": {}, "secrets": {}})
                port = "" if called.port in (None, 80, 443) else f":{called.port}"
                host["match"][called.host + port] = None
                host["secrets"] |= dict.fromkeys(set(called.secrets) - decoys.DECOYS.keys())
    return "\n\n".join([_HEAD, *_workspace(audited, folder), *_shared(whole, hosts), *lines]) + "\n"


def _from_plan(folder: str, path: str) -> str:
    way = os.path.relpath(path, folder)
    return "{plan_dir}" if way == "." else f"{{plan_dir}}/{placeholders.escape(way)}"


def _workspace(audited: Sequence[tuple[Target, Examined]], folder: str) -> list[str]:
    tops = [project.find(target.folder) for target, done in audited if done.needs.workspace]
    if not tops:
        return []
    named = None if project.unfit(tops[0]) else _from_plan(folder, tops[0])
    return [_table("[workspace]", {"project": named})]


def _shared(whole: Plan, hosts: dict[str, dict[str, Any]]) -> Iterator[str]:
    if whole.vars:
        yield _table("[vars]", whole.vars)
    for name, secret in whole.secrets.items():
        yield _table(f"[secrets.{key(name)}]", msgspec.to_builtins(secret))
    yield from (_table("[[fixtures]]", msgspec.to_builtins(fixture)) for fixture in whole.fixtures)
    namer = Namer()
    for name, table in whole.hosts.items():
        yield _table(
            f"[hosts.{key(namer.take(name))}]", _without_blanks(msgspec.to_builtins(table))
        )
    for name, host in sorted(hosts.items()):
        label = namer.take(re.sub(r"[^a-z0-9]+", "-", name)[-56:].strip("-"))
        keys = {"match": sorted(host["match"]), "secrets": sorted(host["secrets"])}
        yield _table(f"[hosts.{label}]", keys | {"replies": [{"status": 503}]})


def _is_declared(plan: Plan, name: str) -> bool:
    patterns = (as_pattern(text) for host in plan.hosts.values() for text in host.patterns)
    return any(pattern and pattern.covers(name) for pattern in patterns)


def _call(target: Target, name: str, tool: Tool) -> str:
    """A call that did not get through is left as a comment, for better arguments."""
    given = target.calls.get(name, _literal(_without_blanks(tool.arguments or {})))
    keys = {"mcp": target.child, "call": name, "arguments": given}
    block = _table("[[steps]]", keys | {"expect_error": tool.outcome == "erred"})
    is_whole = name in target.calls or given == _literal(tool.arguments or {})
    return block if tool.exercised and is_whole else _comment(block, tool)


def _comment(block: str, tool: Tool) -> str:
    why = plain(tool.error)[:90] or tool.outcome
    return "\n".join([f"## Not exercised: {why}", *(f"# {line}" for line in block.split("\n"))])


def _table(header: str, keys: dict[str, Any]) -> str:
    shown = {name: value for name, value in keys.items() if value or name in ("tools", "replies")}
    if header == "[vars]":
        shown = keys
    return "\n".join([header, *(f"{key(name)} = {inline(value)}" for name, value in shown.items())])


def _without_blanks(value: Any) -> Any:
    """TOML has no null."""
    if isinstance(value, dict):
        return {name: _without_blanks(item) for name, item in value.items() if item is not None}
    return (
        [_without_blanks(i) for i in value if i is not None] if isinstance(value, list) else value
    )


def _literal(value: Any) -> Any:
    """A server's text must not turn into one of the plan's placeholders."""
    if isinstance(value, dict):
        return {name: _literal(item) for name, item in value.items()}
    if isinstance(value, list):
        return list(map(_literal, value))
    return placeholders.escape(value) if isinstance(value, str) else value
