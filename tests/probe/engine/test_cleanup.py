"""Every exit cleans up, and the receipt says so only when it has."""

import os
import shutil
import signal
import socket
import sys

import pytest

from tests.support.plans import acting, allow, child, python, step
from tests.support.world import eventually

LEVELS = ["attested", pytest.param("confined", marks=pytest.mark.confined)]
ERASED = {"rootPresent": False, "entries": [], "omitted": 0}


def server(*actions):
    return child(
        "db", acting("attest:logs=logs", "release", *actions, "ready", "stay"), sinks=["logs"]
    )


def task(command, **keys):
    return step(name="task", command=command, **keys) + allow(unobserved="task")


def start_busy(world, *flags):
    """A run that is in its step, with a listener and daemons. Returns it and its processes."""
    plan = server("listen", "daemon") + task(acting("daemon", "touch:up", "stay"))
    runner = world.start("run", world.write("p.toml", f'version = 1\nname = "t"\n{plan}'), *flags)
    eventually(lambda: list(world.tmp.glob("gp-*/up")))
    warden = world.warden_of(runner)
    return runner, [warden, *warden.children(recursive=True)]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_takes_the_ordinary_path(world, number):
    runner, family = start_busy(world)
    assert world.roots()[0].stat().st_mode & 0o777 == 0o700
    runner.send_signal(number)
    outcome = world.finish(runner)
    assert (outcome.status, outcome.error) == (128 + number, ("PROBE_INTERRUPTED", "journey"))
    assert outcome.codes == {"PROBE_INTERRUPTED"}
    assert outcome.diagnostics["terminationVerified"] is True
    assert outcome.diagnostics["listenerClosureVerified"] is True
    assert outcome.diagnostics["afterManifest"] == ERASED
    assert world.survivors(family) == world.roots() == []


@pytest.mark.parametrize("level", LEVELS)
def test_after_sigkill_the_warden_cleans_up_and_closes_the_receipt(anyone, level):
    envelope = anyone.out / "receipt.intoto.json"
    for yesterday in (anyone.receipt_file, envelope):
        yesterday.write_text('{"status": "success"}')
    runner, family = start_busy(anyone, "--level", level)
    assert (anyone.receipt()["status"], envelope.exists()) == ("incomplete", False)
    runner.kill()
    eventually(lambda: not anyone.survivors(family))
    outcome = anyone.finish(runner)
    assert outcome.error == ("PROBE_INTERRUPTED", "journey")
    assert outcome.diagnostics["afterManifest"] == ERASED
    (stored,) = anyone.store.glob("*.json")
    assert stored.read_bytes() == anyone.receipt_file.read_bytes()
    assert anyone.roots() == []
    assert os.listdir(anyone.project) == ["p.toml"]


def test_a_time_out_takes_the_ordinary_path(world):
    outcome = world.run_plan(server() + task(["sh", "-c", "sleep 600; true"], timeout=0.3))
    assert (outcome.status, outcome.codes) == (1, {"STEP_FAILED"}), outcome
    assert outcome.diagnostics["terminationVerified"] is True
    assert world.roots() == []


def test_the_runs_limit_keeps_a_minute_for_cleanup(world):
    plan = world.write("p.toml", 'version = 1\nname = "t"\n' + task(["sleep", "600"]))
    code = f"""
from pathlib import Path
from probe.runtime.options import Options
from probe.engine.phases import execute
from probe.plan.load import load
from probe import features
loaded, options = load("{plan}"), Options(limit=61, receipt=Path("{world.receipt_file}"))
exit(execute(loaded, options, features.of(loaded)).exit_status)
"""
    outcome = world.finish(world.spawn([sys.executable, "-c", code]))
    assert (outcome.status, outcome.codes) == (1, {"SESSION_LIMIT_EXCEEDED"})
    assert world.roots() == []


@pytest.mark.parametrize("level", LEVELS)
def test_an_awkward_root_is_erased_and_nothing_beyond_it(unprivileged, level):
    precious = unprivileged.outside / "precious"
    precious.write_text("keep")
    precious.chmod(0o400)
    code = f"""
import os
os.makedirs(b"a/\\xff\\n/c"); open(b"a/\\xff\\n/c/\\xfe", "w").close(); os.mkfifo("fifo")
os.symlink("{unprivileged.outside}", "a/out"); os.symlink("{precious}", "file")
for path in (b"a/\\xff\\n/c", b"a/\\xff\\n", b"a"): os.chmod(path, 0)
for _ in range(1500): os.mkdir("deep"); os.chdir("deep")
os.chmod(os.environ["PROBE_ROOT"], 0)
"""
    outcome = unprivileged.run_plan(
        "[secrets.s]\n" + server() + task(python(code)), "--level", level
    )
    assert outcome.status == 0, outcome
    assert unprivileged.roots() == []
    assert (precious.read_text(), precious.stat().st_mode & 0o777) == ("keep", 0o400)
    assert outcome.diagnostics["beforeManifest"]["omitted"] > 1000


