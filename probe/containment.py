"""The one test of whether a resolved path lies in a folder."""


def within(path: str, folder: str) -> bool:
    """Both must be absolute and resolved. A sibling that shares a prefix is outside."""
    return path == folder or path.startswith(folder.rstrip("/") + "/")


def overlap(first: str, second: str) -> bool:
    return within(first, second) or within(second, first)
