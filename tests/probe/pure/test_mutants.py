"""The mutation script's own guards: it finds each way to accept, and a survivor fails it."""

import shutil
import subprocess
import sys
from types import FunctionType

import pytest

from scripts.benchmarks.mutation.__main__ import COPIED
from scripts.benchmarks.mutation.mutants import mutants_of
from tests.support.needs import TOP

GUARD = """
def faults(small, odd, closed):
    if small or not (odd and closed):
        yield "refused"
"""


def test_each_reason_to_reject_gets_a_mutant_that_accepts_it():
    rejected = [(True, True, True), (False, False, True), (False, True, False)]
    accepted = []
    for mutant in mutants_of("guard.py", GUARD, ()):
        faults = FunctionType(mutant.compiled(), {})
        accepted.append([case for case in rejected if not list(faults(*case))])
    assert accepted == [rejected[:1], rejected[1:], rejected[1:2], rejected[2:], rejected]


def test_a_guard_that_has_gone_is_an_error():
    with pytest.raises(LookupError, match="renamed"):
        mutants_of("guard.py", GUARD, ("faults", "renamed"))


@pytest.mark.slow
def test_an_untested_guard_fails_the_script(tmp_path):
    for name in COPIED:
        shutil.copytree(TOP / name, tmp_path / name)
    shutil.copy(TOP / "pyproject.toml", tmp_path)
    with open(tmp_path / "probe/containment.py", "a") as source:
        source.write("\n\ndef untested() -> None:\n    raise ValueError\n")
    with open(tmp_path / "scripts/benchmarks/mutation/targets.py", "a") as targets:
        targets.write("TESTS = ('tests/probe/pure/test_containment.py',)\n")
    command = [sys.executable, "-m", "scripts.benchmarks.mutation", "probe/containment.py"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    survivors = [line for line in done.stdout.splitlines() if line.startswith("SURVIVED")]
    assert done.returncode == 1 and len(survivors) == 1, done
    assert "`raise ValueError` -> `pass`" in survivors[0]
    assert "by tests/probe/pure/test_containment.py::test_" in done.stdout
