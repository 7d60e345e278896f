"""Writes a report as one HTML page that loads nothing and runs no script."""

from collections.abc import Callable, Sequence
from importlib import resources
from typing import NamedTuple

import jinja2
from markupsafe import Markup

from receipts.claims import LIMITS
from receipts.codes import Phase
from receipts.consistency import expected_phases
from receipts.diff import Change, describe
from receipts.escaping import plain
from receipts.model import Receipt
from receipts.render import tables, words
from receipts.render.timeline import PRIVATE, Timeline
from receipts.render.view import SIGNED, UNSIGNED, View


class Bar(NamedTuple):
    """One phase on the timeline. `start` and `width` are percentages of the whole run."""

    phase: str
    outcome: str
    time: str
    start: float
    width: float


def templates(as_text: Callable[[object], object]) -> jinja2.Environment:
    """Escapes every value, after `as_text` has had it."""
    return jinja2.Environment(
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
        finalize=as_text,
    )


def render(
    views: Sequence[View], changes: Sequence[Change], timelines: Sequence[Timeline | None] = ()
) -> str:
    """With `timelines` the page is private, and needs no `views`."""
    files, environment = resources.files(__package__), templates(_as_text)
    environment.loader = jinja2.FunctionLoader(lambda name: files.joinpath(name).read_text("utf-8"))
    sheets = ["report.css", *["timeline.css"] * bool(timelines)]
    environment.filters |= {"tone": words.tone, "describe": describe}
    by_title = [{table.title: table for table in view.tables} for view in views]
    return environment.get_template("report.html").render(
        style=Markup("".join(files.joinpath(name).read_text("utf-8") for name in sheets)),
        timelines=timelines,
        private=PRIVATE,
        views=views,
        changes=changes,
        sections={
            title: [found.get(title) for found in by_title]
            for title in tables.TITLES
            if any(title in found for found in by_title)
        },
        tables=tables,
        fixed_words={SIGNED, UNSIGNED, *(limit.text for limit in LIMITS)},
        timeline=timeline,
    )


def timeline(receipt: Receipt) -> tuple[list[Bar], list[Bar]]:
    """The phases before the gate and after it, including those that were never reached."""
    recorded = {phase.name: phase for phase in receipt.phases}
    shown = {*expected_phases(receipt), *recorded}
    total = sum(phase.duration_ms for phase in recorded.values()) or 1
    before: list[Bar] = []
    after: list[Bar] = []
    side, elapsed = before, 0
    for name in Phase:
        if phase := recorded.get(name):
            start, width = (round(100 * ms / total, 2) for ms in (elapsed, phase.duration_ms))
            side.append(Bar(name, phase.outcome, words.duration(phase.duration_ms), start, width))
            elapsed += phase.duration_ms
        elif name in shown:
            side.append(Bar(name, "not reached", "", round(100 * elapsed / total, 2), 0))
        if name is Phase.ATTESTATION:
            side = after
    return before, after


def _as_text(value: object) -> object:
    """Spell out control characters and right-to-left overrides, which HTML escaping keeps."""
    return plain(value) if isinstance(value, str) and not isinstance(value, Markup) else value
