"""Making the root, proving the confinement with the canary, and laying out the fixtures."""

import os
import stat
from collections.abc import Iterator
from pathlib import Path

from probe.containment import overlap
from probe.engine.bootstrap import blocked
from probe.plan.binding import outside_path
from probe.plan.model import Fixture
from probe.plan.rules import in_root
from probe.root import layout
from probe.runtime.run import Run
from probe.warden.messages import Prepare, Track
from receipts.model import Place


def isolate(run: Run) -> None:
    rules = _path_rules(run) if run.receipt.level == "confined" else None
    if problem := run.warden.ask(Prepare(rules)):
        raise blocked(f"{problem[0].upper()}{problem[1:]}.")
    for name, value in run.binding.supplied.items():
        run.warden.ask(Track(name, value))
    for number, fixture in enumerate(run.plan.fixtures, 1):
        try:
            _lay(run, fixture)
        except OSError as error:
            why = error.strerror or "it holds a file that cannot be copied"
            raise blocked(f"Fixture {number} could not be laid out: {why}.") from None


def _path_rules(run: Run) -> tuple[object, ...]:
    """The fields of `observe.paths.PathRules`."""
    key = [str(run.options.sign)] if run.options.sign else []
    protected = map(os.path.realpath, (*run.binding.protected, *run.unreadable, *key))
    allowed = [(run.plan.allow[at].kind, path, at) for at, path in run.binding.allowed.items()]
    places: dict[str, Place] = dict.fromkeys(
        ("/tmp", "/var/tmp", "/dev/shm", os.path.dirname(run.root)), "temporary"
    )
    places |= {run.loaded.folder: "project", os.path.expanduser("~"): "home"}
    return (
        run.root,
        tuple(protected),
        tuple((path, at) for kind, path, at in allowed if kind == "write"),
        tuple((path, at) for kind, path, at in allowed if kind == "attempt"),
        tuple((os.path.realpath(path), place) for path, place in places.items() if path != "/"),
        tuple(_twins(run)),
        bool(run.plan.secrets or run.plan.providers),
        tuple(_secret_files(run)),
    )


def _twins(run: Run) -> Iterator[tuple[str, str]]:
    """A fixture at a twin is the plan's own copy, which the program is meant to use."""
    fixtures = [f"{run.root}/{in_root(fixture.to)}" for fixture in run.plan.fixtures]
    for path in run.binding.protected:
        for twin in dict.fromkeys(layout.twins(path, run.root)):
            if not any(overlap(twin, fixture) for fixture in fixtures):
                yield twin, os.path.realpath(path)


def _secret_files(run: Run) -> Iterator[tuple[str, int]]:
    for at, allow in enumerate(run.plan.allow):
        if allow.kind == "secret_in" and (at in run.binding.allowed or "/" in allow.value):
            yield run.binding.allowed.get(at) or f"{run.root}/{in_root(allow.value)}", at


def _lay(run: Run, fixture: Fixture) -> None:
    import shutil

    target = Path(run.root, in_root(fixture.to))
    target.parent.mkdir(parents=True, exist_ok=True)
    if fixture.source is None:
        target.write_text(run.expand(fixture.text or ""), "utf-8", "surrogateescape")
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
