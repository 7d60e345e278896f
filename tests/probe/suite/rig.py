"""Runs real suites under `pytest --genesis-probe`, and reads which of their tests failed."""

import ast
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

CASES = Path(__file__).with_name("cases")
PYTEST = Path(sys.executable).with_name("pytest")
CLEAN = "def test_clean(): pass\n"
GUILTY = "import pathlib\ndef test_guilty(): (pathlib.Path.home() / 'rc').touch()\n"
both_modes = pytest.mark.parametrize("mode", ["view", "copy"])


def start(world, *words, mode=None, flags="", program=(PYTEST,), **options):
    flags += f" --receipt {world.receipt_file}" + f" --workspace-mode {mode}" * bool(mode)
    probe = ["--genesis-probe", f"--genesis-probe-flags={flags}"]
    return world.spawn([*program, *probe, *words], **options)


def run(world, *words, **options):
    return world.finish(start(world, *words, **options))


def failures(junit):
    """The text of each failed test in a JUnit file, by its name."""
    found = {}
    for case in ElementTree.parse(junit).iter("testcase"):
        for problem in (*case.iter("failure"), *case.iter("error")):
            found[case.get("name")] = f"{found.get(case.get('name'), '')}{problem.text}\n"
    return found


def lay_cases(world, *names):
    """Copy suites from `cases`. Returns the docstring of each test that has one, by its name.

    Such a test must fail, with a text in which that pattern is found. Every other must not.
    """
    expected = {}
    for name in names:
        world.write(f"test_{name}.py", text := (CASES / f"{name}.py").read_text())
        for node in ast.walk(ast.parse(text)):
            if isinstance(node, ast.FunctionDef) and node.name.startswith("test_"):
                expected |= {node.name: said} if (said := ast.get_docstring(node)) else {}
    return expected


def assert_fails_exactly(junit, expected, outcome):
    found = failures(junit)
    innocent = {name: text for name, text in found.items() if name not in expected}
    wrong = {n: found.get(n) for n, p in expected.items() if not re.search(p, found.get(n, ""))}
    assert not (innocent or wrong), f"{innocent=}\n{wrong=}\n{outcome.stderr}"


def snapshot(*folders):
    paths = (path for folder in folders for path in folder.rglob("*"))
    return {path: path.is_file() and path.read_bytes() for path in paths}
