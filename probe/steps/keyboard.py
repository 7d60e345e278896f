"""Passes keys from the caller's terminal to its stand-in, while the command wants them.

While we hold the keyboard the real terminal is raw, and the stand-in edits and echoes. We never
hold it in the background, and in the foreground only while the command wants keys, so that a
pager, or the shell afterwards, gets the others.
"""

import os
import select
import signal
import sys
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from probe.runtime.loop import MAIN_THREAD_SIGNALS, Loop
from probe.steps.job_control import JobControl
from probe.steps.terminal import (
    CHARACTERS,
    LOCAL_FLAGS,
    OUTPUT_FLAGS,
    Modes,
    StandIn,
    in_foreground,
    is_a_pagers,
    is_cooked,
)

#: Seconds between looks. Nothing announces that a command has begun to read, or a `fg`.
TICK = 0.03
#: Seconds after which a line that nobody has taken goes to the command. We cannot see a program
#: that glances at the terminal without ever waiting for it.
UNCLAIMED = 5.0
MAX_UNSENT = 1024 * 1024


class Keyboard:
    def __init__(self, source: int, stand_in: StandIn, control: JobControl, loop: Loop) -> None:
        """`source` is a descriptor of the real terminal, and is closed with the keyboard."""
        self._source, self._stand_in = source, stand_in
        self._control, self._loop = control, loop
        self._lock = threading.RLock()
        #: The real terminal's modes before and since we made it raw.
        self._held: tuple[Modes, Modes] | None = None
        self._unsent = b""
        #: Keys that the real terminal showed before we took them, and the stand-in will show again.
        self._echoed = b""
        self._waiting_since: float | None = None
        #: No key will ever come: the terminal has gone, or no shell can bring us to the front.
        self._ended = False
        self._stop_posted = self._closed = False
        self._alarm, self._bell = os.pipe()
        control.while_stopped = self._handed_back
        threading.Thread(target=self._serve, daemon=True).start()

    def attend(self) -> bool:
        """Take or give back the keyboard as things now stand. Says whether keys are ours."""
        with self._lock, suppress(OSError, termios.error):
            if self._closed or self._ended or not in_foreground(self._source):
                self._held = None
                return False
            self._stand_in.copy_size()
            modes = termios.tcgetattr(self._source)
            if self._held and self._held[1] != modes:  # Another program has set its own.
                self._held = None
            pasting = self._held and _readable(self._source)
            if not (pasting or self._is_wanted()):
                self._give_back()
                return not is_a_pagers(modes) and self._line_is_for_command()
            if not self._held and is_cooked(modes):
                self._take(modes)
            return True
        return False

    def without_second_echo(self, text: bytes) -> bytes:
        """Remove from the stand-in's output the keys that the real terminal has echoed."""
        with self._lock:
            if self._unsent:
                return text
            echoed, self._echoed = self._echoed, b""
        return text.replace(echoed, b"", 1)

    def close(self) -> None:
        with self._lock:
            if not self._closed:
                self._give_back()
                self._closed = True
                os.close(self._bell)

    def _serve(self) -> None:
        # Should we lose the foreground just before a read, the read must fail, not stop us.
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTTIN, *MAIN_THREAD_SIGNALS])
        while not self._closed:
            with self._lock, suppress(OSError, termios.error):
                listening = False
                if not self._closed:
                    self._watch_for_stops()
                    if listening := self.attend() and len(self._unsent) < MAX_UNSENT:
                        self._receive()
                    self._send()
            select.select([self._alarm, *[self._source] * listening], (), (), TICK)
        os.close(self._alarm)
        os.close(self._source)

    def _take(self, modes: Modes) -> None:
        # Whole lines first: an end-of-file that is waiting would not survive the change of modes.
        while self._receive():
            pass
        tty.setraw(self._source, termios.TCSANOW)
        raw = termios.tcgetattr(self._source)
        raw[OUTPUT_FLAGS] = modes[OUTPUT_FLAGS]
        termios.tcsetattr(self._source, termios.TCSANOW, raw)
        self._held = (modes, termios.tcgetattr(self._source))

    def _give_back(self) -> None:
        held, self._held = self._held, None
        with suppress(termios.error):
            if held and in_foreground(self._source):
                termios.tcsetattr(self._source, termios.TCSANOW, held[0])

    @contextmanager
    def _handed_back(self) -> Iterator[None]:
        with self._lock:
            self._give_back()
            yield
            self.attend()

    def _receive(self) -> bool:
        """Read what has been typed. Ctrl-C, where it is a signal, goes to the run instead."""
        if not _readable(self._source):
            return False
        real, own = termios.tcgetattr(self._source), self._own_modes()
        keys = os.read(self._source, 4096)
        interrupt = self._control_key(termios.VINTR)
        if own[LOCAL_FLAGS] & termios.ISIG and interrupt and interrupt in keys:
            os.killpg(os.getpgrp(), signal.SIGINT)
        else:
            self._unsent += keys
            if is_cooked(real) and real[LOCAL_FLAGS] & own[LOCAL_FLAGS] & termios.ECHO:
                self._echoed += keys
            if is_cooked(real) and not keys.endswith((b"\n", b"\r")):  # Ctrl-D ended this read.
                self._unsent += self._control_key(termios.VEOF)
        return bool(keys)

    def _send(self) -> None:
        if self._ended and not self._unsent and self._stand_in.has_reader():
            self._unsent = self._control_key(termios.VEOF)
        if self._unsent:
            self._unsent = self._unsent[os.write(self._stand_in.master, self._unsent) :]

    def _is_wanted(self) -> bool:
        return self._stand_in.is_wanted() or self._control.has_own_jobs(self._stand_in.master)

    def _own_modes(self) -> Modes:
        return termios.tcgetattr(self._stand_in.slave)

    def _control_key(self, role: int) -> bytes:
        """The stand-in's key for this role; b"" if it has none, as after `stty intr undef`."""
        key: bytes = self._own_modes()[CHARACTERS][role]
        return b"" if key[0] == os.fpathconf(self._stand_in.slave, "PC_VDISABLE") else key

    def _line_is_for_command(self) -> bool:
        """Whether a line has lain unread for a tick, and the command may be polling for it."""
        if not _readable(self._source):
            self._waiting_since = None
            return False
        if sys.platform != "linux":  # Only there can we see a program wait.
            return True
        self._waiting_since = self._waiting_since or self._loop.now()
        waited = self._loop.now() - self._waiting_since
        return waited > UNCLAIMED or (waited > TICK and any(map(_polls, self._control.processes())))

    def _watch_for_stops(self) -> None:
        self._ended = self._ended or not os.isatty(self._source)
        if not self._stop_posted and self._control.process and self._stop_signal():
            self._stop_posted = True
            self._loop.post(self._suspend)

    def _stop_signal(self) -> int | None:
        """The signal that would have stopped the caller's job, had the command run bare."""
        if self._control.command_is_stopped():
            return signal.SIGTSTP
        if self._ended or in_foreground(self._source) or not self._is_wanted():
            return None
        return signal.SIGTTIN if self._stand_in.has_reader() else signal.SIGTTOU

    def _suspend(self) -> None:
        number = None
        with self._lock, suppress(OSError, termios.error):
            number = None if self._closed else self._stop_signal()
        if number and not self._control.suspend(number) and number != signal.SIGTSTP:
            self._ended = True
        self._stop_posted = False


def _readable(descriptor: int) -> bool:
    return bool(select.select((descriptor,), (), (), 0)[0])


def _polls(pid: int) -> bool:
    """Whether one of its threads is asleep in select, poll or epoll."""
    with suppress(OSError):
        places = (path.read_text() for path in Path(f"/proc/{pid}/task").glob("*/wchan"))
        return any("poll" in place or "select" in place for place in places)
    return False
