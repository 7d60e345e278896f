"""The bundled stack with one part broken. Each gives its own code, and the root is erased."""

import re

import pytest

from tests.probe.genesis.altered import INJECTION, WRONG_TREE, assert_erased, everything, rehearse

RESULT = """
from children.server.tools import Tools
read = Tools._read
async def changed(self, tool, arguments):
    result = await read(self, tool, arguments)
    return (%s) if tool == %r else result
Tools._read = changed
"""
AT_EXIT = """
from children.server.telemetry import Telemetry
import os
close = Telemetry.close
def damaging(self):
    close(self)
    with open(os.environ["GENESIS_STACK_DATABASE"], "r+b") as file:
        file.seek(4096)
        file.write(b"private" * 500)
Telemetry.close = damaging
"""
CHANGES_HANDS = """
from probe.genesis.journey import _Walk
from probe.warden import listeners
check_tools, everyones = _Walk._check_tools, listeners.everyones
async def then_lose_the_port(self, client):
    await check_tools(self, client)
    listeners.everyones = lambda: {found._replace(inode=1) for found in everyones()}
_Walk._check_tools = then_lose_the_port
"""
TWO_APPS = """
import sys, threading
from children import app
threading.Thread(target=app.main, args=[int(sys.argv[1])]).start()
"""
NOTE_BEARER = """
import h11
seen, init = [], h11.Request.__init__
def note(self, **fields):
    init(self, **fields)
    seen.extend(value.decode() for name, value in self.headers if name == b"authorization")
h11.Request.__init__ = note
"""
TOOLS = "from children import profile\ntools = profile.DESCRIPTIONS\n"
FAULTS = {
    "a fourth tool": (
        {"server": TOOLS + "tools['patch_code'] = ''; profile.ARGUMENTS['patch_code'] = {}"},
        ("TOOL_PROFILE_MISMATCH", "journey"),
    ),
    "the bearer in a reply": (
        {"server": NOTE_BEARER + RESULT % ("result | {'seen': seen}", "healthcheck")},
        ("SECRET_LEAK", "journey"),
    ),
    "another order": (
        {"server": TOOLS + "tools['healthcheck'] = tools.pop('healthcheck')"},
        ("TOOL_PROFILE_MISMATCH", "journey"),
    ),
    "unhealthy": (
        {"server": RESULT % ("{'status': 'unhealthy'}", "healthcheck")},
        ("STEP_FAILED", "journey"),
    ),
    "a crashing tool": ({"server": RESULT % ("1 / 0", "healthcheck")}, ("STEP_FAILED", "journey")),
    "two rows": (
        {"server": RESULT % ("{'result': result['result'] * 2}", "get_worker_topology")},
        ("TOPOLOGY_MISMATCH", "journey"),
    ),
    "another app's row": (
        {
            "server": RESULT
            % ("{'result': [result['result'][0] | {'appName': 'x'}]}", "get_worker_topology")
        },
        ("TOPOLOGY_MISMATCH", "journey"),
    ),
    "no tree": (
        {"server": RESULT % ("{'tree': None}", "get_component_tree")},
        ("STEP_FAILED", "journey"),
    ),
    "another app": (
        {"app": "from children import profile\nprofile.APP_NAME = 'Other'"},
        ("TOPOLOGY_MISMATCH", "child-readiness"),
    ),
    "telemetry kept elsewhere": (
        {"server": "from children.server.telemetry import *\nTelemetry.record = lambda *_: None"},
        ("CHILD_FAILED", "termination"),
    ),
}


@pytest.mark.slow
def test_the_altered_stack_passes_until_something_is_broken(world):
    outcome = rehearse(world, server=RESULT % ("result", "healthcheck"), app="")
    assert outcome.status == 0, outcome


@pytest.mark.slow
@pytest.mark.parametrize("name", FAULTS)
def test_each_fault_has_its_code(world, name):
    children, error = FAULTS[name]
    outcome = rehearse(world, **children)
    assert (outcome.status, outcome.error) == (1, error), outcome
    assert_erased(world, outcome)


