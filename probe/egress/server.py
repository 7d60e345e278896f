"""Serves each of the children's connections on a thread: ends its TLS, and picks its upstream."""

import signal
import socket
import ssl
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import closing
from functools import cached_property, partial

from probe.egress import streams, tunnels
from probe.egress.authority import Authority
from probe.egress.conversation import Conversation, Service
from probe.egress.custody import Custody
from probe.egress.forwarding import Destination
from probe.egress.journal import Journal, Visit
from probe.egress.policy import Policy
from probe.egress.replies import Replies
from probe.egress.routes import WEB_PORTS, Route
from probe.egress.streams import READ, Ending, Stream
from probe.egress.upstreams import Forbidden, Unreachable, Upstreams
from probe.rules.hosts import is_plain, normal
from probe.runtime.faults import unexpected
from probe.runtime.loop import MAIN_THREAD_SIGNALS
from probe.runtime.open_gate import OpenGate
from probe.runtime.run import Run
from receipts.codes import Code

MAX_CONNECTIONS = 256
#: Seconds for a client's first byte on a port that is not the web's. It may be waiting for ours.
FIRST_BYTE = 5.0
#: Seconds for the open connections to be read to their ends, once every process has ended.
LAST_BYTES = 10.0
_TLS_HANDSHAKE = b"\x16"
_REFUSED = "it refused the run's certificate, or wanted a protocol other than HTTP/1.1"
_SILENT = "it sent no request; it may have refused the run's certificate, or waited for a greeting"


class _Call(threading.Thread):
    """One connection."""

    def __init__(self, work: Callable[["_Call"], None], host: str, visit: Visit, route: Route):
        super().__init__(target=lambda: work(self), daemon=True)
        self.host, self.visit, self.route = host, visit, route
        #: It is waiting for an upstream, with nothing searched that has not been reported.
        self.dialing = False


