"""pyproject.toml names every package that the source imports, not only those that bring them."""

import ast
import sys
import tomllib
from importlib.metadata import packages_distributions

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from tests.support.needs import TOP

OURS = ("probe", "children", "receipts")
#: Only pytest loads these, so they may import it.
PLUGIN = {
    "children/pytest_inside.py",
    "probe/fixture.py",
    "probe/pytest_entry.py",
    "probe/pytest_outside.py",
    "probe/pytest_plugin.py",
}
#: Imported only where the user has given one of pytest-cov's options, which brings it.
WITH_PYTEST_COV = ("coverage", "probe/pytest_outside.py")


def imports_of(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]


def test_every_imported_package_is_declared():
    project = tomllib.loads((TOP / "pyproject.toml").read_text())["project"]
    declared = {canonicalize_name(Requirement(line).name) for line in project["dependencies"]}
    providers = packages_distributions()
    imported = {
        (name, path.relative_to(TOP).as_posix())
        for package in OURS
        for path in (TOP / package).rglob("*.py")
        for name in imports_of(path)
        if name not in OURS and name not in sys.stdlib_module_names
    }
    undeclared = {
        (name, path)
        for name, path in imported
        if declared.isdisjoint(map(canonicalize_name, providers.get(name, ())))
    }
    assert undeclared == {("pytest", path) for path in PLUGIN} | {WITH_PYTEST_COV}
