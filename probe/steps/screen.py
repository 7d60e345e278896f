"""Connects one terminal of the caller to its stand-in: the output, the size and the keys."""

import os
import signal
from collections.abc import Collection
from contextlib import ExitStack
from functools import partial

from probe.runtime.console import write_all
from probe.runtime.loop import Loop
from probe.runtime.output import Callbacks
from probe.steps.inherited import access_of, is_controlling
from probe.steps.job_control import JobControl
from probe.steps.keyboard import Keyboard
from probe.steps.terminal import StandIn


class Screen:
    def __init__(
        self, real: int, numbers: Collection[int], control: JobControl, loop: Loop
    ) -> None:
        """`numbers` are the descriptors, such as 1 and 2, at which the command gets it."""
        self._real, self._loop, self._undo = real, loop, ExitStack()
        self.stand_in = StandIn(real)
        self._undo.callback(self.stand_in.close)
        earlier = signal.signal(signal.SIGWINCH, lambda *_: self.stand_in.copy_size())
        self._undo.callback(signal.signal, signal.SIGWINCH, earlier)
        #: Without a keyboard, opening /dev/tty must fail, or a prompt would wait for ever.
        self.keyboard: Keyboard | None = None
        if is_controlling(real) and (0 in numbers or not os.isatty(0)):
            source = os.open("/dev/tty", os.O_RDONLY | os.O_NONBLOCK)
        elif 0 in numbers:
            source = os.dup(0)
        else:
            return
        self.keyboard = Keyboard(source, self.stand_in, control, loop)
        self._undo.callback(self.keyboard.close)

    def ends(self) -> tuple[int, int]:
        """New descriptors of the stand-in: ours to read, and the command's."""
        return os.dup(self.stand_in.master), os.dup(self.stand_in.slave)

    def sink(self) -> Callbacks:
        if access_of(self._real) == os.O_RDONLY:  # As after `</dev/tty`.
            output = os.open(os.ttyname(self._real), os.O_WRONLY | os.O_NOCTTY)
        else:
            output = os.dup(self._real)
        return Callbacks(masked=partial(self._show, output), ended=partial(self._ended, output))

    def close(self) -> None:
        self._undo.close()

    def _show(self, output: int, text: bytes) -> None:
        if self.keyboard:  # Echo must be off before a prompt for a password shows.
            self.keyboard.attend()
            text = self.keyboard.without_second_echo(text)
        write_all(output, text)

    def _ended(self, output: int) -> None:
        os.close(output)
        self._loop.post(self.close)
