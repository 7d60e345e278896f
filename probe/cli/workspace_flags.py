"""Adds and reads the flags of `run` for a workspace, a footprint and what comes out of them."""

import argparse
import os
from pathlib import Path
from typing import get_args

from probe.containment import within
from probe.plan import project
from probe.plan.keep import is_in_project
from probe.plan.model import Workspace
from probe.plan.overrides import Overrides, from_working_folder
from probe.runtime.options import Options
from receipts.errors import InputError
from receipts.model import WorkspaceMode


def add_flags(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument_group("workspace and footprint").add_argument
    add(
        "--workspace",
        action="store_true",
        help="work on a disposable stand-in for the project, with your toolchains",
    )
    add(
        "--workspace-mode",
        choices=get_args(WorkspaceMode),
        help="demand this mode; by default, the best available",
    )
    for flag, metavar, text in (
        ("--share", "PATH", "bring this folder, or file of your home, into the workspace"),
        ("--forbid", "PATH", "fail if anything changes here, such as '~' or ./src"),
        ("--keep", "GLOB", "bind these files or folders to the receipt by their digest"),
    ):
        add(flag, action="append", default=[], metavar=metavar, help=f"{text}; may be repeated")
    for flag, metavar, text in (
        ("--evidence", "DIR", "copy the kept files to this new folder"),
        ("--patch", "FILE", "write the changes to the project's unignored files, for `git apply`"),
        ("--footprint", "FILE", "write what each child and step changed and ran, as private JSON"),
    ):
        add(flag, type=Path, metavar=metavar, help=text)


def with_changes(overrides: Overrides, arguments: argparse.Namespace) -> Overrides:
    """--workspace-mode and --share each ask for a workspace too."""
    shares = [from_working_folder("--share", path) for path in arguments.share]
    asked = arguments.workspace or arguments.workspace_mode or shares
    workspace = Workspace(mode=arguments.workspace_mode, share=shares) if asked else None
    keep = list(map(_kept, arguments.keep))
    if arguments.wrapped is not None:
        if arguments.evidence and not keep:
            raise InputError("--evidence goes only with a plan, or with --keep")
        if not asked and (path := next((p for p in keep if is_in_project(p, True)), None)):
            raise InputError(f"--keep {path} is in the project, so it needs --workspace")
    forbid = [from_working_folder("--forbid", path) for path in arguments.forbid]
    return overrides._replace(workspace=workspace, forbid=forbid, keep=keep)


def with_outputs(options: Options, arguments: argparse.Namespace) -> Options:
    return options._replace(
        evidence=arguments.evidence, footprint=arguments.footprint, patch=arguments.patch
    )


def _kept(path: str) -> str:
    if not path:
        raise InputError("--keep was given an empty path")
    if path.startswith("~/"):
        return f"home{path[1:]}"
    if not path.startswith("/"):
        return path
    home, here = os.path.expanduser("~"), project.working_folder()
    real = os.path.join(os.path.realpath(os.path.dirname(path)), os.path.basename(path))
    is_in_checkout = within(real, top := project.find(here)) and not project.unfit(top)
    if within(path, home) and not is_in_checkout:  # A shell has expanded `~`.
        return f"home/{os.path.relpath(path, home)}"
    return f"./{os.path.relpath(real, here)}"
