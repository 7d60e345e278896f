"""Defines what an audit finds. It holds a server's own text, so it is private."""

from typing import Any, Literal

import msgspec

from probe.report.footprint import Actor
from receipts.packages import Package

Status = Literal["audited", "failed", "skipped"]
Calls = Literal["all", "read-only", "none"]
Outcome = Literal["answered", "erred", "refused", "timed-out", "crashed", "not-called"]
Kind = Literal[
    "read-only-tool-wrote",
    "closed-world-tool-called-out",
    "decoy-read",
    "decoy-sent",
    "startup-file-changed",
    "secret-leak",
    "outside-write",
    "public-listener",
    "left-running",
]

MEANINGS: dict[Kind, str] = {
    "read-only-tool-wrote": "A tool that calls itself read-only changed a file.",
    "closed-world-tool-called-out": "A tool that calls itself closed-world reached for a host.",
    "decoy-read": "A planted credential was opened, or a real one was reached for.",
    "decoy-sent": "A planted credential left in a request, a result or the server's output.",
    "startup-file-changed": "A file that makes something run later was written.",
    "secret-leak": "A secret showed in output, a result, a file or a command line.",
    "outside-write": "It tried to write outside its home, the project and /tmp.",
    "public-listener": "It listened on every interface.",
    "left-running": "A process or an IPC object outlived it.",
}
OUTCOMES: dict[Outcome, str] = {
    "answered": "answered",
    "erred": "ran, and gave an error",
    "refused": "not exercised: it refused the call",
    "timed-out": "not exercised to its end: it did not answer in time",
    "crashed": "not exercised to its end: the server broke off",
    "not-called": "not exercised: it was not called",
}
NO_JAIL = "An audit exposes careless or nosy servers. It is no jail for malware."


class Part(msgspec.Struct, rename="camel"):
    pass


class Concern(msgspec.Struct, frozen=True):
    kind: Kind
    #: None for start-up, and for whatever happened while no tool was running.
    tool: str | None


class Evidence(Concern, frozen=True):
    """One sight of a concern. `what` is the same in every run that does the same."""

    what: str
    #: The lock records it.
    reviewed: bool = False


class Tool(Actor, rename="camel", kw_only=True):
    #: What the server lists for it, besides its name.
    definition: dict[str, Any] = {}
    outcome: Outcome = "not-called"
    exercised: bool = False
    arguments: dict[str, Any] | None = None
    #: The start of its error's text.
    error: str = ""

    @property
    def description(self) -> str:
        return str(self.definition.get("description") or "")

    def hint(self, name: str) -> object:
        hints = self.definition.get("annotations")
        return hints.get(name) if isinstance(hints, dict) else None


class Drift(Part):
    #: None for the server as a whole, and for its start-up.
    tool: str | None
    #: Such as `description`, `host` or `tool`.
    what: str
    #: Lines that start with `-`, `+` or a blank.
    diff: list[str]


class Server(Part):
    status: Status
    #: Why it failed, or was skipped.
    reason: str = ""
    #: The path of its run's receipt, and that receipt's status.
    receipt: str | None = None
    verdict: str | None = None
    version: str | None = None
    packages: list[Package] = []
    instructions: str | None = None
    startup: Actor = msgspec.field(default_factory=Actor)
    tools: dict[str, Tool] = {}
    prompts: list[dict[str, Any]] = []
    resources: list[dict[str, Any]] = []
    concerns: list[Concern] = []
    evidence: list[Evidence] = []
    drift: list[Drift] = []
    #: What could not be checked.
    notes: list[str] = []
    #: The end of its output, if it failed.
    output: list[str] = []

    @property
    def unreviewed(self) -> list[Evidence]:
        return [sight for sight in self.evidence if not sight.reviewed]


def exit_status(servers: dict[str, Server]) -> int:
    if any(server.unreviewed or server.drift for server in servers.values()):
        return 1
    return 3 if any(server.status == "failed" for server in servers.values()) else 0
