"""Checks receipts of the original Genesis runner, which have no phases, children or findings."""

from collections.abc import Iterator
from typing import Any, Literal

import msgspec

from receipts.fields import Count, Name, Time, parse_time
from receipts.privacy import walk
from receipts.proof import TOOLS, Oracle
from receipts.reading import JsonObject
from receipts.reveal import oracle_faults

UNTOUCHED_NOTE = (
    "defaultPathsUntouched is no evidence of isolation: it compares shared paths before and "
    "after the run, which cannot tell who wrote them"
)
LIMITS_NOTE = (
    "The original runner's receipt names no plan, level, phase or child, so its claims cannot "
    "be traced to evidence"
)


class _Part(msgspec.Struct, rename="camel", kw_only=True):
    """Base of every part. It allows unknown keys, since that runner's versions differ."""


class Failure(_Part):
    code: Name
    message: str
    phase: Name | None = None


class Entry(_Part):
    path: str
    type: Name
    bytes: Count


class Manifest(_Part):
    root_present: bool | None
    entries: list[Entry] = []


class Calls(_Part):
    tool: Name
    count: Count
    success_count: Count
    duration_ms: Count | float


class Diagnostics(_Part):
    before_manifest: Manifest | None = None
    after_manifest: Manifest | None = None
    termination_verified: bool | None = None
    listener_closure_verified: bool | None = None
    diagnostic_paths_isolated: bool | None = None
    configured_inside_disposable_root: bool | None = None
    default_paths_untouched: bool | None = None


class Original(_Part, kw_only=True):
    status: Literal["success", "failure"]
    error: Failure | None = None
    started_at: Time
    ended_at: Time
    duration_ms: Count
    versions: dict[str, Any] = {}
    profile: Name | None = None
    tools: list[Name] = []
    oracle: Oracle | None = None
    telemetry: list[Calls] = []
    diagnostics: Diagnostics


def notes(content: JsonObject) -> list[str]:
    if any(key == "defaultPathsUntouched" for _, key, _ in walk(content)):
        return [LIMITS_NOTE, UNTOUCHED_NOTE]
    return [LIMITS_NOTE]


def contradictions(receipt: Original) -> Iterator[str]:
    if (receipt.status == "success") != (receipt.error is None):
        yield f"status is {receipt.status}, which disagrees with error"
    started, ended = parse_time(receipt.started_at), parse_time(receipt.ended_at)
    if started is None or ended is None or ended < started:
        yield "startedAt and endedAt are not two real times in order"
    if any(row.success_count > row.count for row in receipt.telemetry):
        yield "telemetry has more successes than calls"
    after = receipt.diagnostics.after_manifest
    if after and after.entries and not after.root_present:
        yield "afterManifest has entries, but no root"
    if receipt.oracle:
        yield from oracle_faults(receipt.oracle)
    if receipt.status == "success":
        yield from (f"status is success, but {lack}" for lack in _success_lacks(receipt))


def _success_lacks(receipt: Original) -> Iterator[str]:
    """What a success lacks. On POSIX that runner never sets listenerClosureVerified."""
    flags = receipt.diagnostics
    if not flags.termination_verified:
        yield "terminationVerified is not true"
    if flags.after_manifest is None or flags.after_manifest.root_present is not False:
        yield "the root was not shown to be erased"
    if flags.diagnostic_paths_isolated is False:
        yield "diagnosticPathsIsolated is false"
    if flags.configured_inside_disposable_root is False:
        yield "configuredInsideDisposableRoot is false"
    if flags.default_paths_untouched is False:
        yield "defaultPathsUntouched is false"
    if tuple(receipt.tools) != TOOLS:
        yield "the tools are not the profile's three"
    if not (receipt.oracle and receipt.oracle.revealed):
        yield "the oracle was not revealed"
