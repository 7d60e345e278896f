"""What a copy holds, and which paths in it are rewritten."""

import os

import pytest

from probe.workspace import copier
from probe.workspace.relocation import Relocation
from probe.workspace.stage import Unavailable
from tests.probe.workspace.space import put, tree


@pytest.mark.parametrize(
    ("text", "moved"),
    [
        ("/p", "M/p"),
        ("A=/p/a:/p/b '/p'", "A=M/p/a:M/p/b 'M/p'"),
        ("-I/p/a file:///p", "-IM/p/a file://M/p"),
        ("/p2 /p.old /q/p ./p ~/p", "/p2 /p.old /q/p ./p ~/p"),
        ("/p/root/home /p/root2", "/p/root/home M/p/root2"),
    ],
)
def test_only_whole_paths_in_a_copied_folder_move(text, moved):
    relocate = Relocation(["/p"], "/p/root")
    assert relocate(relocate(text)) == moved.replace("M", "/p/root/workspace/copy")


def copied(world, left_out=(), linked=()):
    mirror = f"{world.tmp}/workspace/copy"
    work = copier.Copier(mirror, Relocation([str(world.project)], str(world.tmp)), lambda *_: None)
    work.measure(str(world.project), left_out, linked)
    work.copy()
    return f"{mirror}{world.project}"


def test_generated_files_and_links_are_rewritten_and_no_others(world):
    real = str(world.project)
    moved = ["v/pyvenv.cfg", "v/bin/tool", "v/lib/site-packages/a.pth", ".git/config"]
    kept = {"notes": real, "v/bin/binary": f"\0{real}", "v/bin/large": real.ljust(2**24 + 1)}
    put(real, dict.fromkeys(moved, real) | kept | {"link": f"-> {real}/notes"})
    put(real, {"out/a": "", "held/a": "", "t.cpython-311-pytest-9.pyc": "", "t.pyc": ""})
    os.mkfifo(f"{real}/pipe")
    os.chmod(f"{real}/held", 0o750)
    os.utime(f"{real}/v", (1, 1))
    top = copied(world, [f"{real}/out/a"], [f"{real}/.git"])
    found = {name: content for name, (_, content) in tree(top).items() if content is not False}
    assert {name: len(found.pop(name)) for name in kept} == {n: len(t) for n, t in kept.items()}
    assert {name: os.fsdecode(content) for name, content in found.items()} == {
        **dict.fromkeys(moved[:3], top),
        "link": f"{top}/notes",
        ".git": f"{real}/.git",
        **dict.fromkeys(["held/a", "t.pyc"], ""),
    }
    assert not os.path.lexists(f"{top}/pipe")
    assert (os.stat(f"{top}/held").st_mode & 0o777, os.stat(f"{top}/v").st_mtime) == (0o750, 1)


def test_too_many_files_are_refused(world, monkeypatch):
    monkeypatch.setattr(copier, "MAX_ENTRIES", 2)
    put(world.project, {"a": "", "b": ""})
    with pytest.raises(Unavailable, match="too large"):
        copied(world)


def test_a_disk_without_room_is_refused_before_it_is_filled(world, disk):
    put(world.project, {"large": bytes(2**20)})
    disk(world.tmp)
    with pytest.raises(Unavailable, match="no room"):
        copied(world)
    assert not any(content for _, content in tree(world.tmp).values())


def test_another_error_is_not_taken_for_a_full_disk(world):
    put(world.path, {"project/a": "", f"tmp/workspace/copy{world.project}/a": ""})
    with pytest.raises(FileExistsError):
        copied(world)
