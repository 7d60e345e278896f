"""The private report: the operator's view, with real paths and logs. Secrets are masked."""

from collections.abc import Iterator
from textwrap import indent

from probe.engine.fixes import fixes
from probe.engine.ledger import Entry
from probe.engine.run import Run
from probe.escaping import printable
from probe.secrets.finder import without_colour

TAIL_LINES = 25


def render(run: Run, with_names: bool) -> str:
    lines = [f"Private report of run {run.receipt.run_id}. It names real paths; do not publish it."]
    suggested: set[str] = set()
    for entry, times in run.ledger.details.items():
        lines += ["", *_describe(entry, times)]
        for fix in fixes(run, entry.fault):
            if fix not in suggested:
                suggested.add(fix)
                lines.append("  fix: " + fix.replace("\n", "\n     "))
    if not run.ledger.details:
        lines += ["", "No findings."]
    blamed = {entry.fault.child for entry in run.ledger.details}
    for process in run.processes:
        # A wrapped command's output has just been on the screen.
        if process.name in blamed and process.tail and (with_names or not run.loaded.wraps):
            text = without_colour(process.tail).decode(errors="replace").expandtabs()
            tail = "\n".join(text.splitlines()[-TAIL_LINES:])
            lines += ["", f"The last output of {process.name}:", indent(tail, "  | ", bool)]
    if with_names and run.hidden_names:
        lines += ["", "Names that the manifest hides:"]
        lines += [f"  {shown} is {real}" for shown, real in run.hidden_names.items()]
    return printable(run.finder.mask("\n".join(lines)))


def _describe(entry: Entry, times: int) -> Iterator[str]:
    fault = entry.fault
    who = f", child {fault.child}" if fault.child and fault.child != entry.step else ""
    step = f", step {entry.step}" if entry.step else ""
    role = f", role {fault.role}" if fault.role else ""
    yield f"{fault.code} in {entry.phase}{who}{step}{role}" + (f", {times} times" * (times > 1))
    if fault.operation:
        yield f"  {fault.program} called {fault.operation} on {fault.target or 'something unknown'}"
    elif fault.program:
        yield f"  still running: {fault.program}"
    elif fault.place and not fault.detail:
        yield "  further attempts, not listed one by one"
    yield from (f"  {text}" for text in (fault.advice, fault.detail) if text)
