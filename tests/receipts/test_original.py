import pytest

from receipts.original import UNTOUCHED_NOTE
from tests.receipts import samples as s
from tests.receipts.samples import changed, examine

FAILED = {"status": "failure", "error": {"code": "TOPOLOGY_MISMATCH", "message": "Not one."}}
AFTER = "diagnostics.afterManifest"
NEWER = {
    "diagnostics.defaultPathsUntouched": ...,
    "diagnostics.configuredInsideDisposableRoot": ...,
    "diagnostics.diagnosticPathsIsolated": True,
}


@pytest.mark.parametrize(
    "edits",
    [
        {},
        NEWER,
        FAILED | {"oracle": None, "telemetry": [], f"{AFTER}.rootPresent": None},
        FAILED | {"error": {"code": "UNEXPECTED_FAILURE", "message": "?", "phase": "bridge-start"}},
    ],
)
def test_the_original_runners_receipts_are_sound(edits):
    assert examine(changed(s.original(), edits)).problems == []


@pytest.mark.parametrize("value", [True, None])
def test_default_paths_untouched_is_called_no_evidence(value):
    content = changed(s.original(), {"diagnostics.defaultPathsUntouched": value})
    assert UNTOUCHED_NOTE in examine(content).notes
    assert UNTOUCHED_NOTE not in examine(changed(s.original(), NEWER)).notes
    assert examine(s.success()).notes == []


@pytest.mark.parametrize(
    ("edits", "reason"),
    [
        ({"status": "blocked"}, "the schema is not met at `$.status`"),
        ({"status": "failure"}, "status is failure, which disagrees with error"),
        ({"error": FAILED["error"]}, "status is success, which disagrees with error"),
        ({"endedAt": "2020-01-01T00:00:00.000Z"}, "not two real times in order"),
        ({"endedAt": "2030-13-01T00:00:00.000Z"}, "not two real times in order"),
        ({"startedAt": "2020-13-01T00:00:00.000Z"}, "not two real times in order"),
        ({"telemetry.0.successCount": 9}, "more successes than calls"),
        ({f"{AFTER}.entries": [{"path": "a", "type": "file", "bytes": 0}]}, "entries, but no root"),
        ({"diagnostics.terminationVerified": None}, "terminationVerified is not true"),
        ({AFTER: None}, "not shown to be erased"),
        ({f"{AFTER}.rootPresent": None}, "not shown to be erased"),
        ({"diagnostics.diagnosticPathsIsolated": False}, "diagnosticPathsIsolated is false"),
        ({"diagnostics.configuredInsideDisposableRoot": False}, "DisposableRoot is false"),
        ({"diagnostics.defaultPathsUntouched": False}, "defaultPathsUntouched is false"),
        ({"tools": ["healthcheck"]}, "the tools are not the profile's three"),
        ({"oracle": None}, "the oracle was not revealed"),
        ({"oracle": {"commitment": s.COMMITMENT}}, "the oracle was not revealed"),
        (FAILED | {"error": {"code": "X", "message": "no /tmp/x"}}, "holds an absolute path"),
    ],
)
def test_a_contradiction_is_named(edits, reason):
    (problem,) = examine(changed(s.original(), edits)).problems
    assert reason in problem


@pytest.mark.parametrize("key", ["runId", "plan", "level", "phases", "children", "findings"])
def test_dropping_the_schema_key_does_not_buy_the_laxer_rules(key):
    assert "schema is missing" in examine(s.original() | {key: s.success()[key]}).problems
