"""A child that gives no sign of readiness is waited for until it has settled."""

from unittest.mock import Mock

import pytest

from probe.runtime.faults import Halt
from probe.runtime.process import Process
from probe.runtime.watch import Watch


def test_a_child_that_has_not_started_is_not_idle_and_one_that_has_ended_is(monkeypatch):
    monkeypatch.setattr("probe.warden.processes.descendants", lambda *_: [])
    monkeypatch.setattr("probe.runtime.watch.time", Mock(monotonic=lambda: 0.0))
    watch = Watch(Mock(), Process(0, "db", "server", True), cancelled=lambda: True)
    with pytest.raises(Halt):
        watch.idle()
    watch.process.empty = True
    watch.idle()
