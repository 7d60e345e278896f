"""Each verb works under Docker's default limits: as root and as a user, and as process 1 too."""

import os
import pty
import re
import signal
import sys

import psutil
import pytest

from tests.probe.audit.conftest import Auditor
from tests.probe.egress import rig
from tests.probe.workspace.space import put, tree
from tests.support import container, namespace
from tests.support.plans import acting, step
from tests.support.world import COMMAND, World, eventually, is_root

pytestmark = [
    pytest.mark.confined,
    pytest.mark.namespace,
    pytest.mark.skipif(not is_root(), reason="needs root, to start a container"),
]

#: As with `docker run --user`, it has no account.
STRANGER = 4321


class Contained(World):
    """A world in which each program starts in a new container."""

    def __init__(self, uid, first):
        super().__init__(uid or None)
        self.uid, self.first = uid, first

    def spawn(self, argv, env=None, **options):
        self.hand_over()
        self.user = None  # Root starts the container, which then changes user.
        try:
            return super().spawn(container.command(argv, self.uid, self.first), env, **options)
        finally:
            self.user = self.uid or None

    def probe_in(self, started):
        (init,) = psutil.Process(started.pid).children()
        return init if self.first else init.children()[0]


@pytest.fixture(params=["root", "root-as-pid-1", "user", "user-as-pid-1"])
def box(request):
    made = Contained(STRANGER * request.param.startswith("user"), request.param.endswith("1"))
    put(made.path, {"project/kept": "old\n", "project/src/gone": "", "outside/file": "old\n"})
    with namespace.covered("/etc", without=["resolv.conf"]), container.overlaid(made.path):
        put("/etc", {"resolv.conf": "nameserver 127.0.0.11\noptions ndots:0\n"})
        yield made
    made.close()


def test_the_simulation_has_dockers_limits(box):
    code = """
import ctypes, os, socket, time
if not (middle := os.fork()):
    os._exit(bool(os.fork()))
os.waitpid(middle, 0)
states = lambda: [open(f"/proc/{n}/stat").read().split()[2] for n in os.listdir("/proc") if n.isdigit()]
while "Z" not in states():
    time.sleep(0.01)
libc = ctypes.CDLL(None, use_errno=True)
print(os.getpid() == 1, os.getuid(), libc.unshare(0x10000000), ctypes.get_errno(), socket.if_nameindex())
print(open("/proc/self/status").read())
"""  # noqa: E501
    outcome = box.finish(box.spawn([sys.executable, "-I", "-c", code]))
    assert outcome.stdout.startswith(f"{box.first} {box.uid} -1 1 [(1, 'lo')"), outcome
    status = dict(re.findall(r"(\w+):\t(.*)", outcome.stdout))
    assert int(status["CapEff"], 16) == (0 if box.uid else container.CAPABILITIES)
    assert (status["Seccomp"], status["NoNewPrivs"]) == ("2", "0")


def test_the_rehearsal(box):
    outcome = box.run("rehearse", "--timeout=300")  # An emulated machine needs the time.
    assert (outcome.status, outcome.receipt["level"]) == (0, "confined"), outcome
    assert outcome.diagnostics["diagnosticPathsIsolated"] is True
    assert box.roots() == list(box.home.iterdir()) == []


def test_run_passes_a_command_that_stays_inside(box):
    outcome = box.run("run", "--strict", "--", "sh", "-c", "(true &); echo x > ~/x; cat ~/x")
    assert (outcome.status, outcome.stdout) == (0, "x\n"), outcome
    assert outcome.receipt["level"] == "confined" and box.roots() == []


def test_run_denies_and_reports_each_escape(box):
    before = tree(box.outside)
    actions = [f"{verb}:{box.outside}/file" for verb in ("touch", "chmod", "remove")]
    actions += ["listen:0.0.0.0:0", "daemon", "exit:0"]
    outcome = box.run_plan(step(command=acting(*actions)))
    assert outcome.codes == {"OUTSIDE_WRITE", "NETWORK_DENIED", "PROCESS_LEFT_BEHIND"}, outcome
    assert (outcome.status, tree(box.outside), box.roots()) == (1, before, [])


