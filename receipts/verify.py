"""Checks that a receipt is sound: well formed, consistent and free of private text. No I/O.

Soundness says nothing about who wrote a receipt, or whether its run succeeded.
"""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import islice

from receipts import consistency, jsonio, original, privacy, reading, schema
from receipts.errors import InputError
from receipts.model import Receipt
from receipts.original import Original
from receipts.reading import Document, JsonObject
from receipts.reveal import stream_faults
from receipts.version import VERSION

MAX_PROBLEMS = 100


@dataclass(frozen=True)
class Examined:
    document: Document
    #: None when the schema is not met.
    receipt: Receipt | Original | None
    problems: list[str]

    @property
    def sound(self) -> bool:
        return not self.problems

    @property
    def notes(self) -> list[str]:
        return original.notes(self.document.content) if self.document.original else []


def problems(receipt_bytes: bytes) -> list[str]:
    """Every reason why these bytes are not a sound receipt; empty when they are one."""
    try:
        return examine(reading.parse(receipt_bytes)).problems
    except InputError as error:
        return [str(error)]


def examine(document: Document) -> Examined:
    """Check a receipt. Raises InputError for one that only a later release can judge."""
    receipt: Receipt | Original | None
    if document.original:
        receipt, fault = schema.typed(document.content, Original)
        faults = [fault] if fault else []
    else:
        receipt, faults = schema.convert(document.content)
        if faults and (newer := _newer_writer(document.content)):
            raise InputError(
                f"this receipt was written by a newer version, genesis-probe {newer}, and "
                f"{VERSION} does not know all that it holds; upgrade genesis-probe to read it"
            )
    faults += islice(_content_faults(document, receipt), MAX_PROBLEMS + 1)
    if len(faults) > MAX_PROBLEMS:
        faults[MAX_PROBLEMS:] = [f"there are more than these {MAX_PROBLEMS} problems"]
    return Examined(document, receipt, list(dict.fromkeys(faults)))


def _newer_writer(content: JsonObject) -> str | None:
    """The release that wrote it, if that is later than ours."""
    versions = content.get("versions")
    tool = versions.get("tool") if isinstance(versions, dict) else None
    if release := re.match(r"[0-9]{1,6}(\.[0-9]{1,6}){2}", tool if isinstance(tool, str) else ""):
        theirs, ours = ([*map(int, text.split("."))] for text in (release[0], VERSION))
        return release[0] if theirs > ours else None
    return None


def _content_faults(document: Document, receipt: Receipt | Original | None) -> Iterator[str]:
    yield from privacy.leaks(document.content)
    # The rest of a stream rightly holds an address or a path, but never a credential.
    if document.events and privacy.holds_credential(jsonio.decode_text(document.data)):
        yield f"the stream holds {privacy.CREDENTIAL}"
    if receipt is None:
        return
    if isinstance(receipt, Original):
        yield from original.contradictions(receipt)
    else:
        yield from consistency.contradictions(receipt)
    yield from stream_faults(document.events, receipt.oracle)
