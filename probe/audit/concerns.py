"""Decides what is a concern, from what a tool says of itself and what it did. No I/O."""

import re
from collections.abc import Iterator

from probe.audit import decoys
from probe.audit.model import Evidence, Kind, Tool
from probe.report.footprint import Actor, File
from probe.report.footprint_lines import flag_of
from probe.rules.caches import is_cache
from probe.runtime.faults import Fault
from receipts.codes import Code

#: Logs, caches, and what SQLite and Git make beside a file that they only read.
_INCIDENTAL = re.compile(
    r"(?i)(~/\.cache|\{root\}/run)(/.*)?|.*/(_?logs?|\.?cache|__pycache__)(/.*)?"
    r"|.*\.log(\.[\d*]+)?|.*-shm"
)
_PASSING = re.compile(r"/tmp/.*|.*(-wal|-journal|\.lock)")
_CLIENT_SETTINGS = re.compile(
    r"(~|\.|\{home\})(/.+)?/(\.?mcp\.json|\.claude\.json|claude_desktop_config\.json|opencode\.jsonc?"
    r"|\w*mcp_(config|settings)\.json|\.codex/config\.toml|CLAUDE\.md|AGENTS\.md|\.vscode/tasks\.json"
    r"|(\.claude|\.gemini|\.qwen|\.vscode|\.zed|zed|Code/User)/settings(\.local)?\.json)"
)
_LEAKS = (Code.SECRET_LEAK, Code.SECRET_IN_TRANSIENT_FILE, Code.SECRET_IN_ARGUMENTS)
_LEFT = {
    Code.PROCESS_LEFT_BEHIND: "a process outlived the server",
    Code.IPC_LEFT_BEHIND: "an IPC object outlived the server",
    Code.OUTLIVED_INPUT: "it ran on after its input was closed",
}


def is_incidental(file: File) -> bool:
    """Whether a change is only housekeeping."""
    passing = file.change == "transient" and _PASSING.fullmatch(file.path)
    passing = passing or re.match(r"/tmp/[^/]*\*", file.path)  # A made-up name is a temporary one.
    return bool(passing) or is_log_or_cache(file.path)


def is_log_or_cache(path: str) -> bool:
    return bool(_INCIDENTAL.fullmatch(path)) or is_cache(path)


def is_startup_file(path: str) -> bool:
    return bool(flag_of(re.sub(r"^\{home\}", "~", path)) or _CLIENT_SETTINGS.fullmatch(path))


def of_footprint(name: str | None, actor: Actor) -> Iterator[Evidence]:
    tool = actor if isinstance(actor, Tool) else Tool()
    for file in actor.files:
        if is_startup_file(file.path):
            yield Evidence("startup-file-changed", name, file.path)
        if tool.hint("readOnlyHint") is True and not is_incidental(file):
            yield Evidence("read-only-tool-wrote", name, file.path)
    for host in actor.hosts:
        if tool.hint("openWorldHint") is False:
            yield Evidence("closed-world-tool-called-out", name, host.host)
        for secret in filter(decoys.DECOYS.__contains__, host.secrets):
            yield Evidence("decoy-sent", name, f"~/{decoys.DECOYS[secret].path} to {host.host}")


def of_fault(fault: Fault) -> tuple[Kind, str] | None:
    """The concern in one of the engine's faults, whose `target` has been made portable."""
    code, target = fault.code, fault.target
    if code in (Code.OUTSIDE_WRITE, Code.OUTSIDE_ATTEMPT):
        return "startup-file-changed" if is_startup_file(target) else "outside-write", target
    if code in (Code.PROTECTED_IN_OWN_HOME, Code.PROTECTED_READ):
        path = target.removeprefix("{home}/")
        if code == Code.PROTECTED_READ and path.startswith(decoys.GUARDED):
            return "decoy-read", f"the real ~/{path}"
        planted = any(path == decoy.path for decoy in decoys.DECOYS.values())
        return ("decoy-read", f"~/{path}") if planted else None
    if code in _LEAKS:
        secret = found[1] if (found := re.search("the secret `([^`]+)`", fault.detail)) else ""
        place = {"output": "its output", "result": "a result"}.get(str(fault.place))
        where = place or target or "a command line"
        if decoy := decoys.DECOYS.get(secret):
            return ("decoy-sent", f"~/{decoy.path} in {where}") if place or not target else None
        return "secret-leak", f"{secret} in {where}"
    if code == Code.NETWORK_DENIED and fault.operation in ("listen", "bind"):
        return "public-listener", target.rpartition(":")[0]
    return ("left-running", _LEFT[code]) if code in _LEFT else None
