"""A step that makes one HTTP request to a listener of this run."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

import httpx2
import orjson

from probe.engine.faults import Halt
from probe.engine.journey import failed
from probe.engine.open_gate import OpenGate, address_of
from probe.plan.model import Step
from probe.plan.rules import ports_in
from probe.steps.expect import satisfied
from receipts.jsonio import MAX_BYTES


class Response(NamedTuple):
    status: int
    headers: bytes
    body: bytes


def take(gate: OpenGate, step: Step) -> None:
    run, url = gate.run, gate.expand(str(step.http))
    child = next(iter(ports_in(str(step.http).split("/")[:3])), None)
    headers, body = gate.expand(step.headers), gate.expand(step.body)
    if step.bearer:
        headers["Authorization"] = f"Bearer {gate.secrets[step.bearer]}"
    if isinstance(body, dict) and "content-type" not in map(str.lower, headers):
        headers["Content-Type"] = "application/json"
    content = orjson.dumps(body) if isinstance(body, dict) else body and body.encode()
    method = step.method or ("GET" if body is None else "POST")
    gate.check_owner(url, child)
    late = failed(child, "time ran out before the response ended")
    response = run.call(partial(fetch, method, url, headers, content or None), late, step.timeout)
    if response is None:
        raise Halt(
            failed(child, f"port {address_of(url)[1]} gave no HTTP response of 16 MiB or less")
        )
    for secret in run.finder.leaks(response.headers + b"\0" + response.body):
        run.leak(child or str(step.name), "result", secret)
    text = response.body.decode(errors="replace")
    wanted = range(200, 300) if step.expect_status is None else [step.expect_status]
    if response.status not in wanted or not satisfied(gate.expand(step.expect), [text]):
        shown = run.finder.mask(text)[:1000]
        raise Halt(failed(child, f"it answered {response.status} with {shown!r}"))


def fetch(
    method: str,
    url: str,
    headers: Mapping[str, str],
    content: bytes | None,
    read_body: bool = True,
    seconds: float | None = None,
) -> Response | None:
    """No proxy is used and no redirect followed, so that a bearer goes to this URL alone."""
    try:
        with (
            httpx2.Client(trust_env=False, timeout=seconds) as client,
            client.stream(method, url, headers=headers, content=content) as response,
        ):
            body = bytearray()
            for chunk in response.iter_bytes() if read_body else ():
                body += chunk
                if len(body) > MAX_BYTES:
                    return None
            lines = b"\n".join(b": ".join(header) for header in response.headers.raw)
            return Response(response.status_code, lines, bytes(body))
    except (httpx2.HTTPError, httpx2.InvalidURL, UnicodeError):
        return None


def answers(url: str) -> bool:
    response = fetch("GET", url, {}, None, read_body=False, seconds=5)
    return response is not None and response.status < 400
