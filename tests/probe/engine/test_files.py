"""What a plan puts into the root, and what it expects there at the end."""

import pytest

from tests.support.plans import acting, child, step, table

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
