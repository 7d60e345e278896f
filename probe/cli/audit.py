"""`genesis-probe audit`: what each MCP server of a configuration writes, runs and calls."""

import argparse
import os
import shutil
import sys
from pathlib import Path
from typing import get_args

import msgspec
import orjson

from probe.audit import lock, session, targets
from probe.audit.examine import Examined
from probe.audit.exercise import Settings
from probe.audit.model import NO_JAIL, Calls, Server, exit_status
from probe.audit.targets import Target
from probe.cli.fetch import add_scripts_flag, say
from probe.cli.stack import seconds
from probe.fetch.use import Fetching
from probe.plan import load, project
from probe.runtime.options import check_files
from receipts import jsonio, store
from receipts.errors import InputError

_FORMATS = {".md": "markdown", ".html": "html", ".htm": "html", ".sarif": "sarif"}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [flags] [CONFIG]\n       %(prog)s [flags] -- COMMAND..."
    parser.epilog = (
        f"{NO_JAIL} Exit status: 0 with no concern and no drift; 1 with either; else 3 if a server "
        "could not be audited."
    )
    add = parser.add_argument
    add(
        "source",
        nargs="?",
        type=Path,
        metavar="CONFIG",
        help="an MCP client's configuration, or a plan; by default, the project's configuration",
    )
    add("--server", action="append", default=[], metavar="NAME", help="audit only this server")
    add(
        "--calls",
        choices=get_args(Calls),
        default="all",
        help="which tools to call; all by default",
    )
    add("--arguments", type=Path, metavar="PLAN", help="take the arguments of this plan's calls")
    add(
        "--timeout",
        type=seconds,
        default=Settings().timeout,
        metavar="SECONDS",
        help=f"time for each call; {Settings().timeout:g} by default",
    )
    add("--offline", action="store_true", help="use only what has been fetched")
    add_scripts_flag(parser)
    add("--lock", type=Path, metavar="FILE", help="report how the servers differ from this lock")
    add("--update", action="store_true", help="write what was found to the --lock, as reviewed")
    add(
        "--plan",
        type=Path,
        metavar="FILE",
        help="write the narrowest plan that passes, as a new file",
    )
    add("--json", action="store_true", help="print one JSON object")
    add("--format", choices=sorted(set(_FORMATS.values())), help="the format of a report")
    add("--output", type=Path, metavar="FILE", help="write the report here, instead of printing it")


def main(arguments: argparse.Namespace) -> int:
    here = project.working_folder()
    source, chosen = _targets(arguments, here)
    form = _check_outputs(arguments, source)
    locked = lock.read(arguments.lock, arguments.update) if arguments.lock else None
    settings = Settings(arguments.calls, arguments.timeout)
    fetching = Fetching(arguments.offline, arguments.allow_scripts)
    examined = session.audit(chosen, settings, source, fetching, say)
    servers = {name: one.server for name, one in examined.items()}
    if locked and (locked.servers or not arguments.update):  # A first lock has no drift to show.
        session.judge(servers, locked)
    _show(arguments, servers, form, source)
    try:
        if arguments.output:
            _save(arguments.output, _report(servers, form, source))
        if arguments.plan:
            _write_plan(arguments.plan, chosen, examined)
        if locked and arguments.update:
            session.accept(servers, locked, is_whole=not arguments.server)
            lock.write(arguments.lock, locked)
            say(f"{arguments.lock} now records this as reviewed")
            session.judge(servers, locked)
    except OSError as error:
        raise InputError(f"an output could not be written: {error.strerror}") from None
    return exit_status(servers)


def _targets(arguments: argparse.Namespace, here: str) -> tuple[Path | None, list[Target]]:
    if arguments.wrapped is None:
        source = arguments.source or targets.find_file(here)
        found = targets.from_file(source, here, arguments.server)
    elif arguments.source or arguments.server:
        raise InputError("name a configuration, or put a command after `--`, but not both")
    else:
        source, found = None, [targets.from_command(list(arguments.wrapped), here)]
    if arguments.arguments:
        plan = load.load(arguments.arguments).plan
        found = [targets.with_calls(target, plan) for target in found]
        if not any(target.calls for target in found):
            raise InputError(f"{arguments.arguments} has no `call` to any of these servers")
    return source, found


def _check_outputs(arguments: argparse.Namespace, source: Path | None) -> str | None:
    """Returns the report's format, if there is to be one."""
    form = arguments.format or (arguments.output and _FORMATS.get(arguments.output.suffix.lower()))
    if arguments.output and not form:
        raise InputError("--output needs --format, or a name that ends in .md, .html or .sarif")
    if arguments.json and form and not arguments.output:
        raise InputError("--json and --format would both print; add --output FILE")
    if arguments.update and not arguments.lock:
        raise InputError("--update needs --lock FILE")
    if arguments.plan and os.path.lexists(arguments.plan):
        raise InputError(f"--plan {arguments.plan} exists, and is left alone; name a new file")
    inputs = [source, arguments.arguments, None if arguments.update else arguments.lock]
    outputs = {"--output": arguments.output, "--plan": arguments.plan}
    check_files(outputs | {"--lock": arguments.update and arguments.lock}, filter(None, inputs))
    return form or None


def _show(
    arguments: argparse.Namespace, servers: dict[str, Server], form: str | None, source: Path | None
) -> None:
    if arguments.json:
        options = orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE
        data = jsonio.visible(
            orjson.dumps(msgspec.to_builtins({"servers": servers}), option=options)
        )
        say(NO_JAIL)
    else:
        data = _report(servers, None if arguments.output else form, source).encode()
    sys.stdout.buffer.write(data)
    sys.stdout.flush()


def _report(servers: dict[str, Server], form: str | None, source: Path | None) -> str:
    if form == "html":
        from probe.audit.render import html

        return html.render(servers)
    from probe.audit.render import markdown, sarif, text

    if form:
        return markdown.render(servers) if form == "markdown" else sarif.render(servers, source)
    coloured = os.isatty(1) and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return text.render(servers, shutil.get_terminal_size((100, 24)).columns, coloured)


def _write_plan(path: Path, chosen: list[Target], examined: dict[str, Examined]) -> None:
    from probe.audit import proving

    audited = [(t, examined[t.name]) for t in chosen if examined[t.name].server.status == "audited"]
    if not audited:
        say(f"no server was audited, so {path} was not written")
        return
    _save(path, proving.render(audited, os.path.dirname(os.path.realpath(path))))
    say(f"wrote {path}; next: genesis-probe run {path}")


def _save(path: Path, text: str) -> None:
    store.write_atomic(Path(os.path.realpath(path)), text.encode())
