"""What each mode lays out, and what it then takes for a change. Nothing is run."""

import base64
import hashlib
import os
import shutil
from pathlib import Path
from types import SimpleNamespace

import pytest

from probe.root import layout
from probe.root.walk import walk
from probe.workspace import copy, patch, scope, view
from probe.workspace.changes import Changes
from probe.workspace.scope import Folder, Scope
from probe.workspace.stage import Unavailable
from tests.probe.observe.rig import failing
from tests.probe.workspace.space import Space, put, tree
from tests.support.world import is_root


@pytest.fixture
def here(monkeypatch):
    """This process stands for the runner, with `tmp` as its root."""
    made = Space(None, None)
    monkeypatch.setattr(os, "environ", dict(made.env))
    layout.furnish(str(made.tmp))
    made.twin = Path(f"{made.tmp}/{layout.COPY}{made.project}")
    yield made
    made.close()


def scope_of(here, *folders, credentials=(), protected=()):
    paths = [list(map(str, given)) for given in (credentials, protected)]
    return Scope([Folder(str(here.project), "."), *folders], {}, *paths, [], offline=True)


def copied(here, *folders, venvs=(), left_out=(), **paths):
    wanted = scope_of(here, *folders, **paths)
    return copy.lay_out(str(here.tmp), wanted, venvs, left_out, lambda *_: None)


def changes_of(here, stage):
    """The changes, and the real paths of what the run has written."""
    changes = Changes(str(here.tmp), stage)
    nodes = (node for node in walk(str(here.tmp)) if node.path.startswith(layout.WORKSPACE))
    touched = {os.path.basename(found.real) for found in map(changes.see, nodes) if found}
    changes.conclude()
    return changes, touched


def test_a_file_or_link_that_is_made_again_alike_is_no_change(here):
    put(
        here.project, {"same": "-> a", "moved": "-> a", "was-link": "-> a", "was-file": "", "a": ""}
    )
    stage = copied(here)
    for name in ("same", "moved", "was-link", "was-file"):
        (here.twin / name).unlink()
    put(here.twin, {"same": "-> a", "moved": "-> b", "was-link": "", "was-file": "-> a"})
    (here.twin / "new").mkdir()
    for path in (*here.twin.glob("was-*"), *here.project.glob("was-*")):
        os.utime(path, (1, 1), follow_symlinks=False)
    changes, touched = changes_of(here, stage)
    assert changes.project == dict.fromkeys(["moved", "was-link", "was-file"], "modified")
    assert touched >= {*changes.project, "new"}


def test_a_file_is_modified_if_the_real_one_can_no_longer_be_compared(here, monkeypatch):
    put(here.project, {"a": "1"})
    stage = copied(here)
    put(here.twin, {"a": "2"})
    monkeypatch.setattr("filecmp.cmp", failing(13))
    assert changes_of(here, stage)[0].project == {"a": "modified"}


def test_a_copy_has_its_neighbours_but_not_what_is_left_out(here):
    put(here.project, {"a-pytest-notes": ""})
    stage = copied(
        here, Folder(str(here.project / "sub"), "{share}/sub"), left_out=[str(here.store)]
    )
    assert set(os.listdir(here.twin.parent)) == {"project", "home", "outside", "out"}
    assert (os.listdir(here.twin), len(stage.layers)) == (["a-pytest-notes"], 1)
    assert stage.env["UV_OFFLINE"] == "1" and "VIRTUAL_ENV" not in stage.env


def test_only_an_environment_with_an_editable_install_is_copied(here, monkeypatch):
    for name, source in (("editable", here.project), ("plain", "/elsewhere")):
        files = {"pyvenv.cfg": "", "bin/tool": "#!", "lib/python3/site-packages/a.pth": str(source)}
        put(here.outside / name, files)
    os.environ["VIRTUAL_ENV"] = str(here.outside / "plain")
    actors = {"s": SimpleNamespace(command=[str(here.outside / "editable/bin/tool")])}
    venvs = scope.environments(SimpleNamespace(plan=SimpleNamespace(actors=actors)))
    stage = copied(here, venvs=list(venvs))
    assert [layer.real for layer in stage.layers[1:]] == [str(here.outside / "editable")]
    monkeypatch.setattr("os.path.getsize", failing(13))
    assert not stage.relocate.is_used_by(str(here.outside / "editable"))


