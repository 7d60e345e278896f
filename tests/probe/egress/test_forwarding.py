"""When the parts of a request leave, and when its answer is read."""

import os
import socket

import pytest

from probe.egress import inspection
from probe.egress.answers import Relay
from probe.egress.forwarding import Client, forward
from probe.egress.policy import Policy
from probe.egress.streams import Ending, Stream

CHUNKED = b"POST / HTTP/1.1\r\nTransfer-Encoding: chunked\r\n\r\n"
BODY = b"2\r\nhi\r\n0\r\n\r\n"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 0\r\n\r\n"


class Exchange:
    """The head of a chunked request has been read."""

    def __init__(self, child, near, upstream, far):
        self.child, self.upstream, self.far = child, upstream, far
        self.client, self.ending, self.relay = Client(near), Ending(), Relay(b"POST")
        self.send(CHUNKED)
        self.head = self.client.requests.events.popleft()
        policy = Policy({"key": "made-up-secret-0123456789"}, {}, [])
        self.inspection = inspection.Inspection(self.head, policy, lambda _: None)

    def send(self, data):
        self.child.write(data)
        self.client.receive()

    def forward(self, on_start=lambda: None):
        def start():
            on_start()
            return self.far

        forward(self.client, self.head, self.inspection, self.relay, start, self.ending)


@pytest.fixture
def exchange():
    ends = [Stream(end) for _ in "ab" for end in socket.socketpair()]
    yield (made := Exchange(*ends))
    os.close(made.ending.descriptor)
    for end in ends:
        end.close()


def test_the_pause_before_a_stream_leaves_begins_with_its_body(exchange, monkeypatch):
    monkeypatch.setattr(inspection, "FIRST_PAUSE", 0)
    exchange.client.pass_body_to(exchange.inspection)
    assert exchange.inspection.release() is None
    exchange.send(b"2\r\nhi\r\n")
    exchange.client.pass_body_to(exchange.inspection)
    assert exchange.inspection.release() == b"hi"


def test_a_chunked_body_ends_once_however_long_its_answer_takes(exchange):
    exchange.send(BODY)
    exchange.upstream.write(b"HTTP/1.1 200 OK\r\n\r\nuntil it closes")
    exchange.upstream.finish_writing()
    exchange.forward()
    assert exchange.upstream.read() == BODY and exchange.child.read().endswith(b"until it closes")


def test_an_answer_stays_with_the_upstream_while_the_child_takes_nothing(exchange):
    exchange.send(BODY)
    while not exchange.client.stream.unsent:
        exchange.client.stream.write(b"x" * 65536)
    exchange.upstream.write(OK)
    exchange.forward(on_start=exchange.ending.set)  # So it waits only once.
    assert exchange.upstream.read() == BODY and exchange.far.read() == OK
