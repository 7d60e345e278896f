"""The real command on the bundled stack, with one thing broken from outside the product."""

import sys

import orjson

from probe.genesis.app import PLAN

#: Of the canonical oracle of neo.mjs 13.1.0's BigData example.
BIGDATA_SHA256 = "4bc491b3f1f92191781a188ba68112dc80f1abba69e25c0c65134afc7a6f66d5"
LAUNCHER = """
import pathlib, sys
import probe.cli, probe.genesis.app
probe.genesis.app.PLAN = pathlib.Path(__file__).with_name("plan.toml")
%s
sys.exit(probe.cli.main())
"""
WRONG_TREE = """
from children.server.tools import Tools
read = Tools._read
async def wrong(self, tool, arguments):
    result = await read(self, tool, arguments)
    if tool == "get_component_tree":
        result["tree"]["items"][1]["className"] = "Invented"
    return result
Tools._read = wrong
"""
#: Raises where the named function would have been called, with all that must stay private.
INJECTION = """
from probe.genesis import journey, oracle, stack, telemetry, worker
from probe.live import proof, session
known, read_tree, link = [], worker._read, stack.Stack._link
async def note_tree(bridge):
    known.append(await read_tree(bridge))
    return known[-1]
def note_secrets(self, gate):
    known.append([self.run.root, gate.secrets])
    return link(self, gate)
worker._read, stack.Stack._link = note_tree, note_secrets
def explode(*arguments, **_):
    raise RuntimeError(f"PRIVATE Authorization: Bearer {known} {{'tree': 1}} {__file__}")
%s = explode
"""


def start(world, *words, plan=lambda text: text, runner="", env=None, **children):
    """`plan` edits the plan's text. `runner` and `children` hold code that runs first in them."""
    text = plan(PLAN.read_text())
    for name, code in children.items():
        script = world.write(
            f"{name}_main.py",
            f"{code}\nimport runpy\nrunpy.run_module('children.{name}', run_name='__main__')\n",
        )
        usual = f'"-Pm", "children.{name}"'
        assert usual in text
        text = text.replace(usual, f'"{script}"')
    world.write("plan.toml", text)
    launcher = world.write("launcher.py", LAUNCHER % runner)
    flags = ["--receipt", world.receipt_file, "--private-report", world.report_file]
    return world.spawn([sys.executable, launcher, *words, *flags], env)


def rehearse(world, *flags, **changes):
    return world.finish(start(world, "rehearse", *flags, **changes))


def events(stdout):
    return {event["type"]: event for event in map(orjson.loads, stdout.splitlines())}


def everything(outcome):
    """All that a run put out, the private report included."""
    return f"{outcome.stdout}{outcome.stderr}{outcome.receipt}{outcome.report}"


def assert_erased(world, outcome):
    flags = outcome.diagnostics
    assert flags["terminationVerified"] and not flags["afterManifest"]["rootPresent"], outcome
    assert world.roots() == []
