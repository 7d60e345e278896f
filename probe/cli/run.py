"""`genesis-probe run`: a plan, or one command."""

import argparse
import os
import re
import shlex
import shutil
import site
from pathlib import Path
from typing import TYPE_CHECKING

from probe import features
from probe.cli import stack, workspace_flags
from probe.engine.phases import Result, execute
from probe.plan.load import from_command, load
from probe.plan.model import Loaded
from probe.plan.placeholders import escape
from probe.runtime.feature import Feature
from probe.runtime.options import Options, check_files
from probe.steps import inherited
from receipts.errors import InputError

if TYPE_CHECKING:
    from probe.cli.checkpoints import Checkpoint

_COMMAND_FLAGS = ("env", "secret", "allow_write", "protect")
_PLAN_FLAGS = ("plan_sha256", "allow_remote", "var", "checkpoint", "resume")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [flags] PLAN.toml\n       %(prog)s [flags] -- COMMAND..."
    parser.add_argument("plan", nargs="*", metavar="PLAN.toml", help="the plan to run")
    add = parser.add_argument_group("with a plan").add_argument
    add("--plan-sha256", metavar="HEX", help="refuse the plan unless it has this digest")
    add(
        "--allow-remote",
        action="store_true",
        help="let `remote` hosts and providers off loopback be reached, which may cost money",
    )
    add(
        "--transcript",
        type=Path,
        metavar="FILE",
        help="write the agents' prompts, replies and tool calls, as private JSON Lines",
    )
    add("--checkpoint", type=Path, metavar="DIR", help="save the plan's relay to this new folder")
    add(
        "--resume",
        type=Path,
        metavar="DIR",
        help="go on with the relay in this --checkpoint; the plan may be left out",
    )
    add = parser.add_argument_group("with a command; each may be repeated").add_argument
    add(
        "--env",
        action="append",
        default=[],
        metavar="NAME[=VALUE]",
        help="pass a variable; a value may use {root}",
    )
    add(
        "--secret",
        action="append",
        default=[],
        metavar="NAME",
        help="pass a variable, and fail if its value leaks",
    )
    add(
        "--allow-write",
        action="append",
        default=[],
        metavar="PATH",
        help="allow writes under this existing path",
    )
    add(
        "--protect",
        action="append",
        default=[],
        metavar="PATH",
        help="deny and report reads under this path",
    )
    workspace_flags.add_flags(parser)
    add = parser.add_argument_group("lock").add_argument
    add(
        "--lock", type=Path, metavar="FILE", help="fail if the run does more than this lock records"
    )
    add("--update", action="store_true", help="write what the run did to the --lock instead")
    stack.add_flags(parser)


def main(arguments: argparse.Namespace) -> int:
    return perform(arguments).exit_status


def perform(arguments: argparse.Namespace) -> Result:
    return execute(*prepare(arguments))


def prepare(arguments: argparse.Namespace) -> tuple[Loaded, Options, list[Feature]]:
    saved = _checkpoint(arguments)
    loaded = _plan(arguments, saved) if arguments.wrapped is None else _command(arguments)
    options = workspace_flags.with_outputs(stack.options_from(arguments, "run"), arguments)
    if arguments.transcript and not loaded.plan.agents:
        raise InputError("--transcript needs a plan with an agent; for others, see --footprint")
    options = options._replace(transcript=arguments.transcript)
    if loaded.wraps:
        inherited.refuse_named(loaded, options.sign)
    used = features.of(loaded, [str(options.sign)] * bool(options.sign))
    last = _lock(arguments)
    if saved:
        options = options._replace(checkpoint=saved.path)
        last.insert(0, saved.feature(loaded, options, used))
    return loaded, options, [*used, *last]


def _checkpoint(arguments: argparse.Namespace) -> "Checkpoint | None":
    if arguments.wrapped is not None or not (arguments.checkpoint or arguments.resume):
        return None
    from probe.cli.checkpoints import Checkpoint

    return Checkpoint(arguments.checkpoint, arguments.resume)


def _lock(arguments: argparse.Namespace) -> list[Feature]:
    if not arguments.lock:
        if arguments.update:
            raise InputError("--update needs --lock FILE")
        return []
    from probe.audit.locked_run import LockedRun

    written = ("receipt", "footprint", "patch", "private_report", "transcript")
    others = [Path(file) for name in written if (file := getattr(arguments, name))]
    check_files({"--lock": arguments.lock} if arguments.update or others else {}, others)
    return [LockedRun(arguments.lock, arguments.update)]


def _plan(arguments: argparse.Namespace, saved: "Checkpoint | None") -> Loaded:
    plans = arguments.plan
    overrides = workspace_flags.with_changes(stack.overrides_from(arguments), arguments)
    if saved:
        plans, overrides = saved.settle(plans, overrides)
    first = next(iter(plans), "")
    if len(plans) != 1 or (not os.path.lexists(first) and shutil.which(first)):
        example = shlex.join(plans) if shutil.which(first) else "pytest -q"
        raise InputError(f"name one plan, or put a command after `--`: run -- {example}")
    _refuse_flags(arguments, _COMMAND_FLAGS, "with `-- COMMAND`; a plan says this itself")
    digest = arguments.plan_sha256
    if digest is not None and not re.fullmatch("[0-9a-fA-F]{64}", digest):
        raise InputError("--plan-sha256 takes 64 hex digits, as `genesis-probe check` prints them")
    return load(first, None, digest, arguments.allow_remote, overrides)


def _command(arguments: argparse.Namespace) -> Loaded:
    if arguments.plan or not arguments.wrapped:
        raise InputError("name one plan, or put a command after `--`, but not both")
    _refuse_flags(arguments, _PLAN_FLAGS, "with a plan")
    for flag in _COMMAND_FLAGS:
        if any(not word.partition("=")[0] for word in getattr(arguments, flag)):
            raise InputError(f"--{flag.replace('_', '-')} was given an empty name")
    overrides = workspace_flags.with_changes(stack.overrides_from(arguments), arguments)
    env = {} if overrides.workspace else _user_site(arguments.wrapped[0])
    for name, assigned, value in (word.partition("=") for word in arguments.env):
        if not assigned and name not in os.environ:
            raise InputError(f"--env {name}: the variable is not set; give NAME=VALUE")
        env[name] = value if assigned else escape(os.environ[name])
    for name in arguments.secret:
        if (value := os.environ.get(name)) and any(value in word for word in arguments.wrapped):
            raise InputError(f"the command holds the value of {name}, which every user could see; "
                             "let the program read the variable")  # fmt: skip
    paths = (arguments.allow_write, arguments.protect)
    return from_command(arguments.wrapped, env, arguments.secret, *paths, overrides)


def _user_site(program: str) -> dict[str, str]:
    """A tool from `pip install --user` finds its packages through HOME, which moves."""
    base = site.getuserbase()
    ours = os.path.dirname(shutil.which(program) or "") == f"{base}/bin"
    return {"PYTHONUSERBASE": escape(base)} if ours else {}


def _refuse_flags(arguments: argparse.Namespace, names: tuple[str, ...], where: str) -> None:
    for name in names:
        if getattr(arguments, name) not in (None, False, []):
            raise InputError(f"--{name.replace('_', '-')} goes only {where}")
