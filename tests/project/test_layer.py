"""The throw-away layer that the tests run in, and the summary of what they left out."""

import os
import re
import sys
from pathlib import Path

import pytest

from tests.support import namespace
from tests.support.needs import TOP

#: To the layer, each folder but the scratch ones is the machine's. This makes such a folder of its
#: own, in a cover over /usr, so that even a broken layer leaves the real machine alone.
WRITE_INSIDE = """
import errno, os, sys
from pathlib import Path
from tests.support import namespace
assert namespace._unshare(namespace.NEWNS)
with namespace.covered("/usr"):
    (folder := Path("/usr/made-up")).mkdir()
    if not os.fork():
        getattr(namespace, sys.argv[1])([Path(sys.prefix), Path(sys.base_prefix)])
        try:
            (folder / "extensions").mkdir()
        except OSError as error:
            print(errno.errorcode[error.errno], flush=True)
        Path("/tmp/left-inside").touch()
        os._exit(0)
    print(os.wait()[1], os.listdir(folder), os.path.exists("/tmp/left-inside"))
"""
SUITE = """
import os, pytest
from tests.support.needs import program

@pytest.mark.parametrize("turn", range(2))
@pytest.mark.parametrize("folder", ["/tmp", "/var/tmp", "/run", "/dev/shm"])
@pytest.mark.namespace
def test_leaves_a_folder(folder, turn):
    os.mkdir(f"{folder}/left-by-a-test")

@pytest.mark.parametrize("name", ["absent-a", "absent-a", "absent-b"])
def test_lacks_a_program(name):
    program(name)
"""


@pytest.mark.namespace
@pytest.mark.parametrize("door", ["enter", "enter_online"])
def test_a_write_to_a_system_folder_does_not_reach_the_machine(world, door):
    outcome = world.finish(world.spawn([sys.executable, "-c", WRITE_INSIDE, door], cwd=TOP))
    assert outcome.stdout == "EROFS\n0 [] False\n", outcome


@pytest.mark.namespace
def test_this_session_can_change_no_system_folder_and_no_installed_program():
    installed = [Path(sys.prefix), Path(sys.base_prefix), *TOP.glob(".tools")]
    folders = ["/", "/usr/lib", "/etc", "/var/cache", "/dev", "/sys", *installed]
    assert [path for path in folders if not os.statvfs(path).f_flag & os.ST_RDONLY] == []


@pytest.mark.namespace
def test_an_ordinary_users_programs_get_no_capability_from_the_layer(unprivileged):
    status = unprivileged.finish(unprivileged.spawn(["cat", "/proc/self/status"])).stdout
    assert set(re.findall(r"Cap(?:Prm|Eff|Amb):\s*(\w+)", status)) == {"0" * 16}


@pytest.mark.namespace
def test_a_cover_hides_an_entry_and_takes_its_additions_with_it(world):
    for name in ("kept", "hidden/file"):
        world.write(name, name)
    with namespace.covered(world.project, without=["hidden"]):
        assert {path.name: path.read_text() for path in world.project.iterdir()} == {"kept": "kept"}
        world.write("added", "")
    assert sorted(os.listdir(world.project)) == ["hidden", "kept"]


@pytest.mark.namespace
@pytest.mark.parametrize("workers", ["0", "1"])
def test_each_test_starts_afresh_and_skips_are_counted_by_reason(world, workers):
    world.write("test_suite.py", SUITE)
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.conftest", "-n", workers]
    outcome = world.finish(world.spawn(command, {"PYTHONPATH": str(TOP)}))
    assert "8 passed, 3 skipped" in outcome.stdout, outcome
    assert "2 skipped: needs absent-a on PATH; install it\n" in outcome.stdout
    assert "1 skipped: needs absent-b on PATH; install it\n" in outcome.stdout


@pytest.mark.namespace
def test_each_worker_has_a_network_of_its_own(world):
    world.write(
        "test_suite.py",
        "import os\n"
        "def test_network():\n"
        "    own, parent = (os.readlink(f'/proc/{p}/ns/net') for p in ('self', os.getppid()))\n"
        "    assert own != parent\n",
    )
    command = [sys.executable, "-m", "pytest", "-q", "-p", "tests.conftest", "-n", "1"]
    outcome = world.finish(world.spawn(command, {"PYTHONPATH": str(TOP)}))
    assert outcome.status == 0 and "1 passed" in outcome.stdout, outcome
