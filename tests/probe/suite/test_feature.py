"""What a pytest process is told about its tests, by a run in the test's own process."""

import pytest

from probe.runtime.faults import Fault
from probe.suite.feature import Begin, Suite, Take
from receipts.codes import Code
from tests.probe.engine.staged import codes, run_of


@pytest.fixture
def run(world):
    with run_of(world) as made:
        yield made


@pytest.fixture
def ask(run):
    (suite := Suite([])).prepare(run)
    return suite._answer


def left_behind(span, program):
    return Fault(Code.PROCESS_LEFT_BEHIND, "s", program=program, span=span)


def test_a_test_hears_of_what_was_still_on_its_way(run, ask):
    ask(Begin([1], "t.py::a"))
    run.waiting.loop.post(lambda: run.findings.report(left_behind(1, "daemon")))
    assert "still running: daemon" in ask(Take([1]))


def test_a_test_hears_its_own_findings_and_the_rest_go_by_test(run, ask):
    for span, name in enumerate(("first", "second"), 1):
        ask(Begin([span], f"t.py::{name}"))
        run.findings.report(left_behind(span, name))
    own, rest = ask(Take([1])), ask(Take())
    assert "still running: first" in own and "second" not in own
    assert list(rest) == ["t.py::second"] and "still running: second" in rest["t.py::second"]


def test_a_finding_of_a_shared_fixture_names_it(run, ask):
    ask(Begin([1], "t.py::a", fixture="database"))
    run.findings.report(left_behind(1, "daemon"))
    assert "still running: daemon (fixture `database`)" in ask(Take([1]))


def test_a_marker_stops_excusing_a_span_that_has_passed_to_another_test(run, ask):
    ask(Begin([1], "t.py::marked", [("linger", True)]))
    run.findings.report(left_behind(1, "daemon"))
    assert not codes(run)
    ask(Begin([1], "t.py::plain"))
    run.findings.report(left_behind(1, "daemon"))
    assert codes(run) == [Code.PROCESS_LEFT_BEHIND]
