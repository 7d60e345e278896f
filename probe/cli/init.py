"""`genesis-probe init`: a commented plan from a command or an MCP client's configuration."""

import argparse
import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from probe.escaping import printable
from probe.plan import load, rules
from probe.plan.binding import bind
from probe.plan.model import Loaded
from probe.starter import mcp_json
from probe.starter.draft import Draft, Program, plain_name, unique
from probe.starter.render import Outline, render
from receipts.errors import InputError
from receipts.store import store_folder

DEFAULT_SOURCE, DEFAULT_PLAN = ".mcp.json", "probe.toml"
_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]{0,63}"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [flags] [MCP.json]\n       %(prog)s [flags] -- COMMAND..."
    parser.epilog = "It never overwrites a file, and leaves out any value that may be a secret."
    add = parser.add_argument
    add("source", nargs="*", metavar="MCP.json", help=f"the servers; {DEFAULT_SOURCE} by default")
    add(
        "-o",
        "--output",
        default=DEFAULT_PLAN,
        metavar="FILE",
        help=f"the plan to write; {DEFAULT_PLAN} by default, and - prints it",
    )
    add("--name", help="the plan's name; the project folder's by default")
    add("--mcp", action="store_true", help="the command is an MCP server on stdio")
    for flag, value, text in (
        ("--server", "NAME", "take only this server of the file"),
        ("--env", "NAME[=VALUE]", "give the command a variable; a value may use {root}"),
        ("--secret", "NAME", "give the command a variable, as a tracked secret"),
        ("--allow-write", "PATH", "allow writes under this existing path"),
        ("--protect", "PATH", "deny and report reads under this path"),
    ):
        add(flag, action="append", default=[], metavar=value, help=f"{text}; may be repeated")


def main(arguments: argparse.Namespace) -> int:
    target = None if arguments.output == "-" else Path(arguments.output)
    try:
        folder = os.path.dirname(os.path.abspath(target or DEFAULT_PLAN))
        here = os.getcwd()
    except FileNotFoundError:
        raise InputError("the working folder no longer exists; change to one that does") from None
    read = _from_file if arguments.wrapped is None else _from_command
    outline, paths = read(arguments, here, folder), Draft(here, folder, {})
    outline = outline._replace(
        name=arguments.name or outline.name,
        protect=[_portable(paths.path(path)) for path in arguments.protect],
        writable=[_portable(paths.path(path)) for path in arguments.allow_write],
    )
    text = render(outline)
    _validate(text, folder)
    if target is None:
        sys.stdout.buffer.write(text.encode())
    else:
        _write_new(target, text)
    for line in _last_words(outline, target):
        print(printable(line), file=sys.stderr)
    return 0


def _from_command(arguments: argparse.Namespace, here: str, folder: str) -> Outline:
    words, draft = list(arguments.wrapped), Draft(here, folder, os.environ)
    env = dict(map(_assignment, arguments.env))
    while words and re.match(f"{_VARIABLE}=", words[0]):
        env.update([_assignment(words.pop(0))])
    if arguments.source or arguments.server or not words:
        raise InputError("name an .mcp.json, or put a command after `--`, but not both")
    if not all(re.fullmatch(_VARIABLE, name) for name in arguments.secret):
        raise InputError("--secret takes the name of a variable, not its value")
    secrets = {name: f"{{secret.{draft.supply(name).name}}}" for name in arguments.secret}
    program = draft.program("server" if arguments.mcp else load.WRAPPED, words, env)
    # As in `run --env`, a value that was typed here may use the placeholder.
    values = {name: value.replace("{{root}}", "{root}") for name, value in program.env.items()}
    programs = [program._replace(env=values | secrets)]
    name = plain_name(os.path.basename(here), "plan")
    return Outline(name, draft.secrets, *((programs, []) if arguments.mcp else ([], programs)))


def _assignment(word: str) -> tuple[str, str]:
    name, assigned, value = word.partition("=")
    if not assigned and name not in os.environ:
        raise InputError(f"--env {name}: the variable is not set; give NAME=VALUE")
    return name, value if assigned else os.environ[name]


def _from_file(arguments: argparse.Namespace, here: str, folder: str) -> Outline:
    if arguments.mcp or arguments.env or arguments.secret:
        raise InputError("--mcp, --env and --secret go only with `-- COMMAND`")
    if len(arguments.source) > 1 or not (arguments.source or os.path.lexists(DEFAULT_SOURCE)):
        raise InputError("name one .mcp.json, or put a command after `--`: init -- pytest -q")
    source = Path(here, *arguments.source or [DEFAULT_SOURCE])
    servers = _chosen(mcp_json.read(Path(*arguments.source or [DEFAULT_SOURCE])), arguments.server)
    project = str(mcp_json.project_of(source))
    draft, remarks = Draft(project, folder, os.environ), []
    programs: dict[str, Program] = {}
    for server in servers:
        draft.learn(server.command, server.env)
    for server in servers:
        name = unique(plain_name(server.name, "server"), programs)
        if server.left_out:
            remarks.append(f"The server {name} is left out: {server.left_out}.")
            continue
        programs[name] = draft.program(name, server.command, server.env, server.cwd, True)
        if server.env_file:
            programs[name].notes.append("Its `envFile` was not read; add its variables to `env`.")
    if not programs:
        raise InputError(f"{source.name} has no server that a plan could start. {remarks[0]}")
    name = plain_name(os.path.basename(project), "plan")
    return Outline(name, draft.secrets, list(programs.values()), [], remarks=remarks)


def _chosen(servers: list[mcp_json.Server], names: list[str]) -> list[mcp_json.Server]:
    known = [server.name for server in servers]
    for name in names:
        if name not in known:
            raise InputError(f"--server {name}: the file has only {', '.join(known)}")
    return [server for server in servers if not names or server.name in names]


def _portable(path: str) -> str:
    home = os.path.expanduser("~")
    return f"~{path.removeprefix(home)}" if f"{path}/".startswith(f"{home}/") else path


def _validate(text: str, folder: str) -> None:
    try:
        if len(text.encode()) > load.MAX_BYTES:
            raise InputError("it would pass the limit of 1 MiB")
        plan = load.parse(text)
        rules.complete(plan)
        rules.check(plan)
        bind(Loaded(plan, "", folder), str(store_folder()), (), need_secrets=False)
    except InputError as error:
        raise InputError(f"this would give no valid plan: {error}") from None


def _write_new(target: Path, text: str) -> None:
    try:
        with target.open("xb", buffering=0) as file:
            try:
                if file.write(data := text.encode()) < len(data):
                    raise OSError(0, "the disk is full")
            except OSError:
                target.unlink()
                raise
    except FileExistsError:
        raise InputError(f"{target} exists, and is left alone; name another with -o FILE") from None
    except OSError as error:
        raise InputError(f"cannot write {target}: {error.strerror}") from None


def _last_words(outline: Outline, target: Path | None) -> Iterator[str]:
    if target:
        yield f"Wrote {target}. Next: genesis-probe run {shlex.quote(str(target))}"
    yield from (f"  {remark}" for remark in outline.remarks)
    for program in (*outline.servers, *outline.steps):
        yield from (f"  {program.name}: {note}" for note in program.notes)
    if supplied := [name for name, given in outline.secrets.items() if given]:
        yield f"  Set before a run: {', '.join(supplied)}."
    if made_up := [name for name, given in outline.secrets.items() if not given]:
        yield f"  Not copied, as they may be secrets: {', '.join(made_up)}. A run makes them up."
