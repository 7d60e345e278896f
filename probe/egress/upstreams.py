"""Opens the gateway's own connections: to a child that stands in, or to the real host."""

import base64
import socket
import ssl
import threading
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from functools import cached_property
from urllib.parse import SplitResult, unquote, urlsplit

from probe.egress.authority import system_bundle
from probe.egress.destinations import rule_on
from probe.egress.http1 import Answers, Head, Unreadable, request_head
from probe.plan.model import Plan
from probe.plan.rules import ports_in
from probe.rules.addresses import Permit
from probe.runtime.faults import Halt
from probe.runtime.open_gate import OpenGate

#: Seconds for each step of connecting. An answer may take as long as the child will wait.
CONNECT_SECONDS = 30.0
_POLL = 0.02


class Unreachable(Exception):
    """Its text says why, in our own words."""


class Forbidden(Unreachable):
    """The name has only addresses that may not be reached."""


class Upstreams:
    """Safe from any thread. Its methods raise Unreachable."""

    def __init__(
        self, plan: Plan, gate: OpenGate, env: Mapping[str, str], stand_ins_ready: threading.Event
    ) -> None:
        self._gate, self._env, self._ready = gate, env, stand_ins_ready
        self._permits = [
            Permit("connect", gate.expand(allow.connect), at)
            for at, allow in enumerate(plan.allow)
            if allow.connect
        ]
        self._addresses: dict[str, list[str]] = {}
        self._locks: dict[str, threading.Lock] = {}

    def stand_in(self, template: str, has_ended: Callable[[], bool]) -> socket.socket:
        """Only while that child holds its port. One that is still starting is waited for."""
        (child,) = ports_in(template)
        while True:
            waited_enough = self._ready.is_set() or has_ended()
            try:
                url = self._gate.expand(template)
                objection = self._gate.objection(url, child)
            except Halt:
                objection = f"{child} has no port"
            if not objection:
                return _connect([str(urlsplit(url).hostname)], self._gate.ports[child])
            if waited_enough:
                raise Unreachable(f"the stand-in was not there: {objection}")
            self._ready.wait(_POLL)

    def real(self, name: str, port: int, secure: bool, use: Callable[[int], None]) -> socket.socket:
        """`use` hears of each allowance that is needed. With `secure` it speaks TLS, verified."""
        proxy = self._proxy_for(name, port, secure)
        try:
            addresses = self._allowed(name, port, use)
        except Forbidden:
            raise
        except Unreachable:
            if not proxy:  # Behind a proxy, often only the proxy can resolve names.
                raise
        end = _through(proxy, name, port) if proxy else _connect(addresses, port)
        if not secure:
            return end
        try:
            return self._tls.wrap_socket(end, server_hostname=name)
        except ssl.SSLCertVerificationError as error:
            raise Unreachable(f"its certificate was refused: {error.verify_message}") from None
        except OSError:
            raise Unreachable("the TLS handshake failed") from None

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        context = ssl.create_default_context()
        if bundle := system_bundle():
            context.load_verify_locations(bundle)
        context.set_alpn_protocols(["http/1.1"])
        return context

    def _allowed(self, name: str, port: int, use: Callable[[int], None]) -> list[str]:
        """A name is resolved once in a run, so it cannot change after it has been checked."""
        with self._locks.setdefault(name, threading.Lock()):
            if name not in self._addresses:
                try:
                    found = socket.getaddrinfo(name, None, type=socket.SOCK_STREAM)
                except OSError:
                    raise Unreachable("its name could not be resolved") from None
                self._addresses[name] = list(dict.fromkeys(str(row[4][0]) for row in found))
        rulings = {host: rule_on(host, port, self._permits) for host in self._addresses[name]}
        allowed = {host: ruling for host, ruling in rulings.items() if not ruling.objection}
        if not allowed:
            raise Forbidden(next(iter(rulings.values())).objection)
        for ruling in allowed.values():
            if ruling.allowance is not None:
                use(ruling.allowance)
        return list(allowed)

    def _proxy_for(self, name: str, port: int, secure: bool) -> SplitResult | None:
        from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

        def setting(variable: str) -> str:
            return self._env.get(variable) or self._env.get(variable.upper(), "")

        url = setting("http_proxy" if port == 80 and not secure else "https_proxy")
        if not url or proxy_bypass_environment(f"{name}:{port}", {"no": setting("no_proxy")}):
            return None
        try:
            proxy = urlsplit(url if "://" in url else f"http://{url}")
            if proxy.scheme == "http" and proxy.hostname and proxy.port != 0:
                return proxy
        except ValueError:
            pass
        raise Unreachable("the operator's proxy must be given as http://HOST:PORT")


def _connect(hosts: list[str], port: int) -> socket.socket:
    for host in hosts:
        try:
            end = socket.create_connection((host, port), CONNECT_SECONDS)
        except OSError as error:
            why = error.strerror or "time ran out"
        else:
            end.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            return end
    raise Unreachable(f"the connection failed: {why}")


def _through(proxy: SplitResult, name: str, port: int) -> socket.socket:
    """A tunnel through the operator's proxy (RFC 9110, section 9.3.6)."""
    target = f"{name}:{port}".encode()
    headers = [(b"host", target)]
    if proxy.username:
        credentials = unquote(f"{proxy.username}:{proxy.password or ''}").encode()
        headers.append((b"proxy-authorization", b"Basic " + base64.b64encode(credentials)))
    with ExitStack() as undo:
        end = undo.enter_context(_connect([str(proxy.hostname)], proxy.port or 80))
        answers = Answers()
        try:
            end.sendall(request_head(b"CONNECT", target, headers))
            # Byte by byte, since what follows the head belongs to the tunnel.
            while not answers.events and (byte := end.recv(1)):
                answers.feed(byte)
        except (OSError, Unreadable):
            pass
        head = answers.events[0] if answers.events else None
        if not isinstance(head, Head) or not head.word.startswith(b"2"):
            said = f"answered {head.word.decode()}" if isinstance(head, Head) else "gave no answer"
            raise Unreachable(f"the operator's proxy {said}")
        undo.pop_all()
    return end
