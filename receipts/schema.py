"""Checks the shape of a receipt, and describes it as JSON Schema."""

from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeVar

import msgspec

from receipts.model import Receipt
from receipts.privacy import private_kind
from receipts.reading import JsonObject

T = TypeVar("T")

#: The model has defaults for a draft's sake, but a receipt states each of these. A key added in
#: a later release stays out of this list, so that older receipts are still read.
REQUIRED = {
    "Receipt": (
        *("schema", "runId", "status", "error", "findings", "plan", "versions", "level"),
        *("startedAt", "endedAt", "durationMs", "phases", "children", "allowances"),
        *("diagnostics", "profile", "tools", "telemetry", "oracle"),
    ),
    "Diagnostics": (
        *("gateOpened", "diagnosticPathsIsolated", "terminationVerified"),
        *("listenerClosureVerified", "beforeManifest", "afterManifest"),
    ),
    "Child": ("name", "evidence", "sinkRoles"),
    "Allowance": ("kind", "reason", "used"),
}
_MAX_MESSAGE = 200
_MAX_FAULTS = 60


def json_schema(model: type) -> dict[str, Any]:
    """A self-contained JSON Schema whose top level is the model itself."""
    definitions = msgspec.json.schema(model)["$defs"]
    if model is Receipt:
        for name, keys in REQUIRED.items():
            definitions[name]["required"] = list(keys)
    top = definitions.pop(model.__name__)
    return {"$schema": "https://json-schema.org/draft/2020-12/schema", **top, "$defs": definitions}


def convert(content: JsonObject) -> tuple[Receipt | None, list[str]]:
    """The typed receipt, or each reason why there is none."""
    faults = list(islice(_missing_keys(content), _MAX_FAULTS))
    receipt, fault = typed(content, Receipt)
    if receipt is None:
        faults += list(islice(_field_faults(content), _MAX_FAULTS)) or [fault]
    return (None, faults) if faults else (receipt, [])


def typed(value: object, model: type[T]) -> tuple[T | None, str]:
    """`value` as `model`, or a reason that repeats no private text."""
    try:
        return msgspec.convert(value, model), ""
    except msgspec.ValidationError as error:
        what, _, where = str(error).rpartition(" - at ")
    if not what:
        what, where = where, "`$`"
    if "matching regex" in what:
        what = "The text does not have the form of this field"
    if len(what) > _MAX_MESSAGE or private_kind(what) or not what.isprintable():
        what = "A key or value is not allowed"
    return None, f"the schema is not met at {where[:_MAX_MESSAGE]}: {what}"


def _missing_keys(content: JsonObject) -> Iterator[str]:
    yield from _absent("", content, "Receipt")
    yield from _absent("diagnostics.", content.get("diagnostics"), "Diagnostics")
    for key, kind in (("children", "Child"), ("allowances", "Allowance")):
        if isinstance(items := content.get(key), list):
            for index, item in enumerate(items):
                yield from _absent(f"{key}[{index}].", item, kind)


def _absent(prefix: str, part: object, kind: str) -> list[str]:
    if not isinstance(part, dict):
        return []
    return [f"{prefix}{key} is missing" for key in REQUIRED[kind] if key not in part]


def _field_faults(content: JsonObject) -> Iterator[str]:
    """Find every faulty key by trying each alone, since msgspec stops at its first fault."""
    draft = {
        "runId": "0" * 32,
        "plan": {"name": "-", "sha256": "0" * 64},
        "versions": {"tool": "-", "platform": "-"},
        "startedAt": "2000-01-01T00:00:00.000Z",
    }
    for key, value in content.items():
        if fault := typed(draft | {key: value}, Receipt)[1]:
            yield fault
