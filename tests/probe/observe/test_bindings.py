"""A listener is judged by its real address, however little the machine tells of it."""

import errno
import os
import socket
import time
from ipaddress import IPv4Address
from unittest.mock import Mock

import pytest

from probe.kernel import sockets
from probe.observe import bindings
from probe.observe.sockaddr import Socket
from probe.rules.addresses import Permit
from probe.rules.verdict import Verdict
from receipts.codes import Code
from tests.probe.observe.rig import error_of, failing
from tests.support.witness import Witness

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

LOOPBACK = "127.0.0.1"
IP_FREEBIND = 15
LOSSES = {
    "diagnostics": ("probe.kernel.sockets._diagnose", failing(errno.ENOENT)),
    "borrowing": ("probe.kernel.pidfd.borrow", failing(errno.EPERM)),
}


@pytest.fixture(params=[["diagnostics"], ["borrowing"], list(LOSSES)], ids="+".join)
def lesser(request, monkeypatch):
    for name in request.param:
        monkeypatch.setattr(*LOSSES[name])


@pytest.fixture
def blind(monkeypatch):
    """As in a container on Linux 6.1."""
    for loss in LOSSES.values():
        monkeypatch.setattr(*loss)


@pytest.fixture
def lingering():
    """A port that only a socket with SO_REUSEADDR can bind, as just after a server has ended."""
    with socket.socket() as holder:
        holder.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        holder.bind((LOOPBACK, 0))
        yield holder.getsockname()


def listens(*addresses):
    with socket.socket() as server:
        for address in addresses:
            error_of(server.bind, address)
        return not error_of(server.listen)


def stay(rig):
    """Keep a job's sockets open until the observer has looked."""
    while not (rig.root / "looked").exists():
        time.sleep(0.01)


@pytest.fixture
def looking(rig, monkeypatch):
    """Ends each `stay` once a look has found the job's listener, among those of other tests."""

    def look(pid=None, real=sockets.tcp_listeners):
        found = real(pid)
        if any(bound.inode in rig.observer.network.listening for bound in found):
            (rig.root / "looked").touch()
        return found

    monkeypatch.setattr(sockets, "tcp_listeners", look)
    monkeypatch.setattr("probe.observe.bindings.BRIEFLY", 600)
    monkeypatch.setattr("probe.observe.bindings.PATIENTLY", 600)


def test_a_listen_after_a_failed_bind_is_denied(rig, lesser):
    def calls():
        assert not listens((LOOPBACK, taken.port))
        assert not listens((LOOPBACK, taken.port), ("", 0))
        assert not listens(("", 0), (LOOPBACK, 0))
        assert not listens()

    with Witness() as taken:
        assert set(rig.run(calls)) == {"NETWORK_DENIED"}
    assert not rig.observer.network.listening


def test_a_listener_on_loopback_passes_however_soon_it_closes(rig, lesser):
    def calls():
        for _ in range(20):
            assert listens((LOOPBACK, 0)) and listens(fixed)
        assert listens((LOOPBACK, taken.port), (LOOPBACK, 0))
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()

    # Tests that run side by side share a network, so each takes its own address for a fixed port.
    fixed = (str(IPv4Address(LOOPBACK) + os.getpid()), 25871)
    with Witness() as taken:
        assert rig.run(calls) == []


def test_a_server_that_reuses_a_port_passes_once_it_is_seen(rig, blind, lingering, looking):
    def serve():
        with socket.create_server(lingering):
            stay(rig)

    assert rig.run(serve) == []


def test_a_failed_bind_that_could_not_be_foreseen_is_found_afterwards(
    rig, blind, lingering, looking
):
    def serve():
        with socket.socket() as server:
            assert error_of(server.bind, lingering) == errno.EADDRINUSE
            server.listen()
            stay(rig)

    assert rig.run(serve) == ["NETWORK_DENIED"]
    assert (rig.seen[0].place, rig.seen[0].operation) == ("wildcard", "listen")


