"""Telling what may be copied into a plan from what may be a secret. No I/O.

A variable's value is copied only if it is plainly a setting, because a secret can have any name.
A command's words cannot be treated so; there, secrets are known by their context and shape.
"""

import re
from collections.abc import Iterator
from typing import NamedTuple

from probe.secrets.forms import MIN_LENGTH
from receipts.privacy import holds_credential

_SECRET_NAME = re.compile(
    r"token|secret|passw|passphrase|credential|bearer|cookie|api_?key|authorization|webhook"
    r"|(^|_)(keys?|pass|pwd?|pin|pat|auth|jwt|sig|signature|salt|dsn|otp|creds?)($|_)"
)
#: These hold a fact about a secret, such as where it is, and not the secret.
_ABOUT_A_SECRET = re.compile(
    r"_(file|path|dir|name|type|mode|method|env|var|limit|count|ttl|enabled|stdin)$"
    r"|^(no|max|min|use|skip|disable|enable|require)_|tokenizer"
)
_SETTING_NAME = re.compile(
    r"(^|_)(env|environment|level|mode|region|zone|tz|timezone|lang|locale|host|hostname|format"
    r"|model|transport|encoding|debug|options|opts|addopts|version|timeout|file|path|dir|folder"
    r"|root|home|pythonpath)$"
)
#: A path, a URL, a file's name or an address. Base64 may start with a slash, but not like these.
_PLAIN_VALUE = re.compile(
    r"(~|\.\.?|\{\w+\}|/[a-z][a-z0-9_.-]{1,15}|/[A-Z][a-z]{3,15})(/[^+=]*)?"
    r"|[a-z][a-z0-9+.-]*://\S*|(\d{1,3}(\.\d{1,3}){3}|localhost)(:\d+)?"
    r"|[\w-]+(/[\w.-]+)*\.(jsonl?|db|sqlite3?|txt|log|ya?ml|toml|ini|csv|md|[cm]?js|py)"
)
_SWITCH = re.compile(r"(?i)|true|false|yes|no|on|off|none|[\d,]{1,3}")
_NAMED = re.compile(
    r"""(?<![\w.-])(?P<name>[\w.-]{1,64})(?P<link>["']?[ ]?[:=][ ]?|[ ])"""
    r"""(?=(?P<quote>["']?)(?P<scheme>(?i:bearer|basic|token)[ ])?(?P<rest>.{1,16384}))""",
    re.DOTALL,
)
_USERINFO = re.compile(r"://(?:[^/:@\s]{0,256}:(?!\d+/)(\S{1,4096})|([^/:@\s]{16,4096}))@")
_LONG_WORD = re.compile(r"[A-Za-z0-9_+-]{16,}={0,2}")
_UUID = re.compile(r"(?i)[0-9a-f]{8}(-[0-9a-f]{4}){3}-[0-9a-f]{12}")
_WHOLE_TOKEN = re.compile(r"eyJ[\w-]{8,}\.[\w.-]+|-----BEGIN .*", re.DOTALL)
_PIN = re.compile(r"(@|#|sha\d+[:-]|commit/|rev=)$")


class Span(NamedTuple):
    start: int
    end: int
    #: What the text calls it, if anything.
    name: str


def names_a_secret(name: str) -> bool:
    words = _snake(name)
    return bool(_SECRET_NAME.search(words)) and not _ABOUT_A_SECRET.search(words)


def in_value(name: str, value: str) -> list[Span]:
    """The parts of a variable's value that must not be copied."""
    if _SWITCH.fullmatch(value):
        return []
    plain = len(value) < MIN_LENGTH or _PLAIN_VALUE.fullmatch(value)
    if names_a_secret(name) or not (plain or _SETTING_NAME.search(_snake(name))):
        return [Span(0, len(value), name)]
    return [span._replace(name=span.name or name) for span in in_word(value)]


def in_word(word: str, before: str = "") -> list[Span]:
    """The parts of a command's word that must not be copied, in order and apart."""
    flag = re.fullmatch(r"--?([\w-]+)", before)
    if flag and not re.fullmatch(r"--.*|-[a-zA-Z]{0,3}", word) and not _SWITCH.fullmatch(word):
        if names_a_secret(flag[1]):
            return [Span(0, len(word), flag[1])]
        if flag[1] in ("u", "user") and ":" in word:
            return [Span(word.index(":") + 1, len(word), "password")]
    spans: list[Span] = []
    for span in sorted(_suspects(word), key=lambda span: (span.start, -span.end)):
        if spans and span.start < spans[-1].end:
            spans[-1] = spans[-1]._replace(end=max(span.end, spans[-1].end))
        else:
            spans.append(span)
    return spans


def _suspects(word: str) -> Iterator[Span]:
    for found in _USERINFO.finditer(word):
        yield Span(*found.span(1 if found[1] else 2), "password")
    for found in _NAMED.finditer(word):
        if span := _named_value(found):
            yield span
    for found in _WHOLE_TOKEN.finditer(word):
        yield Span(*found.span(), "")
    for found in _LONG_WORD.finditer(word):
        pinned = _PIN.search(word, max(0, found.start() - 8), found.start())
        if holds_credential(found[0]) or (_looks_random(found[0]) and not pinned):
            yield Span(*found.span(), "")


def _named_value(found: re.Match[str]) -> Span | None:
    """As in `token=X`, `"apiKey": "X"`, `Authorization: Bearer X` or, in a script, `--key X`."""
    name, rest, spaced = found["name"], found["rest"], found["link"] == " "
    if not names_a_secret(name) or (spaced and not name.startswith("-") and name != "Bearer"):
        return None
    if found["link"] == ":" and name.islower() and name.isalpha() and name != "authorization":
        return None  # A script's name, such as `auth:test`.
    whole = found.start() == 0 and not spaced and not found["quote"]
    value = rest if whole else re.split(found["quote"] or r"""[\s&;,"'}]""", rest)[0]
    # A reference to a variable, a further flag and a test's `file::name` hold no secret.
    if _SWITCH.fullmatch(value) or re.match(r"\$[{(]?[A-Z_]{2}|--|:|//|\{secret\.", value):
        return None
    return Span(found.start("rest"), found.start("rest") + len(value), name)


def _looks_random(word: str) -> bool:
    """Names change between letters and digits, or into upper case, far less often than keys."""
    if _UUID.search(word) or re.search(r"(?i)[0-9a-f]{24}", word):
        return True
    return any(
        len(part) >= 16
        and 4 * len(re.findall(r"[a-z]+|[A-Z][a-z]+|[A-Z]+|\d+", part)) > len(part) + 4
        for part in re.split("[_-]", word)
    )


def _snake(name: str) -> str:
    return re.sub(r"[\W_]+", "_", re.sub(r"(?<=[a-z])(?=[A-Z])", "_", name)).lower().strip("_")
