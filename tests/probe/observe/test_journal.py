"""The journal charges each change to the job that reached for the path, and reports it once."""

import os
from functools import partial

import pytest

from probe.observe import journal as module
from probe.observe.journal import Journal
from probe.rules.paths import Area


@pytest.fixture
def journal():
    return Journal()


@pytest.fixture
def touching(journal, tmp_path):
    """Announce a change to a name, and return its path."""

    def announce(name, job=1, *report):
        journal.before_change(job, Area(str(tmp_path), "."), str(tmp_path / name), *report)
        return tmp_path / name

    return announce


def test_two_jobs_on_one_path_each_get_their_part(journal, touching):
    touching("a", 1).write_text("1")
    touching("a", 1).write_text("22")
    touching("a", 2).unlink()
    touching("d", 2).mkdir()
    touching("untouched", 2)
    assert journal.cut().files == [
        (1, "./a", False, True, False),
        (2, "./a", True, False, False),
        (2, "./d", False, True, True),
    ]
    touching("d", 1).rmdir()
    assert journal.cut().files == [(1, "./d", True, False, True)]


def test_a_late_write_is_seen_in_the_next_period_or_at_the_end(journal, touching, monkeypatch):
    monkeypatch.setattr(module, "LATE_WRITES", 1)
    old, recent = touching("old"), touching("recent")
    assert journal.cut().files == []
    old.touch()
    recent.touch()
    assert [file[1] for file in journal.cut().files] == ["./recent"]
    assert [file[1] for file in journal.cut(last=True).files] == ["./old"]


def test_a_report_is_made_only_after_a_change_and_for_each_writer(journal, touching):
    made = []
    for whose in (None, "first", "second"):
        path = touching("a", 1, partial(made.append, whose), whose)
    journal.settle_reports()
    assert made == []
    path.touch()
    journal.settle_reports()
    os.utime(touching("a"), (1, 1))
    journal.cut()
    assert made == ["first", "second"]


def test_only_an_existing_path_can_be_assumed_to_change(journal, touching, tmp_path):
    for name in ("file", "idle"):
        (tmp_path / name).touch()
    paths = [str(touching(name)) for name in ("file", "none", "idle")]
    for path in (*paths[:2], "/unknown"):
        journal.assume_change(path)
    assert list(map(journal.has_changed, [*paths, "/unknown"])) == [True, False, False, False]


@pytest.mark.parametrize(("tick", "files"), [(10**12, [(1, "./a", True, True, False)]), (0, [])])
def test_a_rewrite_is_assumed_only_of_a_fresh_file(
    journal, touching, tmp_path, monkeypatch, tick, files
):
    monkeypatch.setattr(module, "TICK_NS", tick)
    (tmp_path / "a").touch()
    for name in ("a", "absent"):
        journal.before_rewrite(str(touching(name)))
    assert journal.cut().files == files


def test_past_its_limits_the_unknown_counts_as_changed(journal, touching, monkeypatch):
    monkeypatch.setattr(module, "MAX_PATHS", 1)
    monkeypatch.setattr(module, "MAX_PROGRAMS", 1)
    made = []
    touching("followed").touch()
    touching("omitted").touch()
    for name in ("forbidden", "forbidden-and-omitted"):
        touching(name, 1, partial(made.append, name))
    for program in ("sh", "cc", "sh"):
        journal.before_execution(1, program)
    assert journal.cut() == ([(1, "./followed", False, True, False)], [(1, "sh")], 3)
    assert (made, journal.has_changed("/unknown")) == (["forbidden-and-omitted"], True)
