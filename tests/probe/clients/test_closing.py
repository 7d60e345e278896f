"""When a stdio server is said to have outlived its input. No program runs, and no wait lasts."""

import signal

import pytest

from probe.clients import closing
from probe.runtime.faults import Fault
from probe.runtime.process import Process
from receipts.codes import Code
from tests.probe.engine.staged import codes, run_of


@pytest.fixture
def run(world, monkeypatch):
    for wait in ("FIRST_WAIT", "SECOND_WAIT", "BUSY_WAIT"):
        monkeypatch.setattr(closing, wait, 0)
    monkeypatch.setattr(closing, "settle", lambda *_: None)
    with run_of(world) as made:
        yield made


@pytest.fixture
def server():
    return Process(0, "server", "python", serves=True)


def judge(run, server, news=lambda: None):
    """`news` is on its way while the server is awaited."""
    run.waiting.drains.append(news)
    closing.judge_stdio_servers([server], run.findings, run.waiting)
    return codes(run)


def test_a_server_that_still_runs_is_warned_of(run, server):
    assert judge(run, server) == [Code.OUTLIVED_INPUT]
    assert run.receipt.warnings[0].child == "server"


def test_an_exit_that_is_heard_of_late_still_counts(run, server):
    assert judge(run, server, lambda: setattr(server, "exit_code", 0)) == []


def test_a_server_is_not_blamed_if_a_fault_cut_its_time_short(run, server):
    found = judge(run, server, lambda: run.findings.halt(Fault(Code.CHILD_FAILED, "other")))
    assert found == [Code.CHILD_FAILED]


def test_a_server_is_not_blamed_if_a_signal_cut_its_time_short(run, server):
    assert judge(run, server, lambda: setattr(run.waiting.loop, "signal", signal.SIGINT)) == []
