"""One MCP session for each child, through the official SDK, kept from readiness to the last step.

The SDK takes a second to import, so that happens on the session's own thread, while the child
is starting.
"""

import os
import queue
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import Future
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from probe.engine.console import write_all
from probe.engine.run import Run
from probe.version import VERSION
from receipts.jsonio import MAX_BYTES

if TYPE_CHECKING:
    from mcp import Client

    from probe.engine.open_gate import OpenGate

T = TypeVar("T")
#: Seconds for a stdio server to exit by itself once its input has ended.
GOODBYE = 1.0


class Broken(Exception):
    """The session ended, or its server did not speak MCP."""


class Session:
    def __init__(self) -> None:
        self._jobs: queue.SimpleQueue[tuple[Any, Future[Any]] | None] = queue.SimpleQueue()
        self._ended: Future[None] | None = None

    def connect(self) -> str | None:
        """Open the session unless it is open. Returns what went wrong, in fixed words."""
        if self._ended and not self._ended.done():
            return None
        self._jobs, self._ended = queue.SimpleQueue(), Future()
        threading.Thread(target=self._serve, args=(self._ended,), daemon=True).start()
        try:
            self.use(_nothing)
        except Broken:
            return self._problem()
        return None

    def use(self, work: Callable[["Client"], Awaitable[T]]) -> T:
        """Run `work` with the client, and block until it is done."""
        from concurrent.futures import FIRST_COMPLETED, wait

        assert self._ended is not None
        result: Future[Any] = Future()
        self._jobs.put((work, result))
        wait((result, self._ended), return_when=FIRST_COMPLETED)
        if not result.done():
            raise Broken
        value: T = result.result()
        return value

    def close(self) -> None:
        self._jobs.put(None)

    def _serve(self, ended: Future[None]) -> None:
        import anyio
        from mcp import Client
        from mcp.types import Implementation

        async def serve() -> None:
            identity = Implementation(name="genesis-probe", version=VERSION)
            async with Client(self._transport(), client_info=identity, cache=None) as client:
                while job := await _blocking(self._jobs.get):
                    try:
                        job[1].set_result(await job[0](client))
                    except Exception as error:
                        job[1].set_exception(error)

        try:
            with suppress(Exception):
                anyio.run(serve)
        finally:
            ended.set_result(None)

    def _transport(self) -> AbstractAsyncContextManager[Any]:
        raise NotImplementedError

    def _problem(self) -> str:
        return "the handshake failed"


class HttpSession(Session):
    def __init__(self, gate: "OpenGate", name: str, url: str) -> None:
        super().__init__()
        self._gate, self._name, self._url = gate, name, url
        self._status = 0

    def _problem(self) -> str:
        return f"it answered HTTP {self._status}" if self._status >= 300 else super()._problem()

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        import httpx2
        from mcp.client.streamable_http import streamable_http_client

        async def check(request: httpx2.Request) -> None:
            self._gate.check_owner(str(request.url), self._name)

        async def note(response: httpx2.Response) -> None:
            self._status = response.status_code

        bearer = self._gate.run.plan.children[self._name].bearer
        headers = {"Authorization": f"Bearer {self._gate.secrets[bearer]}"} if bearer else {}
        hooks: dict[str, list[Any]] = {"request": [check], "response": [note]}
        async with (
            httpx2.AsyncClient(
                headers=headers, trust_env=False, timeout=None, event_hooks=hooks
            ) as http,
            streamable_http_client(self._url, http_client=http) as streams,
        ):
            yield streams


class StdioSession(Session):
    """The SDK would start the server itself; here the warden has, and we hold its pipes."""

    def __init__(self, run: Run, name: str) -> None:
        super().__init__()
        self.their_stdin, self._stdin = os.pipe()
        self._run, self._name = run, name
        self._lines: queue.Queue[bytes | None] = queue.Queue()
        self._partial = bytearray()
        run.resources.callback(self._hang_up)

    def connect(self) -> str | None:
        """A pipe carries one session; there is no second try."""
        return self._problem() if self._ended and self._ended.done() else super().connect()

    def receive(self, chunk: bytes) -> None:
        """Take a piece of the server's stdout. Lines that cannot be JSON-RPC are dropped."""
        self._partial += chunk
        if b"\n" in chunk:
            *lines, self._partial = self._partial.split(b"\n")
            for line in lines:
                if line.lstrip().startswith(b"{") and self._lines.qsize() < 10_000:
                    self._lines.put(bytes(line))
        if not chunk or len(self._partial) > MAX_BYTES:
            self._partial.clear()
            self._lines.put(None)

    def _hang_up(self) -> None:
        """End the server's input first, as the protocol asks, so that it can save its state."""
        self.close()
        process = next((p for p in self._run.processes if p.name == self._name), None)
        null = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null, self._stdin, inheritable=False)  # The session's thread may still write.
        os.close(null)
        if process and not self._run.halted:
            process.serves = False
            self._run.linger(lambda: process.exited, GOODBYE)

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        import anyio
        from mcp.shared.message import SessionMessage
        from mcp.types import jsonrpc_message_adapter

        deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, collect = anyio.create_memory_object_stream[SessionMessage]()

        async def read() -> None:
            async with deliver:
                while line := await _blocking(self._lines.get):
                    with suppress(ValueError):
                        message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                        await deliver.send(SessionMessage(message))

        async def write() -> None:
            async for item in collect:
                text = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                await _blocking(lambda: write_all(self._stdin, text.encode() + b"\n"))  # noqa: B023

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read)
            tasks.start_soon(write)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


def session_of(gate: "OpenGate", name: str, url: str) -> Session:
    if name not in gate.run.sessions:
        session = gate.run.sessions[name] = HttpSession(gate, name, url)
        gate.run.resources.callback(session.close)
    return gate.run.sessions[name]


async def _nothing(_: "Client") -> None:
    pass


async def _blocking(work: Callable[[], T]) -> T:
    """Await blocking work on a daemon thread; a pool's threads would hold up our exit."""
    import asyncio

    result: Future[T] = Future()

    def run() -> None:
        if result.set_running_or_notify_cancel():
            try:
                result.set_result(work())
            except Exception as error:
                result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return await asyncio.wrap_future(result)
