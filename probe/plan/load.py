"""Reads a plan file, or compiles `run -- COMMAND` to a plan."""

import hashlib
import os
import re
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

from probe.plan import rules, shape, toml_text
from probe.plan.model import Allow, Loaded, Plan, Secret, Step
from probe.plan.overrides import NO_OVERRIDES, Overrides
from probe.plan.placeholders import escape
from receipts import jsonio
from receipts.errors import InputError
from receipts.fields import is_name

MAX_BYTES = 1024 * 1024
WRAPPED = "command"

_CLIENT_KEY = r'mcpServers"|mcp_servers\b|"(servers|context_servers|mcp|command)"\s*:'
_PLAN_KEY = r"(?m)^[ \t]*(version[ \t]*=|\[+(children|steps)\b)"


def load(
    path: str | os.PathLike[str],
    variables: Mapping[str, str] | None = None,
    sha256: str | None = None,
    allow_remote: bool | None = None,
    overrides: Overrides = NO_OVERRIDES,
) -> Loaded:
    """Read and check a plan file. With `sha256`, any other content is refused.

    `variables` are the values that a verb gives its own bundled plan.
    """
    data = _read(os.fspath(path))
    digest = hashlib.sha256(data).hexdigest()
    try:
        if sha256 is not None and sha256.lower() != digest:
            raise InputError(f"its SHA-256 is {digest}, not the --plan-sha256; review it again")
        plan = _parse_file(os.fspath(path), jsonio.decode_text(data))
        plan.vars.update(variables or {})
        asked = overrides.workspace
        given = asked is not None and (plan.workspace is None or bool(asked.share))
        overrides.apply(plan)
        _validate(plan)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    folder = os.path.dirname(os.path.abspath(path))
    replaced = tuple(overrides.variables)
    return Loaded(plan, digest, folder, Path(path), False, replaced, allow_remote, given)


def is_plan(text: str) -> bool:
    """Whether a text is meant as a plan, and not as an MCP client's configuration."""
    return re.search(_PLAN_KEY, text) is not None and "mcp_servers" not in text


def parse(text: str) -> Plan:
    return shape.convert(toml_text.parse(text))


def _read(path: str) -> bytes:
    try:
        return jsonio.read_bytes(path, MAX_BYTES)
    except InputError as error:
        # Claude Code's `~/.claude.json` is often larger than a plan may be.
        if path.endswith(".json") and os.path.isfile(path) and os.access(path, os.R_OK):
            raise InputError(f"{error}; {_init_hint(path)}") from None
        raise


def _parse_file(path: str, text: str) -> Plan:
    try:
        return parse(text)
    except InputError:
        if re.search(_CLIENT_KEY, text) and not re.search(_PLAN_KEY, text):
            problem = "this looks like an MCP client's configuration, not a plan"
            raise InputError(f"{problem}; {_init_hint(path)}") from None
        raise


def _init_hint(path: str) -> str:
    return f"to write a plan from it: genesis-probe init {shlex.quote(path)}"


def from_command(
    argv: Sequence[str],
    env: Mapping[str, str],
    secrets: Sequence[str],
    writable: Sequence[str],
    protect: Sequence[str],
    overrides: Overrides = NO_OVERRIDES,
) -> Loaded:
    """The one-step plan of a command. Its words stay literal; `env` may use placeholders."""
    for name in secrets:
        if not is_name(name):
            raise InputError("--secret takes the name of a variable, not its value")
    step = Step(
        name=WRAPPED,
        command=[escape(word) for word in argv],
        env={**env, **{name: f"{{secret.{name}}}" for name in secrets}},
        cwd="{plan_dir}",
    )
    plan = Plan(
        version=1,
        name=WRAPPED,
        protect=[escape(path) for path in protect],
        secrets={name: Secret(from_env=name) for name in secrets},
        steps=[step],
        allow=[Allow(write=escape(path), reason="given with --allow-write") for path in writable],
    )
    overrides.apply(plan)
    _validate(plan)
    # Values stay out of the digest: a short one could be guessed from it.
    identity = ascii((list(argv), sorted(step.env), list(writable), list(protect)))
    identity += ascii(plan.forbid) if plan.forbid else ""
    identity += ascii(["workspace", *plan.workspace.share]) if plan.workspace else ""
    try:
        folder = os.getcwd()
    except FileNotFoundError:
        raise InputError("the working folder no longer exists; change to one that does") from None
    return Loaded(plan, hashlib.sha256(identity.encode()).hexdigest(), folder, wraps=True)


def _validate(plan: Plan) -> None:
    rules.complete(plan)
    rules.check(plan)
    _drop_unwanted(plan)


def _drop_unwanted(plan: Plan) -> None:
    """Remove each child whose `when` does not hold, with the allowances that name it."""
    unwanted = [n for n, c in plan.children.items() if not c.when.items() <= plan.vars.items()]
    if unwanted:
        plan.children = {n: child for n, child in plan.children.items() if n not in unwanted}
        plan.allow = [allow for allow in plan.allow if allow.value not in unwanted]
        rules.check(plan)
