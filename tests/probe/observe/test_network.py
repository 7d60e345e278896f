"""The network rules. Every address here is the test's own, in the session's namespace."""

import os
import socket

import pytest

from tests.support.namespace import REMOTE
from tests.support.plans import acting, allow, child, python, step
from tests.support.witness import Witness

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

PRELUDE = """
import ctypes, struct
from socket import *
def udp(): return socket(AF_INET, SOCK_DGRAM)
def bind(handle, port):
    try: handle.bind(("127.0.0.1", port))
    except OSError: pass
def sendmmsg(host, port):
    name = ctypes.create_string_buffer(b"\\2\\0" + struct.pack("!H", port) + inet_aton(host), 16)
    header = ctypes.create_string_buffer(struct.pack("QI", ctypes.addressof(name), 16), 64)
    sender = udp()
    ctypes.CDLL(None).sendmmsg(sender.fileno(), header, 1, 0)
"""


def shrugging(code):
    return python(f"{PRELUDE}try:\n {code}\nexcept OSError: pass")


def found(outcome):
    return [(f["code"], f["child"], f["place"]) for f in outcome.receipt["findings"]]


def test_each_way_to_a_stranger_is_denied(anyone):
    path, name = f"{anyone.outside}/s", f"\0{anyone.path.name}"
    with (
        Witness() as local,
        Witness(("::1", 0)) as local6,
        Witness(("0.0.0.0", 0)) as wide,
        Witness((REMOTE, 0)) as remote,
        Witness(kind=socket.SOCK_DGRAM) as datagram,
        Witness((REMOTE, 0), socket.SOCK_DGRAM) as far,
        Witness(path) as unix,
        Witness(name) as abstract,
    ):
        near, away = ("127.0.0.1", datagram.port), (REMOTE, far.port)
        ways = {
            "tcp": (f"create_connection(('127.0.0.1', {local.port}))", "loopback"),
            "tcp6": (f"create_connection(('::1', {local6.port}))", "loopback"),
            "mapped": (f"create_connection(('::ffff:127.0.0.1', {local.port}))", "loopback"),
            "zero": (f"create_connection(('0.0.0.0', {local.port}))", "wildcard"),
            "wide": (f"create_connection(('127.0.0.9', {wide.port}))", "loopback"),
            "remote": (f"create_connection(('{REMOTE}', {remote.port}))", "remote"),
            "fastopen": (
                f"socket().sendto(b'x', MSG_FASTOPEN, ('127.0.0.1', {local.port}))",
                "loopback",
            ),
            "udp-connect": (f"s = udp(); s.connect({near}); s.send(b'x')", "loopback"),
            "sendto": (f"udp().sendto(b'x', {away})", "remote"),
            "sendmsg": (f"udp().sendmsg([b'x'], [], 0, {near})", "loopback"),
            "sendmmsg": (f"sendmmsg{away}", "remote"),
            "dns": (f"udp().connect(('{REMOTE}', 53))", "remote"),
            "unix": (f"socket(AF_UNIX).connect({path!r})", "unix-socket"),
            "unix-link": (
                f"import os; os.symlink({path!r}, 'l'); socket(AF_UNIX).connect('l')",
                "unix-socket",
            ),
            "abstract": (f"socket(AF_UNIX).connect({name!r})", "unix-socket"),
            "listen-any": ("create_server(('', 0))", "wildcard"),
            "listen-any6": ("create_server(('::', 0), family=AF_INET6)", "wildcard"),
            "listen-unbound": ("socket().listen()", "wildcard"),
            "bind-failed": (f"s = socket(); bind(s, {local.port}); s.listen()", "wildcard"),
            "listen-remote": (f"create_server(('{REMOTE}', 0))", "remote"),
            "listen-udp": ("udp().bind(('', 45999))", "wildcard"),
        }
        plan = "".join(step(name=way, command=shrugging(code)) for way, (code, _) in ways.items())
        outcome = anyone.run_plan(plan)
        witnesses = (local, local6, wide, remote, datagram, far, unix, abstract)
        assert [witness.count for witness in witnesses] == [0] * 8
    assert found(outcome) == [("NETWORK_DENIED", way, place) for way, (_, place) in ways.items()]
    assert outcome.diagnostics["diagnosticPathsIsolated"] is True


def test_a_socket_file_outside_is_a_write(anyone):
    code = f"socket(AF_UNIX).bind('{anyone.outside}/s')"
    assert anyone.run_plan(step(command=shrugging(code))).codes == {"OUTSIDE_WRITE"}
    assert os.listdir(anyone.outside) == []


