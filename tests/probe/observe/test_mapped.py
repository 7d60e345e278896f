"""The digest that shows a write through a memory map, and the journal's use of it."""

import errno
import os
from unittest.mock import Mock

import pytest

from probe.observe import mapped
from probe.observe.journal import Journal
from probe.rules.paths import Area
from tests.probe.observe.rig import failing


def write_unseen(file, text, offset=0):
    before = file.stat()
    with file.open("r+b") as opened:
        os.pwrite(opened.fileno(), text, offset)
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


def test_a_hole_is_skipped_and_equals_zeros_but_the_place_of_data_counts(tmp_path):
    (file := tmp_path / "sparse").touch()
    os.truncate(file, 2**40)
    digests = [mapped.digest(str(file))]
    for text, offset in ((b"\0", 2**38), (b"x", 2**39), (b"\0", 2**39), (b"x", 2**38)):
        write_unseen(file, text, offset)
        digests.append(mapped.digest(str(file)))
    assert [digests.index(each) for each in digests] == [0, 0, 2, 0, 4]


def test_what_cannot_be_read_as_a_file_has_no_digest(tmp_path, monkeypatch):
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / "file").write_text("text")
    assert mapped.digest(str(tmp_path / "pipe")) == mapped.digest(str(tmp_path / "none")) == b""
    monkeypatch.setattr("os.lseek", Mock(side_effect=[OSError(errno.EIO, ""), OSError(6, "")]))
    assert mapped.digest(str(tmp_path / "file")) == b""


@pytest.mark.confined
def test_only_a_file_system_in_memory_or_an_unknown_one_hides_writes(monkeypatch):
    assert mapped.hides_writes("/dev/shm") and not mapped.hides_writes("/proc")
    monkeypatch.setattr("probe.kernel.mounts.is_in_memory", failing(errno.EIO))
    assert mapped.hides_writes("/proc")


@pytest.mark.parametrize("disposable", [True, False])
def test_the_write_is_its_openers_and_only_a_disposable_file_is_touched(tmp_path, disposable):
    journal, area = Journal(), Area(str(tmp_path), ".", disposable=disposable)
    (file := tmp_path / "data").write_text("old")
    os.utime(file, (1, 1))
    for job, text in ((1, b"new"), (1, b"new"), (2, b"new")):
        journal.before_change(job, area, str(file))
        journal.before_mapping(str(file))
        write_unseen(file, text)
    assert journal.cut().files == [(1, "./data", True, True, False)]
    assert (file.stat().st_mtime != 1) == disposable
    assert journal.cut(last=True).files == []


@pytest.mark.parametrize("forbidden", [False, True])
def test_a_file_that_is_listed_already_is_read_again_only_for_a_waiting_report(
    tmp_path, monkeypatch, forbidden
):
    monkeypatch.setattr(mapped, "digest", reads := Mock(wraps=mapped.digest))
    journal, area, file = Journal(), Area(str(tmp_path), "."), tmp_path / "data"
    journal.before_change(1, area, str(file))
    file.write_text("old")
    journal.before_change(1, area, str(file), (report := Mock()) if forbidden else None)
    journal.before_mapping(str(file))
    write_unseen(file, b"new")
    journal.settle_reports()
    assert report.called if forbidden else not reads.called


def test_the_journal_reports_a_mapped_write_for_its_opener_and_not_for_a_later_one(tmp_path):
    journal, area, made = Journal(), Area(str(tmp_path), "."), []
    (file := tmp_path / "data").write_text("old")
    journal.before_change(1, area, str(file), lambda: made.append("writer"))
    journal.before_mapping(str(file))
    write_unseen(file, b"new")
    journal.before_change(1, area, str(file), lambda: made.append("reader"))
    journal.settle_reports()
    assert made == ["writer"]
