"""Puts into words what a sound receipt proves, by which evidence, and what it leaves open."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from receipts import claims
from receipts.agents import Agents, spending
from receipts.claims import RUNNER
from receipts.codes import Phase
from receipts.consistency import expected_phases
from receipts.model import Receipt
from receipts.original import Original


class Claim(NamedTuple):
    claim: str
    evidence: str


def proven(receipt: Receipt) -> Iterator[Claim]:
    yield from _containment(receipt)
    if receipt.steps and all(step.outcome == "passed" for step in receipt.steps):
        yield Claim("Each step that ran gave its expected result", RUNNER)
    yield from _oracle(receipt)
    if receipt.agents and receipt.status == "success":
        yield from _agents(receipt.agents)
    flags = receipt.diagnostics
    if flags.termination_verified:
        closed = ", and every listener closed" if flags.listener_closure_verified else ""
        yield Claim(f"Every process of the run ended{closed}", RUNNER)
    if flags.after_manifest and not flags.after_manifest.root_present:
        yield Claim("The root is gone", "a manifest taken after erasure")


def not_checked(receipt: Receipt) -> Iterator[str]:
    flags = receipt.diagnostics
    if receipt.ended_at is None:
        yield "The run has not ended, or was killed before it could close its receipt"
    if unseen := [child.name for child in receipt.children if child.evidence == "none"]:
        yield f"There is no evidence about {_names(unseen)}"
    if flags.diagnostic_paths_isolated is None:
        yield "Whether anything was written outside the root is unknown"
    begun = {phase.name for phase in receipt.phases}
    if skipped := [str(name) for name in expected_phases(receipt) if name not in begun]:
        yield f"The run never reached {_names(skipped)}"
    for allowance in receipt.allowances:
        if allowance.used:
            yield f"Excused by an allowance ({allowance.kind}): {allowance.reason}"
    if flags.termination_verified is None:
        yield "Whether every process ended is unknown"
    if flags.listener_closure_verified is None:
        yield "Whether every listener closed is unknown"
    if flags.after_manifest is None:
        yield "Whether the root was erased is unknown"
    if receipt.mode == "rehearsal":
        yield "No outside party took part: in a rehearsal the runner plays both sides"
    if receipt.agents:
        yield from _open_about_agents(receipt.agents)
    if receipt.versions.clean is False:
        yield "The checkout had uncommitted changes, so the commit does not say what ran"
    if receipt.given_vars:
        yield f"--var replaced {_names(receipt.given_vars)}, which the plan's digest does not cover"
    yield from (limit.text for limit in claims.limits_of(receipt))


def next_step(receipt: Receipt) -> str | None:
    if receipt.error:
        return claims.next_step(receipt)
    if receipt.status == "incomplete":
        return "Wait for the run to end. If it was killed, `genesis-probe gc` closes its receipt."
    return None


def proven_by_original(receipt: Original) -> Iterator[Claim]:
    said = "the original runner's word"
    if receipt.oracle and receipt.oracle.revealed:
        yield Claim("The revealed oracle is the one committed to", "SHA-256, computed again here")
    if receipt.diagnostics.diagnostic_paths_isolated:
        yield Claim("The children's diagnostic paths lie inside the root", said)
    if receipt.diagnostics.termination_verified:
        yield Claim("The children's process groups ended", said)
    after = receipt.diagnostics.after_manifest
    if after and after.root_present is False:
        yield Claim("The root is gone", said)


def _containment(receipt: Receipt) -> Iterator[Claim]:
    flags = receipt.diagnostics
    attesting = [child.name for child in receipt.children if child.evidence in ("attested", "both")]
    own_account = f"attested by {_names(attesting)}"
    if flags.gate_opened and attesting:
        yield Claim("Sinks were checked before any secret was handed over", own_account)
    if flags.diagnostic_paths_isolated and receipt.level != "confined":
        yield Claim("The attested sinks lie inside the root", own_account)
    for claim, narrowed in claims.holding(receipt):
        # With an allowed write the flag is false, and this claim would seem to contradict it.
        if claim is not claims.NO_OUTSIDE_WRITE or flags.diagnostic_paths_isolated:
            yield Claim(claim.text + ", beyond the allowances" * narrowed, claim.evidence)


def _oracle(receipt: Receipt) -> Iterator[Claim]:
    if receipt.oracle and receipt.oracle.revealed:
        yield Claim("The revealed oracle is the one committed to", "SHA-256, computed again here")
    compared = any(p.name == Phase.ORACLE and p.outcome == "passed" for p in receipt.phases)
    if receipt.mode == "rehearsal" and compared:
        yield Claim("The MCP server's answer matches the app's own tree", RUNNER)
    if receipt.live and receipt.live.review and receipt.live.review.passed:
        yield Claim(
            "An outside client froze a matching answer before the reveal",
            "its digest, the review and the server's call counts",
        )


def _agents(agents: Agents) -> Iterator[Claim]:
    if names := [agent.name for agent in agents.children]:
        record = "each vendor's own session record"
        yield Claim(f"{_names(names)} kept one thread through every turn", record)
        yield Claim("No tool call ran without a decision by the tool gate", record)
    for provider in agents.providers:
        if (use := provider.budget) and not use.unmetered_earlier:
            text = f"Provider {provider.name} kept to its budget, with {spending(use)}"
            yield Claim(text, "the proxy's count, and the usage fields of the answers")
    if agents.relay:
        yield Claim("The reviewer approved each relay phase", "the digests of every round")


def _open_about_agents(agents: Agents) -> Iterator[str]:
    for provider in agents.providers:
        if provider.upstream == "scripted":
            yield f"Provider {provider.name} was scripted: no real model answered"
        if (use := provider.budget) and (count := use.unmetered + use.unmetered_earlier):
            yield f"The tokens of {count:,} of the answers of provider {provider.name} are unknown"
    for agent in agents.children:
        if agent.tool_calls.mode == "observe":
            but = ", except in turns with rules of their own" * bool(
                agent.tool_calls.narrowed_turns
            )
            yield f"The tool calls of {agent.name} were counted, not restricted{but}"
        if unknown := [entry.row for entry in agent.audit if entry.verdict == "unknown"]:
            yield f"The audit of {agent.name} could not settle {_names(unknown)}"
    if resumed := agents.relay and agents.relay.resumed:
        yield (
            f"It resumed run {resumed.run_id[:10]}, and took that run's receipt and checkpoint on "
            "trust; what came after the last whole turn there was erased, perhaps unchecked"
        )


def _names(names: Iterable[str]) -> str:
    *most, last = list(names) or ["no child"]
    return f"{', '.join(most)} and {last}" if most else last
