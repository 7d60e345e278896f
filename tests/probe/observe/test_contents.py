"""Secrets in files that do not last: where they are looked for, and when the search admits less."""

import ctypes
import errno
import mmap
import os
from pathlib import Path

import pytest

from tests.probe.observe.rig import error_of, failing, libc, unreadable
from tests.support import container

pytestmark = pytest.mark.confined

TOKEN = "made-up-token-4f9a1c77e2"
TRANSIENT, INCOMPLETE = ["SECRET_IN_TRANSIENT_FILE"], ["SECRET_SCAN_INCOMPLETE"]


def unnamed(folder="."):
    return os.open(folder, os.O_TMPFILE | os.O_RDWR)


def nameless(name):
    descriptor = os.open(name, os.O_CREAT | os.O_RDWR)
    os.unlink(name)
    return descriptor


def test_an_unnamed_file_under_an_allowance_is_searched_and_uses_it(rig):
    rig.confine(TOKEN, writable=((str(rig.outside), 0),))
    assert rig.run(lambda: os.write(unnamed(rig.outside), TOKEN.encode())) == TRANSIENT
    assert rig.used == [0]


def test_an_unnamed_file_that_a_workspace_asks_of_tmp_is_searched(rig):
    def write():
        assert error_of(lambda: os.write(unnamed("/tmp"), TOKEN.encode())) == 0

    rig.confine(TOKEN, workspace=True)
    assert rig.run(write) == TRANSIENT


def test_a_secret_that_an_unnamed_file_loses_is_found(rig):
    def lose():
        os.write(descriptor := unnamed(), TOKEN.encode())
        os.ftruncate(descriptor, 1)

    rig.confine(TOKEN)
    assert rig.run(lose) == TRANSIENT


def test_a_secret_that_stays_in_its_file_is_left_to_the_final_scan(rig):
    def keep():
        Path("a").write_text(TOKEN)
        os.link("a", "b")
        os.unlink("b")
        os.ftruncate(os.open("../work/a", os.O_RDWR), 99)
        assert error_of(os.rename, "absent", "a") == errno.ENOENT
        assert error_of(os.rmdir, "a") == errno.ENOTDIR

    rig.confine(TOKEN)
    assert rig.run(keep) == []


def test_only_paths_under_an_allowance_are_noted_for_the_final_scan(rig, world):
    def write():
        for path in ("../work/inside", os.devnull, rig.outside / "file"):
            Path(path).write_text("x")
        (rig.outside / "folder").mkdir()
        assert error_of(open, rig.outside / "theirs", "x") == errno.EEXIST

    (rig.outside / "theirs").touch()
    rig.confine(TOKEN, writable=((str(world.path), 0),))
    assert rig.run(write) == []
    noted = rig.observer.contents.allowed_writes.paths
    assert set(noted) == {f"{rig.outside}/file", f"{rig.outside}/folder"}


def test_a_nameless_file_is_searched_at_the_end_though_a_stranger_still_holds_it(rig):
    rig.confine(TOKEN)
    with (rig.root / "work/a").open("w"):
        assert rig.run(lambda: os.write(nameless("a"), TOKEN.encode())) == TRANSIENT


def test_a_removed_file_that_cannot_be_unpacked_is_said_not_to_be_searched(rig):
    (rig.root / "work/a").write_bytes(bytes.fromhex("28b52ffd045819000068690a343d5092"))
    rig.confine(TOKEN)
    assert rig.run(lambda: os.unlink("a")) == INCOMPLETE


@pytest.mark.parametrize("leases", [True, False])
def test_a_nameless_file_is_held_until_it_is_closed_and_no_longer(rig, monkeypatch, leases):
    def work():
        kept = nameless("kept")
        for _ in range(3):
            os.close(nameless("brief"))
        os.write(kept, TOKEN.encode())

    monkeypatch.setattr("probe.observe.leaks.MAX_HELD", 2)
    if not leases:
        monkeypatch.setattr("fcntl.fcntl", failing(errno.EINVAL))
    rig.confine(TOKEN)
    assert rig.run(work) == TRANSIENT


def map_and_remove():
    os.ftruncate(descriptor := os.open("a", os.O_CREAT | os.O_RDWR), 99)
    libc.mmap.restype = ctypes.c_void_p
    address = libc.mmap(None, 99, mmap.PROT_WRITE, mmap.MAP_SHARED, descriptor, 0)
    os.close(descriptor)
    os.unlink("a")
    return address


def test_a_nameless_file_that_is_only_mapped_is_held_too(rig):
    def work():
        address = map_and_remove()
        ctypes.memmove(address, TOKEN.encode(), len(TOKEN))

    rig.confine(TOKEN)
    assert rig.run(work) == TRANSIENT


def test_a_secret_in_a_command_line_is_found(rig):
    rig.confine(TOKEN)
    assert rig.run(lambda: os.execv("/bin/true", ["true", TOKEN])) == ["SECRET_IN_ARGUMENTS"]


def test_a_command_line_that_cannot_be_read_is_said_not_to_be_searched(rig, monkeypatch):
    rig.confine(TOKEN)
    unreadable(monkeypatch)
    assert rig.run(lambda: os.execv("/bin/true", ["true"])) == INCOMPLETE


@pytest.mark.namespace
@pytest.mark.skipif(os.geteuid() != 0, reason="needs root, to mount an overlay")
def test_on_an_overlay_a_mapped_file_is_held_while_many_others_come_and_go(rig):
    def work():
        address = map_and_remove()
        for _ in range(300):
            os.mknod("b")
            os.unlink("b")
        ctypes.memmove(address, TOKEN.encode(), len(TOKEN))

    with container.overlaid(rig.root / "work"):
        rig.confine(TOKEN)
        assert rig.run(work) == TRANSIENT
