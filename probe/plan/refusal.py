"""Refuses a plan because of one key, in the same words everywhere."""

from collections.abc import Collection, Iterable
from typing import Any, NoReturn

from probe.plan.placeholders import names_in, texts_in
from probe.plan.shape import nearest
from receipts.errors import InputError


def refuse(where: str, problem: str) -> NoReturn:
    raise InputError(f"{where}: {problem}")


def check_names(where: str, key: str, names: Iterable[str], choices: Collection[str]) -> None:
    for name in names:
        if name not in choices:
            refuse(where, f"`{key}` names {name!r}, which the plan does not define for it"
                   + nearest(name, list(choices)))  # fmt: skip


def check_text(where: str, key: str, value: Any, known: set[str]) -> None:
    if any("\0" in text for text in texts_in(value)):
        refuse(where, f"`{key}` holds a NUL character")
    for name in names_in(value):
        if name not in known:
            refuse(where, f"`{key}` cannot use {{{name}}}{nearest(name, sorted(known))}")
