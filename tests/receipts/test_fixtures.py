"""Receipts that release 0.1 really issued. Later releases must read them: never edit these."""

from pathlib import Path

import jsonschema
import orjson
import pytest

from receipts.model import Receipt
from receipts.schema import json_schema

FOLDER = Path(__file__).with_name("schema-1")
#: Each name starts with the status that its run had.
FIXTURES = sorted(path for path in FOLDER.glob("*.json") if ".intoto" not in path.name)


def test_every_status_has_a_fixture():
    statuses = {path.stem.split("-")[0] for path in FIXTURES}
    assert statuses == {"success", "failure", "blocked", "incomplete"}


@pytest.mark.parametrize("path", FIXTURES, ids=lambda path: path.stem)
def test_a_schema_1_receipt_is_still_sound_and_readable(receipts, path):
    said = orjson.loads(receipts("verify", path, "--json").stdout)
    assert (said["problems"], said["status"]) == ([], path.stem.split("-")[0])
    jsonschema.validate(orjson.loads(path.read_bytes()), json_schema(Receipt))
    assert receipts("show", path, "--manifest").stdout.startswith(said["status"].upper())
    for kind in ("html", "markdown", "junit"):
        assert receipts("report", FIXTURES[0], path, "--format", kind).status == 0


def test_a_schema_1_signature_still_verifies(receipts):
    signed, key = FOLDER / "success-signed.json", FOLDER / "signer.pub"
    outcome = receipts("accept", "--policy", "isolation", f"receipt={signed}", "--key", key)
    assert (outcome.status, outcome.stdout) == (0, "accepted\n")
