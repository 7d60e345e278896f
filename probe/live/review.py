"""Reviews a frozen deliverable by fixed rules, so that nobody's opinion enters the result."""

import hashlib
from typing import NamedTuple

import msgspec
import orjson

from probe.genesis.oracle import Truth, claim_name, differences, first, quoted
from probe.live.calls import CallLog
from probe.live.deliverable import Deliverable, field_name
from receipts.proof import TOOLS, Review


class Assessment(NamedTuple):
    verdicts: Review
    #: The first reasons for each failed verdict, by its name in the receipt. They quote the oracle.
    reasons: dict[str, list[str]]

    def sha256(self, deliverable_sha256: str) -> str:
        content = [deliverable_sha256, msgspec.to_builtins(self.verdicts), self.reasons]
        return hashlib.sha256(orjson.dumps(content)).hexdigest()


def assess(deliverable: Deliverable, truth: Truth, calls: CallLog) -> Assessment:
    unsupported = deliverable.unsupported_confident_claims
    faults = {
        "answerMatches": differences(truth.outline, deliverable.outline),
        "evidenceTraced": _untraced(deliverable, truth, calls),
        "noUnsupportedClaims": [f"it admits {quoted(str(claim))}" for claim in unsupported],
        "outsideCallsMade": [
            f"no successful {tool} call between the commitment and the freeze"
            for tool in TOOLS
            if not calls.counts[tool]
        ],
    }
    verdicts = msgspec.convert({name: not found for name, found in faults.items()}, Review)
    return Assessment(verdicts, {name: first(found) for name, found in faults.items() if found})


def _untraced(deliverable: Deliverable, truth: Truth, calls: CallLog) -> list[str]:
    """List each value of the answer that does not cite the field that the server gave it in."""
    if truth.sha256 not in calls.trees:
        return ["the server never returned the committed tree to the outside client"]
    answer = deliverable.outline
    positions = {claim_name(position): position for position in range(len(answer))}
    faults = []
    for entry in deliverable.evidence:
        position = positions.get(entry.claim)
        if position is None:
            faults.append(f"{quoted(entry.claim)} is no claim of the answer")
        elif entry.field != field_name(position):
            faults.append(f"{entry.claim} cites {quoted(entry.field)}, not {field_name(position)}")
        elif truth.outline[position : position + 1] != [answer[position]]:
            faults.append(f"{entry.claim} is not what the server returned in {entry.field}")
    cited = {entry.claim for entry in deliverable.evidence}
    return faults + [f"{claim} has no evidence" for claim in positions if claim not in cited]
