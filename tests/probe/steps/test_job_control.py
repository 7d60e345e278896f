"""Ctrl-Z at the exact moments that a person at a terminal hits only by chance."""

import os
import signal
import subprocess
import sys
from unittest.mock import Mock

import pytest

from probe.runtime.process import Process
from probe.steps.job_control import JobControl

RUN = """
import contextlib, signal, sys
from probe.runtime.loop import Loop
from probe.runtime.process import Process
from probe.steps.job_control import JobControl

keys = [sys.argv[1]]

def ctrl_z(moment):
    if moment in keys:
        keys.remove(moment)
        signal.raise_signal(signal.SIGTSTP)

@contextlib.contextmanager
def while_stopped():
    ctrl_z("stopping")
    yield
    ctrl_z("continuing")

command = Process(1, "command", "true", serves=False)
command.keeper = int(sys.argv[2])
control = JobControl(loop := Loop())
control.while_stopped = while_stopped
for number in (signal.SIGTSTP, signal.SIGTTIN):
    signal.signal(number, signal.SIG_DFL)
with loop, control.following(command):
    control.suspend(getattr(signal, sys.argv[3]), group=False)
"""


@pytest.mark.parametrize("first", [signal.SIGTSTP, signal.SIGTTIN])
@pytest.mark.parametrize(("moment", "later"), [("stopping", []), ("continuing", [signal.SIGTSTP])])
def test_ctrl_z_stops_the_run_again_only_if_it_came_after_the_wake(first, moment, later):
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as keeper:
        argv = [sys.executable, "-c", RUN, moment, str(keeper.pid), first.name]
        run, stops = subprocess.Popen(argv, process_group=0), []
        while os.WIFSTOPPED(status := os.waitpid(run.pid, os.WUNTRACED)[1]):
            stops.append(os.WSTOPSIG(status))
            os.kill(run.pid, signal.SIGCONT)
        run.wait()
    assert (status, stops) == (0, [first, *later])


def following(pid, keeper=0):
    control = JobControl(Mock())
    control.process = Process(1, "command", "cat", serves=False)
    control.process.pid, control.process.keeper = pid, keeper
    return control


def test_a_command_counts_as_stopped_only_while_it_is():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE, process_group=0) as command:
        control = following(command.pid)
        try:
            assert not control.command_is_stopped()
            assert control._group_is_running([command.pid])
            command.send_signal(signal.SIGSTOP)
            os.waitpid(command.pid, os.WUNTRACED)
            assert control.command_is_stopped()
            assert not control._group_is_running([command.pid])
            control.process.exit_code = 0  # From here on, the pid may be anyone's.
            assert not control.command_is_stopped()
        finally:
            command.kill()


@pytest.mark.parametrize(("foreground", "has"), [(0, False), (10, False), (11, False), (12, True)])
def test_a_living_command_has_jobs_when_another_group_is_in_front(monkeypatch, foreground, has):
    monkeypatch.setattr(os, "tcgetpgrp", lambda _: foreground)
    control = following(11, keeper=10)
    assert control.has_own_jobs(-1) == has
    control.process.exit_code = 0
    assert not control.has_own_jobs(-1)
    control.process = None
    assert not control.has_own_jobs(-1)
