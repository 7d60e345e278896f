"""The verdict on a file call, and what is prepared and noted for it. No call is really made."""

import ctypes
import errno
import os
from unittest.mock import Mock

import pytest

from probe.kernel.syscalls import AT_FDCWD, CALLS, RENAME_NOREPLACE
from probe.observe import mapped
from probe.observe.journal import Journal
from probe.root import layout
from probe.rules.paths import Area, PathRules
from probe.rules.verdict import PROCEED, Verdict
from tests.probe.observe.rig import unreadable
from tests.probe.observe.test_mapped import write_unseen
from tests.probe.workspace.space import put

pytestmark = pytest.mark.confined

UNNAMED, NEW = os.O_TMPFILE | os.O_RDWR, os.O_RDWR | os.O_CREAT | os.O_EXCL


class Judge:
    """Asks about a call as if this process had made it, as job 1."""

    def __init__(self, rules):
        from probe.observe.files import Files

        self.journal = Journal()
        self.files = Files(rules, None, self.journal)

    def ask(self, name, *words):
        from probe.observe.call import Call

        held = [w if isinstance(w, int) else ctypes.create_string_buffer(os.fsencode(w))
                for w in words]  # fmt: skip
        arguments = [w if isinstance(w, int) else ctypes.addressof(w) for w in held]
        call = Call(Mock(number=1), 0, os.getpid(), CALLS[name], [*arguments, 0, 0, 0, 0, 0])
        return self.files.judge(call)

    def open(self, path, flags):
        return self.ask("openat", AT_FDCWD, path, flags, 0o600)

    def move(self, old, new, flags=0):
        return self.ask("renameat2", AT_FDCWD, old, AT_FDCWD, new, flags)


@pytest.fixture
def under(world):
    """Makes a judge with these path rules."""
    layout.furnish(str(world.tmp))
    made = []

    def make(**rules):
        made.append(Judge(PathRules(str(world.tmp), **rules)))
        return made[-1]

    yield make
    for judge in made:
        os.close(judge.files.shm._folder)


@pytest.fixture
def view(world, under):
    """A judge in a workspace whose project has a protected file."""
    put(world.project, {"holder/key": "", "plain/file": "", "file": ""})
    area = Area(str(world.project), ".", real=str(world.project))
    return under(workspace=True, areas=[area], protected=(f"{world.project}/holder/key",))


def test_a_shared_file_is_copied_for_a_write_and_not_for_a_read(world, under):
    put(world.outside, {"file": "real"})
    (own := world.tmp / "tool").symlink_to(world.outside)
    judge = under(linked=[Area(str(own), "~/tool", real=str(world.outside))])
    assert (judge.open(own / "file", os.O_RDONLY), own.is_symlink()) == (PROCEED, True)
    assert judge.open(own / "file", os.O_WRONLY) == PROCEED
    assert ((own / "file").resolve(), (own / "file").read_text()) == (own / "file", "real")


def test_reading_a_package_in_the_shared_cache_of_uv_gives_it_real_folders(world, under):
    put(world.outside, {"archive-v0/package/inner/file": ""})
    (own := world.tmp / "uv").mkdir()
    (own / "archive-v0").mkdir()
    (package := own / "archive-v0/package").symlink_to(world.outside / "archive-v0/package")
    judge = under(linked=[Area(str(own), "~/.cache/uv", real=str(world.outside))])
    assert judge.open(package, os.O_RDONLY) == PROCEED
    assert (package / "inner").resolve() == package / "inner"


def test_an_unnamed_file_is_an_outside_write_except_in_the_tmp_of_a_workspace(world, under):
    assert getattr(under().open("/tmp", UNNAMED), "code", None) == "OUTSIDE_WRITE"
    elsewhere = under(workspace=True).open(world.outside, UNNAMED)
    assert getattr(elsewhere, "code", None) == "OUTSIDE_WRITE"


def test_a_workspace_with_a_tmp_of_its_own_keeps_an_unnamed_file_there(under):
    assert under(workspace=True, areas=[Area("/tmp", "/tmp")]).open("/tmp", UNNAMED) == PROCEED


