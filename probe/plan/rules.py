"""Checks the rules that hold between a plan's keys. It does no I/O."""

import graphlib
import re
from typing import Any, NamedTuple, get_args

from msgspec import structs

from probe.plan import agent_keys, keep, path_sets
from probe.plan.model import MAX_CHILDREN, STEP_KEYS, Allow, Child, Plan, Step
from probe.plan.placeholders import STATIC, names_in
from probe.plan.refusal import check_names, check_text, refuse
from probe.root import layout
from receipts.model import GIVEN_WITH_ALLOW, AllowanceKind
from receipts.privacy import private_kind

_LOOPBACK_URL = (
    r"http://(127(\.(25[0-5]|2[0-4][0-9]|1[0-9][0-9]|[1-9]?[0-9])){3}|localhost|\[::1\])"
    r":([0-9]{1,5}|\{port\.[\w.-]+\})([/?].*)?"
)


class _Placeholders(NamedTuple):
    """The placeholders that a plan defines."""

    public: set[str]
    with_secrets: set[str]


def in_root(path: str) -> str:
    """A path of the plan that is relative to the root; `{root}/` may come first."""
    return path.removeprefix("{root}/").rstrip("/")


def is_path(value: str) -> bool:
    """Whether an allowance's value is a path, and not an address or a name."""
    anywhere = value.startswith("*") and "/" in value
    return anywhere or value.startswith(("/", "~", ".", "{plan_dir}", "{user_state}", "{var."))


def names_outside_path(allow: Allow) -> bool:
    """Whether an allowance's value is a path outside the root, or a glob of such paths."""
    if allow.kind == "secret_in":  # Its other paths are relative to the root.
        return allow.value.startswith(
            ("/", "~", "./", "../", "{plan_dir}", "{user_state}", "{var.")
        )
    return allow.kind == "write" or (allow.kind in ("attempt", "connect") and is_path(allow.value))


def origin_of(allow: Allow, number: int) -> str:
    """Where the user wrote an allowance, for an error message."""
    if allow.reason.startswith(GIVEN_WITH_ALLOW):
        return allow.reason.rpartition(" ")[2]
    return f"[allow #{number}]"


def static_names(plan: Plan) -> set[str]:
    """The placeholders that are known before the root exists."""
    return {*STATIC, *(f"var.{name}" for name in plan.vars)}


def ports_in(*values: Any) -> list[str]:
    return [name.removeprefix("port.") for name in names_in(values) if name.startswith("port.")]


def is_assigned(name: str, child: Child) -> bool:
    """Whether the runner picks this child's port, because the child is told it."""
    return name in ports_in(child.command, child.env)


def complete(plan: Plan) -> None:
    """Name the steps, and make each child need those whose ports it is told."""
    for number, step in enumerate(plan.steps, 1):
        step.name = step.name or f"step-{number}"
    unassigned = {name for name, child in plan.children.items() if not is_assigned(name, child)}
    for name, child in plan.children.items():
        told = ports_in(child.command, child.env, child.cwd)
        found = [n for n in told if n in unassigned]
        child.needs = list(dict.fromkeys([*child.needs, *(n for n in found if n != name)]))
        given = [*child.secrets, *(n.removeprefix("secret.") for n in names_in(child.env))]
        if child.mcp not in (None, "stdio") and child.bearer is None and "bearer" in given:
            child.bearer = "bearer"


def check(plan: Plan) -> None:
    if len(plan.children) > MAX_CHILDREN:
        refuse("[children]", f"there are more than the limit of {MAX_CHILDREN} children")
    if not plan.children and not plan.steps:
        refuse("the top level", "with no `children` and no `steps` there is nothing to run")
    static = static_names(plan)
    public = {"root", *static, *agent_keys.placeholders(plan)}
    public |= {f"port.{name}" for name in plan.children}
    public |= {f"placeholder.{name}" for name, host in plan.hosts.items() if host.custody}
    if any("\0" in value for value in plan.vars.values()):
        refuse("[vars]", "a value holds a NUL character")
    for name, secret in plan.secrets.items():
        if secret.shape:
            _shape(f"[secrets.{name}]", secret.shape, secret.from_env)
    check_text("the top level", "protect", plan.protect, static)
    check_text("the top level", "forbid", plan.forbid, {"root", *static})
    if plan.workspace:
        check_text("[workspace]", "project", plan.workspace.project, static)
        check_text("[workspace]", "share", plan.workspace.share, static)
    known = _Placeholders(public, public | {f"secret.{name}" for name in plan.secrets})
    for name, child in plan.children.items():
        _child(plan, name, child, known)
    names = set(plan.children)
    for number, step in enumerate(plan.steps, 1):
        if step.name in names:
            refuse(f"[steps #{number}]", f"the `name` {step.name} is taken by a child or step")
        names.add(str(step.name))
        _step(plan, f"[steps #{number}]", step, known)
    names |= {name for name, provider in plan.providers.items() if provider.script}
    ports = {f"port.{name}" for name, child in plan.children.items() if is_assigned(name, child)}
    for number, allow in enumerate(plan.allow, 1):
        check_allowance(origin_of(allow, number), allow, names, static, ports)
    _files(plan, {"root", *static})
    _published_names(plan)
    try:
        graphlib.TopologicalSorter({n: c.needs for n, c in plan.children.items()}).prepare()
    except graphlib.CycleError as error:
        refuse("[children]", f"`needs` goes in a circle: {' -> '.join(error.args[1])}")


