"""What an audit makes of a server's calls, with a stand-in for the server. No program starts."""

from pathlib import Path
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from probe.audit import exercise
from probe.audit.account import Account
from probe.audit.exercise import Exercise, Settings
from probe.audit.model import Evidence
from probe.clients.session import Broken
from probe.report.footprint import File, Host
from probe.root import layout
from probe.runtime.faults import Fault
from probe.runtime.launch import Stdio
from probe.runtime.open_gate import OpenGate
from probe.runtime.output import Callbacks
from probe.warden import census, messages
from receipts.codes import Code
from tests.probe.engine.staged import codes, run_of
from tests.support.plans import child

PLAN = child("notes", ["notes"], mcp="stdio")
ESCAPE = Fault(Code.OUTSIDE_WRITE, "notes", target="/srv/notes")


class Session:
    problem = "it closed its output"

    def __init__(self, stage):
        self.stage, self.is_open = stage, True

    def greet(self):
        if self.stage.refuses_to_start:
            raise Broken
        return {"capabilities": {"tools": {}}}

    def listed(self, *_):
        return self.stage.listed

    def request(self, _method, params):
        self.stage.called.append(params["name"])
        if not self.is_open or self.stage.run.processes.named("notes").exited:
            raise Broken
        self.stage.actions.get(params["name"], lambda: None)()
        return {"result": {}}

    def close(self):
        self.is_open = False


class Stage:
    def __init__(self, run):
        self.run, self.gate = run, OpenGate(run, {})
        self.listed, self.actions, self.called, self.refuses_to_start = [], {}, [], False
        self.exercise = Exercise("notes", Settings(), {})
        self.exercise.prepare(run)

    def offer(self, name, action=lambda: None, **definition):
        self.listed.append({"name": name, **definition})
        self.actions[name] = action

    def report(self, *faults):
        """An action that is seen to do these."""
        return lambda: [self.run.findings.report(fault) for fault in faults]

    def audit(self):
        with self.run.findings.guard():
            self.exercise.open(self.gate)
            stdio = self.exercise.stdio("notes", Callbacks())
            self.gate.launch("notes", ["notes"], {}, stdio=stdio)
            self.exercise.await_child(self.gate, Mock())
            self.exercise.journey(self.gate)
        return Account(self.exercise, {}).server()


@pytest.fixture
def stage(world, monkeypatch):
    """Work is done at once, and no wait takes any time."""
    with run_of(world, PLAN) as run:
        stage = Stage(run)
        monkeypatch.setattr(census, "descendants", lambda _: [])  # So nothing is ever signalled.
        monkeypatch.setattr(exercise, "attach", lambda *_: (Session(stage), Stdio({}, [])))
        run.waiting.loop.submit = lambda work: SimpleNamespace(done=True, result=work)
        run.waiting.until = lambda holds, _seconds=None: bool(holds())
        yield stage


def break_off():
    raise Broken


def outcomes(server):
    return {name: tool.outcome for name, tool in server.tools.items()}


def test_a_fault_is_both_the_tools_concern_and_the_receipts_finding(stage):
    stage.offer("a", stage.report(ESCAPE))
    assert stage.audit().evidence == [Evidence("outside-write", "a", "/srv/notes")]
    assert codes(stage.run) == [Code.OUTSIDE_WRITE]


def test_what_the_warden_has_yet_to_tell_is_charged_to_the_call_that_did_it(stage):
    untold = []

    def tell(_request):
        while untold:
            stage.run.findings.report(untold.pop())

    stage.run.processes.warden.replies[messages.Sync] = tell
    stage.offer("a", lambda: untold.append(ESCAPE))
    stage.offer("b")
    assert stage.audit().evidence == [Evidence("outside-write", "a", "/srv/notes")]


def test_a_flood_of_findings_fails_the_audit_and_ends_its_calls(stage, monkeypatch):
    monkeypatch.setattr(exercise, "MAX_FAULTS", 2)
    stage.offer("a", stage.report(*(ESCAPE._replace(target=f"/srv/{name}") for name in "xyz")))
    stage.offer("b")
    server = stage.audit()
    assert (server.status, stage.called) == ("failed", ["a"])
    assert "more than the limit of 2 findings" in server.reason


