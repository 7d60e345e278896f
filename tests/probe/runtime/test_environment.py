"""Ways in which real state and secrets have reached programs that were meant to be isolated."""

import shutil
import sys

import orjson
import pytest

from tests.support.needs import program, require
from tests.support.plans import acting, child, python, step
from tests.support.world import COMMAND, is_root

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

ODD = {"ZQ_17": "made-up-value-under-an-odd-name", "lowercase": "made-up-value-in-lower-case"}


def test_a_program_that_asks_the_password_database_for_its_home_is_caught(world):
    """The database of a mount namespace of its own names a scratch folder as the home."""
    require(is_root(), "root, to mount a password database")
    database = world.write("passwd", f"root:x:0:0::{world.home}:/bin/sh\n")
    code = (
        "import os, pwd\ntry: open(pwd.getpwuid(0).pw_dir + '/.toolrc', 'w')\nexcept OSError: pass"
    )
    script = f'mount --bind {database} /etc/passwd && exec "$@"'
    flags = ["--receipt", world.receipt_file, "--private-report", world.report_file]
    launcher = [program("unshare"), "--mount", shutil.which("sh"), "-c", script, "sh"]
    run = [COMMAND, "run", *flags, "--", sys.executable, "-c", code]
    outcome = world.finish(world.spawn([*launcher, *run], env={"PATH": "/usr/bin:/bin"}))
    assert outcome.error == ("OUTSIDE_WRITE", "journey"), outcome
    assert outcome.receipt["findings"][0]["place"] == "home"
    assert "it ignored HOME" in outcome.report
    assert not (world.home / ".toolrc").exists()


@pytest.mark.parametrize("level", ["attested", "confined"])
def test_a_child_inherits_only_the_listed_variables(world, level):
    homes = ["CODEX_HOME", "GNUPGHOME", "CARGO_HOME", "XDG_CONFIG_HOME", "SOMETHING_HOME"]
    kept = {"TZ": "UTC", "LC_TIME": "C", "TERM": "dumb", "VIRTUAL_ENV": "/venv"}
    dump = "env -0 > env; exec " + '"$@"'
    attests = acting("attest:logs=logs", "release", "ready", "stay")
    plan = 'keep = ["work/env"]\n' + child("s", ["sh", "-c", dump, "sh", *attests], sinks=["logs"])
    env = dict.fromkeys(homes, str(world.outside)) | ODD | kept
    outcome = world.run_plan(plan, "--level", level, "--evidence", world.out / "kept", env=env)
    assert outcome.status == 0, outcome
    text = (world.out / "kept/work/env").read_text()
    seen = dict(row.split("=", 1) for row in text.split("\0") if row)
    assert kept.items() <= seen.items()
    assert not [value for value in (str(world.outside), *ODD.values()) if value in text]
    assert "GENESIS_PROBE_STORE" not in seen
    for name in ("HOME", "TMPDIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME", "npm_config_cache"):
        assert seen[name].startswith(seen["PROBE_ROOT"] + "/")


def test_an_inherited_home_variable_does_not_lead_git_to_the_real_settings(world):
    (world.outside / "git").mkdir()
    (world.outside / "git/config").write_text("[credential]\nusername = made-up\n")
    env = {
        "XDG_CONFIG_HOME": str(world.outside),
        "GIT_CONFIG_GLOBAL": f"{world.outside}/git/config",
    }
    command = [program("git"), "config", "credential.username"]
    assert world.finish(world.spawn(command, env=env)).stdout == "made-up\n"
    outcome = world.run("run", "--", *command, env=env)
    assert (outcome.stdout, outcome.codes) == ("", {"STEP_FAILED"}), outcome


def test_no_variable_reaches_the_receipt_or_the_events(world):
    shows = python("import os; print(dict(os.environ))")
    plan = step(command=shows, env={"OWN": "made-up-value-from-the-plan"}, expect="from-the-plan")
    outcome = world.run_plan(plan, "--events", env=ODD)
    assert outcome.status == 0, outcome
    public = outcome.stdout + outcome.stderr + orjson.dumps(outcome.receipt).decode()
    assert not [text for text in ("made-up-value", *ODD, "OWN") if text in public]
