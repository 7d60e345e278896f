"""Accepts a run that the kernel showed to stay inside its root."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta

from receipts.authenticity import Authenticity
from receipts.fields import parse_time
from receipts.model import GIVEN_WITH_ALLOW, Receipt
from receipts.policy import Decision
from receipts.verify import Examined

#: How far the issuer's clock may be ahead of ours.
CLOCK_SKEW = timedelta(minutes=5)


@dataclass(frozen=True)
class Demands:
    """What the caller asks for beyond the fixed rules. None asks nothing."""

    max_age: timedelta | None = None
    commit: str | None = None
    plan_sha256: str | None = None
    no_warnings: bool = False


def decide(
    examined: Examined, demands: Demands, authenticity: Authenticity | None, now: datetime
) -> Decision:
    """Apply the policy. `authenticity` is the outcome of the key check; None without a key."""
    unmet = [f"sound: {problem}" for problem in examined.problems]
    if authenticity not in (None, Authenticity.VERIFIED):
        unmet.append(f"signed: {authenticity.explanation}")
    if isinstance(examined.receipt, Receipt):
        unmet += _unmet(examined.receipt, demands, now)
    else:
        unmet.append("schema: only a well-formed genesis-probe receipt carries kernel evidence")
    return Decision("rejected" if unmet else "accepted", not unmet, unmet)


def _unmet(receipt: Receipt, demands: Demands, now: datetime) -> Iterator[str]:
    if receipt.status != "success":
        yield f"success: the status is {receipt.status}"
    if receipt.level != "confined":
        yield f"confined: the level is {receipt.level or 'null'}"
    if not receipt.diagnostics.diagnostic_paths_isolated:
        yield "diagnosticPathsIsolated: it is not true"
    if demands.max_age is not None:
        ended = parse_time(receipt.ended_at or "")
        if ended is None:
            yield "fresh: the run has no end time"
        elif now - ended > demands.max_age:
            yield f"fresh: the run ended at {receipt.ended_at}, too long ago"
        elif ended - now > CLOCK_SKEW:
            yield f"fresh: the run claims to end at {receipt.ended_at}, in the future"
    if demands.commit is not None:
        if receipt.versions.commit != demands.commit:
            yield f"commit: the run was on {receipt.versions.commit or 'no commit'}"
        elif not receipt.versions.clean:
            yield "commit: the checkout was not clean, so the commit is not what ran"
        elif receipt.agents and receipt.agents.relay and receipt.agents.relay.resumed:
            yield "commit: the run resumed another, which may have been on another commit"
    if demands.plan_sha256 not in (None, receipt.plan.sha256):
        yield f"plan: the run's plan has SHA-256 {receipt.plan.sha256}"
    if demands.plan_sha256 is not None:
        if receipt.given_vars:
            yield f"plan: --var replaced {', '.join(receipt.given_vars)}, so it is not what ran"
        if any(allowance.reason == GIVEN_WITH_ALLOW for allowance in receipt.allowances):
            yield "plan: --allow added to it, so it is not what ran"
        if receipt.workspace and receipt.workspace.given:
            yield "plan: --workspace or --share added to it, so it is not what ran"
    if demands.no_warnings and receipt.warnings:
        codes = dict.fromkeys(warning.code for warning in receipt.warnings)
        yield f"warnings: the run has {', '.join(codes)}"
