"""Keeps the steps of a live run in order, as a state machine with no I/O.

- The oracle is revealed only after a freeze, and only for the code of the frozen deliverable.
- Cleanup is agreed only after the reveal, and only for the code of its review.
- A deliverable is frozen once.
- A run is proven only if its review passed and its cleanup was agreed.

Each step returns a new state. A refused one raises, and so changes nothing.
"""

from dataclasses import dataclass, replace
from enum import StrEnum

from probe.control.codes import code_for, same_code


class Stage(StrEnum):
    STARTING = "starting"
    COMMITTED = "committed"
    FROZEN = "frozen"
    REVEALED = "revealed"
    CLOSED = "closed"
    ABORTED = "aborted"


class OutOfOrder(Exception):
    """The step is not allowed now. The message says why."""


@dataclass(frozen=True)
class State:
    run_id: str
    stage: Stage = Stage.STARTING
    #: The code that the next step needs, if it needs one.
    code: str | None = None
    review_passed: bool = False

    @property
    def proven(self) -> bool:
        return self.stage is Stage.CLOSED and self.review_passed

    def commit(self) -> "State":
        self.require(Stage.STARTING, "commit")
        return replace(self, stage=Stage.COMMITTED)

    def freeze(self, deliverable_sha256: str) -> "State":
        self.require(Stage.COMMITTED, "freeze")
        code = code_for(self.run_id, "reveal", deliverable_sha256)
        return replace(self, stage=Stage.FROZEN, code=code)

    def reveal(self, typed: str, review_sha256: str, review_passed: bool) -> "State":
        self.require(Stage.FROZEN, "reveal")
        self._require_code(typed, "frozen deliverable")
        code = code_for(self.run_id, "cleanup", review_sha256)
        return replace(self, stage=Stage.REVEALED, code=code, review_passed=review_passed)

    def cleanup(self, typed: str) -> "State":
        self.require(Stage.REVEALED, "clean up")
        self._require_code(typed, "review")
        return replace(self, stage=Stage.CLOSED, code=None)

    def abort(self) -> "State":
        if self.stage in (Stage.CLOSED, Stage.ABORTED):
            raise OutOfOrder(f"cannot abort: {SITUATION[self.stage]}")
        return replace(self, stage=Stage.ABORTED, code=None)

    def require(self, stage: Stage, step: str) -> None:
        if self.stage is not stage:
            raise OutOfOrder(f"cannot {step}: {SITUATION[self.stage]}")

    def _require_code(self, typed: str, content: str) -> None:
        if self.code is None or not same_code(typed, self.code):
            raise OutOfOrder(
                f"that is not the code of this run's {content}; `live status` shows it"
            )


SITUATION = {
    Stage.STARTING: "the run has not committed to its oracle yet",
    Stage.COMMITTED: "no deliverable is frozen yet; the next step is `live freeze`",
    Stage.FROZEN: "a deliverable is already frozen; the next step is `live reveal`",
    Stage.REVEALED: "the oracle is already revealed; the next step is `live cleanup`",
    Stage.CLOSED: "the run is already cleaning up",
    Stage.ABORTED: "the run is already aborted",
}
