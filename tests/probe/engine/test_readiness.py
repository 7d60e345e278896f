"""When an unmodified program counts as ready, and whose listener may get a secret."""

import pytest

from tests.support.needs import SERVERS
from tests.support.plans import acting, allow, child, python, step
from tests.support.world import eventually

pytestmark = [pytest.mark.confined, pytest.mark.namespace]

WEBSITE = ["{python}", "-I", "-S", str(SERVERS / "website.py")]
QUIRKY = ["{python}", "-I", "-S", str(SERVERS / "quirky.py")]
NOT_READY = ("CHILD_NOT_READY", "child-readiness")
URL = "http://127.0.0.1:{port.s}"
CONNECT = "import socket, sys; socket.create_connection(('127.0.0.1', int(sys.argv[1])))"


def late(name, then, *arguments, **keys):
    """A child that looks idle for a while, leaves a mark, and only then gives its sign."""
    code = "import os, socket, sys, time\ntime.sleep(0.5)\n"
    code += f"open('{name}', 'w').close()\n{then}\ntime.sleep(600)"
    return child(name, python(code, *arguments), **keys)


def test_each_kind_of_readiness_is_awaited(world):
    listen = "held = socket.create_server(('127.0.0.1', int(sys.argv[1])))"
    split = r"os.write(2, b'\x1b[32mup on'); time.sleep(0.1); os.write(2, b' 7\x1b[0m\r\n')"
    children = {
        "log": late("log", split, ready={"log": r"^up on \d$"}),
        "file": late("file", "open('sign', 'w')", ready={"file": "work/sign"}),
        "exit": late("exit", "sys.exit()", ready={"exit": True}),
        "listen": late("listen", f"{listen}; first = held; {listen}", "0", ready={"listen": True}),
        "assigned": late("assigned", listen, "{port.assigned}"),
        "found": late("found", listen, "0"),
    }
    tables = list(children.values())
    for name in children:
        check = ["test", "-e", name]
        if name in ("assigned", "found"):
            check = python(CONNECT, f"{{port.{name}}}")
        tables.append(child(f"after-{name}", check, needs=[name], ready={"exit": True}))
    tables.append(child("s", WEBSITE, ready={"http": f"{URL}/health"}))
    outcome = world.run_plan("".join(tables) + step(http=URL, expect={"warm": True}))
    assert outcome.status == 0, outcome


@pytest.mark.parametrize(
    ("command", "ready", "said"),
    [
        (acting("print:almost", "stay"), {"log": "^up$"}, "its log pattern"),
        (acting("print:up", "stay"), {"log": "up", "file": "work/sign"}, "the file work/sign"),
        (acting("stay"), {"listen": True}, "a listener"),
        (acting("stay"), {"exit": True}, "its exit"),
        (WEBSITE, {"http": f"{URL}/private"}, "answered 401"),
    ],
)
@pytest.mark.slow
def test_a_sign_that_never_comes_is_named(world, command, ready, said):
    plan = child("s", command, ready=ready) + step(command=["true"])
    outcome = world.run_plan(plan, "--timeout", "6" if {"http", "file"} & set(ready) else "2")
    assert outcome.error == NOT_READY, outcome
    assert said in outcome.report
    assert outcome.receipt["steps"] == []


@pytest.mark.parametrize("status", [0, 3])
def test_a_child_that_ends_before_it_is_ready_has_failed(world, status):
    outcome = world.run_plan(child("s", acting(f"exit:{status}"), ready={"listen": True}))
    assert outcome.error == ("CHILD_FAILED", "child-readiness"), outcome
    assert outcome.receipt["findings"][0]["exitCode"] == status


def test_a_port_that_a_server_only_tries_is_not_taken_for_its_own(world):
    code = "import signal, socket, time\ntried = socket.create_server(('127.0.0.1', 0))\n"
    code += "busy = time.monotonic() + 0.3\nwhile time.monotonic() < busy: pass\n"
    code += "held = socket.create_server(('127.0.0.1', 0)), tried.close()\n"
    code += "open('done', 'w')\nsignal.pause()"
    plan = child("s", python(code)) + step(command=acting("until:work/done"))
    outcome = world.run_plan(plan + step(command=python(CONNECT, "{port.s}")))
    assert outcome.status == 0, outcome


def test_a_port_is_not_guessed_among_several(world):
    code = "import signal, socket\nheld = [socket.create_server(('127.0.0.1', 0)) for _ in 'ab']"
    outcome = world.run_plan(child("s", python(f"{code}\nsignal.pause()")) + step(http=URL))
    assert outcome.error == NOT_READY, outcome
    assert "pass it {port.s}" in outcome.report


