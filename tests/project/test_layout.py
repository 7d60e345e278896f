"""Packages import only from the layers below them, and no two modules import each other."""

import ast
import graphlib

import pytest

from tests.support.needs import TOP

#: The parts of `probe`, from the bottom up. Any of them may import `receipts` and `children`.
LAYERS = [
    {"api", "bugs", "containment", "version"},
    {"control", "kernel", "root", "rules", "secrets", "fixture", "__init__"},
    {"gate", "observe", "plan", "pytest_entry", "pytest_outside", "pytest_plugin"},
    {"sandbox"},
    {"warden", "workspace"},
    {"conformance", "runtime", "starter"},
    {"clients", "egress", "report"},
    {"engine", "genesis", "steps"},
    {"agents", "live", "suite"},
    {"features", "fetch"},
    {"audit"},
    {"cli"},
    {"__main__"},
]
LAYER_OF = {part: number for number, parts in enumerate(LAYERS) for part in parts}
FILES = {
    ".".join(path.relative_to(TOP).with_suffix("").parts).removesuffix(".__init__"): path
    for package in ("probe", "children", "receipts")
    for path in (TOP / package).rglob("*.py")
}


def imports_of(path):
    """Our modules that a file imports anywhere, also inside a function or only for types."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names if alias.name in FILES)
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import"
            for name in (f"{node.module}.{alias.name}" for alias in node.names):
                yield from [name] if name in FILES else [node.module] * (node.module in FILES)


IMPORTS = {module: set(imports_of(path)) for module, path in FILES.items()}


def part_of(module):
    return [*module.split("."), "__init__"][1]


def test_every_part_has_a_layer():
    assert {part_of(module) for module in FILES if module.split(".")[0] == "probe"} == set(LAYER_OF)


def test_a_part_imports_only_from_the_layers_below_it():
    upward = [
        (module, other)
        for module, others in IMPORTS.items()
        for other in others
        if module.startswith("probe") and other.startswith("probe")
        if part_of(other) != part_of(module)
        if LAYER_OF[part_of(other)] >= LAYER_OF[part_of(module)]
    ]
    assert upward == []


def test_no_modules_import_each_other_in_a_circle():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) == set(FILES)


@pytest.mark.parametrize("package", ["receipts", "children"])
def test_a_leaf_package_imports_no_sibling(package):
    own = [others for module, others in IMPORTS.items() if module.split(".")[0] == package]
    assert {other.split(".")[0] for others in own for other in others} == {package}


def test_the_warden_knows_the_observer_only_through_the_sandbox():
    known = {part_of(o) for m, others in IMPORTS.items() if ".warden" in m for o in others}
    assert "observe" not in known and "sandbox" in known


def test_every_module_opens_by_saying_what_it_does():
    assert [
        m for m, path in FILES.items() if not ast.get_docstring(ast.parse(path.read_text()))
    ] == []


def test_the_tests_mirror_the_source():
    folders = {path.parent.relative_to(TOP / "tests") for path in TOP.glob("tests/**/test_*.py")}
    assert [
        f for f in folders if f.parts[:1] != ("project",) and not (f.parts and (TOP / f).is_dir())
    ] == []
