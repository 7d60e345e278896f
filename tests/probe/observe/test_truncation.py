"""Where Landlock cannot deny truncation, the observer does, and the receipt says so.

These rules leave the right to truncate unhandled, so any kernel acts as Linux 6.1 does.
"""

import errno
import os
import struct
import sys

import pytest

from probe.kernel import support
from probe.kernel.syscalls import AT_FDCWD
from receipts import claims
from tests.probe.observe.rig import as_on_6_1, error_of, failing, syscall

pytestmark = pytest.mark.confined


def by_descriptor(path):
    return f"/proc/self/fd/{os.open(path, os.O_RDONLY)}"


def by_link(path):
    os.symlink(path, name := f"link-{os.urandom(4).hex()}")
    return name


def open2(path, flags):
    return syscall("openat2", AT_FDCWD, os.fsencode(path), struct.pack("3Q", flags, 0, 0), 24)


FORMS = {
    "truncate": lambda path: error_of(os.truncate, path, 0),
    "read-only": lambda path: error_of(os.open, path, os.O_RDONLY | os.O_TRUNC),
    "mode 3": lambda path: error_of(os.open, path, os.O_ACCMODE | os.O_TRUNC),
    "creating": lambda path: error_of(os.open, path, os.O_CREAT | os.O_TRUNC),
    "writing": lambda path: error_of(os.open, path, os.O_WRONLY | os.O_TRUNC),
    "openat2": lambda path: open2(path, os.O_TRUNC),
}
each_form = pytest.mark.parametrize("empty", FORMS.values(), ids=FORMS)


def precious(path):
    path.parent.mkdir(exist_ok=True)
    path.write_text("precious")
    return path


@each_form
@pytest.mark.parametrize("spell", [str, by_descriptor, by_link])
def test_an_outside_file_keeps_its_content(rig, empty, spell):
    def call():
        assert empty(spell(file)) == errno.EACCES

    file = precious(rig.outside / "file")
    rig.confine(without=["truncation"])
    assert (rig.run(call), file.read_text()) == (["OUTSIDE_WRITE"], "precious")


@each_form
def test_an_attempt_that_is_no_finding_is_denied_too(rig, empty):
    def calls():
        assert empty(tolerated) == empty(harmless) == errno.EACCES
        assert empty(f"/proc/{os.getpid()}/fd/2") == 0  # A memfd.

    tolerated, harmless = (
        precious(rig.outside / "file"),
        precious(rig.outside / "__pycache__/a.pyc"),
    )
    rig.confine(without=["truncation"], tolerated=((str(tolerated), 0),))
    assert rig.run(calls) == []
    assert tolerated.read_text() == harmless.read_text() == "precious"


@each_form
def test_a_file_of_the_root_or_of_an_allowance_is_emptied(rig, empty):
    def calls():
        assert empty(by_link(own)) == empty(allowed) == 0
        assert empty("/dev/null") in (0, errno.EINVAL)

    own, allowed = precious(rig.root / "work/own"), precious(rig.outside / "file")
    rig.confine(without=["truncation"], writable=((str(rig.outside), 0),))
    assert (rig.run(calls), own.read_text(), allowed.read_text()) == ([], "", "")


def test_a_link_that_cannot_be_followed_is_not_taken_for_a_file_of_the_root(rig, monkeypatch):
    def call():
        assert error_of(os.truncate, "link", 0) == errno.EACCES

    (rig.root / "work/link").symlink_to(file := precious(rig.outside / "file"))
    monkeypatch.setattr("probe.observe.resolve._look", failing(errno.EIO))
    rig.confine(without=["truncation"])
    assert (rig.run(call), file.read_text()) == (["EVIDENCE_UNAVAILABLE"], "precious")


def test_an_open_for_writing_that_cannot_be_followed_is_left_to_landlock(rig, monkeypatch):
    def call():
        assert error_of(os.open, "link", os.O_WRONLY | os.O_TRUNC) == 0

    (rig.root / "work/link").symlink_to(own := precious(rig.root / "work/own"))
    monkeypatch.setattr("probe.observe.resolve._look", failing(errno.EIO))
    rig.confine(without=["truncation"])
    assert (rig.run(call), own.read_text()) == ([], "")


def test_an_outside_file_that_has_been_removed_keeps_its_content(world):
    with precious(world.outside / "file").open() as held:
        (world.outside / "file").unlink()
        code = [sys.executable, "-c", "import os; os.truncate('/dev/stdin', 0)"]
        outcome = world.run("run", "--", *code, stdin=held, env=as_on_6_1(world))
        assert os.pread(held.fileno(), 99, 0) == b"precious", outcome
    assert "PermissionError" in outcome.stderr


def test_the_receipt_and_its_readers_state_the_limit(world):
    file = precious(world.outside / "file")
    code = [sys.executable, "-c", f"import os; os.truncate({str(file)!r}, 0)"]
    failed = world.run("run", "--", *code, env=as_on_6_1(world))
    assert (failed.error, file.read_text()) == (("OUTSIDE_WRITE", "journey"), "precious"), failed
    clean = world.run("run", "--", "true", env=as_on_6_1(world))
    assert (clean.status, clean.receipt["landlockLacks"]) == (0, ["truncation"]), clean
    assert claims.TRUNCATION.brief in " ".join(clean.stderr.split())
    assert "cannot deny truncation" in " ".join(world.cli("receipts", "show").stdout.split())
    usual = world.run("run", "--", "true")
    assert ("landlockLacks" in usual.receipt) != support.offer().truncation
    assert (claims.TRUNCATION.brief in usual.stderr) != support.offer().truncation


def test_a_file_past_path_max_may_still_be_opened_in_the_usual_ways(rig):
    def calls():
        for _ in range(17):
            os.mkdir("d" * 250)
            os.chdir("d" * 250)
        for flags in (os.O_CREAT, os.O_WRONLY | os.O_TRUNC, os.O_RDWR | os.O_TRUNC):
            assert error_of(os.open, "f" * 255, flags, 0o600) == 0

    rig.confine(without=["truncation"])
    assert rig.run(calls) == []
