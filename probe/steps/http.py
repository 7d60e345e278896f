"""A step that makes one HTTP request to a listener of this run."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

import httpx2
import orjson

from probe.engine.faults import Halt
from probe.engine.journey import failed
from probe.engine.open_gate import OpenGate
from probe.plan.model import Step
from probe.plan.rules import ports_in
from probe.steps.expect import excerpt, satisfied, strings_in
from probe.steps.failure import blame
from receipts.jsonio import MAX_BYTES

#: No proxy, so that a bearer goes to its URL alone. Plans have no https, so no certificates load.
CLIENT: dict[str, Any] = {"trust_env": False, "verify": False}
#: The moment to check the listener's owner again: it may have changed hands since the first check.
CONNECTED = "connection.connect_tcp.complete"
REFUSALS = (401, 403)


class Response(NamedTuple):
    status: int
    headers: bytes
    body: bytes


def take(gate: OpenGate, step: Step) -> None:
    run, url = gate.run, gate.expand(str(step.http))
    child = next(iter(ports_in(str(step.http).split("/")[2].partition("?")[0])), None)
    headers, body = gate.expand(step.headers), gate.expand(step.body)
    if step.bearer:
        headers = {name: v for name, v in headers.items() if name.lower() != "authorization"}
        headers["Authorization"] = f"Bearer {gate.secrets[step.bearer].strip()}"
    if isinstance(body, dict) and "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = "application/json"
    try:
        content = orjson.dumps(body) if isinstance(body, dict) else body and body.encode()
    except (orjson.JSONEncodeError, UnicodeError):
        raise Halt(failed(child, "its `body` cannot be sent as JSON or UTF-8")) from None
    method = step.method or ("GET" if body is None else "POST")
    request = partial(
        fetch, method, url, headers, content or None, partial(gate.check_owner, url, child)
    )
    response = run.call(
        request, failed(child, "time ran out before the response ended"), step.timeout
    )
    if isinstance(response, str):
        raise blame(gate, child, response)
    scan(gate, child or str(step.name), response)
    text = response.body.decode(errors="replace")
    wanted = range(200, 300) if step.expect_status is None else [step.expect_status]
    if response.status not in wanted or not satisfied(gate.expand(step.expect), [text]):
        raise Halt(failed(child, f"it answered {response.status} with {excerpt(run.finder, text)}"))


def fetch(
    method: str,
    url: str,
    headers: Mapping[str, str],
    content: bytes | None,
    check_owner: Callable[[], None],
    reads: Callable[[int], bool] = lambda _: True,
    seconds: float | None = None,
) -> Response | str:
    """The response, or why there is none. No redirect is followed.

    `check_owner` raises to stop the request. The body is read if `reads(status)`.
    """

    def trace(event: str, _: object) -> None:
        if event == CONNECTED:
            check_owner()

    check_owner()
    try:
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
    except (httpx2.LocalProtocolError, httpx2.InvalidURL, UnicodeError):
        return "the request's method, URL or a header holds a character that HTTP forbids"
    except httpx2.HTTPError:
        return "it gave no whole HTTP response"


def header_lines(response: httpx2.Response) -> bytes:
    lines = [b": ".join(header) for header in response.headers.raw]
    return b"\n".join([response.reason_phrase.encode(), *lines])


def scan(gate: OpenGate, owner: str, response: Response) -> None:
    """JSON is scanned decoded as well, because its escapes can hide a secret."""
    parts = [response.headers, response.body]
    if b"\\" in response.body:
        with suppress(orjson.JSONDecodeError):
            parts.append(strings_in(orjson.loads(response.body)))
    for secret in gate.run.finder.leaks(b"\0".join(parts)):
        gate.run.leak(owner, "result", secret)
