"""Write the reference of commands, plan keys and codes from the code that defines them."""

import argparse
import difflib
import inspect
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path

import orjson
from msgspec import NODEFAULT
from msgspec import inspect as types

from probe.cli import build_parser
from probe.plan.model import Plan
from receipts.codes import WARNINGS, Code

TARGET = Path(__file__).resolve().parents[1] / "guides" / "reference.md"
SCALARS = {
    types.StrType: "string",
    types.IntType: "integer",
    types.FloatType: "number",
    types.BoolType: "boolean",
    types.AnyType: "value",
}


def reference() -> str:
    lines = [
        "# Reference",
        "",
        "[Commands](#commands), [plan keys](#plan-keys) and [codes](#codes). `scripts/reference` "
        "generates this page from the code; edit the code and run it again.",
        "",
        *("## Commands", "", *command(build_parser(), "genesis-probe", {})),
        *("## Plan keys", "", *plan_table(types.type_info(Plan), "", "Top level")),
        *("## Codes", "", *codes()),
    ]
    return "\n".join(lines)


def table(columns: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> list[str]:
    body = [[cell.replace("|", "\\|") for cell in row] for row in rows]
    lines = [f"| {' | '.join(row)} |" for row in (columns, ["---"] * len(columns), *body)]
    return [*lines, ""] if body else []


def command(parser: argparse.ArgumentParser, name: str, seen: dict[object, str]) -> Iterator[str]:
    """Built from the actions, because argparse's own layout differs between Python versions.

    `seen` has the command under which each group of options was first listed.
    """
    yield from (f"### `{name}`", "")
    for text in (parser.description, parser.epilog):
        yield from (" ".join(text.split()), "") if text else ()
    branches: dict[str, argparse.ArgumentParser] = {}
    rows: list[tuple[str, ...]] = []
    shared = []
    for group in parser._action_groups:
        own = []
        for action in group._group_actions:
            if isinstance(action, argparse._SubParsersAction):
                branches |= action.choices
                for choice in action._choices_actions:
                    branches[choice.dest].description = (
                        branches[choice.dest].description or f"{sentence(choice.help or '')}."
                    )
            elif action.dest != "help" and action.help != argparse.SUPPRESS:
                own.append(argument(action, name))
        first = seen.setdefault(tuple(own), name) if len(own) > 3 else name
        if first == name:
            rows += own
        else:
            flags = ", ".join(f"`{action.option_strings[-1]}`" for action in group._group_actions)
            shared += [f"It also takes {flags}, as `{first}` does.", ""]
    yield from (*table(("Argument", "Meaning"), rows), *shared)
    for word, branch in branches.items():
        yield from command(branch, f"{name} {word}", seen)


def argument(action: argparse.Action, name: str) -> tuple[str, str]:
    if not action.help:
        raise SystemExit(f"`{name}` has no help text for {action.dest}")
    value = action.metavar or "|".join(map(str, action.choices or ())) or action.dest.upper()
    if action.option_strings:
        usage = ", ".join(action.option_strings) + ("" if action.nargs == 0 else f" {value}")
    else:
        forms = {"?": f"[{value}]", "*": f"[{value}...]", "+": f"{value}..."}
        usage = forms.get(str(action.nargs), str(value))
    meaning = "print the version" if action.dest == "version" else action.help % vars(action)
    return f"`{usage}`", meaning + (" (required)" * bool(action.required and action.option_strings))


def sentence(text: str) -> str:
    return text[:1].upper() + text[1:]


def plan_table(struct: types.Type, path: str, heading: str) -> Iterator[str]:
    assert isinstance(struct, types.StructType)
    # Not `inspect.getdoc`, which would give a base class's text.
    if not (summary := vars(struct.cls).get("__doc__")):
        raise SystemExit(f"the plan table {heading} has no docstring")
    yield from (f"### {heading}", "", " ".join(summary.split()), "")
    # A table's own keys come before those that it inherits.
    own = inspect.get_annotations(struct.cls)
    fields = sorted(struct.fields, key=lambda field: field.name not in own)
    rows = [(f"`{f.encode_name}`", kind(f.type), default(f), meaning(f, path)) for f in fields]
    yield from table(("Key", "Type", "Default", "Meaning"), rows)
    for field in fields:
        yield from nested(field.type, f"{path}.{field.encode_name}".removeprefix("."), "[{}]")


def nested(of: types.Type, path: str, form: str) -> Iterator[str]:
    match of:
        case types.StructType():
            yield from plan_table(of, path, f"`{form.format(path)}`")
        case types.Metadata():
            yield from nested(of.type, path, form)
        case types.ListType():
            yield from nested(of.item_type, path, "[[{}]]")
        case types.DictType():
            yield from nested(of.value_type, f"{path}.NAME", form)
        case types.UnionType():
            for member in of.types:
                yield from nested(member, path, form)


def kind(of: types.Type) -> str:
    match of:
        case types.Metadata():
            return kind(of.type)
        case types.UnionType():
            return " or ".join(kind(t) for t in of.types if not isinstance(t, types.NoneType))
        case types.LiteralType():
            return " or ".join(map(literal, of.values))
        case types.ListType():
            item = kind(of.item_type)
            return f"list, each item {item}" if "`" in item else f"list of {item}s"
        case types.DictType() | types.StructType():
            return "table"
    return SCALARS[type(of)]


def default(field: types.Field) -> str:
    if field.required:
        return "required"
    return "" if field.default in (NODEFAULT, None) else literal(field.default)


def literal(value: object) -> str:
    return f"`{orjson.dumps(value).decode()}`"


def meaning(field: types.Field, path: str) -> str:
    described = field.type.extra_json_schema if isinstance(field.type, types.Metadata) else None
    if not described or "description" not in described:
        raise SystemExit(f"the plan key {path}.{field.encode_name} has no description")
    return str(described["description"])


def codes() -> list[str]:
    def listing(chosen: Iterable[Code]) -> list[str]:
        rows = [(f"`{code}`", code.message, code.next_step) for code in chosen]
        return table(("Code", "Message", "Next step"), rows)

    return [
        *("### Findings", ""),
        "`EVIDENCE_UNAVAILABLE` gives the status `blocked`. Every other finding gives `failure`.",
        "",
        *listing(code for code in Code if code not in WARNINGS),
        *("### Warnings", ""),
        "A warning goes in the receipt's `warnings` and leaves the status alone. With `--strict`, "
        "or `strict = true` in the plan, it is a finding.",
        "",
        *listing(code for code in Code if code in WARNINGS),
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--check", action="store_true", help="write nothing; exit 1 on drift")
    parser.add_argument("file", nargs="?", type=Path, default=TARGET, help="the page")
    arguments = parser.parse_args()
    text = reference()
    if not arguments.check:
        arguments.file.write_text(text, "utf-8")
        return 0
    saved = arguments.file.read_text("utf-8") if arguments.file.exists() else ""
    if saved == text:
        return 0
    sys.stdout.writelines(difflib.unified_diff(saved.splitlines(True), text.splitlines(True), n=0))
    print(f"{arguments.file.name} has drifted from the code; run scripts/reference")
    return 1


if __name__ == "__main__":
    sys.exit(main())
