"""Words a transcript's lines for a terminal: short, and with an agent's text kept as text."""

from collections.abc import Iterator

from receipts import transcript as lines
from receipts.escaping import plain
from receipts.render import transcript_words as words

MAX_FINDINGS = 5


def progress(line: lines.AnyLine, in_turn: bool) -> list[str]:
    """Our own words come first on each line, so that an agent cannot write a line of ours."""
    return [f"    {plain(text)}" for text in _texts(line)] if in_turn else []


def _texts(line: lines.AnyLine) -> Iterator[str]:
    match line:
        case lines.Prompt():
            yield f"{line.agent} is asked: {words.cut(line.text)}"
        case lines.Reply():
            yield f"{line.agent} says: {words.cut(line.text)}"
        case lines.Call():
            yield f"{line.agent} is {line.decision} {words.cut(line.tool)}: {words.gist(line)}"
            if line.decision == "denied":
                yield f"  {words.cut(line.reason)}"
        case lines.Effects():
            lead = "  " if line.call else "between calls, "
            for label, items in words.footprint(line).items():
                if label != "ran":
                    yield f"{lead}{label}: {words.cut(', '.join(items))}"
            for found in line.findings[:MAX_FINDINGS]:
                yield f"  {words.cut(words.problem(found))}"
        case lines.Finding():
            yield words.cut(words.problem(line.finding))
