"""Which calls lead to the gateway. The resolver is the test's own, in the session's namespace."""

import ctypes
import errno
import os
import select
import socket
import struct
import time
from socket import AF_INET, SOCK_DGRAM, SOCK_STREAM

import pytest

from probe.rules.addresses import Permit
from probe.rules.traffic import Link, Query
from probe.warden.messages import Exited, Seen
from tests.probe.observe.rig import syscall
from tests.support.namespace import REMOTE
from tests.support.witness import Witness
from tests.support.world import PATIENCE, eventually

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

DENIED = ["NETWORK_DENIED"]


class Gateway:
    """Stands in for the runner. It has no event loop, so a query waits until the next flush."""

    def __init__(self, rig):
        self.told, self.received, self.watched, self.answer = [], [], {}, None
        self._rig = rig

    def open(self, permits=(), has_names=False):
        self._rig.confine(permits=permits)
        sandbox = self._rig.jobs.sandbox
        sandbox.open_gateway(Link(self.watched.__setitem__, self.watched.pop, self._tell))
        if has_names:
            sandbox.route_names({})

    @property
    def queries(self):
        return [event.data for event in self.told if isinstance(event, Query)]

    def _tell(self, event, descriptors):
        self.told.append(event)
        self.received += map(os.dup, descriptors)
        if self.answer and isinstance(event, Query):
            with udp() as sender:
                sender.sendto(self.answer, event.ticket)


@pytest.fixture
def gateway(rig, monkeypatch):
    monkeypatch.setattr("probe.observe.lookups.QUERY_PATIENCE", 600)
    made = Gateway(rig)
    yield made
    for descriptor in made.received:
        os.close(descriptor)


@pytest.fixture
def resolver(request, monkeypatch):
    """Its port counts as that of DNS, which only root could bind."""
    with Witness((REMOTE, 0), getattr(request, "param", SOCK_DGRAM)) as made:
        for module in ("addresses", "detours", "network"):
            monkeypatch.setattr(f"probe.observe.{module}.DNS_PORT", made.port)
        yield made


def udp():
    made = socket.socket(AF_INET, SOCK_DGRAM)
    made.settimeout(30 * PATIENCE)
    return made


def in_a_daemon(rig, function):
    """A job that leaves `function` to run once the end of its first process has been told."""
    ended = rig.root / "ended"

    def tell(event):
        rig.events.append(event)
        if isinstance(event, Exited):
            ended.touch()

    def job():
        if not os.fork():
            while not ended.exists():
                time.sleep(0.01)
            function()

    rig.jobs.tell = tell
    return job


def test_a_query_for_a_denied_resolver_is_answered_as_if_from_there(rig, gateway, resolver):
    def ask():
        asker = udp()
        assert asker.sendto(b"?", (REMOTE, resolver.port)) == 1
        assert asker.recvfrom(8) == (b"!", (REMOTE, resolver.port))

    gateway.open()
    gateway.answer = b"!"
    assert (rig.run(ask), gateway.queries, resolver.count) == ([], [b"?"], 0)


@pytest.mark.parametrize("resolver", [SOCK_STREAM], ids=["tcp"], indirect=True)
def test_a_stream_for_a_denied_resolver_leads_to_the_gateway(rig, gateway, resolver):
    def ask():
        with socket.socket() as asker:
            assert asker.connect_ex((REMOTE, resolver.port)) == 0
            asker.sendall(b"\0\1?")

    gateway.open()
    rig.run(ask)
    assert eventually(lambda: rig.jobs.flush() or gateway.queries) == [b"?"]
    assert resolver.count == 0


@pytest.mark.parametrize("has_names", [False, True])
def test_an_allowed_resolver_is_asked_directly_unless_the_plan_has_names(
    rig, gateway, resolver, has_names
):
    gateway.open([Permit("connect", REMOTE, 0)], has_names)
    assert rig.run(lambda: udp().sendto(b"?", (REMOTE, resolver.port))) == []
    if has_names:
        assert (gateway.queries, resolver.count) == ([b"?"], 0)
    else:
        assert gateway.queries == [] and eventually(lambda: resolver.count) == 1


@pytest.mark.parametrize(("has_names", "codes"), [(False, DENIED), (True, [])])
def test_a_connect_that_asks_nothing_is_a_finding_unless_the_plan_has_names(
    rig, gateway, resolver, has_names, codes
):
    gateway.open(has_names=has_names)
    assert rig.run(lambda: udp().connect((REMOTE, resolver.port))) == codes


def test_a_query_does_not_hide_the_other_network_addresses_of_its_batch(rig, gateway, resolver):
    def send():
        packed = (
            struct.pack("H", AF_INET) + struct.pack("!H4s8x", port, socket.inet_aton(REMOTE))
            for port in (resolver.port, stranger.port)
        )
        names = list(map(ctypes.create_string_buffer, packed))
        headers = b"".join(struct.pack("QI52x", ctypes.addressof(name), 16) for name in names)
        sender, batch = udp(), ctypes.create_string_buffer(headers)
        assert syscall("sendmmsg", sender.fileno(), batch, 2, 0) == errno.EACCES

    gateway.open()
    with Witness((REMOTE, 0), SOCK_DGRAM) as stranger:
        assert (set(rig.run(send)), stranger.count) == (set(DENIED), 0)
    assert f"{REMOTE}:{stranger.port}" in [seen.target for seen in rig.seen]


def test_receiving_without_a_look_up_opens_nothing_for_the_gateway(rig, gateway):
    def talk():
        server, client = udp(), udp()
        server.bind(("127.0.0.1", 0))
        client.sendto(b"x", server.getsockname())
        assert server.recvfrom(1) == (b"x", ("127.0.0.1", client.getsockname()[1]))

    gateway.open()
    assert (rig.run(talk), gateway.told, gateway.watched) == ([], [], {})


def test_the_sandbox_reports_a_silent_connect_before_the_end_of_its_job(rig, gateway, resolver):
    gateway.open()
    assert rig.run(lambda: udp().connect((REMOTE, resolver.port))) == DENIED
    assert [type(e) for e in rig.events if isinstance(e, Seen | Exited)] == [Seen, Exited]


def test_the_sandbox_reports_a_daemons_silent_connect_when_it_concludes(rig, gateway, resolver):
    gateway.open()
    assert rig.run(in_a_daemon(rig, lambda: udp().connect((REMOTE, resolver.port)))) == DENIED


def test_a_flush_of_the_sandbox_passes_on_a_waiting_query(rig, gateway, resolver):
    def ask():
        asker = udp()
        asker.connect((REMOTE, resolver.port))
        asker.send(b"?")

    def await_the_query():
        poll = select.poll()
        for descriptor in gateway.watched:
            poll.register(descriptor, select.POLLIN)
        assert poll.poll(30_000 * PATIENCE)

    gateway.open()
    rig.jobs.conclude = await_the_query  # The run is not over, so only the flush follows.
    assert (rig.run(in_a_daemon(rig, ask)), gateway.queries) == ([], [b"?"])
