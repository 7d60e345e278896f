"""Keeps the steps of a reviewed relay in order, as a state machine with no I/O.

Each round is produce, review, acknowledge. Only `acknowledge`, with the code of that round's
artifact and review, leaves a round; whatever an agent says ends at a review that waits. A call
that raises changes nothing.
"""

import hashlib
import re
from typing import Literal

from probe.agents.threads import Refused
from probe.control.codes import code_for, same_code
from probe.plan.agent_keys import Relay
from receipts.agents import RelayPhaseRecord, RelayRecord, ReviewVerdict, Round
from receipts.codes import Code
from receipts.errors import InputError

State = Literal["producing", "reviewing", "waiting", "exhausted", "done"]

_VERDICT = re.compile(r"[\s*_`#>]*verdict[*_`]*:[\s*_`]*(approve|block)[\s*_`.]*", re.IGNORECASE)


def verdict_of(review: str) -> ReviewVerdict:
    """The verdict on the last line, which no other line may contradict."""
    lines = [_VERDICT.fullmatch(line) for line in review.strip().splitlines()]
    verdicts = {line[1].lower() for line in lines if line}
    if len(verdicts) != 1 or not lines[-1]:
        raise Refused(Code.STEP_FAILED, "the review does not end with one verdict")
    return "approve" if verdicts == {"approve"} else "block"


class Machine:
    def __init__(self, run_id: str, plan: Relay) -> None:
        phases = [RelayPhaseRecord(phase.name) for phase in plan.phases]
        self.record = RelayRecord(plan.producer, plan.reviewer, plan.max_rounds, phases)
        self.state: State = "producing"
        self.phase = 0
        self._run_id = run_id
        self._artifact = ""

    @property
    def rounds(self) -> list[Round]:
        """The reviews of the current phase."""
        return self.record.phases[self.phase].rounds

    @property
    def code(self) -> str | None:
        """What acknowledges the review that is waiting."""
        if self.state != "waiting":
            return None
        last, purpose = self.rounds[-1], f"relay {self.phase} {len(self.rounds)}"
        return code_for(self._run_id, purpose, last.artifact_sha256 + last.review_sha256)

    def produced(self, artifact: str) -> None:
        """The producer's turn left an artifact with this digest."""
        self._require("producing")
        for number, earlier in enumerate(self.rounds, 1):
            if earlier.artifact_sha256 == artifact:
                raise Refused(
                    Code.ARTIFACT_UNCHANGED, f"review {number} blocked this same artifact"
                )
        self.state, self._artifact = "reviewing", artifact

    def reviewed(self, review: str, artifact: str) -> None:
        """The reviewer replied with `review`, and the artifact now has this digest."""
        self._require("reviewing")
        self._require_same(artifact)
        digest = hashlib.sha256(review.encode()).hexdigest()
        self.rounds.append(Round(artifact, digest, verdict_of(review)))
        self.state = "waiting"

    def answered(self, artifact: str) -> None:
        """The reviewer has answered a question, and the artifact now has this digest."""
        self._require("waiting")
        self._require_same(artifact)
        self.record.questions = (self.record.questions or 0) + 1

    def directed(self) -> None:
        self.record.directions = (self.record.directions or 0) + 1

    def next_phase(self) -> int:
        """The phase that a direction would open. Raises InputError if there is none."""
        if self.phase + 1 == len(self.record.phases) or self.state == "exhausted":
            raise InputError("no phase is left to open, so the producer would never get it")
        return self.phase + 1

    def require_waiting(self) -> str:
        """The code. Raises InputError unless a review is waiting."""
        if (code := self.code) is None:
            raise InputError(f"no review is waiting: the relay is {self.state}")
        return code

    def acknowledge(self, typed: str, artifact: str, now: str) -> None:
        """Accept the waiting review and move on. Raises InputError if the code is wrong."""
        if not same_code(typed, self.require_waiting()):
            raise InputError("that is not the code of the review that is waiting")
        self._require_same(artifact)
        self.rounds[-1].acknowledged_at = now
        if self.rounds[-1].verdict == "block":
            self.state = "producing" if len(self.rounds) < self.record.max_rounds else "exhausted"
        elif self.phase + 1 < len(self.record.phases):
            self.state, self.phase = "producing", self.phase + 1
        else:
            self.state = "done"

    def _require(self, state: State) -> None:
        if self.state != state:
            raise RuntimeError(f"the relay is {self.state}, not {state}")

    def _require_same(self, artifact: str) -> None:
        if artifact != self._artifact:
            raise Refused(Code.ARTIFACT_ALTERED, "the artifact is not what the producer handed in")
