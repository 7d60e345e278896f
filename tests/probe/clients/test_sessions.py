"""When a child that serves MCP is ready, and what a failure to read it does to the run."""

import os
from unittest.mock import Mock

import pytest

from probe.clients import sessions
from probe.clients.stdio import StdioSession
from probe.runtime.faults import Halt
from probe.runtime.output import Callbacks
from probe.runtime.process import Process
from probe.runtime.watch import Watch
from receipts.codes import Code
from tests.probe.engine.staged import codes, run_of

URL = "http://127.0.0.1:{port.server}/mcp"
NOT_READY = (Code.CHILD_NOT_READY, "it gave no MCP handshake: it said no")


def awaited(mcp, attempts, may_retry):
    """How the wait ends, if it is cancelled after the last of these attempts to connect."""
    left, feature = list(attempts), sessions.Sessions()
    session = Mock(connect=lambda: left.pop(0), may_retry=may_retry, problem="it said no")
    feature.prepare(Mock(plan=Mock(children={"server": Mock(mcp=mcp)})))
    feature.of = lambda *_: session
    gate = Mock(ports={})
    watch = Watch(gate, Process(0, "server", "python", serves=True), lambda: not left)
    watch.own_url = lambda template: template
    try:
        feature.await_child(gate, watch)
    except Halt as halt:
        return (halt.fault.code, halt.fault.detail) if halt.fault else "still waiting"
    return "ready"


@pytest.fixture(autouse=True)
def long_last_words(monkeypatch):
    monkeypatch.setattr(sessions, "LAST_WORDS", 3600)


def test_a_child_is_ready_only_after_a_handshake_however_late():
    assert awaited(URL, [False, False], may_retry=True) == "still waiting"
    assert awaited(URL, [False, False, True], may_retry=True) == "ready"


def test_a_refusal_over_http_ends_the_wait_at_once():
    assert awaited(URL, [False], may_retry=False) == NOT_READY


def test_a_broken_pipe_ends_the_wait_only_after_the_time_for_news_of_a_crash(monkeypatch):
    assert awaited("stdio", [False, False], may_retry=False) == "still waiting"
    monkeypatch.setattr(sessions, "LAST_WORDS", 0)
    assert awaited("stdio", [False], may_retry=False) == NOT_READY


def test_a_run_halts_if_its_servers_output_could_not_be_read(world):
    class Failing(StdioSession):
        def receive(self, chunk):
            raise RuntimeError

    with run_of(world) as run:
        session, stdio = sessions.attach(run, "server", Callbacks(), Failing)
        for descriptor in (*stdio.theirs.values(), session._stdin):
            os.close(descriptor)
        for descriptor, _ in stdio.ours:
            with open(descriptor, "rb") as stream:
                stream.read()  # It ends once the reader has given up.
        run.waiting.drain()
        assert run.findings.halted and codes(run) == [Code.UNEXPECTED_FAILURE]
