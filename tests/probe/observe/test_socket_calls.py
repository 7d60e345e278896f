"""Which sockets count as the run's own. Every address is the test's, in the session's namespace."""

import ctypes
import errno
import os
import socket
import struct
from pathlib import Path
from socket import AF_INET, AF_UNIX, MSG_FASTOPEN, SOCK_DGRAM

import pytest

from probe.observe.addresses import Permit
from probe.observe.paths import Target
from tests.probe.observe.rig import error_of, failing, syscall
from tests.support.namespace import REMOTE
from tests.support.witness import Witness

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

DENIED = ["NETWORK_DENIED"]
LOOPBACK = "127.0.0.1"


def udp():
    return socket.socket(AF_INET, SOCK_DGRAM)


def unix(kind=socket.SOCK_STREAM):
    return socket.socket(AF_UNIX, kind)


def sockaddr(host, port):
    return struct.pack("H", AF_INET) + struct.pack("!H4s8x", port, socket.inet_aton(host))


def send_batch(sender, *ports):
    """The errno of one call with an empty datagram for each loopback port. 0 is the peer's."""
    names = [ctypes.create_string_buffer(sockaddr(LOOPBACK, port)) for port in ports]
    headers = b"".join(
        struct.pack("QI52x", ctypes.addressof(name), 16 if port else 0)
        for name, port in zip(names, ports, strict=True)
    )
    return syscall("sendmmsg", sender.fileno(), ctypes.create_string_buffer(headers), len(ports), 0)


@pytest.fixture
def port():
    """One that nobody holds."""
    with Witness(kind=SOCK_DGRAM) as spare:
        return spare.port


def test_a_malformed_call_keeps_its_error_and_is_no_finding(rig, port):
    def calls():
        name, ours = sockaddr(REMOTE, port), socket.socket()
        assert syscall("connect", 999, name, 16) == errno.EBADF
        assert syscall("connect", os.pipe()[0], name, 16) == errno.ENOTSOCK
        assert syscall("connect", ours.fileno(), name, 8) == errno.EINVAL

    assert rig.run(calls) == []


def test_reaching_nobody_gives_the_usual_error(rig, world, port):
    def calls():
        assert unix().connect_ex(f"\0{world.path}") == errno.ECONNREFUSED
        assert unix().connect_ex(f"{rig.outside}/none") == errno.ENOENT
        assert error_of(unix(SOCK_DGRAM).sendto, b"x", f"{rig.outside}/none") == errno.ENOENT
        early = (b"x", MSG_FASTOPEN, (LOOPBACK, port))
        assert error_of(socket.socket().sendto, *early) == errno.ECONNREFUSED

    assert rig.run(calls) == []


def test_a_socket_file_under_an_allowance_or_in_the_root_is_the_runs(rig):
    def calls():
        server = unix()
        server.bind(f"{rig.outside}/s")
        server.listen()
        unix().connect(f"{rig.outside}/s")
        unix().connect(f"{rig.root}/s")

    rig.confine(writable=((str(rig.outside), 0),))
    with Witness(f"{rig.root}/s") as inside:
        assert (rig.run(calls), inside.count) == ([], 1)


@pytest.mark.parametrize("prefix", ["", "\0"], ids=["file", "abstract"])
def test_a_failed_bind_does_not_make_a_strangers_name_the_runs(rig, prefix):
    def calls():
        assert error_of(unix().bind, name) == errno.EADDRINUSE
        assert unix().connect_ex(name) == errno.EACCES

    name = f"{prefix}{rig.outside}/s"
    with Witness(name) as stranger:
        assert (rig.run(calls), stranger.count) == (DENIED, 0)


def test_a_denied_bind_does_not_make_a_later_strangers_name_the_runs(rig):
    name = f"{rig.outside}/s"
    assert rig.run(lambda: error_of(unix().bind, name)) == ["OUTSIDE_WRITE"]
    with Witness(name) as stranger:
        assert rig.run(lambda: unix().connect_ex(name)) == ["OUTSIDE_WRITE", *DENIED]
        assert stranger.count == 0


def test_a_bind_in_an_unknown_family_is_denied(rig):
    def call():
        ours = socket.socket()
        assert syscall("bind", ours.fileno(), struct.pack("H14x", 250), 16) == errno.EACCES

    assert rig.run(call) == DENIED


def test_a_wildcard_bind_that_cannot_be_a_server_is_free(rig, port):
    def calls():
        udp().bind(("", 0))
        socket.socket().bind(("", port))

    assert rig.run(calls) == []


@pytest.mark.parametrize("address", [("", 1023), (REMOTE, 45998)], ids=["low port", "interface"])
def test_a_datagram_bind_that_cannot_be_a_clients_is_denied_at_once(rig, address):
    def call():
        assert error_of(udp().bind, address) == errno.EACCES

    assert rig.run(call) == DENIED


def test_a_wildcard_server_does_not_become_a_client_by_answering(rig, port):
    def serve():
        server = udp()
        server.bind(("", port))
        server.sendto(b"!", (LOOPBACK, port))

    assert rig.run(serve) == DENIED


def test_a_client_keeps_the_port_that_it_chose(rig, port):
    def calls():
        client = udp()
        client.bind((LOOPBACK, port))
        assert client.connect_ex((LOOPBACK, 9)) == errno.ECONNREFUSED
        assert client.getsockname()[1] == port
        client.connect((LOOPBACK, port))
        assert client.getsockname()[1] == port

    assert rig.run(calls) == []


