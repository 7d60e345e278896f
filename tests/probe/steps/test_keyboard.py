"""Who gets which keys. The test takes the turns of the keyboard's thread, and sets its clock."""

import os
import signal
import threading
from contextlib import closing
from termios import ECHO, ICANON, IEXTEN, ISIG, tcgetattr
from unittest.mock import Mock

import pytest

from probe.steps import keyboard
from probe.steps.keyboard import TICK, UNCLAIMED, Keyboard
from probe.steps.terminal import LOCAL_FLAGS, StandIn
from tests.probe.steps.ptys import has_input, reads, stdout_to, switch, terminal
from tests.support.world import eventually

CTRL_C, CTRL_D = b"\x03", b"\x04"


class Desk:
    def __init__(self, person, real, stand_in):
        self.person, self.real, self.command = person, real, stand_in.slave
        self.stand_in, self.now, self.signals = stand_in, 100.0, []
        self.control = Mock(**{"has_own_jobs.return_value": False, "processes.return_value": []})
        self.keyboard = Keyboard(real, stand_in, self.control, Mock(now=lambda: self.now))

    @property
    def is_raw(self):
        return not tcgetattr(self.real)[LOCAL_FLAGS] & ICANON

    def press(self, keys):
        os.write(self.person, keys)
        eventually(lambda: has_input(self.real))

    def want_keys(self):
        """As any change to the command's modes does. This one changes nothing else here."""
        switch(self.command, off=IEXTEN)

    def turn(self):
        """What the command can read after one turn."""
        if self.keyboard.attend():
            self.keyboard._receive()
        self.keyboard._send()
        return reads(self.command)

    def is_passed_on_after(self, seconds):
        assert not self.keyboard.attend()
        self.now += seconds
        return self.keyboard.attend()


@pytest.fixture
def desk(monkeypatch):
    monkeypatch.setattr(keyboard, "threading", Mock(RLock=threading.RLock))
    with terminal() as (person, real), closing(StandIn(real)) as stand_in:
        os.set_blocking(real, False)
        made = Desk(person, real, stand_in)
        monkeypatch.setattr(os, "killpg", lambda _, number: made.signals.append(number))
        yield made
        made.keyboard.close()
        os.close(made.keyboard._alarm)


def test_the_keyboard_is_held_only_while_the_command_wants_keys(desk):
    before = tcgetattr(desk.real)
    assert not desk.keyboard.attend() and not desk.is_raw
    switch(desk.command, off=ECHO)
    assert desk.keyboard.attend() and desk.is_raw
    switch(desk.command, on=ECHO)
    assert not desk.keyboard.attend()
    assert tcgetattr(desk.real) == before


def test_a_shell_with_a_job_in_its_foreground_gets_the_keyboard(desk):
    desk.control.has_own_jobs.return_value = True
    assert desk.keyboard.attend() and desk.is_raw


def test_a_command_that_is_reading_gets_the_keyboard(desk):
    def is_reading():
        try:
            os.read(other, 0)
        except BlockingIOError:
            return True
        return False

    other = os.open(desk.stand_in.path, os.O_RDONLY | os.O_NOCTTY | os.O_NONBLOCK)
    reader = threading.Thread(target=os.read, args=(desk.command, 100), daemon=True)
    reader.start()
    try:
        eventually(is_reading)
        assert desk.keyboard.attend() and desk.is_raw
    finally:
        os.write(desk.stand_in.master, b"\n")
        reader.join()
        os.close(other)


@pytest.mark.parametrize("state", ["closed", "ended", "background"])
def test_a_terminal_that_is_not_ours_is_left_alone(desk, monkeypatch, state):
    desk.want_keys()
    if state == "closed":
        desk.keyboard.close()
    desk.keyboard._ended = state == "ended"
    monkeypatch.setattr(keyboard, "in_foreground", lambda _: state != "background")
    assert not desk.keyboard.attend() and not desk.is_raw