@pytest.mark.parametrize("active", [False, True])
def test_poetrys_environment_is_named_unless_another_is_active(here, active):
    digest = base64.urlsafe_b64encode(hashlib.sha256(bytes(here.project)).digest())[:8].decode()
    (venv := here.home / f".cache/pypoetry/virtualenvs/app-{digest}-py3.11").mkdir(parents=True)
    os.environ.update({"VIRTUAL_ENV": "/other"} if active else {})
    assert copied(here).env.get("VIRTUAL_ENV") == (None if active else str(venv))


def test_a_shared_folder_gets_its_own_small_state_files_and_loses_no_real_one(here, monkeypatch):
    monkeypatch.setattr(copy, "MAX_TOP_FILE_BYTES", 4096)
    names = [".lock", "a.db", ".closed", ".d/f", "plain", "token", "2/plain"]
    put(tool := here.home / ".tool", dict.fromkeys(names, "") | {".large": bytes(4097)})
    put(here.path, {"outside/token": "", "home/.tool/away": f"-> {here.outside}"})
    credentials = [tool / "token", tool / "away/token", here.home / ".toox/plain"]
    before = tree(here.home), tree(here.outside)
    copied(
        here, Folder(str(tool), "~/.tool"), credentials=credentials, protected=[tool / ".closed"]
    )
    own = {path.name: path.is_symlink() for path in (here.tmp / "home/.tool").iterdir()}
    assert [name for name in sorted(own) if not own[name]] == [".lock", "a.db"]
    assert ("token" in own, "plain" in own) == (False, True)
    assert (tree(here.home), tree(here.outside)) == before


def test_a_setting_that_cannot_be_read_counts_as_a_credential(here):
    assert not scope._is_plain_setting(str(here.home))


def viewed(here, *folders, texts=()):
    return view.View(str(here.tmp), scope_of(here, *folders), [], texts)


def test_a_view_names_whose_mount_is_in_its_way(here, monkeypatch):
    for folder, whose in ((here.outside, "a share"), (here.project, "the project")):
        monkeypatch.setattr("probe.kernel.mounts.points", lambda f=folder: [f"{f}/mounted"])
        with pytest.raises(Unavailable, match=f"^{whose} has a mount in it"):
            viewed(here, Folder(str(here.outside), "{share}/outside"))
        shutil.rmtree(here.tmp / layout.WORKSPACE)


@pytest.mark.namespace
def test_a_named_folder_of_tmp_gets_a_view_or_is_read_only(here, monkeypatch):
    put("/tmp", {"free/f": "", "mounted/f": ""})
    if is_root():  # Root needs no user namespace, so another user's folder is no obstacle.
        os.chown("/tmp/free", 1, 1)
    monkeypatch.setattr("probe.kernel.mounts.points", lambda: ["/tmp/mounted/f"])
    kinds = {m.path: m.kind for m in viewed(here, texts=["ls /tmp/free /tmp/mounted"]).mounts}
    assert (kinds["/tmp/free"], kinds["/tmp/mounted"]) == ("overlay", "read-only")


def patch_after(here, edit):
    put(here.project, {"a": "1"})
    stage = copied(here)
    put(here.twin, {"a": "2"})
    changes, _ = changes_of(here, stage)
    edit()
    with pytest.raises(patch.NoPatch) as raised:
        patch.make(str(here.project), changes, str(here.out), 2**63)
    return str(raised.value)


def test_no_patch_is_made_of_a_file_that_has_gone(here):
    assert "real project too" in patch_after(here, lambda: (here.project / "a").unlink())


def test_no_patch_is_made_of_a_file_that_cannot_be_read(here, monkeypatch):
    assert "cannot be read" in patch_after(
        here, lambda: monkeypatch.setattr("os.access", lambda *_: False)
    )


@pytest.mark.parametrize("ending", ["is killed", "hangs"])
def test_no_patch_is_made_by_a_git_that_does_not_finish(here, monkeypatch, ending):
    put(
        here.outside, {"git": "#!/bin/sh\n" + ("exec sleep 60" if ending == "hangs" else "kill $$")}
    )

    def replace_git():
        os.environ["PATH"] = f"{here.outside}:{os.environ['PATH']}"
        monkeypatch.setattr(patch, "SECONDS", 0.1 if ending == "hangs" else 60)

    assert patch_after(here, replace_git).startswith("`git init`")
