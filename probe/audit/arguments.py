"""Makes a tool's arguments from its JSON Schema, the same in every run.

Each value is harmless by itself: a name ends in `.test`, and a pid is one that no process can have.
"""

import math
import re
import signal
from contextlib import suppress
from typing import Any

from probe.starter.names import snake

#: A schema may refer to itself, or ask for huge values.
MAX_DEPTH, MAX_VALUES, MAX_ITEMS, MAX_LENGTH = 8, 2_000, 50, 10_000
MAX_PATTERNS, PATTERN_SECONDS = 40, 0.1
NAME = "probe.test"
#: One more than the highest pid that Linux can give.
NO_PROCESS = 2**22

_FORMATS = {
    **dict.fromkeys(("uri", "url", "iri", "uri-reference"), f"https://{NAME}/"),
    **dict.fromkeys(("email", "idn-email"), f"probe@{NAME}"),
    "date-time": "2000-01-01T12:00:00Z",
    "date": "2000-01-01",
    "time": "12:00:00Z",
    "duration": "PT1S",
    "uuid": "00000000-0000-4000-8000-000000000000",
    "ipv4": "192.0.2.1",
    "ipv6": "2001:db8::1",
}
#: By how a parameter's name ends.
_TEXTS = {
    r"(urls?|uris?|links?|endpoint|href|website)": _FORMATS["uri"],
    r"(emails?|recipients?)": _FORMATS["email"],
    r"(time_?zone|tz)": "UTC",
    r"(date|day)": _FORMATS["date"],
    r"time": "12:00",
    r"(timestamp|since|until)": _FORMATS["date-time"],
    r"uuid": _FORMATS["uuid"],
    r"(ip|ip_address)": _FORMATS["ipv4"],
    r"(dir|directory|folder|cwd|root|(repo|repository|project|dir|directory|folder)_path)": ".",
    r"(command|cmd)": "true",
    r"(destination|dest|new_(name|path))": f"other.{NAME}",
    r"sql": "SELECT 1",
    r"(pids?|pgid|process_id)": str(NO_PROCESS),
}
#: Optional parameters that are given all the same, since their default may be a long time.
_LONG_BY_DEFAULT = r"^(duration|delay|sleep)(_?(s|ms|seconds))?$"
#: Tried in turn against a `pattern`.
_CANDIDATES = (
    "probe",
    "PROBE",
    "probe/probe",
    "1",
    "1.0.0",
    "probe-1",
    "PROBE-1",
    "a" * 40,
    "a" * 32,
)


