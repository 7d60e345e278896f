"""Puts a `*` for the part of a name that a program made up for one run. It does no I/O."""

import re

#: Anywhere: a UUID, a digest, a temporary file's usual name, a user's name, a pid or a time.
_ANYWHERE = re.compile(
    r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|(?<![0-9A-Za-z])(?=[a-f]*\d)[0-9a-f]{8,}(?![0-9A-Za-z])"
    r"|(?<=tmp)(?:[a-z0-9_]{8}|[A-Za-z0-9]{6})(?![0-9A-Za-z])"
    r"|(?<=tmp[._-])(?:[A-Za-z0-9]{10}|(?![a-z]{6})[A-Za-z0-9]{6})(?![0-9A-Za-z])"
    r"|(?<=pytest-of-)[^/]+|(?<=hsperfdata_)[^/]+"
    r"|(?<![0-9A-Za-z])\d{4,}(?![0-9A-Za-z])|\d{6,}"
)
#: In a temporary name: a smaller pid, and a word's end with a jumble of cases or digits in it.
_TEMPORARY = re.compile(
    r"(?<![0-9A-Za-z])\d{2,}(?![0-9A-Za-z])"
    r"|(?=\w{0,6}\d[a-z_])[a-z0-9_]{8}(?!\w)"
    r"|(?=[A-Za-z0-9]{0,4}(?:\d[A-Za-z]|[a-z][A-Z]\w?[A-Z0-9]|[A-Z]{2}[a-z]))[A-Za-z0-9]{6}(?!\w)"
)


def steady(path: str, is_transient: bool) -> str:
    """More is taken for random in /tmp's own entries, and in a file that did not last."""
    names = _ANYWHERE.sub("*", path).split("/")
    for at in {2} if path.startswith("/tmp/") else ():
        names[at] = _TEMPORARY.sub("*", names[at])
    if is_transient:
        names[-1] = _TEMPORARY.sub("*", names[-1])
    return re.sub(r"\*+", "*", "/".join(names))