def test_the_manifest_names_the_sinks_and_counts_past_its_limit(world):
    actions = acting("attest:database=data/t.db", "release", "touch:data/t.db-wal", "ready", "stay")
    plan = child("db", actions, sinks=["database"])
    outcome = world.run_plan(plan + task(python("for n in range(1200): open(str(n), 'w')")))
    manifest = outcome.diagnostics["beforeManifest"]
    assert {"path": "data/t.db-wal", "type": "file", "bytes": 8} in manifest["entries"]
    assert len(manifest["entries"]) == 1000
    assert 200 < manifest["omitted"] < 250


@pytest.mark.slow
def test_a_child_that_ignores_sigterm_and_floods_is_ended(unprivileged):
    actions = acting("stubborn", "attest:logs=logs", "release", "ready", "flood")
    plan = "[secrets.s]\n" + child("db", actions, sinks=["logs"]) + task(["true"])
    outcome = unprivileged.run_plan(plan)
    assert (outcome.status, unprivileged.roots()) == (0, []), outcome


@pytest.mark.parametrize("level", LEVELS)
def test_a_stubborn_daemon_is_ended_and_reported_unless_allowed(world, level):
    plan = server() + task(acting("stubborn", "daemon"))
    outcome = world.run_plan(plan, "--level", level)
    assert outcome.error == ("PROCESS_LEFT_BEHIND", "termination"), outcome
    assert outcome.receipt["findings"][0]["child"] == "task"
    assert outcome.diagnostics["terminationVerified"] is True
    allowed = world.run_plan(plan + allow(linger="task"), "--level", level)
    assert (allowed.status, allowed.receipt["allowances"][-1]["used"]) == (0, True)
    assert world.strays() == []


@pytest.mark.parametrize("level", LEVELS)
def test_a_listener_that_stays_open_is_noticed(world, level):
    """The child hands its listener to a process that is not the run's."""
    code = f"""
import signal, socket
server = socket.create_server(("127.0.0.1", 0))
out = socket.socket(socket.AF_UNIX); out.connect("{world.outside}/s")
socket.send_fds(out, [b"x"], [server.fileno()]); print("sent", flush=True); signal.pause()
"""
    plan = child("leaky", python(code), ready={"log": "sent"})
    plan += allow(unobserved="leaky") + allow(connect=f"{world.outside}/s")
    with socket.create_server(f"{world.outside}/s", family=socket.AF_UNIX):
        outcome = world.run_plan(plan, "--level", level)
    assert outcome.error == ("CHILD_TERMINATION_UNVERIFIED", "termination"), outcome
    assert outcome.diagnostics["listenerClosureVerified"] is False


@pytest.mark.namespace
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to mount")
def test_erasure_stops_at_a_mount_and_says_so(world):
    mount = "mkdir m && mount -t tmpfs none m && touch m/theirs"
    outcome = world.run_plan(task(["sh", "-c", mount]), "--level", "attested")
    (root,) = world.roots()
    survived = (root / "work/m/theirs").exists()
    assert world.spawn(["umount", root / "work/m"]).wait() == 0
    assert survived
    assert (outcome.status, outcome.error) == (1, ("CLEANUP_FAILED", "erasure"))
    assert outcome.diagnostics["afterManifest"]["rootPresent"] is True


def test_a_child_that_dies_during_a_step_ends_the_run(world):
    actions = acting(
        "attest:logs=logs", "release", "ready", "until:go", "print:last words", "exit:7"
    )
    outcome = world.run_plan(
        child("db", actions, sinks=["logs"]) + task(acting("touch:go", "stay"))
    )
    assert outcome.error == ("CHILD_FAILED", "journey")
    assert outcome.receipt["findings"][0]["exitCode"] == 7
    assert "last words" in outcome.report
    assert "last words" not in outcome.stderr


@pytest.mark.slow
def test_a_child_that_has_to_be_killed_cannot_hide_its_daemon(world):
    outcome = world.run_plan(server("stubborn", "daemon"))
    assert outcome.error == ("PROCESS_LEFT_BEHIND", "termination"), outcome


def test_the_roots_own_folders_meet_no_expectation(world):
    outcome = world.run_plan(task(["true"], expect_files=["home/*"]))
    assert outcome.codes == {"EXPECTED_FILE_MISSING"}


def test_the_warden_ends_the_children_even_if_the_root_and_the_store_are_gone(world):
    plan = world.write("p.toml", 'version = 1\nname = "t"\n' + task(acting("touch:up", "stay")))
    runner = world.start("run", plan)
    eventually(lambda: list(world.tmp.glob("gp-*/up")))
    family = world.warden_of(runner).children(recursive=True)
    for folder in (world.store, world.tmp):
        shutil.rmtree(folder)
    runner.kill()
    eventually(lambda: not world.survivors(family))
