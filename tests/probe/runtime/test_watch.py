"""A port counts only while a living job holds it. Here the job holds every listener there is."""

from types import SimpleNamespace

import pytest

from probe.engine import conditions
from probe.runtime import watch
from probe.runtime.faults import Halt
from probe.runtime.open_gate import OpenGate
from probe.runtime.process import Process
from probe.warden import listeners

pytestmark = pytest.mark.namespace


@pytest.fixture
def job(monkeypatch):
    everyones = listeners.everyones
    monkeypatch.setattr(listeners, "of_tree", lambda *keepers: everyones() if keepers else set())
    return Process(0, "s", "server", True)


@pytest.fixture
def gate(job):
    run = SimpleNamespace(
        plan=SimpleNamespace(secrets={}),
        tracked=SimpleNamespace(track=len),
        processes=SimpleNamespace(all=[job], warden=SimpleNamespace(ask=len)),
        placeholders=None,
    )
    return OpenGate(run, {})


def test_the_pid_of_an_ended_keeper_vouches_for_nobody(gate, job, stranger):
    url = f"http://127.0.0.1:{(port := stranger.listen())}/"
    assert gate.holder("127.0.0.1", port, "s") == "run"
    job.empty = True
    with pytest.raises(Halt) as halt:
        gate.check_owner(url, "s")
    assert "another program listens" in halt.value.fault.detail


def test_a_listener_that_opened_during_a_check_is_missed_once_it_closes(gate, stranger):
    url = f"http://127.0.0.1:{stranger.listen()}/"
    with pytest.MonkeyPatch.context() as too_early:
        too_early.setattr(listeners, "everyones", set)
        assert gate.objection(url, "s") is None
    stranger.socket.close()
    assert "nothing listens" in (gate.objection(url, "s") or "")


def test_a_port_that_is_dropped_while_the_child_settles_is_not_found(gate, job, monkeypatch):
    looks = iter([{1}, set(), {2}, {2}])
    monkeypatch.setattr(watch, "settle", lambda *_: None)
    monkeypatch.setattr(watch.Watch, "_own_ports", lambda _: next(looks))
    (found := watch.Watch(gate, job, lambda: False)).discover_port()
    assert found.port == 2


def test_a_cancelled_wait_does_not_pass_for_a_met_condition(gate, job):
    with pytest.raises(Halt):
        watch.Watch(gate, job, lambda: True).until("never", lambda: False)


def test_a_listener_holds_only_its_own_address(gate, job, stranger):
    port, waiting = stranger.listen(), watch.Watch(gate, job, lambda: False)
    urls = [f"http://{host}:{port}/" for host in ("127.0.0.1", "127.0.0.2")]
    assert [waiting.holds_url(url, url) for url in urls] == [True, False]


def test_the_runners_own_listener_is_the_runs_but_no_childs(gate, job, stranger):
    job.empty, port = True, stranger.listen()
    gate.admit(stranger.socket)
    assert [gate.holder("127.0.0.1", port, child) for child in (None, "s")] == ["run", "stranger"]


def test_a_page_is_neither_asked_for_nor_ready_while_the_child_lacks_its_port(stranger):
    answers = []
    lacking = SimpleNamespace(
        own_url=str, holds_url=lambda *_: False, until=lambda _, holds: answers.append(holds())
    )
    conditions._await_page(lacking, f"http://127.0.0.1:{stranger.listen()}/")
    assert (answers, stranger.heard()) == ([False], None)
