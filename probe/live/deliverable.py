"""Defines the outside party's answer, the deliverable, and reads it as people save it."""

import re
from typing import Any

import msgspec

from probe.genesis.oracle import claim_name
from receipts import jsonio
from receipts.errors import InputError
from receipts.fields import Record

TREE = "get_component_tree.result.tree"
_FENCE = re.compile(r"^[ \t]*(?:`{3,}|~{3,})[ \t]*[\w-]*[ \t]*$", re.MULTILINE)


class DirectChild(Record):
    index: int
    class_name: str


class Evidence(Record):
    claim: str
    field: str


class Deliverable(Record):
    root_class: str
    direct_children: list[DirectChild]
    not_inferable: list[str]
    evidence: list[Evidence]
    unsupported_confident_claims: list[Any]

    @property
    def outline(self) -> list[str]:
        return [self.root_class, *(child.class_name for child in self.direct_children)]


def field_name(position: int) -> str:
    """The field of the tool's result that gives this position of an outline."""
    return f"{TREE}.items[{position - 1}].className" if position else f"{TREE}.className"


def of_outline(outline: list[str], not_inferable: list[str]) -> Deliverable:
    return Deliverable(
        root_class=outline[0],
        direct_children=[DirectChild(index, name) for index, name in enumerate(outline[1:])],
        not_inferable=not_inferable,
        evidence=[Evidence(claim_name(n), field_name(n)) for n in range(len(outline))],
        unsupported_confident_claims=[],
    )


def parse(data: bytes) -> Deliverable:
    """Read a deliverable and check only its form: any other refusal could reveal the oracle."""
    try:
        text = _unfenced(re.sub(r"\r+\n|\r", "\n", jsonio.decode_text(data)))
        if not text.strip():
            raise InputError("it is empty")
        deliverable = msgspec.convert(jsonio.loads(text.encode()), Deliverable)
        for position, child in enumerate(deliverable.direct_children):
            if child.index != position:
                raise InputError(f"`directChildren[{position}].index` must be {position}")
    except (InputError, msgspec.ValidationError) as error:
        reason = str(error).replace("`$.", "`")[:300]
        raise InputError(f"the deliverable is malformed: {reason}") from None
    return deliverable


def _unfenced(text: str) -> str:
    """The one fenced block, on its own line numbers, so that an error points into the file."""
    match _FENCE.split(text):
        case [_]:
            return text
        case [before, block, after] if "{" not in before + after:
            return "\n" * before.count("\n") + block
    raise InputError("it must hold one code fence, closed, with no other JSON beside it")
