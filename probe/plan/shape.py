"""Turns parsed TOML into a `Plan`, with errors that name the key and its table."""

import re
from typing import Any

import msgspec
from msgspec import inspect

from probe.plan.model import Plan
from receipts.errors import InputError
from receipts.fields import NAME_PATTERN, is_name

_NAME_RULE = "1 to 64 letters, digits, `_`, `.` or `-`"
_WORDS = {"object": "a table", "array": "a list", "str": "text", "int": "a whole number"}
_WORDS |= {"float": "a number", "bool": "true or false"}


def convert(document: dict[str, Any]) -> Plan:
    try:
        return msgspec.convert(document, Plan)
    except (msgspec.ValidationError, UnicodeError):
        _blame(document, inspect.type_info(Plan), "")
        raise InputError("the plan does not have the shape of a plan") from None


def nearest(word: str, choices: list[str]) -> str:
    """A clause that suggests the closest choice."""
    import difflib

    close = difflib.get_close_matches(word[:80], choices, n=1, cutoff=0)
    return f"; the nearest is `{close[0]}`" if close else ""


def _blame(value: Any, kind: inspect.Type, path: str) -> None:
    """Raise for the first table that is wrong, innermost first. msgspec hides table names."""
    if isinstance(kind, inspect.Metadata):
        _blame(value, kind.type, path)
    elif isinstance(kind, inspect.UnionType):
        for member in kind.types:
            _blame(value, member, path)
    elif isinstance(kind, inspect.ListType) and isinstance(value, list):
        for number, item in enumerate(value, 1):
            _blame(item, kind.item_type, f"{path} #{number}")
    elif isinstance(kind, inspect.DictType) and isinstance(value, dict):
        for key, item in value.items():
            if getattr(kind.key_type, "pattern", None) and not is_name(key):
                raise InputError(f"[{path}]: the name `{key[:80]}` must be {_NAME_RULE}")
            if isinstance(kind.value_type, inspect.StrType) and not isinstance(item, str):
                raise InputError(f"[{path}]: `{key}` must be text; put its value in quotes")
            if isinstance(kind.value_type, inspect.StructType) and not isinstance(item, dict):
                raise InputError(f"[{path}]: `{key}` must be a table, as in [{path}.{key}]")
            _blame(item, kind.value_type, f"{path}.{key}")
    elif isinstance(kind, inspect.StructType) and isinstance(value, dict):
        _blame_table(value, kind, path)


def _blame_table(table: dict[str, Any], kind: inspect.StructType, path: str) -> None:
    where = f"[{path}]" if path else "the top level"
    fields = {field.encode_name: field for field in kind.fields}
    for key, item in table.items():
        if key not in fields:
            raise InputError(f"{where}: unknown key `{key[:80]}`{nearest(key, list(fields))}")
        _blame(item, fields[key].type, f"{path}.{key}" if path else key)
    for key, field in fields.items():
        if field.required and key not in table:
            raise InputError(f"{where}: the key `{key}` is missing")
    try:
        msgspec.convert(table, kind.cls)
    except msgspec.ValidationError as error:
        problem, _, key = str(error).partition(" - at `$.")
        raise InputError(f"{where}: `{key.rstrip('`')}`: {_plain(problem)}") from None


def _plain(problem: str) -> str:
    if repr(NAME_PATTERN) in problem:
        return f"expected {_NAME_RULE}"
    problem = re.sub(
        r"`([a-z |]+)`",
        lambda found: " or ".join(_WORDS.get(w, w) for w in found[1].split(" | ") if w != "null"),
        problem.replace("Invalid enum value", "unsupported value"),
    )
    return problem[0].lower() + problem[1:]
