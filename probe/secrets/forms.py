"""The spellings in which a secret is looked for."""

import base64
import json
from urllib.parse import quote_from_bytes, quote_plus

#: A shorter value would turn up by chance.
MIN_LENGTH = 8
MAX_LENGTH = 16 * 1024
WHITESPACE = b" \t\r\n"


def spellings(value: bytes) -> set[bytes]:
    """Each without whitespace, because they are matched against text that has none."""
    quoted = {quote_from_bytes(value, safe).encode() for safe in ("", "/", "!'()*")}
    quoted |= {quote_plus(value).encode(), b"%" + value.hex("%").upper().encode()}
    text = value.decode(errors="replace")
    escaped = {json.dumps(text, ensure_ascii=plain)[1:-1].encode() for plain in (True, False)}
    escaped |= {spelling.replace(b"/", b"\\/") for spelling in escaped}
    found = {value, *escaped, *quoted, *map(_lower_escapes, quoted)}
    found |= {value.hex().encode(), value.hex().upper().encode()}
    for lead in range(3):
        # Only the characters that depend on the secret alone, wherever it starts in a group.
        encoded = base64.b64encode(bytes(lead) + value)
        core = encoded[(lead * 8 + 5) // 6 : (lead + len(value)) * 8 // 6]
        found |= {core, core.replace(b"+", b"-").replace(b"/", b"_")}
    return {spelling.translate(None, WHITESPACE) for spelling in found}


def _lower_escapes(quoted: bytes) -> bytes:
    first, *rest = quoted.split(b"%")
    return b"%".join([first, *(piece[:2].lower() + piece[2:] for piece in rest)])
