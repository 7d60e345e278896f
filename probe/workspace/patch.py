"""Makes a patch of the changes to the project's unignored files, for `git apply`.

Git runs unconfined here, so it never sees a repository or a setting that the run could write:
only plain copies of the files, in a scratch folder.
"""

import os
import shutil
import subprocess
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from probe.workspace.changes import Changes

MAX_MIB, SECONDS = 256, 120
_NO_SETTINGS = {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}


class NoPatch(Exception):
    """The text is public, so it holds our own words only."""


def make(project: str, changes: Changes, scratch: str, since_ns: int) -> tuple[Path, list[Path]]:
    """The patch, and the files that it was made from. Raises NoPatch, or OSError.

    A real file that changed after `since_ns` is someone else's work, which a patch would undo.
    """
    sources, size = [], 0
    for side in "ab":
        os.mkdir(f"{scratch}/{side}")
    for path in _unignored(project, changes, scratch):
        old, new = f"{project}/{path}", changes.stored(path)
        sides = {"created": {"b": new}, "removed": {"a": old}, "modified": {"a": old, "b": new}}
        for side, source in sides[changes.project[path]].items():
            status = os.lstat(source) if os.path.lexists(source) else None
            if status is None or (side == "a" and status.st_ctime_ns > since_ns):
                raise NoPatch("a file that the run changed was changed in the real project too")
            if (size := size + status.st_size) > MAX_MIB << 20:
                raise NoPatch(f"the changed files have more than {MAX_MIB} MiB; ignore the outputs")
            sources.append(_stage(source, f"{scratch}/{side}/{path}"))
    (patch := Path(scratch, "patch")).write_bytes(_difference(scratch))
    return patch, sources


def _difference(scratch: str) -> bytes:
    """Of the folders `a` and `b`, byte for byte, whatever attributes they hold."""

    def git(*words: str) -> bytes:
        return _git(["--git-dir=repository", *words], scratch, settings=False)

    git("init", "--quiet", "--bare", "--template=")
    os.mkdir(info := f"{scratch}/repository/info")
    Path(info, "attributes").write_text("* -text -ident !eol !diff !working-tree-encoding\n")
    trees = []
    for side in "ab":
        git(f"--work-tree={side}", "add", "--all", "--force")
        trees.append(git("write-tree").decode().strip())
        os.unlink(f"{scratch}/repository/index")
    return git("diff-tree", "--patch", "--binary", "--no-renames", *trees)


def _unignored(project: str, changes: Changes, scratch: str) -> list[str]:
    """Ignore rules are read as the run left them, since tools put one into their output folder."""
    paths = sorted(path for path in changes.project if ".git" not in path.split("/"))
    rules, tracked = f"{scratch}/rules", set[bytes]()
    _git(["init", "--quiet", "--template=", rules], scratch, settings=False)
    for name in _ignore_files(paths):
        source = changes.stored(name) if name in changes.project else f"{project}/{name}"
        with suppress(OSError):  # A folder of the run's may have taken a file's place.
            if os.path.isfile(source) and not os.path.islink(source):
                _stage(source, f"{rules}/{name}")
    if os.path.lexists(f"{project}/.git"):
        tracked = set(_git(["ls-files", "-z", "--recurse-submodules"], project).split(b"\0"))
        own = _git(["rev-parse", "--git-path", "info/exclude"], project).removesuffix(b"\n")
        with suppress(FileNotFoundError):
            _stage(os.path.join(project, os.fsdecode(own)), f"{rules}/.git/info/exclude")
    asked = b"".join(b"./%b\0" % os.fsencode(path) for path in paths)
    ignored = set(_git(["check-ignore", "--no-index", "--stdin", "-z"], rules, asked).split(b"\0"))
    return [p for p in paths if os.fsencode(p) in tracked or os.fsencode(f"./{p}") not in ignored]


def _ignore_files(paths: Iterable[str]) -> Iterator[str]:
    folders = {folder for path in paths for folder in Path(path).parents}
    return (str(folder / ".gitignore") for folder in folders)


def _stage(source: str, target: str) -> Path:
    os.makedirs(os.path.dirname(target), exist_ok=True)
    if not os.path.islink(source) and not os.access(source, os.R_OK):
        raise NoPatch("a changed file cannot be read")
    return Path(shutil.copy(source, target, follow_symlinks=False))


def _git(words: list[str], folder: str, given: bytes = b"", settings: bool = True) -> bytes:
    """With `settings`, Git reads the user's own, which say what else is ignored or trusted."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {
        "GIT_CEILING_DIRECTORIES": os.path.dirname(folder),
        **({} if settings else _NO_SETTINGS),
    }
    command = ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *words]
    verb = next(word for word in words if not word.startswith("-"))
    try:
        done = subprocess.run(
            command, input=given, cwd=folder, env=env, capture_output=True, timeout=SECONDS
        )
    except subprocess.TimeoutExpired:
        raise NoPatch(f"`git {verb}` took more than {SECONDS} s") from None
    if done.returncode > (verb == "check-ignore") or done.returncode < 0:  # 1: nothing is ignored.
        raise NoPatch(f"`git {verb}` failed")
    return done.stdout
