"""What an open gate refuses to fill in, or to send to."""

import pytest

from tests.support.plans import acting, child, step
from tests.support.world import eventually

pytestmark = [pytest.mark.confined, pytest.mark.namespace]


def test_the_port_of_a_child_that_reported_none_cannot_be_used(world):
    db = child("db", acting("attest:logs=logs", "release", "ready", "stay"), sinks=["logs"])
    outcome = world.run_plan(db + step(command=["echo", "{port.db}"]))
    assert outcome.codes == {"CHILD_NOT_READY"}, outcome
    assert "has reported no port" in outcome.report


def test_a_child_is_not_given_a_secret_with_a_port_that_a_stranger_holds(world, stranger):
    first = child("s", acting("touch:work/port-{port.s}", "stay"), ready={"file": "work/go"})
    env = {"PORT": "{port.s}", "TOKEN": "{secret.bearer}"}
    second = child("user", ["true"], env=env, needs=["s"], ready={"exit": True})
    plan = world.write("plan.toml", f'version = 1\nname = "t"\n[secrets.bearer]\n{first}{second}')
    runner = world.start("run", plan)
    (told,) = eventually(lambda: list(world.tmp.glob("gp-*/work/port-*")))
    stranger.listen(int(told.name.removeprefix("port-")))
    told.with_name("go").touch()
    outcome = world.finish(runner)
    assert outcome.error == ("CHILD_NOT_READY", "child-readiness"), outcome
    assert "user was not started" in outcome.report
