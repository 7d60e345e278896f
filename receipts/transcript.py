"""Defines and reads the lines of a transcript. Unlike a receipt, all of it is private."""

from datetime import UTC
from pathlib import Path
from typing import Any, Literal

import msgspec
from msgspec import Struct

from receipts import jsonio
from receipts.errors import InputError
from receipts.fields import RunId, now, parse_time

SCHEMA = "genesis-probe.transcript/1"
MAX_BYTES = 256 * 1024 * 1024


class Problem(Struct):
    code: str
    warning: bool
    child: str | None
    detail: str


class File(Struct):
    path: str
    change: str


class Host(Struct):
    host: str
    port: int | None
    secrets: list[str]


class Line(Struct, kw_only=True, rename="camel", tag_field="type", tag=str.lower):
    at: str = msgspec.field(default_factory=now)


class Start(Line):
    schema: str
    run_id: RunId
    plan: str


class InTurn(Line):
    #: Counts the turns of all agents, from 1.
    turn: int
    agent: str


class Prompt(InTurn):
    vendor: str
    step: str | None
    text: str


class Reply(InTurn):
    text: str


class Call(InTurn):
    #: Counts the calls of the whole run, from 1.
    call: int
    tool: str
    arguments: Any
    #: Where the paths of a file tool lead.
    paths: list[str]
    decision: Literal["allowed", "denied"]
    reason: str
    asked: bool


class Effects(InTurn):
    """What happened while an allowed call ran, or between two calls if `call` is None."""

    call: int | None
    #: Earlier calls that may still have been running.
    alongside: list[int]
    findings: list[Problem]
    files: list[File]
    hosts: list[Host]
    programs: list[str]


class Done(InTurn):
    #: Whether the turn ran to its end and passed its checks.
    completed: bool


class Finding(Line):
    """One that came while no call ran."""

    finding: Problem


class End(Line):
    status: str
    code: str | None


AnyLine = Start | Prompt | Reply | Call | Effects | Done | Finding | End


class Transcript(Struct):
    start: Start
    lines: list[AnyLine]


def read(path: Path) -> Transcript:
    """A last line that a killed run left unfinished is passed over. Raises InputError."""
    data = jsonio.read_bytes(path, MAX_BYTES)
    if data.startswith(b'{"type"') and not data.endswith((b"\n", b"}")):
        data = data[: data.rfind(b"\n") + 1]  # It may end within a character.
    try:
        texts = jsonio.decode_text(data).split("\n")
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    decoder, lines = msgspec.json.Decoder(AnyLine), list[AnyLine]()
    for number, text in enumerate(texts, 1):
        if not text.strip():
            continue
        try:
            line = decoder.decode(text)
        except (msgspec.DecodeError, RecursionError) as error:
            is_torn = number == len(texts) and not isinstance(error, msgspec.ValidationError)
            if is_torn and lines:
                break
            what = "is damaged" if lines else "is not a transcript's first line"
            raise InputError(f"{path}, line {number}, {what}: {error}") from None
        if not (time := parse_time(line.at)) or not time.tzinfo or not 1970 <= time.year < 9999:
            raise InputError(f"{path}, line {number}, is damaged: `at` is no time with a zone")
        line.at = time.astimezone(UTC).isoformat()
        if lines and isinstance(line, Start):
            raise InputError(f"{path}, line {number}, starts a second run; give each its own file")
        lines.append(line)
    if not lines or not isinstance(start := lines[0], Start):
        raise InputError(f"{path} is not a transcript; `run --transcript FILE` writes one")
    if start.schema != SCHEMA:
        raise InputError(f"{path} has the schema {start.schema[:80]}; this version reads {SCHEMA}")
    return Transcript(start, lines[1:])
