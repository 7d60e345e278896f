"""Defines and checks the parts of a receipt that a plan with agents or providers adds."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Literal, get_args

from msgspec import UNSET, UnsetType

from receipts.codes import Code
from receipts.fields import Count, Name, Record, RunId, Sha256, Time

Vendor = Literal["codex", "claude"]
Upstream = Literal["scripted", "loopback", "remote"]
AuditVerdict = Literal["ok", "gap", "unknown"]
ReviewVerdict = Literal["approve", "block"]
AuditRow = Literal[
    "plugins",
    "output-style",
    "credential-source",
    "mcp-servers",
    "working-folder",
    "version",
    "injected-files",
    "environment",
    "ambient-settings",
    "hook",
]
AUDIT_ROWS: tuple[AuditRow, ...] = get_args(AuditRow)


class BudgetUse(Record):
    """A provider's limits and its totals, which include those of the runs that this one resumes."""

    max_requests: Count | None
    max_tokens: Count | None
    requests: Count = 0
    tokens: Count = 0
    #: Answers that did not say all that they cost. With any, `tokens` is only a lower bound.
    unmetered: Count = 0
    #: The same, in the runs that this one resumes.
    unmetered_earlier: Count = 0


class ProviderUse(Record):
    """`forwarded` requests got the real key; `refused` ones were answered locally."""

    name: Name
    upstream: Upstream
    forwarded: Count = 0
    refused: Count = 0
    budget: BudgetUse | UnsetType = UNSET


class Asked(Record):
    """What became of the calls that were put to the operator. An unanswered one is denied."""

    allowed: Count = 0
    denied: Count = 0
    unanswered: Count = 0


class ToolCounts(Record):
    """`undecided` counts calls that the vendor's record shows and the gate never allowed."""

    mode: Literal["enforce", "observe"]
    allowed: Count = 0
    denied: Count = 0
    undecided: Count = 0
    asked: Asked | UnsetType = UNSET
    #: The turns that had narrower rules than the agent's own.
    narrowed_turns: Count | UnsetType = UNSET


class AuditEntry(Record):
    row: AuditRow
    verdict: AuditVerdict = "unknown"
    required: bool = False


class Injected(Record):
    kind: Literal["context", "plugin"]
    sha256: Sha256


class Agent(Record):
    """`turns` counts those that were started; `threadVerified` speaks for all of them."""

    name: Name
    agent: Vendor
    provider: Name
    tool_calls: ToolCounts
    audit: list[AuditEntry]
    version: Name | None = None
    turns: Count = 0
    thread_verified: bool | None = None
    injected: list[Injected] = []


class Round(Record):
    artifact_sha256: Sha256
    review_sha256: Sha256
    verdict: ReviewVerdict
    acknowledged_at: Time | None = None


class RelayPhaseRecord(Record):
    name: Name
    rounds: list[Round] = []


class Resumed(Record):
    """The run that this one went on from. Its receipt binds the one before it in turn."""

    run_id: RunId
    receipt_sha256: Sha256
    ended_by: Code | None
    #: The reviews that were taken over.
    rounds: Count
    #: The agents whose last turn was cut short, and discarded.
    interrupted: list[Name]


class RelayRecord(Record):
    """`bundleVerified`: the bundle held what was reviewed, and is among the kept files."""

    producer: Name
    reviewer: Name
    max_rounds: Count
    phases: list[RelayPhaseRecord]
    bundle_sha256: Sha256 | None = None
    bundle_verified: bool | None = None
    #: The operator's. Like `resumed`, each is left out while there is none.
    questions: Count | UnsetType = UNSET
    directions: Count | UnsetType = UNSET
    resumed: Resumed | UnsetType = UNSET


class Agents(Record):
    """Counts, verdicts and digests only: no prompt, argument or thread id has a field."""

    providers: list[ProviderUse] = []
    children: list[Agent] = []
    relay: RelayRecord | None = None


