"""Finds the receipt in a file: ours or the original runner's, alone or in an event stream."""

import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from receipts import jsonio
from receipts.errors import InputError

SCHEMA = "genesis-probe.receipt/1"
RECEIPT_EVENT = "GENESIS_PROBE_RECEIPT"
#: Keys that the original runner never wrote. Dropping `schema` must not buy its laxer rules.
_OUR_KEYS = frozenset({"schema", "runId", "plan", "level", "phases", "children", "findings"})
_EVENT_TYPE = re.compile(r'"type"\s{0,8}:\s{0,8}"GENESIS_')
#: A receipt copied out of a comment or a chat often keeps its Markdown code fence.
_FENCED = re.compile(r"```\w{0,8}(\r?\n.*)```", re.DOTALL)

JsonObject = dict[str, Any]


@dataclass(frozen=True)
class Document:
    """A file that claims to be a receipt. Nothing in it has been checked yet."""

    data: bytes
    content: JsonObject
    #: The whole stream, receipt included, when the receipt came in one.
    events: list[JsonObject] = field(default_factory=list)

    @property
    def original(self) -> bool:
        return _OUR_KEYS.isdisjoint(self.content)


def read(path: Path) -> Document:
    data = jsonio.read_bytes(path)
    try:
        return parse(data)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def parse(data: bytes) -> Document:
    """Find the receipt in a file's bytes. Raises InputError if there is none."""
    text = jsonio.decode_text(data)
    if fenced := _FENCED.fullmatch(text.strip()):
        text = fenced[1]
    if not text.strip():
        raise InputError("no receipt: the file is empty")
    try:
        value = jsonio.loads(text.encode())
    except InputError as error:
        if _is_stream(text):
            return _from_events(data, _events(text))
        if str(error).startswith("not valid JSON") and _is_cut_short(text):
            raise InputError(f"the file is truncated ({error}); get a whole copy") from None
        raise
    if isinstance(value, dict) and str(value.get("type")).startswith("GENESIS_"):
        return _from_events(data, [value])
    return Document(data, _claimed_receipt(value))


def _is_cut_short(text: str) -> bool:
    return text.lstrip().startswith("{") and text.count("{") > text.count("}")


def _is_stream(text: str) -> bool:
    return any("{" in line and _EVENT_TYPE.search(line) for line in text.split("\n"))


def _events(text: str) -> list[JsonObject]:
    """The events in a captured stdout, without any launcher's banner or prompt around them."""
    events = []
    for number, line in enumerate(text.split("\n"), 1):
        if _EVENT_TYPE.search(line):
            try:
                events.append(jsonio.loads(line[max(line.find("{"), 0) :].encode()))
            except InputError as error:
                raise InputError(f"the event on line {number} is damaged: {error}") from None
    return [event for event in events if isinstance(event, dict)]


def _from_events(data: bytes, events: list[JsonObject]) -> Document:
    receipts = [event for event in events if event.get("type") == RECEIPT_EVENT]
    if not receipts:
        raise InputError(f"no receipt: the event stream has no {RECEIPT_EVENT}")
    if len(receipts) > 1:
        raise InputError(f"the event stream has {len(receipts)} receipts; save one run per file")
    content = {key: value for key, value in receipts[0].items() if key != "type"}
    return Document(data, _claimed_receipt(content), events)


def _claimed_receipt(value: object) -> JsonObject:
    if not isinstance(value, dict):
        raise InputError("no receipt: the JSON is not an object")
    schema = value.get("schema")
    if schema == SCHEMA:
        return value
    if isinstance(schema, str) and schema.startswith("genesis-probe.receipt/"):
        raise InputError(f"this release reads only {SCHEMA}; upgrade genesis-probe to read it")
    if "payloadType" in value:
        raise InputError("no receipt: this is a signature envelope; name the receipt beside it")
    if not {"status", "diagnostics"} <= value.keys():
        raise InputError(f'no receipt: it has no "schema": "{SCHEMA}"')
    return value
