"""Lays a transcript out as a timeline, for a report in any format. Its text needs escaping."""

from dataclasses import dataclass, field

from receipts import transcript as lines
from receipts.fields import parse_time
from receipts.render import transcript_words as wording
from receipts.render import words

PRIVATE = "It holds prompts, replies, arguments and real paths; do not publish it."


@dataclass
class Entry:
    #: Since the start of the run.
    time: str
    #: One of our own words.
    kind: str
    title: str
    #: What was said, in full.
    text: str = ""
    gist: str = ""
    arguments: list[tuple[str, str]] = field(default_factory=list)
    findings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


@dataclass
class Timeline:
    plan: str
    run_id: str
    started: str
    status: str
    summary: str
    entries: list[Entry]


def build(transcript: lines.Transcript) -> Timeline:
    start, entries, calls = transcript.start, list[Entry](), dict[int | None, Entry]()
    status, ending = "incomplete", "The transcript has no end: the run is going on, or was killed."
    for line in transcript.lines:
        time = _since(start.at, line.at)
        match line:
            case lines.Prompt():
                step = f", step {line.step}" if line.step else ""
                title = f"Turn {line.turn}: {line.agent} ({line.vendor}){step}"
                entries.append(Entry(time, "prompt", title, line.text))
            case lines.Reply():
                entries.append(Entry(time, "reply", line.agent, line.text))
            case lines.Call():
                entry = Entry(time, line.decision, f"Call {line.call}: {line.tool}")
                entry.gist, entry.arguments = wording.gist(line), list(wording.arguments(line))
                entry.notes += [line.reason] * (line.asked or line.decision == "denied")
                entries.append(calls.setdefault(line.call, entry))
            case lines.Effects():
                if line.call not in calls:
                    entries.append(Entry(time, "between calls", line.agent))
                _add_effects(calls.get(line.call, entries[-1]), line)
                for number in calls.keys() & line.alongside[-1:]:
                    calls[number].notes.append(
                        f"More of its effects may be under call {line.call}."
                    )
            case lines.Done(completed=False):
                entries.append(Entry(time, "failed", f"Turn {line.turn} was not completed"))
            case lines.Finding(finding=found):
                kind = "warning" if found.warning else "finding"
                entries.append(Entry(time, kind, "", findings=[wording.problem(found)]))
            case lines.End():
                status, ending = line.status, f"It ended with {line.code}." if line.code else ""
    turns = sum(entry.kind == "prompt" for entry in entries)
    allowed = sum(entry.kind == "allowed" for entry in entries)
    summary = f"{turns} turn{'s' * (turns != 1)}; tool calls: {allowed} allowed, "
    summary += f"{sum(entry.kind == 'denied' for entry in entries)} denied. {ending}"
    started = words.moment(start.at)
    return Timeline(start.plan, start.run_id, started, status, summary.strip(), entries)


def _add_effects(entry: Entry, effects: lines.Effects) -> None:
    entry.findings += map(wording.problem, effects.findings)
    for label, items in wording.footprint(effects).items():
        entry.notes.append(f"{label.capitalize()}: {', '.join(items)}")
    if effects.alongside:
        others = ", ".join(map(str, effects.alongside))
        entry.notes.append(f"Some of this may come from an earlier call: {others}.")


def _since(start: str, time: str) -> str:
    began, then = parse_time(start), parse_time(time)
    assert began and then
    return words.duration(max(0, (then - began).total_seconds() * 1000))
