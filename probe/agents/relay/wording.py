"""Words the status of a relay for its operator."""

from typing import Any

from receipts.escaping import printable

#: What a relay's control socket is listed under.
KIND = "relay"


def describe(status: dict[str, Any]) -> str:
    """A status for a person. The review is an agent's text, so it is set off and made inert."""
    if "code" not in status:
        return f"The relay is {status['state']} (phase {status['phase']})."
    review = printable(status["review"].expandtabs())
    lines = [
        f"Phase {status['phase']}, review {status['round']}: {status['verdict']}",
        f"Artifact: {status['artifact']}",
        f"SHA-256:  {status['artifactSha256']}",
        *(f"  | {line}" for line in review.splitlines()),
        f"To go on: genesis-probe relay ack {status['code']}",
    ]
    return "\n".join(lines)