def test_no_other_open_of_a_protected_tmp_is_excused_in_a_workspace(under):
    judge = under(workspace=True, protected=("/tmp",))
    assert judge.open("/tmp", os.O_WRONLY).code == "PROTECTED_READ"


@pytest.fixture
def digests(monkeypatch):
    """Every file system hides a mapped write. Shows which files were read because of that."""
    monkeypatch.setattr(mapped, "hides_writes", lambda _: True)
    monkeypatch.setattr(mapped, "digest", reads := Mock(wraps=mapped.digest))
    return reads


def test_a_write_that_moves_no_time_is_in_the_footprint(world, view, digests):
    (file := world.project / "file").write_text("old")
    assert view.open(file, os.O_RDWR) == PROCEED
    write_unseen(file, b"new")
    assert view.journal.cut().files == [(1, "./file", True, True, False)]


def test_a_file_is_not_read_whole_for_an_open_that_cannot_map_old_content(world, under, digests):
    put(world.outside, {"log": "old"})
    area = Area(str(world.outside), "out", disposable=False)
    judge = under(areas=[area], writable=((str(world.outside), 0),))
    assert judge.open(world.outside / "log", os.O_WRONLY | os.O_APPEND) == Verdict(allowance=0)
    assert judge.open(world.outside / "log", NEW) == Verdict(errno.EEXIST)
    assert judge.open(world.outside / "new", NEW) == Verdict(allowance=0)
    assert digests.call_args_list == []


def test_a_job_that_was_refused_is_not_charged_with_a_neighbours_change(world, view):
    key = world.project / "holder/key"
    assert view.open(key, os.O_WRONLY).code == "OUTSIDE_WRITE"
    key.write_text("a neighbour's")
    assert view.journal.cut().files == []


def test_only_a_program_that_may_run_is_in_the_footprint(world, view):
    assert view.ask("execve", world.project / "file") == PROCEED
    assert view.ask("execve", world.project / "holder/key").code == "PROTECTED_READ"
    assert view.journal.cut().programs == [(1, "file")]


def test_a_missing_program_is_left_to_the_kernel_only_if_nothing_is_protected(world, under):
    """The file could appear between the verdict and the call."""
    missing = world.outside / "program"
    assert under().ask("execve", missing) == PROCEED
    assert under(protected=(str(world.outside),)).ask("execve", missing) == Verdict(errno.ENOENT)


def test_a_program_whose_name_is_hidden_is_listed_but_a_bad_address_is_not(under, monkeypatch):
    judge = under()
    assert (judge.ask("execve", 1), judge.journal.cut().programs) == (PROCEED, [])
    unreadable(monkeypatch)
    assert judge.ask("execve", "/bin/true") == PROCEED
    assert judge.journal.cut().programs == [(1, "(unreadable)")]


def test_a_folder_cannot_take_a_protected_file_with_it(world, view):
    verdict = view.move(world.project / "holder", world.project / "moved")
    assert (verdict.error, verdict.code) == (errno.EACCES, "OUTSIDE_WRITE")
    assert verdict.target == f"{world.project}/holder/key"


def test_a_move_in_a_workspace_that_fails_anyway_is_left_to_the_kernel(world, view):
    assert view.move(world.project / "holder", world.project / "absent/moved") == PROCEED


def test_only_a_folder_of_a_workspace_that_will_move_is_made_movable(
    world, under, view, monkeypatch
):
    copied = []
    monkeypatch.setattr("probe.observe.copy_up.make_movable", lambda _, path: copied.append(path))
    monkeypatch.chdir(world.project)
    assert under().move(world.tmp / layout.WORK, world.tmp / "moved") == PROCEED
    assert view.move("file", "moved") == view.move("plain", "file", RENAME_NOREPLACE) == PROCEED
    assert view.move("holder", "moved").code == "OUTSIDE_WRITE"
    assert copied == []
    assert view.move("plain", "moved") == PROCEED
    assert copied == [f"{world.project}/plain"]
