"""The footprint, and `forbid`, with a workspace and without."""

import os
import pty

import orjson
import pytest

from tests.probe.workspace.space import SHELL, found, put, sh, steps
from tests.support.plans import allow, child, python, step
from tests.support.world import COMMAND

pytestmark = pytest.mark.confined


def test_each_kind_of_change_is_recorded_and_no_other(every_space):
    space = every_space
    names = ["edited", "closed", "gone", "undone", "read", "opened", "replaced", "twin", "d/kept"]
    put(space.project, dict.fromkeys(names, "1"))
    for name in ("replaced", "twin"):
        os.utime(space.project / name, (1, 1))
    script = """
        echo > edited; chmod 600 closed; rm gone; mkdir -p empty new/deep; echo > new/deep/f
        cp -p undone ~/copy; echo 22 > undone; cp -p ~/copy undone; rm ~/copy
        mv twin replaced; ln -s read link; echo > $TMPDIR/tmp.a1B2c3D4e5; echo > $PROBE_ROOT/work/w
        cat read; : >> opened; refused mkdir d; refused rmdir d; refused rm none
    """
    outcome = space.sh(script)
    assert outcome.status == 0, outcome
    assert space.changed() == {
        **dict.fromkeys(["./edited", "./closed", "./undone", "./replaced"], "modified"),
        **dict.fromkeys(["./gone", "./twin"], "removed"),
        **dict.fromkeys(["./empty", "./new/deep/f", "./link"], "created"),
        **dict.fromkeys(["/tmp/tmp.*", "{root}/work/w"], "created"),
        "~/copy": "transient",
    }
    programs = ["cat", "chmod", "cp", "ln", "mkdir", "mv", "rm", "rmdir", "sh"]
    assert space.footprint()["programs"] == programs
    assert orjson.loads(space.footprint_file.read_bytes())["schema"] == "genesis-probe.footprint/1"
    assert space.footprint_file.stat().st_mode & 0o777 == 0o600


def test_each_child_and_step_has_its_own(plain):
    code = """
import http.server, os, sys
class Handler(http.server.BaseHTTPRequestHandler):
    def do_GET(self):
        open(os.path.expanduser("~/asked"), "w").close()
        self.send_response(200); self.end_headers()
open(os.path.expanduser("~/started"), "w").close()
http.server.HTTPServer(("127.0.0.1", int(sys.argv[1])), Handler).serve_forever()
"""
    plan = child("api", python(code, "{port.api}")) + sh("mkdir ~/a; touch ~/a/f", "make")
    plan += step(name="ask", http="http://127.0.0.1:{port.api}/") + sh("mv ~/a ~/b", "move")
    assert plain.plan(plan).status == 0
    assert {name: plain.changed(name) for name in ("api", "make", "ask", "move")} == {
        "api": {"~/started": "created", "~/asked": "created"},
        "make": {"~/a/f": "created"},
        "ask": {"~/asked": "created"},
        "move": {"~/a/f": "removed", "~/b/f": "created"},
    }
    assert plain.footprint("move")["programs"] == ["mv", "sh"]


STARTUP = """
    echo >> ~/.bashrc; mkdir -p ~/.config/autostart .git/hooks ~/.cache/mypy
    touch ~/.config/autostart/zebra.desktop .git/hooks/pre-commit ~/.cache/mypy/cached
"""


def summary(space, script, terminal, env=None):
    """What a run with no private report says."""
    ours, theirs = pty.openpty() if terminal else os.pipe()
    words = [COMMAND, "run", "--workspace-mode", space.mode, "--receipt", space.receipt_file]
    process = space.spawn([*words, "--", "sh", "-c", SHELL + script], env=env, stderr=theirs)
    assert space.finish(process).status == 0
    os.close(theirs)
    os.set_blocking(ours, False)
    with open(ours, "rb", 0) as stream:
        said = b""
        while not said.rstrip().endswith(b".json") and (more := stream.read(65536)):
            said += more
    return said.decode()


