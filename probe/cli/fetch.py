"""`genesis-probe fetch`: installs the packages that a configuration or a plan launches."""

import argparse
import sys
from pathlib import Path

from probe.audit import targets
from probe.fetch import use
from probe.plan import load, project
from probe.plan.model import Loaded
from receipts import jsonio
from receipts.escaping import printable

BLOCKED = 3


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "It uses your own npm, uv or pip. Exits with 3 if a package could not be fetched."
    )
    parser.add_argument(
        "source",
        nargs="?",
        type=Path,
        metavar="CONFIG|PLAN",
        help="an MCP client's configuration, or a plan; by default, the project's configuration",
    )
    parser.add_argument(
        "--server", action="append", default=[], metavar="NAME", help="take only this server"
    )
    add_scripts_flag(parser)


def add_scripts_flag(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--allow-scripts",
        action="store_true",
        help="let a fetch run install scripts and build from source, which nothing confines",
    )


def main(arguments: argparse.Namespace) -> int:
    here, status = project.working_folder(), 0
    source = arguments.source or targets.find_file(here)
    fetching = use.Fetching(allow_scripts=arguments.allow_scripts)
    for name, loaded, child in _children(source, here, arguments.server):
        if problem := use.provide(loaded, child, fetching, say):
            say(f"{name}: {problem}")
            status = BLOCKED
        else:
            say(f"{name}: {'fetched' if use.command_of(loaded, child) else 'nothing to fetch'}")
    return status


def say(text: str) -> None:
    print(printable(f"genesis-probe: {text}"), file=sys.stderr, flush=True)


def _children(source: Path, here: str, chosen: list[str]) -> list[tuple[str, Loaded, str]]:
    if load.is_plan(jsonio.decode_text(jsonio.read_bytes(source))) and not chosen:
        loaded = load.load(source)
        return [(name, loaded, name) for name in loaded.plan.children]
    found = targets.from_file(source, here, chosen)
    for target in (target for target in found if not target.plan):
        say(f"{target.name}: skipped, because {target.why_skipped}")
    return [(t.name, Loaded(t.plan, "", t.folder), t.child) for t in found if t.plan]
