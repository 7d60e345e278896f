"""No copy of a receipt says `success` unless the run was complete and every copy was written."""

import errno

import orjson
import pytest

from probe.runtime.faults import Fault
from probe.runtime.ledger import Ledger
from receipts import store
from receipts.codes import WARNINGS, Code, Phase
from tests.receipts import samples


@pytest.fixture
def ledger(world):
    """Of a run in which all went well."""
    receipt = samples.examine(samples.success()).receipt
    receipt.status, receipt.ended_at, receipt.duration_ms = "incomplete", None, None
    made = Ledger(receipt, [world.store / "receipt.json", world.receipt_file], None)
    made.evidence_complete = True
    return made


def verdict(file):
    receipt = orjson.loads(file.read_bytes())
    return receipt["status"], receipt["error"] and receipt["error"]["code"]


def test_a_complete_run_succeeds(ledger):
    assert ledger.close() and set(map(verdict, ledger.files)) == {("success", None)}


def test_a_run_that_lacks_a_proof_and_a_finding_fails(ledger):
    ledger.receipt.diagnostics.gate_opened = None
    ledger.close()
    assert verdict(ledger.files[0]) == ("failure", "UNEXPECTED_FAILURE")


def test_a_success_that_the_verifier_would_reject_is_not_issued(ledger):
    ledger.receipt.plan.name = "ghp_" + "a" * 36
    ledger.close()
    assert verdict(ledger.files[0]) == ("failure", "UNEXPECTED_FAILURE")


def test_the_write_before_erasure_has_the_code(ledger):
    ledger.add(Fault(Code.STEP_FAILED), Phase.JOURNEY, None)
    assert ledger.has(Code.STEP_FAILED) and not ledger.has(Code.OUTSIDE_WRITE)
    ledger.issue()
    assert verdict(ledger.files[0]) == ("failure", "STEP_FAILED")


@pytest.mark.parametrize(("strict", "status"), [(False, "success"), (True, "failure")])
def test_a_warning_fails_only_a_strict_run(ledger, strict, status):
    ledger.receipt.strict = strict
    ledger.add(Fault(min(WARNINGS)), Phase.JOURNEY, None)
    ledger.close()
    assert verdict(ledger.files[0])[0] == status


def test_a_first_write_that_fails_leaves_no_receipt(world, ledger):
    world.out.rmdir()
    with pytest.raises(OSError, match=r"receipt\.json"):
        ledger.open()
    assert not ledger.files[0].exists()


def test_one_copy_that_cannot_be_written_fails_the_other(world, ledger):
    world.out.rmdir()
    assert not ledger.close()
    assert verdict(ledger.files[0]) == ("failure", "CLEANUP_FAILED")


def test_a_success_that_cannot_be_corrected_is_withdrawn(ledger, monkeypatch):
    def until_the_disk_fills(path, data):
        if ledger.files[0].exists():
            raise OSError(errno.ENOSPC, "No space left")
        path.write_bytes(data)

    monkeypatch.setattr(store, "write_atomic", until_the_disk_fills)
    assert not ledger.close()
    assert not ledger.files[0].exists()
