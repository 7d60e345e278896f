"""Only a binary of today's source and this architecture is used, and none is needed."""

import os
import shutil
import subprocess
import sys

import pytest

from tests.support import needs

pytestmark = pytest.mark.confined


@pytest.fixture
def package(tmp_path):
    """The folder of the source, in a copy of all that the build reads."""
    needs.program("cc")
    for name in ("scripts/compile.py", "probe/observe/compiled.py", "probe/observe/fast_path.c"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(needs.TOP / name, tmp_path / name)
    return tmp_path / "probe/observe"


def build(package, **variables):
    """What the compiler and the script had to say."""
    command = [sys.executable, "-I", package.parents[1] / "scripts/compile.py"]
    env = {"PATH": os.environ["PATH"], **variables}
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stderr


def loads(package):
    code = "import runpy, sys; print(bool(runpy.run_path(sys.argv[1])['library']()))"
    command = [sys.executable, "-I", "-c", code, package / "compiled.py"]
    return subprocess.check_output(command, text=True).strip() == "True"


def test_a_stale_foreign_or_damaged_binary_is_not_used(package):
    assert not loads(package)
    assert build(package) == "" and loads(package)
    with open(package / "fast_path.c", "a") as source:
        source.write("\n")
    assert not loads(package)
    assert build(package) == "" and loads(package)
    (binary,) = package.glob("*.so")
    assert os.uname().machine in binary.name
    sound = binary.read_bytes()
    for content in (sound[:18] + b"\x16\0" + sound[20:], b""):  # The first is for s390.
        binary.write_bytes(content)
        assert not loads(package)


@pytest.mark.parametrize("variables", [{"PATH": ""}, {"CC": "false"}, {"CC": "'"}])
def test_a_missing_or_failing_compiler_is_no_failure(package, variables):
    assert "goes without its compiled fast path" in build(package, **variables)
    assert sorted(os.listdir(package)) == ["compiled.py", "fast_path.c"]
