"""Stops and continues a wrapped command together with the run, as for Ctrl-Z and `fg`.

The command lives in a session of its own, which the caller's shell cannot reach. So a stop of the
run is passed down to the command's processes, and a stop of the command is passed up to the run.
"""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, nullcontext, suppress

from probe.kernel import procfs
from probe.runtime.loop import Loop
from probe.runtime.process import Process
from probe.warden import census

#: Seconds for programs that caught Ctrl-Z to tidy the screen and stop by themselves.
TIDYING = 0.3


class JobControl:
    def __init__(self, loop: Loop) -> None:
        self.process: Process | None = None
        #: Entered for as long as the run is stopped, to give the shell its terminal.
        self.while_stopped: Callable[[], AbstractContextManager[object]] = nullcontext
        self._loop = loop
        self._suspending = False
        #: How often the run had been continued when a stop was last asked for during another.
        self._asked_again_at: int | None = None

    @contextmanager
    def following(self, process: Process) -> Iterator[None]:
        """Pass each SIGTSTP on to `process`, unless the caller has it ignored."""
        self.process = process
        self._loop.discount_stops()
        with ExitStack() as undo:
            undo.callback(setattr, self, "process", None)
            if signal.getsignal(signal.SIGTSTP) == signal.SIG_DFL:
                signal.signal(signal.SIGTSTP, lambda *_: self.suspend(signal.SIGTSTP, group=False))
                undo.callback(signal.signal, signal.SIGTSTP, signal.SIG_DFL)
            yield

    def command_is_stopped(self) -> bool:
        return (leader := self._leader) is not None and _state(leader) == b"T"

    def has_own_jobs(self, master: int) -> bool:
        """Whether the command, as a shell does, has put another group in its foreground."""
        if not (self.process and self._leader):
            return False
        return os.tcgetpgrp(master) not in (0, self._leader, self.process.keeper)

    def processes(self) -> list[int]:
        """The command's processes, each after its parent."""
        return list(census.descendants((self.process.keeper,))) if self.process else []

    def suspend(self, number: int, group: bool = True) -> bool:
        """Stop the command, then the run with this signal, and return once both go on.

        With `group`, the rest of the caller's pipeline or script stops too. False if the kernel
        discarded the signal, as it does when no shell could continue us. Main thread only.
        """
        if self._suspending:
            self._asked_again_at = self._loop.continued
            return True
        if self._loop.signal or not self.process:
            return True
        continued, self._suspending = self._loop.continued, True
        with ExitStack() as undo:
            undo.callback(setattr, self, "_suspending", False)
            if number == signal.SIGTSTP:
                self._ask_to_stop()
            undo.callback(self._continue, self._stop())
            undo.enter_context(self.while_stopped())
            if callable(handler := signal.getsignal(number)):
                signal.signal(number, signal.SIG_DFL)
                undo.callback(signal.signal, number, handler)
            if self._loop.continued == continued:  # A quick `fg` may have overtaken us.
                os.kill(0 if group else os.getpid(), number)
        # The command goes on before we get here, so the next Ctrl-Z may have come already. One
        # from before the wake is void, as the kernel has it.
        if continued != self._loop.continued == self._asked_again_at:
            self.suspend(signal.SIGTSTP, group=False)
        return self._loop.continued != continued

    @property
    def _leader(self) -> int | None:
        """The command's first process, whose pid names its group."""
        return self.process.pid if self.process and not self.process.exited else None

    def _ask_to_stop(self) -> None:
        """Send SIGTSTP, which a program may catch, and give it a moment."""
        if not self.command_is_stopped():
            self._signal_group(signal.SIGTSTP)
        deadline, processes = time.monotonic() + TIDYING, self.processes()
        while self._group_is_running(processes) and time.monotonic() < deadline:
            time.sleep(0.01)
        time.sleep(0.02)  # For their last output to reach the screen.

    def _stop(self) -> list[int]:
        """Stop the running processes and return them, so that only those are continued."""
        stopped: list[int] = []
        seen: set[int] = set()
        while fresh := [pid for pid in self.processes() if pid not in seen]:
            seen.update(fresh)
            for pid in fresh:
                if _state(pid) != b"T":
                    with suppress(OSError):
                        os.kill(pid, signal.SIGSTOP)
                        stopped.append(pid)
        return stopped

    def _continue(self, stopped: list[int]) -> None:
        living = set(self.processes())
        # Children first, so that no parent sees its child stopped.
        for pid in filter(living.__contains__, reversed(stopped)):
            with suppress(OSError):
                os.kill(pid, signal.SIGCONT)
        self._signal_group(signal.SIGCONT)

    def _signal_group(self, number: int) -> None:
        if self._leader:
            with suppress(OSError):
                os.killpg(self._leader, number)

    def _group_is_running(self, processes: list[int]) -> bool:
        with suppress(OSError):
            running = (pid for pid in processes if _state(pid) in (b"R", b"S", b"D"))
            return any(os.getpgid(pid) == self._leader for pid in running)
        return True


def _state(pid: int) -> bytes:
    """The letter of proc_pid_stat(5), or nothing if the process has gone."""
    if sys.platform != "linux":
        import psutil

        with suppress(psutil.Error):
            return b"T" if psutil.Process(pid).status() == psutil.STATUS_STOPPED else b"R"
    with suppress(OSError, IndexError):
        return procfs.stat_fields(pid)[0]
    return b""
