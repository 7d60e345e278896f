"""Plans for the real, pinned agent programs."""

import os

from tests.support.needs import TOP, program, tool
from tests.support.plans import step, table

EXAMPLES = TOP / "guides" / "examples"
VENDORS = ["codex", "claude"]
KEY = "made-up-real-key-0123456789abcdef"


def pinned(vendor):
    return tool(vendor) / "node_modules" / ".bin" / vendor


def put_on_path(world, *vendors):
    folders = [pinned(vendor).parent for vendor in vendors] + [os.path.dirname(program("node"))]
    world.env["PATH"] = os.pathsep.join([*map(str, folders), world.env["PATH"]])


def script(*replies, name="model", **keys):
    """Each reply is a list of moves; a string is a shell command."""
    moves = [[{"shell": m} if isinstance(m, str) else m for m in reply] for reply in replies]
    return table(f"[providers.{name}]", script=[{"do": do} for do in moves], **keys)


def agent(world, vendor, name="coder", **keys):
    put_on_path(world, vendor)
    defaults = {"provider": "model", "tools": "observe"}
    return table(f"[children.{name}]", agent=vendor, **defaults | keys)


def turn(name="coder", **keys):
    return step(turn=name, prompt="Go on.", **keys)


def launcher(world, vendor, body):
    """A shell script around the real program, which it calls as `$real`."""
    path = world.write("launcher", f"#!/bin/sh\nreal={pinned(vendor)}\n{body}\n")
    path.chmod(0o755)
    return path


def record(outcome):
    return outcome.receipt["agents"]["children"][0]


def calls(outcome):
    counts = record(outcome)["toolCalls"]
    return counts["allowed"], counts["denied"], counts["undecided"]


def rows(outcome, verdict):
    return {entry["row"] for entry in record(outcome)["audit"] if entry["verdict"] == verdict}
