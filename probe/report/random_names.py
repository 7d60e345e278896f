"""Puts a `*` for the part of a name that a program made up for one run. It does no I/O."""

import re

#: Anywhere: Git's objects, a date, a UUID, a digest, a temporary file's usual name, a user, a pid.
_ANYWHERE = re.compile(
    r"(?<=\.git/objects/)(?:[0-9a-f]{2}(?:/[^/]+)?)(?![^/])"
    r"|(?<!\d)\d{4}-\d\d-\d\d(?:[T_ -]\d\d(?:[-:_.]?\d\d){1,2}(?:[-_.]\d{3,9})?Z?)?(?!\d)"
    r"|[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}"
    r"|(?<![0-9A-Za-z])(?=[a-f]*\d)[0-9a-f]{8,}(?![0-9A-Za-z])"
    r"|(?<=tmp)(?:[a-z0-9_]{8}|[A-Za-z0-9]{6})(?![0-9A-Za-z])"
    r"|(?<=tmp[._-])(?:[A-Za-z0-9]{10}|(?![a-z]{6})[A-Za-z0-9]{6})(?![0-9A-Za-z])"
    r"|(?<=pytest-of-)[^/]+|(?<=hsperfdata_)[^/]+"
    r"|(?<![0-9A-Za-z])\d{4,}(?![0-9A-Za-z])|\d{6,}"
)
#: In a temporary name: a smaller pid, and a word's end with a jumble of cases or digits in it.
_TEMPORARY = re.compile(
    r"(?<![0-9A-Za-z])\d{2,}(?![0-9A-Za-z])"
    r"|(?<=[._-])(?=\w{0,5}[A-Z0-9])[A-Za-z0-9]{6}(?!\w)"
    r"|(?=\w{0,6}\d[a-z_])[a-z0-9_]{8}(?!\w)"
    r"|(?=[A-Za-z0-9]{0,4}(?:\d[A-Za-z]|[a-z][A-Z]\w?[A-Z0-9]|[A-Z]{2}[a-z]))[A-Za-z0-9]{6}(?!\w)"
)
#: By chance, a made-up ending can look like a word.
_COULD_BE = re.compile(
    r"^(/tmp/[^/]+?[._-])(?:[A-Za-z0-9]{6}|[a-z0-9_]{8})(?=(?:\.[a-z]{1,5})?(?:/|$))"
)
#: A word that is long enough to be made up, or has a digit or a part that was starred.
_ANY_CHANCE = re.compile(r"[\w*]*[\d*][\w*]*|\w{6,}")


def outline(path: str) -> str:
    """For a file that did not last: the same for every name that its program could have drawn."""
    folder, slash, name = path.rpartition("/")
    return folder + slash + _ANY_CHANCE.sub("*", name)


def steadier(path: str) -> str:
    """For a lock: also what only could be random, in one of /tmp's own entries."""
    return _COULD_BE.sub(r"\1*", path)


def steady(path: str, is_transient: bool) -> str:
    """More is taken for random in /tmp's own entries, and in a file that did not last."""
    names = _ANYWHERE.sub("*", path).split("/")
    for at in {2} if path.startswith("/tmp/") else ():
        names[at] = _TEMPORARY.sub("*", names[at])
    if is_transient:
        names[-1] = _TEMPORARY.sub("*", names[-1])
    return re.sub(r"\*+", "*", "/".join(names))
