"""Where a wrapped command's output shows, and which terminal its keys come from."""

import os
import subprocess
import sys
from contextlib import contextmanager, suppress
from unittest.mock import Mock

import pytest

from probe.steps.screen import Screen
from tests.probe.steps.ptys import reads, terminal

SOURCE = """
import fcntl, os, sys, termios
from probe.steps import screen
real, controls, *numbers = map(int, sys.argv[1:])
if controls:
    fcntl.ioctl(real, termios.TIOCSCTTY, 0)
def keyboard(source, *_):
    print("stdin" if os.path.sameopenfile(source, 0) else os.readlink(f"/dev/fd/{source}"), end="")
    sys.exit()
screen.Keyboard = keyboard
screen.Screen(real, numbers, None, None)
"""


@pytest.mark.parametrize(
    ("controls", "stdin", "source"),
    [
        (1, "the same", "/dev/tty"),
        (1, "no terminal", "/dev/tty"),
        (1, "another", ""),
        (0, "the same", "stdin"),
        (0, "no terminal", ""),
    ],
)
def test_keys_come_from_the_terminal_that_a_bare_command_would_read(controls, stdin, source):
    with terminal() as (_, real), terminal() as (_, other):
        numbers = [0, 1] if stdin == "the same" else [1]
        done = subprocess.run(
            [sys.executable, "-c", SOURCE, *map(str, (real, controls, *numbers))],
            stdin={"the same": real, "another": other}.get(stdin, subprocess.DEVNULL),
            pass_fds=[real],
            start_new_session=True,
            capture_output=True,
            text=True,
            check=False,
        )
    assert (done.returncode, done.stdout) == (0, source), done.stderr


@contextmanager
def screen_on(real):
    screen = Screen(real, [1], Mock(), Mock())
    try:
        yield screen
    finally:
        screen.close()


def show(screen, text):
    sink = screen.sink()
    with suppress(OSError):  # As the reader of a stream does.
        sink.masked(text)
    sink.ended()


def test_output_shows_on_a_terminal_that_was_opened_only_for_reading():
    with terminal() as (person, real):
        read_only = os.open(os.ttyname(real), os.O_RDONLY | os.O_NOCTTY)
        with screen_on(read_only) as screen:
            show(screen, b"hello")
        os.close(read_only)
        assert b"".join(reads(person)) == b"hello"


def test_output_shows_on_a_terminal_whose_name_leads_elsewhere(monkeypatch):
    with terminal() as (person, real), screen_on(real) as screen:
        monkeypatch.setattr(os, "ttyname", lambda _: os.devnull)
        show(screen, b"hello")
        assert b"".join(reads(person)) == b"hello"


def test_the_keyboard_is_taken_before_a_prompt_shows_and_no_key_shows_twice():
    earlier = []
    with terminal() as (person, real), screen_on(real) as screen:
        screen.keyboard = Mock(
            attend=lambda: earlier.append(reads(person)),
            without_second_echo=lambda text: text.removeprefix(b"typed"),
        )
        show(screen, b"typedPassword: ")
        assert (earlier, b"".join(reads(person))) == ([[]], b"Password: ")
