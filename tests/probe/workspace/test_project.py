"""A program works in the project as it would bare, wherever the project lies."""

import subprocess
import sys

import pytest

from tests.probe.workspace.space import counts, put, sh
from tests.support.plans import python, step

pytestmark = pytest.mark.confined


def test_uncommitted_work_is_there_and_no_change_is_real(every_space):
    space = every_space
    space.commit(
        {"src/a": "old", "gone": "", "same": "1", "bin/run": "#!/bin/sh\n", "l": "-> same"}
    )
    put(space.project, {"src/a": "new", "untracked": ""})
    script = """
        git status --porcelain; cat a; ../bin/run; test -L ../l
        echo more >> a; rm ../gone; mkdir build; touch build/1 build/2 ../same; : >> ../untracked
    """
    outcome = space.sh(script, cwd=space.project / "src")
    assert (outcome.status, outcome.stdout) == (0, " M src/a\n?? untracked\nnew"), outcome
    assert outcome.receipt["workspace"]["mode"] == space.mode
    assert counts(outcome) == (2, 1, 1)
    assert outcome.diagnostics["diagnosticPathsIsolated"] is True


def test_a_real_folder_can_be_renamed(every_space):
    space = every_space
    space.commit({"a/b/f": "1", "a/l": "-> b/f", "c/f": "2", "d/f": "3"})
    script = """
        git mv a moved; cat moved/l
        python3 -I -S -c 'import os; os.rename("c", "moved/c")'; cat moved/c/f
        refused mv -T d moved; ls -A
    """
    outcome = space.sh(script)
    assert (outcome.status, outcome.stdout) == (0, "12.git\nd\nmoved\n"), outcome
    assert {p: c for p, c in space.changed().items() if ".git" not in p} == {
        **dict.fromkeys(["./a/b/f", "./a/l", "./c/f"], "removed"),
        **dict.fromkeys(["./moved/b/f", "./moved/l", "./moved/c/f"], "created"),
    }


@pytest.mark.parametrize("kind", ["worktree", "worktree-in-bare", "submodule", "linked"])
def test_git_commits_where_its_repository_lies_elsewhere(space, kind):
    space.commit({"a": "1"}, main := space.outside / "main")
    top = space.project / "tree"
    if kind == "worktree":
        space.git("worktree", "add", "-q", top, cwd=main)
    elif kind == "worktree-in-bare":
        space.git("clone", "-q", "--bare", main, ".")
        space.git("worktree", "add", "-q", top)
    elif kind == "submodule":
        space.commit({"b": ""})
        space.git("submodule", "add", "-q", main, "tree")
    else:
        put(top, {"a": "1", ".git": f"-> {main}/.git"})
    script = (
        "echo 2 > a; git -c user.name=a -c user.email=a@b commit -qam Next; git log --format=%s"
    )
    outcome = space.sh(script + "; git status --porcelain", cwd=top)
    assert (outcome.status, outcome.stdout) == (0, "Next\nStart\n"), outcome
    assert counts(outcome) == (0, 1, 0)


@pytest.mark.namespace
def test_a_project_under_tmp_and_its_neighbours(space):
    space.move_to("/tmp")
    put(space.outside, {"library": "found"})
    outcome = space.sh("echo > made; cat ../outside/library; refused touch ../outside/x")
    assert (outcome.stdout, outcome.codes) == ("found", {"OUTSIDE_WRITE"}), outcome
    assert counts(outcome) == (1, 0, 0)


@pytest.mark.namespace
def test_the_kernel_itself_closes_the_neighbours_in_tmp(view):
    view.move_to("/tmp")
    assert view.sh("test -w .; test ! -w ../outside").status == 0


