"""Writes the private report: the operator's view of a run, with real paths, logs and fixes.

It opens with the causes and fits a screen or two. A saved report has a second file beside it for
whatever that leaves out. Secrets are masked in both.
"""

import os
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from probe.report import footprint_lines, hosts
from probe.report.causes import Cause, causes_of
from probe.report.fixes import Fixes
from probe.runtime.faults import Fault
from probe.runtime.options import details_path
from probe.runtime.run import Run
from probe.secrets.finder import without_colour
from receipts import store
from receipts.escaping import printable

_HEADING = "Private report of run"


class Room(NamedTuple):
    """How many lines each part may take, and how long a line of a child's text may be."""

    causes: int
    examples: int
    fixes: int
    output: int
    lists: int
    width: int


_SCREEN = Room(causes=30, examples=3, fixes=4, output=12, lists=5, width=400)
#: Two screens, less the lines that say where the rest is.
_MOST_LINES = 58
_UNLIMITED = Room(*[10**9] * 6)


def for_screen(run: Run, with_output: bool) -> str:
    """Without `with_output`, a wrapped command's output is left out, having just been shown."""
    text = _short(run, with_output)
    if text != _render(run, _UNLIMITED, with_output):
        text += "\n\nThis is shortened. With --private-report FILE the rest goes to FILE.details."
    return text


def save(run: Run, target: Path) -> None:
    """Raises OSError."""
    footprint = footprint_lines.lines(run, with_paths=True)
    short, whole = _short(run, True, footprint), _render(run, _UNLIMITED, True, footprint)
    details = details_path(target)
    with suppress(FileNotFoundError), open(details, "rb") as earlier:
        if earlier.read(len(_HEADING)) != _HEADING.encode():
            short = whole  # That name is taken by a file that is not ours to replace.
        else:
            details.unlink()
    if short != whole:
        store.write_atomic(details, f"{whole}\n".encode(), 0o600)
        short += f"\n\nThis is shortened. All of it is in {printable(str(details))}."
    store.write_atomic(Path(os.path.realpath(target)), f"{short}\n".encode(), 0o600)


def _short(run: Run, with_output: bool, footprint: Sequence[str] = ()) -> str:
    """The lists give way where the parts together would not fit."""
    for lists in range(_SCREEN.lists, 0, -1):
        text = _render(run, _SCREEN._replace(lists=lists), with_output, footprint)
        if text.count("\n") < _MOST_LINES:
            break
    return text


def _render(run: Run, room: Room, with_output: bool, footprint: Sequence[str] = ()) -> str:
    causes = causes_of(run.ledger)
    lines = [f"{_HEADING} {run.receipt.run_id}. It names real paths; do not publish it."]
    lines += _causes(run, causes, room) if causes else ["", "No findings."]
    if with_output or not run.loaded.wraps:
        lines += _outputs(run, causes, room)
    lines += ["", *footprint[: room.lists]] if footprint else []
    contacts = [_cut(run, line, room) for line in hosts.contact_lines(run.ledger.contacts)]
    spare = max(room.examples, room.causes + room.output - len(lines))
    lines += _listed("Hosts:", contacts, room._replace(lists=spare))
    harmless = [f"{times} x {what}" for what, times in run.processes.totals.harmless.items()]
    lines += _listed("Harmless attempts that were denied:", harmless, room)
    if with_output:
        hidden = [f"{shown} is {real}" for shown, real in run.ledger.hidden_names.items()]
        lines += _listed("Names that the manifest hides:", hidden, room)
    return printable(run.tracked.finder.mask("\n".join(lines)))


def _causes(run: Run, causes: list[Cause], room: Room) -> list[str]:
    lines: list[str] = []
    fixes, given = Fixes(run, causes), set()
    for shown, cause in enumerate(causes):
        block = ["", _heading(cause), *_examples(run, cause, room)]
        new = [fix for fix in fixes.of(cause) if fix not in given]
        given.update(new)
        for number, fix in enumerate(new[: room.fixes]):
            block += f"  {'or: ' if number else 'fix:'} {fix}".replace("\n", "\n       ").split(
                "\n"
            )
        if lines and len(lines) + len(block) > room.causes:
            rest = sorted({later.code for later in causes[shown:]})
            return [*lines, "", f"And {len(causes) - shown} more: {', '.join(rest)}."]
        lines += block
    return lines


def _heading(cause: Cause) -> str:
    who = f", child {cause.child}" if cause.child and cause.child != cause.step else ""
    step = f", step {cause.step}" if cause.step else ""
    role = f", role {cause.role}" if cause.role else ""
    times = sum(cause.faults.values())
    text = f"{cause.code} in {cause.phase}{who}{step}{role}" + f", {times} times" * (times > 1)
    return f"Warning: {text}" if cause.is_warning else text


def _examples(run: Run, cause: Cause, room: Room) -> list[str]:
    described = list(dict.fromkeys(filter(None, map(describe, cause.faults))))
    advice = dict.fromkeys(fault.advice for fault in cause.faults if fault.advice)
    lines = [line for text in described[: room.examples] for line in text.split("\n")]
    lines = [_cut(run, line, room) for line in lines[: 3 * room.examples]]
    if len(described) > room.examples:
        lines.append("and more like these")
    return [f"  {line}" for line in (*lines, *list(advice)[: room.examples])]


def describe(fault: Fault) -> str:
    if fault.operation == "lookup" and fault.target:
        return f"{fault.program} looked up {fault.target}"
    if fault.operation and fault.target:
        return f"{fault.program} called {fault.operation} on {fault.target}"
    if fault.detail:
        return fault.detail
    if fault.operation:
        return f"{fault.program} called {fault.operation} on something unknown"
    return f"still running: {fault.program}" if fault.program else ""


def _outputs(run: Run, causes: list[Cause], room: Room) -> Iterator[str]:
    """The last output of the children at fault, for as many as there is room."""
    latest = {process.name: process for process in run.processes.all if process.tail}
    blamed = dict.fromkeys(c.child for c in causes if c.child in latest and not c.is_warning)
    left = room.output
    for name in blamed:
        text = without_colour(latest[str(name)].tail).decode(errors="replace").expandtabs()
        lines = text.splitlines()[-left:]
        yield from ("", f"The last output of {name}:")
        yield from (f"  | {_cut(run, line, room)}".rstrip() for line in lines)
        if (left := left - len(lines) - 2) < 3:
            return


def _listed(title: str, items: list[str], room: Room) -> list[str]:
    if len(items) > room.lists:
        items = [*items[: room.lists - 1], f"and {len(items) - room.lists + 1} more"]
    return ["", title, *(f"  {item}".replace("\n", "\\n") for item in items)] if items else []


def _cut(run: Run, line: str, room: Room) -> str:
    """Masked first, since a secret that is cut in two might not be recognised."""
    line = run.tracked.finder.mask(line)
    return line if len(line) <= room.width else f"{line[: room.width]} ..."