def _shape(where: str, shape: str, from_env: str | None) -> None:
    from probe.secrets import forms, shapes

    if from_env:
        refuse(where, "`shape` is for a made-up value, so it does not go with `from_env`")
    if shapes.randomness(shape) < shapes.MIN_RANDOM or len(shape) > forms.MAX_LENGTH:
        refuse(
            where,
            f"`shape` needs {shapes.MIN_RANDOM} or more of `*`, `%` and `#`, and at most "
            f"{forms.MAX_LENGTH} characters",
        )
    if not shape.isprintable():
        refuse(where, "`shape` must be one line of printable text")


def _child(plan: Plan, name: str, child: Child, known: _Placeholders) -> None:
    where = f"[children.{name}]"
    if child.command is None and child.agent is None:
        refuse(where, "the key `command` is missing")
    if child.sinks is not None and (not child.sinks or len(set(child.sinks)) < len(child.sinks)):
        refuse(where, "`sinks` must list each role once; leave it out if the child does not attest")
    if child.secrets and not child.sinks:
        refuse(where, "`secrets` go in a release, which needs `sinks`; use {secret.NAME} in `env`")
    if child.sinks and child.ready:
        refuse(where, "`ready` does not go with `sinks`: an attesting child reports it itself")
    check_names(where, "needs", child.needs, plan.children)
    check_names(where, "secrets", child.secrets, plan.secrets)
    check_names(where, "bearer", filter(None, [child.bearer]), plan.secrets)
    check_names(where, "when", child.when, plan.vars)
    if child.sinks:
        in_env = set(names_in(child.env))
        for used in names_in([child.command, child.env, child.cwd]):
            if used.startswith(("port.", "proxy.", "placeholder.")) and used != f"port.{name}":
                refuse(where, f"an attesting child starts before {{{used}}} is known")
            if used.startswith("secret.") and used in in_env:
                refuse(where, f"`env` cannot hold {{{used}}} before the gate; list it in `secrets`")
    _process(where, child, known)
    if child.mcp not in (None, "stdio"):
        _url(where, "mcp", str(child.mcp), known.public)
    if ready := child.ready:
        if not any(structs.astuple(ready)):
            refuse(where, "`ready` needs one of `listen`, `log`, `http`, `file` and `exit`")
        if ready.http:
            _url(where, "ready.http", ready.http, known.public)
        _relative(where, "ready.file", filter(None, [ready.file]))
        try:
            re.compile(ready.log or "")
        except (re.error, RecursionError, OverflowError) as error:
            refuse(where, f"`ready.log` is not a regular expression: {error}")
    for other in ports_in(child.mcp, child.ready and child.ready.http):
        if other != name:
            refuse(where, f"its own URL must use {{port.{name}}}, not {{port.{other}}}")


def _step(plan: Plan, where: str, step: Step, known: _Placeholders) -> None:
    if len(step.kinds) != 1:
        kinds = ", ".join(f"`{kind}`" for kind in STEP_KEYS)
        refuse(where, f"a step needs exactly one of {kinds}")
    kind = step.kinds[0]
    blank = Step()
    for key in sorted(set().union(*STEP_KEYS.values()) - STEP_KEYS[kind]):
        if getattr(step, key) != getattr(blank, key):
            refuse(where, f"`{key}` does not go with `{kind}`")
    _process(where, step, known)
    for key in ("arguments", "headers", "body", "expect"):
        check_text(where, key, getattr(step, key), known.with_secrets)
    check_names(where, "bearer", filter(None, [step.bearer]), plan.secrets)
    if step.http:
        _url(where, "http", step.http, known.with_secrets)
    if step.mcp:
        check_names(where, "mcp", [step.mcp], [n for n, c in plan.children.items() if c.mcp])
        if step.tools is None and not step.call and not step.expect_refusal:
            refuse(where, "an `mcp` step needs `tools`, `call` or `expect_refusal`")
        if not step.call and (step.arguments or step.expect is not None or step.expect_error):
            refuse(where, "`arguments`, `expect` and `expect_error` need a `call`")
        if step.expect_refusal and plan.children[step.mcp].mcp == "stdio":
            refuse(where, "`expect_refusal` needs a child whose `mcp` is a URL")
    if step.expect == {}:
        refuse(where, "an empty `expect` would check nothing")


def _process(where: str, table: Child | Step, known: _Placeholders) -> None:
    for used in names_in(table.command):
        if used.startswith("secret."):
            refuse(where, f"`command` is visible to every user; pass {{{used}}} in `env`")
    check_text(where, "command", table.command, known.public)
    check_text(where, "cwd", table.cwd, known.public)
    check_text(where, "env", table.env, known.with_secrets)
    _relative(where, "expect_files", table.expect_files)
    if table.command and not table.command[0]:
        refuse(where, "`command` starts with an empty word")
    for variable in table.env:
        if not variable or "=" in variable or "\0" in variable or variable in _RESERVED:
            refuse(where, f"`env` cannot set {variable!r}")


