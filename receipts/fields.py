"""Defines the only kinds of text that a receipt can hold."""

import re
from datetime import UTC, datetime
from typing import Annotated

import msgspec
from msgspec import Meta

# `$` also matches before a final newline, in Python but not in JSON Schema; this ends both.
END = r"(?![\s\S])"
NAME_PATTERN = r"^[A-Za-z0-9_.-]{1,64}" + END

Name = Annotated[str, Meta(pattern=NAME_PATTERN)]
RunId = Annotated[str, Meta(pattern=r"^[0-9a-f]{32}" + END)]
Sha256 = Annotated[str, Meta(pattern=r"^[0-9a-f]{64}" + END)]
Commit = Annotated[str, Meta(pattern=r"^([0-9a-f]{40}|[0-9a-f]{64})" + END)]
TIME_PATTERN = r"^[0-9]{4}(-[0-9]{2}){2}T[0-9]{2}(:[0-9]{2}){2}\.[0-9]{3}Z" + END
Time = Annotated[str, Meta(pattern=TIME_PATTERN)]
Count = Annotated[int, Meta(ge=0)]
Reason = Annotated[str, Meta(min_length=1, max_length=200)]
_SEGMENT = r"([A-Za-z0-9_.-]{1,64}|#[0-9]+)"
#: Relative to the root. A segment that a child chose reads `#N`.
RelativePath = Annotated[str, Meta(pattern=rf"^{_SEGMENT}(/{_SEGMENT})*" + END)]

_ABSOLUTE_PATH = r"(?<![\w.}/-])(~?/+[\w.~-]|[A-Za-z]:[\\/]|\\\\\w)"


class Record(msgspec.Struct, rename="camel", forbid_unknown_fields=True):
    """Base of every part of a receipt."""


def is_name(text: str) -> bool:
    return re.match(NAME_PATTERN, text) is not None


def holds_absolute_path(text: str) -> bool:
    return re.search(_ABSOLUTE_PATH, text) is not None


def now() -> str:
    return datetime.now(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")


def parse_time(text: str) -> datetime | None:
    """Parse a time. None if it only has the shape of one, such as a 13th month."""
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        return None
