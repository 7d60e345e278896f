"""Standard output of the `receipts` actions: UTF-8 in any locale, coloured only on a terminal."""

import os
import re
import sys
from collections.abc import Iterable

import orjson

from receipts.errors import InputError
from receipts.escaping import plain
from receipts.render.text import Terminal


def terminal() -> Terminal:
    if not os.isatty(1):
        return Terminal(colour=False, width=None)
    colour = not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    return Terminal(colour=colour, width=os.get_terminal_size(1).columns or None)


def write(text: str) -> None:
    try:
        with open(1, "wb", closefd=False) as stdout:
            stdout.write(text.encode())
    except BrokenPipeError:
        raise
    except OSError as error:
        raise InputError(f"cannot write to standard output: {error.strerror}") from None


def write_lines(lines: Iterable[str]) -> None:
    write("".join(f"{line}\n" for line in lines))


def write_json(value: object) -> None:
    """ASCII only, since JSON lets through characters that a terminal would obey."""
    text = orjson.dumps(value, option=orjson.OPT_INDENT_2).decode()
    write(re.sub(r"[^\n -~]", _escaped, text) + "\n")


def warn(text: str) -> None:
    if sys.stderr:
        print(f"genesis-probe: {plain(text)}", file=sys.stderr)


def _escaped(found: re.Match[str]) -> str:
    return "\\u" + found[0].encode("utf-16-be").hex(" ", 2).replace(" ", "\\u")
