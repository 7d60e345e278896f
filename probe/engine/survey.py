"""Walks the finished root once: lists it, searches it for secrets, and keeps the plan's files."""

import errno
import os
import re
import stat
import time
from collections.abc import Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from functools import partial
from io import FileIO
from typing import TYPE_CHECKING, NamedTuple

import msgspec

from probe.containment import fits
from probe.plan import keep
from probe.plan.model import Loaded
from probe.plan.placeholders import texts_in
from probe.plan.rules import in_root
from probe.root import layout
from probe.root.manifest import Listing
from probe.root.walk import Node, walk, walk_live
from probe.runtime.faults import Fault
from probe.runtime.options import CLEANUP_RESERVE
from probe.runtime.run import Run
from probe.runtime.waiting import Waiting
from probe.secrets.finder import Finder
from receipts.codes import Code
from receipts.fields import is_name
from receipts.model import Place
from receipts.privacy import holds_credential

if TYPE_CHECKING:
    from probe.workspace.changes import Changes

#: The signature of each entry that has been searched, by its path in the root.
Searched = dict[str, tuple[int, ...]]

#: Seconds for which packed files are opened, in the whole root. A longer --timeout raises it.
UNPACKING_SECONDS = 120.0
SQLITE_SUFFIXES = ("", "-wal", "-shm", "-journal")


class Signalled(Exception):
    """A signal came while a file was being read."""


class _Entry(NamedTuple):
    node: Node
    #: Relative to the root; in a workspace, the real path that it stands in for.
    path: str
    in_project: str = ""
    #: An untouched copy of a file of the user's home, which may rightly hold a secret.
    is_users: bool = False


class _Result(NamedTuple):
    """What the search of one entry means for keeping it."""

    leaks: bool = False
    #: The search stopped short, and no allowance covers that.
    in_doubt: bool = False


def survey(run: Run, sinks: list[str], complete: bool) -> None:
    """`complete`: the run got through its work, so that a file which is absent is a finding."""
    listing = Listing(_public_names(run.loaded, sinks, run.tracked.finder))
    run.receipt.diagnostics.before_manifest, run.ledger.hidden_names = (
        listing.manifest,
        listing.hidden,
    )
    expected = {
        (name, in_root(p)) for name, owner in run.plan.actors.items() for p in owner.expect_files
    }
    start = os.path.relpath(os.path.realpath(run.loaded.folder), run.binding.project)
    wanted = keep.wanted(run.plan, "." if start.split("/")[0] == ".." else start)
    unkept = set(wanted)
    deadline = time.monotonic() + max(UNPACKING_SECONDS, run.options.timeout or 0)
    for entry in _entries(run, listing, bool(expected or wanted or run.tracked.finder.longest)):
        node, path, in_project = entry.node, entry.in_project or entry.path, bool(entry.in_project)
        if expected and node.type != "symlink" and node.path not in layout.FOLDERS:
            expected = {(n, pattern) for n, pattern in expected if not _fits(node.path, pattern)}
        if run.waiting.loop.signal:
            continue
        can_keep = wanted and node.type == "file" and not path.startswith("/")
        naming = {one for one in wanted if one.names(path, in_project)} if can_keep else set()
        with suppress(Signalled):
            result = _Result()
            if run.tracked.finder.longest and (naming or not entry.is_users):
                result = _scan(run, entry, bool(naming), deadline)
            if naming:
                unkept -= naming
                _keep(run, node, path, listing.public_path(path), result)
    if complete and not run.waiting.loop.signal:
        for name, path in sorted(expected):
            detail = f"{path} is not in the root, or is a link"
            run.findings.report(Fault(Code.EXPECTED_FILE_MISSING, name, detail=detail))
        for path, in_project in sorted(unkept):
            lack = "names no file that the run wrote in the project" * in_project
            detail = f"{path} {lack or 'is not in the root, or is a link'}"
            run.findings.report(Fault(Code.EXPECTED_FILE_MISSING, detail=detail))


def search(run: Run, searched: Searched) -> None:
    """Search the root for secrets while the run goes on, but for what `searched` has unchanged.

    Children may be at work, so unlike `survey` it unlocks no folder, and an entry may vanish.
    Raises Signalled.
    """
    from probe.workspace.changes import Changes
    from probe.workspace.stage import signature

    changes = Changes(run.root, run.processes.stage) if run.processes.stage else None
    deadline = time.monotonic() + max(UNPACKING_SECONDS, run.options.timeout or 0)
    for node in walk_live(run.root):
        try:
            status = node.status()
            if searched.get(node.path) == signature(status):
                continue
            searched[node.path] = signature(status)
            if (entry := _entry(node, changes)) and not entry.is_users:
                if node.type == "directory" and not _can_enter(node):
                    raise PermissionError(errno.EACCES, "it is a closed folder")
                _scan(run, entry, False, deadline)
        except FileNotFoundError:
            pass
        except OSError as error:
            _report_incomplete(run, node.path, False, f"of an error ({error.strerror})")


def _entry(node: Node, changes: "Changes | None") -> _Entry | None:
    """None for what a workspace has as the user left it."""
    if changes and _is_of_workspace(node):
        return _Entry(node, *touched) if (touched := changes.see(node)) else None
    return _Entry(node, node.path, is_users=bool(changes and changes.is_as_laid(node)))


def _can_enter(node: Node) -> bool:
    return os.access(node.name, os.R_OK | os.X_OK, dir_fd=node.folder)


def _is_of_workspace(node: Node) -> bool:
    return (node.parents or [node.name])[0] == layout.WORKSPACE