_PATH_OR_NAME = "a path that starts with /, ~ or ., a host name such as *.example.test:443"
_RESERVED = ("PROBE_ROOT", "PROBE_SOCKET")


def check_allowance(
    where: str, allow: Allow, names: set[str], static: set[str], ports: set[str]
) -> None:
    if len(allow.kinds) != 1:
        kinds = ", ".join(f"`{kind}`" for kind in get_args(AllowanceKind))
        refuse(where, f"an allowance needs exactly one of {kinds}")
    if not allow.reason.isprintable() or not allow.reason.strip():
        refuse(where, "`reason` must be one line of printable text")
    if private := private_kind(allow.reason):
        refuse(where, f"`reason` is published, so it cannot hold {private}")
    kind, value = allow.kind, allow.value
    if kind in ("linger", "unobserved", "secret_argument", "signal"):
        check_names(where, kind, [value], names)
    elif kind == "change":
        check_text(where, kind, value, {"root", *static})
    elif names_outside_path(allow):
        check_text(where, kind, value, static)
    elif kind == "secret_in":
        _relative(where, kind, [value])
        if "/" not in value:
            check_names(where, kind, [value], names)
    elif not (value in names if kind == "listen" else value.startswith("@")):
        from probe.rules.addresses import split_pattern  # Few plans need `ipaddress`.
        from probe.rules.hosts import as_pattern

        check_text(where, kind, value, ports)
        value = re.sub(r"\{port\.[^}]*\}", "1", value)
        if kind != "listen" and as_pattern(value):
            return
        try:
            split_pattern(value)
        except ValueError:
            other = "a child's name" if kind == "listen" else _PATH_OR_NAME
            refuse(where, f"`{kind}` must be {other}, or HOST:PORT with an IP address, a network, "
                   "`localhost` or `*`")  # fmt: skip


def _files(plan: Plan, known: set[str]) -> None:
    for path in plan.keep:
        in_project = keep.is_in_project(path, plan.workspace is not None)
        _relative(
            "the top level", "keep", [re.sub(r"^(\.\.?/)+", "", path) if in_project else path]
        )
    static = known - {"root"}
    for number, fixture in enumerate(plan.fixtures, 1):
        where = f"[fixtures #{number}]"
        if (fixture.source is None) == (fixture.text is None):
            refuse(where, "a fixture needs exactly one of `from` and `text`")
        _relative(where, "to", [fixture.to])
        own = [layout.WIRES, layout.SHM, *[layout.WORKSPACE] * (plan.workspace is not None)]
        if in_root(fixture.to).split("/")[0] in own:
            refuse(where, "`to` names a folder that the probe keeps for itself")
        check_text(where, "from", fixture.source, static)
        check_text(where, "text", fixture.text, known)
    targets = [in_root(fixture.to) for fixture in plan.fixtures]
    index = path_sets.GlobIndex(targets)
    for name, actor in plan.actors.items():
        for pattern in actor.expect_files:
            if met := index.match(in_root(pattern)):
                where = f"[fixtures #{targets.index(met) + 1}]"
                refuse(where, f"`to` would meet the `expect_files` of {name} before anything ran")
    if pair := path_sets.overlapping(targets):
        refuse("[fixtures]", f"`to` = {pair[0]!r} and {pair[1]!r} overlap")


def _published_names(plan: Plan) -> None:
    """Refuse a name that looks like a credential: a verifier would take it for a leak."""
    names = {
        "`name`": [plan.name],
        "a child's or step's name": list(plan.actors),
        "a sink's role": [role for child in plan.children.values() for role in child.sinks or ()],
        "a `keep` path": [name for path in plan.keep for name in in_root(path).split("/")],
        "a provider's name": list(plan.providers),
        "a host's key": list(plan.hosts),
        "the name of a host's secret": [s for host in plan.hosts.values() for s in host.welcome],
        "a relay phase's name": [p.name for s in plan.steps if s.relay for p in s.relay.phases],
    }
    for what, texts in names.items():
        if private := next(filter(None, map(private_kind, texts)), None):
            refuse("the top level", f"{what} is published, and looks like {private}; rename it")


def _relative(where: str, key: str, paths: Any) -> None:
    for path in paths:
        relative = in_root(path)
        odd = {"", ".", ".."} & set(relative.split("/")) or "\0" in path or [*names_in(relative)]
        if odd or relative.startswith("~"):
            refuse(where, f"`{key}` needs a path relative to the root, like work/x, not {path!r}")


def _url(where: str, key: str, url: str, known: set[str]) -> None:
    check_text(where, key, url, known)
    if not re.fullmatch(_LOOPBACK_URL, url) and not url.startswith("{proxy."):
        refuse(where, f"`{key}` must be a loopback URL, such as http://127.0.0.1:{{port.NAME}}/")
