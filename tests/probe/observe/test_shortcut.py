"""The shortcut clears the common calls, and leaves every doubtful one to the full judgement."""

import ctypes
import os

import pytest

from probe.kernel.syscalls import AT_FDCWD, CALLS
from probe.observe.paths import PathRules

pytestmark = pytest.mark.confined

WRITE, REPLACE = os.O_WRONLY | os.O_CREAT, os.O_WRONLY | os.O_TRUNC


@pytest.fixture
def clears(world, monkeypatch):
    """Asks about a call as if this process had made it in the root. No call is really made."""
    from probe.observe.journal import Journal
    from probe.observe.shortcut import Shortcut

    root = world.tmp
    monkeypatch.chdir(root)
    (root / "old").touch()
    (root / "link").symlink_to(world.outside)
    pipe = os.pipe()
    handles = {"ROOT": os.open(root, os.O_PATH), "OUTSIDE": os.open(world.outside, os.O_PATH)}
    handles |= {"PIPE": pipe[0]}
    rules = PathRules(str(root), (str(world.home),), twins=((f"{root}/twin", str(world.home)),))

    def ask(name, *words, track_secrets=False):
        words = [handles.get(word, word) for word in words]
        texts = {w: ctypes.create_string_buffer(w.format(w=world).encode()) for w in words
                 if isinstance(w, str)}  # fmt: skip
        arguments = [ctypes.addressof(texts[word]) if word in texts else word for word in words]
        shortcut = Shortcut(rules._replace(track_secrets=track_secrets), Journal())
        return shortcut.clears(0, os.getpid(), CALLS[name], [*arguments, 0, 0, 0, 0, 0])

    yield ask
    for handle in (*handles.values(), pipe[1]):
        os.close(handle)


def test_what_loses_nothing_and_stays_in_the_root_is_cleared(clears):
    for call in [
        ("open", "{w.tmp}/old", WRITE),
        ("open", "./new", REPLACE),
        ("openat", AT_FDCWD, "old", WRITE),
        ("openat", "ROOT", "old", WRITE),
        ("open", "{w.outside}/file", os.O_RDONLY),
        ("creat", "new"),
        ("chmod", "old"),
        ("rename", "old", "new"),
    ]:
        assert clears(*call) and clears(*call, track_secrets=True), call


def test_what_could_lose_or_show_a_secret_is_cleared_only_while_none_is_tracked(clears):
    for call in [
        ("open", "old", REPLACE),
        ("open", "old", os.O_TMPFILE | os.O_WRONLY),
        ("creat", "old"),
        ("unlink", "old"),
    ]:
        assert clears(*call) and not clears(*call, track_secrets=True), call


def test_what_the_footprint_must_look_at_closely_is_not_cleared(clears):
    os.mkdir("folder")
    for call in [
        ("rename", "old", "old"),
        ("rename", "folder", "new"),
        ("execve", "old"),
        ("setxattr", "old"),
    ]:
        assert not clears(*call), call


def test_what_may_leave_the_root_is_not_cleared(clears):
    for call in [
        ("open", "{w.outside}/file", WRITE),
        ("openat", "OUTSIDE", "file", WRITE),
        ("creat", "{w.outside}/file"),
        ("unlinkat", "OUTSIDE", "file", 0),
        ("rename", "old", "{w.outside}/file"),
        ("open", "../outside/file", WRITE),
        ("open", "link/file", WRITE),
        ("open", "{w.home}/key", os.O_RDONLY),
        ("open", "twin/key", os.O_RDONLY),
        ("openat", "PIPE", "file", os.O_RDONLY),
        ("openat", 999, "file", WRITE),
        ("openat2", "OUTSIDE", "{w.tmp}/old"),
        ("open", "x/" * 300, WRITE),
        ("fchmod", "OUTSIDE"),
        ("connect", 0),
    ]:
        assert not clears(*call), call
