"""Tests whether a resolved path lies in a folder, or in what a glob names."""

from fnmatch import fnmatchcase


def within(path: str, folder: str) -> bool:
    """Whether `path` is `folder` or lies in it. Both must be absolute and resolved."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def fits(path: str, pattern: str) -> bool:
    """Whether `path` is, or lies in, something that the glob names. `*` also matches `/`.

    Leading names that are equal match as they are, so a real folder may have `[` in its name.
    """
    names, wanted = path.split("/"), pattern.rstrip("/").split("/")
    while names and wanted and names[0] == wanted[0]:
        del names[0], wanted[0]
    rest, glob = "/".join(names), "/".join(wanted)
    return not wanted or (
        bool(names) and (fnmatchcase(rest, glob) or fnmatchcase(rest, f"{glob}/*"))
    )


def overlap(first: str, second: str) -> bool:
    return within(first, second) or within(second, first)