@pytest.mark.parametrize(
    ("level", "keys", "use"),
    [
        ("confined", {}, {"http": URL, "bearer": "bearer"}),
        ("attested", {"ready": {"http": URL}}, {"http": URL, "bearer": "bearer"}),
        ("confined", {"mcp": f"{URL}/mcp", "bearer": "bearer"}, {"mcp": "s", "tools": []}),
        (
            "confined",
            {"ready": {"file": "work/go"}},
            {"command": python(CONNECT, "{port.s}"), "env": {"TOKEN": "{secret.bearer}"}},
        ),
    ],
    ids=["listener", "http", "mcp", "command"],
)
def test_a_stranger_on_the_assigned_port_never_gets_the_token(world, stranger, level, keys, use):
    command = acting("touch:work/port-{port.s}", "stay")
    tables = child("s", command, **keys) + step(**use) + allow(unobserved="s")
    plan = world.write("plan.toml", f'version = 1\nname = "t"\n[secrets.bearer]\n{tables}')
    process = world.start("run", plan, "--level", level)
    [told] = eventually(lambda: list(world.tmp.glob("gp-*/work/port-*")))
    go = told.parent.joinpath("go")
    stranger.listen(int(told.name.removeprefix("port-")))
    if "command" in use:
        go.touch()
    outcome = world.finish(process)
    assert outcome.error[0] == "CHILD_NOT_READY", outcome
    assert "another program listens" in outcome.report
    assert stranger.heard() is None


@pytest.mark.slow
def test_an_open_session_does_not_follow_its_port_to_a_stranger(world, stranger):
    script = 'touch "port-$PORT"; "$@" & until [ -e go ]; do sleep 0.02; done; kill $!; wait; '
    script += "touch gone; exec sleep 600"
    env = {"PORT": "{port.s}", "TOKEN": "{secret.bearer}"}
    tables = child("s", ["sh", "-c", script, "sh", *QUIRKY, "http", "older"], env=env, mcp=URL)
    tables += step(command=acting("touch:work/go", "until:work/taken")) + step(mcp="s", call="echo")
    plan = world.write("plan.toml", f'version = 1\nname = "t"\n[secrets.bearer]\n{tables}')
    process = world.start("run", plan)
    [gone] = eventually(lambda: list(world.tmp.glob("gp-*/work/gone")))
    stranger.listen(int(next(gone.parent.glob("port-*")).name.removeprefix("port-")))
    gone.with_name("taken").touch()
    outcome = world.finish(process)
    assert outcome.error == ("STEP_FAILED", "journey"), outcome
    assert "another program listens" in outcome.report
    assert stranger.heard() is None


def test_one_childs_listener_does_not_stand_in_for_anothers(world, stranger):
    port = stranger.listen()
    stranger.socket.close()
    plan = child("other", WEBSITE, env={"PORT": str(port)}, ready={"listen": True})
    plan += child("s", acting("stay"), ready={"http": f"http://127.0.0.1:{port}/"}, needs=["other"])
    outcome = world.run_plan(plan)
    assert outcome.error == NOT_READY, outcome
    assert outcome.receipt["findings"][0]["child"] == "s"


def test_a_page_is_asked_for_again_only_while_the_child_holds_its_port(world, stranger):
    code = "import signal, socket, sys\n"
    code += "server = socket.create_server(('127.0.0.1', int(sys.argv[1])))\n"
    code += "caller, _ = server.accept(); server.close(); caller.close()\n"
    code += "open('port-' + sys.argv[1], 'w'); signal.pause()"
    tables = child("s", python(code, "{port.s}"), ready={"http": URL})
    process = world.start("run", world.write("plan.toml", f'version = 1\nname = "t"\n{tables}'))
    [told] = eventually(lambda: list(world.tmp.glob("gp-*/work/port-*")))
    stranger.listen(int(told.name.removeprefix("port-")))
    outcome = world.finish(process)
    assert outcome.error == NOT_READY and "another program listens" in outcome.report, outcome
    assert stranger.heard() is None


def test_a_page_on_no_valid_port_is_not_waited_for(world):
    outcome = world.run_plan(child("s", acting("stay"), ready={"http": "http://127.0.0.1:99999/"}))
    assert outcome.error == NOT_READY and "no loopback address" in outcome.report, outcome


def test_a_child_that_crashes_once_it_is_ready_fails_the_run(world):
    plan = child("s", acting("until:go", "exit:3")) + step(command=acting("touch:go", "stay"))
    outcome = world.run_plan(plan)
    assert outcome.error == ("CHILD_FAILED", "journey"), outcome
