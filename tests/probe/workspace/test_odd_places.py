"""Layouts and names that users really have."""

import os
import shutil

import pytest

from tests.probe.workspace.space import counts, put
from tests.support.needs import program

pytestmark = pytest.mark.confined


def test_a_projects_name_may_hold_anything(space):
    put(project := space.outside / "my {app}, v1:[a]\\ü\udcff", {"src/a": "1"})
    flags = ["--forbid", "src", "--keep", "out", "--patch", space.out / "p"]
    outcome = space.sh("echo > src/a; echo > out", *flags, cwd=project)
    assert (outcome.codes, counts(outcome)) == ({"FORBIDDEN_CHANGE"}, (1, 1, 0)), outcome
    assert [file["path"] for file in outcome.receipt["kept"]] == ["out"]


@pytest.mark.parametrize("layout", ["project-in-toolchain", "home-in-project", "linked-folders"])
def test_the_project_and_the_home_may_be_nested_or_linked(space, layout):
    if layout == "project-in-toolchain":
        space.project = space.home / "go/src/app"
    elif layout == "home-in-project":
        space.env["HOME"] = str(home := space.project / "h")
        space.home = home
    else:
        put(space.outside, {"go/f": "", "cargo/f": ""})
        put(space.home, {"go": "-> ../outside/go", ".cargo": "-> ../outside/cargo", ".m2": "-> no"})
    put(space.home, {"go/pkg/f": "1", ".cargo/credentials": "private"})
    put(space.project, {"a": ""})
    script = "echo > a; echo 2 >> ~/go/pkg/f; cat ~/go/pkg/f; cat ~/.cargo/credentials || :"
    outcome = space.sh(script, "--forbid", "./a")
    assert (outcome.stdout, outcome.codes) == ("12\n", {"FORBIDDEN_CHANGE"}), outcome


def test_an_awkward_tree_is_searched_and_erased(space):
    put(space.project, {"read-only/f": "", "real/f": ""})
    (space.project / "read-only").chmod(0o555)
    code = """
import os
os.mkfifo("pipe"); os.symlink("loop", "loop"); os.chmod("real", 0); top = os.open(".", 0)
for _ in range(1200): os.mkdir("deep"); os.chdir("deep")
open("f", "w").write(os.environ["T"]); os.fchmod(top, 0)
"""
    outcome = space.work("--secret", "T", "--", "python3", "-c", code, env={"T": "made-up-value"})
    assert (outcome.codes, counts(outcome)) == ({"SECRET_LEAK"}, (2, 0, 0)), outcome


@pytest.mark.namespace
def test_the_root_and_the_project_may_lie_directly_in_tmp(space):
    put("/tmp/app", {"a": ""})
    if space.user:
        os.chown("/tmp/app", space.user, space.user)
    outcome = space.sh("rm a; mkdir ~/d; mv ~/d ~/e", cwd="/tmp/app", env={"TMPDIR": "/tmp"})
    assert (outcome.status, counts(outcome)) == (0, (0, 0, 1)), outcome
    assert outcome.receipt["workspace"]["mode"] == space.mode


@pytest.mark.namespace
@pytest.mark.parametrize("place", ["project/key", "home/key", "/tmp/key"])
def test_the_signing_key_is_never_copied(space, place):
    assert space.cli("receipts", "keygen", "made", cwd=space.out).status == 0
    (made,) = (file for file in space.out.iterdir() if b"PRIVATE" in file.read_bytes())
    key = shutil.move(made, space.path / place)
    if space.user:
        os.chown(key, space.user, space.user)
    flags = ["--sign", key, *["--share", key] * place.startswith("home")]
    outcome = space.sh(f"refused cat {key}; grep -rs PRIVATE $PROBE_ROOT || :", *flags)
    assert (outcome.stdout, outcome.codes) == ("", {"PROTECTED_READ"}), outcome


def test_a_protected_setting_is_not_copied(copy):
    put(copy.home, {".gemrc": "plain", ".m2/.state": "plain", ".cargo/f": "plain"})
    flags = [f"--protect=~/{name}" for name in (".gemrc", ".m2/.state", ".cargo")]
    outcome = copy.sh("find ~ -type f ! -name .gitconfig; test ! -e ~/.cargo", *flags)
    assert (outcome.status, outcome.stdout) == (0, ""), outcome


def test_a_kept_file_may_lie_at_any_depth(copy):
    code = "import os\nfor _ in range(1200): os.mkdir('deep'); os.chdir('deep')\nopen('f', 'w')"
    outcome = copy.work("--keep", "deep", "--", "python3", "-c", code)
    assert (outcome.status, len(outcome.receipt["kept"])) == (0, 1), outcome


def test_a_view_that_fills_the_disk_is_still_erased(view, disk):
    disk(view.tmp, "size=1m")
    outcome = view.sh("refused dd if=/dev/zero of=large bs=1M count=2")
    assert (outcome.status, counts(outcome)) == (0, (1, 0, 0)), outcome


@pytest.mark.slow
def test_gpg_agent_runs_in_a_view(view):
    script = (
        f"{program('gpg-agent')} -q --daemon; gpg-connect-agent 'getinfo version' killagent /bye"
    )
    outcome = view.sh(f"mkdir -m 700 ~/.gnupg; {script}")
    assert (outcome.status, "OK" in outcome.stdout) == (0, True), outcome


def test_a_shared_file_that_holds_a_secret_is_no_leak(space):
    put(space.home, {".toolrc": "made-up-value"})
    flags = ["--share", "~/.toolrc", "--secret", "T"]
    env = {"T": "made-up-value"}
    assert space.sh("grep -q . ~/.toolrc", *flags, env=env).status == 0
    assert space.sh("echo $T > ~/.toolrc", *flags, env=env).codes == {"SECRET_LEAK"}
