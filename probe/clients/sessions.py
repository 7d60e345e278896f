"""Ties the MCP clients to a run: one session for each child, from readiness to the last step."""

import math
import os
import time
from functools import partial
from typing import TYPE_CHECKING, TypeVar

from probe.clients.closing import judge_stdio_servers
from probe.clients.replies import Secrets
from probe.clients.session import Session
from probe.runtime.faults import unexpected
from probe.runtime.feature import Feature
from probe.runtime.launch import Stdio
from probe.runtime.open_gate import OpenGate, owner_of
from probe.runtime.output import CHUNK, Callbacks
from probe.runtime.run import Run
from probe.runtime.watch import LAST_WORDS, Watch

if TYPE_CHECKING:
    from probe.clients.stdio import StdioSession
    from probe.clients.streamable import HttpServer

S = TypeVar("S", bound="StdioSession")


def secrets_of(run: Run, owner: str) -> Secrets:
    """Makes each secret in a reply a leak of `owner`. Safe from any thread."""

    def found(secret: str, times: int) -> None:
        run.waiting.loop.post(partial(run.findings.leak, owner, "result", secret, times))

    def incomplete(why: str) -> None:
        run.waiting.loop.post(partial(run.findings.unsearched, owner, f"its gzip reply: {why}"))

    return Secrets(lambda: run.tracked.finder, found, incomplete)


def server_of(run: Run, gate: OpenGate, name: str, url: str, bearer: str | None) -> "HttpServer":
    """A child's HTTP endpoint, with the run's checks. `bearer` names a secret."""
    from probe.clients.streamable import HttpServer

    owner = owner_of(run.plan.children[name].mcp or url, name)
    token = gate.secrets[bearer].strip() if bearer else None
    return HttpServer(url, token, partial(gate.objection, url, owner), secrets_of(run, name))


def attach(run: Run, child: str, err: Callbacks, kind: type[S]) -> tuple[S, Stdio]:
    """A session for a stdio server that is about to start, which reads and scans the protocol.

    Only the rest of its stdout goes on as the child's output, so that a report shows its last
    words and no JSON-RPC.
    """
    (out_read, out_write), (err_read, err_write) = os.pipe(), os.pipe()
    rest_read, rest_write = os.pipe()

    def pass_on(data: bytes) -> None:
        with open(rest_write, "wb", closefd=False) as rest:
            rest.write(data)

    def read() -> None:
        try:
            while chunk := os.read(out_read, CHUNK):
                session.receive(chunk)
            session.receive(b"")
        except BaseException as error:
            run.waiting.loop.post(partial(run.findings.halt, unexpected(error)))
        finally:
            os.close(out_read)
            os.close(rest_write)

    session = kind(secrets_of(run, child), pass_on)
    run.waiting.loop.submit(read)
    ours = [(rest_read, Callbacks(place="result")), (err_read, err)]
    return session, Stdio({0: session.their_stdin, 1: out_write, 2: err_write}, ours)


class Sessions(Feature):
    def prepare(self, run: Run) -> None:
        self._run, self._children = run, run.plan.children
        self._open: dict[str, Session] = {}
        self._on_stdio: list[str] = []

    def of(self, gate: OpenGate, name: str, url: str = "") -> Session:
        """The child's session. A stdio child has had one since its start, and needs no `url`."""
        if name not in self._open:
            from probe.clients.streamable import HttpSession

            bearer = self._children[name].bearer
            unnamed = "; name the secret that it needs in the child's `bearer`"
            hint = f" to the secret `{bearer}`" if bearer else unnamed
            self._open[name] = HttpSession(server_of(self._run, gate, name, url, bearer), hint)
            self._run.resources.callback(self._open[name].close)
        return self._open[name]

    def stdio(self, child: str, err: Callbacks) -> Stdio | None:
        if self._children[child].mcp != "stdio":
            return None
        from probe.clients.stdio import StdioSession

        if not self._on_stdio:
            self._run.resources.callback(self._close_stdio)
        self._on_stdio.append(child)
        self._open[child], stdio = attach(self._run, child, err, StdioSession)
        return stdio

    def await_child(self, gate: OpenGate, watch: Watch) -> None:
        """A child that serves MCP is ready once it has completed a handshake."""
        if not (template := self._children[watch.name].mcp):
            return
        url = "" if template == "stdio" else watch.own_url(template)
        session, give_up = self.of(gate, watch.name, url), math.inf

        def replies() -> bool:
            nonlocal give_up
            if session.connect():
                return True
            watch.awaited = f"an MCP reply ({session.problem})"
            if not session.may_retry:  # The news of a crash comes a moment later, and says more.
                give_up = min(give_up, time.monotonic() + (0 if url else LAST_WORDS))
            if time.monotonic() >= give_up:
                raise watch.not_ready(f"it gave no MCP handshake: {session.problem}")
            return False

        watch.until("an MCP reply", replies)

    def _close_stdio(self) -> None:
        run = self._run
        for name in self._on_stdio:
            self._open[name].close()
        servers = [process for process in run.processes.all if process.name in self._on_stdio]
        judge_stdio_servers(servers, run.findings, run.waiting)
