"""Speaks MCP over the pipes of a server that the run starts. The SDK would start it itself."""

import json
import os
import queue
import re
import time
from collections.abc import AsyncIterator, Callable
from concurrent.futures import Future
from contextlib import asynccontextmanager, suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from probe.clients.exchange import Message, is_reply, messages_in
from probe.clients.replies import ReplyScanner, Secrets
from probe.clients.session import Session, blocking, client_of, on_a_thread
from receipts.jsonio import MAX_BYTES

if TYPE_CHECKING:
    from mcp import Client

#: Messages that may wait to be read.
BACKLOG = 1000
#: Seconds for the real answer to follow something that may have been a broken one.
SECOND_CHANCE = 5.0
#: The same after a parse error, which a well-formed notification hardly ever gets.
BRIEF_CHANCE = 1.0
PARSE_ERROR = -32700
#: `jsonrpc` as a key: in JSON, or as Python and Node print an object.
_JSONRPC_KEY = re.compile(rb"""["']jsonrpc\\?["']\s*:|jsonrpc(: ?|=)["']2\.0""")


class StdioSession(Session):
    """`receive` takes the server's stdout. What is not protocol goes on to `other_output`."""

    def __init__(self, secrets: Secrets, other_output: Callable[[bytes], object]) -> None:
        super().__init__()
        self.their_stdin, self._stdin = os.pipe()
        self._scanner, self._other_output = ReplyScanner(secrets), other_output
        self._messages: queue.SimpleQueue[Message | None] = queue.SimpleQueue()
        self._next: Future[Message | None] | None = None
        self._partial = bytearray()
        self._heard_at = 0.0
        self._too_long = False
        #: Why the session is over.
        self._ending = ""
        #: Something that needs no answer has been sent since the last answer.
        self._notified = False
        #: The request that seems to have had a broken answer, its deadline, and what was wrong.
        self._doubt: tuple[Message, float, str] | None = None

    @property
    def problem(self) -> str:
        return self._ending or super().problem

    @property
    def may_retry(self) -> bool:
        """A pipe carries one session."""
        return self._ended is None

    def close(self) -> None:
        """End the server's input, which is how the protocol asks it to exit."""
        super().close()
        null = os.open(os.devnull, os.O_WRONLY)
        os.dup2(null, self._stdin, inheritable=False)  # The session's thread may still write.
        os.close(null)

    def receive(self, chunk: bytes) -> None:
        """Take a piece of the server's stdout, or b"" at its end."""
        self._heard_at = time.monotonic()
        if self._too_long:
            self._scanner.feed(chunk)
            return
        self._partial += chunk
        if b"\n" in chunk or not chunk:
            *lines, self._partial = (self._partial + (b"" if chunk else b"\n")).split(b"\n")
            self._take_lines([bytes(line) + b"\n" for line in lines if line])
        if len(self._partial) > MAX_BYTES:
            self._too_long = True
            self._scanner.feed(bytes(self._partial))
            self._partial.clear()
            self._end("it sent a line longer than the limit of 16 MiB")
        elif not chunk:
            self._scanner.feed(b"")
            self._end("it closed its output")

    def _take_lines(self, lines: list[bytes]) -> None:
        protocol, other, messages = bytearray(), bytearray(), []
        for line in lines:
            value = self._scanner.decode(line)
            found = messages_in(value)
            broken = not found and _resembles_reply(line, value)
            if broken:
                self._suspect("it sent a reply that is not one line of JSON-RPC", SECOND_CHANCE)
            messages += found
            (protocol if found or (broken and line.startswith(b"{")) else other).extend(line)
        if protocol:  # Scanned first, so that a leak is on record before its step ends.
            self._scanner.feed(bytes(protocol))
        if other:
            self._other_output(bytes(other))
        for message in messages:
            self._take(message)

    def _take(self, message: Message) -> None:
        """Queue answers and requests for the SDK. Drop the rest, so no flood delays an answer."""
        if self.exchange.received(message):
            self._notified = False
        elif is_reply(message):
            return self._take_stray(message)
        if self._messages.qsize() > BACKLOG:
            self._end("it sent messages faster than they could be read")
        if "id" in message and not self._ending:
            self._messages.put(message)
        return None

    def _take_stray(self, reply: Message) -> None:
        """Judge a reply that answers no request. Many servers wrongly answer notifications."""
        error = reply.get("error")
        if reply.get("id") is not None or not isinstance(error, dict):
            self._suspect("it sent a reply whose id is not the request's", SECOND_CHANCE)
            return
        problem = "it sent an error with no id, which answers no request"
        if self._notified:
            brief = error.get("code") == PARSE_ERROR
            self._suspect(problem, BRIEF_CHANCE if brief else SECOND_CHANCE)
        elif self.exchange.waiting:
            self._end(problem)

    def _suspect(self, problem: str, seconds: float) -> None:
        """End the session with `problem` unless the real answer comes within `seconds`."""
        if (waiting := self.exchange.waiting) and not (self._doubt and self._doubt[0] is waiting):
            self._doubt = waiting, time.monotonic() + seconds, problem

    def _end(self, problem: str) -> None:
        if not self._ending:
            self._ending = problem
            self._messages.put(None)

    def _next_message(self) -> Message | None:
        """Wait for a message; None ends the session. It also times out a broken answer."""
        while True:
            with suppress(queue.Empty):
                return self._messages.get(timeout=BRIEF_CHANCE / 4)
            waiting, now = self.exchange.waiting, time.monotonic()
            if (doubt := self._doubt) and doubt[0] is waiting and doubt[1] < now:
                self._end(doubt[2])
            silent = now - self._heard_at > SECOND_CHANCE
            if waiting and silent and _resembles_reply(bytes(self._partial)):
                self._end("it sent a reply with no newline after it")

    @asynccontextmanager
    async def _client(self) -> AsyncIterator["Client"]:
        """Connect with `initialize` first: some older servers exit or hang on anything else."""
        opened = False
        try:
            async with client_of(self._transport(), "legacy") as client:
                opened = True
                yield client
        except Exception:
            if opened or self._ending:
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
                    self._next = self._next or on_a_thread(self._next_message)
                    message, self._next = await asyncio.wrap_future(self._next), None
                    if message is None:
                        return
                    try:
                        valid = jsonrpc_message_adapter.validate_python(message, by_name=False)
                    except ValueError:
                        self._end("it sent a message that is not valid JSON-RPC")
                    else:
                        await deliver.send(SessionMessage(valid))

        async def write() -> None:
            async for item in collect:
                text = item.message.model_dump_json(by_alias=True, exclude_unset=True)
                await blocking(partial(self._send, text))

        async with anyio.create_task_group() as tasks:
            tasks.start_soon(read)
            tasks.start_soon(write)
            yield incoming, outgoing
            tasks.cancel_scope.cancel()

    def _send(self, text: str) -> None:
        message = json.loads(text)
        self._notified |= "id" not in message or is_reply(message)
        self.exchange.sent(message)
        with open(self._stdin, "wb", closefd=False) as stdin:
            stdin.write(text.encode() + b"\n")


def _resembles_reply(line: bytes, value: Any = None) -> bool:
    """Whether a line that is no JSON-RPC message was meant as a reply, and not as a log line."""
    if isinstance(value, dict):
        return "id" in value and value.keys() - {"id"} in ({"result"}, {"error"})
    has_key = _JSONRPC_KEY.search(line) is not None
    return has_key and b'"method"' not in line and b"'method'" not in line
