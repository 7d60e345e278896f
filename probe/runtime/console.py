"""Prints progress on stderr and events on stdout. A closed stream never stops a run."""

import os
import select
from contextlib import suppress

import orjson

from receipts.model import PhaseRecord

_COLOURS = {"passed": 32, "success": 32, "blocked": 33, "failed": 31, "failure": 31}


def write_all(descriptor: int, data: bytes) -> None:
    view = memoryview(data)
    while view:
        try:
            view = view[os.write(descriptor, view) :]
        except BlockingIOError:
            select.select((), (descriptor,), ())


class Console:
    def __init__(self, events: bool, relays: bool) -> None:
        self.events = events
        self.terminal = os.isatty(2)
        #: A person reads it, and it is no log that may be public.
        self.watched = self.terminal and "CI" not in os.environ
        self._fancy = self.terminal and os.environ.get("TERM", "dumb") != "dumb"
        # Phase lines would tangle with a wrapped command's output.
        self._progress = self.terminal and not relays
        self._line_open = False

    def say(self, text: str) -> None:
        """Print a line of our own words, or of text that has been through `printable`."""
        self.end_line()
        self._write(text + "\n")

    def end_line(self) -> None:
        """Call this before writing to the terminal by other means."""
        if self._line_open:
            self._line_open = False
            self._write("\n")

    def emit(self, kind: str, /, **fields: object) -> None:
        if self.events:
            self.end_line()
            with suppress(OSError):
                write_all(1, orjson.dumps({"type": kind, **fields}) + b"\n")

    def begin(self, phase: PhaseRecord) -> None:
        self.emit("GENESIS_PROBE_PHASE", phase=phase.name)
        if self._progress:
            self.end_line()
            self._write(f"  {phase.name:<16} ")
            self._line_open = True

    def finish(self, phase: PhaseRecord) -> None:
        if self._progress:
            name = "" if self._line_open else f"  {phase.name:<16} "
            self._line_open = False
            self._write(f"{name}{self.tint(phase.outcome)} in {phase.duration_ms} ms\n")

    def tint(self, word: str) -> str:
        if not self._fancy or os.environ.get("NO_COLOR") or word not in _COLOURS:
            return word
        return f"\x1b[{_COLOURS[word]}m{word}\x1b[0m"

    def _write(self, text: str) -> None:
        with suppress(OSError):
            write_all(2, text.encode(errors="backslashreplace"))