def test_no_keys_are_awaited_from_what_is_no_terminal_any_more(desk):
    desk.want_keys()
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), desk.real, inheritable=False)
    assert not desk.keyboard.attend()


def test_the_rest_of_a_paste_follows_when_the_command_stops_asking(desk):
    desk.want_keys()
    assert desk.turn() == []
    desk.press(b"rest\n")
    switch(desk.command, on=IEXTEN)
    assert desk.turn() == [b"rest\n"]


@pytest.mark.parametrize(
    ("typed", "read"),
    [(b"one\n", [b"one\n"]), (b"one\ntwo\n" + CTRL_D, [b"one\n", b"two\n", b""])],
)
def test_lines_typed_ahead_arrive_with_an_end_of_file_only_if_one_was_typed(desk, typed, read):
    desk.press(typed)
    desk.want_keys()
    assert desk.turn() == read


def test_a_terminal_that_gives_ends_of_file_for_ever_is_not_read_for_ever(desk, monkeypatch):
    read, tries = os.read, []

    def endless(descriptor, size):
        if descriptor != desk.real:
            return read(descriptor, size)
        tries.append(size)
        assert len(tries) < 100
        return b""

    desk.press(CTRL_D)
    desk.want_keys()
    monkeypatch.setattr(os, "read", endless)
    assert desk.keyboard.attend() and desk.is_raw


@pytest.mark.parametrize(
    ("off", "signals", "read"),
    [(ICANON, [signal.SIGINT], []), (ICANON | ISIG, [], [CTRL_C])],
    ids=["a signal", "a key"],
)
def test_ctrl_c_interrupts_the_run_unless_the_command_takes_it_as_a_key(desk, off, signals, read):
    switch(desk.command, off=off)
    assert desk.turn() == []
    desk.press(CTRL_C)
    assert (desk.turn(), desk.signals) == (read, signals)


@pytest.mark.parametrize(
    ("silent", "shown"), [(None, b"> "), ("real", b"> yes\n"), ("command", b"> yes\n")]
)
def test_a_line_is_cut_from_the_output_only_if_both_terminals_echo_it(desk, silent, shown):
    if silent:
        switch(getattr(desk, silent), off=ECHO)
    desk.press(b"yes\n")
    desk.want_keys()
    assert desk.turn() == [b"yes\n"]
    assert desk.keyboard.without_second_echo(b"> yes\n") == shown


def test_a_line_goes_to_the_command_once_nobody_else_has_claimed_it(desk):
    assert not desk.is_passed_on_after(2 * UNCLAIMED)
    desk.press(b"line\n")
    assert not desk.is_passed_on_after(UNCLAIMED / 2)
    assert desk.is_passed_on_after(UNCLAIMED)


@pytest.mark.parametrize(
    ("stdout", "off", "passed_on"),
    [("pipe", ICANON, False), ("pipe", 0, True), ("device", ICANON, True)],
)
def test_keys_are_never_taken_from_a_pager(desk, stdout, off, passed_on):
    switch(desk.real, off=off)
    desk.press(b"q\n")
    with stdout_to(stdout):
        assert desk.is_passed_on_after(2 * UNCLAIMED) == passed_on


@pytest.mark.parametrize(
    ("asleep_in", "passed_on"),
    [("ep_poll", True), ("do_select", True), ("do_wait", False), (None, False)],
)
def test_a_command_that_polls_gets_a_line_after_a_tick(
    desk, tmp_path, monkeypatch, asleep_in, passed_on
):
    wchan = tmp_path / "proc/7/task/8/wchan"
    wchan.parent.mkdir(parents=True)
    if asleep_in:
        wchan.write_text(asleep_in)
    else:
        wchan.mkdir()  # Nobody can read it, not even root.
    monkeypatch.setattr(keyboard, "Path", lambda path: tmp_path / path.lstrip("/"))
    desk.control.processes.return_value = [7]
    desk.press(b"line\n")
    assert desk.is_passed_on_after(2 * TICK) == passed_on