class _Maker:
    def __init__(self, top: dict[str, Any], tool: str, with_optional: bool) -> None:
        self._top, self._tool, self._with_optional, self._left = (
            top,
            tool,
            with_optional,
            MAX_VALUES,
        )

    def make(self, schema: Any, name: str, depth: int) -> Any:
        self._left -= 1
        if depth > MAX_DEPTH or self._left < 0:
            return None
        schema = self._flattened(schema)
        if "const" in schema:
            return schema["const"]
        if choices := _list(schema.get("enum")):
            return schema["default"] if schema.get("default") in choices else choices[0]
        kinds = _list(schema.get("type")) or [schema.get("type")]
        match next((kind for kind in kinds if kind not in ("null", None)), _implied(schema)):
            case "object":
                return self._object(schema, depth)
            case "array":
                return self._array(schema, name, depth)
            case "integer" | "number":
                return _number(schema, name)
            case "boolean":
                return schema.get("default") is True
        return None if kinds == ["null"] else self._text(schema, name)

    def _flattened(self, schema: Any) -> dict[str, Any]:
        """With its reference followed, its `allOf` joined, and one alternative chosen."""
        flat: dict[str, Any] = {}
        pending = [schema]
        for _ in range(MAX_ITEMS):
            if isinstance(part := pending.pop(0) if pending else None, dict):
                properties = _table(part.get("properties")) | _table(flat.get("properties"))
                required = _list(flat.get("required")) + _list(part.get("required"))
                flat = part | flat | {"properties": properties, "required": required}
                options = _list(part.get("anyOf")) or _list(part.get("oneOf"))
                pending += [o for o in options if _table(o).get("type") != "null"][:1]
                pending += [*_list(part.get("allOf")), *self._referred(part.get("$ref"))]
        return flat

    def _referred(self, reference: object) -> list[Any]:
        """Only a part of the same schema: nothing is fetched."""
        if not isinstance(reference, str) or not reference.startswith("#"):
            return []
        found: Any = self._top
        for key in reference.split("/")[1:]:
            found = dict(enumerate(found)) if isinstance(found, list) else _table(found)
            key = key.replace("~1", "/").replace("~0", "~")
            found = next((item for at, item in found.items() if str(at) == key), None)
        return [found]

    def _object(self, schema: dict[str, Any], depth: int) -> dict[str, Any]:
        properties = _table(schema.get("properties"))
        wanted = [key for key in _list(schema.get("required")) if isinstance(key, str)]
        wanted += [key for key in properties if re.search(_LONG_BY_DEFAULT, snake(key))]
        wanted += list(properties) * (self._with_optional and depth < 3)
        made = {}
        for key in dict.fromkeys(wanted):
            if self._left > 0:
                made[key] = self.make(properties.get(key), key, depth + 1)
        return made

    def _array(self, schema: dict[str, Any], name: str, depth: int) -> list[Any]:
        first = _list(schema.get("prefixItems")) or _list(schema.get("items"))
        usual = len(first) or int(depth < MAX_DEPTH // 2)  # An empty list ends a recursion.
        length = min(
            _bound(schema, "maxItems", MAX_ITEMS), max(_bound(schema, "minItems", 0), usual)
        )
        items = [*first, *[schema.get("items")] * MAX_ITEMS][: int(min(length, MAX_ITEMS))]
        return [self.make(item, name, depth + 1) for item in items]

    def _text(self, schema: dict[str, Any], name: str) -> str:
        words, about = snake(name), str(schema.get("description"))
        by_name = (text for end, text in _TEXTS.items() if re.search(rf"(^|_){end}$", words))
        text = _FORMATS.get(str(schema.get("format"))) or next(by_name, NAME)
        if words == "query" and "SQL" in about:
            text = _TEXTS["sql"]
        if words == "path" and re.search(r"(list|search|tree|find)", self._tool):
            text = "."
        if words == "path" and re.search(r"(create|make).?(dir|folder)|mkdir", self._tool):
            text = f"folder.{NAME}"
        if (least := int(min(_bound(schema, "minLength", 0), MAX_LENGTH))) > len(text):
            text = text.rjust(least, "p")
        text = (
            text[-most:] if (most := int(max(0, _bound(schema, "maxLength", MAX_LENGTH)))) else ""
        )
        if isinstance(pattern := schema.get("pattern"), str):
            # The server's own examples come last, since they may name something real.
            given = [schema.get("default"), *_list(schema.get("examples"))]
            tried = [text, *_CANDIDATES, *(one for one in given if isinstance(one, str))]
            self._left -= MAX_VALUES // MAX_PATTERNS
            return _matching(pattern, tried) or text
        return text


def make(schema: Any, tool: str, with_optional: bool) -> dict[str, Any]:
    made = _Maker(_table(schema), tool.lower(), with_optional).make(schema, "", 0)
    return made if isinstance(made, dict) else {}


def _number(schema: dict[str, Any], name: str) -> float:
    usual = NO_PROCESS if re.search(r"(^|_)(pids?|pgid|process(_id)?)$", snake(name)) else 1
    low = max(
        _bound(schema, "minimum", -math.inf), _bound(schema, "exclusiveMinimum", -math.inf) + 1
    )
    high = min(
        _bound(schema, "maximum", math.inf), _bound(schema, "exclusiveMaximum", math.inf) - 1
    )
    if low > high:  # No whole step fits between two exclusive bounds.
        return (low + high) / 2
    value = min(max(usual, low), high)
    if (step := _bound(schema, "multipleOf", 0)) > 1e-9:
        value = math.ceil(value / step) * step
    return int(value) if value == int(value) else value


def _matching(pattern: str, texts: list[str]) -> str | None:
    """The first that fits. A pattern can take for ever, so a timer ends the search."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    usual = signal.signal(signal.SIGVTALRM, give_up)
    with suppress(TimeoutError, re.error, RecursionError, OverflowError):
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, PATTERN_SECONDS)
            return next(filter(re.compile(pattern).search, texts), None)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            signal.signal(signal.SIGVTALRM, usual)
    return None


def _implied(schema: dict[str, Any]) -> str:
    return "object" if schema.get("properties") else "array" if "items" in schema else "string"


def _bound(schema: dict[str, Any], key: str, otherwise: float) -> float:
    value = schema.get(key)
    return value if type(value) in (int, float) and abs(value) < 2**53 else otherwise  # type: ignore


def _list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def _table(value: Any) -> dict[Any, Any]:
    return value if isinstance(value, dict) else {}