class Server:
    def __init__(
        self,
        run: Run,
        gate: OpenGate,
        journal: Journal,
        upstreams: Upstreams,
        custodies: Mapping[str, Custody],
        policy_of: Callable[[str | None], Policy],
    ) -> None:
        self._run, self._journal, self._upstreams = run, journal, upstreams
        self._custodies, self._policy_of = custodies, policy_of
        self._hosts, self._sinkhole = run.plan.hosts, run.plan.sinkhole
        self._replies = {
            name: Replies(host.replies, gate.expand)
            for name, host in self._hosts.items()
            if host.replies is not None
        }
        self._ending = Ending()
        self._calls: list[_Call] = []
        #: Who has opened a connection and said nothing, with its excuse; and who has spoken.
        self._silent: dict[Visit, int | None] = {}
        self._spoken: set[tuple[str, str, str]] = set()

    @cached_property
    def authority(self) -> Authority:
        return Authority(self._run.receipt.run_id, self._run.waiting.seconds_left, self._on_hello)

    def serve(self, end: socket.socket, host: str, visit: Visit, route: Route) -> None:
        """Call it on the main thread. `host` is the name that was looked up."""
        self._calls = [call for call in self._calls if call.is_alive()]
        if len(self._calls) >= MAX_CONNECTIONS:
            end.close()
            why = f"more than {MAX_CONNECTIONS} connections were open"
            self._journal.unread(visit, why, route.attempt)
            self._journal.contact(visit, "not read")
            return
        self._calls.append(call := _Call(partial(self._guarded, end), host, visit, route))
        call.start()

    def close(self) -> None:
        self._ending.set()
        deadline = time.monotonic() + LAST_BYTES
        for call in self._calls:
            while call.is_alive() and not call.dialing and time.monotonic() < deadline:
                call.join(0.01)
            if call.dialing:
                self._journal.count(call.visit, "failed")
                self._journal.contact(call.visit, "the run ended before the upstream was reached")
            elif call.is_alive():
                why = "the run ended before all of it was read"
                self._journal.unread(call.visit, why, call.route.attempt)
        # A client that keeps a spare connection has not refused anything.
        for visit, excuse in list(self._silent.items()):
            if (visit.actor, visit.program, visit.target) not in self._spoken:
                self._journal.unread(visit, _SILENT, excuse)
                self._journal.contact(visit, "not read")

    def _guarded(self, end: socket.socket, call: _Call) -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, MAIN_THREAD_SIGNALS)
        try:
            with end:
                if call.route.connect is not None and not self._sinkhole:
                    self._pass_unread(Stream(end), call, call.route.connect)
                else:
                    self._read(end, call)
        except Exception as error:
            self._journal.halt(unexpected(error))

    def _pass_unread(self, client: Stream, call: _Call, allowance: int) -> None:
        self._journal.unread(call.visit, "", allowance)
        try:
            upstream = Stream(self._dial(call, secure=False, reads=False))
        except Unreachable as error:
            self._journal.contact(call.visit, str(error))
            return
        self._journal.contact(call.visit, "passed on unread")
        with closing(upstream):
            tunnels.carry(client, upstream, self._ending, half_close=True)

    def _read(self, end: socket.socket, call: _Call) -> None:
        visit, route = call.visit, call.route
        excuse = route.attempt if route.connect is None else route.connect
        is_web = visit.port in WEB_PORTS
        if not (first := _first_byte(end, None if is_web else FIRST_BYTE)):
            if is_web:
                self._journal.contact(visit, "connected, and sent nothing")
            else:
                self._silent[visit] = excuse
            return
        if secure := first == _TLS_HANDSHAKE:
            try:
                end.setblocking(True)
                end = self.authority.context_for(call.host).wrap_socket(end, server_side=True)
            except (ssl.SSLEOFError, ssl.SSLSyscallError, ssl.SSLZeroReturnError, ConnectionError):
                self._silent[visit] = excuse  # It may only have lost interest.
                return
            except ssl.SSLError:
                self._journal.unread(visit, _REFUSED, excuse)
                self._journal.contact(visit, "not read")
                return
        with closing(Stream(end)) as stream:
            service = self._service(call, secure, excuse)
            conversation = Conversation(stream, service, self._journal, self._ending)
            conversation.hold()
        if conversation.client.has_spoken:
            self._spoken.add((visit.actor, visit.program, visit.target))
        else:
            self._silent[visit] = excuse

    def _on_hello(self, end: ssl.SSLSocket, name: str) -> None:
        """The client's name for the host chooses the certificate, and never the route."""
        call = threading.current_thread()
        assert isinstance(call, _Call)
        policy = self._policy_of(call.visit.table)
        wrong = policy.in_name(name)[0] - policy.welcome
        self._journal.misdirected(call.visit, wrong, "the TLS greeting to", Code.SECRET_SENT)
        if is_plain(name := normal(name)) and name != call.host:
            end.context = self.authority.context_for(name)

    def _service(self, call: _Call, secure: bool, excuse: int | None) -> Service:
        key = call.route.table or ""
        host = self._hosts.get(key)
        forwards = host and (host.to or (host.remote and not self._sinkhole))
        usual = call.visit.port == (443 if secure else 80)
        authority = call.host if usual else f"{call.host}:{call.visit.port}"
        base = "/".join(["", *host.to.split("/")[3:]]).rstrip("/") if host and host.to else ""
        return Service(
            call.visit,
            self._policy_of(call.route.table),
            excuse,
            self._replies.get(key),
            partial(self._dial, call, secure) if forwards else None,
            Destination(authority.encode(), base.encode(), self._custodies.get(key)),
        )

    def _dial(self, call: _Call, secure: bool, reads: bool = True) -> socket.socket:
        visit, host = call.visit, self._hosts.get(call.route.table or "")
        call.dialing = reads
        try:
            if host and host.to:
                return self._upstreams.stand_in(host.to, lambda: self._ending.is_set)
            if host and host.custody and reads and not secure:
                raise Unreachable("a key in custody goes to the real host over HTTPS only")
            return self._upstreams.real(call.host, visit.port or 0, secure, self._journal.use)
        except Forbidden as error:
            detail = f"{visit.program} called {visit.target}, but {error}"
            self._journal.report(visit.fault(Code.NETWORK_DENIED, detail))
            raise
        finally:
            call.dialing = False


def _first_byte(end: socket.socket, seconds: float | None) -> bytes:
    """It stays unread. Empty if the client closes, or says nothing in time."""
    try:
        streams.wait({Stream(end): READ}, None, seconds)
        return end.recv(1, socket.MSG_PEEK)
    except OSError:
        return b""