@pytest.mark.parametrize(
    ("setting", "child", "role"),
    [("DATABASE", "server", "database"), ("LOGS", "bridge", "logs")],
)
def test_a_real_child_without_its_setting_never_passes_the_gate(world, setting, child, role):
    line = re.compile(f"^GENESIS_STACK_{setting} = .*$", re.MULTILINE)
    outcome = rehearse(world, plan=lambda text: line.sub("", text, count=1))
    assert (outcome.status, outcome.error) == (1, ("SINK_DEFAULT_ROOT", "attestation")), outcome
    [finding] = outcome.receipt["findings"]
    assert (finding["child"], finding["role"]) == (child, role)
    flags = outcome.diagnostics
    assert (flags["gateOpened"], flags["diagnosticPathsIsolated"]) == (False, False)
    assert "file" not in {entry["type"] for entry in flags["beforeManifest"]["entries"]}
    assert list(world.home.iterdir()) == []
    assert_erased(world, outcome)


def test_a_server_that_changes_the_tree_fails_against_the_oracle(world):
    outcome = rehearse(world, server=WRONG_TREE)
    assert (outcome.status, outcome.error) == (1, ("ORACLE_MISMATCH", "oracle")), outcome
    assert re.search(r"directChildren\[1\].className: .*, the answer 'Invented'", outcome.report)
    assert outcome.diagnostics["diagnosticPathsIsolated"] is True


def test_a_corrupt_database_fails_the_receipt_but_not_the_erasure(world):
    outcome = rehearse(world, server=AT_EXIT)
    assert (outcome.status, outcome.error) == (1, ("CHILD_FAILED", "termination")), outcome
    assert outcome.receipt["findings"][0]["role"] == "database"
    assert outcome.receipt["telemetry"] == [] and "privateprivate" not in everything(outcome)
    assert_erased(world, outcome)


@pytest.mark.slow
def test_the_listeners_owner_is_checked_during_the_journey_too(world):
    outcome = rehearse(world, runner=CHANGES_HANDS)
    assert outcome.error == ("STEP_FAILED", "journey"), outcome
    assert "healthcheck: another program listens" in outcome.report


@pytest.mark.slow
def test_two_apps_are_a_failure_and_never_a_choice(world):
    outcome = rehearse(world, app=TWO_APPS)
    assert (outcome.codes, outcome.receipt["oracle"]) == ({"TOPOLOGY_MISMATCH"}, None), outcome


@pytest.mark.slow
def test_an_app_that_never_finishes_its_layout_is_not_ready(world):
    never = "from probe.genesis import stack, worker\nworker.LAST_CLASS['embedded'] = 'Absent'"
    outcome = rehearse(world, runner=f"{never}\nstack.DEFAULT_WAIT = 0.5")
    assert outcome.error == ("CHILD_NOT_READY", "child-readiness"), outcome
    assert outcome.receipt["findings"][0]["child"] == "app"


@pytest.mark.parametrize(
    ("function", "phase"),
    [
        pytest.param("stack.Preload.start", "bootstrap"),
        pytest.param("worker.await_layout", "child-readiness", marks=pytest.mark.slow),
        pytest.param("journey._Walk._only_worker", "journey", marks=pytest.mark.slow),
        pytest.param("oracle.commitment", "oracle"),
        pytest.param("telemetry.read", "termination", marks=pytest.mark.slow),
    ],
)
def test_nothing_of_an_exception_escapes(world, function, phase):
    outcome = rehearse(world, "--events", runner=INJECTION % function)
    assert (outcome.status, outcome.error) == (1, ("UNEXPECTED_FAILURE", phase)), outcome
    assert outcome.codes == {"UNEXPECTED_FAILURE"}
    hidden = ["PRIVATE", "Bearer", "RuntimeError", "Traceback", str(world.project), "/gp-"]
    hidden += ["Embedded."] * (phase != "termination")
    assert [word for word in hidden if word in everything(outcome)] == []
    assert_erased(world, outcome)
