"""The compiled fast path decides as the Python shortcut does, and shares the warden fairly."""

import ctypes
import errno
import mmap
import os
import random
import shutil
import tempfile
from collections import Counter
from functools import cache
from pathlib import Path
from unittest.mock import Mock

import pytest

from probe.kernel.architecture import NATIVE
from probe.kernel.seccomp import NOTIFICATION
from probe.kernel.syscalls import AT_FDCWD, TRAPPED
from probe.rules.paths import Area, PathRules
from probe.warden.keeper import Streams
from receipts.codes import Code
from scripts.compile import build
from tests.probe.observe.rig import Rig, error_of, in_python_alone, libc, syscall
from tests.support import needs

pytestmark = pytest.mark.confined

WRITE = os.O_WRONLY | os.O_CREAT
FOLDERS = [
    *("tmp/home", "tmp/home/twin", "tmp/home/guarded", "tmp/home/closed", "tmp/homely"),
    *("tmp/work", "tmp/work/folder", "tmp/forbidden", "tmp/unshown", "tmp", "tmp-beside"),
    *("outside", "outside/protected", "outside/hidden", "outside/view", "outside/view/guarded"),
]
NAMES = [
    *["file", "new", "other"] * 3,
    "folder",
    "link",
    "out",
    "dangling",
    "pipe",
    "...",
    "é\udcff",
]
DETOURS = [".", "..", "", "link", "out", "file", "new", "folder", "n" * 256]
OPEN_FLAGS = [os.O_WRONLY, os.O_RDWR, os.O_CREAT, os.O_TRUNC, os.O_EXCL, os.O_NOFOLLOW]
OPEN_FLAGS += [os.O_DIRECTORY, os.O_TMPFILE, os.O_APPEND]
ON_PATHS = [n for n, call in TRAPPED.items() if call.operands and call.operands[0].path is not None]


@cache
def built():
    """From today's source, so these tests also run where the checkout has no binary."""
    with tempfile.TemporaryDirectory() as folder:
        return ctypes.CDLL(str(build(Path(folder))))


@pytest.fixture
def library(monkeypatch):
    needs.program("cc")
    monkeypatch.setattr("probe.observe.compiled.library", built)
    return built()


def lay_out(world):
    """Folders of every kind, each with entries of every kind. Returns the rules for them."""
    top = world.tmp.parent
    assert (world.tmp, world.outside) == (top / "tmp", top / "outside")
    for folder in (top / name for name in FOLDERS):
        (folder / "folder").mkdir(parents=True, exist_ok=True)
        (folder / "file").write_text("text")
        os.utime(folder / "file", ns=(0, 1_234_567_890_123))
        os.mkfifo(folder / "pipe")
        for name, target in (("link", "file"), ("out", world.outside), ("dangling", "missing")):
            (folder / name).symlink_to(target)
    return {
        "protected": (f"{top}/outside/protected", f"{top}/real/guarded", str(world.tmp / "work")),
        "hidden": (f"{top}/outside/hidden",),
        "twins": ((f"{top}/tmp/home/twin", f"{top}/outside/protected"),),
        "forbidden": ("/tmp/*",),
        "areas": [
            Area(f"{top}/tmp/home/closed", "~/closed", disposable=False),
            Area(f"{top}/tmp/home", "~", real=f"{top}/real"),
            Area(f"{top}/outside/view", ".", real=f"{top}/real"),
            Area(f"{top}/tmp/forbidden", "/tmp"),
            Area(f"{top}/tmp/unshown"),
            Area(f"{top}/tmp", "{root}"),
        ],
    }


def random_call(chance, top, handles, numbers):
    """A call's number and six arguments, with bytes for each path."""
    call = TRAPPED[number := chance.choice(numbers)]
    words = [0] * 6
    for folder, position in call.operands:
        if folder is not None:
            words[folder] = chance.choice([AT_FDCWD, AT_FDCWD & 0xFFFFFFFF, *handles])
        if position is not None:
            start = chance.choice(["", "./", *[f"{top}/{chance.choice(FOLDERS)}/"] * 3])
            names = [*chance.choices(DETOURS, k=chance.choice([0, 0, 0, 1])), chance.choice(NAMES)]
            path = start + "/".join(names).lstrip("/") + chance.choice([*[""] * 20, "/", "/."])
            words[position] = os.fsencode(path if chance.random() < 0.95 else start[:-1])
    if call.family == "open" and call.flags:
        for flag in chance.sample(OPEN_FLAGS, chance.randrange(4)):
            words[call.flags] |= flag
    return number, words


