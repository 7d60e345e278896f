"""Takes the secrets out of what an agent has said, before it is shown or written."""

from typing import Any

from probe.secrets.finder import Finder

MAX_DEPTH = 48


def masked(value: Any, finder: Finder, depth: int = 0) -> Any:
    """A JSON value with each text masked by itself, since JSON's escapes could hide a secret."""
    if isinstance(value, str):
        return finder.mask(value).encode(errors="surrogateescape").decode(errors="backslashreplace")
    if not isinstance(value, dict | list | tuple):
        return finder.label.decode() if finder.hits(str(value).encode()) else value
    if depth == MAX_DEPTH:
        return "[nested too deeply]"
    if isinstance(value, dict):
        return {masked(k, finder): masked(item, finder, depth + 1) for k, item in value.items()}
    return [masked(item, finder, depth + 1) for item in value]
