"""Lists the spellings in which a secret is looked for, such as base64 and URL encoding."""

import base64
import json
import re
from urllib.parse import quote_from_bytes, quote_plus

#: A shorter value would turn up by chance.
MIN_LENGTH = 8
MAX_LENGTH = 16 * 1024


def spellings(value: bytes) -> set[bytes]:
    quoted = {quote_from_bytes(value, safe).encode() for safe in ("", "/", "!'()*")}
    quoted |= {quote_plus(value).encode(), b"%" + value.hex("%").upper().encode()}
    text = value.decode(errors="replace")
    escaped = {json.dumps(text, ensure_ascii=plain)[1:-1].encode() for plain in (True, False)}
    escaped |= {spelling.replace(b"/", b"\\/") for spelling in escaped}
    found = {value, *escaped, *quoted, *map(_lower_escapes, quoted)}
    found |= {value.hex().encode(), value.hex().upper().encode()}
    # What `Finder` sees of UTF-16 and UTF-32: the low byte of each unit.
    found |= {text.encode("utf-16-le")[::2], text.encode("utf-32-le")[::4]}
    for lead in range(3):
        # Only the characters that depend on the secret alone, wherever it starts in a group.
        encoded = base64.b64encode(bytes(lead) + value)
        core = encoded[(lead * 8 + 5) // 6 : (lead + len(value)) * 8 // 6]
        found |= {core, core.replace(b"+", b"-").replace(b"/", b"_")}
    return found


def escapable(value: bytes) -> tuple[bytes, bytes] | None:
    """Return the longest plain stretch of `value`, and a pattern for `value` with any escapes.

    Each encoder picks its own punctuation to escape. The pattern cannot match without the stretch,
    which is quicker to look for.
    """
    parts = re.split(r"([^A-Za-z0-9_.-])", value.decode(errors="ignore"))
    if len(parts) == 1:
        return None
    pattern = "".join(_any_escape(p) if at % 2 else re.escape(p) for at, p in enumerate(parts))
    return max(parts[::2], key=len).encode(), pattern.encode()


def _any_escape(character: str) -> str:
    raw, units = character.encode(), character.encode("utf-16-be").hex(" ", 2).split()
    coded = [f"%{raw.hex('%')}", "".join(rf"\\x{byte:02x}" for byte in raw)]
    coded += [
        "".join(rf"\\u{unit}" for unit in units),
        f"&#(?:{ord(character)}|x{ord(character):x});",
    ]
    named = {"\n": r"\\n", "\r": r"\\r", "\t": r"\\t", " ": r"\+", "&": "&amp;", "<": "&lt;"}
    named |= {">": "&gt;", '"': "&quot;"}
    choices = [*coded, *filter(None, [named.get(character)])]
    return rf"(?:(?i:{'|'.join(choices)})|\\?{re.escape(character)})"


def _lower_escapes(quoted: bytes) -> bytes:
    first, *rest = quoted.split(b"%")
    return b"%".join([first, *(piece[:2].lower() + piece[2:] for piece in rest)])
