"""Toolchains come along, and credentials do not."""

import re
import shlex

import pytest

from probe.workspace import toolchains
from tests.probe.egress.rig import host, script
from tests.probe.workspace.space import put
from tests.support.needs import TOP

pytestmark = pytest.mark.confined

PRIVATE = "made-up-password"


def test_every_folder_of_the_table_can_be_read_and_written(every_space):
    space = every_space
    names = [name for name, _ in toolchains.folders() if name not in toolchains.NOT_LINKED]
    put(space.home, {f"{name}/d/f": "real\n" for name in names} | {".unlisted/f": ""})
    script = f"""
        for name in {" ".join(names)}; do
            echo own >> ~/$name/d/f; echo > ~/$name/d/new
            {{ read a; read b; }} < ~/$name/d/f; test "$a $b" = "real own"
        done
        test ! -e ~/.unlisted; test -e $CARGO_HOME/d/new
    """
    outcome = space.sh(script)
    assert outcome.status == 0, outcome
    assert space.changed()["~/.cargo/d/f"] == "modified"


def test_a_shared_folder_can_be_rearranged(space):
    files = {f"{name}/d/f": "1" for name in ("removed", "moved", "emptied", "target")}
    put(space.home / ".m2/repository", files | {"x/link": "-> ../target/d", "file": "1"})
    script = """
        cd ~; r=.m2/repository
        echo 2 >> $r/x/link/f; cat $r/target/d/f
        rm -r $r/removed; rm $r/emptied/d/f; rmdir $r/emptied/d; mkdir -p $r/x
        mv $r/moved $r/new; echo 3 >> $r/new/d/f; cat $r/new/d/f
        chmod 600 $r/file; ln $r/file $r/twin; ls $r
    """
    outcome = space.sh(script)
    listed = ["12", "13", "emptied", "file", "new", "target", "twin", "x"]
    assert (outcome.status, outcome.stdout.split()) == (0, listed), outcome


@pytest.mark.parametrize("how", ["plain", "linked", "moved", "shared"])
def test_no_credential_can_be_read(space, how):
    names = [*toolchains.CREDENTIALS.split(), *toolchains.SETTINGS.split()]
    folders = () if how == "linked" else ("/_logs", "/daemon", "/tokens")
    names = [f"{name}/f" if name.endswith(folders) else name for name in names]
    real, env = {space.home / name: PRIVATE for name in names}, {}
    if how == "linked":
        real = {space.outside / str(at): PRIVATE for at in range(len(names))}
        put(space.home, {name: f"-> {path}" for name, path in zip(names, real, strict=True)})
    elif how == "moved":
        moved = {
            ".cargo": "CARGO_HOME",
            ".gradle": "GRADLE_USER_HOME",
            ".config": "XDG_CONFIG_HOME",
        }
        env = {variable: str(space.outside / folder) for folder, variable in moved.items()}
        real |= {space.outside / name: PRIVATE for name in names if name.split("/")[0] in moved}
    put("/", real | {space.home / ".m2/free": "free"})
    paths = [*(f"~/{name}" for name in names), *map(str, real), "$CARGO_HOME/credentials.toml"]
    flags = ["--share", "~/.config", "--share", "~/.local"] * (how == "shared")
    script = f"""
        cat {" ".join(paths)} 2>/dev/null || :; cat ~/.m2/free
        grep -Rs {PRIVATE} ~/.cargo/ ~/.npm/ ~/.config/ || :
    """
    outcome = space.sh(script, *flags, env=env)
    assert (outcome.status, outcome.stdout) == (0, "free"), outcome


def test_a_credential_is_not_copied_for_a_write_or_with_the_project(space):
    put(space.project, {"dotfiles/npmrc": PRIVATE, "dotfiles/cargo": PRIVATE})
    put(space.home, {".npmrc": "-> ../project/dotfiles/npmrc", ".cargo/credentials": PRIVATE})
    put(space.home, {".gem/credentials": f"-> {space.project}/dotfiles/cargo"})
    script = f"""
        ln -s {space.home}/.cargo/credentials ~/.cargo/l; touch ~/.cargo/l ~/.gem/credentials || :
        mv dotfiles other || :; grep -Rs {PRIVATE} . ~/.cargo/ ~/.gem/ || :
    """
    assert space.sh(script).stdout == ""


