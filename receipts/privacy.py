"""Recognises by its shape text that must never be published. No message here repeats it."""

import re
from collections.abc import Iterator
from functools import lru_cache
from itertools import pairwise

from receipts.fields import holds_absolute_path, is_name

PATH, CREDENTIAL, HEADER = "an absolute path", "a bearer or other credential", "an HTTP header"

#: Too short and plain for any pattern below, like most of a receipt's keys and names.
_HARMLESS = re.compile(r"[A-Za-z0-9_.]{0,19}")
# A word of prose after "bearer" is no token: a token has a digit, or is longer than a word.
_BEARER = re.compile(r"(?i)\bbearer[ :=]{1,4}(?=[\w.~+/-]{0,20}\d|[\w.~+/]{21})[\w.~+/-]{8}")
_KNOWN_TOKEN = re.compile(
    r"(?<![A-Za-z0-9-])("
    r"sk-(?=[\w-]{0,40}[A-Z0-9])[\w-]{20}|gh[pousr]_[A-Za-z0-9]{20}|github_pat_\w{20}"
    r"|xox[abprs]-[\w-]{10}|AKIA[0-9A-Z]{16}|eyJ[\w-]{8,512}\.eyJ)|PRIVATE KEY-----"
)
_LONG_WORD = re.compile(r"[A-Za-z0-9_-]{40,}")
_HEADER = re.compile(
    r"(?i)\b(authorization[\"']? ?[:=] ?[\"']?(bearer|basic|digest|token)\b"
    r"|cookie[\"']? ?: ?[\"']?[\w-]{1,64}="
    r"|(x-api-key|x-auth-token|mcp-session-id)[\"']? ?: ?\S)"
)
_HEADER_KEYS = frozenset(
    {"authorization", "proxy-authorization", "cookie", "set-cookie", "x-api-key", "headers"}
)


def private_kind(text: str) -> str | None:
    """What kind of private thing `text` holds, if any."""
    if _HARMLESS.fullmatch(text):
        return None
    if holds_credential(text):
        return CREDENTIAL
    if _HEADER.search(text):
        return HEADER
    if holds_absolute_path(text):
        return PATH
    return None


def holds_credential(text: str) -> bool:
    if _BEARER.search(text) or _KNOWN_TOKEN.search(text):
        return True
    return any(_looks_random(word[0][:128]) for word in _LONG_WORD.finditer(text))


def leaks(value: object) -> Iterator[str]:
    """Where a JSON value holds private text, in a key or in a string."""
    for where, key, item in walk(value):
        if key.lower() in _HEADER_KEYS and item and item is not True:
            yield f"{where} holds {HEADER}"
        for text in (key, item):
            if isinstance(text, str) and (kind := private_kind(text)):
                yield f"{where} holds {kind}"


def walk(value: object, where: str = "", key: str = "") -> Iterator[tuple[str, str, object]]:
    """Every value with its place, which is safe to print, and its key ("" in a list)."""
    yield where, key, value
    if isinstance(value, dict):
        for name, item in value.items():
            yield from walk(item, f"{where}.{label(name)}".removeprefix("."), name)
    elif isinstance(value, list):
        for index, item in enumerate(value):
            yield from walk(item, f"{where}[{index}]")


@lru_cache(maxsize=256)  # A manifest repeats the same few keys a thousand times.
def label(key: str) -> str:
    """A key as it may appear in a message."""
    return key if is_name(key) and not private_kind(key) else "(a key)"


def _looks_random(word: str) -> bool:
    """Whether it changes case at most steps, as random base64 does and a digest does not.

    An identifier made of short words changes case often too, but those words have vowels.
    """
    spoken = [part for part in re.findall("[A-Z]?[a-z]+", word) if re.search("(?i)[aeiouy]", part)]
    if 10 * sum(len(part) for part in spoken if len(part) > 1) >= 8 * len(word):
        return False
    classes = [(c.isupper(), c.islower()) for c in word if c.isalnum()]
    if (True, False) not in classes or (False, True) not in classes:
        return False
    return 5 * sum(left != right for left, right in pairwise(classes)) >= 2 * (len(classes) - 1)
