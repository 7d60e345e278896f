"""Fixes the level before anything starts, and makes sure that the run could be proven."""

import os
import sys
from collections.abc import Sequence

from probe.kernel import support
from probe.plan.binding import missing_program
from probe.runtime.faults import blocked
from probe.runtime.feature import Feature
from probe.runtime.run import Run
from receipts.fields import is_name


def fix_level(run: Run) -> None:
    """This forks, so it comes before any thread."""
    obstacle = None if run.options.level == "attested" else support.obstacle()
    if obstacle and run.options.level == "confined":
        raise blocked(f"Level confined is not available: {obstacle}; {support.cure()}.")
    run.receipt.level = run.options.level or ("attested" if obstacle else "confined")
    if obstacle and not run.options.level:
        run.console.say(f"genesis-probe: running at level attested, because {obstacle}.")


def bootstrap(run: Run, features: Sequence[Feature]) -> None:
    if not run.root:
        raise blocked("No temporary folder is writable and short enough; set TMPDIR to one.")
    if run.receipt.level == "attested":
        _require_evidence(run)
    for feature in features:
        feature.prepare(run)
    for name, table in run.plan.actors.items():
        if program := missing_program(run.loaded, table):
            shown = os.path.basename(program)
            public = is_name(shown) and not run.tracked.finder.hits(shown.encode())
            advice = f"{f'`{shown}`' if public else 'Its program'} is missing or not executable"
            raise blocked(
                f"{advice}; install it, or put it on PATH.", name, f"looked for {program}"
            )


def _require_evidence(run: Run) -> None:
    cure = "leave out --level attested" if run.options.level else support.cure()
    if run.plan.workspace or run.plan.forbid or run.options.footprint:
        raise blocked(f"A workspace, `forbid` and --footprint need level confined; {cure}.")
    for child in run.receipt.children:
        if child.sink_roles and sys.platform not in ("linux", "darwin"):
            raise blocked(
                "This system does not tell which process attests; use a Linux VM.", child.name
            )
        if not child.sink_roles and not run.findings.excused("unobserved", child.name):
            fix = f'make it attest, or add [[allow]] unobserved = "{child.name}"'
            fix += f". For level confined: {cure}"
            if run.loaded.wraps:
                fix = f"it needs level confined; {cure}"
            raise blocked(f"At level attested nothing observes {child.name}: {fix}.", child.name)
