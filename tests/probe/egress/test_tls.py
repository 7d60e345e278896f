"""The gateway's TLS, towards a child and towards a host, over socket pairs."""

import socket
import ssl
import threading
from contextlib import closing, suppress
from unittest.mock import Mock, create_autospec

import pytest
from cryptography.hazmat.primitives.serialization import Encoding

from probe.egress import upstreams
from probe.egress.authority import Authority
from probe.egress.journal import Journal, Visit
from probe.egress.policy import Policy
from probe.egress.routes import Route
from probe.egress.server import Server
from probe.plan.load import parse
from receipts.codes import Code
from tests.probe.egress.rig import TO, host
from tests.support.plans import allow

SECRET = "made-up-secret-0123456789"
HEAD = 'version = 1\nname = "t"\n'
VISIT = Visit("child", "program", "api.test", 443, "api", None, 0)
#: Only a test that fails waits so long.
PATIENCE = 30


class Gateway:
    """It serves one connection to api.test, whose stand-in is `upstream`."""

    def __init__(self):
        (self._child, near), (self.upstream, self._far) = (socket.socketpair() for _ in "ab")
        self._child.settimeout(PATIENCE)
        self.journal = create_autospec(Journal, instance=True)
        run = Mock(plan=parse(HEAD + host(to=TO)))
        run.receipt.run_id, run.waiting.seconds_left = "run", 3600
        ways, policy = Mock(stand_in=lambda *_: self._far), Policy({"key": SECRET}, {}, [])
        self._server = Server(run, Mock(), self.journal, ways, {}, lambda _: policy)
        self._trusted = self._server.authority.certificate.public_bytes(Encoding.DER)
        self._server.serve(near, "api.test", VISIT, Route("api"))

    def greet(self, name):
        """The child's end. It takes any name, and tells a goodbye from a cut."""
        context = ssl.create_default_context(cadata=self._trusted)
        context.check_hostname = False
        context.options &= ~getattr(ssl, "OP_IGNORE_UNEXPECTED_EOF", 0)
        return context.wrap_socket(self._child, server_hostname=name, suppress_ragged_eofs=False)

    def close(self):
        self._child.close()
        self._server.close()
        self.upstream.close()
        self._far.close()


@pytest.fixture
def gateway():
    with closing(Gateway()) as made:
        yield made


@pytest.mark.parametrize(("name", "found"), [(f"{SECRET}.api.test", {"key"}), ("api.test", set())])
def test_the_name_in_a_greeting_is_searched_for_secrets(gateway, name, found):
    gateway.greet(name).close()
    gateway.journal.misdirected.assert_any_call(
        VISIT, found, "the TLS greeting to", Code.SECRET_SENT
    )


def test_an_answer_of_no_stated_length_does_not_look_cut_off(gateway):
    gateway.upstream.sendall(answer := b"HTTP/1.1 200 OK\r\n\r\nuntil it closes")
    gateway.upstream.shutdown(socket.SHUT_WR)
    got, last = b"", None
    with gateway.greet("api.test") as child, suppress(ssl.SSLError):
        child.sendall(b"GET / HTTP/1.1\r\n\r\n")
        while last := child.recv(999):
            got += last
    assert (got, last) == (answer, b"")


@pytest.mark.parametrize("listed", [True, False])
def test_a_host_is_trusted_only_if_the_machines_bundle_has_its_root(tmp_path, monkeypatch, listed):
    own, other = (Authority(name, 3600, lambda *_: None) for name in ("own", "other"))
    bundle = tmp_path / "bundle.pem"
    bundle.write_bytes((own if listed else other).certificate.public_bytes(Encoding.PEM))
    near, far = socket.socketpair()
    near.settimeout(PATIENCE)
    monkeypatch.setattr(upstreams, "system_bundle", lambda: str(bundle))
    monkeypatch.setattr(upstreams, "_connect", lambda *_: near)
    monkeypatch.setattr(socket, "getaddrinfo", lambda *_, **__: [(0, 0, 0, "", ("127.0.0.1", 0))])

    def serve():
        with suppress(OSError), own.context_for("api.test").wrap_socket(far, True) as end:
            end.sendall(b"welcome")

    (serving := threading.Thread(target=serve, daemon=True)).start()
    plan = parse(HEAD + allow(connect="127.0.0.1:443"))
    ways = upstreams.Upstreams(plan, Mock(expand=str), {}, threading.Event())
    try:
        with ways.real("api.test", 443, True, lambda _: None) as end:
            heard = end.recv(99).decode()
    except upstreams.Unreachable as error:
        heard = str(error)
    serving.join(PATIENCE)
    assert heard.startswith("welcome" if listed else "its certificate was refused")
