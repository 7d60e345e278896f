"""Writes a report in GitHub-flavoured Markdown, for a job summary or a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence

from receipts.diff import Change, describe
from receipts.escaping import plain
from receipts.render.tables import MANIFEST, QUANTITIES, Row
from receipts.render.timeline import PRIVATE, Timeline
from receipts.render.view import View

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# An underscore inside a word is inert, so a code stays searchable. The last three would autolink.
_ACTIVE = re.compile(
    r"[&<>\\`*\[\]()|~#$!]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|@", re.IGNORECASE
)


def render(
    views: Sequence[View], changes: Sequence[Change], timelines: Sequence[Timeline | None] = ()
) -> str:
    """With `timelines` the report is private, and needs no `views`."""
    lines = [f"> **Private.** {PRIVATE}", ""] if timelines else []
    for label, timeline in zip(_labels(len(timelines)), timelines, strict=True):
        lines += _timeline(label, timeline) if timeline else []
    if len(views) == 2:
        lines += ["# Differences", ""]
        rows = [(field, describe(a), describe(b)) for field, a, b in changes]
        same = ["None, apart from ids, times and file sizes.", ""]
        lines += _table(("Field", "A", "B"), rows) if rows else same
    for label, view in zip(_labels(len(views)), views, strict=True):
        lines += _receipt(label, view)
    return "\n".join(lines)


def escape(text: str) -> str:
    return _ACTIVE.sub(lambda found: _ENTITIES.get(found[0], f"\\{found[0]}"), plain(text))


def _labels(count: int) -> list[str]:
    return ["A: ", "B: "] if count == 2 else [""] * count


def _timeline(label: str, run: Timeline) -> Iterator[str]:
    yield from (f"# {label}What the agents did in {escape(run.plan)}: {escape(run.status)}", "")
    yield from (f"{escape(run.summary)} Run {run.run_id}, {run.started}.", "")
    for entry in run.entries:
        yield f"- {entry.time}, **{entry.kind}** {escape(entry.title)}".rstrip()
        given = "\n".join(f"{name}: {value}" for name, value in entry.arguments)
        if text := entry.text or given:
            fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
            shown = (plain(line.expandtabs(4)) for line in text.split("\n"))
            yield from (f"  {line}" for line in (f"{fence}text", *shown, fence))
        yield from (f"  - **{escape(finding.strip())}**" for finding in entry.findings)
        yield from (f"  - {escape(note)}" for note in entry.notes)
    yield ""


def _receipt(label: str, view: View) -> Iterator[str]:
    yield from (f"# {label}{escape(view.title)}: {view.verdict}", "", escape(view.summary), "")
    if view.next_step:
        yield from (f"**Next step:** {escape(view.next_step)}", "")
    yield from _bullets("Why it is unsound", view.problems)
    if view.proven:
        yield from ("## Proven", "", *_table(("Claim", "Evidence"), view.proven))
    yield from _bullets("Not checked", view.not_checked)
    yield from _bullets("Run", (f"{name}: {value}" for name, value in view.facts.items()))
    for table in view.tables:
        yield from (f"## {table.title}", "")
        if table.title == MANIFEST and table.rows:
            yield from (f"<details><summary>{len(table.rows):,} entries</summary>", "")
            yield from (*_table(table.columns, table.rows), "</details>", "")
        elif table.rows:
            yield from _table(table.columns, table.rows)
        if table.note:
            yield from (escape(table.note), "")


def _bullets(title: str, items: Iterable[str]) -> list[str]:
    lines = [f"- {escape(item)}" for item in items]
    return [f"## {title}", "", *lines, ""] if lines else []


def _table(columns: Row, rows: Iterable[Row]) -> list[str]:
    rule = ["---:" if column in QUANTITIES else "---" for column in columns]
    cells = [columns, rule, *([escape(cell) for cell in row] for row in rows)]
    return [*(f"| {' | '.join(row)} |" for row in cells), ""]
