"""Runs an MCP session of the official SDK on a thread of its own, for callers that block.

The SDK takes a second to import, so that happens on this thread too, while the server starts.
"""

import queue
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import AbstractAsyncContextManager, suppress
from importlib import import_module
from typing import TYPE_CHECKING, Any, TypeVar

from probe.clients.exchange import Exchange
from receipts.version import VERSION

if TYPE_CHECKING:
    from mcp import Client

T = TypeVar("T")
Jobs = queue.SimpleQueue[tuple[Any, Future[Any]] | None]
CLIENT_NAME = "genesis-probe"

_importing = threading.Lock()


def preload(module: str) -> None:
    """Import under a lock: two threads that enter one import cycle get half-made modules."""
    with _importing:
        import_module(module)


class Broken(Exception):
    """The session ended, or its server did not speak MCP."""


class Session:
    """A connection to one MCP server. A subclass supplies the transport."""

    def __init__(self) -> None:
        #: The record of the current connection.
        self.exchange = Exchange()
        self._jobs: Jobs = queue.SimpleQueue()
        self._ended: Future[None] | None = None

    @property
    def problem(self) -> str:
        """Why the session failed, in fixed words."""
        return self.exchange.problem or "its session ended, or its reply was not valid MCP"

    @property
    def may_retry(self) -> bool:
        """Whether another attempt to connect could succeed."""
        raise NotImplementedError

    def connect(self) -> bool:
        """Open the session unless it is open."""
        if self._ended and not self._ended.done():
            return True
        return self.may_retry and self._open()

    def use(self, work: Callable[["Client"], Awaitable[T]]) -> T:
        """Run `work` with the client, and block until it is done."""
        if self._ended is None and not self.connect():
            raise Broken
        return self._submit(work)

    def close(self) -> None:
        self._jobs.put(None)

    def _client(self) -> AbstractAsyncContextManager["Client"]:
        raise NotImplementedError

    def _open(self) -> bool:
        self._jobs, self._ended = queue.SimpleQueue(), Future()
        threading.Thread(target=self._serve, args=(self._jobs, self._ended), daemon=True).start()
        try:
            self._submit(nothing)
        except Broken:
            return False
        return True

    def _submit(self, work: Callable[["Client"], Awaitable[T]]) -> T:
        assert self._ended is not None
        result: Future[Any] = Future()
        self._jobs.put((work, result))
        wait((result, self._ended), return_when=FIRST_COMPLETED)
        if not result.done():
            raise Broken
        value: T = result.result()
        return value

    def _serve(self, jobs: Jobs, ended: Future[None]) -> None:
        async def serve() -> None:
            async with self._client() as client:
                while job := await blocking(jobs.get):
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


def client_of(
    transport: AbstractAsyncContextManager[Any], mode: str = "auto", name: str = CLIENT_NAME
) -> "Client":
    """The SDK's client. It offers no capability, so it sees the tools that every client gets."""
    from mcp import Client
    from mcp.types import Implementation

    identity = Implementation(name=name, version=VERSION)
    return Client(transport, client_info=identity, cache=None, mode=mode)


async def nothing(_: "Client") -> None:
    pass


async def blocking(work: Callable[[], T]) -> T:
    import asyncio

    return await asyncio.wrap_future(on_a_thread(work))


def on_a_thread(work: Callable[[], T]) -> Future[T]:
    """Run `work` on a daemon thread, since a pool would delay our exit. It cannot be stopped."""
    result: Future[T] = Future()
    result.set_running_or_notify_cancel()

    def run() -> None:
        try:
            result.set_result(work())
        except Exception as error:
            result.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return result
