"""A plan's secret can be made up in a given shape."""

import pytest

from tests.support.plans import step, table


@pytest.mark.confined
def test_a_child_gets_a_secret_in_its_shape_and_it_is_tracked(world):
    script = 'echo "$T" | grep -Eq "^key-[0-9]{4}-[0-9a-f]{8}$" && echo "$T" > kept'
    plan = table("[secrets.key]", shape="key-####-%%%%%%%%")
    plan += step(command=["sh", "-c", script], env={"T": "{secret.key}"})
    assert world.run_plan(plan).codes == {"SECRET_LEAK"}


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"shape": "*" * 12, "from_env": "PATH"}, "does not go with `from_env`"),
        ({"shape": "key-" + "*" * 11}, "needs 12 or more"),
        ({"shape": "*" * 100_000}, "at most"),
        ({"shape": "*" * 12 + "\n"}, "one line of printable text"),
    ],
)
def test_a_shape_that_cannot_be_tracked_is_refused(world, keys, said):
    plan = 'version = 1\nname = "t"\n' + table("[secrets.key]", **keys) + step(command=["true"])
    outcome = world.cli("run", world.write("plan.toml", plan))
    assert outcome.status == 2 and said in outcome.stderr, outcome
