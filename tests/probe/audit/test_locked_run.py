"""A run is held against a lock only on whole evidence, and says so if it cannot write one."""

import pytest

from probe.audit import lock
from probe.audit.locked_run import LockedRun
from probe.rules.verdict import Totals, Traces
from probe.runtime.faults import Fault
from probe.runtime.process import Process
from receipts.codes import Code
from tests.probe.engine.staged import codes, run_of


@pytest.fixture
def run(world):
    with run_of(world) as made:
        made.processes.all.append(Process(0, "s", "true", False))
        yield made


def collect(run, path, update):
    with run.findings.guard():
        LockedRun(path, update).collect(run)
    return codes(run)


def test_a_footprint_with_gaps_is_not_held_against_a_lock(run, world):
    path = world.out / "probe.lock"
    assert collect(run, path, update=True) == collect(run, path, update=False) == []
    run.processes.totals = Totals(traces=Traces(omitted=1))
    assert collect(run, path, update=False) == [Code.EVIDENCE_UNAVAILABLE]


def test_drift_is_reported_beside_another_finding(run, world):
    path = world.out / "probe.lock"
    lock.write(path, lock.Lock(lock.SCHEMA))
    run.findings.report(Fault(Code.OUTSIDE_WRITE, "s"))
    assert collect(run, path, update=False) == [Code.OUTSIDE_WRITE, Code.LOCK_DRIFT]


def test_a_lock_that_cannot_be_written_fails_the_run(run, world):
    path = world.write("no-folder", "") / "probe.lock"
    assert collect(run, path, update=True) == [Code.CLEANUP_FAILED]
