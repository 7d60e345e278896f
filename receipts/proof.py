"""Defines and checks the parts of a receipt that a rehearsal or a live run adds."""

import hashlib

from receipts.fields import Count, Name, Record, Sha256, Time

PROFILE = "local-readonly-probe"
TOOLS = ("healthcheck", "get_worker_topology", "get_component_tree")


class ToolTelemetry(Record):
    tool: Name
    count: Count
    success_count: Count
    duration_ms: Count


class Oracle(Record):
    commitment: Sha256
    revealed: bool = False
    canonical_json: str | None = None
    salt_hex: Sha256 | None = None


class Client(Record):
    """The outside MCP client, by its own account. Text that is no checked name reads null."""

    name: Name | None
    version: Name | None


class OutsideCalls(Record):
    """The outside party's successful calls of one tool, between commitment and freeze."""

    tool: Name
    count: Count


class Review(Record):
    """The verdicts on a frozen deliverable."""

    answer_matches: bool
    evidence_traced: bool
    no_unsupported_claims: bool
    outside_calls_made: bool

    @property
    def passed(self) -> bool:
        return (
            self.answer_matches
            and self.evidence_traced
            and self.no_unsupported_claims
            and self.outside_calls_made
        )


class Live(Record):
    """What the two parties did, and when. A step that was never reached reads null."""

    committed_at: Time | None = None
    frozen_at: Time | None = None
    revealed_at: Time | None = None
    cleanup_at: Time | None = None
    deliverable_sha256: Sha256 | None = None
    client: Client | None = None
    outside_calls: list[OutsideCalls] = []
    review: Review | None = None


def commitment(salt_hex: str, canonical_json: str) -> str:
    return hashlib.sha256(f"{salt_hex}\n{canonical_json}".encode()).hexdigest()


def live_inconsistencies(live: Live, oracle: Oracle | None, *, success: bool) -> list[str]:
    """What is wrong with `live`, given its receipt's oracle and whether that claims success."""
    steps = [live.committed_at, live.frozen_at, live.revealed_at, live.cleanup_at]
    reached = [time for time in steps if time is not None]
    frozen, revealed = live.frozen_at is not None, live.revealed_at is not None
    called = {calls.tool for calls in live.outside_calls if calls.count}
    rules = {
        "a live step is recorded without the step before it": steps[: len(reached)] == reached,
        "the live steps are not in order of time": reached == sorted(reached),
        "live.committedAt and the oracle's commitment do not come together": (
            (live.committed_at is not None) == (oracle is not None)
        ),
        "live.frozenAt and the deliverable's digest do not come together": (
            frozen == (live.deliverable_sha256 is not None)
        ),
        "live.revealedAt and the review do not come together": (
            revealed == (live.review is not None)
        ),
        "live.revealedAt disagrees with oracle.revealed": (
            revealed == (oracle is not None and oracle.revealed)
        ),
        "the review's outsideCallsMade disagrees with live.outsideCalls": (
            live.review is None or live.review.outside_calls_made == called.issuperset(TOOLS)
        ),
        "a successful live run needs a passed review": (
            not success or (live.review is not None and live.review.passed)
        ),
        "a successful live run needs an acknowledged cleanup": (
            not success or live.cleanup_at is not None
        ),
    }
    return [problem for problem, holds in rules.items() if not holds]
