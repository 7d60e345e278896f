"""Writes values as TOML text, and parses TOML text within limits. No I/O."""

import re
from typing import Any

import orjson

from receipts.errors import InputError
from receipts.jsonio import MAX_DEPTH

_TOO_DEEP = f"it is nested too deeply; the limit is {MAX_DEPTH} levels"
# Each closing quote is optional, so that an unclosed string is passed over only once.
_STRING_OR_COMMENT = (
    r'"""[^"\\]*(?:(?:\\[\s\S]|"(?!""))[^"\\]*)*"{0,5}'
    r"|'''[^']*(?:'(?!'')[^']*)*'{0,5}"
    r'|"[^"\\\n]*(?:\\.[^"\\\n]*)*"?'
    r"|'[^'\n]*'?"
    r"|#.*"
)


def quote(text: str) -> str:
    """`text` as a TOML string on one line. What is not printable is written as an escape."""
    if text.isprintable() and '"' in text and "'" not in text:
        return f"'{text}'"
    try:
        quoted = orjson.dumps(text).decode()
    except orjson.JSONEncodeError:
        raise InputError("TOML is UTF-8 text, and a word or path given here is not") from None
    return "".join(char if char.isprintable() else _escaped(char) for char in quoted)


def key(name: str) -> str:
    """One part of a TOML key, in quotes only if it needs them."""
    return name if re.fullmatch("[A-Za-z0-9_-]+", name) else quote(name)


def inline(value: Any) -> str:
    """Text, a number, a boolean, or a list or table of those, as TOML on one line."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{key(name)} = {inline(v)}" for name, v in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(inline, value)) + "]"
    return quote(value) if isinstance(value, str) else orjson.dumps(value).decode()


def parse(text: str) -> dict[str, Any]:
    """The document that `text` holds, or an InputError that says what is wrong with it."""
    import tomllib

    _refuse_long_keys(text)
    try:
        document = tomllib.loads(text)
    except RecursionError:
        raise InputError(_TOO_DEEP) from None
    except ValueError as error:
        raise InputError(f"not valid TOML: {error}{_unseen_cause(text, str(error))}") from None
    _refuse_deep_values(document)
    return document


def _unseen_cause(text: str, message: str) -> str:
    """A hint if the faulty line has no-break spaces, as text pasted from a web page may."""
    found = re.search(r"at line (\d+), column \d+\)$", message)
    line = text.split("\n")[int(found[1]) - 1] if found else ""
    return "; replace the no-break spaces in that line with plain ones" if "\xa0" in line else ""


def _escaped(char: str) -> str:
    return f"\\u{ord(char):04x}" if ord(char) <= 0xFFFF else f"\\U{ord(char):08x}"


def _refuse_long_keys(text: str) -> None:
    """Refuse a key of too many dotted parts: tomllib's memory grows with their square."""
    bare = re.sub(_STRING_OR_COMMENT, lambda found: "\n" * found[0].count("\n"), text)
    for number, line in enumerate(bare.split("\n"), 1):
        if any(part.count(".") >= MAX_DEPTH for part in re.split("[=,]", line)):
            raise InputError(f"line {number}: a dotted key passes the limit of {MAX_DEPTH} parts")


def _refuse_deep_values(document: dict[str, Any]) -> None:
    """Refuse values that nest deeper than our own recursive code could follow."""
    level: list[Any] = [document]
    for _ in range(MAX_DEPTH):
        inner = (item for one in level for item in (one.values() if isinstance(one, dict) else one))
        level = [item for item in inner if isinstance(item, dict | list)]
    if level:
        raise InputError(_TOO_DEEP)
