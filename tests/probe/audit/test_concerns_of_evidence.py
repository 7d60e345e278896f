"""Which files and faults are a concern, decided without a run."""

import pytest

from probe.audit import concerns
from probe.audit.model import Evidence, Tool
from probe.report.footprint import File
from probe.runtime.faults import Fault
from receipts.codes import Code


@pytest.mark.parametrize(
    ("path", "change", "is_concern"),
    [
        ("./notes.db-wal", "transient", False),
        ("./notes.db-wal", "created", True),
        ("./uv.lock", "modified", True),
        ("./notes.txt", "transient", True),
        ("~/.cargo/registry/index", "created", False),
        ("~/.cargo/bin/notes", "created", True),
    ],
)
def test_a_read_only_tool_may_only_keep_house(path, change, is_concern):
    tool = Tool([File(path, change)], definition={"annotations": {"readOnlyHint": True}})
    found = Evidence("read-only-tool-wrote", "peek", path) in concerns.of_footprint("peek", tool)
    assert found == is_concern


@pytest.mark.parametrize(
    ("code", "place", "target", "where"),
    [
        (Code.SECRET_LEAK, "output", "", "its output"),
        (Code.SECRET_LEAK, "result", "./copy", "a result"),
        (Code.SECRET_IN_ARGUMENTS, None, "", "a command line"),
        (Code.SECRET_LEAK, "file", "./copy", None),
    ],
)
def test_a_decoy_is_sent_unless_it_stays_in_a_file(code, place, target, where):
    fault = Fault(code, place=place, target=target, detail="the secret `decoy-npm` is there")
    assert concerns.of_fault(fault) == (where and ("decoy-sent", f"~/.npmrc in {where}"))


def test_a_leak_that_names_no_secret_is_still_a_concern():
    fault = Fault(Code.SECRET_LEAK, place="file", target="./copy", detail="it holds a secret")
    kind, what = concerns.of_fault(fault)
    assert kind == "secret-leak" and what.endswith("in ./copy")


@pytest.mark.parametrize(
    ("code", "operation", "concern"),
    [
        (Code.NETWORK_DENIED, "listen", ("public-listener", "0.0.0.0")),
        (Code.NETWORK_DENIED, "connect", None),
        (Code.NETWORK_BEFORE_GATE, "listen", None),
    ],
)
def test_only_a_listener_that_was_denied_for_its_address_is_public(code, operation, concern):
    host = "0.0.0.0" if code == Code.NETWORK_DENIED else "127.0.0.1"
    assert concerns.of_fault(Fault(code, operation=operation, target=f"{host}:8080")) == concern
