"""How the Genesis proof and the agents add to a run, without a second engine."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from probe.plan.model import Step
    from probe.runtime.open_gate import OpenGate
    from probe.runtime.run import Run


class Feature:
    """Each hook runs on the main thread, and may raise `Halt`."""

    def prepare(self, run: "Run") -> None:
        """In `bootstrap`: the level is fixed, and the root has a path but does not exist yet."""

    def open(self, gate: "OpenGate") -> None:
        """In `child-readiness`, before any child is released or started behind the gate."""

    def ready(self, gate: "OpenGate") -> None:
        """In `child-readiness`, once every child is ready."""

    def hear(self, child: str, message: dict[str, Any]) -> None:
        """A line of a released child's wire whose type is neither `attest` nor `ready`."""

    def step(self, gate: "OpenGate", step: "Step") -> None:
        """Take a step of a kind that the engine does not know."""

    def journey(self, gate: "OpenGate") -> None:
        """In `journey`, after the plan's steps."""

    def conclude(self, gate: "OpenGate") -> None:
        """After `journey`. It opens its own phases, with `run.phase`."""

    def collect(self, run: "Run") -> None:
        """In `termination`, if the gate opened, once every process is shown to have ended."""
