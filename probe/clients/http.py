"""Makes one HTTP request to a listener, after checking who owns the listener."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

import httpx2

from probe.clients.replies import ReplyScanner, Secrets
from receipts.jsonio import MAX_BYTES

#: No proxy, so that a bearer goes to its URL alone. Plans have no https, so no certificates load.
CLIENT: dict[str, Any] = {"trust_env": False, "verify": False}
#: The moment to check the listener's owner again: it may have changed hands since the first check.
CONNECTED = "connection.connect_tcp.complete"
REFUSALS = (401, 403)

#: Says why nothing may be sent to the listener right now, or returns None.
Objection = Callable[[], str | None]


class NotSent(Exception):
    """The owner check stopped a request. `str()` says why."""


class Response(NamedTuple):
    status: int
    headers: bytes
    body: bytes

    def scan(self, secrets: Secrets) -> None:
        scanner = ReplyScanner(secrets, self.headers)
        scanner.feed(self.body)
        scanner.feed(b"")
        scanner.decode(self.body)


def fetch(
    method: str,
    url: str,
    headers: Mapping[str, str],
    content: bytes | None,
    objection: Objection,
    reads: Callable[[int], bool] = lambda _: True,
    seconds: float | None = None,
) -> Response | str:
    """The response, or why there is none. The body is read if `reads(status)`.

    No redirect is followed.
    """

    def trace(event: str, _: object) -> None:
        if event == CONNECTED:
            check_owner(objection)

    try:
        check_owner(objection)
        with (
            httpx2.Client(timeout=seconds, **CLIENT) as client,
            client.stream(
                method, url, headers=headers, content=content, extensions={"trace": trace}
            ) as response,
        ):
            body = bytearray()
            for chunk in response.iter_bytes() if reads(response.status_code) else ():
                body += chunk
                if len(body) > MAX_BYTES:
                    return "its response is larger than the limit of 16 MiB"
            return Response(response.status_code, header_lines(response), bytes(body))
    except NotSent as reason:
        return str(reason)
    except (httpx2.LocalProtocolError, httpx2.InvalidURL, UnicodeError):
        return "the request's method, URL or a header holds a character that HTTP forbids"
    except httpx2.HTTPError:
        return "it gave no whole HTTP response"


def check_owner(objection: Objection) -> None:
    if reason := objection():
        raise NotSent(reason)


def header_lines(response: httpx2.Response) -> bytes:
    lines = [b": ".join(header) for header in response.headers.raw]
    return b"\n".join([response.reason_phrase.encode(), *lines])
