"""Keeps a real key in the runner while children hold a placeholder for it.

The proxy of a provider and the gateway of a host both use it: they put the key into a request for
the one upstream, and take it out of whatever comes back.
"""

import base64
import binascii
import hmac
import re
import secrets
from urllib.parse import quote

from probe.runtime.faults import blocked
from probe.secrets.finder import Finder, blank
from probe.secrets.stream import TextScanner


class Custody:
    """Its placeholders exist at once; the key comes only with `hold`, after the gate."""

    def __init__(self, prefix: str | None = None) -> None:
        self._prefix = prefix or "placeholder-"
        self._placeholders: dict[str, str] = {}

    def placeholder(self, holder: str) -> str:
        """The stand-in key of `holder`, under which its requests are counted."""
        return self._placeholders.setdefault(holder, self._prefix + secrets.token_hex(16))

    def hold(self, key: str) -> None:
        self._key = key.encode()
        self.finder = Finder({"key": key}, b"[key withheld]")

    def holder_of(self, given: bytes) -> str | None:
        """Whose placeholder this is, exactly."""
        for holder, placeholder in list(self._placeholders.items()):
            if hmac.compare_digest(given, placeholder.encode()):
                return holder
        return None

    def in_header(self, value: bytes) -> bytes:
        """A header's value with the key for each placeholder, in Basic credentials too."""
        if value[:6].lower() != b"basic ":
            return self._replace(value, self._key)
        try:
            credentials = base64.b64decode(value[6:].strip(), validate=True)
        except binascii.Error:
            return self._replace(value, self._key)
        return value[:6] + base64.b64encode(self._replace(credentials, self._key))

    def in_target(self, target: bytes) -> bytes:
        return self._replace(target, quote(self._key, safe=":").encode())

    def withhold(self, text: bytes) -> bytes:
        return blank(text, self.finder.hits(text), 0, len(text), self.finder.label)

    def withholding(self) -> TextScanner:
        """What takes the key out of a body that arrives in pieces."""
        return TextScanner(lambda: self.finder)

    def _replace(self, text: bytes, key: bytes) -> bytes:
        for placeholder in list(self._placeholders.values()):
            text = text.replace(placeholder.encode(), key)
        return text


def require_sendable(secret: str | None, value: str) -> None:
    if not re.fullmatch(r"[ -~]*", value.strip()):
        raise blocked(f"The secret `{secret}` cannot go in a header: it must be one ASCII line.")
