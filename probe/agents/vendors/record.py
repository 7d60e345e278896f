"""Holds what a vendor's records say, in one form for all vendors. None means they are silent."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

import orjson

from probe.agents.tree import open_regular

Row = dict[str, Any]

MAX_LINE = 64 * 1024 * 1024


@dataclass(frozen=True)
class ToolCall:
    """One tool call. The hook, or its failure, makes it `blocked`; the vendor, `rejected`."""

    id: str
    tool: str
    outcome: Literal["ran", "blocked", "rejected"]


@dataclass(frozen=True)
class Transcript:
    """One thread's record on disk, and the text of each user turn in it."""

    path: Path
    thread: str | None
    prompts: list[str]


@dataclass
class Account:
    """The vendor's account of one turn."""

    thread: str | None = None
    completed: bool = False
    reply: str = ""
    error: str = ""
    calls: list[ToolCall] = field(default_factory=list)
    shell_starts: int = 0
    version: str | None = None
    cwd: str | None = None
    #: The folder of each plugin that is not built in.
    plugins: set[str] | None = None
    output_style: str | None = None
    own_credential: bool | None = None
    #: Each MCP server, and whether it was connected.
    mcp_servers: dict[str, bool] | None = None
    #: False where the vendor leaves some servers out.
    mcp_servers_complete: bool = True
    #: The instructions that the model was given, which must hold the declared context.
    instructions: str | None = None
    #: What was loaded without being declared.
    ambient: list[str] | None = None


def parse(lines: Iterable[bytes]) -> Iterator[Row]:
    """The objects of a JSON Lines stream. A launcher's chatter and a torn line are skipped."""
    for line in lines:
        try:
            row = orjson.loads(line)
        except orjson.JSONDecodeError:
            # A vendor may cut a string between two surrogates, which orjson refuses.
            row = _lenient(line)
        if isinstance(row, dict):
            yield row


def rows(path: Path) -> Iterator[Row]:
    with open_regular(path) as file:
        yield from parse(iter(lambda: file.readline(MAX_LINE), b""))


def text_of(content: Any) -> str:
    """The text of a message, which is a string or a list of blocks of which some have `text`."""
    if isinstance(content, str):
        return content
    return "\n".join(block["text"] for block in content or [] if "text" in block)


def _lenient(line: bytes) -> Any:
    try:
        return orjson.loads(re.sub(rb"\\u[dD][89a-fA-F][0-9a-fA-F]{2}", rb"\\ufffd", line))
    except orjson.JSONDecodeError:
        return None
