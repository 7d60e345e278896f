"""Shows an audit on a terminal: one short table for each server, concerns first."""

import textwrap
from collections.abc import Iterator

from probe.audit.model import NO_JAIL, Server
from probe.audit.render import words
from probe.audit.render.words import Row, some, visible

#: For one server: concerns, rows, and lines of each diff. --json has them all.
CONCERNS, ROWS, DIFF_LINES, NAMES = 20, 14, 14, 28
_COLOURS = {"good": 32, "warn": 33, "bad": 31}


def render(servers: dict[str, Server], width: int, coloured: bool) -> str:
    def tint(text: str, tone: str) -> str:
        return f"\x1b[{_COLOURS[tone]}m{text}\x1b[0m" if coloured else text

    lines = []
    for name, server in servers.items():
        first, *rest = words.gist(server).split("\n")
        lines.append(
            f"{visible(words.title(name, server))}: {tint(visible(first), words.tone(server))}"
        )
        lines += [f"  | {visible(line)}" for line in (*rest, *server.output)]
        lines += [tint(line, "bad") for line in _concerns(server)]
        lines += [tint(line, "warn") for line in _cautions(server)]
        lines += [*_drift(server), *_table(server, width), ""]
    return "\n".join([*lines, NO_JAIL, ""])


def _concerns(server: Server) -> Iterator[str]:
    found = words.concerns(server.unreviewed)
    for kind, tool, seen in found[:CONCERNS]:
        yield visible(f"  ! {kind} by {words.short(tool, 64)}: {some(seen, 3)}")
    if len(found) > CONCERNS:
        yield f"  ! and {len(found) - CONCERNS:,} more"


def _cautions(server: Server) -> Iterator[str]:
    if early := list(map(words.host, server.startup.hosts)):
        yield visible(f"  * before any tool, it calls {some(early, 5)}")
    for where, excerpt in list(words.hidden_texts(server))[:5]:
        yield visible(f"  * invisible characters in {words.short(where, 64)}: {excerpt}")
    yield from (visible(f"  * {words.short(note, 200)}") for note in server.notes[:3])


def _drift(server: Server) -> Iterator[str]:
    for change in server.drift[:CONCERNS]:
        yield visible(f"  ~ {words.short(words.drift_title(change), 150)}")
        yield from (
            f"      {visible(words.short(line, 1000))}" for line in change.diff[:DIFF_LINES]
        )
        if len(change.diff) > DIFF_LINES:
            yield f"      and {len(change.diff) - DIFF_LINES:,} more lines"
    if len(server.drift) > CONCERNS:
        yield f"  ~ and {len(server.drift) - CONCERNS:,} more"


def _table(server: Server, width: int) -> Iterator[str]:
    if server.status != "audited" and not server.tools:
        return
    rows = words.rows(server)
    # The tools that were not exercised come last, and must never be cut off.
    shown = (
        rows if len(rows) <= ROWS else [r for at, r in enumerate(rows) if at < ROWS or _is_idle(r)]
    )
    names = [visible(_names(row.tools)) for row in shown]
    left = min(NAMES, max(map(len, names)))
    for name, row in zip(names, shown, strict=True):
        said = textwrap.wrap(
            visible(_deeds(row)), max(30, width - left - 4), break_on_hyphens=False
        )
        if len(name) > left:
            yield f"  {name}"
        yield from (
            f"  {name if at == 0 and len(name) <= left else '':<{left}}  {line}"
            for at, line in enumerate(said)
        )
    if hidden := sum(len(row.tools) for row in rows if row not in shown):
        yield f"  and {words.count(hidden, 'more tool')}; --json lists them all"


def _is_idle(row: Row) -> bool:
    return not (row.writes or row.calls or row.runs)


def _names(tools: list[str]) -> str:
    return words.short(tools[0], 64) if len(tools) == 1 else words.count(len(tools), "tool")


def _deeds(row: Row) -> str:
    deeds = {"writes": row.writes, "calls": row.calls, "runs": row.runs}
    parts = [f"{verb} {some(items, 3)}" for verb, items in deeds.items() if items]
    said = "; ".join([*parts, *filter(None, [row.outcome])]) or "writes, calls and runs nothing"
    return said + f" ({some(row.tools, 4)})" * (len(row.tools) > 1)
