"""An exception of our own, full of private text, shows as a code and a phase and nothing else."""

import sys

import orjson
import pytest

from tests.support.plans import acting, allow, child, step

PRIVATE = [
    "/srv/private/db",
    "Bearer abc123def456",
    "X-Api-Key: hunter22",
    "payload-7",
    "saltHex-9",
]
INJECT = f"""
import importlib, logging, sys, warnings
module, name = sys.argv[1].rsplit(".", 1)
def fail(*_):
    text = " ".join({PRIVATE})
    logging.getLogger("library").error(text)
    warnings.warn(text)
    raise ExceptionGroup(text, [OSError(2, text, text)]) from KeyError(text)
setattr(importlib.import_module(module), name, fail)
from probe.cli import main
sys.exit(main(sys.argv[2:]))
"""
SITES = {
    "probe.engine.phases.bootstrap": "bootstrap",
    "probe.engine.phases.isolate": "isolation-setup",
    "probe.gate.check_claims": "attestation",
    "probe.engine.conditions.await_ready": "child-readiness",
    "probe.steps.command.satisfied": "journey",
    "probe.engine.cleanup.Stop": "termination",
    "probe.engine.cleanup.survey": "termination",
    "probe.engine.cleanup.Erase": "erasure",
    "probe.runtime.output.Scanner": "attestation",
}


@pytest.mark.parametrize("site", SITES)
def test_an_exception_leaves_only_its_code_and_phase(world, site):
    plan = child("db", acting("attest:logs=logs", "release", "ready", "stay"), sinks=["logs"])
    plan += step(name="s", command=["true"]) + allow(unobserved="s")
    path = world.write("plan.toml", f'version = 1\nname = "t"\n{plan}')
    flags = ["--events", "--receipt", world.receipt_file, "--private-report", world.report_file]
    outcome = world.finish(world.spawn([sys.executable, "-c", INJECT, site, "run", path, *flags]))
    assert (outcome.status, outcome.error) == (1, ("UNEXPECTED_FAILURE", SITES[site])), outcome
    everything = outcome.stdout + outcome.stderr + outcome.report + world.receipt_file.read_text()
    assert [text for text in [*PRIVATE, "Traceback"] if text in everything] == []
    assert orjson.loads(outcome.stdout.splitlines()[-1])["error"] == outcome.receipt["error"]
    assert world.roots() == []


def test_a_receipt_holds_no_word_of_the_command_nor_a_name_that_it_chose(world):
    script = "mkdir $PROBE_ROOT/work/client-name; echo > $PROBE_ROOT/work/client-name/$WHO"
    plan = step(name="s", command=["sh", "-c", script], env={"WHO": "alice"}) + allow(
        unobserved="s"
    )
    outcome = world.run_plan(plan)
    paths = [entry["path"] for entry in outcome.diagnostics["beforeManifest"]["entries"]]
    assert {"work/#1", "work/#1/#2"} <= set(paths)
    text = world.receipt_file.read_text()
    assert [
        word for word in ("client-name", "alice", "mkdir", str(world.path)) if word in text
    ] == []
    assert "work/#1/#2 is work/client-name/alice" in outcome.report
    assert world.report_file.stat().st_mode & 0o777 == 0o600


def test_a_halt_with_no_fault_on_record_is_no_success(world):
    code = """
import sys
from probe.cli import main
from probe.runtime import faults
from probe.engine import phases
def stop(*_): raise faults.Halt
phases.take_steps = stop
sys.exit(main(sys.argv[1:]))
"""
    plan = step(name="s", command=["true"]) + allow(unobserved="s")
    path = world.write("plan.toml", f'version = 1\nname = "t"\n{plan}')
    words = ["run", path, "--receipt", world.receipt_file]
    outcome = world.finish(world.spawn([sys.executable, "-c", code, *words]))
    assert (outcome.status, outcome.error) == (1, ("UNEXPECTED_FAILURE", "journey"))


def test_a_step_of_a_kind_that_no_feature_takes_fails(world):
    code = "import sys; from probe import cli, features; features.of = lambda *_: []\n"
    code += "sys.exit(cli.main())"
    plan = step(name="s", command=["true"]) + allow(unobserved="s")
    path = world.write("plan.toml", f'version = 1\nname = "t"\n{plan}')
    words = ["run", path, "--receipt", world.receipt_file]
    outcome = world.finish(world.spawn([sys.executable, "-c", code, *words]))
    assert (outcome.status, outcome.error) == (1, ("UNEXPECTED_FAILURE", "journey"))
