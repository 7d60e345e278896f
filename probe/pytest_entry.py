"""The pytest plugin, which the wheel installs as the top-level module `pytest_genesis_probe`.

Every pytest in the environment loads it, and a project may have a `probe`, `receipts` or `children`
of its own. So it imports none of those names until a test asks for the fixture, and it loads the
two halves of `--genesis-probe` by their paths.
"""

import os
import sys
from collections.abc import Iterator
from functools import cache
from importlib import import_module
from importlib.util import find_spec, module_from_spec, spec_from_file_location
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from probe.fixture import Probe

_PACKAGES = ("probe", "receipts", "children")


def pytest_addoption(parser: pytest.Parser, pluginmanager: pytest.PytestPluginManager) -> None:
    # pytest would rewrite the asserts of a project's packages that have our names. It marks each
    # package of a plugin's distribution by name, and has no public way to undo that.
    getattr(pluginmanager.rewrite_hook, "_must_rewrite", set()).difference_update(_PACKAGES)
    add = parser.getgroup("genesis-probe").addoption
    add(
        "--genesis-probe",
        action="store_true",
        help="run in a disposable workspace, and fail each test that touches what it should not",
    )
    about = "more flags of `genesis-probe run`, such as '--env DATABASE_URL --share ~/.tool'"
    add("--genesis-probe-flags", action="append", default=[], metavar="FLAGS", help=about)
    parser.addini("genesis_probe_flags", about, type="args")


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_load_initial_conftests(early_config: pytest.Config) -> Iterator[None]:
    """Come before any code of the project, and before any plugin writes a file."""
    given = early_config.known_args_namespace
    if given.genesis_probe and not (given.help or given.version):
        inside = _load("children/pytest_inside.py")
        if inside.is_started_by_test():
            pass
        elif address := os.environ.get("GENESIS_PROBE_SUITE"):
            inside.register(early_config, address)
        else:
            raise SystemExit(_load("probe/pytest_outside.py").run(early_config, _home()))
    yield


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line(
        "markers",
        "genesis_probe_allow(KIND=VALUE, reason=TEXT): under --genesis-probe, excuse this test's "
        "`change`, `attempt`, `connect`, `linger` or `signal`",
    )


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


def _load(file: str) -> ModuleType:
    spec = spec_from_file_location(f"{__name__}_{Path(file).stem}", _home() / file)
    assert spec is not None and spec.loader is not None
    spec.loader.exec_module(module := module_from_spec(spec))
    return module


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
