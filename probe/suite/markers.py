"""Turns the allowances of a test's `genesis_probe_allow` marker into grants."""

import os
from collections.abc import Callable
from contextlib import suppress

from probe.containment import fits
from probe.engine.path_rules import names
from probe.plan import rules
from probe.plan.binding import outside_path
from probe.plan.model import Allow
from probe.rules import addresses
from probe.rules.hosts import as_pattern
from probe.runtime.faults import Fault
from probe.runtime.run import Run
from probe.suite.blame import Grant
from receipts.codes import Code
from receipts.errors import InputError

_LEFT_BEHIND = (Code.PROCESS_LEFT_BEHIND, Code.IPC_LEFT_BEHIND)
_DENIED_PATHS = (Code.OUTSIDE_WRITE, Code.PROTECTED_READ, Code.PROTECTED_IN_OWN_HOME)
_DENIED_HOSTS = (Code.NETWORK_DENIED, Code.TRAFFIC_UNREAD)


def grant(run: Run, kind: str, value: str | bool) -> Grant:
    """Raises InputError."""
    if kind == "linger" and value is True:
        return Grant("linger", lambda fault: fault.code in _LEFT_BEHIND)
    if kind == "signal" and value is True:
        return Grant("signal", lambda fault: fault.code == Code.OUTSIDE_SIGNAL)
    if kind == "change" and isinstance(value, str):
        return Grant("change", _changes(names(run, _checked(run, Allow(change=value, reason="-")))))
    if kind == "attempt" and isinstance(value, str):
        pattern = pattern_of(run, Allow(attempt=value, reason="-"))
        return Grant("attempt", lambda fault: _is_attempt(fault, pattern))
    raise InputError(
        "it takes change=PATH, attempt=PATH or HOST:PORT, connect=HOST:PORT, linger=True or "
        "signal=True; other allowances hold for the whole run, as in "
        "--genesis-probe-flags='--allow write=PATH'"
    )


def pattern_of(run: Run, allow: Allow) -> str:
    """An address pattern, or a glob of real paths. Raises InputError."""
    value = _checked(run, allow)
    if allow.connect and as_pattern(value):
        raise InputError(
            "connect=NAME holds for the whole run: --genesis-probe-flags='--allow connect=NAME'"
        )
    if not rules.names_outside_path(allow):
        return value
    return os.path.realpath(outside_path(run.loaded, "/" * value.startswith("*") + value))


def _checked(run: Run, allow: Allow) -> str:
    if not allow.kinds:
        raise InputError("an allowance was given an empty value")
    rules.check_allowance("the marker", allow, set(), rules.static_names(run.plan), set())
    return allow.value


def _changes(patterns: list[str]) -> Callable[[Fault], bool]:
    def excuses(fault: Fault) -> bool:
        covered = any(fits(fault.target, p) or p.startswith(f"{fault.target}/") for p in patterns)
        return covered and fault.code == Code.FORBIDDEN_CHANGE

    return excuses


def _is_attempt(fault: Fault, pattern: str) -> bool:
    if fault.code in _DENIED_PATHS or fault.place == "unix-socket":
        return pattern.startswith(("/", "@")) and fits(fault.target, pattern)
    if (name := as_pattern(pattern)) and fault.code in _DENIED_HOSTS:
        host, _, port = fault.target.partition(":")
        return name.covers(host, int(port) if port.isdigit() else None)
    if fault.code != Code.NETWORK_DENIED:
        return False
    if fault.operation == "lookup":
        return pattern in ("*", "*:*", "*:53")
    host, _, port = fault.target.rpartition(":")
    with suppress(ValueError):  # It is no IP address.
        return addresses.matches(pattern, addresses.Address("ip", host.strip("[]"), int(port)))
    return False
