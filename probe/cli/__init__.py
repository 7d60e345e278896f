"""Runs the command line. Each verb is a module with `configure(parser)` and `main(arguments)`."""

import argparse
import gc as collector  # The verb `gc` takes the plain name in this package.
import os
import signal
import sys
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager, suppress
from importlib import import_module
from itertools import pairwise
from typing import NoReturn

from receipts.errors import InputError
from receipts.escaping import printable
from receipts.version import VERSION

VERBS = {
    "run": "run a plan, or one command, in a disposable root",
    "audit": "find out what MCP servers write, run and call, and lock that",
    "fetch": "install the packages that a configuration or a plan launches",
    "rehearse": "run the bundled Genesis stack from start to receipt",
    "live": "run the two-party proof with an outside MCP client",
    "relay": "steer a running relay between two agents",
    "calls": "allow or deny the tool calls that an agent is waiting on",
    "receipts": "list, show, verify, compare and gate receipts",
    "init": "write a commented plan from a command or an .mcp.json",
    "check": "validate a plan without running it",
    "doctor": "say which level this machine gives, and why",
    "conformance": "run the red and green controls on this machine",
    "gc": "clean up after runs whose runner and warden were both killed",
}


class UsageError(InputError):
    def __init__(self, parser: argparse.ArgumentParser, message: str) -> None:
        super().__init__(message)
        self.parser = parser


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UsageError(self, message)


def build_parser(verbs: Collection[str] = VERBS) -> argparse.ArgumentParser:
    """Only the modules of `verbs` are imported, which keeps each command's start short."""
    parser = _Parser(
        prog="genesis-probe",
        description="Run a local stack in a disposable root, and get a public receipt of what "
        "it touched.",
        epilog="Exit status: 0 success, 1 failure, 2 bad usage or input, 3 blocked, "
        "128+N after signal N.",
    )
    parser.add_argument("--version", action="version", version=f"genesis-probe {VERSION}")
    commands = parser.add_subparsers(dest="verb", required=True, metavar="COMMAND")
    for verb, summary in VERBS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(verb, help=summary, description=description)
        if verb in verbs:
            import_module(f"probe.cli.{verb}").configure(command)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    words = list(sys.argv[1:] if argv is None else argv)
    _fill_standard_descriptors()
    try:
        arguments = parse(words)
        status: int = import_module(f"probe.cli.{arguments.verb}").main(arguments)
        if sys.stdout:
            sys.stdout.flush()
    except InputError as error:
        speaker = "genesis-probe"
        if isinstance(error, UsageError):
            error.parser.print_usage(sys.stderr)
            speaker = f"{error.parser.prog}: error"
        print(f"{speaker}: {printable(str(error))}", file=sys.stderr)
        _disown_older_receipt(words)
        return 2
    except KeyboardInterrupt:
        _disown_older_receipt(words)
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), 1)
        return 128 + signal.SIGPIPE
    collector.freeze()
    return status


def parse(words: list[str]) -> argparse.Namespace:
    # These verbs take a command after `--`, which argparse must not see.
    wraps = words[:1] in (["run"], ["init"], ["audit"])
    cut = words.index("--") if wraps and "--" in words else len(words)
    with _importing():
        parser = build_parser(words[:1])
        arguments, unknown = parser.parse_known_args(words[:cut])
    if unknown:
        hint = f"; a command goes after `--`, as in: genesis-probe {words[0]} -- pytest -q"
        parser.error(
            f"unrecognized arguments: {' '.join(unknown)}" + hint * (wraps and "--" not in words)
        )
    arguments.wrapped = words[cut + 1 :] if cut < len(words) else None
    return arguments


def _disown_older_receipt(words: list[str]) -> None:
    """No run began, so a script that goes on must not take the --receipt file for this run's."""
    own = words[: words.index("--")] if "--" in words else words
    files = [word.removeprefix("--receipt=") for word in own if word.startswith("--receipt=")]
    files += [file for flag, file in pairwise(own) if flag == "--receipt"]
    for file in filter(_holds_receipt, files[-1:]):
        note = f"no run began, so {file} is unchanged: it holds an older run's receipt"
        print(f"genesis-probe: {printable(note)}", file=sys.stderr)


def _holds_receipt(file: str) -> bool:
    with suppress(OSError):
        if os.path.isfile(file):
            with open(file, "rb") as content:
                return b"genesis-probe.receipt/" in content.read(4096)
    return False


@contextmanager
def _importing() -> Iterator[None]:
    # Imports make no garbage, and searching them for it is a fifth of a short run.
    collector.disable()
    # A KeyboardInterrupt inside a C extension's start-up can crash the interpreter.
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        yield
    finally:
        collector.freeze()
        collector.enable()
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _fill_standard_descriptors() -> None:
    """With 0, 1 or 2 closed, the next file opened would receive that stream."""
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        pass
    os.close(descriptor)
