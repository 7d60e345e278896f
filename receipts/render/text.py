"""Shows a receipt on a terminal, with every unprintable character in it spelled out."""

import textwrap
from collections.abc import Iterable, Iterator, Sequence

from receipts.diff import Change, describe
from receipts.escaping import plain
from receipts.render.tables import MANIFEST, QUANTITIES, VERDICTS, Row
from receipts.render.view import View
from receipts.render.words import tone

_MAX_PADDING = 80
_COLOURS = {"good": "32", "bad": "31", "warn": "33", "bold": "1", "faint": "2"}


class Terminal:
    def __init__(self, *, colour: bool, width: int | None) -> None:
        """Without a `width`, as in a pipe, no line is wrapped."""
        self.colour, self.width = colour, width

    def paint(self, text: str, style: str) -> str:
        text = plain(text)
        return f"\x1b[{_COLOURS[style]}m{text}\x1b[0m" if self.colour and style else text

    def paragraph(self, text: str, lead: str = "  ") -> list[str]:
        if self.width is None:
            return [lead + plain(text)]
        return textwrap.wrap(
            plain(text),
            max(self.width, 40),
            initial_indent=lead,
            subsequent_indent=" " * len(lead),
            break_long_words=False,
            break_on_hyphens=False,
        )

    def bullets(self, title: str, items: Iterable[str]) -> list[str]:
        lines = [line for item in items for line in self.paragraph(item, "  - ")]
        return ["", self.paint(title, "bold"), *lines] if lines else []

    def table(self, columns: Row, rows: Sequence[Row], indent: str = "  ") -> Iterator[str]:
        cells = [columns, *(tuple(map(plain, row)) for row in rows)]
        widths = [min(max(map(len, column)), _MAX_PADDING) for column in zip(*cells, strict=True)]
        for number, row in enumerate(cells):
            parts = []
            for heading, width, cell in zip(columns, widths, row, strict=True):
                verdict = heading in VERDICTS or heading == "Status"
                painted = self.paint(cell, "faint" if number == 0 else tone(cell) * verdict)
                gap = " " * (width - len(cell))
                parts.append(gap + painted if heading in QUANTITIES else painted + gap)
            yield (indent + "  ".join(parts)).rstrip()

    def receipt(self, view: View, *, manifest: bool) -> Iterator[str]:
        verdict = self.paint(view.verdict.upper(), tone(view.verdict))
        yield f"{verdict}  {self.paint(view.title, 'bold')}"
        yield from self.paragraph(view.summary)
        if view.next_step:
            yield from self.paragraph(view.next_step, "  Next step: ")
        yield from self.bullets("Why it is unsound", view.problems)
        yield from self.bullets("Proven", (f"{claim} ({how})" for claim, how in view.proven))
        yield from self.bullets("Not checked", view.not_checked)
        yield from ("", self.paint("Run", "bold"))
        for name, value in view.facts.items():
            yield from self.paragraph(value, f"  {name:<14}")
        for table in view.tables:
            yield from ("", self.paint(table.title, "bold"))
            if table.title == MANIFEST and table.rows and not manifest:
                yield f"  {len(table.rows):,} entries; --manifest lists them."
                continue
            if table.rows:
                yield from self.table(table.columns, table.rows)
            if table.note:
                yield from self.paragraph(table.note)

    def changes(self, changes: Sequence[Change]) -> Iterator[str]:
        for field, a, b in changes:
            yield self.paint(field, "bold")
            if a is not None:
                yield self.paint(f"  - {describe(a)}", "bad")
            if b is not None:
                yield self.paint(f"  + {describe(b)}", "good")
