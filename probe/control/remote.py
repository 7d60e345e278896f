"""Finds the one unfinished run, and sends it one request from the operator."""

import argparse
import socket
import struct
import sys
import time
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
#: After each silence of this length, we look whether the run is stopped.
SILENCE_SECONDS = 0.5


class NoRun(InputError):
    """No such run is there, or it ended before it answered."""


class Stopped(InputError):
    """The run's process is stopped, as by Ctrl-Z."""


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


def send(
    kind: str, run: str | None, message: Mapping[str, Any], seconds: float | None = None
) -> dict[str, Any]:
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
        with _connect(*runs.values()) as connection:
            data = _exchange(
                kind, connection, orjson.dumps(dict(message)), seconds or REPLY_SECONDS
            )
        reply: dict[str, Any] = orjson.loads(data)
    except BlockingIOError:  # Its backlog is full.
        raise InputError(f"the {kind} run does not answer; is it stopped?") from None
    except (OSError, orjson.JSONDecodeError):
        raise NoRun(f"the {kind} run ended without an answer; read its receipt") from None
    return reply


def unanswered(error: InputError) -> dict[str, Any]:
    """What a steering command prints in place of the run's reply."""
    state = "stopped" if isinstance(error, Stopped) else "none"
    return {"state": state, "error": str(error).encode(errors="replace").decode()}


def _exchange(kind: str, connection: socket.socket, request: bytes, seconds: float) -> bytes:
    """Send the request and read the reply, unless the run is stopped or stays silent."""
    unsent, received = memoryview(request), b""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if unsent:
                if not (unsent := unsent[connection.send(unsent) :]):
                    connection.shutdown(socket.SHUT_WR)
            elif chunk := connection.recv(1 << 20):
                received += chunk
            else:
                return received
        except TimeoutError:
            if (stopped := _stopped_peer(connection)) or time.monotonic() > deadline:
                break
    # From here the run cannot confirm the request, so it will not act on it: see `channel`.
    connection.shutdown(socket.SHUT_RD)
    if received or connection.recv(1):
        fate = "It had taken the request, so check its `status` afterwards"
    else:
        fate = "The request was withdrawn and changes nothing"
    if stopped:
        resume = f"`fg` in its terminal, or `kill -CONT {stopped}`"
        raise Stopped(f"the {kind} run is stopped (suspended); continue it with {resume}. {fate}")
    raise InputError(f"the {kind} run gave no answer in {seconds:g} seconds. {fate}")


def _stopped_peer(connection: socket.socket) -> int | None:
    """The id of the process at the other end, if it is stopped. Only Linux names that process."""
    if sys.platform != "linux":
        return None
    import psutil

    ucred = struct.Struct("iII")  # unix(7)
    pid: int = ucred.unpack(
        connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, ucred.size)
    )[0]
    with suppress(psutil.Error):
        if psutil.Process(pid).status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP):
            return pid
    return None


def _connect(path: Path) -> socket.socket:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.settimeout(SILENCE_SECONDS)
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
