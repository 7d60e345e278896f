"""The pytest plugin, which the wheel installs as the top-level module `pytest_genesis_probe`.

Every pytest in the environment loads it, and a project may have a `probe`, `receipts` or `children`
of its own. So it imports none of those names until a test asks for the fixture.
"""

import sys
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from probe.fixture import Probe

_PACKAGES = ("probe", "receipts", "children")


def pytest_addoption(pluginmanager: pytest.PytestPluginManager) -> None:
    """Keep pytest from rewriting the asserts of a project's packages that have our names.

    It marks each package of a plugin's distribution by name, and has no public way to undo that.
    """
    getattr(pluginmanager.rewrite_hook, "_must_rewrite", set()).difference_update(_PACKAGES)


@pytest.fixture
def genesis_probe(tmp_path_factory: pytest.TempPathFactory) -> "Probe":
    """Run a plan or a command: `.run` returns its receipt, and `.require` demands success."""
    home = _home()
    if all(_origin(name) == home / name / "__init__.py" for name in _PACKAGES):
        module, environ = import_module("probe.fixture"), {}
    else:  # The project's packages may be on the runner's path too.
        module, environ = _import_aside(home), {"PYTHONPATH": str(home)}
    made: Probe = module.Probe(tmp_path_factory.mktemp("genesis-probe"), environ)
    return made


def _home() -> Path:
    """The folder that holds our packages: this file's, or the checkout of an editable install."""
    for folder in (Path(__file__).parent, *map(Path, sys.path)):
        if all((folder / own).is_file() for own in ("probe/fixture.py", "receipts/version.py")):
            return folder.absolute()
    pytest.fail("The packages of genesis-probe are not on sys.path; reinstall it.", pytrace=False)


def _origin(name: str) -> Path:
    """The file that `import name` gives, found without importing it."""
    spec = getattr(sys.modules[name], "__spec__", None) if name in sys.modules else find_spec(name)
    return Path((spec and spec.origin) or "")


@cache
def _import_aside(home: Path) -> ModuleType:
    """Import our `probe.fixture`, then give the packages' names back to the project."""
    theirs = _remove_modules()
    sys.path.insert(0, str(home))
    try:
        return import_module("probe.fixture")
    finally:
        sys.path.remove(str(home))
        _remove_modules()
        sys.modules.update(theirs)


def _remove_modules() -> dict[str, ModuleType]:
    names = [name for name in sys.modules if name.partition(".")[0] in _PACKAGES]
    return {name: sys.modules.pop(name) for name in names}
