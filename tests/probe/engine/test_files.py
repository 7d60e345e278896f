"""What a plan puts into the root, and what it expects there at the end."""

import hashlib
import os

import pytest

from tests.support.plans import acting, allow, child, step, table

pytestmark = pytest.mark.confined


def fixture(to, **keys):
    return table("[[fixtures]]", to=to, **{key.strip("_"): value for key, value in keys.items()})


def test_fixtures_are_writable_copies(anyone):
    seed, tool = anyone.write("data/deep/seed.txt", "seed\n"), anyone.write("tool", "#!/bin/sh\n")
    seed.chmod(0o444)
    tool.chmod(0o755)
    script = "./tool && echo more >> data/deep/seed.txt && cat data/deep/seed.txt ~/.config/a.ini"
    outcome = anyone.run_plan(
        fixture("work/data", from_="data")
        + fixture("work/tool", from_="{plan_dir}/tool")
        + fixture("home/.config/a.ini", text="dir={root}/work")
        + step(command=["sh", "-c", script], expect="seed\nmore\ndir={root}/work")
    )
    assert outcome.status == 0, outcome
    assert seed.read_text() == "seed\n"


def test_a_link_in_a_fixture_opens_no_way_out(world):
    target = world.outside / "real.txt"
    target.write_text("real")
    world.write("data/plain", "").with_name("link").symlink_to(target)
    plan = fixture("work/data", from_="data") + step(command=acting("touch:work/data/link"))
    assert world.run_plan(plan).error == ("OUTSIDE_WRITE", "journey")
    assert target.read_text() == "real"


def test_expected_files_may_be_paths_or_globs(world):
    writer = child("s", acting("touch:logs/a.log", "stay"), expect_files=["logs/*.log"])
    last = step(command=acting("until:logs/a.log", "touch:work/b"), expect_files=["{root}/work/b"])
    outcome = world.run_plan(writer + last)
    assert outcome.status == 0, outcome


@pytest.mark.parametrize("action", ["touch:work/other", "symlink:work/db=/dev/null"])
def test_an_idle_run_cannot_pass(world, action):
    outcome = world.run_plan(step(name="s", command=acting(action), expect_files=["work/db"]))
    assert outcome.codes == {"EXPECTED_FILE_MISSING"}, outcome
    assert outcome.receipt["findings"][0]["child"] == "s"


@pytest.mark.parametrize(("expect", "status"), [({"a": 1}, 0), ({"a": 2}, 1), ("stderr", 1)])
def test_a_command_is_judged_by_its_status_and_stdout(world, expect, status):
    script = """echo '{"a": 1}'; echo stderr >&2; exit 4"""
    outcome = world.run_plan(step(command=["sh", "-c", script], expect_exit=4, expect=expect))
    assert outcome.status == status, outcome


def test_a_fixture_that_holds_a_pipe_blocks_the_run(world):
    os.mkfifo(world.write("data/plain", "").with_name("pipe"))
    outcome = world.run_plan(fixture("work/data", from_="data") + step(command=["true"]))
    assert outcome.error == ("EVIDENCE_UNAVAILABLE", "isolation-setup"), outcome
    assert "Fixture 1 could not be laid out" in outcome.stderr


def test_a_device_is_no_fixture(world):
    outcome = world.run_plan(fixture("work/a", from_="/dev/null") + step(command=["true"]))
    assert outcome.error == ("EVIDENCE_UNAVAILABLE", "isolation-setup"), outcome


def test_an_expected_file_may_have_brackets_in_its_name(world):
    outcome = world.run_plan(step(command=["touch", "a[1]"], expect_files=["work/a[1]"]))
    assert outcome.status == 0, outcome


@pytest.mark.parametrize(("level", "script"), [("attested", "true"), ("confined", "ln a b")])
def test_a_kept_file_is_bound_by_its_digest_without_being_copied(world, level, script):
    plan = 'keep = ["work/a"]\n' + step(name="s", command=["sh", "-c", f"echo kept > a; {script}"])
    outcome = world.run_plan(plan + allow(unobserved="s"), "--level", level)
    digest = hashlib.sha256(b"kept\n").hexdigest()
    assert outcome.receipt["kept"] == [{"path": "work/a", "bytes": 5, "sha256": digest}], outcome


def test_a_kept_file_never_replaces_one_that_has_appeared_in_the_evidence_folder(world):
    theirs = world.outside / "work/a"
    script = f"echo ours > a; mkdir {theirs.parent}; echo theirs > {theirs}"
    plan = 'keep = ["work/a"]\n' + step(name="s", command=["sh", "-c", script])
    flags = ["--level", "attested", "--evidence", world.outside]
    outcome = world.run_plan(plan + allow(unobserved="s"), *flags)
    assert (outcome.codes, outcome.receipt["kept"]) == ({"CLEANUP_FAILED"}, []), outcome
    assert theirs.read_text() == "theirs\n"


def test_an_allowance_for_a_steps_output_excuses_no_file_of_that_name(world):
    script = 'printenv T > "$PROBE_ROOT/s"'
    plan = step(name="s", command=["sh", "-c", script], env={"T": "{secret.key}"})
    outcome = world.run_plan("[secrets.key]\n" + plan + allow(secret_in="s"))
    assert outcome.codes == {"SECRET_LEAK"}, outcome
