"""Checks the revealed oracle against its commitment, in a receipt and in the events around it."""

from collections.abc import Iterator

import msgspec
import orjson

from receipts.fields import Record
from receipts.proof import Oracle, commitment
from receipts.reading import RECEIPT_EVENT, JsonObject

_COMMITMENT_EVENT, _REVEAL_EVENT = "GENESIS_ORACLE_COMMITMENT", "GENESIS_ORACLE_REVEAL"


class _Descendant(Record):
    index: int
    class_name: str


class _Answer(Record):
    root_class: str
    direct_children: list[_Descendant]


def oracle_faults(oracle: Oracle) -> Iterator[str]:
    text, salt = oracle.canonical_json, oracle.salt_hex
    if not oracle.revealed:
        if text is not None or salt is not None:
            yield "oracle holds an unrevealed oracle or its salt"
        return
    if text is None or salt is None:
        yield "oracle.revealed is true, but canonicalJson or saltHex is missing"
        return
    if commitment(salt, text) != oracle.commitment:
        yield "the revealed oracle and salt do not match the commitment"
    if not _is_canonical(text):
        yield "oracle.canonicalJson is not an oracle in canonical form"


def stream_faults(events: list[JsonObject], oracle: Oracle | None) -> Iterator[str]:
    """Check that the events come once, in order, and agree. An excerpt may lack some."""
    order = [_COMMITMENT_EVENT, _REVEAL_EVENT, RECEIPT_EVENT]
    kinds = [event.get("type") for event in events if event.get("type") in order]
    if kinds != [kind for kind in order if kind in kinds]:
        yield "the stream's commitment, reveal and receipt are repeated or out of order"
    committed = oracle and oracle.commitment
    revealed = oracle and oracle.revealed and (oracle.canonical_json, oracle.salt_hex)
    for event in events:
        kind = event.get("type")
        if kind == _COMMITMENT_EVENT and event.get("commitment", "") != committed:
            yield "the stream's commitment is not the receipt's"
        if kind == _REVEAL_EVENT and (event.get("canonicalJson"), event.get("saltHex")) != revealed:
            yield "the stream's reveal is not the receipt's"


def _is_canonical(text: str) -> bool:
    """Whether it is an oracle and nothing more, since this is the one field of free text."""
    try:
        answer = msgspec.convert(orjson.loads(text), _Answer)
    except ValueError:
        return False
    if any(child.index != index for index, child in enumerate(answer.direct_children)):
        return False
    return orjson.dumps(msgspec.to_builtins(answer)).decode() == text
