"""Reads JSON from outside: within limits, strictly, and however an editor has encoded it."""

import json
import re
from pathlib import Path
from typing import Any

import orjson

from receipts.errors import InputError

MAX_BYTES = 16 * 1024 * 1024
MAX_DEPTH = 64

_STRING = rb'"[^"\\]*(?:\\.[^"\\]*)*"'


def read_bytes(path: str | Path, limit: int = MAX_BYTES) -> bytes:
    """Read a file of at most `limit` bytes."""
    try:
        with open(path, "rb") as file:
            data = file.read(limit + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if len(data) > limit:
        raise InputError(f"{path} is larger than the limit of {limit >> 20} MiB")
    return data


def visible(data: bytes) -> bytes:
    """The same JSON, with an escape for each character that a reader would not see."""
    if data.isascii() and b"\x7f" not in data:
        return data
    unseen = re.compile(r"[^\0-~\w]|[\u115f\u1160\u3164\uffa0]")  # Marks, symbols and fillers.
    return unseen.sub(
        lambda found: json.dumps(found[0])[1:-1].replace("\x7f", "\\u007f"), data.decode()
    ).encode()


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16 or UTF-32, with or without a byte-order mark."""
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise InputError(f"not UTF-8 text at byte {error.start}; save it as UTF-8") from None


def loads(data: bytes) -> Any:
    """Parse UTF-8 JSON, refusing a repeated key and nesting past the limit."""
    try:
        value = orjson.loads(data)
    except orjson.JSONDecodeError as error:
        if "depth" in error.msg or "recursion" in error.msg:
            raise InputError(f"nested deeper than the limit of {MAX_DEPTH} levels") from None
        where = f"line {error.lineno}, column {error.colno}"
        raise InputError(f"not valid JSON at {where}: {error.msg}") from None
    # orjson keeps the last of a repeated key, so the text then has more pairs than the value.
    if _count_pairs(value) != re.sub(_STRING, b"", data).count(b":"):
        raise InputError(f"the key {_repeated_key(data)[:64]!r} is repeated in one object")
    return value


def _count_pairs(value: Any) -> int:
    pairs, level = 0, [value]
    for _ in range(MAX_DEPTH + 1):
        containers = [item for item in level if isinstance(item, dict | list)]
        if not containers:
            return pairs
        pairs += sum(len(item) for item in containers if isinstance(item, dict))
        level = [x for c in containers for x in (c.values() if isinstance(c, dict) else c)]
    raise InputError(f"nested deeper than the limit of {MAX_DEPTH} levels")


def _repeated_key(data: bytes) -> str:
    objects: list[set[str]] = []
    for token in re.finditer(rb"(" + _STRING + rb")(\s*:)?|[{}]", data):
        if token[0] == b"{":
            objects.append(set())
        elif token[0] == b"}":
            objects.pop()
        elif token[2]:
            key: str = orjson.loads(token[1])
            if key in objects[-1]:
                return key
            objects[-1].add(key)
    return ""
