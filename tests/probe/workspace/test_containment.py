"""A workspace absorbs writes to the project, and weakens no other rule."""

import os
import shutil
import sys

import pytest

from tests.probe.observe.rig import as_on_6_1
from tests.probe.observe.test_warnings import PRELUDE as PUT
from tests.probe.observe.test_warnings import TRANSIENT
from tests.probe.secrets.test_leaks import LEAKS, PRELUDE, SECRET
from tests.probe.workspace.space import counts, found, put, sh, steps
from tests.support.needs import TOP
from tests.support.plans import acting, allow, child, python, step
from tests.support.world import eventually

pytestmark = pytest.mark.confined

KEY = '[secrets.key]\nfrom_env = "TOKEN"\n'
GIVEN, ENV = {"TOKEN": "{secret.key}"}, {"TOKEN": SECRET}


def test_a_write_anywhere_else_is_denied_and_found(every_space):
    space, out = every_space, every_space.outside
    put(
        space.path, {"outside/f": "real", "home/f": "", "project/out": f"-> {out}", "project/a": ""}
    )
    ways = {
        "absolute": f"touch {out}/new",
        "real-home": f"rm {space.home}/f",
        "parent": "touch ../new",
        "sibling": "truncate -s 0 ../outside/f",
        "sibling-itself": "mv ../outside ../other",
        "project-itself": 'mv "$PWD" ../other',
        "link-out": "touch out/new",
        "hard-link": f"ln {out}/f mine",
        "chmod": "chmod 0 out/f",
        "rename-out": f"mv a {out}/a",
        "rename-in": f"mv {out}/f f",
        "stored-changes": "touch $PROBE_ROOT/workspace/x",
    }
    outcome = space.plan(steps({name: f"refused {way}" for name, way in ways.items()}))
    assert {(f["step"], f["code"]) for f in outcome.receipt["findings"]} == {
        (name, "OUTSIDE_WRITE") for name in ways
    }, outcome
    assert outcome.diagnostics["diagnosticPathsIsolated"] is False


def test_a_copy_does_not_open_the_real_project(copy):
    put(copy.project, {"where": str(copy.project)})
    outcome = copy.sh('refused touch "$(cat where)/x"')
    assert outcome.codes == {"OUTSIDE_WRITE"}, outcome


def test_the_stored_changes_cannot_be_moved_out_of_sight(space):
    outcome = space.sh("touch a; cd $PROBE_ROOT; refused mv workspace work/w")
    assert (outcome.status, counts(outcome)) == (0, (1, 0, 0)), outcome


@pytest.mark.parametrize("place", ["project", "home/.m2", "outside"])
def test_protect_outranks_the_workspace(space, place):
    put(space.path / place, {"data/key/f": "private", "data/free": ""})
    top = {"project": ".", "home/.m2": "~/.m2", "outside": "../outside"}[place]
    ways = {
        "read": f"refused cat {top}/data/key/f",
        "list": f"refused ls {top}/data/key/",
        "write": f"refused truncate -s 0 {top}/data/key/f",
        "create": f"refused touch {top}/data/key/new",
        "hard-link": f"refused ln {top}/data/key/f {top}/mine",
        "neighbour": f"echo > {top}/data/free",
        "parent": f"mv {top}/data {top}/moved || :; refused cat {top}/moved/key/f",
    }
    plan = f'protect = ["{space.path / place}/data/key"]\n{steps(ways)}'
    outcome = space.plan(plan, *["--share", space.outside] * (place == "outside"))
    places = {(f["step"], f.get("place")) for f in outcome.receipt["findings"]}
    assert places == {(name, "protected") for name in ways if name != "neighbour"}, outcome
    assert counts(outcome)[::2] == (0, 0)


def test_a_write_allowance_in_the_project_is_real(space):
    put(space.project, {"reports/old": "", "log": ""})
    script = """
        echo 1 > reports/new; echo 2 >> log; touch other
        rm reports/old; refused rm -r log; refused mv reports elsewhere; echo 3 > reports/last
    """
    flags = ["--allow-write", "reports", "--allow-write", "log"]
    outcome = space.sh(script, *flags, changes=["project/reports/", "project/log"])
    assert (outcome.status, counts(outcome)) == (0, (1, 0, 0)), outcome
    assert sorted(path.name for path in (space.project / "reports").iterdir()) == ["last", "new"]
    assert (space.project / "log").read_text() == "2\n"
    assert outcome.diagnostics["diagnosticPathsIsolated"] is False
    assert space.changed()["./reports/new"] == "created"


@pytest.mark.parametrize(
    ("sink", "error"), [("{plan_dir}/logs", "SINK_OUTSIDE_ROOT"), ("logs", None)]
)
def test_a_sink_must_be_in_the_root_itself(space, sink, error):
    command = acting(f"attest:logs={sink}", "release", "ready", "stay")
    outcome = space.plan(child("db", command, sinks=["logs"]))
    assert (outcome.error and outcome.error[0]) == error, outcome


def test_each_planted_leak_is_found_in_the_project(space):
    plan = KEY
    for way, (code, _) in LEAKS.items():
        own = f"os.chdir(here); os.mkdir('{way}'); os.chdir('{way}')\n{code}"
        command = python(f"import os; here = os.getcwd()\n{PRELUDE}{own}")
        plan += step(name=way, command=command, env=GIVEN, cwd="{plan_dir}")
    outcome = space.plan(plan, env=ENV)
    assert outcome.codes == {"SECRET_LEAK"}, outcome
    totals = dict.fromkeys(["output", "file", "file-name"], 0)
    for finding in outcome.receipt["findings"]:
        totals[finding["place"]] += 1 if finding["place"] == "output" else finding["count"]
    assert totals == {p: [place for _, place in LEAKS.values()].count(p) for p in totals}, outcome
    shown = outcome.stderr + outcome.report + space.footprint_file.read_text()
    assert [text for text in (SECRET[-9:], SECRET.encode().hex()[:20]) if text in shown] == []


