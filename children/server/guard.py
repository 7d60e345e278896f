"""Checks each request's host, origin and bearer. The SDK would admit any loopback origin."""

import hmac
from collections.abc import Mapping

from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse, Response
from starlette.types import ASGIApp, Receive, Scope, Send

from children.logbook import Logbook

PATH = "/mcp"
#: The key of the request's scope that says whose bearer it carried.
CALLER = "genesis.caller"


class Guard:
    def __init__(self, app: ASGIApp, port: int, bearers: Mapping[str, str], log: Logbook) -> None:
        self._app = app
        self._hosts = {f"127.0.0.1:{port}", f"localhost:{port}"}
        self._bearers = bearers
        self._log = log

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        headers = Headers(scope=scope)
        caller = self._caller(headers)
        if refusal := self._refusal(headers, caller, scope["path"]):
            self._log.note("request refused", status=refusal.status_code)
            await refusal(scope, receive, send)
        else:
            await self._app({**scope, CALLER: caller}, receive, send)

    def _caller(self, headers: Headers) -> str | None:
        scheme, _, token = ",".join(headers.getlist("authorization")).partition(" ")
        for caller, bearer in self._bearers.items():
            if hmac.compare_digest(token.encode(), bearer.encode()) and scheme.lower() == "bearer":
                return caller
        return None

    def _refusal(self, headers: Headers, caller: str | None, path: str) -> Response | None:
        if ",".join(headers.getlist("host")).lower() not in self._hosts:
            return PlainTextResponse("The Host header must name this loopback endpoint.\n", 403)
        if "origin" in headers:
            return PlainTextResponse("A request with an Origin header is refused.\n", 403)
        if caller is None:
            challenge = {"WWW-Authenticate": "Bearer"}
            return PlainTextResponse("The bearer is missing or wrong.\n", 401, challenge)
        if path != PATH:
            return PlainTextResponse(f"The endpoint is {PATH}.\n", 404)
        return None
