"""Datagrams and look-ups. Every address here is the test's own, in the session's namespace."""

import socket
from pathlib import Path

import pytest

from tests.support.namespace import REMOTE, loopback_only
from tests.support.plans import allow, python, step
from tests.support.witness import Witness
from tests.support.world import eventually

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

PRELUDE = """
import ctypes, errno, os, struct, sys, time
from socket import *
def udp(family=AF_INET): return socket(family, SOCK_DGRAM)
def free_port():
    with udp() as spare:
        spare.bind(("127.0.0.1", 0))
        return spare.getsockname()[1]
def send_many(*ports):
    payload = ctypes.create_string_buffer(b"hello")
    vector = ctypes.create_string_buffer(struct.pack("QQ", ctypes.addressof(payload), 5))
    names = [ctypes.create_string_buffer(b"\\2\\0" + struct.pack("!HI", port, 0x7F000001), 16)
             for port in ports]
    headers = ctypes.create_string_buffer(b"".join(
        struct.pack("QI4xQQ32x", ctypes.addressof(name), 16, ctypes.addressof(vector), 1)
        for name in names))
    with udp() as sender:
        sent = ctypes.CDLL(None).sendmmsg(sender.fileno(), headers, len(ports), 0)
    return sent, struct.unpack_from("I", headers, 56)[0]
def wait_for(name):
    while not os.path.exists(name): time.sleep(0.01)
"""


def script(code):
    return step(name="s", command=python(PRELUDE + code))


def places(outcome):
    return [(f["code"], f.get("place")) for f in outcome.receipt["findings"]]


def datagram_witness(address=("127.0.0.1", 0)):
    return Witness(address, socket.SOCK_DGRAM)


@pytest.mark.parametrize("order", ["{0}, {1}", "{1}, {0}", "{0}, {0}, free_port(), {1}"])
def test_every_destination_of_one_call_is_judged(anyone, order):
    with datagram_witness() as allowed, datagram_witness() as forbidden:
        code = f"assert send_many({order.format(allowed.port, forbidden.port)})[0] == -1"
        outcome = anyone.run_plan(script(code) + allow(connect=f"127.0.0.1:{allowed.port}"))
        assert (allowed.count, forbidden.count) == (0, 0)
    assert places(outcome) == [("NETWORK_DENIED", "loopback")], outcome


def test_a_batch_for_allowed_destinations_is_sent_and_uses_each_allowance(world):
    with datagram_witness() as first, datagram_witness() as second:
        plan = script(f"assert send_many({first.port}, {second.port}) == (2, 5)")
        plan += "".join(allow(connect=f"127.0.0.1:{w.port}") for w in (first, second))
        outcome = world.run_plan(plan)
        assert (outcome.status, first.count, second.count) == (0, 1, 1), outcome
    assert [allowance["used"] for allowance in outcome.receipt["allowances"]] == [True, True]


@pytest.mark.parametrize(
    "call",
    [
        "udp().connect(('127.0.0.11', 53))",
        "udp().sendto(b'?', ('127.0.0.11', 53))",
        "create_connection(('127.0.0.11', 53))",
    ],
)
def test_reaching_for_a_loopback_resolver_that_no_socket_holds(world, call):
    outcome = world.run_plan(script(f"{call}; 1 / 0"))
    assert places(outcome) == [("NETWORK_DENIED", "loopback"), ("STEP_FAILED", None)], outcome


def test_a_datagram_for_a_port_that_nobody_holds_seems_sent_and_is_not(world):
    """The run has a network namespace of its own, which counts every datagram."""
    code = """
port = free_port()
assert udp().sendto(b"lost", ("127.0.0.1", port)) == 4
assert udp().sendmsg([b"lo", b"st!"], [], 0, ("127.0.0.1", port)) == 5
assert send_many(port, port) == (2, 5)
rows = [line.split() for line in open("/proc/net/snmp") if line.startswith("Udp:")]
assert dict(zip(*rows))["OutDatagrams"] == "0"
"""
    outcome = world.run_plan(script(code), preexec_fn=loopback_only)
    assert outcome.status == 0, outcome


