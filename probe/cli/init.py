"""`genesis-probe init`: a commented plan from a command or an MCP client's configuration."""

import argparse
import os
import re
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path

from probe.plan import load, rules
from probe.plan.binding import bind
from probe.plan.model import MAX_CHILDREN, Loaded
from probe.starter import client_config
from probe.starter.client_config import Server
from probe.starter.draft import Draft
from probe.starter.render import Outline, render
from probe.starter.secrets_and_vars import Namer, plain_name
from receipts.errors import InputError
from receipts.escaping import printable
from receipts.store import store_folder

DEFAULT_SOURCE, DEFAULT_PLAN = ".mcp.json", "probe.toml"
_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]{0,63}"


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [flags] [MCP.json]\n       %(prog)s [flags] -- COMMAND..."
    parser.epilog = (
        "It never overwrites a file. It leaves out each credential that it finds, and lists what "
        "it copied that may still hold one."
    )
    add = parser.add_argument
    add(
        "source",
        nargs="*",
        metavar="MCP.json",
        help=f"an MCP client's configuration, JSON or TOML; {DEFAULT_SOURCE} by default",
    )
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
    secrets = {name: f"{{secret.{draft.ledger.supply(name).name}}}" for name in arguments.secret}
    values = {name: (value,) for name, value in env.items()}
    server = Server(
        "server" if arguments.mcp else load.WRAPPED, here, tuple((word,) for word in words), values
    )
    program = draft.program(server.name, server)
    # As in `run --env`, a value that was typed here may use the placeholder.
    env = {name: value.replace("{{root}}", "{root}") for name, value in program.env.items()}
    programs = [program._replace(env=env | secrets)]
    servers, steps = (programs, []) if arguments.mcp else ([], programs)
    return Outline(plain_name(os.path.basename(here), "plan"), draft.ledger.secrets, servers, steps)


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
    source = Path(*arguments.source or [DEFAULT_SOURCE])
    config = client_config.read(source, here)
    draft, namer = Draft(config.project, folder, os.environ), Namer()
    servers = client_config.chosen(config.servers, arguments.server)
    started = [server for server in servers if not server.left_out]
    remarks = [
        f"The server {plain_name(server.name, 'server')} is left out: {server.left_out}."
        for server in servers
        if server.left_out
    ]
    if not started:
        reasons = " ".join(remarks[:5])
        raise InputError(f"{source.name} has no server that a plan could start. {reasons}")
    _refuse_too_much(started)
    for server in started:
        draft.learn(server)
    programs = [draft.program(namer.take(plain_name(s.name, "server")), s) for s in started]
    blanks = [blank.name for blank in draft.ledger.blanks.values()]
    name = plain_name(os.path.basename(config.project), "plan")
    return Outline(name, draft.ledger.secrets, programs, [], remarks=remarks, blanks=blanks)


def _refuse_too_much(servers: list[Server]) -> None:
    """Refuse what cannot fit in a plan before the slow search for credentials."""
    templates = (one for server in servers for one in (*server.command, *server.env.values()))
    size = sum(len(part) if isinstance(part, str) else 1 for one in templates for part in one)
    if len(servers) > MAX_CHILDREN or size > load.MAX_BYTES:
        limit = f"a plan's limit of {MAX_CHILDREN} children or 1 MiB"
        raise InputError(f"these servers pass {limit}; choose some with --server NAME")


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
    if supplied := [variable for variable in outline.secrets.values() if variable]:
        yield f"  Set before a run: {', '.join(supplied)}."
    if outline.blanks:
        yield f"  Fill in under [vars], or give with --var: {', '.join(outline.blanks)}."
    if made_up := [name for name, given in outline.secrets.items() if not given]:
        yield f"  Not copied, as they may be secrets: {', '.join(made_up)}. A run makes them up."
