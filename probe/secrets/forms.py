"""The spellings in which a secret is looked for."""

import base64
from urllib.parse import quote_from_bytes, quote_plus

#: A shorter value would turn up by chance.
MIN_LENGTH = 8
MAX_LENGTH = 16 * 1024
WHITESPACE = b" \t\r\n"


def spellings(value: bytes) -> set[bytes]:
    """Each without whitespace, because they are matched against text that has none."""
    quoted = {quote_from_bytes(value, safe).encode() for safe in ("", "/", "!'()*")}
    quoted |= {quote_plus(value).encode(), b"%" + value.hex("%").upper().encode()}
    escaped = value.replace(b"\\", b"\\\\").replace(b'"', b'\\"').replace(b"\n", b"\\n")
    found = {value, escaped, escaped.replace(b"/", b"\\/"), *quoted, *map(_lower_escapes, quoted)}
    found |= {value.hex().encode(), value.hex().upper().encode()}
    for lead in range(3):
        # Only the characters that depend on the secret alone, wherever it starts in a group.
        text = base64.b64encode(bytes(lead) + value)
        core = text[(lead * 8 + 5) // 6 : (lead + len(value)) * 8 // 6]
        found |= {core, core.replace(b"+", b"-").replace(b"/", b"_")}
    return {spelling.translate(None, WHITESPACE) for spelling in found}


def _lower_escapes(quoted: bytes) -> bytes:
    first, *rest = quoted.split(b"%")
    return b"%".join([first, *(piece[:2].lower() + piece[2:] for piece in rest)])