def _entries(run: Run, listing: Listing, needed: bool) -> Iterator[_Entry]:
    """All that the run has made. Of a workspace that is only the changes, and none is listed.

    Unless the entries are `needed`, a root with no workspace is only listed.
    """
    changes = None
    if stage := run.processes.stage:
        from probe.workspace.changes import Changes

        changes = Changes(run.root, stage)
    for node in walk(run.root):
        if not (changes and _is_of_workspace(node)):
            listing.add(node)
        if (needed or changes) and (entry := _entry(node, changes)):
            yield entry
    if changes and not run.waiting.loop.signal:
        from probe.engine import workspaces

        workspaces.conclude(run, changes)


def _fits(path: str, pattern: str) -> bool:
    return path == pattern or fnmatchcase(path, pattern)


def _public_names(loaded: Loaded, sinks: list[str], finder: Finder) -> set[str]:
    plan = loaded.plan
    paths = [*plan.keep, *(fixture.to for fixture in plan.fixtures)]
    paths += [p for owner in plan.actors.values() for p in owner.expect_files]
    paths += [
        child.ready.file for child in plan.children.values() if child.ready and child.ready.file
    ]
    if not loaded.wraps:  # A wrapped command's words and variables are not a reviewed plan.
        for text in texts_in(msgspec.to_builtins(plan)):
            paths += re.findall(r"\{root\}/([\w./-]+)", text)
    paths += [sink + suffix for sink in sinks for suffix in SQLITE_SUFFIXES]
    names = {name for path in paths for name in path.split("/") if is_name(name)}
    has_authority = plan.hosts or plan.sinkhole
    private = {name for name in names if finder.hits(name.encode()) or holds_credential(name)}
    return (names - private) | layout.NAMES | (layout.TRUST_FILES if has_authority else set())


def _scan(run: Run, entry: _Entry, is_wanted: bool, deadline: float) -> _Result:
    """Report each secret in the entry, and a search that stopped short."""
    from probe.secrets.files import scan_file  # Only a run with secrets needs it.

    node, path = entry.node, entry.path
    name = os.fsencode(node.name)
    if node.type == "symlink":
        name += b"\0" + os.fsencode(os.readlink(node.name, dir_fd=node.folder))
    # A secret with a slash in it is spread over several names.
    above = os.fsencode("/".join(node.parents[-8:])) + b"/"
    found: dict[str, Place] = dict.fromkeys(
        run.tracked.finder.leaks(above + name) - run.tracked.finder.leaks(above), "file-name"
    )
    in_doubt = False
    if node.type == "file" and node.status().st_size:
        with _open(run, node) as file:
            scanned = scan_file(
                file.fileno(), run.tracked.finder, 0, partial(check_time, run.waiting), deadline
            )
        found |= dict.fromkeys(scanned.secrets, "file")
        if in_doubt := bool(scanned.incomplete) and not _excused(run, path):
            _report_incomplete(run, path, is_wanted, scanned.incomplete)
    if found and not _excused(run, path):
        for secret, place in found.items():
            detail = f"the secret `{secret}` is in the {place.replace('-', ' ')} {path}"
            run.findings.report(Fault(Code.SECRET_LEAK, place=place, detail=detail, target=path))
    in_folder_names = is_wanted and run.tracked.finder.leaks(os.fsencode(path))
    return _Result(bool(found or in_folder_names), in_doubt)


def _excused(run: Run, path: str) -> bool:
    for position, allow in enumerate(run.plan.allow):
        if allow.kind == "secret_in" and (position in run.binding.allowed or "/" in allow.value):
            real = run.binding.allowed.get(position)
            if fits(path, real) if real else _fits(path, in_root(allow.value)):
                return run.findings.excused("secret_in", allow.value)
    return False


def _report_incomplete(run: Run, path: str, is_wanted: bool, reason: str) -> None:
    advice = f"The search stopped short because {reason}."
    if run.options.evidence and is_wanted:
        advice += " So this `keep` file was not kept; a `secret_in` allowance would let it out."
    code = Code.SECRET_SCAN_INCOMPLETE
    run.findings.report(
        Fault(code, place="file", advice=advice, detail=f"the file is {path}", target=path)
    )


def _open(run: Run, node: Node) -> FileIO:
    if not node.status().st_mode & stat.S_IRUSR and not _may_be_shared(run, node):
        os.chmod(node.name, 0o600, dir_fd=node.folder)
    flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
    return open(os.open(node.name, flags, dir_fd=node.folder), "rb", buffering=0)


def _may_be_shared(run: Run, node: Node) -> bool:
    """Only the confinement keeps a hard link from leading to someone else's file."""
    return run.receipt.level != "confined" and node.status().st_nlink > 1


def check_time(waiting: Waiting) -> None:
    """Stop the reading of a file after a signal, or when only the time to erase is left."""
    if waiting.loop.signal:
        raise Signalled
    if waiting.seconds_left < CLEANUP_RESERVE / 2:
        raise OSError(errno.ETIMEDOUT, "the time for scanning ran out")


def _keep(run: Run, node: Node, path: str, listed: str, result: _Result) -> None:
    from probe.engine import keeping  # Only a run with `keep` files needs it.

    if result.leaks:
        detail = f"{path} holds a secret, so it was not kept"
        run.findings.report(Fault(Code.SECRET_LEAK, place="file", detail=detail))
    elif _may_be_shared(run, node):
        detail = f"{path} is a hard link, perhaps to a file outside, so it was not kept"
        run.findings.report(Fault(Code.EXPECTED_FILE_MISSING, detail=detail))
    # A file that may hide a secret is not copied out. Its digest alone reveals nothing.
    elif not (result.in_doubt and run.options.evidence):
        with _open(run, node) as file:
            keeping.keep(run, path, listed, file.fileno(), partial(check_time, run.waiting))