def test_the_runs_own_traffic_and_harmless_probing_pass(anyone):
    code = f"""
import errno, sys
create_connection(("localhost", int(sys.argv[1])))
for host, family in (("127.0.0.1", AF_INET), ("::1", AF_INET6)):
    with create_server((host, 0), family=family) as server:
        create_connection(server.getsockname()[:2])
a, b = udp(), udp()
a.bind(("127.0.0.1", 0)); b.sendto(b"?", a.getsockname()); a.sendto(b"!", a.recvfrom(1)[1])
assert b.recv(1) == b"!"
for name in ("s", "\\0{anyone.path.name}"):
    server = socket(AF_UNIX); server.bind(name); server.listen(); socket(AF_UNIX).connect(name)
udp().sendto(b"lost", ("127.0.0.1", 9))
again = socket(); again.bind(("127.0.0.1", 0)); again.listen(); again.listen(9)
left, right = socketpair(); left.sendmsg([b"x"])
closed = socket(); closed.bind(("", 0)); if_nameindex()
assert socket().connect_ex(("127.0.0.1", closed.getsockname()[1])) == errno.ECONNREFUSED
assert socket(AF_UNIX).connect_ex("{anyone.outside}/none") == errno.ENOENT
assert udp().connect_ex(("{REMOTE}", 443)) == errno.ENETUNREACH
"""
    plan = child("server", acting("listen", "stay"))
    outcome = anyone.run_plan(plan + step(command=python(PRELUDE + code, "{port.server}")))
    assert outcome.status == 0, outcome
    assert outcome.diagnostics["listenerClosureVerified"] is True


def test_a_harmless_socket_is_denied_without_a_finding(world):
    os.makedirs("/run/dbus", exist_ok=True)
    with Witness("/run/dbus/system_bus_socket") as bus:
        code = "socket(AF_UNIX).connect('/var/run/dbus/system_bus_socket')"
        outcome = world.run_plan(step(command=shrugging(code)))
        os.unlink("/run/dbus/system_bus_socket")
        assert (outcome.status, bus.count) == (0, 0)


@pytest.mark.parametrize("action", ["listen", "connect:127.0.0.1:PORT", "connect:127.0.0.1:1"])
def test_the_network_is_shut_before_the_gate(anyone, action):
    with Witness() as witness:
        early = action.replace("PORT", str(witness.port))
        actions = acting(early, "attest:logs=logs", "release", "ready", "stay")
        plan = child("db", actions, sinks=["logs"]) + allow(connect="localhost:*")
        outcome = anyone.run_plan(plan)
        assert witness.count == 0
    assert outcome.error == ("NETWORK_BEFORE_GATE", "attestation"), outcome
    assert outcome.diagnostics["gateOpened"] is False
    assert "released" not in outcome.report


def test_sending_is_shut_before_the_gate(world):
    with Witness(kind=socket.SOCK_DGRAM) as witness:
        code = f"udp().sendto(b'x', ('127.0.0.1', {witness.port}))"
        outcome = world.run_plan(child("db", shrugging(code), sinks=["logs"]))
        assert (outcome.error, witness.count) == (("NETWORK_BEFORE_GATE", "attestation"), 0)


def test_allowances_open_exactly_what_they_name(world):
    with (
        Witness((REMOTE, 0)) as named,
        Witness((REMOTE, 0)) as other,
        Witness(f"{world.outside}/s") as unix,
    ):
        plan = (
            child("wide", acting("listen:0.0.0.0:{port.wide}", "stay"))
            + step(
                command=acting(f"connect:{REMOTE}:{named.port}", "connect:127.0.0.1:{port.wide}")
            )
            + step(command=shrugging(f"socket(AF_UNIX).connect('{world.outside}/s')"))
            + step(name="any", command=acting("listen:0.0.0.0:0"))
            + step(name="other", command=acting(f"connect:{REMOTE}:{other.port}"))
            + allow(connect=f"{REMOTE}:{named.port}")
            + allow(connect=f"{world.outside}/s")
            + allow(listen="0.0.0.0:{port.wide}")
            + allow(listen="any")
        )
        outcome = world.run_plan(plan)
        assert (named.count, unix.count, other.count) == (1, 1, 0)
        assert found(outcome) == [("NETWORK_DENIED", "other", "remote")]
        assert all(allowance["used"] for allowance in outcome.receipt["allowances"])
        assert f'connect = "{REMOTE}:{other.port}"' in outcome.report
        tolerated = world.run_plan(plan + allow(attempt="192.0.2.0/24:*"))
        assert (tolerated.status, other.count) == (0, 0)
