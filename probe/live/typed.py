"""Turns a line typed at the run's prompt into a request."""

import os
import shlex
from contextlib import suppress

from probe.live.order import Stage
from probe.live.session import freeze_request
from receipts import jsonio
from receipts.errors import InputError

#: The step that a bare answer to each stage's question means.
DUE = {Stage.COMMITTED: "freeze", Stage.FROZEN: "reveal", Stage.REVEALED: "cleanup"}


def request(line: str, stage: Stage) -> dict[str, str]:
    """The request for a typed path or code, with or without the name of its step before it."""
    line = line.removeprefix("genesis-probe ").removeprefix("live ")
    if line in ("", "status", "abort"):
        return {"step": line or "status"}
    step, _, value = line.partition(" ")
    if step not in DUE.values():
        step, value = DUE[stage], line
    if step == "freeze":
        return freeze_request(jsonio.read_bytes(_file(value.strip())))
    return {"step": step, "code": value.encode(errors="replace").decode()}


def _file(typed: str) -> str:
    """Find the typed file, even if quoted as for a shell. A pipe is refused: it would block."""
    spellings = [typed]
    with suppress(ValueError):
        spellings.append(" ".join(shlex.split(typed)))
    for path in map(os.path.expanduser, spellings):
        if os.path.isfile(path):
            return path
    raise InputError(f"{typed!r} is not a file")
