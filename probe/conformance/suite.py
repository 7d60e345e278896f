"""Runs the controls that this machine can run, and counts the results."""

import os
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import closing
from functools import partial
from typing import Literal

import msgspec
import orjson

from probe.conformance.controls import CONTROLS, Control, Need
from probe.conformance.pool import side_by_side
from probe.conformance.scene import PREFIX, temporary_folder
from probe.conformance.trial import PHASE_LIMIT, Trial, attempt
from probe.kernel import support
from probe.plan.shape import nearest
from receipts.codes import Code
from receipts.errors import InputError
from receipts.model import Level


class Row(msgspec.Struct, rename="camel"):
    name: str
    code: Code
    fault: str
    outcome: Literal["passed", "failed", "not-run"] = "not-run"
    #: Why it was not run.
    reason: str | None = None
    red: Trial | None = None
    green: Trial | None = None


class Results(msgspec.Struct, rename="camel"):
    #: `blocked`: nothing failed, but this machine cannot run a control of the level asked for.
    status: Literal["success", "failure", "blocked"]
    level: Level
    passed: int
    failed: int
    not_run: int
    controls: list[Row]


def select(words: Sequence[str]) -> list[Control]:
    """The controls with these names or codes; all of them if none is given."""
    known = [word for control in CONTROLS for word in (control.name, control.code.value)]
    for word in words:
        if word not in known:
            raise InputError(f"no control has the name or code `{word}`{nearest(word, known)}")
    return [c for c in CONTROLS if not words or c.name in words or c.code in words]


def run(
    controls: Sequence[Control],
    demanded: Level | None,
    width: int,
    tick: Callable[[int], object],
    timeout: float = PHASE_LIMIT,
) -> Results:
    """Run both cases of each control. `tick` gets the total number of runs as each one ends.

    `timeout` is the time for each phase of a run, in seconds.
    """
    parent = temporary_folder()
    obstacles = _obstacles(demanded, parent)
    level: Level = "attested" if obstacles["confined"] else "confined"
    rows = [Row(c.name, c.code, c.fault, reason=c.needs and obstacles[c.needs]) for c in controls]
    runnable = [(c, row) for c, row in zip(controls, rows, strict=True) if not row.reason]
    cases = [(control, row, red) for control, row in runnable for red in (True, False)]
    tasks = [partial(_answer, control, red, level, parent, timeout) for control, _, red in cases]
    with closing(side_by_side(tasks, width)) as answers:
        for position, answer in answers:
            _, row, red = cases[position]
            lost = Trial(["its worker died without an answer"])
            trial = msgspec.convert(orjson.loads(answer), Trial) if answer else lost
            row.red, row.green = (trial, row.green) if red else (row.red, trial)
            tick(len(tasks))
    for _, row in runnable:
        held = all(trial and not trial.problems for trial in (row.red, row.green))
        row.outcome = "passed" if held else "failed"
    passed = sum(row.outcome == "passed" for row in rows)
    results = Results(
        "success", level, passed, len(runnable) - passed, len(rows) - len(runnable), rows
    )
    waived = obstacles["confined"] if demanded == "attested" else None
    if results.failed:
        results.status = "failure"
    elif not passed or any(row.reason not in (None, waived) for row in rows):
        results.status = "blocked"
    return results


def _answer(control: Control, red: bool, level: Level, parent: str, timeout: float) -> bytes:
    return orjson.dumps(msgspec.to_builtins(attempt(control, red, level, parent, timeout)))


def _obstacles(demanded: Level | None, parent: str) -> dict[Need, str | None]:
    lack = "--level attested was given" if demanded == "attested" else support.obstacle()
    return {
        "confined": lack and f"it needs level confined, and {lack}",
        "linux": None if sys.platform == "linux" else "only Linux lets a run adopt its orphans",
        "hard-links": None if _can_link(parent) else "the temporary folder takes no hard link",
    }


def _can_link(parent: str) -> bool:
    try:
        with tempfile.NamedTemporaryFile(prefix=PREFIX, dir=parent) as file:
            os.link(file.name, f"{file.name}.link")
            os.unlink(f"{file.name}.link")
    except OSError:
        return False
    return True
