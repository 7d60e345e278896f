"""The corpus counts a command as passed only when it ran isolated and changed nothing."""

import os
import shutil
import subprocess
import sys

import orjson
import pytest

from scripts.corpora import account, cases, changes, forked, recipe, trial, verdict
from tests.support.needs import TOP, require

GOOD = {
    "status": "success",
    "diagnostics": {"diagnosticPathsIsolated": True},
    "workspace": {"mode": "view"},
}


@pytest.mark.parametrize(
    ("fields", "changed", "faults"),
    [
        ({}, [], []),
        ({}, ["/a"], ["changed 1 real paths: /a"]),
        ({"status": "failure", "findings": [{"code": "X"}]}, [], ["status failure X"]),
        ({"diagnostics": {"diagnosticPathsIsolated": None}}, [], ["not isolated"]),
        ({"workspace": {"mode": "copy"}}, [], ["workspace mode copy"]),
        ({"workspace": {}}, [], ["workspace mode None"]),
    ],
)
def test_each_condition_of_a_pass_counts(fields, changed, faults):
    assert verdict.workspace_faults("view", orjson.dumps(GOOD | fields), changed) == faults


def test_a_run_without_a_receipt_fails():
    assert verdict.workspace_faults("view", None, []) == ["no receipt"]


@pytest.mark.parametrize(
    ("mode", "every", "least"),
    [("bare", False, 60), ("view", False, 57), ("copy", False, 48), ("copy", True, 60)],
)
def test_how_many_must_pass(mode, every, least):
    assert verdict.enough(mode, least, 60, every=every)
    assert not verdict.enough(mode, least - 1, 60, every=every)


@pytest.mark.parametrize(
    ("change", "names"),
    [
        ("touch folder/file && cat folder/file", []),
        ("echo two >folder/file", ["folder/file"]),
        ("chmod +x folder/file", ["folder/file"]),
        ("chmod +t .", ["."]),
        ("mkdir folder/new", ["folder/new"]),
        ("rm folder/file", ["folder/file"]),
        ("ln -sfn elsewhere link", ["link"]),
        ("rm -r folder && touch folder", ["folder", "folder/file"]),
    ],
)
def test_a_change_of_name_mode_or_content_is_found(tmp_path, change, names):
    original, current = tmp_path / "original", tmp_path / "current"
    (original / "folder").mkdir(parents=True)
    (original / "folder/file").write_text("one\n")
    (original / "link").symlink_to("folder")
    shutil.copytree(original, current, symlinks=True)
    subprocess.run(["sh", "-c", change], cwd=current, check=True)
    assert changes.between(original, current, current) == [str(current / name) for name in names]


def test_a_recipe_follows_those_it_builds_on_and_is_redone_with_them(tmp_path):
    (tmp_path / "tool.sh").write_text("# debian: gcc make\n")
    (tmp_path / "app.sh").write_text("# after: tool\n")
    tool, app = recipe.in_order(["app", "tool"], tmp_path)
    assert (tool.name, tool.debian, app.name) == ("tool", ["gcc", "make"], "app")
    (tmp_path / "tool.sh").write_text("# debian: gcc\n")
    assert recipe.in_order(["app"], tmp_path)[1].digest != app.digest


def test_the_commands_use_every_recipe_and_no_other():
    used = recipe.in_order(name for case in cases.load().values() for name in case.needs)
    assert {each.script for each in used} == set(recipe.FOLDER.glob("*.sh")) - {recipe.COMMON}


def test_the_list_names_every_command():
    command = [sys.executable, "-m", "scripts.corpora", "--list"]
    lines = subprocess.check_output(command, cwd=TOP, text=True).splitlines()
    assert [line.split()[0] for line in lines] == list(cases.load())


@pytest.fixture
def attempt(tmp_path, monkeypatch):
    """Runs a command under a product that isolates nothing, and claims that all went well."""
    require(os.geteuid() == 0, "root")
    project = tmp_path / "home/src/app"
    project.mkdir(parents=True)
    (project / "file").write_text("one\n")
    product = tmp_path / "home/product"
    product.write_text(
        f"#!/bin/sh\necho '{orjson.dumps(GOOD).decode()}' >{trial.RECEIPT}\n"
        'until [ "$1" = -- ]; do shift; done\nshift\nexec "$@"\n'
    )
    subprocess.run(["chmod", "-R", "755", tmp_path / "home"], check=True)
    subprocess.run(["chown", "-R", f"{account.UID}:{account.UID}", tmp_path / "home"], check=True)
    monkeypatch.setattr(trial, "PREPARED_HOME", tmp_path / "home")
    monkeypatch.setattr(trial, "PRODUCT", account.HOME / "product")

    def run(command, mode="view", **options):
        case = cases.Case([], "app", command, **options)
        outcome = forked.call(lambda: trial.run(case, mode))
        assert (project / "file").read_text() == "one\n"
        return outcome

    return run


@pytest.mark.namespace
@pytest.mark.parametrize(
    ("command", "under_tmp", "faults"),
    [
        ("touch file", False, []),
        ("false", False, ["exit 1"]),
        ("rm file", False, [f"changed 1 real paths: {account.HOME}/src/app/file"]),
        ("touch ../../new", False, [f"changed 1 real paths: {account.HOME}/new"]),
        ("rm file", True, ["changed 1 real paths: /tmp/app/file"]),
    ],
)
def test_the_project_and_home_can_be_changed_and_that_fails(attempt, command, under_tmp, faults):
    assert attempt(command, under_tmp=under_tmp).faults == faults


@pytest.mark.namespace
def test_the_user_is_ordinary_and_has_no_namespaces_in_copy(attempt):
    assert attempt("id -un", "bare").output == f"{account.NAME}\n"
    assert attempt("unshare --user true", "bare").faults == []
    assert "exit 1" in attempt("unshare --user true", "copy").faults
