"""Reads the servers to audit from a client's configuration, a plan or a command."""

import os
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from probe.audit import arguments
from probe.plan import load, project
from probe.plan.model import Child, Plan, Secret
from probe.plan.placeholders import names_in
from probe.secrets import shapes
from probe.secrets.forms import MIN_LENGTH
from probe.starter import client_config, names
from probe.starter.client_config import Server
from probe.starter.credentials import GAP
from probe.starter.draft import Draft
from probe.starter.secrets_and_vars import Namer, plain_name
from receipts import jsonio
from receipts.errors import InputError

#: Where clients keep a project's servers, in the order of the search.
USUAL_FILES = (
    *(".mcp.json", ".vscode/mcp.json", ".cursor/mcp.json", ".gemini/settings.json"),
    *(".codex/config.toml", ".zed/settings.json", ".roo/mcp.json", ".kilocode/mcp.json"),
    *(".amazonq/mcp.json", ".qwen/settings.json", ".vscode/settings.json", "opencode.json"),
    *("opencode.jsonc", ".devcontainer/devcontainer.json", "mcp.json"),
)
MAX_SERVERS = 64
_CONTAINERS = ("docker", "podman", "nerdctl", "docker-compose")


class Target(NamedTuple):
    """One server. Its `plan` has that child alone, with every secret made up."""

    name: str
    #: None if it is skipped.
    plan: Plan | None
    #: What {plan_dir} stands for.
    folder: str = ""
    why_skipped: str = ""
    #: Arguments to use for these tools, in place of made-up ones.
    calls: dict[str, dict[str, Any]] = {}
    #: The real values of its secrets. They are never handed over, and are masked if they show.
    originals: dict[str, str] = {}

    @property
    def child(self) -> str:
        assert self.plan is not None
        return next(iter(self.plan.children))


def find_file(here: str) -> Path:
    """The configuration of the working folder, or else of the checkout that holds it."""
    for folder in dict.fromkeys((here, project.find(here))):
        for path in (Path(folder, name) for name in USUAL_FILES):
            is_shared = path.name.startswith(("settings", "config", "devcontainer", "opencode"))
            if path.is_file() and (not is_shared or _names_servers(path)):
                return Path(os.path.relpath(path))
    raise InputError(
        "no MCP configuration was found here; name one, as in `audit .mcp.json`, or put a "
        "server's command after `--`"
    )


def from_file(path: Path, here: str, chosen: Sequence[str]) -> list[Target]:
    if load.is_plan(jsonio.decode_text(jsonio.read_bytes(path))):
        targets = list(_of_plan(path))
        _check_chosen([target.name for target in targets], chosen)
        return [target for target in targets if not chosen or target.name in chosen]
    config = client_config.read(path, here)
    servers = client_config.chosen(config.servers, chosen)
    if len(servers) > MAX_SERVERS:
        raise InputError(f"{path} has more than {MAX_SERVERS} servers; choose some with --server")
    labels, children = Namer(), Namer()
    return [
        _of_server(labels.take(s.name), children.take(plain_name(s.name, "server")), s, servers)
        for s in servers
    ]


def from_command(words: list[str], here: str) -> Target:
    env = {}
    while words and re.match(r"[A-Za-z_]\w*=", words[0]):
        name, _, value = words.pop(0).partition("=")
        env[name] = (value,)
    if not words:
        raise InputError("put a server's command after `--`")
    server = Server("server", here, tuple((word,) for word in words), env)
    return _of_server(server.name, server.name, server, [server])


def with_calls(target: Target, plan: Plan) -> Target:
    """Take the arguments of a plan's calls to the child of the same name."""
    steps = [step for step in plan.steps if target.plan and step.mcp == target.child and step.call]
    return target._replace(calls={str(step.call): step.arguments for step in reversed(steps)})


