"""Decides whether one command passed, and whether enough of them did."""

from typing import Any

import orjson

#: The percentage of commands that must pass in each mode.
REQUIRED = {"bare": 100, "view": 95, "copy": 80}


def workspace_faults(mode: str, receipt: bytes | None, changed: list[str]) -> list[str]:
    """What keeps a run in a workspace from passing, besides its exit status."""
    faults = []
    if changed:
        faults.append(f"changed {len(changed)} real paths: {', '.join(changed[:5])}")
    if not receipt:
        return [*faults, "no receipt"]
    fields: dict[str, Any] = orjson.loads(receipt)
    if fields.get("status") != "success":
        codes = sorted({finding["code"] for finding in fields.get("findings", [])})
        faults.append(" ".join([f"status {fields.get('status')}", *codes]))
    if fields.get("diagnostics", {}).get("diagnosticPathsIsolated") is not True:
        faults.append("not isolated")
    if (used := fields.get("workspace", {}).get("mode")) != mode:
        faults.append(f"workspace mode {used}")
    return faults


def enough(mode: str, passed: int, total: int, *, every: bool) -> bool:
    return passed * 100 >= total * (100 if every else REQUIRED[mode])
