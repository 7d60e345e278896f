import ast

import pytest

from tests.support.needs import TOP


def imported_packages(package):
    for path in (TOP / package).rglob("*.py"):
        for node in ast.walk(ast.parse(path.read_text())):
            if isinstance(node, ast.Import):
                yield from (alias.name.split(".")[0] for alias in node.names)
            elif isinstance(node, ast.ImportFrom) and node.module:
                yield node.module.split(".")[0]


@pytest.mark.parametrize(
    ("package", "siblings"),
    [("receipts", {"probe", "children"}), ("children", {"probe", "receipts"})],
)
def test_a_leaf_package_imports_no_sibling(package, siblings):
    assert not siblings & set(imported_packages(package))
