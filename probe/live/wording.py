"""Puts a live run's status into words, the same in its own terminal and in any other."""

from collections.abc import Iterator, Mapping
from typing import Any

import orjson

from children import profile

VERDICTS = {
    "answerMatches": "the answer matches the oracle",
    "evidenceTraced": "each claim is traced to a field that was returned",
    "noUnsupportedClaims": "unsupportedConfidentClaims is empty",
    "outsideCallsMade": "the outside client made the three calls",
}
FIELDS = {
    "endpoint": "Endpoint",
    "commitment": "Commitment",
    "outsideCalls": "Outside calls",
    "deliverableSha256": "Deliverable SHA-256",
    "saltHex": "Salt",
    "canonicalJson": "Oracle",
}
NEXT_STEP = {
    "committed": "freeze DELIVERABLE.json",
    "frozen": "reveal {code}",
    "revealed": "cleanup {code}",
}
QUESTIONS = {
    "committed": "Path of the deliverable to freeze (or status, abort): ",
    "frozen": "Type {code} to reveal the oracle (or status, abort): ",
    "revealed": "Type {code} to erase the root and finish (or status, abort): ",
}


def invitation(status: Mapping[str, Any], variable: str) -> str:
    """What the outside party needs. The token is named by its variable only."""
    server = {
        "type": "http",
        "url": status["endpoint"],
        "headers": {"Authorization": f"Bearer ${{{variable}}}"},
    }
    configuration = orjson.dumps({"mcpServers": {"genesis": server}}, option=orjson.OPT_INDENT_2)
    return "\n".join(
        [
            f"Endpoint: {status['endpoint']}",
            f"Commitment: {status['commitment']}",
            f"App: {profile.APP_NAME}",
            f"Client configuration, with the bearer in {variable}:",
            configuration.decode(),
        ]
    )


def describe(status: Mapping[str, Any]) -> str:
    return "\n".join(_lines(status))


def question(status: Mapping[str, Any]) -> str:
    return QUESTIONS[status["state"]].format_map(status)


def next_step(status: Mapping[str, Any]) -> str | None:
    step = NEXT_STEP.get(status["state"])
    return step and f"Next: genesis-probe live {step.format_map(status)}"


def _lines(status: Mapping[str, Any]) -> Iterator[str]:
    yield f"Run {status['runId']}: {status['state']}"
    for key, label in FIELDS.items():
        if isinstance(value := status.get(key), dict):
            value = ", ".join(f"{name} {count}" for name, count in value.items())
        if value:
            yield f"{label}: {value}"
    if review := status.get("review"):
        yield f"Review: {'passed' if review['passed'] else 'FAILED'}"
        for name, meaning in VERDICTS.items():
            yield f"  {'yes' if review['verdicts'][name] else 'NO '}  {meaning}"
            yield from (f"         {reason}" for reason in review["reasons"].get(name, []))
    if "status" in status:
        yield f"Status: {status['status']} {status.get('failure', '')}".rstrip()
        yield f"Receipt: {status['receipt']}"
