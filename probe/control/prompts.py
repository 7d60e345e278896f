"""Asks questions in the run's own terminal, and reads answers without blocking the run."""

import os
import select
import sys
import termios
from contextlib import suppress

STDIN, STDERR = 0, 2


class Prompts:
    """Questions on stdin. Watch it only while `active`: the operator can see and type."""

    def __init__(self) -> None:
        self.active = os.isatty(STDIN) and os.isatty(STDERR) and _in_foreground()
        self._unread = b""

    def fileno(self) -> int:
        return STDIN

    def ask(self, question: str) -> None:
        """Show `question`. What was typed before it is dropped, since it answers something else."""
        if self.active and _in_foreground():
            self._unread = b""
            with suppress(OSError, termios.error):
                termios.tcflush(STDIN, termios.TCIFLUSH)
                print(question, end="", file=sys.stderr, flush=True)

    def take(self) -> str | None:
        """The next line, if one is complete. The end of input ends the prompts, not the run."""
        if not self.active or not select.select([STDIN], [], [], 0)[0]:
            return None
        chunk = b""
        # A read from the background would suspend the whole run.
        if _in_foreground():
            with suppress(OSError):
                chunk = os.read(STDIN, 4096)
        self.active = bool(chunk)
        line, newline, rest = (self._unread + chunk).partition(b"\n")
        self._unread = rest if newline else line
        return os.fsdecode(line).strip() if newline else None


def _in_foreground() -> bool:
    try:
        return os.tcgetpgrp(STDIN) == os.getpgrp()
    except OSError:  # not the controlling terminal, so job control does not apply
        return True
