"""One end of a socket pair, read and written without blocking."""

import os
import socket

import pytest

from probe.egress import streams
from probe.egress.streams import READ, Ending, Stream

#: More than a socket's buffer holds.
LARGE = bytes(range(256)) * 4096


@pytest.fixture
def ends():
    near, far = socket.socketpair()
    near.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 64 * 1024)
    with near, far:
        yield Stream(near), Stream(far)


def test_one_read_gives_all_that_has_arrived(ends):
    near, far = ends
    near.write(data := LARGE[:70_000])
    assert not near.unsent and far.read() == data and far.read() is None


def test_what_a_slow_reader_has_no_room_for_is_sent_while_waiting(ends):
    near, far = ends
    near.write(LARGE)
    assert near.unsent
    got = b""
    while data := far.read():
        got += data
        streams.wait({near: 0}, None, 0)
    assert got == LARGE and not near.unsent


def test_a_stream_of_which_nothing_is_wanted_does_not_end_a_wait_by_hanging_up(ends):
    near, far = ends
    far.close()
    assert streams.wait({near: 0}, None, 0) == {}
    assert near.descriptor in streams.wait({near: READ}, None, 0)


def test_the_end_of_the_run_ends_a_wait_on_a_silent_stream(ends):
    near, ending = ends[0], Ending()
    before = streams.wait({near: READ}, ending, 0)
    ending.set()
    after = streams.wait({near: READ}, ending, 0)
    os.close(ending.descriptor)
    assert not before and list(after) == [ending.descriptor]
