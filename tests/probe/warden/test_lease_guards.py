"""What a lease must prove before anything is ended or erased, and what cleanup then admits."""

import errno
import os
import resource
import subprocess
import sys

import orjson
import pytest

from probe.plan.load import load
from probe.root import layout
from probe.runtime.ledger import draft
from probe.warden import processes, reclaim
from probe.warden.identity import identify
from probe.warden.lease import FOLDER, DamagedLease, Holdings, Lease
from probe.warden.sweep import sweep
from receipts import store
from tests.support import plans

RUN = "a" * 32
STORED = f"/store/1-{RUN}.json"


def holdings(**given):
    return Holdings(RUN, [], None, None, [], [], [], [])._replace(**given)


def write_lease(world, *lines, run_id=RUN):
    path = world.store / FOLDER / run_id
    path.parent.mkdir()
    path.write_bytes(b"\n".join(map(orjson.dumps, lines)))
    return path


@pytest.fixture
def dead_run(world):
    """The holdings of a run whose processes have all died, with its lease, root and receipt."""
    text = 'version = 1\nname = "t"\n' + plans.step(name="s", command=["true"])
    receipt = draft(load(world.write("plan.toml", text)), "run")
    stored, root = store.reserve(world.store, receipt), world.tmp / layout.root_name(receipt.run_id)
    stored.write_bytes(store.encode(receipt))
    root.mkdir()
    head, made = {"receipts": [str(stored)], "root": str(root)}, identify(str(root))
    write_lease(world, head, {"made": made}, run_id=receipt.run_id)
    return holdings(run_id=receipt.run_id, receipts=[stored], root=str(root), root_identity=made)


def codes(file):
    return [finding["code"] for finding in orjson.loads(file.read_bytes())["findings"]]


def full_disk(*_):
    raise OSError(errno.ENOSPC, "No space left")


@pytest.mark.parametrize(
    ("receipts", "root", "complaint"),
    [
        ([], None, "another run's receipt"),
        (["/store/1-other.json"], None, "another run's receipt"),
        ([STORED], "/scratch/notes", "not this run's root"),
        ([STORED[1:]], None, "in place of a path"),
        ([f"/\0{STORED}"], None, "in place of a path"),
        ([f"/\u0100{STORED}"], None, "in place of a path"),
        ("text", None, "cannot be read"),
    ],
)
def test_a_lease_with_a_wrong_first_line_proves_nothing(world, receipts, root, complaint):
    lease = Lease.abandoned(write_lease(world, {"receipts": receipts, "root": root}))
    with pytest.raises(DamagedLease, match=complaint):
        lease.holdings()
    lease.close()


@pytest.mark.skipif(sys.platform != "linux", reason="IPC objects are tracked on Linux alone")
def test_a_lease_holds_what_gc_must_end_and_remove(world):
    lease = Lease.take(RUN, [world.store / f"1-{RUN}.json"], None)
    lease.own_ipc("semaphore set", "7")
    held = lease.holdings()
    lease.close()
    assert processes.alive(held.owners) == [os.getpid()]
    assert [entry[:2] for entry in held.ipc] == [("semaphore set", "7")]


def test_a_lease_must_be_a_plain_file(world):
    os.mkfifo(world.store / RUN)
    with pytest.raises(OSError, match="not a plain file"):
        Lease.abandoned(world.store / RUN)


def test_a_lease_that_cannot_be_written_whole_is_not_taken(world):
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (8, limits[1]))
    try:
        with pytest.raises(OSError, match="No space"):
            Lease.take(RUN, [world.store / "receipt.json"], None)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert os.listdir(world.store / FOLDER) == []


def test_only_the_folder_that_the_run_made_is_reclaimed(world, monkeypatch):
    root, file = str(world.outside), str(world.write("file", ""))
    assert not reclaim.is_foreign(holdings()) and reclaim.erase_root(holdings())
    assert not reclaim.is_foreign(holdings(root=f"{root}/absent"))
    assert reclaim.is_foreign(holdings(root=f"{file}/unreachable"))
    assert reclaim.is_foreign(holdings(root=file, root_identity=identify(file)))
    assert not reclaim.is_foreign(holdings(root=root)), "empty, and never noted"
    (world.outside / "notes").touch()
    assert not reclaim.erase_root(holdings(root=root))
    assert not reclaim.erase_root(holdings(root=root, root_identity="another"))
    made = holdings(root=root, root_identity=identify(root))
    with monkeypatch.context() as another_user:
        another_user.setattr(os, "geteuid", lambda: os.getuid() + 1)
        assert reclaim.is_foreign(made)
    assert (world.outside / "notes").exists()
    assert reclaim.erase_root(made) and not world.outside.exists()


def test_an_outside_file_that_stays_is_not_reclaimed(world):
    folder = str(world.outside)
    assert not reclaim.erase_root(holdings(outside_files=[(folder, identify(folder))]))
    assert reclaim.erase_root(holdings(outside_files=[(f"{folder}/gone", "its identity")]))


def test_a_keeper_that_lives_on_leaves_the_termination_unproven(world, monkeypatch):
    monkeypatch.setattr(processes, "KILL_LIMIT", 0)
    keeper = world.spawn([sys.executable, "-IS", "-c", "input()"], stdin=subprocess.PIPE)
    kept = holdings(keepers=[(keeper.pid, processes.birth(keeper.pid))])
    assert not reclaim.end_processes(kept)
    keeper.communicate(b"\n")
    assert reclaim.end_processes(kept)


def test_the_sweep_admits_processes_that_did_not_end(world, dead_run, monkeypatch):
    monkeypatch.setattr(reclaim, "end_processes", lambda _: False)
    (swept,) = sweep(world.store)
    assert swept.outcome == "left" and "did not end" in swept.problems[0] and world.roots()
    assert codes(dead_run.receipts[0]) == ["PROBE_INTERRUPTED", "CHILD_TERMINATION_UNVERIFIED"]


def test_the_sweep_admits_a_root_that_stays(world, dead_run, monkeypatch):
    monkeypatch.setattr(reclaim, "erase", lambda _: False)
    (swept,) = sweep(world.store)
    assert swept.outcome == "left" and "could not be erased" in swept.problems[0]
    assert codes(dead_run.receipts[0]) == ["PROBE_INTERRUPTED", "CLEANUP_FAILED"]


def test_the_sweep_admits_a_receipt_that_it_could_not_close(world, dead_run, monkeypatch):
    monkeypatch.setattr(store, "write_atomic", full_disk)
    (swept,) = sweep(world.store)
    assert (swept.outcome, swept.receipt_closed) == ("left", False)
    assert swept.problems == ["its receipt could not be closed: No space left"]


def test_reclaiming_closes_a_receipt_once_and_spares_other_files(world, dead_run):
    later = world.write("receipt.json", "another run's")
    both = dead_run._replace(receipts=[*dead_run.receipts, later, world.out / "absent.json"])
    assert reclaim.close_receipt(both, True, True)
    assert not reclaim.close_receipt(both, True, True)
    assert later.read_text() == "another run's" and codes(both.receipts[0]) == ["PROBE_INTERRUPTED"]
    both.receipts[0].unlink()
    assert not reclaim.close_receipt(both, True, True)
