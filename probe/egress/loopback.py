"""Serves one ASGI application from the runner, on a loopback port and a thread of its own."""

import asyncio
import socket
import threading
from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager, suppress
from functools import partial
from typing import Any

import uvicorn

Message = dict[str, Any]
Receive = Callable[[], Awaitable[Message]]
Send = Callable[[Message], Awaitable[None]]
App = Callable[..., Awaitable[None]]

#: Seconds for which an answer waits for the rest of its request.
BODY_PATIENCE = 5.0


class LoopbackServer:
    """Its address is fixed at once, and it listens only from `start`."""

    def __init__(self) -> None:
        self.socket = socket.socket()
        self.socket.bind(("127.0.0.1", 0))
        self.port: int = self.socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        self._thread: threading.Thread | None = None

    def start(self, app: App, lifespan: AbstractAsyncContextManager[Any]) -> None:
        """Serve `app` until `close`. `lifespan` is entered around that, on the server's thread."""
        config = uvicorn.Config(
            partial(_answer_after_body, app),
            interface="asgi3",
            http="h11",
            ws="none",
            lifespan="off",
            log_config=None,
            log_level="critical",
            server_header=False,
            date_header=False,
            timeout_graceful_shutdown=0,
        )
        self._server = uvicorn.Server(config)

        async def serve() -> None:
            async with lifespan:
                await self._server.serve([self.socket])

        self.socket.listen()
        self._thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
        self._thread.start()

    def close(self) -> None:
        if self._thread:
            self._server.should_exit = True
            self._thread.join(5)
        self.socket.close()


async def _answer_after_body(app: App, scope: Message, receive: Receive, send: Send) -> None:
    """Discard what `app` has not read of a request, before its answer begins.

    Closing a socket with unread data resets it, and the client would get that instead of a refusal.
    """
    unread = True

    async def noting() -> Message:
        nonlocal unread
        message = await receive()
        unread = message.get("more_body", False)
        return message

    async def sending(message: Message) -> None:
        if message["type"] == "http.response.start":
            with suppress(TimeoutError):
                async with asyncio.timeout(BODY_PATIENCE):
                    while unread:
                        await noting()
        await send(message)

    await app(scope, noting, sending)
