"""Choosing a mode, and refusing what cannot be a workspace."""

import os
import sys

import orjson
import pytest

from tests.probe.workspace.space import put
from tests.support import container, namespace
from tests.support.container import like_docker, refusing
from tests.support.world import is_root

pytestmark = pytest.mark.confined


def doctor(space, **options):
    record = orjson.loads(space.cli("doctor", "--json", **options).stdout)["workspace"]
    return record["mode"], record["reason"]


@pytest.mark.namespace
def test_the_best_mode_is_a_view(plain):
    assert doctor(plain, cwd=plain.home)[0] == "view"
    assert "view, because a copy-on-write view" in plain.cli("doctor").stdout
    assert not [*plain.tmp.iterdir(), *plain.home.iterdir(), *plain.project.iterdir()]
    assert '"mode": null' in plain.cli("doctor", "--json", "--level", "attested").stdout
    outcome = plain.sh("touch a", "--workspace")
    assert outcome.receipt["workspace"] == {
        "mode": "view",
        "created": 1,
        "modified": 0,
        "removed": 0,
    }


OBSTACLES = {
    "refuses a user namespace": like_docker,
    "a user namespace with mounts": refusing(container.UNSHARE, action=container.KILL),
    "lacks the extended attributes": refusing(container.SETXATTR),
    "cannot hold a view": refusing(container.MKNODAT),
}


@pytest.mark.namespace
@pytest.mark.parametrize("reason", OBSTACLES)
def test_without_a_view_it_works_in_a_copy_and_says_why(plain, reason):
    put(plain.home, {".cargo/credentials": ""})
    outcome = plain.sh("touch a", "--workspace", preexec_fn=OBSTACLES[reason])
    assert (outcome.status, outcome.receipt["workspace"]["mode"]) == (0, "copy"), outcome
    assert reason in outcome.stderr


def test_a_demanded_view_that_is_refused_blocks_and_doctor_foretells_it(plain):
    outcome = plain.sh("echo ran", "--workspace-mode", "view", preexec_fn=like_docker)
    assert (outcome.status, outcome.stdout) == (3, ""), outcome
    assert "use --workspace-mode copy" in outcome.stderr
    mode, reason = doctor(plain, preexec_fn=like_docker)
    assert (mode, reason in outcome.stderr) == ("copy", True)


@pytest.mark.namespace
def test_a_mount_rules_out_the_projects_view_but_not_the_run(plain):
    put(plain.path, {"project/data/f": "1", "home/.m2/repository/f": "2"})
    with namespace.covered(plain.home / ".m2/repository"):
        outcome = plain.sh("cat ~/.m2/repository/f; refused touch ~/.m2/a", "--workspace")
    assert (outcome.stdout, outcome.codes) == ("2", {"OUTSIDE_WRITE"}), outcome
    assert outcome.receipt["workspace"]["mode"] == "view"
    with namespace.covered(plain.project / "data"):
        assert doctor(plain) == ("copy", "the project has a mount in it")
        outcome = plain.sh("cat data/f", "--workspace")
    assert (outcome.stdout, outcome.receipt["workspace"]["mode"]) == ("1", "copy"), outcome


@pytest.mark.skipif(not is_root(), reason="needs root, to make another user's files")
def test_another_users_project_is_copied(plain):
    put(plain.project, {"closed": ""})
    (plain.project / "closed").chmod(0o600)
    for path in (plain.project, plain.project / "closed"):
        os.chown(path, 1, 1)
    outcome = plain.sh("touch a; refused cat closed", "--workspace")
    assert (outcome.status, "belongs to another user" in outcome.stderr) == (0, True), outcome


@pytest.mark.namespace
def test_an_allowance_for_the_real_tmp_is_honoured(plain):
    outcome = plain.sh("echo 1 > /tmp/real", "--workspace", "--allow-write", "/tmp")
    assert (outcome.status, os.path.exists("/tmp/real")) == (0, True), outcome


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("--workspace @~", "its project would be your home folder"),
        ("--workspace @/", "the top of the file system"),
        ("--workspace @/tmp", "/tmp itself"),
        ("--workspace @/proc/sys", "no ordinary folder"),
        ("--workspace --protect .", "which is protected"),
        ("--workspace --allow-write .", "may really be written"),
        ("--share ~/none", "does not exist"),
        ("--share ~", "it is your home folder"),
        ("--share ~/..", "above your home folder"),
        ("--share /", "the top of the file system"),
        ("--share /proc", "no ordinary folder"),
        ("--share ~/.npmrc", "holds credentials"),
        ("--share ~/.m2/settings.xml", "holds credentials"),
        ("--share ~/.m2 --protect ~/.m2", "it is protected"),
        ("--share ~/.m2 --allow-write ~/.m2", "drop one of the two"),
        ("--share ../outside/f", "only a folder"),
        ("--share ~/pipe", "only a folder"),
        ("--share=", "empty path"),
        ("--keep=", "empty path"),
        ("--keep a.xml", "needs --workspace"),
        ("--workspace --keep ../outside/f", "outside the project"),
        ("--evidence ../out/kept", "or with --keep"),
        ("--patch p", "needs --workspace"),
    ],
)
def test_a_refusal_comes_before_anything_starts(world, monkeypatch, capsys, words, complaint):
    from probe.cli import main

    put(world.path, {"home/.npmrc": "", "home/.m2/settings.xml": "<server>", "outside/f": ""})
    os.mkfifo(world.home / "pipe")
    words, _, folder = words.partition(" @")
    monkeypatch.setattr(os, "environ", world.env)
    monkeypatch.chdir(os.path.expanduser(folder) or world.project)
    # A run that got as far as its lease would fork from this process.
    monkeypatch.setattr("probe.warden.lease.Lease.take", lambda *_: pytest.fail("it started"))
    assert main(["run", *words.split(), "--", "true"]) == 2
    assert complaint in capsys.readouterr().err


def test_a_workspace_that_cannot_be_laid_out_blocks(copy):
    put(copy.home, {".toolrc": ""})
    (copy.home / ".toolrc").chmod(0)
    outcome = copy.run("run", *copy.flags, "--share", "~/.toolrc", "--", "true")
    assert (outcome.status, "could not be laid out" in outcome.stderr) == (3, True), outcome


@pytest.mark.namespace
def test_views_that_fail_after_their_trial_block_the_run(view):
    put(view.home, {".npmrc": ""})  # Its cover is a read-only mount.
    code = "import sys; from probe import cli; from probe.sandbox import views\n"
    code += "views.obstacle = lambda _: None; sys.exit(cli.main())"
    words = [sys.executable, "-c", code, "run", *view.flags, "--", "touch", "a"]
    outcome = view.finish(view.spawn(words, preexec_fn=refusing(container.MOUNT_SETATTR)))
    assert (outcome.status, "could not be mounted" in outcome.stderr) == (3, True), outcome
    assert view.roots() == list(view.project.iterdir()) == []


def test_check_refuses_a_project_that_is_no_folder(world):
    text = 'version = 1\nname = "t"\n[workspace]\nproject = "none"\n[[steps]]\ncommand = ["true"]'
    outcome = world.cli("check", world.write("plan.toml", text))
    assert (outcome.status, "which is not a folder" in outcome.stderr) == (2, True), outcome
