"""The operator's end: find the one unfinished run, and ask it one thing."""

import argparse
import socket
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

import orjson

from probe.control.address import control_folder, require_private, short_address
from receipts.errors import InputError
from receipts.store import store_folder

#: Longer than any cleanup, which a reply may wait for.
REPLY_SECONDS = 120


class NoRun(InputError):
    """No such run is there, or it ended before it answered."""


def add_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--run", metavar="ID", help="the run's id or its start, when several runs are unfinished"
    )
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def unfinished(kind: str) -> dict[str, Path]:
    """The socket of each run of this kind that is still going, by run id."""
    folder = control_folder()
    try:
        require_private(folder)
        paths = sorted(folder.glob(f"{kind}.*"))
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise InputError(f"cannot read {folder}: {error.strerror}") from None
    return {path.name.removeprefix(f"{kind}."): path for path in paths if _alive(path)}


def send(kind: str, run: str | None, message: Mapping[str, Any]) -> dict[str, Any]:
    """Give `message` to the one run whose id starts with `run`, and return its reply."""
    runs = {key: path for key, path in unfinished(kind).items() if key.startswith(run or "")}
    if not runs:
        wanted = f"no {kind} run {run}" if run else f"no {kind} run"
        raise NoRun(
            f"{wanted} is unfinished in {store_folder()}; start one, or set GENESIS_PROBE_STORE "
            "as it is for that run"
        )
    if len(runs) > 1:
        raise InputError(
            f"{len(runs)} {kind} runs are unfinished; choose one with --run: {', '.join(runs)}"
        )
    try:
        with _connect(*runs.values()) as connection, connection.makefile("rb") as stream:
            connection.sendall(orjson.dumps(dict(message)))
            connection.shutdown(socket.SHUT_WR)
            reply: dict[str, Any] = orjson.loads(stream.read())
    except TimeoutError:
        raise InputError(f"the {kind} run does not answer; is it suspended?") from None
    except (OSError, orjson.JSONDecodeError):
        raise NoRun(f"the {kind} run ended without an answer; read its receipt") from None
    return reply


def _connect(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(REPLY_SECONDS)
        with short_address(path) as address:
            connection.connect(address)
    except OSError:
        connection.close()
        raise
    return connection


def _alive(path: Path) -> bool:
    try:
        _connect(path).close()
    except (ConnectionRefusedError, FileNotFoundError):
        with suppress(OSError):  # a killed runner left it
            path.unlink()
        return False
    except BlockingIOError:  # its backlog is full
        pass
    except OSError as error:
        raise InputError(f"cannot reach the run at {path}: {error.strerror}") from None
    return True
