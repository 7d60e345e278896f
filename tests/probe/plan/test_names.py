"""How a plan's paths for `forbid` and `keep` are read, and which folder is the project."""

from types import SimpleNamespace

import pytest

from probe.plan import keep, project
from probe.plan.names import names_of

FOLDERS = [("/u/me/code", "."), ("/u/me/code/.venv", "{share}/venv"), ("/opt/cargo", "~/.cargo")]


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("~", {"~"}),
        ("/u/me/", {"~"}),
        ("/u/me/.a*", {"~/.a*"}),
        ("/tmp", {"/tmp"}),
        ("src", {"./src"}),
        ("~/code/src", {"./src", "~/code/src"}),
        (".venv/bin", {"./.venv/bin", "{share}/venv/bin"}),
        (".", {".", "{share}/venv"}),
        ("/opt/cargo/bin", {"~/.cargo/bin"}),
        ("/u", {"~", ".", "{share}/venv"}),
        ("/elsewhere", set()),
        ("{root}", {"{root}", "~", "/tmp"}),
        ("{root}/home/a", {"~/a"}),
        ("{root}/work/", {"{root}/work"}),
    ],
)
def test_the_footprints_names_for_a_path(monkeypatch, text, names):
    monkeypatch.setenv("HOME", "/u/me")
    loaded = SimpleNamespace(folder="/u/me/code", plan=SimpleNamespace(vars={}))
    assert set(names_of(loaded, text, FOLDERS)) == names


@pytest.mark.parametrize(
    ("given", "path", "in_project", "is_named"),
    [
        ("cov", "sub/cov/a/b", True, True),
        ("cov", "sub/cov", False, False),
        ("cov", "sub/cover", True, False),
        ("**/a.xml", "sub/a.xml", True, True),
        ("tmp/", "tmp/a", False, True),
        ("./tmp", "sub/tmp/a", True, True),
        ("{root}/run", "run/a", False, True),
    ],
)
def test_what_a_keep_path_names(given, path, in_project, is_named):
    (wanted,) = keep.wanted(SimpleNamespace(keep=[given], workspace=True), "sub")
    assert wanted.names(path, in_project) == is_named


def test_without_a_workspace_a_keep_path_is_the_roots():
    assert keep.wanted(SimpleNamespace(keep=["a"], workspace=None), ".") == [("a", False)]


def test_the_project_is_the_checkout_or_the_working_folder_and_never_the_home(world, monkeypatch):
    for name in (".git", "code/.git", "code/ci", "plain/ci"):
        (world.home / name).mkdir(parents=True)
    monkeypatch.setenv("HOME", str(world.home))

    def found(here, plan):
        monkeypatch.chdir(world.home / here)
        return project.find(str(world.home / plan)).removeprefix(f"{world.home}/")

    assert found("plain", "code/ci") == found("code/ci", "plain") == "code"
    assert found("plain", "plain/ci") == found("plain/ci", "plain") == "plain"
    assert found(".", "plain/ci") == "plain/ci"
