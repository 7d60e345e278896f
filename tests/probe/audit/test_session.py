"""How servers that were skipped or failed stand against a lock, and which signals end an audit."""

import signal

import pytest

from probe.audit import lock, session
from probe.audit.exercise import Settings
from probe.audit.model import Server, Tool, exit_status
from probe.conformance.pool import leave
from probe.warden.server import ENDING_SIGNALS

ENTRY = lock.Entry(
    instructions="Keeps notes.", tools={"echo": lock.Behaviour(definition={"description": "old"})}
)
CHANGED = {
    "instructions": "Keeps notes.",
    "tools": {"echo": Tool(definition={"description": "new"})},
}


@pytest.mark.parametrize(
    ("status", "found", "is_locked", "drift", "exit_code"),
    [
        ("audited", CHANGED, True, ["description"], 1),
        ("audited", CHANGED, False, ["entry"], 1),
        ("skipped", {}, True, ["entry"], 1),
        ("skipped", {}, False, [], 0),
        ("failed", CHANGED, True, ["description"], 1),
        ("failed", CHANGED, False, [], 3),
        ("failed", {}, True, [], 3),
    ],
)
def test_a_server_drifts_only_by_what_is_known_of_it(status, found, is_locked, drift, exit_code):
    servers = {"notes": Server(status, **found)}
    session.judge(servers, lock.Lock(lock.SCHEMA, {"notes": ENTRY} if is_locked else {}))
    assert [change.what for change in servers["notes"].drift] == drift
    assert exit_status(servers) == exit_code


def test_a_hang_up_stays_ignored_under_nohup():
    before = {number: signal.signal(number, signal.SIG_DFL) for number in ENDING_SIGNALS}
    try:
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        session.audit([], Settings(), None, None, print)
        assert signal.getsignal(signal.SIGHUP) == signal.SIG_IGN
        assert signal.getsignal(signal.SIGTERM) is leave
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
