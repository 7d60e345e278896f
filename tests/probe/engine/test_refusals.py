"""What is refused before anything starts: unusable outputs, and a machine that lacks something."""

import os

import pytest

from probe.runtime.options import Options, check_outputs
from receipts.errors import InputError
from tests.probe.genesis import altered
from tests.support import plans

PLAN = 'version = 1\nname = "t"\n' + plans.step(name="s", command=["true"])


def test_options_name_an_output_of_the_wrong_kind(world):
    program = world.write("program", "")
    program.chmod(0o755)
    for options, complaint in [
        (Options(receipt=world.outside), "not a regular file"),
        (Options(evidence=program), "Not a directory"),
        (Options(evidence=program / "new"), "not a writable folder"),
    ]:
        with pytest.raises(InputError, match=complaint):
            check_outputs(options, [])


def test_options_refuse_a_standard_stream_that_leads_to_a_file(world):
    with open(world.out / "log", "w") as log:
        outcome = world.cli("run", "--receipt", "/dev/stdout", "--", "true", stdout=log)
    assert outcome.status == 2 and "not a regular file" in outcome.stderr, outcome


@pytest.mark.parametrize("flag", ["--receipt", "--evidence"])
def test_options_refuse_a_folder_that_is_not_writable(unprivileged, flag):
    unprivileged.outside.chmod(0o555)
    plan = unprivileged.write("plan.toml", PLAN)
    outcome = unprivileged.cli("run", plan, flag, unprivileged.outside / "new")
    assert outcome.status == 2 and "writable" in outcome.stderr, outcome
    assert os.listdir(unprivileged.store) == []


def test_bootstrap_blocks_a_run_with_no_place_for_its_root(world):
    runner = "from probe.root import layout; layout.MAX_TMPDIR = 0"
    outcome = world.finish(
        altered.start(world, "run", "plan.toml", plan=lambda _: PLAN, runner=runner)
    )
    assert outcome.error == ("EVIDENCE_UNAVAILABLE", "bootstrap"), outcome
    assert "set TMPDIR" in outcome.stderr


@pytest.mark.confined
@pytest.mark.parametrize(("program", "path"), [("absent", "bin"), ("/absent/program", "/bin")])
def test_bootstrap_blocks_a_run_whose_program_is_missing(world, program, path):
    outcome = world.run_plan(plans.step(name="s", command=[program], env={"PATH": path}))
    assert outcome.error == ("EVIDENCE_UNAVAILABLE", "bootstrap"), outcome


def test_a_run_does_not_begin_if_its_first_receipt_cannot_be_written(world):
    """The name is legal, but the longer one of its partial file is not."""
    receipt, ran = world.out / ("r" * 250), world.outside / "ran"
    outcome = world.cli("run", "--level", "attested", "--receipt", receipt, "--", "touch", ran)
    assert outcome.status == 2 and "cannot write the receipt" in outcome.stderr, outcome
    assert not ran.exists() and list(world.store.glob("*.json")) == []
