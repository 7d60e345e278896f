"""An allowance that the private report prints settles its finding when pasted into the plan."""

import re
import socket
import textwrap

import pytest

from tests.support.plans import acting, step

pytestmark = [pytest.mark.slow, pytest.mark.confined]

KEY = {"KEY": "{secret.key}"}


def suggested(report, kind):
    block = re.search(rf"(?m)^ +\[\[allow\]\]\n +{kind} = .*\n +reason = .*$", report)
    assert block, report
    return textwrap.dedent(block[0]) + "\n"


@pytest.mark.parametrize(
    ("kind", "keys"),
    [
        ("write", {"command": acting("touch:{plan_dir}/build/{{root}}/a")}),
        ("attempt", {"command": acting("touch:{plan_dir}/build/{{root}}/a")}),
        ("write", {"command": ["mkdir", "-p", "{plan_dir}/build/new/deep"]}),
        ("connect", {"command": acting("connect:127.0.0.1:PORT")}),
        ("listen", {"command": acting("listen:0.0.0.0:0")}),
        ("linger", {"command": acting("daemon")}),
        ("secret_in", {"command": ["printenv", "KEY"], "env": KEY}),
        ("secret_in", {"command": ["sh", "-c", "printenv KEY > '../a[1].conf'"], "env": KEY}),
    ],
)
def test_a_suggested_allowance_settles_the_finding(world, kind, keys):
    world.write("build/{root}/keep", "")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        plan = "[secrets.key]\n" + step(**keys).replace("PORT", str(listener.getsockname()[1]))
        first = world.run_plan(plan)
        assert first.status == 1, first
        second = world.run_plan(plan + suggested(first.report, kind))
    assert second.status == 0, second
    assert second.receipt["allowances"] == [{"kind": kind, "reason": "...", "used": True}]


@pytest.mark.parametrize("path", ["state/a", "a"])
def test_no_write_is_suggested_that_the_plan_would_refuse(world, path):
    world.write("state/keep", "")
    plan = 'protect = ["state"]\n' + step(command=["touch", f"{{plan_dir}}/{path}"])
    outcome = world.run_plan(plan)
    assert outcome.error == ("OUTSIDE_WRITE", "journey"), outcome
    assert "write =" not in outcome.report
