"""However a run ends, no mount, copy or process remains, and the project is whole."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest

from tests.probe.workspace.space import put, tree
from tests.support.needs import program
from tests.support.world import eventually

pytestmark = pytest.mark.confined

BUSY = "rm -r d ~/.m2/f; echo 2 > a; (setsid sleep 600 &); touch $PROBE_ROOT/up; sleep 600"


@pytest.mark.parametrize("victims", ["runner", "warden", "both"])
def test_sigkill_leaves_nothing(space, victims):
    """The root and the store lie in the project, where erasure would be nearest to a view."""
    space.tmp, space.store = space.project / "t", space.project / "s"
    put(space.path, {"project/a": "1", "project/d/f": "1", "project/t/f": "", "home/.m2/f": "1"})
    space.env |= {"TMPDIR": str(space.tmp), "GENESIS_PROBE_STORE": str(space.store)}
    before = space.real(["project/s"])
    runner = space.start("run", *space.flags, "--", "sh", "-c", BUSY)
    eventually(lambda: list(space.tmp.glob("gp-*/up")))
    warden = space.warden_of(runner)
    family = [warden, *warden.children(recursive=True)]
    assert str(space.project) not in Path("/proc/self/mountinfo").read_text()
    chosen = {"runner": [psutil.Process(runner.pid)], "warden": [warden]}
    for number in (signal.SIGSTOP, signal.SIGKILL):
        for victim in chosen.get(victims) or [warden, *chosen["runner"]]:
            victim.send_signal(number)
    runner.wait()
    if victims == "both":
        eventually(lambda: not space.survivors([warden]))
        assert space.cli("gc").status == 0
    eventually(lambda: not space.survivors(family))
    outcome = space.finish(runner)
    assert outcome.receipt["status"] != "success"
    assert outcome.diagnostics["afterManifest"]["rootPresent"] is False
    assert space.real(["project/s"]) == before


#: Runs the command with each file of a copy held up until a signal comes.
SLOWLY = """
import signal, sys, time
from probe import cli
from probe.engine import workspaces
from probe.workspace import copier
workspaces.FIRST_PROGRESS = workspaces.PROGRESS = 0
copy_file = copier.Copier._copy_file
def slowly(*arguments):
    copy_file(*arguments)
    time.sleep(0.05)
copier.Copier._copy_file = slowly
sys.exit(cli.main())
"""


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_a_copy_shows_progress_and_can_be_interrupted(copy, number):
    put(copy.project, {"large": bytes(2**21)} | {f"d/{n}": "" for n in range(600)})
    flags = [*copy.flags, "--receipt", copy.receipt_file]
    runner = copy.spawn([sys.executable, "-c", SLOWLY, "run", *flags, "--", "echo", "ran"])
    assert any(b"copying the project: 2 of 2 MiB" in line for line in runner.stderr)
    runner.send_signal(number)
    eventually(lambda: copy.receipt()["error"])
    outcome = copy.finish(runner)
    assert (outcome.error, outcome.stdout) == (("PROBE_INTERRUPTED", "isolation-setup"), "")
    assert outcome.stderr.count("copying") < 500
    eventually(lambda: not copy.roots())
    assert len(tree(copy.project)) == 602


def sparse(path, size):
    path.touch()
    os.truncate(path, size)


def test_a_project_past_the_limit_is_refused_before_it_is_copied(copy):
    sparse(copy.project / "large", (10 << 30) + 1)
    outcome = copy.run("run", *copy.flags, "--", "true")
    assert (outcome.status, "500,000 files and 10 GiB" in outcome.stderr) == (3, True), outcome
    assert copy.roots() == []


@pytest.mark.parametrize("options", ["size=256k", "nr_inodes=60"])
def test_a_full_disk_is_named(copy, disk, options):
    put(copy.project, {str(n): bytes(4096) for n in range(100)})
    disk(copy.tmp, options)
    outcome = copy.run("run", *copy.flags, "--", "true")
    assert (outcome.status, "set TMPDIR to a larger disk" in outcome.stderr) == (3, True), outcome
    assert copy.roots() == []


@pytest.mark.slow
def test_a_reflink_needs_no_room(copy):
    sparse(image := copy.outside / "image", 128 << 20)
    subprocess.run([program("mkfs.btrfs"), "-q", "--mixed", image], check=True, capture_output=True)
    mounted = subprocess.run(["mount", "-o", "loop", image, copy.tmp])
    if mounted.returncode:
        pytest.skip("needs root, loop devices and a kernel that mounts btrfs")
    try:
        put(copy.tmp, {"project/large": b"x" * (80 << 20)})
        command = ["sh", "-c", "echo >> large; wc -c < large"]
        outcome = copy.run("run", *copy.flags, "--", *command, cwd=copy.tmp / "project")
        assert (outcome.status, outcome.stdout) == (0, f"{(80 << 20) + 1}\n"), outcome
        assert (copy.tmp / "project/large").stat().st_size == 80 << 20
    finally:
        subprocess.run(["umount", "--lazy", copy.tmp], check=True)
