"""Has the root made and the confinement proven, and lays out the fixtures."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from probe.containment import overlap
from probe.plan.binding import Binding, outside_path
from probe.plan.model import Fixture, Plan
from probe.plan.rules import in_root
from probe.root import layout
from probe.rules.paths import PathRules
from probe.runtime.faults import blocked
from probe.runtime.run import Run
from probe.warden.messages import Prepare
from receipts.model import Place


def isolate(run: Run) -> None:
    rules = _path_rules(run) if run.receipt.level == "confined" else None
    if problem := run.processes.warden.ask(Prepare(rules)):
        raise blocked(f"{problem[0].upper()}{problem[1:]}.")
    run.tracked.track(run.binding.supplied)  # The warden's observer exists only now.
    for number, fixture in enumerate(run.plan.fixtures, 1):
        try:
            _lay(run, fixture)
        except OSError as error:
            why = error.strerror or "it holds a file that cannot be copied"
            raise blocked(f"Fixture {number} could not be laid out: {why}.") from None


def _path_rules(run: Run) -> PathRules:
    plan, binding, root = run.plan, run.binding, run.root
    key = [str(run.options.sign)] if run.options.sign else []
    allowed = [(plan.allow[at].kind, path, at) for at, path in binding.allowed.items()]
    temporary = ("/tmp", "/var/tmp", "/dev/shm", os.path.dirname(root))
    places: dict[str, Place] = dict.fromkeys(temporary, "temporary")
    places |= {run.loaded.folder: "project", os.path.expanduser("~"): "home"}
    return PathRules(
        root=root,
        protected=tuple(map(os.path.realpath, (*binding.protected, *binding.unreadable, *key))),
        writable=tuple((path, at) for kind, path, at in allowed if kind == "write"),
        tolerated=tuple((path, at) for kind, path, at in allowed if kind == "attempt"),
        places=tuple((os.path.realpath(p), place) for p, place in places.items() if p != "/"),
        twins=tuple(_twins(plan, binding, root)),
        track_secrets=bool(plan.secrets or plan.providers),
        secret_files=tuple(_secret_files(plan, binding, root)),
    )


def _twins(plan: Plan, binding: Binding, root: str) -> Iterator[tuple[str, str]]:
    """A fixture at a twin is the plan's own copy, which the program is meant to use."""
    fixtures = [f"{root}/{in_root(fixture.to)}" for fixture in plan.fixtures]
    for path in binding.protected:
        for twin in dict.fromkeys(layout.twins(path, root)):
            if not any(overlap(twin, fixture) for fixture in fixtures):
                yield twin, os.path.realpath(path)


def _secret_files(plan: Plan, binding: Binding, root: str) -> Iterator[tuple[str, int]]:
    for at, allow in enumerate(plan.allow):
        if allow.kind == "secret_in" and (at in binding.allowed or "/" in allow.value):
            yield binding.allowed.get(at) or f"{root}/{in_root(allow.value)}", at


def _lay(run: Run, fixture: Fixture) -> None:
    import shutil

    target = Path(run.root, in_root(fixture.to))
    target.parent.mkdir(parents=True, exist_ok=True)
    if fixture.source is None:
        target.write_text(run.placeholders.expand(fixture.text or ""), "utf-8", "surrogateescape")
        return
    source = outside_path(run.loaded, fixture.source)

    def copy(old: str, new: str) -> None:
        if not os.path.isfile(old):
            raise OSError("not a regular file")
        shutil.copy2(old, new)
        os.chmod(new, stat.S_IMODE(os.stat(new).st_mode) & 0o777 | stat.S_IWUSR)

    def own_root(folder: str, names: list[str]) -> list[str]:
        return [name for name in names if os.path.realpath(f"{folder}/{name}") == run.root]

    if os.path.isdir(source):
        shutil.copytree(source, target, True, own_root, copy, dirs_exist_ok=True)
        for folder, _, _ in os.walk(target):
            os.chmod(folder, 0o700)
    else:
        copy(source, str(target))
