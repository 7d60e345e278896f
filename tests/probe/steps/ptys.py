"""Pseudo-terminals in the test's own process. None of them is its controlling terminal."""

import os
import select
import termios
from contextlib import contextmanager

from probe.steps.terminal import LOCAL_FLAGS


@contextmanager
def terminal():
    """The end where a person types and reads, and the end that a program has."""
    person, program = os.openpty()
    try:
        yield person, program
    finally:
        os.close(program)
        os.close(person)


def switch(descriptor, on=0, off=0):
    modes = termios.tcgetattr(descriptor)
    modes[LOCAL_FLAGS] = modes[LOCAL_FLAGS] & ~off | on
    termios.tcsetattr(descriptor, termios.TCSANOW, modes)


def has_input(descriptor):
    """Linux finishes delivering what was written to the other end before it says no."""
    return bool(select.select([descriptor], [], [], 0)[0])


def reads(descriptor):
    """What each read gives, for as long as none would wait. An end of file is b""."""
    found = []
    while has_input(descriptor):
        found.append(os.read(descriptor, 4096))
    return found


@contextmanager
def stdout_to(kind):
    """Descriptor 1 leads to a "pipe" or to a "device"."""
    saved, null, (read_end, write_end) = os.dup(1), os.open(os.devnull, os.O_WRONLY), os.pipe()
    os.dup2(write_end if kind == "pipe" else null, 1)
    try:
        yield
    finally:
        os.dup2(saved, 1)
        for descriptor in (saved, null, read_end, write_end):
            os.close(descriptor)
