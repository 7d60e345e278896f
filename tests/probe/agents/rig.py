"""Plans for the real, pinned agent programs."""

import os

import orjson
import pytest

from tests.support.needs import TOP, program, tool
from tests.support.plans import step, table

EXAMPLES = TOP / "guides" / "examples"
VENDORS = ["codex", "claude"]
KEY = "made-up-real-key-0123456789abcdef"
READER = {"codex": "view_image", "claude": "Read"}
WRITER = {"codex": "apply_patch", "claude": "Write"}


def real(test):
    """Marks a test that runs a pinned program."""
    return pytest.mark.slow(pytest.mark.confined(test))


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


def writing(vendor, path, text="new"):
    """The move that creates a file with the vendor's own file tool."""
    if vendor == "claude":
        return {"tool": "Write", "input": {"file_path": str(path), "content": f"{text}\n"}}
    return patching(f"*** Add File: {path}\n+{text}")


def patching(body):
    return {"tool": "apply_patch", "input": {"raw": f"*** Begin Patch\n{body}\n*** End Patch"}}


def reading(vendor, path):
    if vendor == "claude":
        return {"tool": "Read", "input": {"file_path": str(path)}}
    return {"tool": "view_image", "input": {"path": str(path)}}


def lines_of(transcript, kind=None):
    lines = map(orjson.loads, transcript.read_bytes().splitlines())
    return [line for line in lines if kind in (None, line["type"])]


def decisions(transcript):
    return [call["decision"] for call in lines_of(transcript, "call")]
