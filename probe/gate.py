"""Validates each child's attestation. It does no I/O: the caller says how paths resolve.

Invariants: a line that is not exactly an attestation is malformed; the role set must equal the
plan's; and every sink must resolve inside the root, clear of each protected path and its twin.
"""

from collections.abc import Callable, Collection, Sequence
from typing import Annotated, Any, NamedTuple

import msgspec

from probe.containment import within
from receipts import jsonio
from receipts.codes import Code
from receipts.errors import InputError
from receipts.fields import Name

MAX_LINE = 64 * 1024
PREFIX = "{root}/"


class Rejected(Exception):
    """Refuses a message. `role` is only ever one that the plan lists; `why` is private."""

    def __init__(self, code: Code, why: str, role: str | None = None) -> None:
        self.code, self.why, self.role = code, why, role


class Sink(msgspec.Struct, forbid_unknown_fields=True):
    role: Name
    path: str


class Attest(msgspec.Struct, tag="attest", forbid_unknown_fields=True):
    sinks: list[Sink]


class ReadyMessage(msgspec.Struct, tag="ready", forbid_unknown_fields=True):
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] | None = None


class Resolved(NamedTuple):
    path: str
    #: The file has another name outside the root, or the path could not be followed to its end.
    escapes: bool = False


def parse(line: bytes) -> Attest | ReadyMessage | dict[str, Any]:
    """Parse one line from a child. A message of another type comes back as a dict."""
    if len(line) > MAX_LINE:
        raise Rejected(Code.ATTESTATION_MALFORMED, "a line is longer than the limit of 64 KiB")
    try:
        message = jsonio.loads(line)
        if not isinstance(message, dict) or not isinstance(message.get("type"), str):
            raise Rejected(Code.ATTESTATION_MALFORMED, "a line is not an object with a `type`")
        if message["type"] == "attest":
            return msgspec.convert(message, Attest)
        return msgspec.convert(message, ReadyMessage) if message["type"] == "ready" else message
    except (InputError, msgspec.ValidationError) as error:
        raise Rejected(Code.ATTESTATION_MALFORMED, str(error)) from None


def check_order(message: object, attested: bool, released: bool) -> None:
    if isinstance(message, Attest) and attested:
        raise Rejected(Code.ATTESTATION_DUPLICATE, "it attested a second time")
    if not isinstance(message, Attest) and not released:
        raise Rejected(Code.ATTESTATION_MALFORMED, "it sent another message before its release")


def check_claims(sinks: Sequence[Sink], expected: Collection[str]) -> None:
    roles = [sink.role for sink in sinks]
    for sink in sinks:
        public = sink.role if sink.role in expected else None
        if not sink.path.startswith(PREFIX) or sink.path.startswith(PREFIX + "/"):
            why = f"the path {sink.path!r} is not {PREFIX} and a relative path"
            raise Rejected(Code.ATTESTATION_MALFORMED, why, public)
        if "\0" in sink.path:
            raise Rejected(Code.ATTESTATION_MALFORMED, "a path holds a NUL", public)
        if roles.count(sink.role) > 1:
            raise Rejected(Code.ATTESTATION_DUPLICATE, f"it named {sink.role} twice", public)
    if set(roles) != set(expected):
        missing = [role for role in expected if role not in roles]
        why = f"it attested {sorted(roles)}, and the plan lists {sorted(expected)}"
        raise Rejected(Code.SINK_ROLES_MISMATCH, why, missing[0] if missing else None)


def check_places(
    sinks: Sequence[Sink],
    root: str,
    protected: Collection[str],
    resolve: Callable[[str], Resolved],
) -> None:
    """Reject a sink outside the root, or in `protected`: resolved paths and their twins."""
    for sink in sinks:
        path, escapes = resolve(f"{root}/{sink.path.removeprefix(PREFIX)}")
        inside = within(path, root)
        # A protected folder may itself hold the root, as /tmp or a home folder can.
        if any(within(path, p) and (within(p, root) or not inside) for p in protected):
            raise Rejected(Code.SINK_DEFAULT_ROOT, f"it resolves to {path}", sink.role)
        if not inside:
            raise Rejected(Code.SINK_OUTSIDE_ROOT, f"it resolves to {path}", sink.role)
        if escapes:
            why = f"{path} has a hard link outside the root, or cannot be resolved"
            raise Rejected(Code.SINK_OUTSIDE_ROOT, why, sink.role)
