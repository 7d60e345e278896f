"""What the stack and a rehearsal make of their children's news. No program runs."""

from unittest.mock import Mock

import pytest

from probe.genesis import journey, worker
from probe.genesis.app import App
from probe.genesis.rehearsal import Rehearsal
from probe.runtime.faults import Fault, Halt
from probe.runtime.process import Process
from receipts.codes import Code
from tests.probe.engine.staged import codes, run_of
from tests.support.plans import child

OUTLINE = ["A", "B"]
GATE = Mock(expand=lambda _: "1", secrets={"bridge_token": "made-up", "runner_bearer": "made-up"})


@pytest.fixture
def stack(world, monkeypatch):
    """Its server runs, and its app would give a whole tree."""
    monkeypatch.setattr(worker, "await_layout", lambda *_: True)
    monkeypatch.setattr(worker, "read", lambda _: OUTLINE)
    made = Rehearsal(App("embedded"))
    with run_of(world, child("server", ["true"]), timeout=600) as made.run:
        made.run.processes.all.append(Process(0, "server", "python", serves=True))
        yield made


def register(stack, count):
    stack.hear("bridge", {"type": "workers", "count": count, "userAgent": ""})


def leave(stack):
    stack.run.processes.named("server").exit_code = 0


def use_up_the_time(stack):
    stack.run.waiting.phase_began -= stack.run.options.timeout


def fault_of(work, *arguments):
    with pytest.raises(Halt) as halt:
        work(*arguments)
    return halt.value.fault


def test_a_wait_says_whether_its_condition_came_true(stack):
    use_up_the_time(stack)
    assert stack.wait(lambda: True)
    assert not stack.wait(lambda: False)


def test_a_child_that_has_left_ends_a_wait_even_if_its_condition_holds(stack):
    leave(stack)
    assert fault_of(stack.wait, lambda: True)[:2] == (Code.CHILD_FAILED, "server")


def test_an_app_that_never_registers_is_not_ready(stack):
    use_up_the_time(stack)
    fault = fault_of(stack.ready, GATE)
    assert (fault.code, fault.timed_out) == (Code.CHILD_NOT_READY, True)
    assert fault.detail == "the app never registered with the bridge"


@pytest.mark.parametrize(
    ("count", "blamed"), [(0, (Code.CHILD_FAILED, "app")), (2, (Code.TOPOLOGY_MISMATCH, "bridge"))]
)
def test_a_ready_stack_must_keep_exactly_one_worker(stack, count, blamed):
    register(stack, 1)
    stack.ready(GATE)
    register(stack, count)
    assert fault_of(stack.check_children)[:2] == blamed


def test_a_halted_run_stops_with_no_second_fault(stack):
    stack.run.findings.halt(Fault(Code.CHILD_FAILED, "server"))
    leave(stack)
    assert fault_of(stack.check_children) is None


def test_an_app_that_gives_no_tree_gives_no_oracle(stack, monkeypatch):
    monkeypatch.setattr(worker, "read", lambda _: None)
    assert fault_of(stack.read_oracle, GATE)[:2] == (Code.CHILD_FAILED, "app")


def test_a_journey_that_failed_because_a_child_left_blames_the_exit(stack, monkeypatch):
    error = journey.JourneyError(Code.STEP_FAILED, "the server cannot be reached", "connect")
    monkeypatch.setattr(journey, "take", Mock(side_effect=error))
    assert fault_of(stack.journey, GATE).code == Code.STEP_FAILED
    stack.run.waiting.drains.append(lambda: leave(stack))
    assert fault_of(stack.journey, GATE).code == Code.CHILD_FAILED


def test_an_exit_that_is_not_yet_heard_of_fails_a_rehearsal_with_the_right_answer(stack):
    stack.answer = OUTLINE
    stack.run.waiting.drains.append(lambda: leave(stack))
    with pytest.raises(Halt):
        stack.conclude(GATE)
    assert codes(stack.run) == [Code.CHILD_FAILED]
