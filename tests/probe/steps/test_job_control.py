"""Ctrl-Z at the exact moments that a person at a terminal hits only by chance."""

import os
import signal
import subprocess
import sys

import pytest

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
