"""Which outside writes would fail anyway. These tests only ask; they write nothing outside."""

import errno
import os
import sys
from contextlib import contextmanager

import pytest

from probe.observe import doomed
from probe.observe.paths import Target
from probe.rules.paths import Area, PathRules
from probe.rules.verdict import Verdict
from receipts.codes import Code
from tests.support.world import NOBODY, is_root

RULES = PathRules(root="/no-root", doomed=0)


def error_of(path, change="content", state="missing", rules=RULES, **more):
    verdict = Verdict(None, Code.OUTSIDE_WRITE, "system", str(path))._replace(**more)
    return doomed.error_of(rules, verdict, change, [Target(str(path), state)])


@contextmanager
def as_user(user):
    os.setresuid(user, user, 0)
    try:
        yield
    finally:
        os.setresuid(0, 0, 0)


def test_only_a_plain_outside_write_is_excused_and_only_where_the_rules_say(tmp_path):
    path = tmp_path / "missing/x"
    assert error_of(path, state="unreachable") == errno.ENOENT
    assert error_of(path, state="unreachable", rules=RULES._replace(doomed=None)) is None
    assert error_of(path, state="unreachable", place="protected") is None
    assert error_of(path, state="unreachable", code=Code.PROTECTED_READ) is None
    assert error_of(tmp_path / "x") is None


def test_nobody_can_make_or_remove_an_entry_of_proc():
    own = f"/proc/{os.getpid()}"
    assert error_of(f"{own}/x", "entry") == errno.ENOENT
    assert error_of(f"{own}/comm", "entry") == errno.EACCES
    assert error_of(f"{own}/comm") is None


def test_in_doubt_a_write_is_a_real_one(tmp_path):
    assert error_of(tmp_path / "vanished/x") is None


@pytest.mark.namespace
def test_a_read_only_mount_dooms_a_write_unless_it_is_a_views():
    folder = os.path.realpath(sys.prefix)  # The layer of the tests has made it read-only.
    assert error_of(f"{folder}/x") == errno.EROFS
    for area, error in ((Area(folder), None), (Area(folder, real=folder), errno.EROFS)):
        assert error_of(f"{folder}/x", rules=RULES._replace(areas=[area])) == error


@pytest.mark.skipif(not is_root(), reason="needs root, to give files to two users")
def test_only_its_owner_can_change_a_files_mode(world):
    world.path.chmod(0o755)
    for name, owner in (("own", NOBODY), ("other", 0)):
        (world.outside / name).touch(0o444)
        os.chown(world.outside / name, owner, owner)
    with as_user(NOBODY):
        found = [error_of(world.outside / n, "metadata") for n in ("own", "other", "absent")]
    assert found == [None, errno.EPERM, errno.EACCES]
