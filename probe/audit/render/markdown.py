"""Sums up an audit in GitHub-flavoured Markdown, short enough for a pull request."""

from collections.abc import Iterator

from probe.audit.model import NO_JAIL, Server
from probe.audit.render import words
from probe.audit.render.words import some, visible
from receipts.render.markdown import escape

#: For one server. GitHub takes a comment of at most 65,536 characters.
ITEMS, DIFF_LINES, MAX_LENGTH = 10, 12, 60_000


def render(servers: dict[str, Server]) -> str:
    lines = ["## MCP audit", "", "| Server | Result | Calls | Writes |", "|---|---|---|---|"]
    for name, server in servers.items():
        rows = words.rows(server)
        calls = list(dict.fromkeys(host for row in rows for host in row.calls))
        writes = list(dict.fromkeys(path for row in rows for path in row.writes))
        cells = (words.title(name, server), words.short(words.gist(server), 200))
        lines.append(f"| {' | '.join(map(_text, (*cells, some(calls, 3), some(writes, 2))))} |")
    length = sum(map(len, lines))
    for name, server in servers.items():
        if details := list(_details(server)):
            if (length := length + sum(map(len, details))) > MAX_LENGTH:
                lines += ["", "The other servers' details do not fit here."]
                break
            lines += ["", f"### {_text(words.short(name, 100))}", "", *details]
    return "\n".join([*lines, "", NO_JAIL, ""])


def _details(server: Server) -> Iterator[str]:
    found = words.concerns(server.unreviewed)
    for kind, tool, seen in found[:ITEMS]:
        yield f"- **{kind}** by {_text(words.short(tool, 64))}: {_text(some(seen, 3))}"
    if early := list(map(words.host, server.startup.hosts)):
        yield f"- **Before any tool**, it calls {_text(some(early, 5))}"
    for where, excerpt in list(words.hidden_texts(server))[:ITEMS]:
        yield f"- **Invisible characters** in {_text(words.short(where, 64))}: {_text(excerpt)}"
    if idle := [name for name, tool in server.tools.items() if not tool.exercised]:
        yield f"- Not exercised: {_text(some(idle, ITEMS))}"
    for change in server.drift[:ITEMS]:
        # Each line starts with a sign or a blank behind the indent, so none can close the fence.
        yield from (
            f"- **Drift**: {_text(words.short(words.drift_title(change), 150))}",
            "  ```diff",
        )
        for line in change.diff[:DIFF_LINES]:
            yield f"  {visible(words.short(line, 400)).replace('```', '`<U+0060>`')}"
        yield from ["   ..."] * (len(change.diff) > DIFF_LINES) + ["  ```"]
    if more := max(0, len(found) - ITEMS) + max(0, len(server.drift) - ITEMS):
        yield f"- And {more:,} more."


def _text(text: str) -> str:
    return escape(visible(text))