def test_a_terminal_gets_paths_with_flags_and_without_caches(copy):
    said = summary(copy, STARTUP + "touch ~/a ~/b ~/c ~/d ~/e", terminal=True)
    assert "! shell profile created: ~/.bashrc" in said
    assert "! autostart entry created: ~/.config/autostart/zebra.desktop" in said
    assert "! Git hook created: ./.git/hooks/pre-commit" in said
    assert "and 3 more" in said and "ran: mkdir, sh, touch" in said
    assert "mypy" not in said


@pytest.mark.parametrize(("terminal", "env"), [(True, {"CI": "1"}), (False, {})])
def test_a_log_and_the_receipt_get_counts_alone(copy, terminal, env):
    said = summary(copy, STARTUP, terminal, env)
    assert "2 changes in its home (flagged: autostart entry, shell profile)" in said
    public = said + copy.receipt_file.read_text()
    assert [word for word in ("zebra", "bashrc", "pre-commit", "touch") if word in public] == []


def test_odd_names_stay_text_and_a_secret_is_masked(space):
    code = r"""
import os
for name in (b"\xff", b"\x1b[2Ja\nb", os.environb[b"T"]): open(name, "w")
os.unlink(name); os.symlink("/bin/true", b"\x1b]0;\xfe"); os.execv(b"./\x1b]0;\xfe", ["x"])
"""
    flags = ["--forbid", ".", "--secret", "T"]
    outcome = space.work(*flags, "--", "python3", "-c", code, env={"T": "made-up-value"})
    assert outcome.codes == {"FORBIDDEN_CHANGE"}, outcome
    assert set(space.changed()) == {"./\\xff", "./\x1b[2Ja\nb", "./[secret]", "./\x1b]0;\\xfe"}
    shown = outcome.stderr + outcome.report
    assert "\x1b" not in shown and "made-up-value" not in shown


def test_forbid_fails_each_change_under_its_paths(space):
    files = {"src/a": "1", "src/d/b": "1", "x.lock": "", "link": "-> free", "free": "", "e/f": ""}
    put(space.project, files | {".venv/pyvenv.cfg": ""})
    put(space.home, {".cargo/bin/tool": "", ".m2/f": ""})
    guilty = {
        "home": "mkdir -p ~/.config/app; echo > ~/.config/app/c",
        "undone": "touch ~/a; rm ~/a",
        "toolchain": "echo > ~/.cargo/bin/tool",
        "cache-holder": "rm -r ~/.m2",
        "source": "echo >> src/a",
        "mode": "chmod 700 src/d",
        "hard-link": "ln src/d/b other; echo >> other",
        "glob": "rm x.lock",
        "link-itself": "rm link",
        "moved-parent": "mv e g",
        "environment": "touch .venv/new",
    }
    innocent = {
        "elsewhere": "touch src2 x.locked $TMPDIR/a; cat src/a",
        "caches": "mkdir -p ~/.cache/ruff ~/.npm ~/go/pkg; touch ~/.cache/ruff/a ~/.npm/a",
        "failed": "refused mkdir src; refused rm src/none; refused mv -T .venv src; : >> src/a",
    }
    plan = 'forbid = ["~", "./src", "*.lock", "link", "e/f", ".venv"]\n' + steps(innocent | guilty)
    outcome = space.plan(plan, env={"VIRTUAL_ENV": str(space.project / ".venv")})
    assert found(outcome) == dict.fromkeys(guilty, "FORBIDDEN_CHANGE"), outcome
    assert outcome.diagnostics["diagnosticPathsIsolated"] is True


@pytest.mark.parametrize("path", ["~", "HOME", "HOME/.config/app", "~/.con*/app", "{root}"])
def test_forbid_needs_no_workspace_and_takes_an_expanded_home(plain, path):
    flags = ["--forbid", path.replace("HOME", str(plain.home))]
    outcome = plain.sh("mkdir ~/.config/app", *flags)
    assert [(f["code"], f["place"]) for f in outcome.receipt["findings"]] == [
        ("FORBIDDEN_CHANGE", "home")
    ]
    assert ".config" not in outcome.stderr


