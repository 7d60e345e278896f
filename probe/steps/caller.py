"""Giving a wrapped command the caller's streams: pipes for pipes, a terminal for a terminal."""

import fcntl
import os
import select
import signal
import stat
import termios
import threading
import tty
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial

from probe.engine.console import write_all
from probe.engine.launch import Stdio
from probe.engine.output import Sink

OUTPUT_FLAGS, LOCAL_FLAGS, CHARACTERS = 1, 3, 6  # Positions in the list from tcgetattr.


@contextmanager
def callers_stdio(events: bool) -> Iterator[Stdio]:
    """Under `events`, stdout is ours, and the command's goes to stderr."""
    out = 2 if events else 1
    # One stream for both keeps their order, as when the caller has them in one place.
    targets = [out] if os.path.samestat(os.fstat(out), os.fstat(2)) else [out, 2]
    pairs = [_terminal_like(target) if os.isatty(target) else os.pipe() for target in targets]
    (ours, theirs), stdin, typing = pairs[0], None, False
    with ExitStack() as undo:
        if os.isatty(out):
            keyboard = os.dup(ours)
            undo.callback(os.close, keyboard)
            resize = signal.signal(signal.SIGWINCH, lambda *_: _copy_size(out, keyboard))
            undo.callback(signal.signal, signal.SIGWINCH, resize)
            if typing := _may_take_keys(out):
                undo.enter_context(_typing_into(keyboard))
                stdin = theirs if os.path.samestat(os.fstat(0), os.fstat(out)) else None
        sinks = [Sink(masked=partial(write_all, target)) for target in targets]
        yield Stdio(
            {0: os.dup(0) if stdin is None else stdin, 1: theirs, 2: pairs[-1][1]},
            [(pair[0], sink) for pair, sink in zip(pairs, sinks, strict=True)],
            # With no keys coming, opening /dev/tty must fail, or a prompt would wait for ever.
            terminal=1 if typing else None,
        )


def _terminal_like(real: int) -> tuple[int, int]:
    master, slave = os.openpty()
    modes = termios.tcgetattr(real)
    modes[OUTPUT_FLAGS] &= ~termios.OPOST  # The real terminal adds the carriage returns.
    termios.tcsetattr(slave, termios.TCSANOW, modes)
    _copy_size(real, master)
    return master, slave


def _copy_size(source: int, target: int) -> None:
    with suppress(OSError):
        fcntl.ioctl(target, termios.TIOCSWINSZ, fcntl.ioctl(source, termios.TIOCGWINSZ, bytes(8)))


def _may_take_keys(terminal: int) -> bool:
    """Not in the background, and not beside another run that has made the terminal raw."""
    try:
        if os.tcgetpgrp(terminal) != os.getpgrp():
            return False
    except OSError:
        return False
    piped_in = stat.S_ISFIFO(os.fstat(0).st_mode)
    cooked = termios.tcgetattr(terminal)[LOCAL_FLAGS] & termios.ICANON
    return bool(cooked) and (piped_in or os.path.samestat(os.fstat(0), os.fstat(terminal)))


@contextmanager
def _typing_into(master: int) -> Iterator[None]:
    """Pass keys on unchanged. Only Ctrl-C, where it would raise a signal, is the run's."""
    real = os.open("/dev/tty", os.O_RDONLY)
    saved = termios.tcgetattr(real)
    stop, stopper = os.pipe()

    def relay() -> None:
        with suppress(OSError, termios.error), open(stop, "rb"):
            while stop not in select.select((real, stop), (), ())[0] and (
                keys := os.read(real, 1024)
            ):
                modes = termios.tcgetattr(own)
                if modes[LOCAL_FLAGS] & termios.ISIG and modes[CHARACTERS][termios.VINTR] in keys:
                    os.killpg(os.getpgrp(), signal.SIGINT)
                else:
                    write_all(own, keys)
        os.close(own)

    own = os.dup(master)
    tty.setraw(real, termios.TCSANOW)
    modes = termios.tcgetattr(real)
    modes[OUTPUT_FLAGS] = saved[OUTPUT_FLAGS]
    termios.tcsetattr(real, termios.TCSANOW, modes)
    typist = threading.Thread(target=relay, daemon=True)
    typist.start()
    try:
        yield
    finally:
        os.close(stopper)
        with suppress(termios.error):
            termios.tcsetattr(real, termios.TCSANOW, saved)
        typist.join(1)
        os.close(real)
