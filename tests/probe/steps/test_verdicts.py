"""How each kind of step judges an answer. The answers are canned, and no program starts."""

import errno
import signal
import threading
from functools import partial
from unittest.mock import Mock

import pytest

from probe.clients.http import Response
from probe.clients.sessions import Sessions
from probe.clients.tools import Answer
from probe.plan.model import Step
from probe.runtime.open_gate import OpenGate
from probe.runtime.process import Process
from probe.steps import command, failure, http, mcp, surfaces
from probe.warden.messages import Signal
from tests.probe.engine.staged import STEP, codes, run_of
from tests.support.plans import child, table

URL = "http://127.0.0.1:{port.app}/mcp"
PLAN = (
    table("[secrets.key]") + child("app", ["app"], mcp="stdio") + child("plain", ["plain"]) + STEP
)
FAILED = ["STEP_FAILED"]


class Stage:
    def __init__(self, run):
        self.run, self.gate = run, OpenGate(run, {"app": 4000})
        run.plan.children["app"].mcp = URL
        self.app = Process(0, "app", "app", serves=True)
        run.processes.all += [self.app, Process(1, "plain", "plain", serves=True)]
        self.command = Process(2, "s", "tool", serves=False)
        self.gate.launch = Mock(return_value=self.command)
        self.session = Mock(problem="its session ended")
        self.sessions = Mock(Sessions, of=Mock(return_value=self.session))
        self.fetch = Mock()
        self._report = run.findings.report = Mock(wraps=run.findings.report)

    @property
    def fault(self):
        return self._report.call_args_list[0].args[0]

    def judge(self, work, *given):
        """The codes on the receipt afterwards."""
        with self.run.findings.guard():
            work(*given)
        return codes(self.run)

    def take(self, **keys):
        step = Step(name="s", **keys)
        takers = {"command": command.take, "http": http.take}
        take = takers.get(step.kinds[0], partial(mcp.take, self.sessions))
        return self.judge(take, self.run, self.gate, step)

    def survey(self):
        feature = surfaces.Surfaces([self.sessions])
        feature.prepare(self.run)
        assert self.judge(feature.journey, self.gate) == []
        return self.run.ledger.surfaces


@pytest.fixture
def stage(world, monkeypatch):
    monkeypatch.setattr(failure, "LAST_WORDS", 0)
    monkeypatch.setattr(command, "pipes", Mock())
    with run_of(world, PLAN) as run:
        made = Stage(run)
        monkeypatch.setattr("probe.clients.http.fetch", made.fetch)
        yield made


def answer(status, body=""):
    return Response(status, b"", body.encode())


@pytest.mark.parametrize(("holder", "found"), [("run", []), ("stranger", ["CHILD_NOT_READY"])])
def test_a_command_is_not_given_a_secret_and_a_strangers_port(stage, holder, found):
    stage.gate.holder, stage.command.exit_code = lambda *_: holder, 0
    assert stage.take(command=["tool", "{port.app}"], env={"KEY": "{secret.key}"}) == found
    assert stage.gate.launch.called == (not found)


@pytest.mark.parametrize(("error", "found"), [(0, []), (errno.ENOENT, FAILED)])
def test_a_command_that_never_started_has_not_given_the_expected_status(stage, error, found):
    stage.command.exit_code, stage.command.start_error = 127, error
    assert stage.take(command=["tool"], expect_exit=127) == found


def test_a_command_that_is_still_running_fails_for_lack_of_time(stage):
    assert stage.take(command=["tool"], timeout=0.001) == FAILED
    assert stage.fault.timed_out


def test_an_interrupted_command_gets_the_signal_and_is_not_said_to_be_late(stage):
    stage.run.waiting.loop.signal = signal.SIGTERM
    warden = stage.run.processes.warden
    warden.replies[Signal] = lambda _: setattr(stage.command, "exit_code", 0)
    assert stage.take(command=["tool"]) == ["PROBE_INTERRUPTED"]
    assert Signal(stage.command.job, signal.SIGTERM) in warden.asked


def test_a_crash_is_blamed_rather_than_the_step_that_it_left_unanswered(stage, monkeypatch):
    def crash():
        stage.app.exit_code = 1
        stage.run.findings.halt(stage.app.crash())

    def unanswered():
        raise failure.blame(stage.run.processes, stage.run.waiting, "app", "it gave no response")

    monkeypatch.setattr(failure, "LAST_WORDS", 60)
    stage.run.waiting.loop.post(crash)
    assert stage.judge(unanswered) == ["CHILD_FAILED"]


