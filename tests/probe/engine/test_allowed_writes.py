"""The search of what a run wrote under a `write` allowance either ends or says that it did not."""

import pytest

from tests.probe.genesis import altered
from tests.support.plans import allow, step

pytestmark = pytest.mark.confined

#: A frame of zstd, which the search cannot open.
ZSTD = bytes.fromhex("28b52ffd045819000068690a343d5092")
INCOMPLETE = {"SECRET_SCAN_INCOMPLETE"}


def writing(world, script):
    env = {"T": "{secret.key}", "OUT": world.outside, "PROJECT": world.project}
    command = step(command=["sh", "-ec", script], env=env)
    return "[secrets.key]\n" + command + allow(write=world.outside)


@pytest.mark.parametrize(
    "script",
    [
        'printenv T > "$OUT/a"; chmod 0 "$OUT/a"',
        'mkdir d; printenv T > d/a; mv d "$OUT"; chmod 0 "$OUT/d"',
        'mkdir -p d/e; printenv T > d/e/a; mv d "$OUT"; chmod 0 "$OUT/d/e"',
    ],
    ids=["file", "folder", "inner folder"],
)
def test_what_cannot_be_read_is_said_not_to_be_searched(unprivileged, script):
    outcome = unprivileged.run_plan(writing(unprivileged, script), "--strict")
    assert outcome.codes == INCOMPLETE, outcome
    assert "could not be read" in outcome.report


def test_a_packed_file_that_cannot_be_opened_is_said_not_to_be_searched(world):
    (world.project / "packed").write_bytes(ZSTD)
    plan = writing(world, 'cat "$PROJECT/packed" > "$OUT/a"')
    assert world.run_plan(plan, "--strict").codes == INCOMPLETE


def test_an_allowance_excuses_only_its_own_files_and_is_used_only_by_a_secret(world):
    plan = writing(world, 'echo clean > "$OUT/a.conf"; printenv T > "$OUT/b"')
    outcome = world.run_plan(plan + allow(secret_in=f"{world.outside}/*.conf"))
    assert outcome.codes == {"SECRET_LEAK"}, outcome
    assert [allowance["used"] for allowance in outcome.receipt["allowances"]] == [True, False]


@pytest.mark.parametrize("file", ["a", "$OUT/a"])
def test_a_search_that_runs_out_of_time_blocks_the_run(world, file):
    plan = 'version = 1\nname = "t"\n' + writing(world, f'echo clean > "{file}"')
    runner = "from probe.engine import survey; survey.CLEANUP_RESERVE = float('inf')"
    process = altered.start(world, "run", "plan.toml", plan=lambda _: plan, runner=runner)
    outcome = world.finish(process)
    assert (outcome.status, outcome.error) == (3, ("EVIDENCE_UNAVAILABLE", "termination")), outcome
    assert "the time for scanning ran out" in outcome.stderr


def test_a_folder_that_was_moved_out_is_searched_to_its_depth(world):
    plan = writing(world, 'mkdir -p d/e; printenv T > d/e/a; mv d "$OUT"')
    assert world.run_plan(plan).codes == {"SECRET_LEAK"}


def test_a_file_whose_size_and_date_were_put_back_is_still_searched(world):
    (world.outside / "a").write_text("x" * 200)
    script = 'touch -r "$OUT/a" was; printenv T 1<> "$OUT/a"; touch -r was "$OUT/a"'
    assert world.run_plan(writing(world, script)).codes == {"SECRET_LEAK"}