def test_a_forbidden_home_is_not_the_project_in_it(space):
    (project := space.home / "code").mkdir()
    outcome = space.sh("touch a", "--forbid", space.home, "--forbid", "/tmp", cwd=project)
    assert (outcome.status, outcome.receipt["forbiddenPaths"]) == (0, 2), outcome
    assert "no forbidden change" in outcome.stderr


def test_a_shared_folder_is_forbidden_by_its_real_path(space):
    outcome = space.sh("touch ../outside/a", "--share", "../outside", "--forbid", "../outside")
    assert outcome.codes == {"FORBIDDEN_CHANGE"}, outcome


def test_a_cache_is_forbidden_when_it_is_named(plain):
    assert plain.sh("mkdir ~/.npm", "--forbid", "~/.npm").codes == {"FORBIDDEN_CHANGE"}


@pytest.mark.parametrize("folder", ["outside", "project", "home"])
def test_forbid_holds_where_real_writes_are_allowed(plain, folder):
    (allowed := plain.path / folder / "out").mkdir()
    flags = ["--forbid", "~", "--forbid", allowed / "a"]
    plan = sh(f"touch {allowed}/a", "a") + sh(f"touch {allowed}/b", "b")
    plan += allow(write=allowed)
    outcome = plain.plan(plan, *flags, changes=[folder])
    assert found(outcome) == {"a": "FORBIDDEN_CHANGE"}, outcome
    assert str(plain.path) not in plain.footprint_file.read_text()


@pytest.mark.parametrize("folder", ["project", "home"])
def test_of_real_writes_only_a_projects_are_in_the_footprint(plain, folder):
    for top in (here := plain.path / folder, plain.outside):
        (top / "out").mkdir()
    flags = ["--allow-write", "out", "--allow-write", plain.outside]
    plain.sh("touch out/a ../outside/a", *flags, cwd=here, changes=[folder, "outside"])
    assert plain.changed() == ({"./out/a": "created"} if folder == "project" else {})


def test_an_allowance_of_another_kind_does_not_close_its_path(space):
    outcome = space.sh("touch a", "--forbid", "~", "--allow", "attempt=a")
    assert (outcome.status, space.changed()) == (0, {"./a": "created"}), outcome


def test_a_change_allowance_is_narrow(plain):
    scripts = {"allowed": "mkdir -p ~/.app/logs; touch ~/.app/logs/a", "other": "touch ~/.app/c"}
    scripts["above"] = "chmod 700 ~/.app"
    outcome = plain.plan('forbid = ["~"]\n' + steps(scripts) + allow(change="~/.app/logs"))
    assert found(outcome) == dict.fromkeys(["other", "above"], "FORBIDDEN_CHANGE"), outcome
    assert outcome.receipt["allowances"][0]["used"]


def test_a_write_through_a_descriptor_is_found_when_the_run_ends(plain):
    code = """
import os, signal, sys
log = open(os.path.expanduser("~/log"), "a", 1)
signal.signal(signal.SIGTERM, lambda *_: sys.exit(print("bye", file=log)))
open("up", "w"); signal.pause()
"""
    plan = 'forbid = ["~"]\n[[fixtures]]\nto = "home/log"\ntext = ""\n'
    outcome = plain.plan(plan + child("db", python(code), ready={"file": "work/up"}))
    assert outcome.codes == {"FORBIDDEN_CHANGE"}, outcome


@pytest.mark.parametrize("flag", ["--forbid=~", "--workspace", "--footprint=../out/f"])
def test_without_the_observer_the_run_is_blocked(world, flag):
    flags = [flag, "--level", "attested", "--allow", "unobserved=command"]
    outcome = world.run("run", *flags, "--", "touch", "ran")
    assert (outcome.status, "need level confined" in outcome.stderr) == (3, True), outcome
    assert not (world.project / "ran").exists() and not (world.out / "f").exists()