@pytest.mark.parametrize(("family", "host"), [("AF_INET", "127.0.0.1"), ("AF_INET6", "::1")])
def test_a_stranger_that_takes_the_port_later_gets_nothing(anyone, family, host):
    code = f"""
client, port = udp({family}), free_port()
client.setblocking(False)
client.connect(({host!r}, port))
assert not os.get_blocking(client.fileno()) and not os.get_inheritable(client.fileno())
open("draft", "w").write(str(port)); os.rename("draft", "port")
wait_for("go")
os.write(client.fileno(), b"private")
client.settimeout(30)
try: client.recv(1)
except ConnectionRefusedError: pass
else: exit(1)
"""
    runner = anyone.start("run", anyone.write("p.toml", f'version = 1\nname = "t"\n{script(code)}'))
    (told,) = eventually(lambda: list(anyone.tmp.glob("gp-*/work/port")))
    with datagram_witness((host, int(told.read_text()))) as stranger:
        told.with_name("go").touch()
        outcome = anyone.finish(runner)
        assert (outcome.status, stranger.count) == (0, 0), outcome


def test_a_client_that_connects_before_its_own_server_binds_still_reaches_it(anyone):
    code = """
client, server, port = udp(), udp(), free_port()
client.connect(("127.0.0.1", port))
server.bind(("127.0.0.1", port))
server.settimeout(30); client.settimeout(30)
client.send(b"?")
server.sendto(b"!", server.recvfrom(1)[1])
assert client.recv(1) == b"!"
assert getaddrinfo("localhost", 80)
"""
    outcome = anyone.run_plan(script(code))
    assert outcome.status == 0, outcome


RESOLVER = """
for _ in range(12):
    with udp() as asker:
        asker.bind(("0.0.0.0", free_port()))
        try: asker.USE
        except PermissionError: pass
"""


@pytest.mark.parametrize("use", ["connect(({0!r}, 53))", "sendto(b'?', ({0!r}, 53))"])
def test_look_ups_from_random_ports_are_one_finding(anyone, use):
    outcome = anyone.run_plan(script(RESOLVER.replace("USE", use.format(REMOTE))))
    assert places(outcome) == [("NETWORK_DENIED", "remote")], outcome
    assert outcome.receipt["findings"][0]["count"] == 12


def test_an_allowed_peer_is_reached_from_a_random_port(world):
    with datagram_witness((REMOTE, 0)) as peer:
        use = f"connect(({REMOTE!r}, {peer.port})); asker.send(b'?')"
        plan = script(RESOLVER.replace("USE", use)) + allow(connect=f"{REMOTE}:{peer.port}")
        outcome = world.run_plan(plan)
        assert (outcome.status, peer.count) == (0, 12), outcome


def test_a_wildcard_server_is_a_finding_while_it_runs_and_hears_loopback_alone(anyone):
    code = """
server = udp(); server.bind(("0.0.0.0", free_port()))
assert server.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16).startswith(b"lo")
wait_for("go")
"""
    runner = anyone.start("run", anyone.write("p.toml", f'version = 1\nname = "t"\n{script(code)}'))
    eventually(lambda: (anyone.receipt() or {}).get("findings"))
    (root,) = anyone.roots()
    (root / "work/go").touch()
    assert places(anyone.finish(runner)) == [("NETWORK_DENIED", "wildcard")]


def test_a_wildcard_bind_comes_before_the_failure_that_follows_it(world):
    with datagram_witness() as taken:
        outcome = world.run_plan(script(f"udp().bind(('', {taken.port}))"))
    assert places(outcome) == [("NETWORK_DENIED", "wildcard"), ("STEP_FAILED", None)], outcome


def test_the_resolver_of_systemd_is_quietly_absent(world):
    path = Path("/run/systemd/resolve/io.systemd.Resolve")
    path.parent.mkdir(parents=True, exist_ok=True)
    with Witness(str(path)) as resolver:
        code = f"assert socket(AF_UNIX).connect_ex({str(path)!r}) == errno.ENOENT"
        outcome = world.run_plan(script(code))
        path.unlink()
        assert (outcome.status, resolver.count) == (0, 0), outcome
    assert "1 x Connecting to nscd" in outcome.report
