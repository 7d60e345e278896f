"""Lists the public names of the installed genesis-probe, one fact on each line.

`python surface.py` under a release gives that release's `surface.txt`. A later version may add
lines, and must lose none. Whatever is required shares one line, so that a new demand loses it.
"""

import argparse
import inspect
import json
import pkgutil
import subprocess
import sys
import typing
from importlib.resources import files
from importlib.util import find_spec

from probe.cli import build_parser
from receipts.codes import Code, Phase

FUNCTIONS = [
    "probe:run",
    "probe:run_command",
    "probe.api:run",
    "probe.api:run_command",
    "probe.cli:main",
    "probe.fixture:Probe.run",
    "probe.fixture:Probe.require",
    "children.attest:attest",
    "children.attest:Probe.ready",
    "children.attest:Probe.send",
]
#: What the guides run with `python -m`, or name as a file.
PROGRAMS = [
    "probe.__main__",
    "children.app",
    "children.bridge.__main__",
    "children.server.__main__",
]
FILES = [("children", "attest.py"), ("children", "attest.mjs"), ("probe.genesis", "plan.toml")]


def facts():
    yield from command(build_parser(), "genesis-probe")
    words = [sys.executable, "-P", "-m", "probe", "receipts", "schema", "plan"]
    schema = json.loads(subprocess.check_output(words))
    yield from plan_key(schema, "plan", schema["$defs"])
    yield from (f"code {code}: {code.message}" for code in Code)
    yield from (f"phase {phase}" for phase in Phase)
    yield from (f"module {name}" for name in PROGRAMS if find_spec(name))
    yield from (f"file {name} in {at}" for at, name in FILES if (files(at) / name).is_file())
    for name in FUNCTIONS:
        yield from function(name)
    for name in ("probe", "probe.api"):
        module = pkgutil.resolve_name(name)
        for member in module.__all__:
            found = getattr(module, member)
            yield f"{name} has {member}"
            for base in (Exception, RuntimeError):
                if isinstance(found, type) and issubclass(found, base):
                    yield f"{name}.{member} is caught as {base.__name__}"
    for name in ("probe.api:Settings", "probe:Receipt"):
        yield from (
            f"{name} has {key}" for key in typing.get_type_hints(pkgutil.resolve_name(name))
        )


def command(parser, name):
    required, optional, position = [], [], 0
    for action in parser._actions:
        if isinstance(action, argparse._SubParsersAction):
            for word, branch in action.choices.items():
                yield from command(branch, f"{name} {word}")
            continue
        position += not action.option_strings
        labels = action.option_strings or [f"argument {position}"]
        required += labels[-1:] * (action.required and action.nargs != "*")
        takes = {0: "no value", None: "one value"}.get(action.nargs, f"{action.nargs} values")
        repeats = ", repeatedly" * isinstance(action, argparse._AppendAction)
        if labels == ["argument 1"] and action.nargs == "?":
            # Whoever gave it while it was required may go on giving it.
            yield f"{name} argument 1 takes one value"
            optional = labels
        for label in labels:
            yield f"{name} {label} takes {takes}{repeats}"
            yield from (f"{name} {label} may be {choice}" for choice in action.choices or ())
    yield f"{name} requires {sorted(required)}"
    if optional:
        yield f"{name} requires {sorted(required + optional)}"


def plan_key(schema, path, definitions):
    if "default" in schema and schema["default"] not in (None, [], {}):
        yield f"{path} defaults to {json.dumps(schema['default'])}"
    if "$ref" in schema:
        schema = definitions[schema["$ref"].rpartition("/")[2]]
    for choice in schema.get("anyOf", ()):
        yield from plan_key(choice, path, definitions)
    yield from (f"{path} may be {json.dumps(value)}" for value in schema.get("enum", ()))
    if schema.get("type", "null") != "null":
        yield f"{path} takes {schema['type']}"
    if "properties" in schema:
        yield f"{path} requires {sorted(schema.get('required', ()))}"
    inner = {f".{key}": value for key, value in schema.get("properties", {}).items()}
    inner |= {"[]": schema.get("items"), ".*": schema.get("additionalProperties")}
    for suffix, value in inner.items():
        if isinstance(value, dict):
            yield from plan_key(value, path + suffix, definitions)


def function(name):
    required = []
    signature = inspect.signature(pkgutil.resolve_name(name))
    for position, given in enumerate(signature.parameters.values()):
        place = f" at {position}" * (given.kind is given.POSITIONAL_OR_KEYWORD)
        yield f"{name} takes {given.replace(annotation=given.empty)}{place}"
        if given.default is given.empty and given.kind is not given.VAR_KEYWORD:
            required.append(given.name)
    yield f"{name} requires {required}"


if __name__ == "__main__":
    print(*dict.fromkeys(facts()), sep="\n")
