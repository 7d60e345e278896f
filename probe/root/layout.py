"""Chooses where the root goes, and makes the folders that every root starts with."""

import os

WORK, HOME, TMP, RUNTIME, SHM, WIRES = "work", "home", "tmp", "run", "shm", ".probe"
#: Only with a workspace: all its parts, the changes to its views, and its copies.
WORKSPACE, VIEWS, COPY = "workspace", "workspace/views", "workspace/copy"
XDG = {
    "XDG_CONFIG_HOME": f"{HOME}/.config",
    "XDG_CACHE_HOME": f"{HOME}/.cache",
    "XDG_DATA_HOME": f"{HOME}/.local/share",
    "XDG_STATE_HOME": f"{HOME}/.local/state",
    "XDG_RUNTIME_DIR": RUNTIME,
}
FOLDERS = (WORK, HOME, f"{HOME}/.local", *XDG.values(), TMP, SHM, WIRES)
NAMES = frozenset(name for folder in FOLDERS for name in folder.split("/"))
#: In `WIRES`, in a run with a CA: that alone; then with the system's roots, as PEM and for Java.
AUTHORITY, BUNDLE, JAVA_STORE = "ca.pem", "roots.pem", "roots.p12"
TRUST_FILES = frozenset({AUTHORITY, BUNDLE, JAVA_STORE})

#: A socket path holds 107 bytes, and Chromium puts 45 of its own after TMPDIR.
MAX_TMPDIR = 62


def root_name(run_id: str) -> str:
    return f"gp-{run_id[:10]}"


def choose(run_id: str) -> str | None:
    """A short real path under TMPDIR, or under the system's temporary folder."""
    parent = temporary_folder(root_name(run_id))
    return parent and os.path.join(parent, root_name(run_id))


def temporary_folder(root: str) -> str | None:
    """The first writable temporary folder that is short enough for a root at this relative path."""
    for parent in filter(None, (os.environ.get("TMPDIR"), "/tmp", "/var/tmp")):
        real = os.path.realpath(parent)
        fits = len(os.fsencode(os.path.join(real, root, TMP))) <= MAX_TMPDIR
        if fits and os.path.isdir(parent) and os.access(parent, os.W_OK | os.X_OK):
            return real
    return None


def furnish(root: str) -> None:
    for folder in FOLDERS:
        os.mkdir(f"{root}/{folder}", 0o700)


def twins(path: str, root: str) -> list[str]:
    """Where a program that defaults to `path` writes once HOME and XDG_* are in the root."""
    moved = [(os.path.expanduser("~"), HOME)]
    moved += [(os.environ[name], folder) for name, folder in XDG.items() if os.environ.get(name)]
    found = []
    for resolve in (os.path.abspath, os.path.realpath):
        for outside, inside in moved:
            relative = os.path.relpath(resolve(path), resolve(outside))
            if relative.split("/")[0] != "..":
                found.append(os.path.normpath(f"{root}/{inside}/{relative}"))
    return found
