"""Both helpers against a stand-in for the runner's end of the wire."""

import shutil
import socket
import sys

import orjson
import pytest

from tests.support.needs import TOP, program

PYTHON = """
import json, os, sys
from attest import attest
for sinks in sys.argv[1:]:
    probe = attest(json.loads(sinks))
print(json.dumps([probe.active, probe.secrets, probe.ports, os.environ.get("PROBE_SOCKET")]))
probe.ready(4000)
probe.ready()
probe.send({"type": "note"})
"""
NODE = """
import { attest } from "./attest.mjs";
let probe;
for (const sinks of process.argv.slice(2)) probe = await attest(JSON.parse(sinks));
console.log(JSON.stringify([probe.active, probe.secrets, probe.ports, process.env.PROBE_SOCKET]));
probe.ready(4000);
probe.ready();
probe.send({ type: "note" });
"""
RELEASE = b'{"type":"release","secrets":{"bearer":"made-up"},"ports":{"db":1234}}\n'


@pytest.fixture(params=["py", "mjs"])
def command(request, world):
    """A program with a copy of one helper beside it, and nothing else of this project."""
    kind = request.param
    shutil.copy(TOP / "children" / f"attest.{kind}", world.project)
    if kind == "py":
        return [sys.executable, "-S", world.write("main.py", PYTHON)]
    return [program("node"), world.write("main.mjs", NODE)]


@pytest.fixture
def start(world, command):
    """Start the program in a probe whose root is the project; give it and its wire."""
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(str(world.tmp / "wire"))
        listener.listen()
        listener.settimeout(30)

        def started(*calls):
            env = {"PROBE_SOCKET": str(world.tmp / "wire"), "PROBE_ROOT": str(world.project)}
            process = world.spawn([*command, *(orjson.dumps(c).decode() for c in calls)], env)
            with listener.accept()[0] as connection:
                connection.settimeout(30)
                return process, connection.makefile("rwb", buffering=0)

        yield started


def test_outside_a_probe_it_does_nothing(world, command):
    outcome = world.finish(world.spawn([*command, '{"logs": "logs"}']))
    assert (outcome.status, orjson.loads(outcome.stdout)) == (0, [False, {}, {}, None])


def test_it_attests_resolved_paths_and_takes_the_release(world, start):
    (world.outside / "deep").mkdir()
    (world.project / "link").symlink_to(world.outside / "deep")
    (world.project / "dangling").symlink_to("../outside/absent")
    expected = {
        str(world.project / "new/db.sqlite"): "new/db.sqlite",
        "..x": "..x",
        ".": ".",
        "link/file": "../outside/deep/file",
        "link/../file": "../outside/file",
        "dangling": "../outside/absent",
        f"{world.project}-twin/é": "../project-twin/é",
    }
    process, wire = start({f"role{n}": path for n, path in enumerate(expected)})
    sinks = [{"role": f"role{n}", "path": "{root}/" + p} for n, p in enumerate(expected.values())]
    assert orjson.loads(wire.readline()) == {"type": "attest", "sinks": sinks}
    wire.write(RELEASE)
    assert [orjson.loads(line) for line in wire] == [
        {"type": "ready", "port": 4000},
        {"type": "ready"},
        {"type": "note"},
    ]
    outcome = world.finish(process)
    assert orjson.loads(outcome.stdout) == [True, {"bearer": "made-up"}, {"db": 1234}, None]


@pytest.mark.parametrize("answer", [b"", b'{"type":"other"}\n', RELEASE[:-1]])
def test_without_a_release_the_program_goes_no_further(world, start, answer):
    process, wire = start({"logs": "logs"})
    wire.readline()
    wire.write(answer)
    wire.close()
    outcome = world.finish(process)
    assert (outcome.status, outcome.stdout) == (1, "")
    assert "did not release" in outcome.stderr


def test_an_unreachable_runner_stops_the_program(world, command):
    env = {"PROBE_SOCKET": str(world.tmp / "absent"), "PROBE_ROOT": str(world.project)}
    outcome = world.finish(world.spawn([*command, '{"logs": "logs"}'], env))
    assert (outcome.status, outcome.stdout) == (1, "")
    assert "genesis-probe" in outcome.stderr


def test_a_second_call_reaches_the_runner(start):
    _, wire = start({"logs": "logs"}, {"cache": "../outside"})
    wire.readline()
    wire.write(RELEASE)
    second = orjson.loads(wire.readline())
    assert second["sinks"] == [{"role": "cache", "path": "{root}/../outside"}]
