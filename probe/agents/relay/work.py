"""Holds all that a relay has made and been told, and derives its result from that. No I/O.

An unbroken relay and a resumed one hold the same work, so they give the same result.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from probe.agents import tree
from probe.agents.relay.bundle import Commit
from probe.agents.relay.machine import Machine
from probe.agents.tree import File, Tree
from probe.containment import overlap
from probe.plan.agent_keys import Relay
from receipts.agents import RelayRecord, Round


@dataclass
class Exchange:
    question: str
    answer: str


@dataclass
class Direction:
    #: The position of the phase that it opens.
    phase: int
    text: str


@dataclass
class Handed:
    """One artifact that the producer handed in, and what became of it."""

    phase: int
    artifact: Tree
    review: str | None = None
    acknowledged_at: str | None = None
    exchanges: list[Exchange] = field(default_factory=list)


@dataclass
class Work:
    handed: list[Handed] = field(default_factory=list)
    directions: list[Direction] = field(default_factory=list)

    def replay(self, machine: Machine) -> None:
        """Bring a new machine to where this work ends. It raises if the work is out of order."""
        for one in self.handed:
            if one.phase != machine.phase:
                raise RuntimeError("a round is in the wrong phase")
            machine.produced(digest := tree.digest(one.artifact))
            if one.review is not None:
                machine.reviewed(one.review, digest)
            for _ in one.exchanges:
                machine.answered(digest)
            if one.acknowledged_at:
                machine.acknowledge(machine.code or "", digest, one.acknowledged_at)
        for _ in self.directions:
            machine.directed()

    def latest(self, plan: Relay) -> Iterator[tuple[str, Tree]]:
        """The path and last artifact of each phase that has one, in order."""
        for phase, artifact in {one.phase: one.artifact for one in self.handed}.items():
            yield plan.phases[phase].artifact, artifact

    def directions_for(self, phase: int) -> list[str]:
        return [direction.text for direction in self.directions if direction.phase == phase]

    def commits(self, plan: Relay, record: RelayRecord) -> list[Commit]:
        """One for each reviewed round."""
        commits: list[Commit] = []
        for one, number, judged in self._reviewed(record):
            phase, before = plan.phases[one.phase], commits[-1].files if commits else {}
            files = {n: file for n, file in before.items() if not overlap(n, phase.artifact)}
            files |= {f"{phase.artifact}/{n}".rstrip("/"): file for n, file in one.artifact.items()}
            message = (
                f"{phase.name}, round {number}: {judged.verdict}\n\n"
                f"Artifact-SHA256: {judged.artifact_sha256}\n"
                f"Review-SHA256: {judged.review_sha256}\n"
            )
            commits.append(Commit(files, message))
        return commits

    def texts(self, record: RelayRecord) -> Tree:
        """The reviews, questions and directions, as files."""
        texts = {}
        for one, number, _ in self._reviewed(record):
            texts[f"review-{one.phase + 1}.{number}.md"] = one.review or ""
            if one.exchanges:
                texts[f"questions-{one.phase + 1}.{number}.md"] = "\n".join(
                    f"## Question\n\n{asked.question}\n\n## Answer\n\n{asked.answer}\n"
                    for asked in one.exchanges
                )
        for phase in sorted({direction.phase for direction in self.directions}):
            texts[f"directions-{phase + 1}.md"] = "\n\n".join(self.directions_for(phase)) + "\n"
        return {name: File(text.encode()) for name, text in texts.items()}

    def _reviewed(self, record: RelayRecord) -> Iterator[tuple[Handed, int, Round]]:
        rounds = (pair for phase in record.phases for pair in enumerate(phase.rounds, 1))
        # The last artifact may still lack its review.
        for one, (number, judged) in zip(self.handed, rounds, strict=False):
            yield one, number, judged