class Pair:
    """Asks both about a call as if this process had made it. No call is really made."""

    def __init__(self, library, rules):
        from probe.observe.fast_path import FastPath
        from probe.observe.shortcut import Shortcut

        self.library, self.notes = library, []
        journal = Mock(before_seen_change=lambda *note: self.notes.append(note))
        self.shortcut = Shortcut(rules, journal)
        self.fast = FastPath(library, self.shortcut, journal)

    def agree(self, number, words):
        """Whether they clear it, and their notes."""
        texts = {w: ctypes.create_string_buffer(w) for w in words if isinstance(w, bytes)}
        arguments = [ctypes.addressof(texts[w]) if w in texts else w % 2**64 for w in words]
        self.notes = []
        known = number in TRAPPED
        python = known and self.shortcut.clears(7, os.getpid(), TRAPPED[number], arguments)
        expected, self.notes = self.notes, []
        NOTIFICATION.pack_into(self.fast._call, 0, 1, os.getpid(), number, *arguments)
        self.fast._batch.note_count = self.fast._batch.path_bytes = 0
        self.library.probe_clears.restype = ctypes.c_bool
        cleared = self.library.probe_clears(*self.fast._given)
        if self.fast._batch.note_count:
            self.fast._tell_journal(7)
        assert (cleared, self.notes) == (python, expected), (TRAPPED.get(number), words)
        return cleared, self.notes


@pytest.mark.parametrize("forbids", [False, True])
@pytest.mark.parametrize("track_secrets", [False, True])
def test_both_clear_the_same_random_calls_with_the_same_notes(
    library, world, monkeypatch, track_secrets, forbids
):
    """While anything is forbidden, neither clears a change in an area that is not shown."""
    top, chance, counts = world.tmp.parent, random.Random(2 * forbids + track_secrets), Counter()
    rules = PathRules(str(world.tmp), track_secrets=track_secrets, **lay_out(world))
    pair = Pair(library, rules if forbids else rules._replace(forbidden=()))
    (top / "tmp/gone").mkdir()
    handles = [os.open(top / name, os.O_PATH) for name in (*FOLDERS, "tmp/file", "tmp/gone")]
    handles += os.pipe()
    (top / "tmp/gone").rmdir()
    moves_and_opens = [n for n in ON_PATHS if TRAPPED[n].family in ("open", "rename")]
    numbers = [*TRAPPED, *ON_PATHS, *moves_and_opens * 10]
    for folder in FOLDERS:
        monkeypatch.chdir(top / folder)
        for _ in range(600):
            number, words = random_call(chance, top, [*handles, 999, -1], numbers)
            counts[TRAPPED[number].family, pair.agree(number, words)[0]] += 1
    for handle in handles:
        os.close(handle)
    for family in ("open", "create", "remove", "rename", "link", "metadata", "truncate"):
        assert counts[family, True] and counts[family, False], counts


def test_both_agree_at_the_edges(library, world, monkeypatch):
    pair = Pair(library, PathRules(str(world.tmp), **lay_out(world)))

    def opens(path, flags=WRITE):
        return pair.agree(NATIVE.numbers["openat"], [AT_FDCWD, path, flags, 0, 0, 0])[0]

    monkeypatch.chdir(world.tmp)
    assert [opens((b"nn/" * 200)[: size - 1] + b"n") for size in (511, 512)] == [True, False]
    assert not any(opens(path) for path in (0, 1, 2**64 - 1, b"", b"./", b"././new"))
    assert not opens(b"/dev/shm/new", os.O_RDONLY) and not opens(b"/", os.O_RDONLY)
    for number in (-1, 2**31 - 1, max(TRAPPED) + 1, *set(range(500)) - set(TRAPPED)):
        assert not pair.agree(number, [AT_FDCWD, b"new", WRITE, 0, 0, 0])[0]

    pages = mmap.mmap(-1, 2 * mmap.PAGESIZE)
    end = ctypes.addressof(ctypes.c_char.from_buffer(pages)) + mmap.PAGESIZE
    assert libc.mprotect(ctypes.c_void_p(end), ctypes.c_size_t(mmap.PAGESIZE), 0) == 0
    for text, is_whole in ((b"new\0", True), (b"news", False)):
        pages[mmap.PAGESIZE - 4 : mmap.PAGESIZE] = text
        assert opens(end - 4) == is_whole

    cleared = []
    for _ in range(45):  # Past PATH_MAX.
        os.mkdir("d" * 99)
        os.chdir("d" * 99)
        cleared += [opens(b"new"), opens(b"nn/" * 170 + b"n")]
    assert cleared[:2] == [True, True] and cleared[-2:] == [False, False]
    os.chdir("/")
    assert not opens(os.fsencode(world.tmp / "new")[1:])


