"""Decodes what a server sends, and scans it for secrets."""

import json
import re
from collections.abc import Callable
from typing import Any, NamedTuple

from probe.secrets.finder import Finder
from probe.secrets.stream import Scanner

_SURROGATE = re.compile("[\ud800-\udfff]")
_ESCAPED_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


class Secrets(NamedTuple):
    """Where a scan gets its secrets, and where it says what it found."""

    finder: Callable[[], Finder]
    #: Takes each found secret's name and count.
    found: Callable[[str, int], object]
    #: Takes the reason why a gzip reply could not be searched to its end.
    incomplete: Callable[[str], object]


class ReplyScanner:
    """Scans one stream of replies: its bytes, and its JSON, whose escapes can hide a secret."""

    def __init__(self, secrets: Secrets, headers: bytes = b"") -> None:
        self._secrets, self._scanner = secrets, Scanner(secrets.finder)
        self._warned = False
        if headers:  # Apart from the body, since gzip is known by the start of a stream.
            ReplyScanner(secrets).feed(headers)

    def feed(self, chunk: bytes) -> None:
        """Take the next piece of the stream, or b"" at its end."""
        if chunk:
            self._scanner.feed(chunk)
        else:
            self._scanner.flush()
        for secret, times in self._scanner.leaks.items():
            self._secrets.found(secret, times)
        self._scanner.leaks.clear()
        if self._scanner.incomplete and not self._warned:
            self._warned = True
            self._secrets.incomplete(self._scanner.incomplete)

    def decode(self, data: bytes) -> Any:
        """The value of a JSON text, or None. Reports the secrets that only decoding shows."""
        value = decode(data)
        if b"\\" in data:
            finder = self._secrets.finder()
            for secret in finder.leaks(strings_in(value)) - finder.leaks(data):
                self._secrets.found(secret, 1)
        return value


def decode(data: bytes) -> Any:
    """The value of a JSON text, or None.

    JavaScript servers send half a surrogate pair when they cut a string inside an emoji. orjson
    and the SDK refuse that, so `json` reads the text, and the half becomes U+FFFD.
    """
    text = data.decode("utf-8-sig", errors="replace")
    try:
        value = json.loads(text)
        if _ESCAPED_SURROGATE.search(text):
            return json.loads(_SURROGATE.sub("\ufffd", json.dumps(value, ensure_ascii=False)))
    except (ValueError, RecursionError):
        return None
    return value


def strings_in(value: Any) -> bytes:
    """Every key and string of a JSON value, without the escapes of its text."""
    found, pending = [], [value]
    while pending:
        item = pending.pop()
        if isinstance(item, str):
            found.append(item)
        elif isinstance(item, dict):
            pending += [*item, *item.values()]
        elif isinstance(item, list):
            pending += item
    return "\0".join(found).encode(errors="replace")
