"""Ends a run with its private report, its receipt event and its summary."""

from collections.abc import Iterator
from pathlib import Path

from probe.runtime.ledger import Ledger
from probe.runtime.run import Run
from receipts import claims
from receipts.agents import spending
from receipts.codes import Code
from receipts.escaping import printable
from receipts.model import Finding, Receipt, as_json

MAX_LINES = 12


def conclude(run: Run) -> str:
    """Print them, and return the summary."""
    receipt, console = run.receipt, run.console
    for finish in run.after_receipt:
        finish()
    about_report = _deliver_report(run)
    run.console.emit("GENESIS_PROBE_RECEIPT", **as_json(receipt))
    verdict = console.tint(receipt.status) + f" at level {receipt.level}" * bool(receipt.level)
    if count := len(receipt.warnings):
        verdict += f", with {count} warning{'s' * (count > 1)}"
    if error := receipt.error:
        verdict += f": {error.code} in {error.phase}. {error.message}"
    lines = _capped([_finding(finding) for finding in receipt.findings])
    lines += _capped([f"Warning: {_finding(w)}. {w.code.message}" for w in receipt.warnings])
    lines += [f"Next: {text}" for text in next_steps(run.ledger)]
    lines += _footprint(run)
    lines += () if error else _account(receipt)
    if receipt.hosts and receipt.diagnostics.gate_opened:
        from probe.report import hosts

        lines += _capped(list(hosts.summary_lines(receipt.hosts)))
    for provider in receipt.agents.providers if receipt.agents else ():
        if provider.budget:
            lines.append(f"Budget of {provider.name}: {spending(provider.budget)}.")
    if error or receipt.warnings:
        lines.append(about_report)
    lines.append(f"Receipt: {printable(str(run.options.receipt or run.ledger.files[0]))}")
    console.say(summary := "\n  ".join([f"genesis-probe: {verdict}", *lines]))
    return summary


def next_steps(ledger: Ledger) -> list[str]:
    """Public advice: for the run's error first, then for its other findings and warnings."""
    faults = [entry.fault for entry in ledger.details]
    error, advice = ledger.receipt.error, [fault.advice for fault in faults if fault.advice]
    advised = {fault.code for fault in faults if fault.advice}
    advised |= {Code.PROBE_INTERRUPTED} if ledger.sequel else set()
    if error and error.code not in advised:
        advice.insert(0, str(claims.next_step(ledger.receipt)))
    return [*list(dict.fromkeys(advice))[:MAX_LINES], *filter(None, [ledger.sequel])]


def _capped(lines: list[str]) -> list[str]:
    return lines[:MAX_LINES] + [f"and {len(lines) - MAX_LINES} more"] * (len(lines) > MAX_LINES)


def _footprint(run: Run) -> Iterator[str]:
    """It has paths only where the private report would be shown."""
    if (done := run.receipt.workspace) and done.created is not None:
        counts = (
            f"created {done.created:,}, modified {done.modified:,} and removed {done.removed:,}"
        )
        yield f"Workspace ({done.mode}): it {counts} of the project's files; none was real."
    traces = [run.processes.totals.traces, *(traces for _, traces in run.processes.periods)]
    if run.options.mode == "run" and any(t.files or t.programs[1:] for t in traces):
        from probe.report import footprint_lines

        target = run.options.private_report
        yield from footprint_lines.lines(run, target == "-" or (not target and run.console.watched))


def _deliver_report(run: Run) -> str:
    """Returns the summary's line about it."""
    target = run.options.private_report
    noteworthy = run.receipt.error or run.receipt.warnings or run.receipt.sinkhole
    if not target and not (noteworthy and run.console.watched):
        return "Paths, logs and fixes: run again with --private-report FILE (- prints it)."
    from probe.report import private

    if not isinstance(target, Path):
        run.console.say(f"\n{private.for_screen(run, with_output=target == '-')}\n")
        return "The private report is above; --private-report FILE saves it."
    try:
        private.save(run, target)
    except OSError as error:
        run.console.say(f"genesis-probe: cannot write the private report: {error.strerror}")
        return "Paths, logs and fixes: run again with another --private-report FILE."
    return "Paths, logs and fixes are in the --private-report file."


def _finding(finding: Finding) -> str:
    parts = [
        f"by {finding.child}" if finding.child else "",
        f"in step {finding.step}" if finding.step not in (None, finding.child) else "",
        f"role {finding.role}" if finding.role else "",
        f"place: {finding.place}" if finding.place else "",
        f"exit status {finding.exit_code}" if finding.exit_code is not None else "",
        "timed out" if finding.timed_out else "",
        "in an earlier run" if finding.earlier else "",
        f"{finding.count} times" if finding.count > 1 else "",
    ]
    return f"{finding.code} {', '.join(filter(None, parts))}".rstrip()


def _account(receipt: Receipt) -> Iterator[str]:
    """What a success does and does not show, in the brief words of the table of claims."""
    held = list(claims.holding(receipt))
    proven = [claim.brief for claim, narrowed in held if not narrowed]
    if receipt.level != "confined" and receipt.diagnostics.diagnostic_paths_isolated:
        proven.insert(0, "the attested sinks lie in the root")
    yield f"Proven: {'; '.join([*proven, 'every process ended, and the root is erased'])}."
    if used := sorted({allowance.kind for allowance in receipt.allowances if allowance.used}):
        bounded = [
            claim.brief.replace("no ", "no other ", 1) for claim, narrowed in held if narrowed
        ]
        yield f"Allowances used: {'; '.join([', '.join(used), *bounded])}."
    limits = "; ".join(limit.brief for limit in claims.limits_of(receipt))
    yield f"Not checked: {limits}. `genesis-probe receipts show` explains each."
    for provider in receipt.agents.providers if receipt.agents else ():
        if provider.upstream == "scripted":
            yield f"Provider {provider.name} was scripted: no real model answered."
