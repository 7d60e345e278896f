"""Words the parts of an audit, the same for every format."""

import re
import unicodedata
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from probe.audit.concerns import is_incidental
from probe.audit.model import OUTCOMES, Drift, Evidence, Server, Tool
from probe.report.footprint import Actor, Host

STARTUP = "start-up"
#: Characters that Python calls printable, and that show as nothing: fillers and selectors.
_BLANK = re.compile(
    "[\u034f\u115f\u1160\u17b4\u17b5\u180b-\u180f\u2800\u3164\uffa0\ufe00-\ufe0d"
    "\U000e0100-\U000e01ef]|(?<=[\0-\x7f\ufe0e\ufe0f])[\ufe0e\ufe0f]"
)
_NEW = ("host", "secret destination", "program", "written path", "temporary file")


class Row(NamedTuple):
    """Tools that did the same."""

    tools: list[str]
    #: Empty if they answered.
    outcome: str
    writes: list[str]
    calls: list[str]
    runs: list[str]


def visible(text: str, kept: str = "") -> str:
    """With each character that would not show, or would act, spelled out as `<U+200B>`."""
    if text.isascii() and text.isprintable():
        return text
    shown = (c if c.isprintable() or c in kept or _is_space(c) else _spelled(c) for c in text)
    return _BLANK.sub(lambda found: _spelled(found[0]), "".join(shown))


def hidden_texts(server: Server) -> Iterator[tuple[str, str]]:
    """Each text that has invisible characters: where it is, and an excerpt that shows them."""
    parts: dict[str, Any] = {"its instructions": server.instructions, "its prompts": server.prompts}
    parts |= {"its resources": server.resources}
    parts |= {name: [name, tool.definition] for name, tool in server.tools.items()}
    for where, value in parts.items():
        pairs = ((visible(text, "\n\r\t"), text) for text in _texts(value))
        shown, text = max(pairs, key=lambda pair: len(pair[0]) - len(pair[1]), default=("", ""))
        if shown != text:
            start = max(0, shown.find("<U+") - 30)
            tags = "".join(chr(ord(c) - 0xE0000) for c in text if 0xE0020 <= ord(c) < 0xE007F)
            reads = f"; its tag characters read: {short(tags, 200)}" * bool(tags)
            yield where, short(" ".join(shown[start:].split()), 100) + reads


def title(name: str, server: Server) -> str:
    version = server.packages[0].version if server.packages else server.version
    return short(f"{name} {version}" if version else name, 100)


def gist(server: Server) -> str:
    if server.status != "audited":
        return f"{server.status}: {server.reason}"
    exercised = sum(tool.exercised for tool in server.tools.values())
    concerns = len({(sight.kind, sight.tool) for sight in server.unreviewed})
    parts = [count(concerns, "concern") if concerns else "no concern"]
    if reviewed := len(server.concerns) - concerns:
        parts = [count(concerns, "new concern") if concerns else "no new concern"]
        parts.append(f"{reviewed} reviewed")
    parts += [f"{count(len(server.drift), 'change')} from the lock"] * bool(server.drift)
    return f"{', '.join(parts)}; {exercised:,} of {count(len(server.tools), 'tool')} exercised"


def tone(server: Server) -> str:
    if server.unreviewed or server.drift:
        return "bad"
    return "good" if server.status == "audited" else "warn"


def concerns(sights: Iterable[Evidence]) -> list[tuple[str, str, list[str]]]:
    """Each kind and tool, with what was seen."""
    grouped: dict[tuple[str, str], list[str]] = {}
    for sight in sights:
        grouped.setdefault((sight.kind, sight.tool or STARTUP), []).append(sight.what)
    return [(*key, seen) for key, seen in sorted(grouped.items())]


def rows(server: Server) -> list[Row]:
    """Start-up first, then the tools that did something, then the rest."""
    grouped: dict[str, Row] = {}
    concerned = {concern.tool for concern in server.concerns}
    for name, tool in server.tools.items():
        row = row_of(tool)
        if name in concerned and not any(row):
            row = row._replace(outcome="only what its concerns say")
        said = short(" ".join(tool.error.split()), 160) if tool.outcome == "refused" else ""
        first = row._replace(outcome=f'{row.outcome}, with "{said}"') if said else row
        grouped.setdefault(repr(row), first).tools.append(name)
    ordered = sorted(
        grouped.values(), key=lambda r: (not (r.writes or r.calls or r.runs), r.outcome)
    )
    return [row_of(server.startup)._replace(tools=[STARTUP]), *ordered]


def row_of(actor: Actor) -> Row:
    outcome = actor.outcome if isinstance(actor, Tool) else "answered"
    files = sorted(actor.files, key=lambda file: (is_incidental(file), file.change == "transient"))
    return Row(
        [],
        "" if outcome == "answered" else OUTCOMES[outcome],
        list(dict.fromkeys(file.path for file in files)),
        list(map(host, actor.hosts)),
        actor.programs,
    )


def host(called: Host) -> str:
    port = "" if called.port in (None, 443) else f":{called.port}"
    return called.host + port + f" with {' and '.join(called.secrets)}" * bool(called.secrets)


def drift_title(change: Drift, nobody: str = STARTUP) -> str:
    if change.what == "entry":
        return "its entry in the lock"
    if change.what == "tool":
        return f"new tool {change.tool}"
    is_new = change.what in _NEW
    who = change.tool or (nobody if is_new else "")
    return f"{'new' if is_new else 'changed'} {change.what}" + f" of {who}" * bool(who)


def some(items: list[str], few: int) -> str:
    shown = [short(item, 120) for item in items[:few]]
    return ", ".join(shown + [f"and {len(items) - few:,} more"] * (len(items) > few))


def short(text: str, width: int) -> str:
    return text if len(text) <= width else f"{text[: width - 3]}..."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _is_space(char: str) -> bool:
    return unicodedata.category(char) == "Zs" and char in "\xa0\u3000"


def _spelled(char: str) -> str:
    return f"<U+{ord(char):04X}>"


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            yield from _texts(item)
