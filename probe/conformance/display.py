"""Shows the progress of the controls, and the table of their results."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress
from rich.table import Table
from rich.text import Text

from probe.conformance.suite import Results
from probe.conformance.trial import Trial
from receipts.escaping import printable

_STYLES = {"success": "green", "failure": "red", "blocked": "yellow"}


@contextmanager
def progress() -> Iterator[Callable[[int], None]]:
    """Show a bar on a terminal. It has no thread, because workers are forked meanwhile."""
    console = Console(stderr=True)
    with Progress(
        "Running controls",
        BarColumn(),
        MofNCompleteColumn(),
        console=console,
        auto_refresh=False,
        transient=True,
        redirect_stdout=False,
        redirect_stderr=False,
        disable=not console.is_interactive,
    ) as bar:
        task = bar.add_task("", total=None)
        yield lambda total: bar.update(task, total=total, advance=1, refresh=True)


def render(results: Results) -> str:
    """The table of results, coloured and fitted to stdout if that is a terminal."""
    console = Console(markup=False, highlight=False, emoji=False)
    if not console.is_terminal:
        console.width = 120
    roomy = console.width >= 104
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for title in ("Code", "Control", "Red", "Green", *["The red child"] * roomy):
        table.add_column(title, overflow="fold")
    for row in results.controls:
        table.add_row(row.code, row.name, _cell(row.red), _cell(row.green), *[row.fault] * roomy)
    with console.capture() as captured:
        console.print(table, "")
        for note in _notes(results):
            console.print(printable(note), soft_wrap=True)
        counts = f"{results.passed} passed, {results.failed} failed, {results.not_run} not run"
        verdict = Text(results.status, _STYLES[results.status])
        console.print(verdict, f"at level {results.level}: {counts}", soft_wrap=True)
    return "".join(f"{line.rstrip()}\n" for line in captured.get().splitlines())


def _cell(trial: Trial | None) -> Text:
    if trial is None:
        return Text("not run", "yellow")
    return Text("FAILED", "bold red") if trial.problems else Text("ok", "green")


def _notes(results: Results) -> Iterator[str]:
    for reason in dict.fromkeys(row.reason for row in results.controls if row.reason):
        names = ", ".join(row.name for row in results.controls if row.reason == reason)
        yield f"Not run, because {reason}: {names}."
    for row in results.controls:
        for colour, trial in (("red", row.red), ("green", row.green)):
            for problem in trial.problems if trial else ():
                yield f"{row.name}, {colour}: {problem}."
    if results.failed:
        yield "Do not rely on receipts from this machine until these controls pass."