def test_a_client_that_looks_up_on_loopback_or_in_vain_keeps_its_port(rig, port):
    def calls():
        client = udp()
        client.bind(("", port))
        assert client.connect_ex((REMOTE, 9)) == errno.ENETUNREACH
        client.connect((LOOPBACK, port))
        assert client.getsockname()[1] == port

    assert rig.run(calls) == []


def test_a_client_that_never_bound_can_be_answered(rig, port):
    def calls():
        server, client = udp(), udp()
        server.bind((LOOPBACK, port))
        client.sendto(b"?", (LOOPBACK, port))
        server.sendto(b"!", server.recvfrom(1)[1])

    assert rig.run(calls) == []


def test_an_early_client_is_not_let_through_by_a_bind_that_is_denied(rig, port):
    def calls():
        client = udp()
        client.connect((LOOPBACK, port))
        assert error_of(udp().bind, (REMOTE, port)) == errno.EACCES
        assert client.getpeername() != (LOOPBACK, port)

    assert rig.run(calls) == DENIED


def test_an_early_client_goes_nowhere_if_it_cannot_be_diverted(rig, port, monkeypatch):
    def call():
        assert udp().connect_ex((LOOPBACK, port)) == errno.EMFILE

    monkeypatch.setattr("probe.observe.datagrams.Datagrams._dead_end", failing(errno.EMFILE))
    assert rig.run(call) == []


def test_an_early_client_of_the_wrong_family_gets_the_kernels_error(rig, port):
    def call():
        loopback = socket.inet_pton(socket.AF_INET6, "::1")
        name = struct.pack("H", socket.AF_INET6) + struct.pack("!H4x16s4x", port, loopback)
        client = udp()
        assert syscall("connect", client.fileno(), name, len(name)) == errno.EAFNOSUPPORT

    assert rig.run(call) == []


def test_a_listener_is_not_judged_by_another_sockets_address(rig):
    def call():
        assert error_of(socket.socket().listen) == errno.EACCES

    with Witness():
        assert rig.run(call) == DENIED


def test_a_send_to_a_tolerated_address_stays_denied(rig):
    def call():
        assert error_of(udp().sendto, b"x", (LOOPBACK, stranger.port)) == errno.EACCES

    rig.confine(permits=[Permit("attempt", "localhost", 0)])
    with Witness(kind=SOCK_DGRAM) as stranger:
        assert (rig.run(call), rig.used, stranger.count) == ([], [0], 0)


def test_a_send_off_loopback_is_no_route_check(rig):
    with Witness((REMOTE, 0), SOCK_DGRAM) as stranger:
        assert rig.run(lambda: error_of(udp().sendto, b"x", (REMOTE, stranger.port))) == DENIED


def test_a_batch_is_sent_only_if_the_run_holds_every_port(rig, port):
    def calls():
        server, client = udp(), udp()
        server.bind((LOOPBACK, port))
        client.connect((LOOPBACK, port))
        assert send_batch(client, 0, port) == 0
        assert send_batch(client, port, 9) == errno.ECONNREFUSED

    assert rig.run(calls) == []


def test_a_socket_file_that_appears_after_the_look_is_not_reached(rig, monkeypatch):
    name = f"{rig.outside}/s"
    monkeypatch.setattr("probe.observe.call.resolve", lambda *_: Target(name, "missing"))
    with Witness(name) as stranger:
        assert (rig.run(lambda: unix().connect_ex(name)), stranger.count) == ([], 0)


def test_a_client_whose_random_port_is_taken_may_go_on(rig, port):
    def calls():
        server, client = udp(), udp()
        server.bind((LOOPBACK, port))
        assert error_of(client.bind, ("", port)) == errno.EADDRINUSE
        client.connect((LOOPBACK, port))

    assert rig.run(calls) == []


def test_a_loopback_socket_of_another_protocol_may_try_to_listen(rig, port):
    def calls():
        server = udp()
        server.bind((LOOPBACK, port))
        assert error_of(server.listen) == errno.EOPNOTSUPP

    assert rig.run(calls) == []


@pytest.fixture
def ping():
    """Makes echo sockets, which the session's own network namespace is told to permit."""
    Path("/proc/sys/net/ipv4/ping_group_range").write_text(f"{os.getgid()} {os.getgid()}")
    return lambda: socket.socket(AF_INET, SOCK_DGRAM, socket.IPPROTO_ICMP)


def test_an_echo_is_answered_on_loopback_alone(rig, ping):
    def calls():
        asker, request = ping(), bytes([8, *[0] * 7])
        asker.sendto(request, (LOOPBACK, 0))
        assert asker.recv(8)[0] == 0
        assert asker.connect_ex((REMOTE, 0)) == errno.ENETUNREACH
        assert error_of(asker.sendto, request, (REMOTE, 0)) == errno.EACCES

    assert rig.run(calls) == DENIED


def test_an_echo_socket_is_neither_a_udp_server_nor_a_udp_client(rig, ping, port):
    def calls():
        client = udp()
        client.connect((LOOPBACK, port))
        ping().bind((LOOPBACK, port))
        assert client.getpeername() != (LOOPBACK, port)
        assert error_of(ping().bind, ("", port)) == errno.EACCES

    assert rig.run(calls) == DENIED
