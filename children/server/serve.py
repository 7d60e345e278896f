"""Serves the tools over Streamable HTTP on loopback."""

import asyncio
import os
import socket
import sqlite3
from collections.abc import Mapping
from types import FrameType

import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

from children.attest import Probe
from children.config import Config
from children.link import Link
from children.logbook import Logbook
from children.server.guard import PATH, Guard
from children.server.telemetry import Telemetry
from children.server.tools import Tools


class HttpServer(uvicorn.Server):
    telemetry: Telemetry

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        """Close the database and exit at once. uvicorn would wait for every open stream."""
        try:
            self.telemetry.close()
        finally:
            os._exit(0)


def run(settings: Config, probe: Probe, bearers: Mapping[str, str], token: str) -> None:
    try:
        log = Logbook(settings.logs, "server")
        telemetry = Telemetry(settings.database)
        listener = socket.create_server(("127.0.0.1", 0 if probe.active else settings.server_port))
    except (OSError, sqlite3.Error) as error:
        raise SystemExit(f"genesis-stack: the server cannot start: {error}") from None
    # Accepted sockets inherit this. Without it each small reply waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    port = listener.getsockname()[1]
    tools = Tools(Link(probe.ports.get("bridge", settings.bridge_port), token), telemetry, probe)
    # A live run may wait for its outside party longer than the SDK keeps an idle session.
    sessions = StreamableHTTPSessionManager(
        tools.server(), json_response=True, session_idle_timeout=None
    )
    options = uvicorn.Config(
        Guard(sessions.handle_request, port, bearers, log),
        http="h11",
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
    )
    server = HttpServer(options)
    server.telemetry = telemetry

    async def listen() -> None:
        async with sessions.run():
            log.note("listening", port=port)
            print(f"http://127.0.0.1:{port}{PATH}", flush=True)
            probe.ready(port)
            await server.serve([listener])

    asyncio.run(listen())
