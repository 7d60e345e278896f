import asyncio
import gzip
import http.client
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest.mock import AsyncMock

import pytest

from probe.egress import loopback
from probe.egress.proxy import Proxy, _body

KEY = "made-up-real-key-0123456789"


class Upstream(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        if self.headers["Transfer-Encoding"]:
            while size := int(self.rfile.readline(), 16):
                body += self.rfile.read(size + 2)[:-2]
        self.server.seen.append((self.path, self.headers, body))
        self.server.respond(self)

    do_GET = do_POST

    def start(self, status=200, **headers):
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def log_message(self, *_):
        pass


@pytest.fixture
def upstream():
    with ThreadingHTTPServer(("127.0.0.1", 0), Upstream) as server:
        server.seen, server.respond = [], lambda handler: handler.start(201)
        server.url = f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def proxy(upstream):
    made = Proxy()
    made.open(lambda: f"{upstream.url}/base/", KEY)
    yield made
    made.close()


def ask(proxy, path="/v1/x", headers=None, body=b"hello", method="POST"):
    connection = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=20)
    headers = {"x-api-key": proxy.placeholder("a")} if headers is None else headers
    connection.request(method, path, body, headers | {"Connection": "close"})
    return connection.getresponse()


@pytest.mark.parametrize(("name", "lead"), [("Authorization", "Bearer "), ("X-Api-Key", "")])
def test_the_placeholder_is_traded_for_the_key(proxy, upstream, name, lead):
    headers = {name: lead + proxy.placeholder("a"), "Api-Key": "stray", "X-Other": "kept"}
    assert ask(proxy, "/v1/x?q=%20", headers).status == 201
    [(path, seen, body)] = upstream.seen
    assert (path, body) == ("/base/v1/x?q=%20", b"hello")
    assert (seen[name], seen["Api-Key"], seen["X-Other"]) == (lead + KEY, None, "kept")
    assert seen["Host"] == upstream.url.removeprefix("http://")
    assert proxy.forwarded == {"a": 1}


def test_a_wrong_placeholder_gets_a_local_401(proxy, upstream):
    right, other = proxy.placeholder("a"), Proxy()
    wrong = ["", right[:-1], right + "x", KEY, other.placeholder("a"), "é"]
    other.close()
    attempts = [{}, {"Authorization": right}, *({"x-api-key": value} for value in wrong)]
    assert {ask(proxy, headers=headers).status for headers in attempts} == {401}
    assert (upstream.seen, proxy.refused, proxy.forwarded) == ([], len(attempts), {})


@pytest.mark.parametrize("status", [401, 400, 502])
def test_a_refusal_reaches_a_child_that_is_still_sending(proxy, upstream, status):
    upstream.shutdown()
    upstream.server_close()
    how = {401: {"headers": {}}, 400: {"path": "/../x"}, 502: {}}[status]
    response = ask(proxy, body=bytes(20_000_000), **how)
    assert (response.status, b"proxy_error" in response.read()) == (status, True)


def test_a_refusal_does_not_wait_for_ever_for_a_body(proxy, monkeypatch):
    monkeypatch.setattr(loopback, "BODY_PATIENCE", 0.01)
    assert ask(proxy, headers={"Content-Length": "9"}, body=None).status == 401


def test_an_answer_waits_for_the_body_once_and_not_for_each_piece(monkeypatch):
    async def app(scope, receive, send):
        for part in ("start", "body", "body"):
            await send({"type": f"http.response.{part}"})

    monkeypatch.setattr(loopback, "BODY_PATIENCE", 0.01)
    stalled, send = AsyncMock(side_effect=asyncio.Event().wait), AsyncMock()
    asyncio.run(loopback._answer_after_body(app, {}, stalled, send))
    assert (stalled.call_count, send.await_count) == (1, 3)


def test_an_upstream_that_is_not_there_gives_a_refusal(proxy, upstream):
    proxy._locate = lambda: None
    assert (ask(proxy).status, proxy.refused, upstream.seen) == (502, 1, [])


def test_a_path_cannot_leave_the_upstream(proxy, upstream):
    for path in ("/../x", "/a/%2e%2E/x", "/..;/x", f"{upstream.url}/x", "*"):
        assert ask(proxy, path).status == 400
    assert (upstream.seen, proxy.refused) == ([], 5)


def test_a_redirect_is_neither_followed_nor_passed_on(proxy, upstream):
    upstream.respond = lambda handler: handler.start(307, Location=f"{upstream.url}/moved")
    response = ask(proxy)
    assert (response.status, response.headers["Location"], len(upstream.seen)) == (502, None, 1)


def test_bodies_stream_both_ways(proxy, upstream):
    first_read = threading.Event()

    def respond(handler):
        handler.start()
        handler.wfile.write(b"data: one\n")
        first_read.wait()
        handler.wfile.write(b"data: two\n")

    upstream.respond = respond
    response = ask(proxy, body=iter([b"a" * 300_000, b"b"]))
    assert response.readline() == b"data: one\n"
    first_read.set()
    assert response.read() == b"data: two\n"
    assert upstream.seen[0][2] == b"a" * 300_000 + b"b"


def test_an_echoed_key_is_withheld_even_when_split(proxy, upstream):
    first_read = threading.Event()

    def respond(handler):
        handler.start(401, X_Echo=KEY)
        handler.wfile.write(f"bad key\n{KEY[:9]}".encode())
        first_read.wait()
        handler.wfile.write(f"{KEY[9:]} {KEY[:4]}".encode())

    upstream.respond = respond
    response = ask(proxy)
    assert (response.headers["X-Echo"], response.readline()) == ("[key withheld]", b"bad key\n")
    first_read.set()
    assert response.read() == b"[key withheld] made"


def test_a_compressed_echo_is_withheld(proxy, upstream):
    def respond(handler):
        handler.start(Content_Encoding="gzip")
        handler.wfile.write(gzip.compress(KEY.encode()))

    upstream.respond = respond
    assert ask(proxy).read() == b"[key withheld]"


def test_a_cut_stream_does_not_look_whole(proxy, upstream):
    def respond(handler):
        handler.start(Content_Length="100")
        handler.wfile.write(b"part")

    upstream.respond = respond
    with pytest.raises(http.client.IncompleteRead):
        ask(proxy).read()


@pytest.mark.parametrize("ending", ["child", "run"])
def test_the_upstream_stream_ends_with_the_child_or_the_run(proxy, upstream, ending):
    ended = threading.Event()

    def respond(handler):
        handler.start()
        handler.rfile.read()
        ended.set()

    upstream.respond = respond
    response = ask(proxy, body=None, method="GET")
    (response if ending == "child" else proxy).close()
    assert ended.wait(20)


def test_it_listens_only_while_open():
    proxy = Proxy()
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(ConnectionRefusedError):
            ask(proxy)
        proxy.open(lambda: f"http://127.0.0.1:{closed.getsockname()[1]}", KEY)
        assert ask(proxy).status == 502
    proxy.close()
    with pytest.raises(ConnectionRefusedError):
        ask(proxy)


def test_a_body_that_its_child_cut_short_does_not_reach_the_upstream_as_whole():
    async def upload():
        async def receive():
            return {"type": "http.disconnect", "body": b""}

        return [chunk async for chunk in _body(receive, asyncio.Event())]

    with pytest.raises(ConnectionAbortedError):
        asyncio.run(upload())
