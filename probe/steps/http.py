"""Takes a step that makes one HTTP request to a listener of this run."""

from functools import partial

import orjson

from probe.clients.sessions import secrets_of
from probe.plan.model import Step
from probe.runtime.faults import Halt, failed, out_of_time
from probe.runtime.feature import Feature, Taker
from probe.runtime.open_gate import OpenGate, owner_of
from probe.runtime.run import Run
from probe.steps.expect import excerpt, satisfied
from probe.steps.failure import blame
from receipts.codes import Code


class HttpSteps(Feature):
    @property
    def steps(self) -> dict[str, Taker]:
        return {"http": take}


def take(run: Run, gate: OpenGate, step: Step) -> None:
    from probe.clients.http import fetch  # It is slow to import, so the children start first.

    url = gate.expand(str(step.http))
    child = owner_of(str(step.http))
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
        fetch, method, url, headers, content or None, partial(gate.objection, url, child)
    )
    late = out_of_time(Code.STEP_FAILED, child, "time ran out before the response ended")
    response = run.waiting.call(request, late, step.timeout)
    if isinstance(response, str):
        raise blame(run.processes, run.waiting, child, response)
    response.scan(secrets_of(run, child or str(step.name)))
    run.waiting.loop.run_posted()
    text = response.body.decode(errors="replace")
    wanted = range(200, 300) if step.expect_status is None else [step.expect_status]
    if response.status not in wanted or not satisfied(gate.expand(step.expect), [text]):
        raise Halt(
            failed(child, f"it answered {response.status} with {excerpt(run.tracked.finder, text)}")
        )
