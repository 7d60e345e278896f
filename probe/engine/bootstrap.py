"""Before anything starts: fix the level, and make sure that the run could be proven."""

import os

from probe.kernel import support
from probe.plan.model import Child, Step
from probe.plan.placeholders import names_in
from probe.runtime.faults import Fault, Halt
from probe.runtime.run import Run
from receipts.codes import Code
from receipts.fields import is_name


def blocked(advice: str, child: str | None = None, detail: str = "") -> Halt:
    return Halt(Fault(Code.EVIDENCE_UNAVAILABLE, child, advice=advice, detail=detail))


def fix_level(run: Run) -> None:
    """This forks, so it comes before any thread."""
    obstacle = None if run.options.level == "attested" else support.obstacle()
    if obstacle and run.options.level == "confined":
        raise blocked(f"Level confined is not available: {obstacle}.")
    run.receipt.level = run.options.level or ("attested" if obstacle else "confined")
    if obstacle and not run.options.level:
        run.console.say(f"genesis-probe: running at level attested, because {obstacle}.")


def bootstrap(run: Run) -> None:
    if not run.root:
        raise blocked("No temporary folder is writable and short enough; set TMPDIR to one.")
    if run.receipt.level == "attested":
        _require_evidence(run)
    for feature in run.features:
        feature.prepare(run)
    for name, table in run.plan.actors.items():
        _require_program(run, name, table)


def _require_evidence(run: Run) -> None:
    for child in run.receipt.children:
        if not child.sink_roles and not run.excused("unobserved", child.name):
            fix = f'make it attest, or add [[allow]] unobserved = "{child.name}"'
            if run.loaded.wraps:
                fix = "run it where `genesis-probe doctor` gives level confined"
            raise blocked(f"At level attested nothing observes {child.name}: {fix}.", child.name)


def _require_program(run: Run, name: str, table: Child | Step) -> None:
    """A program in the root, or one named through a later value, is left to its start."""
    if not table.command:
        return
    given = [table.command[0], table.env.get("PATH", os.environ.get("PATH", os.defpath)), table.cwd]
    if any(n == "root" or n.startswith(("port.", "secret.")) for n in names_in(given)):
        return
    program, path, cwd = run.expand(given)
    assert program is not None and path is not None
    folders = [""] if "/" in program else path.split(os.pathsep)
    places = [os.path.join(cwd or "", folder, program) for folder in folders]
    if "/" in program and not os.path.isabs(places[0]):
        return
    if not any(os.path.isfile(place) and os.access(place, os.X_OK) for place in places):
        shown = os.path.basename(program)
        public = is_name(shown) and not run.finder.hits(shown.encode())
        advice = f"{f'`{shown}`' if public else 'Its program'} is missing or not executable"
        raise blocked(f"{advice}; install it, or put it on PATH.", name, f"looked for {program}")