@pytest.mark.namespace
def test_a_view_has_a_private_tmp_with_what_the_command_names(view):
    files = {"other": "", "input": "a", "data/f": "b", "link": "-> input", "large": ""}
    put("/tmp", files)
    subprocess.run(["truncate", "-s", "65M", "/tmp/large"], check=True)
    if view.user:
        subprocess.run(["chown", "-R", f"{view.user}:{view.user}", "/tmp/data"], check=True)
    script = """
        cat /tmp/link /tmp/data/f; echo > /tmp/input; echo > /tmp/data/f; echo > /tmp/new
        test -s /tmp/large; refused touch /tmp/large; cd /tmp; test ! -e other
    """
    outcome = view.sh(script)
    assert (outcome.stdout, outcome.codes) == ("ab", {"OUTSIDE_WRITE"}), outcome
    assert view.changed() == {
        "/tmp/input": "modified",
        "/tmp/data/f": "modified",
        "/tmp/new": "created",
    }
    assert subprocess.getoutput("cat /tmp/input /tmp/data/f; test -e /tmp/new && echo real") == "ab"


def test_the_root_and_the_store_may_lie_in_the_project(space):
    space.tmp, space.store = space.project / "t", space.project / "s"
    put(space.project, {"t/old": "", "a": ""})
    space.env |= {"TMPDIR": str(space.tmp), "GENESIS_PROBE_STORE": str(space.store)}
    script = 'echo > a; echo > ~/b; echo > $TMPDIR/c; test "$HOME" = "$PROBE_ROOT/home"'
    outcome = space.sh(script, changes=["project/s"])
    assert (outcome.status, counts(outcome)) == (0, (0, 1, 0)), outcome
    assert space.changed() == {"./a": "modified", "~/b": "created", "/tmp/c": "created"}
    assert len(list(space.store.glob("*.json"))) == 1


@pytest.mark.parametrize("place", ["project/.venv", "outside/venv", "home/.virtualenvs/v"])
def test_an_editable_install_uses_the_workspaces_sources(space, place):
    venv = space.path / place
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", venv], check=True)
    (packages,) = venv.glob("lib/*/site-packages")
    tool = "import mine, sys; print(mine.V); open(sys.prefix + '/made', 'w')"
    put(packages, {"mine.pth": f"{space.project}/src\n"})
    put(venv, {"bin/tool": f"#!{venv}/bin/python\n{tool}"})
    put(space.project, {"src/mine.py": "V = 'real'"})
    env = {"PATH": f"{venv}/bin:/usr/bin:/bin", "VIRTUAL_ENV": str(venv)}
    outcome = space.sh("echo 'V = 2' > src/mine.py; tool", env=env)
    assert (outcome.status, outcome.stdout) == (0, "2\n"), outcome


def test_sockets_and_unnamed_files_work(space):
    code = """
import ctypes, os, socket
for path in ("s", os.environ["TMPDIR"] + "/s"):
    server = socket.socket(socket.AF_UNIX); server.bind(path); server.listen()
    socket.socket(socket.AF_UNIX).connect(path)
assert ctypes.CDLL(None).tmpfile()
"""
    outcome = space.plan(step(command=python(code), cwd="{plan_dir}"), "--strict")
    assert outcome.status == 0, outcome


def test_a_process_that_hides_its_memory_is_still_observed_in_a_view(view):
    code = """
import ctypes, os
ctypes.CDLL(None).prctl(4, 0, 0, 0, 0)
os.fchmod(os.open("inside", os.O_CREAT | os.O_WRONLY, dir_fd=os.open(".", 0)), 0o600)
try: os.mkdir("x", dir_fd=os.open("../outside", 0))
except OSError: pass
"""
    outcome = view.plan(step(name="s", command=python(code), cwd="{plan_dir}"))
    assert outcome.codes == {"OUTSIDE_WRITE"}, outcome
    assert view.changed("s") == {"./inside": "created"}


def test_a_plan_can_name_its_project(space):
    put(space.outside, {"a": ""})
    plan = '[workspace]\nproject = "../outside"\n'
    plan += step(command=["sh", "-c", "rm a"], cwd=space.outside) + sh("refused touch b", "own")
    outcome = space.plan(plan)
    assert [(f["code"], f["step"]) for f in outcome.receipt["findings"]] == [
        ("OUTSIDE_WRITE", "own")
    ]
    assert counts(outcome) == (0, 0, 1)
