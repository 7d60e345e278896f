"""No test here sends a signal: the calls are only judged."""

import os
from unittest.mock import Mock

import pytest

from probe.kernel.syscalls import CALLS
from probe.rules.verdict import PROCEED

pytestmark = pytest.mark.confined


def judged(name, target):
    from probe.observe import signals
    from probe.observe.call import Call

    return signals.judge(Call(Mock(), 0, os.getpid(), CALLS[name], [target, 15]))


def test_a_signal_for_everyone_is_denied():
    verdict = judged("kill", -1)
    assert verdict.error and verdict.code == "OUTSIDE_SIGNAL" and "every process" in verdict.detail


def test_a_signal_for_a_descendant_is_free(world):
    child = world.spawn(["cat"], stdin=-1)
    with open(os.pidfd_open(child.pid)) as handle:
        assert judged("kill", child.pid) == judged("pidfd_send_signal", handle.fileno()) == PROCEED
        child.communicate()
        assert judged("pidfd_send_signal", handle.fileno()) == PROCEED
