"""One MCP session for each child, through the official SDK, kept from readiness to the last step.

The SDK takes a second to import, so that happens off the main thread, while the child starts.
"""

import os
import queue
import threading
from collections.abc import AsyncIterator, Awaitable, Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractAsyncContextManager, asynccontextmanager, suppress
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

import orjson

from probe.engine.console import write_all
from probe.engine.run import Run
from probe.steps.expect import strings_in
from receipts.jsonio import MAX_BYTES
from receipts.version import VERSION

if TYPE_CHECKING:
    from mcp import Client

T = TypeVar("T")
#: Seconds for a stdio server to exit by itself once its input has ended.
GOODBYE = 1.0
#: Messages of a stdio server that may wait to be read.
BACKLOG = 1000

_importing = threading.Lock()


def preload(module: str) -> None:
    """Two threads that enter one import cycle at different points get half-made modules."""
    with _importing:
        import_module(module)


class Broken(Exception):
    """The session ended, or its server did not speak MCP."""


class Session:
    def __init__(self, run: Run, name: str) -> None:
        #: Trying to connect again would not help.
        self.hopeless = False
        self._run, self._name = run, name
        self._jobs: queue.SimpleQueue[tuple[Any, Future[Any]] | None] = queue.SimpleQueue()
        self._ended: Future[None] | None = None
        self._problem = ""

    @property
    def problem(self) -> str:
        """Why the session failed, in fixed words."""
        return self._problem or "its session ended, or its reply was not valid MCP"

    def connect(self) -> bool:
        """Open the session unless it is open."""
        if self._ended and not self._ended.done():
            return True
        if self.hopeless:
            return False
        self._jobs, self._ended, self._problem = queue.SimpleQueue(), Future(), ""
        threading.Thread(target=self._serve, args=(self._ended,), daemon=True).start()
        try:
            self.use(nothing)
        except Broken:
            return False
        return True

    def use(self, work: Callable[["Client"], Awaitable[T]]) -> T:
        """Run `work` with the client, and block until it is done."""
        if self._ended is None and not self.connect():
            raise Broken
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

    def scan(self, reply: Any) -> None:
        """Report the secrets that a decoded reply holds, unless that has been done."""

    def was_sent(self, code: int) -> bool:
        """Whether the last call's error is the server's. The SDK makes up some of its own."""
        return True

    def _serve(self, ended: Future[None]) -> None:
        async def serve() -> None:
            async with self._client() as client:
                while job := await _blocking(self._jobs.get):
                    try:
                        job[1].set_result(await job[0](client))
                    except Exception as error:
                        job[1].set_exception(error)

        try:
            preload("mcp.client.client")
            import anyio

            with suppress(Exception):
                anyio.run(serve)
        finally:
            ended.set_result(None)

    def _client(self) -> AbstractAsyncContextManager["Client"]:
        raise NotImplementedError

    def _leak(self, secret: str) -> None:
        self._run.loop.post(partial(self._run.leak, self._name, "result", secret))


def client_of(transport: AbstractAsyncContextManager[Any], mode: str = "auto") -> "Client":
    """It offers no capability, so a server lists the tools that it gives every client."""
    from mcp import Client
    from mcp.types import Implementation

    identity = Implementation(name="genesis-probe", version=VERSION)
    return Client(transport, client_info=identity, cache=None, mode=mode)


class StdioSession(Session):
    """The SDK would start the server itself; here the warden has, and we hold its pipes."""

    def __init__(self, run: Run, name: str) -> None:
        super().__init__(run, name)
        self.their_stdin, self._stdin = os.pipe()
        self._lines: queue.SimpleQueue[bytes] = queue.SimpleQueue()
        self._next: Future[bytes] | None = None
        self._partial = bytearray()
        self._over = False
        run.resources.callback(self._hang_up)

    def connect(self) -> bool:
        """A pipe carries one session; there is no second try."""
        connected = super().connect()
        self.hopeless = True
        return connected

    def receive(self, chunk: bytes) -> None:
        """Take a piece of the server's stdout, or b"" at its end."""
        self._partial += chunk
        if b"\n" in chunk or not chunk:
            *lines, self._partial = (self._partial + (b"" if chunk else b"\n")).split(b"\n")
            for line in lines:
                self._take(bytes(line))
        if len(self._partial) > MAX_BYTES:
            self._partial.clear()
            self._end("it sent a line longer than the limit of 16 MiB")
        elif not chunk:
            self._end("it closed its output")

    def _take(self, line: bytes) -> None:
        """Banners and notifications go no further, so no flood of them can delay a reply."""
        try:
            message = orjson.loads(line.removeprefix(b"\xef\xbb\xbf"))
        except orjson.JSONDecodeError:
            return
        if b"\\" in line:  # The stream has been scanned as it is, but escapes can hide a secret.
            finder = self._run.finder
            for secret in finder.leaks(strings_in(message)) - finder.leaks(line):
                self._leak(secret)
        if self._lines.qsize() > BACKLOG:
            self._end("it sent messages faster than they could be read")
        if isinstance(message, dict) and "id" in message and not self._over:
            self._lines.put(line.removeprefix(b"\xef\xbb\xbf"))

    def _end(self, problem: str) -> None:
        if not self._over:
            self._over, self._problem = True, problem
            self._lines.put(b"")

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
    async def _client(self) -> AsyncIterator["Client"]:
        """`initialize` goes first: some older servers exit, or stay silent, on anything else."""
        opened = False
        try:
            async with client_of(self._transport(), "legacy") as client:
                opened = True
                yield client
        except Exception:
            if opened or self._over:
                raise
            async with client_of(self._transport()) as client:
                yield client

    @asynccontextmanager
    async def _transport(self) -> AsyncIterator[Any]:
        import asyncio

        import anyio
        from mcp.shared.message import SessionMessage
        from mcp.types import jsonrpc_message_adapter

        deliver, incoming = anyio.create_memory_object_stream[SessionMessage]()
        outgoing, collect = anyio.create_memory_object_stream[SessionMessage]()

        async def read() -> None:
            async with deliver:
                while True:
                    # A read that the first handshake leaves pending belongs to the second.
                    self._next = self._next or _on_a_thread(self._lines.get)
                    line, self._next = await asyncio.wrap_future(self._next), None
                    if not line:
                        return
                    try:
                        message = jsonrpc_message_adapter.validate_json(line, by_name=False)
                    except ValueError:
                        if "jsonrpc" in orjson.loads(line):  # Else it is a structured log line.
                            self._end("it sent a message that is not valid JSON-RPC")
                        continue
                    await deliver.send(SessionMessage(message))

        async def write() -> None:
            async for item in collect:
                text = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                await _blocking(partial(write_all, self._stdin, text.encode() + b"\n"))

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read)
            tasks.start_soon(write)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()


async def nothing(_: "Client") -> None:
    pass


async def _blocking(work: Callable[[], T]) -> T:
    import asyncio

    return await asyncio.wrap_future(_on_a_thread(work))


def _on_a_thread(work: Callable[[], T]) -> Future[T]:
    """A daemon thread, because a pool's threads would hold up our exit. It cannot be cancelled."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result
