import os
import shutil
import signal
import sys
from contextlib import suppress

import orjson
import psutil
import pytest

from probe.warden import processes
from probe.warden.identity import identify
from probe.warden.lease import Lease
from receipts import sign
from receipts.verify import problems
from tests.support.plans import acting, child, python, step
from tests.support.world import NOBODY, eventually, is_root

pytestmark = pytest.mark.confined

#: Leaves its parent, its session and its environment behind.
HIDES = """
import os, time
if not os.fork():
    os.setsid()
    os.fork() or os.execve("/bin/sleep", ["sleep", "600"], {})
    os._exit(0)
os.wait()
open("started", "w").close()
time.sleep(600)
"""
PLAN = child(
    "db", acting("attest:logs=logs", "release", "listen", "ready", "stay"), sinks=["logs"]
) + step(command=python(HIDES))


def lives(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


class Stack:
    """A run in its journey, with three processes under two keepers."""

    def __init__(self, world, plan):
        known = set(world.roots())
        path = world.write("plan.toml", f'version = 1\nname = "test"\n{plan}')
        self.runner = world.start("run", path)
        started = eventually(
            lambda: [r for r in set(world.roots()) - known if (r / "work/started").exists()]
        )
        self.root = started[0]
        (self.lease,) = (world.store / ".runs").glob(f"{self.root.name[3:]}*")
        (self.stored,) = world.store.glob(f"*{self.lease.name}.json")
        (self.warden,) = psutil.Process(self.runner.pid).children()
        self.keepers = self.warden.children()
        self.jobs = [job for keeper in self.keepers for job in keeper.children(recursive=True)]
        eventually(lambda: "sleep" in [job.name() for job in self.jobs])

    def abandon(self, keepers_too=False):
        self.runner.send_signal(signal.SIGSTOP)  # Or it would clean up after the warden.
        doomed = [self.warden, *(self.keepers if keepers_too else ())]
        for process in doomed:
            process.kill()
        self.runner.kill()
        self.runner.wait()
        eventually(lambda: not any(map(lives, doomed)))
        return self

    def untouched(self):
        return (
            all(map(lives, self.jobs))
            and (self.root / "work/started").exists()
            and orjson.loads(self.stored.read_bytes())["status"] == "incomplete"
        )

    def rewrite_lease(self, old, new):
        assert old in self.lease.read_text()
        self.lease.write_text(self.lease.read_text().replace(old, new))


@pytest.fixture
def start():
    stacks = []

    def started(world, plan=PLAN):
        stacks.append(Stack(world, plan))
        return stacks[-1]

    yield started
    for stack in stacks:
        for process in filter(lives, stack.jobs):
            process.kill()


def gc(world, *flags, **options):
    outcome = world.cli("gc", "--json", *flags, **options)
    assert outcome.stderr == ""
    return outcome.status, orjson.loads(outcome.stdout)["runs"]


@pytest.mark.parametrize("keepers_too", [False, True])
def test_it_ends_the_processes_erases_the_root_and_closes_the_receipt(anyone, start, keepers_too):
    stack = start(anyone).abandon(keepers_too)
    assert stack.untouched()
    outcome = anyone.cli("gc")
    assert outcome.status == 0, outcome
    assert f"ended 3 processes, erased {stack.root}, closed its receipt" in outcome.stdout
    assert not any(map(lives, stack.jobs + stack.keepers))
    assert not stack.root.exists() and not stack.lease.exists()
    assert outcome.receipt["status"] == "failure"
    assert outcome.error == ("PROBE_INTERRUPTED", "journey")
    assert outcome.diagnostics["terminationVerified"] is True
    assert outcome.diagnostics["afterManifest"]["rootPresent"] is False
    assert stack.stored.read_bytes() == anyone.receipt_file.read_bytes()
    assert gc(anyone) == (0, [])


def test_a_process_that_ignores_sigterm_is_killed(world, start):
    stack = start(world, child("deaf", acting("stubborn", "print:up", "stay"), ready={"log": "up"})
                  + PLAN).abandon()  # fmt: skip
    assert gc(world)[1][0]["processes"] == 4
    assert not any(map(lives, stack.jobs))


def test_a_dry_run_changes_nothing(world, start):
    stack = start(world).abandon()
    outcome = world.cli("gc", "--dry-run")
    assert f"abandoned, with 3 processes and the root {stack.root}" in outcome.stdout
    assert stack.untouched() and stack.lease.exists()


def test_a_live_run_is_left_alone_beside_a_dead_one(world, start):
    dead, live = start(world).abandon(keepers_too=True), start(world)
    status, runs = gc(world)
    outcomes = {run["runId"]: run["outcome"] for run in runs}
    assert (status, outcomes) == (0, {dead.lease.name: "cleaned", live.lease.name: "alive"})
    assert live.untouched()
    # Both runs were given the same --receipt file, and it is the later run's now.
    assert (world.receipt()["runId"], world.receipt()["status"]) == (live.lease.name, "incomplete")


def test_the_lock_alone_protects_a_live_run(world, start):
    stack = start(world)
    stack.rewrite_lease('"owner"', '"other"')
    assert gc(world)[1][0]["outcome"] == "alive"
    assert stack.untouched()


def test_a_copy_of_the_store_gives_no_hold_on_a_live_run(world, start):
    stack = start(world)
    copy = shutil.copytree(world.store, world.path / "copy")
    assert gc(world, env={"GENESIS_PROBE_STORE": str(copy)})[1][0]["outcome"] == "alive"
    assert stack.untouched()


def test_a_reused_pid_is_left_alone(world, start):
    stack = start(world).abandon(keepers_too=True)
    earlier = processes.birth(stack.warden.pid) or processes.birth(stack.jobs[0].pid)
    # Even with the run's variable, as in a shell where someone replays a child by hand.
    bystander = world.spawn(["sh", "-c", "cat; true"], {"PROBE_ROOT": str(stack.root)}, stdin=-1)
    (its_child,) = eventually(psutil.Process(bystander.pid).children)
    with stack.lease.open("ab") as lease:
        for role in ("owner", "keeper", "leader"):
            lease.write(orjson.dumps({role: [bystander.pid, earlier]}) + b"\n")
            lease.write(orjson.dumps({role: [bystander.pid, None]}) + b"\n")
    assert gc(world)[1][0]["outcome"] == "cleaned"
    assert bystander.poll() is None and lives(its_child)
    assert not any(map(lives, stack.jobs))


@pytest.mark.parametrize("impostor", ["folder", "link", "unrecorded"])
def test_a_folder_that_is_not_provably_the_root_is_left_alone(world, start, impostor):
    stack = start(world).abandon()
    if impostor == "unrecorded":
        stack.rewrite_lease('"made"', '"lost"')
    elif impostor == "link":
        stack.root.symlink_to(stack.root.rename(world.outside / "moved"))
    else:
        shutil.rmtree(stack.root)
        stack.root.mkdir(0o700)
    (stack.root / "precious").write_text("kept")
    outcome = world.cli("gc")
    assert outcome.status == 1 and "cannot be shown to be the folder" in outcome.stdout
    assert (stack.root / "precious").read_text() == "kept"
    assert not any(map(lives, stack.jobs))
    assert outcome.codes == {"PROBE_INTERRUPTED", "CLEANUP_FAILED"}
    stack.root.rename(world.outside / "saved")
    assert gc(world)[0] == 0 and not stack.lease.exists()


def test_a_folder_with_the_roots_inode_number_is_not_the_root(world, start):
    """ext4 gives the next folder the inode of the last one removed; tmpfs needs our help."""
    stack = start(world).abandon()
    older = world.path / "outside"
    forged = identify(str(older)).replace(
        str(older.stat().st_ino), str(stack.root.stat().st_ino), 1
    )
    if "born" not in forged:
        pytest.skip("this file system records no birth time")
    stack.rewrite_lease(identify(str(stack.root)), forged)
    assert gc(world)[0] == 1 and (stack.root / "work/started").exists()


def test_a_folder_without_a_lease_is_left_alone(world):
    (world.tmp / "gp-0123456789").mkdir(0o700)
    outcome = world.cli("gc")
    assert (outcome.status, outcome.stdout) == (0, f"Nothing to clean up in {world.store}.\n")
    assert world.roots() and not any(world.store.iterdir())


def test_a_damaged_lease_is_reported_and_nothing_is_touched(world, start):
    stack = start(world).abandon()
    whole, root = stack.lease.read_text(), str(stack.root)
    for damaged in (
        "",
        whole[:30],
        "\0" * 4096,
        "[]\n",
        whole.replace(f'"{root}"', "7"),
        whole.replace(root, str(world.outside)),
        whole.replace(root, root[1:]),
        whole.replace(root, f"/\\u0000{root}"),
        whole.replace(stack.stored.name, "other.json"),
    ):
        stack.lease.write_text(damaged)
        status, (run,) = gc(world)
        assert (status, run["outcome"]) == (1, "left"), damaged
        assert str(stack.lease) in run["problems"][0]
        assert stack.untouched()
    stack.lease.write_text(whole.replace('"keeper"', "\0") + '{"lead')
    assert gc(world)[0] == 0 and not any(map(lives, stack.jobs))


def test_one_bad_lease_does_not_stop_the_rest(world, start):
    stack = start(world).abandon()
    os.mkfifo(stack.lease.with_name("0" * 32))
    stack.lease.with_name("0" * 31 + "1").symlink_to(stack.lease)
    stack.lease.with_name("0" * 31 + "2").mkdir()
    status, runs = gc(world)
    assert (status, [run["outcome"] for run in runs]) == (1, ["left"] * 3 + ["cleaned"])


@pytest.mark.skipif(not is_root(), reason="needs root, to give a file away")
def test_another_users_lease_is_not_obeyed(world, start):
    stack = start(world).abandon()
    os.chown(stack.lease, NOBODY, NOBODY)
    status, (run,) = gc(world)
    assert status == 1 and "this user's" in run["problems"][0]
    assert stack.untouched()


def test_a_damaged_receipt_does_not_stop_the_cleanup(world, start):
    stack = start(world).abandon()
    stack.stored.write_text("{")
    status, (run,) = gc(world)
    assert status == 1 and "is damaged" in run["problems"][0]
    assert not stack.root.exists() and not any(map(lives, stack.jobs))
    stack.stored.unlink()
    assert gc(world)[0] == 0
    assert world.receipt()["error"]["code"] == "PROBE_INTERRUPTED"


def test_what_a_cut_off_write_left_is_removed(world, start):
    stack = start(world).abandon()
    left = [
        path.with_name(f".{path.name}.0a1b2c3d.partial")
        for path in (stack.stored, world.receipt_file)
    ]
    left += [world.out / "receipt.intoto.json", stack.lease.with_name("." + "0" * 32)]
    kept = [world.out / ".receipt.json.ffffffff.partial", stack.lease.with_name("." + "1" * 32)]
    for path in left + kept:
        path.write_text(stack.lease.name if path in left else "another run's")
    os.utime(left[-1], (0, 0))
    assert gc(world)[0] == 0
    assert [path for path in left + kept if path.exists()] == kept


def test_an_outside_file_goes_with_the_run_unless_it_was_replaced(world, start):
    stack = start(world).abandon()
    ours, replaced, other = (world.outside / name for name in ("ours", "replaced", "other"))
    lease = Lease.abandoned(stack.lease)
    for path in (ours, replaced, other):
        path.touch()
    lease.own(ours)
    lease.own(replaced)
    lease.close()
    other.rename(replaced)
    assert gc(world)[0] == 0
    assert list(world.outside.iterdir()) == [replaced]


def test_a_receipt_that_already_doubts_the_termination_stays_sound(world, start):
    stack = start(world).abandon()
    receipt = orjson.loads(stack.stored.read_bytes())
    receipt["phases"].append({"name": "termination", "outcome": "failed", "durationMs": 1})
    code = "CHILD_TERMINATION_UNVERIFIED"
    receipt["findings"] = [{"code": code, "phase": "termination", "child": None, "count": 1}]
    receipt["diagnostics"] |= {"terminationVerified": False, "listenerClosureVerified": True}
    stack.stored.write_bytes(orjson.dumps(receipt))
    assert gc(world)[0] == 0
    assert problems(stack.stored.read_bytes()) == []
    assert world.receipt()["error"]["code"] == code


def test_a_finished_run_leaves_nothing_to_collect(world):
    assert world.run("run", "--", sys.executable, "-I", "-S", "-c", "").status == 0
    assert gc(world) == (0, [])


def test_a_store_that_is_a_file_is_bad_input(world):
    outcome = world.cli("gc", env={"GENESIS_PROBE_STORE": str(world.write("file", ""))})
    assert outcome.status == 2 and "cannot read the receipt store" in outcome.stderr


@pytest.mark.parametrize("envelope_arrived", [False, True])
def test_a_last_write_cut_between_its_places_is_finished(world, envelope_arrived):
    """An envelope stays only if it signs the very bytes that the --receipt file ends with."""
    world.cli("receipts", "keygen", "key")
    run_id = world.run("run", "--sign", "key.key", "--", "true").receipt["runId"]
    (stored,) = world.store.glob(f"*{run_id}.json")
    unfinished = world.receipt() | {"status": "incomplete", "endedAt": None, "durationMs": None}
    world.receipt_file.write_bytes(orjson.dumps(unfinished))
    envelope = world.out / "receipt.intoto.json"
    if not envelope_arrived:
        key = sign.load_private_key(world.project / "key.key")
        envelope.write_bytes(sign.envelope(orjson.dumps(unfinished), "receipt.json", key))
    head = {"receipts": [str(stored), str(world.receipt_file)], "root": None}
    (world.store / ".runs" / run_id).write_bytes(orjson.dumps(head))
    status, (run,) = gc(world)
    assert (status, run["outcome"], run["receiptClosed"]) == (0, "cleaned", False)
    assert world.receipt_file.read_bytes() == stored.read_bytes()
    assert envelope.exists() == envelope_arrived
