"""A workspace keeps a wildcard listener on loopback. The peer is in a namespace of the test's."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import namespace
from tests.support.container import PIDFD_GETFD, refusing
from tests.support.plans import child, step
from tests.support.world import eventually, is_root

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

HERE, THERE = "198.51.100.1", "198.51.100.2"
SERVER = """
import os, socket, time
tcp, udp = socket.create_server(("0.0.0.0", 8401)), socket.socket(type=socket.SOCK_DGRAM)
udp.bind(("0.0.0.0", 8402)); udp.settimeout(30)
both = socket.create_server(("::", 8403), family=socket.AF_INET6, dualstack_ipv6=True)
unbound = socket.socket(); unbound.listen()
assert tcp.getsockname()[0] == "0.0.0.0"
for address in [("127.0.0.1", 8401), ("127.0.0.1", 8403), ("::1", 8403)]:
    socket.create_connection(address)
os.chdir(os.environ["PROBE_ROOT"]); open("up", "w")
while not os.path.exists("go"): time.sleep(0.02)
socket.socket(type=socket.SOCK_DGRAM).sendto(b"own", ("127.0.0.1", 8402))
print(udp.recv(9).decode())
"""
PEER = f"""
import socket
socket.socket(type=socket.SOCK_DGRAM).sendto(b"peer", ("{HERE}", 8402))
print(*(socket.socket().connect_ex(("{HERE}", port)) == 0 for port in (8401, 8403)))
"""


@pytest.fixture
def peer():
    """Gives this test a network of its own, and the words that run a command at its other end."""
    if not is_root() or not shutil.which("ip"):
        pytest.skip("needs root and iproute2, to join two network namespaces")
    with open("/proc/self/ns/net") as before:
        namespace.loopback_only()
        try:
            for line in (
                "netns add peer",
                "link add here type veth peer name there netns peer",
                f"address add {HERE}/24 dev here",
                f"-n peer address add {THERE}/24 dev there",
                "link set here up",
                "-n peer link set there up",
            ):
                subprocess.run(["ip", *line.split()], check=True)
            yield ["ip", "netns", "exec", "peer"]
        finally:
            namespace._call("setns", before.fileno(), namespace.NEWNET)


@pytest.mark.parametrize("allowed", [False, True])
def test_a_peer_is_refused_unless_the_listener_is_allowed(space, peer, allowed):
    flags = ["--strict", *["--allow", "listen=command"] * allowed]
    runner = space.start("run", *space.flags, *flags, "--", "python3", "-I", "-S", "-c", SERVER)
    eventually(lambda: list(space.tmp.glob("gp-*/up")) or runner.poll() is not None)
    reached = subprocess.check_output([*peer, sys.executable, "-I", "-S", "-c", PEER], text=True)
    for root in space.roots():
        os.mknod(root / "go")
    outcome = space.finish(runner)
    assert (outcome.status, outcome.stdout) == (0, "peer\n" if allowed else "own\n"), outcome
    assert reached.split() == [str(allowed)] * 2


@pytest.mark.parametrize(
    "code",
    [
        "socket.create_server(('', 0))",
        "s = socket.socket(type=socket.SOCK_DGRAM); s.bind(('', 8404)); s.close()",
    ],
    ids=["tcp", "udp"],
)
@pytest.mark.parametrize("with_workspace", [True, False])
def test_it_stays_a_finding_where_it_cannot_be_kept(plain, code, with_workspace):
    options = {"preexec_fn": refusing(PIDFD_GETFD)} if with_workspace else {}
    command = ["python3", "-I", "-S", "-c", f"import socket; {code}"]
    outcome = plain.work(*["--workspace"] * with_workspace, "--", *command, **options)
    assert outcome.status == 1, outcome
    first = outcome.receipt["findings"][0]
    assert (first["code"], first["place"]) == ("NETWORK_DENIED", "wildcard"), outcome


def test_a_listener_is_bound_to_the_loopback_device(space):
    code = """
from socket import *
server = create_server(("", 0)); server.listen()
assert server.getsockopt(SOL_SOCKET, SO_BINDTODEVICE, 16) == b"lo\\0"
"""
    assert space.work("--strict", "--", "python3", "-c", code).status == 0


def test_a_child_that_listens_everywhere_is_reached_and_seen_to_close(space):
    plan = child("web", ["{python}", "-I", "-m", "http.server", "{port.web}"])
    outcome = space.plan(plan + step(http="http://127.0.0.1:{port.web}/"), "--strict")
    assert (outcome.status, outcome.diagnostics["listenerClosureVerified"]) == (0, True), outcome


def test_a_listener_on_one_outer_address_stays_a_finding(space):
    code = f"import socket; socket.create_server(('{namespace.REMOTE}', 0))"
    assert "NETWORK_DENIED" in space.work("--", "python3", "-c", code).codes
