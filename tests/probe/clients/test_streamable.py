"""What a session over HTTP sends, and what it says went wrong."""

import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import httpx2
import pytest

from probe.clients.exchange import Exchange
from probe.clients.http import NotSent
from probe.clients.replies import Secrets
from probe.clients.streamable import HttpServer, HttpSession, _CheckedTransport
from probe.secrets.finder import Finder

SERVER = HttpServer(
    "http://127.0.0.1/mcp", None, lambda: None, Secrets(lambda: Finder({}), print, print)
)


@pytest.fixture
def replies(monkeypatch):
    """The batch that answers each request. No socket is opened."""
    batch = []

    async def respond(*_):
        return httpx2.Response(200, json=batch)

    monkeypatch.setattr(httpx2.AsyncHTTPTransport, "handle_async_request", respond)
    return batch


def ping(server):
    exchange = Exchange()

    async def post():
        transport = _CheckedTransport(server, exchange)
        async with httpx2.AsyncClient(transport=transport, trust_env=False, timeout=60) as http:
            await http.post(server.url, json={"jsonrpc": "2.0", "id": 1, "method": "ping"})

    asyncio.run(post())
    return exchange


@pytest.mark.parametrize(("status", "hinted"), [(401, True), (403, True), (500, False)])
def test_only_a_refusal_gets_the_hint_about_the_bearer(status, hinted):
    session = HttpSession(SERVER, "; name its bearer")
    session.exchange.status = status
    assert session.problem.endswith("; name its bearer") is hinted


def test_a_stray_reply_after_the_answer_is_no_problem_of_the_request(replies):
    replies += [{"jsonrpc": "2.0", "id": number, "result": {}} for number in (1, 2)]
    exchange = ping(SERVER)
    assert (exchange.answers, exchange.problem) == ({"ping": replies[0]}, "")


def test_an_objection_stops_the_request_and_gives_its_reason(replies):
    with pytest.raises(NotSent, match="a stranger's"):
        ping(SERVER._replace(objection=lambda: "a stranger's"))


@pytest.mark.namespace
def test_nothing_is_sent_to_a_listener_that_changed_hands_after_the_first_check():
    objections = iter([None, "a stranger's"])

    def hang_up():
        caller, _ = listener.accept()
        caller.shutdown(socket.SHUT_WR)
        return caller

    with socket.create_server(("127.0.0.1", 0)) as listener, ThreadPoolExecutor(1) as pool:
        listener.settimeout(60)
        accepted = pool.submit(hang_up)
        url = f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
        with pytest.raises((NotSent, httpx2.TransportError)) as failure:
            ping(SERVER._replace(url=url, objection=lambda: next(objections)))
        with accepted.result() as caller, suppress(BlockingIOError):
            assert caller.recv(4096, socket.MSG_DONTWAIT) == b""
    assert failure.type is NotSent