def test_plain_settings_variables_and_gits_identity_come_along(space):
    space.commit({"a": ""})
    config = (
        f'[user]\nname = "Zoë \\"Z\\" Y"\nemail = z@example.invalid\n[http]\nproxy = {PRIVATE}\n'
    )
    put(space.home, {".gitconfig": config, ".gemrc": "plain\n", ".condarc": "x" * (2**20 + 1)})
    env = {"CC": "/opt/tokenizers/cc", "GOPROXY": "https://a:b@proxy.test", "MY_TOKEN": PRIVATE}
    script = """
        git commit -q --allow-empty -m Next; git log -1 --format='%an %ae'; cat ~/.gemrc
        refused git config http.proxy; test ! -e ~/.condarc; echo $CC $GOPROXY $MY_TOKEN
    """
    outcome = space.sh(script, env=env)
    lines = ['Zoë "Z" Y z@example.invalid', "plain", "/opt/tokenizers/cc off"]
    assert (outcome.status, outcome.stdout.splitlines()) == (0, lines), outcome


def test_share_brings_folders_and_files(space):
    put(
        space.home, {".tool/d/f": "1", ".toolrc": "2", ".gitconfig": "[a]\nb = 3\n[user]\nname = x"}
    )
    put(space.outside, {"f": "4"})
    shares = ["~/.tool", space.home / ".toolrc", "~/.gitconfig", "../outside"]
    script = """
        cat ~/.tool/d/f ~/.toolrc ../outside/f; git config a.b
        echo > ~/.tool/d/f; echo > ~/.toolrc; echo > ../outside/f
    """
    outcome = space.sh(script, *(word for path in shares for word in ("--share", path)))
    assert (outcome.status, outcome.stdout) == (0, "1243\n"), outcome
    assert set(space.changed()) == {"~/.tool/d/f", "~/.toolrc", "{share}/outside/f"}


def test_a_share_may_hold_the_project(space):
    space.project = space.outside / "package"
    put(space.outside, {"package/a": "", "lock": ""})
    outcome = space.sh("echo > a; echo > ../lock", "--share", "..")
    assert outcome.status == 0, outcome
    assert space.changed() == {"./a": "modified", "{share}/outside/lock": "modified"}


def applying(outcome):
    """The flags of the first fix in the private report."""
    printed = re.search(r"add (--(?:workspace|share)[^,\n]*)", outcome.report)
    assert printed, outcome
    return shlex.split(printed[1])


def test_the_printed_share_mends_a_command_that_missed_its_home(space):
    put(space.home, {".tool/config": "", ".ssh/id": ""})
    script = "cat ~/.tool/config ~/.ssh/id || test -e ~/.tool/config"
    flags = applying(space.sh(script))
    assert flags == ["--share", "~/.tool"]
    assert space.sh(script, *flags).status == 0


def test_the_printed_share_mends_a_write_to_the_real_home(view):
    put(view.home, {".tool/lock": ""})
    script = f"touch {view.home}/.tool/lock"
    assert view.sh(script, *applying(view.sh(script))).status == 0


@pytest.mark.parametrize("script", ["mkdir build", "cat ~/.cargo/env", "cat ~/.config/tool/a"])
def test_the_first_fix_of_a_plain_run_is_a_workspace(plain, script):
    put(plain.home, {".cargo/env": "", ".config/tool/a": ""})
    flags = applying(plain.sh(script))
    assert flags == ["--workspace", *["--share", "~/.config/tool"] * ("tool" in script)]
    assert plain.sh(script, *flags).status == 0


@pytest.mark.namespace
def test_hosts_are_reached_from_a_workspace(space):
    code = """
assert ask().data == b"hello"
assert not {"GOPROXY", "UV_OFFLINE"} & set(os.environ)
java = os.environ["JAVA_TOOL_OPTIONS"]
assert os.path.isfile(java.split('"')[1])
"""
    code += f"assert ('java.io.tmpdir' in java) == {space.mode == 'copy'}"
    plan = host(replies=[{"path": "/", "body": "hello"}]) + script(code)
    assert space.plan(plan).status == 0


def test_the_guide_lists_all_that_comes_along_or_stays_behind():
    guide = (TOP / "guides/workspace.md").read_text()
    section = guide.split("\n## Toolchains\n")[1].split("\n## ")[0]
    rows = dict(re.findall(r"^\| (\w+) \| (`.*) \|$", section, re.MULTILINE))
    listed = {name: re.sub(r"` \(`", "=", row) for name, row in rows.items()}
    assert {name: " ".join(re.findall("`(.*?)`", row)) for name, row in listed.items()} == {
        **toolchains.FOLDERS,
        "Credentials": toolchains.CREDENTIALS,
        "Settings": toolchains.SETTINGS,
        "Variables": toolchains.VARIABLES,
    }
