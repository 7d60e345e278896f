"""Compiles one server's audit to a plan, and runs it. This happens in a worker process."""

import hashlib
import os
import signal
import tempfile
from contextlib import ExitStack
from pathlib import Path

import msgspec

from probe import features
from probe.audit import decoys, needs
from probe.audit.account import Account
from probe.audit.exercise import Exercise, Settings
from probe.audit.model import Server
from probe.audit.needs import Needs
from probe.audit.targets import Target
from probe.containment import within
from probe.engine.phases import execute
from probe.kernel import privileges
from probe.plan import project, rules
from probe.plan.model import Allow, Loaded, Plan, Secret, Workspace
from probe.plan.placeholders import escape, names_in
from probe.root import layout
from probe.runtime.options import Options
from receipts.errors import InputError


class Examined(msgspec.Struct):
    server: Server
    #: What a plan must grant for this server to pass.
    needs: Needs = msgspec.field(default_factory=Needs)


def examine(target: Target, settings: Settings, source: Path | None) -> bytes:
    """Returns `Examined` as JSON. `source` is the file that names the server."""
    privileges.end_with_parent(signal.SIGTERM)
    os.dup2(os.open(os.devnull, os.O_WRONLY), 2)  # The audit words its own report.
    exercise = Exercise(target.child, settings, target.calls)
    try:
        with ExitStack() as scratch:
            loaded = _compile(target, source, scratch)
            options = Options(level="confined", audits=True)
            execute(loaded, options, [*features.of(loaded), exercise])
    except InputError as error:
        return msgspec.json.encode(Examined(Server("failed", str(error))))
    if not hasattr(exercise, "run"):
        advice = "level confined is not available; see `genesis-probe doctor`"
        return msgspec.json.encode(Examined(Server("failed", advice)))
    account = Account(exercise, target.originals)
    server = account.server()
    return msgspec.json.encode(Examined(server, needs.of(server, account.faults, exercise)))


def _compile(target: Target, source: Path | None, scratch: ExitStack) -> Loaded:
    plan = msgspec.convert(msgspec.to_builtins(target.plan), Plan)
    child, folder = plan.children[target.child], target.folder
    command = child.command or []
    identity = hashlib.sha256(msgspec.json.encode([command, sorted(child.env)])).hexdigest()
    plan.strict = plan.sinkhole = True
    plan.workspace = plan.workspace or Workspace()
    if not plan.workspace.project:
        top = project.find(folder)
        if (child.cwd or "").startswith("{plan_dir}") and not within(os.path.realpath(folder), top):
            top = folder  # The server works there, and not in the working folder's checkout.
        if project.unfit(top):  # A user's own settings belong to no project.
            top = scratch.enter_context(tempfile.TemporaryDirectory(prefix="gp-project-"))
            child.cwd = escape(top) if child.cwd == "{plan_dir}" else child.cwd
        plan.workspace.project = escape(top)
    if command[:2] == ["sh", "-c"] and any(n.startswith("secret.") for n in names_in(child.env)):
        plan.allow += needs.secret_argument(target.child, command)
    plan.protect += [f"~/{path}" for path in decoys.GUARDED]
    plan.protect += [escape(os.path.realpath(source))] if source and target.originals else []
    for name, decoy in decoys.DECOYS.items():
        if decoy.path != ".npmrc" or os.path.basename(command[0]) not in decoys.NPM_CLIENTS:
            plan.secrets[name] = Secret(shape=decoy.shape)
            plan.allow.append(
                Allow(secret_in=f"{layout.HOME}/{decoy.path}", reason="it is a decoy")
            )
    rules.complete(plan)
    rules.check(plan)
    return Loaded(plan, identity, folder, allow_remote=False)