def inconsistencies(agents: Agents, *, success: bool) -> list[str]:
    """What the record contradicts in itself, or in a receipt whose status is `success`."""
    found: list[str] = []
    providers = [provider.name for provider in agents.providers]
    names = [agent.name for agent in agents.children]
    if len(set(providers)) < len(providers) or len(set(names)) < len(names):
        found.append("an agent or a provider is listed twice")
    for provider in agents.providers:
        found += (f"provider {provider.name} {f}" for f in _budget_faults(provider, success))
    for agent in agents.children:
        if agent.provider not in providers:
            found.append(f"agent {agent.name} uses a provider that is not listed")
        found += (f"agent {agent.name} {fault}" for fault in _agent_faults(agent, success))
    if relay := agents.relay:
        if len({relay.producer, relay.reviewer} & set(names)) != 2:
            found.append("the relay is not between two listed agents")
        if success and not (relay.phases and relay.bundle_verified and relay.bundle_sha256):
            found.append("the relay succeeded without a verified bundle")
        if relay.resumed and relay.resumed.rounds > sum(len(p.rounds) for p in relay.phases):
            found.append("the relay took over more rounds than it has")
        for phase in relay.phases:
            faults = _phase_faults(phase.rounds, relay.max_rounds, success)
            found += (f"relay phase {phase.name} {fault}" for fault in faults)
        for before, after in pairwise(relay.phases):
            if after.rounds and not _approved(before.rounds):
                found.append(f"relay phase {after.name} began before {before.name} was approved")
    return found


def _budget_faults(provider: ProviderUse, success: bool) -> Iterator[str]:
    if not (use := provider.budget):
        return
    if use.requests < provider.forwarded:
        yield "forwarded requests that its budget did not count"
    if use.max_requests is not None and use.requests > use.max_requests:
        yield "forwarded more requests than its budget"
    if success and use.max_tokens is not None and (use.tokens > use.max_tokens or use.unmetered):
        yield "succeeded although its tokens are not shown to be within its budget"


def spending(use: BudgetUse) -> str:
    """The totals in words, as in `3 of 10 requests and 330 tokens`."""

    def amount(spent: int, most: int | None, unit: str) -> str:
        last = spent if most is None else most
        return f"{spent:,} of " * (most is not None) + f"{last:,} {unit}{'s' * (last != 1)}"

    bound = "at least " * bool(use.unmetered or use.unmetered_earlier)
    requests = amount(use.requests, use.max_requests, "request")
    return f"{requests} and {bound}{amount(use.tokens, use.max_tokens, 'token')}"


def _agent_faults(agent: Agent, success: bool) -> Iterator[str]:
    if tuple(entry.row for entry in agent.audit) != AUDIT_ROWS:
        yield "does not have each audit row once"
    calls = agent.tool_calls
    if calls.mode == "observe" and calls.denied and not calls.narrowed_turns:
        yield "has denied calls under `observe`"
    if (asked := calls.asked) and (
        asked.denied + asked.unanswered > calls.denied
        or asked.allowed + asked.denied + asked.unanswered > calls.allowed + calls.denied
    ):
        yield "has more answers of the operator than calls that fit them"
    if not success:
        return
    if agent.tool_calls.undecided:
        yield "succeeded with an undecided tool call"
    if not (agent.turns and agent.thread_verified):
        yield "succeeded without a verified thread"
    for entry in agent.audit:
        if entry.verdict == "gap" or (entry.required and entry.verdict != "ok"):
            yield f"succeeded although audit row {entry.row} is {entry.verdict}"


def _phase_faults(rounds: list[Round], most: int, success: bool) -> Iterator[str]:
    if len(rounds) > most:
        yield "has more rounds than its limit"
    if any(one.verdict != "block" or not one.acknowledged_at for one in rounds[:-1]):
        yield "went on without an acknowledged blocking review"
    if len({one.artifact_sha256 for one in rounds}) < len(rounds):
        yield "reviewed an unchanged artifact"
    if success and not _approved(rounds):
        yield "succeeded without an acknowledged approval"


def _approved(rounds: list[Round]) -> bool:
    return bool(rounds and rounds[-1].verdict == "approve" and rounds[-1].acknowledged_at)
