"""Compares a result with a step's `expect`. It does no I/O."""

from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from probe.secrets.finder import Finder
from receipts import jsonio
from receipts.errors import InputError

EXCERPT = 200


def satisfied(expect: str | dict[str, Any] | None, texts: Iterable[str], value: Any = None) -> bool:
    """Whether the expected text is in `texts`, or the expected table in `value` or their JSON."""
    if expect is None:
        return True
    if isinstance(expect, str):
        return any(expect in text for text in texts)
    values = [value]
    for text in texts:
        with suppress(InputError):
            values.append(jsonio.loads(text.removeprefix("\ufeff").encode(errors="replace")))
    return any(contains(candidate, expect) for candidate in values)


def contains(actual: Any, wanted: Any) -> bool:
    """Whether `actual` matches. A table may have extra keys; a list must match item for item."""
    if isinstance(wanted, dict):
        return isinstance(actual, dict) and all(
            key in actual and contains(actual[key], item) for key, item in wanted.items()
        )
    if isinstance(wanted, list):
        same_length = isinstance(actual, list) and len(actual) == len(wanted)
        return same_length and all(map(contains, actual, wanted))
    return bool(actual == wanted) and isinstance(actual, bool) == isinstance(wanted, bool)


def excerpt(finder: Finder, text: str) -> str:
    """The start of a result, for the private report. It is masked first, so no secret is cut."""
    from probe.clients.replies import decode, strings_in  # A wrapped command never needs it.

    data = text.encode(errors="replace")
    if finder.leaks(strings_in(decode(data))) - finder.leaks(data):
        return "text that holds an escaped secret"
    shown = repr(finder.mask(text))
    return shown[:EXCERPT] + "..." * (len(shown) > EXCERPT)