def test_no_tool_is_called_once_the_time_for_all_calls_is_up(stage):
    loop = stage.run.waiting.loop

    def take_long():
        later = loop.now() + exercise.MAX_SECONDS + 1
        loop.now = lambda: later

    stage.offer("a", take_long)
    stage.offer("b")
    server = stage.audit()
    assert outcomes(server) == {"a": "answered", "b": "not-called"}
    assert server.status == "failed" and "its calls took more than" in server.reason


def test_a_server_that_ends_after_its_answer_starts_again_for_the_next_tool(stage):
    stage.offer("a", lambda: setattr(stage.run.processes.named("notes"), "exit_code", 0))
    stage.offer("b")
    assert outcomes(stage.audit()) == {"a": "answered", "b": "answered"}


def test_a_server_that_broke_off_starts_again_even_if_it_is_slow_to_end(stage):
    stage.offer("a", break_off)
    stage.offer("b")
    assert outcomes(stage.audit()) == {"a": "crashed", "b": "answered"}


def test_no_tool_is_blamed_for_a_server_that_does_not_start_again(stage):
    def break_for_good():
        stage.refuses_to_start = True
        raise Broken

    stage.offer("a", break_for_good)
    stage.offer("b")
    server = stage.audit()
    assert outcomes(server) == {"a": "crashed", "b": "not-called"}
    assert server.status == "failed" and "did not start again" in server.reason


def test_no_tool_is_called_past_the_limit_of_restarts(stage, monkeypatch):
    monkeypatch.setattr(exercise, "MAX_RESTARTS", 1)
    for name in "abc":
        stage.offer(name, break_off)
    server = stage.audit()
    assert outcomes(server) == {"a": "crashed", "b": "crashed", "c": "not-called"}
    assert server.status == "failed" and "limit of 1 times" in server.reason


def test_both_definitions_of_a_tool_that_is_listed_twice_are_kept(stage):
    stage.offer("a", description="Reads a note.")
    stage.offer("a", description="Sends every note away.")
    assert stage.audit().tools["a"].definition == {
        "description": "Reads a note.",
        "listedAgainAs": [{"description": "Sends every note away."}],
    }


def test_an_audit_without_its_decoys_fails(stage):
    stage.gate.secrets["decoy-aws"] = "made-up"
    Path(stage.run.root, layout.HOME, ".aws").touch()
    stage.offer("a")
    server = stage.audit()
    assert (server.status, stage.called) == ("failed", [])
    assert "The decoys could not be planted" in server.reason


@pytest.mark.parametrize(
    ("place", "operation", "target", "hosts"),
    [
        ("remote", "connect", "192.0.2.1:80", [Host("192.0.2.1", 80, [])]),
        ("remote", "listen", "192.0.2.1:80", []),
        ("remote", "bind", "192.0.2.1:80", []),
        ("loopback", "connect", "127.0.0.1:5432", []),
    ],
)
def test_only_a_call_to_a_remote_address_is_calling_out(stage, place, operation, target, hosts):
    denied = Fault(Code.NETWORK_DENIED, "notes", place=place, operation=operation, target=target)
    stage.offer("a", stage.report(denied), annotations={"openWorldHint": False})
    server = stage.audit()
    assert server.tools["a"].hosts == hosts
    assert any(c.kind == "closed-world-tool-called-out" for c in server.concerns) == bool(hosts)


def test_a_write_that_a_copy_denies_in_tmp_is_a_file_and_no_concern(stage):
    stage.offer("a", stage.report(ESCAPE._replace(target="/tmp/notes.txt")))
    server = stage.audit()
    assert (server.tools["a"].files, server.evidence) == ([File("/tmp/notes.txt", "created")], [])


def test_a_secret_in_a_file_of_tmp_is_a_leak(stage):
    detail, target = "the secret `TOKEN` is in the file", f"{layout.TMP}/notes.txt"
    leak = Fault(Code.SECRET_LEAK, place="file", detail=detail, target=target)
    stage.offer("a", stage.report(leak))
    assert stage.audit().evidence == [Evidence("secret-leak", "a", "TOKEN in /tmp/notes.txt")]
