"""The last words of a run: the private report, the receipt event, and the verdict."""

import os
from pathlib import Path

from probe.engine.run import Run
from probe.escaping import printable
from receipts import store
from receipts.model import Finding, Receipt, as_json

MAX_LINES = 12


def conclude(run: Run) -> None:
    receipt, console = run.receipt, run.console
    report_line = _deliver_report(run)
    run.emit("GENESIS_PROBE_RECEIPT", **as_json(receipt))
    level = f" at level {receipt.level}" if receipt.level else ""
    lines = [f"genesis-probe: {console.tint(receipt.status)}{level}"]
    if receipt.error:
        lines[0] += f": {receipt.error.code} in {receipt.error.phase}. {receipt.error.message}"
    lines += [f"  {_finding(finding)}" for finding in receipt.findings[:MAX_LINES]]
    lines += [f"  and {len(receipt.findings) - MAX_LINES} more"] * (
        len(receipt.findings) > MAX_LINES
    )
    advice = [entry.fault.advice for entry in run.ledger.details if entry.fault.advice]
    if receipt.error:
        lines += [
            f"  Next: {text}" for text in dict.fromkeys(advice or [receipt.error.code.next_step])
        ]
        lines.append(f"  {report_line}")
    else:
        lines += [f"  {sentence}" for sentence in _claims(receipt)]
    lines += [f"  Warning: {_finding(warning)}" for warning in receipt.warnings[:MAX_LINES]]
    lines.append(f"  Receipt: {printable(str(run.options.receipt or run.ledger.files[0]))}")
    console.say("\n".join(lines))


def _deliver_report(run: Run) -> str:
    """Returns the summary's line about it."""
    target = run.options.private_report
    at_hand = run.console.terminal and "CI" not in os.environ and run.receipt.error
    if not target and not at_hand:
        return "Paths, logs and fixes: run again with --private-report FILE (- prints it)."
    from probe.engine.report import render

    if not isinstance(target, Path):
        run.console.say(f"\n{render(run, with_names=target == '-')}\n")
        return "The private report is above; --private-report FILE saves it."
    try:
        text = render(run, with_names=True) + "\n"
        store.write_atomic(Path(os.path.realpath(target)), text.encode(), 0o600)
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
        f"{finding.count} times" if finding.count > 1 else "",
    ]
    return f"{finding.code} {', '.join(filter(None, parts))}".rstrip()


def _claims(receipt: Receipt) -> list[str]:
    """What a success at this level does and does not show."""
    if receipt.level == "confined":
        proven = "the kernel saw no write outside the root, and no network use outside the run"
        unproven = "reads of unprotected files, or anything about a program that sets out to cheat"
    else:
        proven = "each attesting child said that its sinks are in the root, and they resolve there"
        unproven = "any other write, read or network use; nothing observed them"
    if receipt.level != "confined" and receipt.diagnostics.diagnostic_paths_isolated is None:
        proven = "no child attested, so only the cleanup"
    lines = [
        f"Proven: {proven}. Every process ended and the root is erased.",
        f"Not proven: {unproven}.",
    ]
    if used := sorted({allowance.kind for allowance in receipt.allowances if allowance.used}):
        lines.insert(1, f"Except as the plan allows: {', '.join(used)}.")
    for provider in receipt.agents.providers if receipt.agents else ():
        if provider.upstream == "scripted":
            lines.append(f"Provider {provider.name} was scripted: no real model answered.")
    return lines