@pytest.mark.parametrize(
    ("permits", "codes"), [([], ["EVIDENCE_UNAVAILABLE"]), ([Permit("listen", "job", 0)], [])]
)
def test_a_listener_that_is_never_seen_passes_only_if_any_address_would(
    rig, blind, lingering, monkeypatch, permits, codes
):
    monkeypatch.setattr(sockets, "tcp_listeners", lambda _: [])
    rig.confine(permits=permits)
    assert rig.run(lambda: listens(lingering)) == codes


def test_a_listener_that_is_still_awaited_is_settled_before_the_run_is_judged(
    rig, blind, lingering, monkeypatch
):
    def after_the_first_process():
        first = os.getpid()
        if not os.fork():
            while os.path.exists(f"/proc/{first}"):
                time.sleep(0.01)
            time.sleep(0.05)
            listens(lingering)

    monkeypatch.setattr(sockets, "tcp_listeners", lambda _: [])
    monkeypatch.setattr("probe.observe.bindings.PATIENTLY", 0.3)
    assert rig.run(after_the_first_process) == ["EVIDENCE_UNAVAILABLE"]


def test_an_awaited_listener_is_settled_as_soon_as_its_own_job_ends(monkeypatch):
    monkeypatch.setattr(sockets, "tcp_listeners", lambda _: [])
    monkeypatch.setattr(bindings, "INTERVAL", 600)
    monkeypatch.setattr(bindings, "PATIENTLY", 600)
    waiting, call = bindings.Bindings(), Mock(thread=os.getpid(), job=Mock(number=1))
    waiting.expect(call, Socket(7, "TCP"), lambda _: Verdict(code=Code.NETWORK_DENIED))
    waiting.decide(ended_job=2)
    assert not call.job.record.called
    waiting.decide(ended_job=1)
    assert [told.args[0].code for told in call.job.record.mock_calls] == ["EVIDENCE_UNAVAILABLE"]


def test_a_bind_to_every_network_counts_after_one_on_loopback_has_failed(rig, blind, lingering):
    def call():
        assert not listens(lingering, ("", 0))

    assert rig.run(call) == ["NETWORK_DENIED"]


def test_a_bind_that_was_foreseen_to_fail_does_so_even_if_its_port_is_freed(
    rig, blind, monkeypatch
):
    def foresee(*arguments, real=bindings.Bindings.foresee):
        with taken:
            return real(*arguments)

    def call():
        assert error_of(socket.socket().bind, (LOOPBACK, taken.port)) == errno.EADDRINUSE

    monkeypatch.setattr(bindings.Bindings, "foresee", foresee)
    with Witness() as taken:
        assert rig.run(call) == []


def test_a_bind_on_another_network_than_loopback_is_left_to_the_kernel(rig, blind):
    """A trial would lack the option with which a socket binds an address that no device has."""

    def call():
        with socket.socket() as early:
            early.setsockopt(socket.IPPROTO_IP, IP_FREEBIND, 1)
            assert error_of(early.bind, ("192.0.2.2", 0)) == 0

    assert rig.run(call) == []


def test_no_network_listener_is_awaited_of_a_datagram_socket(rig, blind):
    def call():
        with socket.socket(type=socket.SOCK_DGRAM) as server:
            server.bind((LOOPBACK, 0))
            assert error_of(server.listen) == errno.EOPNOTSUPP

    assert rig.run(call) == []


def test_a_network_listener_that_was_seen_is_not_awaited_when_it_listens_again(
    rig, blind, lingering, monkeypatch
):
    def look_once(pid, real=sockets.tcp_listeners):
        if (rig.root / "looked").exists():
            return []
        if found := [bound for bound in real(pid) if bound[:2] == lingering]:
            (rig.root / "looked").touch()
        return found

    def serve():
        with socket.create_server(lingering) as server:
            stay(rig)
            server.listen(9)

    monkeypatch.setattr(sockets, "tcp_listeners", look_once)
    monkeypatch.setattr(bindings, "PATIENTLY", 600)
    assert rig.run(serve) == []
