"""Serves the bridge's two sides: App Workers, and the agents that read their trees.

A worker also obeys methods that patch code, so no agent's message is passed on: the bridge
builds the one request that it ever sends from checked arguments.
"""

import asyncio
import hmac
import itertools
import re
import socket
import time
from contextlib import suppress
from typing import Any
from urllib.parse import parse_qs, urlsplit

import orjson
from websockets.asyncio.server import ServerConnection, serve
from websockets.exceptions import ConnectionClosed
from websockets.http11 import Request, Response

from children import profile
from children.attest import Probe
from children.link import AGENT_PATH, MAX_MESSAGE, REPLY_SECONDS, BridgeError
from children.logbook import Logbook

LOOPBACK_ORIGIN = re.compile(r"http://(127\.0\.0\.1|localhost)(:\d+)?")
REGISTERED_FIELDS = ("environment", "isSharedWorker", "userAgent")


class Worker:
    """One connection of an App Worker, and the replies that it still owes."""

    def __init__(self, connection: ServerConnection, worker_id: str, app_name: str) -> None:
        self.connection = connection
        self.row: dict[str, object] = {
            "appName": app_name,
            "appWorkerId": worker_id,
            "sessionId": worker_id,
            "connectedAt": int(time.time() * 1000),
        }
        self.owed: dict[int, asyncio.Future[dict[str, Any]]] = {}
        self._ids = itertools.count(1)

    async def read_tree(self, params: dict[str, Any]) -> Any:
        number = next(self._ids)
        self.owed[number] = asyncio.get_running_loop().create_future()
        request = {"jsonrpc": "2.0", "id": number, "method": "get_component_tree", "params": params}
        try:
            async with asyncio.timeout(REPLY_SECONDS):
                await self.connection.send(orjson.dumps(request), text=True)
                reply = await self.owed[number]
        except (TimeoutError, ConnectionClosed):
            reply = {}
        finally:
            del self.owed[number]
        if "result" not in reply:
            raise BridgeError("The App Worker gave no tree.")
        return reply["result"]

    def settle(self, number: object, reply: dict[str, Any]) -> None:
        if isinstance(number, int) and number in self.owed and not self.owed[number].done():
            self.owed[number].set_result(reply)


class Hub:
    def __init__(self, token: str, log: Logbook, probe: Probe) -> None:
        self._authorization = f"Bearer {token}".encode()
        self._log = log
        self._probe = probe
        self._workers: dict[str, Worker] = {}

    def admit(self, connection: ServerConnection, request: Request) -> Response | None:
        origins = request.headers.get_all("Origin")
        if request.path == AGENT_PATH:
            given = ",".join(request.headers.get_all("Authorization")).encode(errors="replace")
            if origins or not hmac.compare_digest(given, self._authorization):
                return connection.respond(401, "An agent needs the bridge's token.\n")
        elif not all(map(LOOPBACK_ORIGIN.fullmatch, origins)):
            return connection.respond(403, "A worker must come from a loopback page.\n")
        elif not _identity(request):
            return connection.respond(400, "A worker needs appWorkerId and appName.\n")
        return None

    async def attend(self, connection: ServerConnection) -> None:
        assert connection.request
        with suppress(ConnectionClosed):
            if identity := _identity(connection.request):
                await self._attend_worker(connection, *identity)
            else:
                await self._attend_agent(connection)

    async def _attend_worker(self, connection: ServerConnection, worker_id: str, app: str) -> None:
        worker = Worker(connection, worker_id, app)
        try:
            async for data in connection:
                message = _parse(data)
                params = message.get("params")
                if "method" not in message:
                    worker.settle(message.get("id"), message)
                elif message["method"] == "register" and isinstance(params, dict):
                    worker.row |= {name: params.get(name) for name in REGISTERED_FIELDS}
                    self._workers[worker_id] = worker
                    self._announce("worker registered", params.get("userAgent"))
        finally:
            for number in worker.owed:
                worker.settle(number, {})
            # A worker reconnects under its old id, maybe before its old connection has closed.
            if self._workers.get(worker_id) is worker:
                del self._workers[worker_id]
                self._announce("worker left")

    def _announce(self, event: str, agent: object = None) -> None:
        self._log.note(event)
        line = {"type": "workers", "count": len(self._workers), "userAgent": str(agent)[:256]}
        self._probe.send(line)

    async def _attend_agent(self, connection: ServerConnection) -> None:
        async for data in connection:
            message = _parse(data)
            reply: dict[str, object] = {"jsonrpc": "2.0", "id": message.get("id")}
            try:
                reply["result"] = await self._read(message.get("method"), message.get("params", {}))
            except BridgeError as error:
                self._log.note("request refused", reason=str(error))
                reply["error"] = {"code": -32000, "message": str(error)}
            await connection.send(orjson.dumps(reply), text=True)

    async def _read(self, method: object, params: dict[str, Any]) -> object:
        if reason := profile.refusal(method, params):
            raise BridgeError(reason)
        if method != "get_component_tree":
            return [worker.row for worker in self._workers.values()]
        wanted = params.pop("sessionId", None)
        matches = [worker for key, worker in self._workers.items() if wanted in (None, key)]
        if len(matches) != 1:
            raise BridgeError("sessionId must name one worker of get_worker_topology.")
        return await matches[0].read_tree(params)


def _identity(request: Request) -> tuple[str, str] | None:
    url = urlsplit(request.path)
    query = parse_qs(url.query)
    if url.path == "/" and "appWorkerId" in query and "appName" in query:
        return query["appWorkerId"][0], query["appName"][0]
    return None


def _parse(data: str | bytes) -> dict[str, Any]:
    try:
        message = orjson.loads(data)
    except orjson.JSONDecodeError:
        return {}
    return message if isinstance(message, dict) else {}


def run(listener: socket.socket, logs: str, probe: Probe, token: str) -> None:
    log = Logbook(logs, "bridge")
    log.note("listening", port=listener.getsockname()[1])
    # Accepted sockets inherit this. Without it each small reply waits for a delayed ACK.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    hub = Hub(token, log, probe)

    async def listen() -> None:
        # No pings: a busy page, or a laptop that slept during a live run, must not lose its worker.
        async with serve(
            hub.attend,
            sock=listener,
            process_request=hub.admit,
            compression=None,
            ping_interval=None,
            max_size=MAX_MESSAGE,
        ) as server:
            await server.serve_forever()

    asyncio.run(listen())