def _names_servers(path: Path) -> bool:
    """A general settings file counts only if it speaks of MCP at all."""
    return re.search(rb"(?i)mcp|context_servers", jsonio.read_bytes(path)) is not None


def _check_chosen(known: list[str], chosen: Sequence[str]) -> None:
    if not known:
        raise InputError("the plan has no child with `mcp`")
    if unknown := [name for name in chosen if name not in known]:
        raise InputError(f"--server {unknown[0]}: the plan has only {', '.join(known)}")


def _of_server(label: str, name: str, server: Server, everyone: list[Server]) -> Target:
    first = "".join(part for part in next(iter(server.command), ()) if isinstance(part, str))
    if reason := server.left_out or _why_unobservable(first):
        return Target(label, None, why_skipped=reason)
    draft = Draft(server.project, server.project, os.environ)
    for other in everyone:
        draft.learn(other)
    program, originals = draft.program(name, server), draft.ledger.originals
    child = Child(command=program.command, env=program.env, cwd=program.cwd)
    plan = Plan(version=1, name=name, children={name: child})
    plan.vars = {blank.name: _setting(blank.name) for blank in draft.ledger.blanks.values()}
    for used in dict.fromkeys(names_in(child.env)):
        if (secret := used.removeprefix("secret.")) == used:
            continue
        value = originals[secret].partition(GAP)[0]
        if _is_plain_setting(secret, value):
            plan.vars[secret] = value
            child.env = {
                k: v.replace(f"{{{used}}}", f"{{var.{secret}}}") for k, v in child.env.items()
            }
            del originals[secret]
        else:
            plan.secrets[secret] = Secret(shape=shapes.of(secret, value))
    real = {key: v for key, v in originals.items() if _is_worth_masking(v)}
    return Target(label, plan, server.project, originals=real)


def _of_plan(path: Path) -> Iterator[Target]:
    loaded = load.load(path)
    whole = loaded.plan
    real = {n: os.environ.get(secret.from_env or "", "") for n, secret in whole.secrets.items()}
    secrets = {n: Secret(shape=s.shape or shapes.of(n, real[n])) for n, s in whole.secrets.items()}
    canned = {name: host for name, host in whole.hosts.items() if host.replies is not None}
    for name, child in whole.children.items():
        if not child.mcp:
            continue
        alone = child.mcp == "stdio" and not (child.needs or child.sinks)
        reason = None if alone else "only a stdio child that needs no other can be audited"
        if reason := reason or _why_unobservable((child.command or [""])[0]):
            yield Target(name, None, why_skipped=reason)
            continue
        own = Child(command=child.command, env=child.env, cwd=child.cwd)
        plan = Plan(version=1, name=name, children={name: own}, secrets=dict(secrets))
        plan.vars, plan.fixtures, plan.hosts = whole.vars, whole.fixtures, canned
        plan.protect, plan.workspace = whole.protect, whole.workspace
        originals = {key: value for key, value in real.items() if _is_worth_masking(value)}
        yield with_calls(Target(name, plan, loaded.folder, originals=originals), whole)


def _why_unobservable(program: str) -> str | None:
    if os.path.basename(program) in _CONTAINERS:
        return "it runs in a container, where nothing can be observed"
    return None


def _is_plain_setting(name: str, value: str) -> bool:
    """`init` hides any value that it does not know. A server needs a word such as `sqlite`."""
    return (
        not names.is_secret(name) and re.fullmatch(r"[A-Za-z][a-z ,._-]{0,40}", value) is not None
    )


def _is_worth_masking(value: str) -> bool:
    """A stand-in such as `YOUR_API_KEY` may rightly be in a description."""
    return (
        len(value) >= MIN_LENGTH and GAP not in value and not re.search(r"(?i)your|xxx|\*", value)
    )


def _setting(name: str) -> str:
    """A harmless value for what the client would ask its user."""
    return str(arguments.make({"type": "object", "required": [name]}, "", False)[name])
