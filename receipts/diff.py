"""Finds what differs between two receipts. List items are matched by identity, not position."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from typing import Any, NamedTuple

import orjson

from receipts.reading import JsonObject

#: The keys that identify an item of each list. Items of any other list go by position.
_IDENTITY = {
    "findings": ("code", "phase", "child", "step", "role", "place"),
    "warnings": ("code", "phase", "child", "step", "role", "place"),
    "phases": ("name",),
    "children": ("name",),
    "steps": ("name",),
    "providers": ("name",),
    "hosts": ("name",),
    "allowances": ("kind", "reason"),
    "telemetry": ("tool",),
    "outsideCalls": ("tool",),
    "audit": ("row",),
    "entries": ("path",),
    "kept": ("path",),
    "packages": ("child", "name"),
}
#: These differ between any two runs, as does every key that ends in "At".
_VOLATILE = frozenset({"runId", "durationMs", "commitment", "saltHex", "cancelledCalls"})


class Change(NamedTuple):
    """`a` or `b` is None where that receipt has no such value."""

    field: str
    a: Any
    b: Any


def changes(a: JsonObject, b: JsonObject, *, everything: bool = False) -> list[Change]:
    """The differences. Without `everything`, omit those that any two runs have, like ids."""
    left, right = (_comparable(content, "", everything) for content in (a, b))
    if not everything and a.get("app") == b.get("app") == "embedded":
        # That app draws a fresh tree for each run.
        for side in (left, right):
            (side.get("oracle") or {}).pop("canonicalJson", None)
    return list(_compare("", left, right))


def describe(value: object) -> str:
    """One side of a change, on one line."""
    if value is None:
        return "-"
    if isinstance(value, dict):
        return ", ".join(f"{key}: {describe(item)}" for key, item in value.items()) or "present"
    if isinstance(value, list):
        return ", ".join(map(describe, value)) or "none"
    return value if isinstance(value, str) else orjson.dumps(value).decode()


class _Items(dict[str, Any]):
    """A list of objects, by the identity of each."""


def _comparable(value: Any, key: str, everything: bool) -> Any:
    if key == "canonicalJson" and isinstance(value, str):
        return f"sha256:{hashlib.sha256(value.encode()).hexdigest()}"
    if isinstance(value, dict):
        return {
            name: _comparable(item, name, everything)
            for name, item in value.items()
            if everything or not _is_volatile(key, name)
        }
    if not isinstance(value, list) or not all(isinstance(item, dict) for item in value):
        return value
    if not value and key not in _IDENTITY:
        return None
    items, seen, identity = _Items(), Counter[str](), _IDENTITY.get(key, ())
    for index, item in enumerate(value):
        name = " ".join(str(item[part]) for part in identity if item.get(part)) or str(index)
        seen[name] += 1
        rest = {part: content for part, content in item.items() if part not in identity}
        unique = name if seen[name] == 1 else f"{name} ({seen[name]})"
        items[unique] = _comparable(rest, key, everything)
    return items


def _is_volatile(parent: str, key: str) -> bool:
    if parent == "programs":
        return False
    return key in _VOLATILE or key.endswith("At") or (parent, key) == ("entries", "bytes")


def _compare(field: str, a: Any, b: Any) -> Iterator[Change]:
    sides = [side for side in (a, b) if side is not None]
    if not sides or not all(isinstance(side, dict) for side in sides):
        if a != b:
            yield Change(field, a, b)
        return
    a, b = a or {}, b or {}
    listed = isinstance(sides[0], _Items)
    for key in a | b:
        inner = f"{field}[{key}]" if listed else f"{field}.{key}".removeprefix(".")
        if listed and (key not in a or key not in b):
            yield Change(inner, a.get(key), b.get(key))
        else:
            yield from _compare(inner, a.get(key), b.get(key))