def test_a_workspace_is_a_copy_and_changes_nothing_real(box):
    before, patch = tree(box.project), box.out / "patch"
    script = "echo new >> kept && rm src/gone && mv src lib && echo x > lib/made"
    outcome = box.run("run", "--workspace", "--patch", patch, "--", "sh", "-c", script)
    assert (outcome.status, outcome.receipt["workspace"]["mode"]) == (0, "copy"), outcome
    assert re.findall(r"diff --git a/(\S+)", patch.read_text()) == ["kept", "lib/made", "src/gone"]
    assert (tree(box.project), box.roots()) == (before, [])


def test_a_host_is_stood_in_for_and_gets_only_its_own_secret(box):
    code = 'assert ask("/", KEY).status == 200 and ask("/", OTHER).status == 403'
    outcome = rig.run_with_secrets(box, rig.STAND_IN + rig.host(to=rig.TO, secrets=["key"]), code)
    assert rig.counts(outcome) == {"SECRET_SENT": 1}, outcome
    assert rig.use_of(outcome) == {"mode": "to", "requests": 1, "secrets": ["key"], "refused": 1}


def test_audit_names_each_concern(box):
    auditor = Auditor(box)
    auditor.add("echo", "peek", "phone", "escape", "serve", "detach")
    assert auditor.concerns() == {
        ("read-only-tool-wrote", "peek"),
        ("closed-world-tool-called-out", "phone"),
        ("outside-write", "escape"),
        ("public-listener", "serve"),
        ("left-running", "detach"),
    }


def test_docker_stop_ends_a_run_with_a_receipt_and_no_root(box):
    """Process 1 gets no signal for which it has no handler, and takes the warden with it."""
    started = box.start("run", "--", "sh", "-c", "echo ready; exec sleep 600")
    assert started.stdout.readline() == b"ready\n"
    box.probe_in(started).terminate()
    outcome = box.finish(started)
    assert (outcome.status, outcome.error[0]) == (128 + signal.SIGTERM, "PROBE_INTERRUPTED"), (
        outcome
    )
    assert box.roots() == []


def test_docker_stop_ends_an_audit_only_once_its_runs_have_cleaned_up(box):
    Auditor(box).add("hang", start="(HOME / 'up').touch()")
    started = box.spawn([COMMAND, "audit", "--timeout=600"])
    eventually(lambda: list(box.tmp.glob("gp-*/home/up")))
    box.probe_in(started).terminate()
    outcome = box.finish(started)
    assert (outcome.status, box.roots()) == (128 + signal.SIGTERM, []), outcome


def test_a_terminal_reaches_the_command_and_so_does_control_c(box):
    ours, theirs = pty.openpty()
    script = "read word; echo got-$word; exec sleep 600"
    started = box.start("run", "--", "sh", "-c", script, stdin=theirs, stdout=theirs)
    os.close(theirs)
    with open(ours, "r+b", buffering=0) as terminal:
        terminal.write(b"it\n")
        while b"got-it" not in terminal.readline():
            pass
        terminal.write(b"\x03")
        outcome = box.finish(started)
    assert (outcome.status, box.roots()) == (128 + signal.SIGINT, []), outcome


def test_the_processes_of_a_killed_warden_are_ended_though_nothing_reaps_them(box):
    started = box.start("run", "--", "sh", "-c", "echo ready; exec sleep 600")
    assert started.stdout.readline() == b"ready\n"
    box.warden_of(box.probe_in(started)).kill()
    outcome = box.finish(started)
    assert outcome.diagnostics["terminationVerified"] is True, outcome
    assert (outcome.status, outcome.codes, box.roots()) == (3, {"EVIDENCE_UNAVAILABLE"}, []), (
        outcome
    )


def test_gc_in_the_next_container_erases_what_a_killed_one_left(box):
    started = box.start("run", "--", "sh", "-c", "echo ready; exec sleep 600")
    assert started.stdout.readline() == b"ready\n"
    (init,) = psutil.Process(started.pid).children()
    init.kill()
    started.wait()
    assert box.roots() != [] and box.receipt()["status"] != "success"
    outcome = box.cli("gc")
    assert (outcome.status, box.roots()) == (0, []), outcome
