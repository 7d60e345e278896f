"""Defines a feature: whatever adds to a run, from one kind of step to the live proof."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

from probe.plan.model import Loaded, Step
from probe.runtime.launch import Stdio
from probe.runtime.open_gate import OpenGate
from probe.runtime.output import Callbacks
from probe.runtime.run import Run
from probe.runtime.watch import Watch

T = TypeVar("T")

#: Takes one step, and raises `Halt` if it fails.
Taker = Callable[[Run, OpenGate, Step], None]


class Feature:
    """Override the hooks that you need. Each may raise `Halt`, and `check` raises InputError."""

    def __init__(self, earlier: Sequence["Feature"] = ()) -> None:
        self._earlier = earlier

    def use(self, kind: type[T]) -> T:
        """The plan's feature of this kind, which must come earlier in `probe.features`."""
        return next(feature for feature in self._earlier if isinstance(feature, kind))

    @property
    def steps(self) -> Mapping[str, Taker]:
        """The kinds of step that it takes."""
        return {}

    def check(self, loaded: Loaded, keys: Sequence[str]) -> None:
        """Before any run: refuse a plan that breaks its rules, or would copy one of `keys`."""

    def prepare(self, run: Run) -> None:
        """In `bootstrap`: the level is fixed, and the root has a path but does not exist yet."""

    def stdio(self, child: str, err: Callbacks) -> Stdio | None:
        """The streams of a child that is about to start, if it needs other than plain pipes."""
        return None

    def open(self, gate: OpenGate) -> None:
        """In `child-readiness`, before any child is released or started behind the gate."""

    def await_child(self, gate: OpenGate, watch: Watch) -> None:
        """On a thread, unlike other hooks: block until a child that does not attest is ready."""

    def ready(self, gate: OpenGate) -> None:
        """In `child-readiness`, once every child is ready."""

    def hear(self, child: str, message: dict[str, Any]) -> None:
        """A line of a released child's wire whose type is neither `attest` nor `ready`."""

    def after_step(self, step: Step) -> None:
        """In `journey`, when a step of any kind has given its expected result."""

    def journey(self, gate: OpenGate) -> None:
        """In `journey`, after the plan's steps."""

    def conclude(self, gate: OpenGate) -> None:
        """After `journey`. It opens its own phases, with `run.phase`."""

    def collect(self, run: Run) -> None:
        """In `termination`, if the gate opened, once every process is shown to have ended."""
