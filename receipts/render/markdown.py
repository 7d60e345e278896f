"""Writes a report in GitHub-flavoured Markdown, for a job summary or a pull request."""

import re
from collections.abc import Iterable, Iterator, Sequence

from receipts.diff import Change, describe
from receipts.escaping import plain
from receipts.render.tables import MANIFEST, QUANTITIES, Row
from receipts.render.view import View

_ENTITIES = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# An underscore inside a word is inert, so a code stays searchable. The last three would autolink.
_ACTIVE = re.compile(
    r"[&<>\\`*\[\]()|~#$!]|(?<![^\W_])_|_(?![^\W_])|:(?=\S)|(?<=www)\.|@", re.IGNORECASE
)


def render(views: Sequence[View], changes: Sequence[Change]) -> str:
    lines: list[str] = []
    if len(views) == 2:
        lines += ["# Differences", ""]
        rows = [(field, describe(a), describe(b)) for field, a, b in changes]
        same = ["None, apart from ids, times and file sizes.", ""]
        lines += _table(("Field", "A", "B"), rows) if rows else same
    for label, view in zip(("A: ", "B: ") if len(views) == 2 else ("",), views, strict=True):
        lines += _receipt(label, view)
    return "\n".join(lines)


def escape(text: str) -> str:
    return _ACTIVE.sub(lambda found: _ENTITIES.get(found[0], f"\\{found[0]}"), plain(text))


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
