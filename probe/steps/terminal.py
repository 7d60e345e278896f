"""Makes the stand-in: the pseudo-terminal that a wrapped command gets in place of a real one."""

import fcntl
import os
import stat
import termios
from contextlib import suppress
from typing import Any

INPUT_FLAGS, OUTPUT_FLAGS, LOCAL_FLAGS, CHARACTERS = 0, 1, 3, 6  # Positions in `Modes`.

#: What tcgetattr gives.
Modes = list[Any]


class StandIn:
    """A pseudo-terminal. It owns both ends until `close`, so give away only copies of them."""

    def __init__(self, real: int) -> None:
        self.real = real
        self.master, self.slave = os.openpty()
        os.set_blocking(self.master, False)  # A command that reads no keys must not block us.
        self.path = os.ttyname(self.slave)
        self.closed = False
        self._size = b""
        modes = termios.tcgetattr(self.slave)
        # A pager's modes, or those of a shell at its prompt, are not meant for the command.
        with suppress(termios.error):
            if in_foreground(real) and not is_a_pagers(termios.tcgetattr(real)):
                modes = termios.tcgetattr(real)
        modes[OUTPUT_FLAGS] &= ~termios.OPOST  # The real terminal adds the carriage returns.
        termios.tcsetattr(self.slave, termios.TCSANOW, modes)
        self._first_modes = termios.tcgetattr(self.slave)
        self.copy_size()

    def copy_size(self) -> None:
        with suppress(OSError):
            size = fcntl.ioctl(self.real, termios.TIOCGWINSZ, bytes(8))
            if size != self._size and not self.closed:
                self._size = size
                fcntl.ioctl(self.master, termios.TIOCSWINSZ, size)

    def is_wanted(self) -> bool:
        """Whether the command is reading from it, or has changed how keys are treated."""
        modes = termios.tcgetattr(self.slave)
        fields = (INPUT_FLAGS, LOCAL_FLAGS)
        return any(modes[at] != self._first_modes[at] for at in fields) or self.has_reader()

    def has_reader(self) -> bool:
        """Whether a read is waiting on it. Linux then fails a second, non-blocking read."""
        probe = os.open(self.path, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
        try:
            os.read(probe, 0)
        except BlockingIOError:
            return True
        finally:
            os.close(probe)
        return False

    def close(self) -> None:
        if not self.closed:
            self.closed = True
            os.close(self.master)
            os.close(self.slave)


def is_cooked(modes: Modes) -> bool:
    return bool(modes[LOCAL_FLAGS] & termios.ICANON)


def is_a_pagers(modes: Modes) -> bool:
    """Whether a program further down the caller's pipeline seems to have set these modes."""
    return not is_cooked(modes) and stat.S_ISFIFO(os.fstat(1).st_mode)


def in_foreground(terminal: int) -> bool:
    """Whether we are its foreground job, or it is not our controlling terminal at all."""
    try:
        return os.tcgetpgrp(terminal) == os.getpgrp()
    except OSError:
        return True
