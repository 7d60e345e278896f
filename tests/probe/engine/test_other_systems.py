"""What macOS and the BSDs answer differently, with their answers stood in for on Linux."""

import errno
import os
import select
from unittest.mock import Mock

import pytest

from probe.engine import bootstrap, wire
from probe.runtime.faults import Halt
from probe.runtime.loop import Loop
from tests.probe.observe.rig import failing


def test_a_peer_that_macos_no_longer_names_is_unproven(monkeypatch):
    monkeypatch.setattr("sys.platform", "darwin")
    assert wire._peer_pid(Mock(getsockopt=lambda *_: 7)) == 7
    pid = wire._peer_pid(Mock(getsockopt=failing(errno.ENOTCONN)))
    assert wire.Wire._is_the_childs(Mock(_process=Mock(pid=None)), pid) is None


def test_on_a_bsd_an_attesting_child_blocks_the_run(monkeypatch):
    run = Mock(plan=Mock(workspace=None, forbid=[]), options=Mock(footprint=None))
    run.receipt.children = [Mock(sink_roles=["logs"])]
    bootstrap._require_evidence(run)
    monkeypatch.setattr("sys.platform", "freebsd14")
    with pytest.raises(Halt) as halt:
        bootstrap._require_evidence(run)
    assert "does not tell which process attests; use a Linux VM" in halt.value.fault.advice


def test_on_macos_a_quiet_terminal_is_not_taken_for_ready(monkeypatch):
    class Refusing:
        """The poll of macOS, which calls a terminal invalid."""

        register = Mock()

        def poll(self, _):
            return [(terminal, select.POLLNVAL)]

    master, terminal = os.openpty()
    monkeypatch.setattr("sys.platform", "darwin")
    monkeypatch.setattr("selectors.PollSelector._selector_cls", Refusing)
    with open(master, "wb", 0) as keys, open(terminal):
        loop = Loop()
        loop.watch(terminal, read := Mock())
        loop.turn(0)
        assert not read.called
        keys.write(b"line\n")
        loop.turn(30)
        assert read.called