def test_each_secret_that_did_not_last_is_found_in_the_project(space):
    plan = KEY
    for way, code in TRANSIENT.items():
        command = python(f"{PUT}os.mkdir('{way}'); os.chdir('{way}')\n{code}")
        plan += step(name=way, command=command, env=GIVEN, cwd="{plan_dir}")
    outcome = space.plan(plan, "--strict", env=ENV)
    assert outcome.codes == {"SECRET_IN_TRANSIENT_FILE"}, outcome
    assert {finding["child"] for finding in outcome.receipt["findings"]} == set(TRANSIENT)


def test_a_secret_that_the_project_already_holds_is_no_leak(space):
    put(space.project, dict.fromkeys([".env", "opened", "removed", "emptied", "d/f"], SECRET))
    put(space.home, {".m2/old": SECRET})
    script = "grep -q . .env ~/.m2/old; : >> opened; rm removed; : > emptied; touch d/new"
    outcome = space.sh(script, "--strict", "--secret", "TOKEN", env=ENV)
    assert outcome.status == 0, outcome


def test_a_secret_that_the_run_writes_is_a_leak_in_every_part(space):
    put(
        space.path, {"project/.env": "A=1\n", "project/ok": "", "home/.m2/old": "", "outside/f": ""}
    )
    files = [".env", "~/.m2/old", "../outside/f", "/tmp/x" if space.mode == "view" else "$TMPDIR/x"]
    script = "".join(f"echo $TOKEN >> {file}\n" for file in [*files, "ok"])
    script += "echo $TOKEN > ok.2; rm ok.2"
    plan = KEY + sh(script, env=GIVEN) + allow(secret_in="./ok*")
    outcome = space.plan(plan, "--strict", "--share", space.outside, env=ENV)
    assert [(f["code"], f["count"]) for f in outcome.receipt["findings"]] == [("SECRET_LEAK", 4)]


def test_the_warden_never_imports_what_a_child_wrote(view):
    """The probe runs from the project, and loads `copy_up` when a folder is first renamed."""
    for package in ("probe", "receipts", "children"):
        shutil.copytree(TOP / package, view.project / package)
    script = f"""
        rm -rf probe/observe/__pycache__; mkdir a
        echo 'open("{view.outside}/ran", "w")' >> probe/observe/copy_up.py; mv a b
    """
    code = "import sys; from probe import cli; assert 'project' in cli.__file__; exit(cli.main())"
    words = [sys.executable, "-B", "-c", code, "run", *view.flags, "--", "sh", "-ec", script]
    outcome = view.finish(view.spawn(words))
    assert outcome.status == 0, outcome
    assert list(view.outside.iterdir()) == []


def test_the_warden_hides_its_memory_again_in_its_namespace(view):
    runner = view.start("run", *view.flags, "--", "sh", "-c", "touch $PROBE_ROOT/up; sleep 600")
    eventually(lambda: list(view.tmp.glob("gp-*/up")))
    reader = view.spawn(["cat", f"/proc/{view.warden_of(runner).pid}/environ"])
    assert reader.communicate()[0] == b""
    runner.terminate()
    view.finish(runner)


def test_a_fixture_is_not_written_through_a_shared_folder(space):
    put(space.home, {".m2/settings.xml": "real", ".cargo/a": "real"})
    put(space.project, {"cargo/a": "2"})
    plan = '[[fixtures]]\nto = "home/.m2/settings.xml"\ntext = "1"\n'
    plan += '[[fixtures]]\nto = "home/.cargo"\nfrom = "cargo"\n'
    outcome = space.plan(plan + sh('test "$(cat ~/.m2/settings.xml ~/.cargo/a)" = 12'))
    assert found(outcome) == {}, outcome


@pytest.mark.parametrize("folder", ["project", "/tmp"])
def test_a_real_file_is_not_changed_through_an_inherited_descriptor(view, folder):
    file = view.path / folder / "input"
    file.write_text("precious")
    os.chown(file, view.user or -1, -1)
    before, python = file.stat(), f"{sys.executable} -c"
    script = f"""cat; refused chmod 700 /dev/stdin; refused touch /dev/stdin
        refused {python} 'import os; os.fchmod(0, 0o700)'
        refused {python} 'import os; os.truncate("/dev/stdin", 0)'"""
    with file.open() as given:
        outcome = view.sh(script, stdin=given, env=as_on_6_1(view))
    assert (outcome.stdout, outcome.codes) == ("precious", {"OUTSIDE_WRITE"}), outcome
    assert (file.stat().st_mode, file.stat().st_mtime_ns) == (before.st_mode, before.st_mtime_ns)


def test_an_inherited_folder_leads_into_the_view(view):
    view.write("file", "precious")
    above = os.open(view.path, os.O_RDONLY)
    script = f"cd /dev/fd/{above}/project; chmod 700 file; echo new > file; cat {view.project}/file"
    outcome = view.sh(script, pass_fds=[above])
    os.close(above)
    assert (outcome.status, outcome.stdout) == (0, "new\n"), outcome