@pytest.mark.parametrize(
    ("status", "keys", "found"),
    [
        (200, {"expect": "ready"}, []),
        (200, {"expect": "done"}, FAILED),
        (500, {"expect": "ready"}, FAILED),
        (404, {"expect_status": 404}, []),
        (200, {"expect_status": 404}, FAILED),
    ],
)
def test_an_http_step_needs_both_its_status_and_its_text(stage, status, keys, found):
    stage.fetch.return_value = answer(status, "ready")
    assert stage.take(http=URL, **keys) == found


def test_a_body_that_json_cannot_hold_fails_the_step_unsent(stage):
    assert stage.take(http=URL, body={"size": 2**70}) == FAILED
    assert not stage.fetch.called


@pytest.mark.parametrize(
    ("status", "keys"), [(200, {"http": URL}), (401, {"mcp": "app", "expect_refusal": True})]
)
def test_a_secret_in_the_expected_response_is_a_leak(stage, status, keys):
    stage.fetch.return_value = answer(status, f"the key is {stage.gate.secrets['key']}")
    assert stage.take(**keys) == ["SECRET_LEAK"]


@pytest.mark.parametrize(
    ("statuses", "found"),
    [
        ([401, 403, 403, 401], []),
        ([401, 400, 401, 400], []),
        ([400, 401, 401, 401], FAILED),
        ([200, 401, 401, 401], FAILED),
        ([401, 200, 401, 401], FAILED),
        ([401, 500, 401, 401], FAILED),
        ([401, 401, 200, 401], FAILED),
    ],
)
def test_each_opening_of_a_stranger_must_be_refused(stage, statuses, found):
    """The handshake and the newer request, first with no bearer and then with a wrong one."""
    stage.fetch.side_effect = map(answer, statuses)
    assert stage.take(mcp="app", expect_refusal=True) == found


def test_no_response_is_no_refusal(stage):
    stage.fetch.return_value = "it gave no whole HTTP response"
    assert stage.take(mcp="app", expect_refusal=True) == FAILED
    assert stage.fault.detail == "it gave no whole HTTP response"


def test_no_session_is_no_refusal_of_strangers_alone(stage):
    stage.run.plan.children["app"].bearer = "key"
    stage.fetch.return_value = answer(401)
    stage.session.connect.return_value = False
    assert stage.take(mcp="app", expect_refusal=True) == FAILED
    assert stage.fault.detail == "its session ended"


def test_the_expected_tools_go_on_the_receipt(stage):
    stage.session.use.return_value = ["write", "read"]
    assert stage.take(mcp="app", tools=["read", "write"]) == []
    assert stage.run.receipt.tools == ["read", "write"]


@pytest.mark.parametrize(
    ("listed", "detail"),
    [(["read", "erase"], "it also lists 'erase'"), ([], "it does not list 'read'")],
)
def test_another_list_of_tools_is_a_mismatch(stage, listed, detail):
    stage.session.use.return_value = listed
    assert stage.take(mcp="app", tools=["read"]) == ["TOOL_PROFILE_MISMATCH"]
    assert stage.fault.detail == detail


@pytest.mark.parametrize(
    ("is_error", "keys", "found"),
    [
        (False, {"expect": "note"}, []),
        (False, {"expect": "other"}, FAILED),
        (False, {"expect_error": True}, FAILED),
        (True, {}, FAILED),
        (True, {"expect_error": "note"}, []),
        (True, {"expect_error": "other"}, FAILED),
    ],
)
def test_a_call_needs_the_expected_kind_of_answer_and_its_text(stage, is_error, keys, found):
    stage.session.use.return_value = Answer(is_error, ["a note"], None)
    assert stage.take(mcp="app", call="read", **keys) == found


def test_surfaces_are_noted_for_the_children_that_serve_mcp(stage, monkeypatch):
    monkeypatch.setattr(surfaces, "SECONDS", 60)
    stage.session.use.return_value = [{"name": "read"}]
    assert stage.survey() == {"app": [{"name": "read"}]}
    assert "app.tools" in stage.run.receipt.versions.programs


@pytest.mark.parametrize(("mode", "exit_code"), [("rehearsal", None), ("run", 0)])
def test_surfaces_are_asked_only_of_a_living_child_in_a_plain_run(stage, mode, exit_code):
    stage.run.options = stage.run.options._replace(mode=mode)
    stage.app.exit_code, stage.session.use.return_value = exit_code, []
    assert stage.survey() == {}
    assert not stage.sessions.of.called


def test_a_child_with_no_session_has_no_surface_and_fails_nothing(stage):
    stage.session.connect.return_value = False
    assert stage.survey() == {}


def test_a_child_that_lists_too_late_has_no_surface_and_fails_nothing(stage, monkeypatch):
    monkeypatch.setattr(surfaces, "SECONDS", 0)
    over = threading.Event()
    stage.session.connect = over.wait
    try:
        assert stage.survey() == {}
    finally:
        over.set()
