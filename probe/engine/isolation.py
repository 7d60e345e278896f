"""Has the root made and the confinement proven, and lays out the workspace and the fixtures."""

import os
import stat
from pathlib import Path

from probe.engine.path_rules import path_rules
from probe.kernel import support
from probe.kernel.offer import terms_of
from probe.plan.binding import outside_path
from probe.plan.model import Fixture
from probe.plan.rules import in_root
from probe.runtime.faults import blocked
from probe.runtime.run import Run
from probe.warden.messages import Confine, Prepare


def isolate(run: Run) -> None:
    _ask(run, Prepare())
    if run.scope:
        from probe.engine import workspaces

        run.processes.stage = workspaces.lay_out(run, run.scope)
    if run.receipt.level == "confined":
        stage, terms = run.processes.stage, terms_of(support.offer())
        run.receipt.landlock_lacks = terms.lacks
        _ask(run, Confine(path_rules(run), terms, stage.mounts if stage else []))
    run.tracked.track(run.binding.supplied)  # The warden's observer exists only now.
    for number, fixture in enumerate(run.plan.fixtures, 1):
        try:
            _lay(run, fixture)
        except OSError as error:
            why = error.strerror or "it holds a file that cannot be copied"
            raise blocked(f"Fixture {number} could not be laid out: {why}.") from None


def _ask(run: Run, request: Prepare | Confine) -> None:
    if problem := run.processes.warden.ask(request):
        raise blocked(f"{problem[0].upper()}{problem[1:]}.")


def _clear_links(root: str, target: Path) -> None:
    """A fixture displaces a shared folder, since it would be written through its link otherwise."""
    for path in (*reversed(target.parents), target):
        if path.is_symlink() and path.is_relative_to(root):
            path.unlink()
    for folder, folders, files in os.walk(target):
        for path in (Path(folder, name) for name in (*folders, *files)):
            if path.is_symlink():
                path.unlink()


def _lay(run: Run, fixture: Fixture) -> None:
    import shutil

    target = Path(run.root, in_root(fixture.to))
    if run.scope:
        _clear_links(run.root, target)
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
