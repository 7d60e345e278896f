"""Exactly the guilty tests fail. The suites are in `cases`."""

import socket
import subprocess
from contextlib import ExitStack
from pathlib import Path

import pytest

from tests.probe.suite import rig
from tests.support import namespace
from tests.support.world import eventually, is_root

pytestmark = [pytest.mark.confined, pytest.mark.namespace]


@pytest.fixture
def scene(unprivileged):
    """A network and a folder for the cases to reach for, and a writer that is none of theirs."""
    world, outside = unprivileged, unprivileged.outside
    namespace.loopback_only()
    rig.lay_cases(world, "shared")
    (world.project / "test_shared.py").rename(world.project / "shared.py")
    world.write("kept.txt", "as it was")
    (outside / "closed").mkdir()
    (outside / "closed/held").touch()
    (outside / "closed").chmod(0o555)
    (outside / "read-only").touch(0o444)
    with ExitStack() as stack:
        stack.enter_context(namespace.covered("/etc", without=["resolv.conf"]))
        Path("/etc/resolv.conf").write_text(f"nameserver {namespace.REMOTE}\n")
        port = stack.enter_context(socket.create_server(("", 0))).getsockname()[1]
        stack.enter_context(socket.create_server(f"{outside}/socket", family=socket.AF_UNIX))
        loop = f"while :; do echo x | tee ~/.app {outside}/busy >/dev/null; sleep 0.05; done"
        writer = world.spawn(["sh", "-c", loop])
        eventually((outside / "busy").exists)
        known = {"OUTSIDE": outside, "REMOTE": namespace.REMOTE, "PORT": port}
        flags = [f"--env {n}={v}" for n, v in (known | {"STRANGER": writer.pid}).items()]
        world.write("pytest.ini", f"[pytest]\ngenesis_probe_flags = {' '.join(flags)}")
        yield world


def check(world, expected, *words, **options):
    before, junit = rig.snapshot(world.project), world.out / "junit.xml"
    # A long traceback would quote the test's docstring, in which its pattern is found.
    words = (f"--junitxml={junit}", "--strict-markers", "--tb=short", *words)
    outcome = rig.run(world, *words, **options)
    rig.assert_fails_exactly(junit, expected, outcome)
    assert (outcome.status, outcome.receipt["status"]) == (1, "failure"), outcome
    assert rig.snapshot(world.project) == before
    assert [path.name for path in world.home.iterdir()] == [".app"]
    assert world.roots() == world.strays() == []
    return outcome


@rig.both_modes
def test_each_finding_fails_the_test_that_caused_it(scene, mode):
    expected = rig.lay_cases(scene, "anywhere", "in_order")
    scene.write("conftest.py", "from shared import *\nwrite(HOME / 'conftest')")
    expected |= {"test_parameters[1]": "on ~/parameter", "session": r"on ~/conftest\n\Z"}
    expected |= {"test_in_order": r"on ~/imported\n\Z"}
    outcome = check(scene, expected, mode=mode)
    assert outcome.receipt["workspace"]["mode"] == mode
    assert "FAILED test_anywhere.py::test_home - FORBIDDEN_CHANGE" in outcome.stdout
    assert "ERROR test_anywhere.py::test_leftover - PROCESS_LEFT_BEHIND" in outcome.stdout
    assert "test_home" not in scene.receipt_file.read_text()


@pytest.mark.parametrize("mode", ["view", pytest.param("copy", marks=pytest.mark.slow)])
def test_it_holds_under_xdist(scene, mode):
    expected = rig.lay_cases(scene, "anywhere") | {"test_parameters[1]": "on ~/parameter"}
    check(scene, expected, "-n2", mode=mode)


@pytest.mark.parametrize("mode", [pytest.param("view", marks=pytest.mark.slow), "copy"])
def test_two_workers_write_one_path_and_one_crashes(scene, mode):
    expected = rig.lay_cases(scene, "parallel")
    check(scene, expected, "-n2", "--dist=loadscope", "--max-worker-restart=0", mode=mode)


@rig.both_modes
def test_a_marker_excuses_what_it_names_for_its_own_test(scene, mode):
    outcome = check(scene, rig.lay_cases(scene, "marked"), mode=mode, flags="--forbid ./guarded")
    used = {allowance["kind"] for allowance in outcome.receipt["allowances"] if allowance["used"]}
    assert used == {"change", "attempt", "connect", "linger", "signal"}
    assert "private reason" not in scene.receipt_file.read_text()


def test_a_suite_whose_findings_are_all_excused_passes(scene):
    rig.lay_cases(scene, "anywhere", "marked")
    chosen = "test_own or test_provoked or test_attempts_stay_denied or test_list or test_linger"
    outcome = rig.run(scene, "-k", chosen)
    assert (outcome.status, outcome.receipt["status"]) == (0, "success"), outcome
    assert "12 passed" in outcome.stdout


@pytest.mark.skipif(not is_root(), reason="it mounts a file system")
def test_a_rewrite_is_seen_where_file_times_are_coarse(unprivileged):
    world = unprivileged
    test = "@pytest.mark.parametrize('n', range(100))\n"
    test += "def test(n): (Path.home() / 'a').write_text('x')"
    world.write("test_it.py", f"import pytest\nfrom pathlib import Path\n{test}")
    subprocess.run(["mount", "-t", "ramfs", "-o", "mode=1777", "none", world.tmp], check=True)
    try:
        assert "100 failed" in rig.run(world, "-q", "--tb=no", mode="copy").stdout
    finally:
        subprocess.run(["umount", "--lazy", world.tmp], check=True)
