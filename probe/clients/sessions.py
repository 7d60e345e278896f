"""Ties the MCP clients to a run: one session for each child, from readiness to the last step."""

import os
from functools import partial
from typing import TYPE_CHECKING

from probe.clients.replies import Secrets
from probe.clients.session import Session
from probe.clients.stdio import StdioSession
from probe.runtime.faults import unexpected
from probe.runtime.launch import Stdio
from probe.runtime.open_gate import OpenGate, owner_of
from probe.runtime.output import CHUNK, Callbacks
from probe.runtime.run import Run

if TYPE_CHECKING:
    from probe.clients.streamable import Server


def secrets_of(run: Run, owner: str) -> Secrets:
    """Makes each secret in a reply a leak of `owner`. Safe from any thread."""

    def found(secret: str, times: int) -> None:
        run.loop.post(partial(run.leak, owner, "result", secret, times))

    return Secrets(lambda: run.finder, found)


def server_of(gate: OpenGate, name: str, url: str, bearer: str | None) -> "Server":
    """A child's HTTP endpoint, with the run's checks. `bearer` names a secret."""
    from probe.clients.streamable import Server

    owner = owner_of(gate.run.plan.children[name].mcp or url, name)
    token = gate.secrets[bearer].strip() if bearer else None
    return Server(url, token, partial(gate.objection, url, owner), secrets_of(gate.run, name))


def session_of(gate: OpenGate, name: str, url: str) -> Session:
    """The child's session. A stdio child has had one since its start."""
    run, bearer = gate.run, gate.run.plan.children[name].bearer
    if name not in run.sessions:
        from probe.clients.streamable import HttpSession

        unnamed = "; name the secret that it needs in the child's `bearer`"
        hint = f" to the secret `{bearer}`" if bearer else unnamed
        session = run.sessions[name] = HttpSession(server_of(gate, name, url, bearer), hint)
        run.resources.callback(session.close)
    return run.sessions[name]


def open_stdio(run: Run, name: str, err: Callbacks) -> Stdio:
    """The pipes of a stdio server.

    Its session reads and scans the protocol. Only the rest of its stdout goes on as the child's
    output, so that a report shows its last words and no JSON-RPC.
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
            run.loop.post(partial(run.halt, unexpected(error)))
        finally:
            os.close(out_read)
            os.close(rest_write)

    session = run.sessions[name] = StdioSession(secrets_of(run, name), pass_on)
    run.loop.submit(read)
    ours = [(rest_read, Callbacks(place="result")), (err_read, err)]
    return Stdio({0: session.their_stdin, 1: out_write, 2: err_write}, ours)