def test_a_missing_path_is_not_looked_up_again_for_its_note(library, world, monkeypatch):
    pair = Pair(library, PathRules(str(world.tmp), areas=[area := Area(str(world.tmp), "~")]))
    monkeypatch.setattr("probe.observe.shortcut.state_at", lambda _: 2)
    path = f"{world.tmp}/new"
    found = pair.agree(NATIVE.numbers["mkdirat"], [AT_FDCWD, path.encode(), 0, 0, 0, 0])
    assert found == (True, [(7, area, path, None)])


def test_a_failure_to_receive_is_not_taken_for_a_call(library, world):
    pair, job = Pair(library, PathRules(str(world.tmp))), Mock(keeper=1)
    with open(os.devnull) as no_listener:
        job.listener.descriptor = no_listener.fileno()
        assert error_of(pair.fast.receive, job, ()) == errno.ENOTTY
    job.listener.count.assert_not_called()


def whole_run(world, secret, without):
    """All that comes of a seeded program: each call's result, the findings and the footprint."""
    top, rig = world.tmp.parent, Rig(world)
    rules = lay_out(world)
    rules["areas"].pop(2)  # Landlock would not let the view be written.
    rig.confine(secret, without=without, **rules)
    names = ("openat", "mkdirat", "unlinkat", "renameat2", "linkat", "truncate")
    numbers = [number for number, call in TRAPPED.items() if call.name in names]

    def program():
        chance, results = random.Random(1), []
        handles = [os.open(top / name, os.O_PATH) for name in ("tmp/home", "outside")]
        os.chdir(top / "tmp/homely")
        for _ in range(600):
            number, words = random_call(chance, top, handles, numbers)
            if (name := TRAPPED[number].name) == "openat":
                words[2:4] = words[2] | os.O_NONBLOCK, 0o700
            elif name == "mkdirat":
                words[2] = 0o700
            results.append(syscall(name, *words))
        Path(top, "tmp/results").write_text(repr(results))

    try:
        rig.run(program)
    finally:
        rig.close()
    (totals,) = (event for event in rig.events if hasattr(event, "traces"))
    seen = {(each.code, each.target) for each in rig.seen}
    found = (top / "tmp/results").read_text(), seen, sorted(totals.traces.files)
    for folder in (world.tmp, world.outside, top / "tmp-beside"):
        shutil.rmtree(folder)
        folder.mkdir()
    assert totals.cancelled_calls == 0
    return found


@pytest.mark.parametrize(
    ("secret", "without"), [(None, ()), ("a-made-up-secret", ()), (None, ("truncation",))]
)
def test_a_random_program_gets_the_same_verdicts_and_footprint(
    library, world, monkeypatch, secret, without
):
    monkeypatch.setattr("probe.observe.journal.TICK_NS", 10**12)  # So no result hangs on a clock.
    compiled = whole_run(world, secret, without)
    in_python_alone(monkeypatch)
    assert whole_run(world, secret, without) == compiled
    _, seen, files = compiled
    assert {Code.OUTSIDE_WRITE, Code.FORBIDDEN_CHANGE} <= {code for code, _ in seen}
    assert len(files) > 10


@pytest.mark.parametrize("stem", ["", "n" * 240], ids=["many notes", "long paths"])
def test_no_call_is_lost_between_batches_and_none_goes_through_python(library, rig, stem):
    rig.confine(areas=[Area(str(rig.root), "{root}")])
    rig.observer._shortcut.clears = asked = Mock(return_value=False)

    def program():
        for number in range(700):
            os.close(os.open(f"{stem}{number}", WRITE))
            os.rename(f"{stem}{number}", f"{stem}{number}.moved")
        error_of(os.mkdir, rig.outside / "new")

    assert rig.run(program) == [Code.OUTSIDE_WRITE]
    (totals,) = (event for event in rig.events if hasattr(event, "traces"))
    ends = Counter((path.endswith(".moved"), *rest) for _, path, *rest in totals.traces.files)
    assert ends == {(False, False, False, False): 700, (True, False, True, False): 700}
    assert totals.cancelled_calls == 0
    assert not {"openat", "rename", "renameat"} & {c.args[2].name for c in asked.call_args_list}


def test_a_job_that_never_pauses_starves_neither_another_nor_a_time_limit(library, rig):
    rig.confine()
    done = rig.root / "done"

    def endless():
        while not done.exists():
            error_of(os.mkdir, rig.root / "folder")
        return 0

    def other():
        for number in range(100):
            os.mkdir(rig.root / str(number))
        return 0

    first = rig.jobs.start(0, "job", None, endless, Streams({}))
    rig.jobs.pump(lambda: first.pid and first.watched)
    assert not rig.jobs.pump(lambda: False, 0.05)
    second = rig.jobs.start(1, "job", None, other, Streams({}))
    rig.jobs.pump(lambda: second.empty)
    assert (first.code, second.code) == (None, 0)
    done.touch()
    rig.jobs.pump(lambda: not rig.jobs._handlers)
    assert first.code == 0
