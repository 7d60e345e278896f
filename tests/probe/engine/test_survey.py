"""The search of a root while its run goes on."""

import errno
import os
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import Mock

import pytest

from probe.engine import survey
from probe.workspace.stage import signature
from tests.probe.engine.staged import STEP, codes, give_workspace, run_of
from tests.support.plans import allow

SECRET = "made-up-secret-4f9a1c77"


@contextmanager
def tracking(world, more=""):
    with run_of(world, f"[secrets.key]\n{STEP}{more}") as run:
        run.tracked.track({"key": SECRET})
        yield run, Path(run.root)


def access_of_an_owner(name, wanted, *, dir_fd):
    """Root could enter any folder."""
    return os.stat(name, dir_fd=dir_fd).st_mode >> 6 & wanted == wanted


@pytest.mark.parametrize(("mode", "closed"), [(0o700, False), (0o300, True), (0o600, True)])
def test_a_folder_that_the_search_cannot_enter_is_not_taken_for_clean(world, mode, closed):
    with tracking(world) as (run, root), pytest.MonkeyPatch.context() as patch:
        (root / "work/folder").mkdir(mode)
        patch.setattr(os, "access", access_of_an_owner)
        survey.search(run, {})
        (root / "work/folder").rmdir()
        assert codes(run) == ["SECRET_SCAN_INCOMPLETE"] * closed


@pytest.mark.parametrize(
    ("error", "found"), [(errno.EIO, ["SECRET_SCAN_INCOMPLETE"]), (errno.ENOENT, [])]
)
def test_a_file_that_cannot_be_read_leaves_the_search_incomplete_unless_it_is_gone(
    world, monkeypatch, error, found
):
    monkeypatch.setattr(survey, "_open", Mock(side_effect=OSError(error, os.strerror(error))))
    with tracking(world) as (run, root):
        (root / "work/log").write_text("text")
        survey.search(run, {})
        assert codes(run) == found


@pytest.mark.parametrize(("name", "excused"), [("log", True), ("other", False)])
def test_an_allowance_that_has_excused_a_file_counts_as_used(world, name, excused):
    with tracking(world, allow(secret_in="work/log")) as (run, root):
        (root / "work" / name).write_text(SECRET)
        survey.search(run, {})
        assert codes(run) == ["SECRET_LEAK"] * (not excused)
        assert run.receipt.allowances[0].used is excused


def test_the_root_around_a_workspace_is_still_searched_for_names(world):
    with tracking(world) as (run, root):
        give_workspace(run)
        (root / "work" / SECRET).mkdir()
        survey.search(run, {})
        assert codes(run) == ["SECRET_LEAK"]


def test_a_file_that_a_workspace_copied_from_the_users_home_may_hold_a_secret(world):
    with tracking(world) as (run, root):
        give_workspace(run)
        (copy := root / "home/.settings").write_text(SECRET)
        run.processes.stage.copied["home/.settings"] = signature(copy.lstat())
        survey.search(run, {})
        assert codes(run) == []
