"""Writes the text of a first plan. Each commented key is valid once its `# ` is removed."""

import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from probe.plan.toml_text import key, quote
from probe.starter.draft import Program
from receipts.escaping import printable

WIDTH = 100


class Outline(NamedTuple):
    name: str
    #: Each secret, with the variable that supplies it, or None if a run makes it up.
    secrets: Mapping[str, str | None]
    servers: Sequence[Program]
    steps: Sequence[Program]
    protect: Sequence[str] = ()
    writable: Sequence[str] = ()
    remarks: Sequence[str] = ()
    #: The `vars` that the user must fill in.
    blanks: Sequence[str] = ()


def render(outline: Outline) -> str:
    programs = (*outline.servers, *outline.steps)
    blocks = [_head(outline)]
    if outline.blanks:
        blocks.append(_blanks(outline.blanks))
    blocks += [_secret(*item) for item in outline.secrets.items()]
    blocks += [*map(_server, outline.servers), *map(_step, outline.steps)]
    if outline.servers:
        blocks.append(_example_calls(outline.servers[0].name))
    blocks += map(_allowance, outline.writable)
    blocks += [_secret_argument(one.name) for one in programs if one.has_secret_argument]
    blocks.append(_examples(programs[0].name))
    return "\n\n".join("\n".join(block) for block in blocks) + "\n"


def _head(outline: Outline) -> Iterator[str]:
    yield from _comment(
        "A plan for genesis-probe. `genesis-probe check FILE` validates it, and `genesis-probe run "
        "FILE` runs it. Programs may write only under {root}, a folder that is erased afterwards; "
        "HOME and TMPDIR point into it. {plan_dir} is the folder of this file."
    )
    yield from ("version = 1", f"name = {quote(outline.name)}", "")
    yield from _comment("Fail on a warning too, such as a secret in a command line.")
    yield from ("strict = true", "")
    yield from _comment("Real state that no program may even read.")
    yield f"protect = {_list(outline.protect)}" if outline.protect else '# protect = ["~/.ssh"]'
    for remark in outline.remarks:
        yield from ("", *_comment(remark))


def _blanks(names: Sequence[str]) -> Iterator[str]:
    yield from _comment("The client would fill these in. Do so here, or with `--var NAME=VALUE`.")
    yield from ("[vars]", *(f'{name} = ""' for name in names))


def _secret(name: str, variable: str | None) -> Iterator[str]:
    if variable:
        yield from _comment(f"Set {variable} before a run. The run fails if its value leaks.")
    else:
        yield from _comment(
            "This value may be a secret, so it was not copied: each run makes one up, and fails if "
            f"it leaks. For the real one, set {name} and enable `from_env`. If it is no secret, "
            "write it where the plan uses it."
        )
    yield f"[secrets.{name}]"
    yield f"{'' if variable else '# '}from_env = {quote(variable or name)}"


def _server(program: Program) -> Iterator[str]:
    yield f"[children.{program.name}]"
    yield from _process(program)
    yield 'mcp = "stdio"'


def _step(program: Program) -> Iterator[str]:
    yield from ("[[steps]]", f"name = {quote(program.name)}")
    yield from _process(program)
    yield '# expect = "text that its output must hold"'


def _process(program: Program) -> Iterator[str]:
    for note in program.notes:
        yield from _comment(note)
    yield f"command = {_list(program.command)}"
    yield f"cwd = {quote(program.cwd)}  # readable, not writable; the default is {{root}}/work"
    yield from _comment("Only PATH, LANG, LC_*, TERM, TZ and VIRTUAL_ENV are inherited.")
    for name, value in program.env.items():
        yield f"env.{key(name)} = {quote(value)}"
    if not program.env:
        yield '# env.DATA_DIR = "{root}/work/data"'
    yield from _comment("Files that must be in the root at the end, so that an idle run fails.")
    yield '# expect_files = ["work/data/*"]'


def _example_calls(name: str) -> Iterator[str]:
    yield from _comment(
        "As it stands, a run starts each server and shakes hands. Most write only when a tool is "
        "called, so add steps. If `tools` is wrong, the private report shows how it differs."
    )
    yield from ("# [[steps]]", f"# mcp = {quote(name)}", '# tools = ["add_note"]')
    yield from ('# call = "add_note"', '# arguments = { text = "hello" }', '# expect = "hello"')


def _allowance(path: str) -> Iterator[str]:
    yield from ("[[allow]]", f"write = {quote(path)}")
    yield 'reason = "given with --allow-write"  # say why; the receipt shows this'


def _secret_argument(name: str) -> Iterator[str]:
    yield from _comment("Remove this once the program takes its secret from a variable.")
    yield from ("[[allow]]", f"secret_argument = {quote(name)}")
    yield 'reason = "the program is given a credential as an argument"'


def _examples(name: str) -> Iterator[str]:
    yield from _comment("What the root starts with: `from` a file or folder, or else `text`.")
    yield from ("# [[fixtures]]", '# text = "hello"', '# to = "work/input.txt"', "")
    yield from _comment(
        "An exception, shown in the receipt. After a failure, `run --private-report -` prints the "
        "one that would settle it. This one lets the plan run, without evidence, where "
        "`genesis-probe doctor` gives only level attested."
    )
    yield from ("# [[allow]]", f"# unobserved = {quote(name)}", '# reason = "it does not attest"')


def _comment(text: str) -> list[str]:
    lines = textwrap.wrap(printable(text), WIDTH - 3, break_on_hyphens=False)
    return [f"## {line}" for line in lines]


def _list(words: Sequence[str]) -> str:
    line = f"[{', '.join(map(quote, words))}]"
    fits = len(line) <= WIDTH - len("command = ")
    return line if fits else "[\n" + "".join(f"    {quote(word)},\n" for word in words) + "]"
