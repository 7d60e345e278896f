"""Words the prompts of a relay for its agents, and its status for its operator."""

from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

from receipts.escaping import printable

#: What a relay's control socket is listed under.
KIND = "relay"

VERDICT_RULE = "End your reply with the line `VERDICT: approve` or `VERDICT: block`."
INTERRUPTED = (
    "Your last turn was interrupted. Its output is untrusted and was discarded, with any changes "
    "that it made: do not rely on it, and do the whole of what follows."
)


def moved(cwd: Path) -> str:
    return (
        f"This work was resumed in a new folder, {cwd}. The artifacts that were handed in are "
        "restored there; no other change to a file is."
    )


def production(task: str, path: Path, directions: Sequence[str], blocked_by: str | None) -> str:
    prompt = f"{task}\n\nThe artifact is {path}."
    if blocked_by is not None:
        return f"{prompt} The reviewer blocked it, so change it. The review:\n\n{blocked_by}"
    return "\n\n".join([prompt, *(f"A direction from the owner: {text}" for text in directions)])


def review(task: str, path: Path) -> str:
    return f"{task}\n\nThe artifact is {path}; do not change it. {VERDICT_RULE}"


def question(text: str) -> str:
    return (
        "The owner has a question about your last review. Answer it, and change no file. "
        f"Your verdict stands, so give none.\n\n{text}"
    )


def describe(status: dict[str, Any]) -> str:
    """A status for a person."""
    lines = [f"The relay is {status['state']} (phase {status['phase']})."]
    if "code" in status:
        lines = [
            f"Phase {status['phase']}, review {status['round']}: {status['verdict']}",
            f"Artifact: {printable(status['artifact'])}",
            f"SHA-256:  {status['artifactSha256']}",
            *quoted(status["review"]),
        ]
    for asked in status.get("questions", ()):
        lines += ["You asked:", *quoted(asked["question"]), "The answer:", *quoted(asked["answer"])]
    for text in status.get("directions", ()):
        lines += ["Recorded for the next phase:", *quoted(text)]
    if status.get("answering"):
        lines.append("The reviewer is answering a question.")
    if "code" in status:
        lines.append(f"To go on: genesis-probe relay ack {status['code']}")
    return "\n".join(lines)


def outcome(action: object, reply: dict[str, Any]) -> str:
    """What a person sees after a request that was not refused."""
    if action == "ask":
        return "\n".join(["The reviewer's answer:", *quoted(reply["answer"])])
    if action == "direct":
        return "Recorded. The producer gets it when the next phase opens."
    return describe(reply)


def quoted(text: str) -> Iterator[str]:
    """It may be an agent's text, so it is set off and made inert."""
    return (f"  | {line}" for line in printable(text.expandtabs()).splitlines())
