"""Turns the allowances of a test's `genesis_probe_allow` marker into grants, and suggests them."""

import os
from collections.abc import Callable, Iterable
from contextlib import suppress

from probe.containment import fits, within
from probe.engine.path_rules import names
from probe.plan import rules
from probe.plan.binding import outside_path
from probe.plan.model import Allow
from probe.plan.placeholders import escape
from probe.root import layout
from probe.rules import addresses, hosts
from probe.runtime.faults import Fault
from probe.runtime.run import Run
from probe.suite.blame import Grant
from receipts.codes import Code
from receipts.errors import InputError
from receipts.model import AllowanceKind

#: The allowance that can excuse each finding.
_KINDS: dict[Code, AllowanceKind] = {
    Code.FORBIDDEN_CHANGE: "change",
    Code.OUTSIDE_WRITE: "attempt",
    Code.OUTSIDE_ATTEMPT: "attempt",
    Code.PROTECTED_READ: "attempt",
    Code.PROTECTED_IN_OWN_HOME: "attempt",
    Code.NETWORK_DENIED: "attempt",
    Code.TRAFFIC_UNREAD: "attempt",
    Code.PROCESS_LEFT_BEHIND: "linger",
    Code.IPC_LEFT_BEHIND: "linger",
    Code.OUTSIDE_SIGNAL: "signal",
}
_SWITCHES = ("linger", "signal")
#: Values that a suggested marker lists for one kind.
MAX_SUGGESTED = 3


def grant(run: Run, kind: str, value: str | bool) -> Grant:
    """For every kind but `connect`, which the observer has to know. Raises InputError."""
    if kind == "linger" and value is True:
        return _grant("linger", lambda _: True)
    if kind == "signal" and value is True:
        return _grant("signal", lambda _: True)
    if kind == "change" and isinstance(value, str):
        patterns = names(run, _checked(run, kind, value).value)
        return _grant("change", lambda fault: any(_is_change(fault, p) for p in patterns))
    if kind == "attempt" and isinstance(value, str):
        pattern = _pattern(run, _checked(run, kind, value))
        return _grant("attempt", lambda fault: _is_attempt(fault, pattern))
    raise InputError(
        "it takes change=PATH, attempt=PATH or HOST:PORT, connect=HOST:PORT, linger=True or "
        "signal=True; other allowances hold for the whole run, as in "
        "--genesis-probe-flags='--allow write=PATH'"
    )


def connect_pattern(run: Run, value: str) -> str:
    """Raises InputError."""
    pattern = _pattern(run, _checked(run, "connect", value))
    if hosts.as_pattern(pattern):
        raise InputError(
            "`connect` takes an IP address, `localhost` or a socket's path; a host name holds for "
            f"the whole run, as in --genesis-probe-flags='--allow connect={value}'"
        )
    return pattern


def suggest(faults: Iterable[Fault]) -> str:
    """The marker that would excuse these findings; empty if none can."""
    wanted: dict[str, list[str]] = {}
    for fault in faults:
        if (kind := _KINDS.get(fault.code)) and (kind in _SWITCHES or fault.target):
            wanted.setdefault(kind, []).append(fault.target)
    words = "".join(f"{kind}={_shown(kind, targets)}, " for kind, targets in wanted.items())
    return words and f"@pytest.mark.genesis_probe_allow({words}reason=...)"


def _shown(kind: str, targets: list[str]) -> str:
    tops = [t for t in dict.fromkeys(targets) if not any(t.startswith(f"{o}/") for o in targets)]
    return repr(kind in _SWITCHES or (tops[:MAX_SUGGESTED] if tops[1:] else tops[0]))


def _grant(kind: AllowanceKind, covers: Callable[[Fault], bool]) -> Grant:
    return Grant(kind, lambda fault: _KINDS.get(fault.code) == kind and covers(fault))


def _checked(run: Run, kind: str, value: str) -> Allow:
    """A test that builds a path, as from `Path.home()`, gets one in the root. Raises InputError."""
    if not value:
        raise InputError(f"`{kind}` was given an empty value")
    for folder, meant in ((layout.HOME, "~"), (layout.COPY, "")):
        if within(value, inside := f"{run.root}/{folder}"):
            value = meant + value.removeprefix(inside)
    allow = Allow(**{kind: escape(value)}, reason="-")
    rules.check_allowance("its value", allow, set(), set(), set())
    return allow


def _pattern(run: Run, allow: Allow) -> str:
    """A pattern of addresses or names, or a glob of real paths."""
    if not rules.names_outside_path(allow):
        return allow.value
    rooted = "/" * allow.value.startswith("*") + allow.value
    return os.path.realpath(outside_path(run.loaded, rooted))


def _is_change(fault: Fault, pattern: str) -> bool:
    """The folders above an allowed path have to be made too."""
    above = bool(fault.target) and pattern.startswith(f"{fault.target}/")
    return above or fits(fault.target, pattern)


def _is_attempt(fault: Fault, pattern: str) -> bool:
    if pattern.startswith(("/", "@")):
        return fits(fault.target, pattern)
    name = hosts.as_pattern(pattern)
    if fault.operation == "lookup":
        return name.covers(fault.target) if name else pattern in ("*", "*:*", "*:53")
    host, _, port = fault.target.rpartition(":")
    with suppress(ValueError):  # The target is no address.
        if name:
            return name.covers(host, int(port))
        return addresses.matches(pattern, addresses.Address("ip", host.strip("[]"), int(port)))
    return False
