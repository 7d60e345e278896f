"""Evidence that arrives at the last moment still counts. The runner is held there from outside."""

import sys

import pytest

from tests.support import plans

#: The real command. `let_the_child_act` returns once the child has done its late deed.
LAUNCHER = """
import glob, os, sys, time
import probe.cli
from probe.engine import cleanup
from probe.runtime import sightings
from probe.runtime.run import Run
from probe.runtime.waiting import Waiting
from probe.steps import command
from probe.engine.wire import Wire
from probe.warden import messages
from probe.warden.client import WardenClient

def let_the_child_act(*_):
    (work,) = glob.glob(os.environ["TMPDIR"] + "/gp-*/work")
    open(work + "/go", "w").close()
    while not os.path.exists(work + "/done"):
        time.sleep(0.01)

def after(owner, name, deed):
    real = getattr(owner, name)
    def both(*given, **named):
        result = real(*given, **named)
        deed(*given)
        return result
    setattr(owner, name, both)

runs, wires = [], []
after(Run, "__init__", lambda run, *_: runs.append(run))
after(Wire, "__init__", lambda wire, *_: wires.append(wire))

def stop_listening(wire, *_):
    for peer in wire._unread:
        wire._loop.unwatch(peer)

%s
sys.exit(probe.cli.main())
"""
CHILD = """
import os, signal, socket, sys, time
wire = socket.socket(socket.AF_UNIX)
wire.connect(os.environ["PROBE_SOCKET"])
ATTEST = b'{"type": "attest", "sinks": [{"role": "log", "path": "{root}/work/log"}]}\\n'
def get_ready():
    wire.recv(4096)
    wire.sendall(b'{"type": "ready"}\\n')
def when_told(deed):
    while not os.path.exists("go"):
        time.sleep(0.01)
    try:
        deed()
    except OSError:
        pass
    open("done", "w").close()
wire.sendall(ATTEST)
exec(sys.argv[1])
time.sleep(600)
"""
STEPS = "".join(plans.step(name=name, command=["true"]) for name in ("one", "two"))

pytestmark = pytest.mark.confined


def run(world, runner, child):
    app = plans.child(
        "app", ["{python}", "-IS", world.write("app.py", CHILD), child], sinks=["log"]
    )
    plan = world.write("plan.toml", f'version = 1\nname = "test"\n{app}{STEPS}')
    launcher = world.write("launcher.py", LAUNCHER % runner)
    flags = ["--receipt", world.receipt_file, "--private-report", world.report_file]
    return world.finish(world.spawn([sys.executable, launcher, "run", plan, *flags]))


def test_the_warden_keeps_the_gate_shut_after_a_sighting_that_the_runner_has_not_heard(world):
    runner = """
ask = WardenClient.ask
def ask_late(self, request, *rest):
    if isinstance(request, messages.Open):
        let_the_child_act()
    return ask(self, request, *rest)
WardenClient.ask = ask_late
sightings.report_seen = lambda *_: None
"""
    outcome = run(
        world, runner, f"when_told(lambda: os.mkdir('{world.outside}/late')); get_ready()"
    )
    assert (outcome.status, outcome.diagnostics["gateOpened"]) == (1, False), outcome


def test_a_halt_while_the_warden_is_asked_keeps_the_gate_shut(world):
    runner = """
def halt(client, request, *_):
    if isinstance(request, messages.Open):
        runs[0].findings.halt(None)
after(WardenClient, "ask", halt)
"""
    outcome = run(world, runner, "get_ready()")
    assert (outcome.status, outcome.diagnostics["gateOpened"]) == (1, False), outcome


def test_a_finding_that_does_not_halt_keeps_the_gate_shut(world):
    runner = """
from probe.runtime.faults import Fault
from receipts.codes import Code
after(Waiting, "drain", lambda _: runs[0].findings.report(Fault(Code.CHILD_FAILED)))
"""
    outcome = run(world, runner, "get_ready()")
    assert (outcome.status, outcome.diagnostics["gateOpened"]) == (1, False), outcome


def test_the_wire_is_drained_before_the_gate_opens(world):
    runner = "after(Waiting, 'until', lambda *_: wires and let_the_child_act())"
    outcome = run(world, runner, "when_told(lambda: wire.sendall(ATTEST))")
    assert outcome.error == ("ATTESTATION_DUPLICATE", "attestation"), outcome
    assert outcome.diagnostics["gateOpened"] is False


def test_the_wire_is_drained_before_a_step_passes(world):
    runner = "after(command, 'take', let_the_child_act)"
    outcome = run(world, runner, "get_ready(); when_told(lambda: wire.sendall(ATTEST))")
    assert outcome.error == ("ATTESTATION_DUPLICATE", "journey"), outcome
    assert [(s["name"], s["outcome"]) for s in outcome.receipt["steps"]] == [("one", "failed")]


def test_the_wire_is_drained_at_cleanup_down_to_a_line_with_no_end(world):
    runner = "after(command, 'take', lambda *_: stop_listening(wires[0]))"
    last_words = "lambda *_: (wire.sendall(ATTEST.strip()), os._exit(0))"
    outcome = run(world, runner, f"signal.signal(signal.SIGTERM, {last_words}); get_ready()")
    assert outcome.error == ("ATTESTATION_DUPLICATE", "termination"), outcome


def test_the_wire_is_drained_before_an_exited_child_is_judged(world):
    runner = "after(Wire, 'release', stop_listening)"
    outcome = run(world, runner, "wire.recv(4096); wire.sendall(ATTEST); os._exit(0)")
    assert outcome.codes == {"ATTESTATION_DUPLICATE"}, outcome


def test_a_root_that_cannot_be_read_at_cleanup_blocks_the_run(world):
    runner = "after(cleanup, 'survey', lambda *_: os.read(-1, 1))"
    outcome = run(world, runner, "get_ready()")
    assert (outcome.status, outcome.error) == (3, ("EVIDENCE_UNAVAILABLE", "termination")), outcome


def test_a_root_that_is_back_after_its_erasure_fails_the_cleanup(world):
    runner = """
def bring_back(client, request, *_):
    if isinstance(request, messages.Prepare):
        bring_back.root = glob.glob(os.environ["TMPDIR"] + "/gp-*")[0]
    if isinstance(request, messages.Erase):
        os.mkdir(bring_back.root)
after(WardenClient, "ask", bring_back)
"""
    assert run(world, runner, "get_ready()").error == ("CLEANUP_FAILED", "erasure")


def test_an_outside_file_that_stays_fails_the_cleanup_though_the_root_is_gone(world):
    runner = f"after(cleanup, 'terminate', lambda run, *_: run.lease.own('{world.outside}'))"
    outcome = run(world, runner, "get_ready()")
    assert outcome.error == ("CLEANUP_FAILED", "erasure") and not world.roots(), outcome
