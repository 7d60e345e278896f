"""Says which copied words and values are not plainly harmless, so that a person looks. No I/O.

No list of shapes finds every credential. This is the opposite list: the shapes that hold none.
A text comes with `credentials.GAP` in place of each part that was not copied from the input.
"""

import os
import re
from collections.abc import Iterator, Mapping, Sequence

from probe.starter import names
from probe.starter.credentials import SWITCH

_FLAG = r"-[A-Za-z]{1,2}|--[a-z][a-z-]{0,40}"
_SEGMENT = r"(?:[A-Z]?[a-z]{1,15}\d?|[A-Z]{1,6}|\d{1,4}|\0)"
#: Short words with separators between, as files and packages are named.
_WORDS = rf"[._]{{0,2}}{_SEGMENT}(?:[._ -]{{1,2}}{_SEGMENT}){{0,7}}"
_HOST = r"(?:[a-z0-9.\0-]{1,64}|\[::1\])(?::[\d\0]{1,5})?"
_HARMLESS = re.compile(
    rf"{_FLAG}|(?:Bearer |Basic |-p)?\0|\d{{1,5}}|\d{{4}}-\d\d-\d\d|\.\.?|[/~]"
    rf"|(?:~|\.\.?|\0|\{{root\}}|)(?:/(?:{_WORDS}|\.\.)){{1,16}}/?"
    rf"|(?:{_WORDS}/){{0,8}}{_WORDS}\.(?:py|[cm]?js|ts|sh|jar|jsonl?|toml|ya?ml|db|sqlite3?|txt)"
    rf"|[a-z+]{{2,20}}://(?:[a-z\0]{{0,20}}:\0@)?{_HOST}(?:/(?:[a-z]{{1,8}}|v?\d{{1,2}}|\0)){{0,3}}/?"
    rf"|(?:localhost|\d{{1,3}}(?:\.\d{{1,3}}){{3}})(?::\d{{1,5}})?"
    rf"|@[a-z-]{{1,40}}/{_WORDS}(?:@(?:latest|[\d.]{{1,16}}))?"
    r"|run|exec|serve|server|start|test|stdio|http|sse|mcp|node|python3?"
)
#: The first plain word after one of these names a package or a module.
_LAUNCHERS = ("npx", "bunx", "uvx", "-m")


def doubtful(command: Sequence[str], env: Mapping[str, str]) -> Iterator[str]:
    """The places to look at, named without their values."""
    package_follows = os.path.basename(command[0]) in _LAUNCHERS
    for number, word in enumerate(command[1:], 1):
        flag = command[number - 1] if re.fullmatch(_FLAG, command[number - 1]) else ""
        if joined := re.fullmatch(rf"({_FLAG})=(.*)", word, re.DOTALL):
            flag, word = joined.groups()
        is_package = package_follows and re.fullmatch(rf"{_WORDS}(@latest)?", word)
        package_follows = word == "-m" or (package_follows and word.startswith("-"))
        if not is_package and not _is_harmless(flag, word):
            yield f"argument {number}" + (f" ({flag})" if flag else "")
    yield from (f"env.{name}" for name, value in env.items() if not _is_harmless(name, value))


def _is_harmless(name: str, text: str) -> bool:
    if SWITCH.fullmatch(text) or _HARMLESS.fullmatch(text):
        return True
    return names.is_setting(name) and bool(re.fullmatch(_WORDS, text))
