"""When evidence goes missing or arrives late, the run does not pass."""

import socket

import psutil
import pytest

from tests.probe.genesis import altered
from tests.support.plans import acting, allow, child, python, step
from tests.support.world import eventually


def unobserved(command):
    return step(name="s", command=command) + allow(unobserved="s")


def run_altered(world, runner, command, *flags):
    """`runner` is code that runs first in the runner."""
    plan = f'version = 1\nname = "t"\n{unobserved(command)}'
    words = ["run", "plan.toml", *flags]
    return world.finish(altered.start(world, *words, plan=lambda _: plan, runner=runner))


def test_a_root_that_was_moved_away(world):
    plan = unobserved(["sh", "-c", f'mv "$PROBE_ROOT" {world.outside}/moved'])
    outcome = world.run_plan(plan, "--level", "attested")
    assert (outcome.status, outcome.error) == (3, ("EVIDENCE_UNAVAILABLE", "termination"))


def test_output_that_a_stranger_holds_open(world):
    code = f"""
import socket
out = socket.socket(socket.AF_UNIX); out.connect("{world.outside}/s")
socket.send_fds(out, [b"x"], [1])
"""
    with socket.create_server(f"{world.outside}/s", family=socket.AF_UNIX):
        runner = "from probe.engine import cleanup; cleanup.STREAM_PATIENCE = 0"
        outcome = run_altered(world, runner, python(code), "--level", "attested")
    assert (outcome.status, outcome.error) == (3, ("EVIDENCE_UNAVAILABLE", "termination"))


def test_a_killed_keeper(world):
    plan = unobserved(acting("daemon", "touch:up", "stay"))
    runner = world.start("run", world.write("p.toml", f'version = 1\nname = "t"\n{plan}'))
    eventually(lambda: list(world.tmp.glob("gp-*/up")))
    (keeper,) = world.warden_of(runner).children()
    family = keeper.children(recursive=True)
    keeper.kill()
    outcome = world.finish(runner)
    assert (outcome.status, outcome.error) == (3, ("EVIDENCE_UNAVAILABLE", "journey")), outcome
    assert world.survivors(family) == world.roots() == []


def test_a_link_laid_between_an_attestation_and_the_gate(world):
    """The second child goes on once the runner has taken the first one's line."""
    serve = ["release", "ready", "stay"]
    plan = child("first", acting("attest:logs=a", "touch:sent", *serve), sinks=["logs"])
    plan += child("second", acting("until:go", "attest:logs=b", *serve), sinks=["logs"])
    runner = world.start("run", world.write("p.toml", f'version = 1\nname = "t"\n{plan}'))
    (sent,) = eventually(lambda: list(world.tmp.glob("gp-*/sent")))
    eventually(lambda: psutil.Process(runner.pid).status() == psutil.STATUS_SLEEPING)
    (sent.parent / "a").symlink_to(world.outside)
    (sent.parent / "go").touch()
    outcome = world.finish(runner)
    assert outcome.error == ("SINK_OUTSIDE_ROOT", "attestation")
    assert outcome.diagnostics["gateOpened"] is False


def test_a_speaker_that_ended_unidentified_cannot_open_the_gate(world):
    plan = child("db", acting("touch:up", "until:go"), sinks=["logs"])
    runner = world.start("run", world.write("p.toml", f'version = 1\nname = "t"\n{plan}'))
    (up,) = eventually(lambda: list(world.tmp.glob("gp-*/up")))
    process = psutil.Process(runner.pid)
    process.suspend()
    eventually(lambda: process.status() == psutil.STATUS_STOPPED)
    env = {"PROBE_ROOT": str(up.parent), "PROBE_SOCKET": str(up.parent / ".probe/0")}
    assert world.spawn(["python3", *acting("attest:logs=l")[1:]], env).wait() == 0
    (up.parent / "go").touch()
    process.resume()
    assert world.finish(runner).error == ("ATTESTATION_MISSING", "attestation")


def test_a_hard_link_is_not_kept_at_attested(world):
    (world.outside / "theirs").write_text("private")
    plan = 'keep = ["mine"]\n' + unobserved(acting(f"hardlink:mine={world.outside}/theirs"))
    outcome = world.run_plan(plan, "--level", "attested", "--evidence", world.out / "kept")
    assert (outcome.codes, outcome.receipt["kept"]) == ({"EXPECTED_FILE_MISSING"}, [])
    assert not (world.out / "kept").exists()


def test_a_secret_in_a_sinks_or_a_programs_name_stays_private(world):
    env, secret = {"T": "made-up-password"}, '[secrets.key]\nfrom_env = "T"\n'
    actions = acting(f"attest:logs={env['T']}", "release", f"touch:{env['T']}", "ready")
    for plan in (child("db", actions, sinks=["logs"]), unobserved([env["T"]])):
        outcome = world.run_plan(secret + plan, env=env)
        assert outcome.status != 0
        assert env["T"] not in outcome.stderr + world.receipt_file.read_text()


@pytest.mark.confined
def test_a_failed_bind_does_not_make_a_strangers_name_ours(world):
    name = f"\0{world.path.name}"
    code = f"""
from socket import *
for attempt in (socket(AF_UNIX).bind, socket(AF_UNIX).connect):
    try: attempt({name!r})
    except OSError: pass
"""
    with socket.create_server(name, family=socket.AF_UNIX):
        assert world.run_plan(step(command=python(code))).codes == {"NETWORK_DENIED"}


@pytest.mark.confined
def test_a_child_cannot_type_into_a_terminal(world):
    code = """
import errno, fcntl, os, termios
try: fcntl.ioctl(0, termios.TIOCSTI, b"x")
except OSError as error: assert error.errno == errno.EPERM
"""
    assert world.run_plan(step(command=python(code))).status == 0


@pytest.mark.confined
def test_a_child_cannot_change_what_its_paths_mean(world):
    """In a user namespace of its own it would have the capability."""
    code = """
import ctypes, os
ctypes.CDLL(None).unshare(0x10000000)
try: os.chroot(".")
except PermissionError: pass
else: exit(1)
"""
    assert world.run_plan(step(command=python(code))).status == 0


def test_a_warden_that_crashes_is_named_as_a_bug(world):
    runner = "from probe.warden.server import Warden; Warden._open = None"
    outcome = run_altered(world, runner, ["true"])
    assert outcome.error == ("UNEXPECTED_FAILURE", "attestation"), outcome
    assert "the warden failed with TypeError" in outcome.report


@pytest.mark.parametrize(
    ("error", "code", "advice"),
    [
        ("RuntimeError", "UNEXPECTED_FAILURE", ""),
        ("MemoryError", "EVIDENCE_UNAVAILABLE", "short of memory"),
        ("OSError(errno.EMFILE, '')", "EVIDENCE_UNAVAILABLE", "short of file descriptors"),
    ],
)
def test_output_whose_reader_fails(world, error, code, advice):
    runner = f"""
import errno
from probe.runtime.output import Reader
def fail(*_):
    raise {error}
Reader._pump = fail
"""
    outcome = run_altered(world, runner, ["true"])
    assert outcome.codes == {code} and advice in outcome.stderr, outcome


def test_a_warden_with_no_room_for_a_jobs_streams_names_the_shortage_and_no_bug(world):
    runner = """
from probe.warden.server import Warden
spawn = Warden._spawn
Warden._spawn = lambda self, request, descriptors: spawn(self, request, descriptors[:-1])
"""
    outcome = run_altered(world, runner, ["true"])
    assert outcome.codes == {"EVIDENCE_UNAVAILABLE"}, outcome
    assert "short of file descriptors" in outcome.stderr
