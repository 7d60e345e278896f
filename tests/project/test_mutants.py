"""The mutation script's own guards: its scope is closed, and its figures mean what they say."""

import ast
import re
import shutil
import subprocess
import sys
from collections import Counter

import pytest

from scripts.mutation import instrument, scope, switch
from scripts.mutation.mutants import mutants_of
from tests.support.needs import TOP


def test_every_module_is_in_scope_or_left_out_with_a_reason():
    assert scope.unplaced(TOP) == []


def test_a_module_of_a_new_package_is_neither(tmp_path):
    for file in ("probe/new/guard.py", "probe/warden/new.py", "children/new.py"):
        (tmp_path / file).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / file).touch()
    assert scope.unplaced(tmp_path) == ["probe/new/guard.py"]


def test_an_equivalent_has_a_reason_and_excuses_no_second_mutant():
    files = filter(scope.in_scope, scope.modules(TOP))
    found = Counter(m.name for f in files for m in mutants_of(f, ast.parse((TOP / f).read_bytes())))
    assert [name for name, why in scope.equivalents().items() if found[name] > 1 or not why] == []


GUARD = """
def faults(small, odd, closed):
    if small or not (odd and closed):
        yield "refused"
"""


def test_each_reason_to_reject_gets_a_mutant_that_accepts_it(monkeypatch):
    monkeypatch.setitem(sys.modules, instrument.SWITCH, switch)
    module, names, accepted = ast.parse(GUARD), {}, []
    mutants = dict(enumerate(mutants_of("guard.py", module)))
    exec(instrument.compiled("guard.py", module, mutants), names)
    rejected = [(True, True, True), (False, False, True), (False, True, False)]
    for number in (-1, *mutants):
        monkeypatch.setattr(switch.board, "active", number)
        accepted.append([case for case in rejected if not list(names["faults"](*case))])
    assert accepted == [[], rejected[:1], rejected[1:], rejected[1:2], rejected[2:], rejected]


@pytest.mark.parametrize(
    ("returns", "body", "changes"),
    [
        ("None", "run.halt(fault); run.emit(x)", ["`run.halt(fault)` dropped"]),
        ("None", "post(partial(run.leak, x))", ["`post(partial(run.leak, x))` dropped"]),
        ("None", "tell(Seen(x))", ["`tell(Seen(x))` dropped"]),
        ("None", "problems.append(x); names.append(x)", ["`problems.append(x)` dropped"]),
        ("None", "raise NotImplementedError", []),
        ("None", "if fine: return\n raise Halt", ["`fine` -> True", "`raise Halt` dropped"]),
        ("str | None", "return 'it is too long'", ["`'it is too long'` -> None"]),
        ("Verdict", "return PROCEED\n return Verdict(1)", ["`Verdict(1)` -> PROCEED"]),
        ("bool", "return False", ["`False` -> True"]),
        ("bool", "for x in y: return False\n return True", ["`False` -> True"]),
        ("None", "if sys.platform == 'linux': return\n raise Halt", []),
        ("None", "if stranger: peer.close(); return", ["`stranger` -> False"]),
        ("None", "if other: return\n count(x)", ["`other` -> True", "`other` -> False"]),
        ("None", "call.note(x); file.close()", ["`call.note(x)` dropped"]),
        ("list[int]", "return found", ["`found` -> []"]),
    ],
)
def test_guards_are_found_by_rule(returns, body, changes):
    found = mutants_of("probe/warden/x.py", ast.parse(f"def f() -> {returns}:\n {body}"))
    assert [mutant.name for mutant in found] == [f"f: {change}" for change in changes]


PRODUCT = """
import os, sys

def forked(value):
    if value:
        raise ValueError

def problems() -> list[str]:
    return ["refused"]

def unreached():
    raise ValueError

def unasserted():
    raise ValueError

def crashing(value):
    if value is None:
        raise ValueError
    return value.real

def hanging(value):
    while True:
        if value:
            raise ValueError

def skipping():
    raise ValueError

def flaky():
    raise ValueError

def in_a_fork(guard, value):
    if not os.fork():
        status = 0
        try:
            try:
                guard(value)
            except ValueError:
                status = 1
        finally:
            os._exit(status)
    sys.exit(os.waitstatus_to_exitcode(os.wait()[1]))
"""

TESTS = """
import contextlib, os, subprocess, sys
import psutil, pytest
from probe import guards

def status(guard, value, **options):
    code = f"from probe.guards import *; in_a_fork({guard}, {value})"
    return subprocess.run([sys.executable, "-c", code], **options).returncode

def test_forked():
    with contextlib.suppress(OSError):
        open(MARK, "w").close()
    assert os.getpid() == 2 and len(psutil.pids()) == 2
    assert list(psutil.net_if_stats()) == ["lo"]
    assert status("forked", 1) == 1

def test_counted():
    (problem,) = guards.problems()

def test_unasserted():
    with contextlib.suppress(ValueError):
        guards.unasserted()

def test_crashing():
    assert status("crashing", None) == 1

def test_hanging():
    with pytest.raises(ValueError):
        guards.hanging(1)

def test_skipping():
    with contextlib.suppress(ValueError):
        guards.skipping()
        pytest.skip("the product lacks something")

def test_flaky():
    with contextlib.suppress(ValueError):
        guards.flaky()
    first = not os.path.exists("ran")
    open("ran", "w").close()
    assert first
"""


def furnish(world):
    top = world.project
    shutil.copytree(TOP / "scripts/mutation", top / "scripts/mutation")
    for file, text in {
        "scripts/mutation/equivalent.toml": "",
        "probe/__init__.py": "",
        "probe/guards.py": PRODUCT,
        "probe/other.py": "def other():\n    raise ValueError\n",
        "tests/test_all.py": f"MARK = {str(world.outside / 'mark')!r}\n{TESTS}",
    }.items():
        (top / file).parent.mkdir(exist_ok=True)
        (top / file).write_text(text)
    return top


def mutate(world, *words):
    command = [sys.executable, "-m", "scripts.mutation", "--workers=1", *words]
    done = world.finish(world.spawn(command), timeout=600)
    rows = re.findall(r"^([\w ]+) probe/\S+ (\w+):", done.stdout, re.MULTILINE)
    return done, {function: way for way, function in rows}


@pytest.mark.slow
def test_kills_crashes_hangs_and_survivors_are_told_apart(unprivileged):
    project = furnish(unprivileged)
    done, ways = mutate(unprivileged, "probe/guards.py")
    assert ways == {
        "forked": "killed",
        "problems": "killed",
        "crashing": "CRASHED",
        "skipping": "CRASHED",
        "hanging": "TIMED OUT",
        "flaky": "UNDECIDED",
        "unreached": "SURVIVED",
        "unasserted": "SURVIVED",
    }, done
    assert done.status == 1
    assert "2 killed, 2 crashed, 1 timed out, 1 undecided, 2 survived" in done.stdout
    assert not (unprivileged.outside / "mark").exists() and not (project / "ran").exists()


@pytest.mark.slow
def test_changed_takes_the_last_commit_or_the_work_since_main(world):
    project = furnish(world)

    def commit(*files):
        git = ["git", "-C", project, "-c", "user.name=a", "-c", "user.email=a@example.test"]
        for words in (["init", "-b", "main"], ["add", *files], ["commit", "-m", "a change"]):
            subprocess.run([*git, *words], check=True, capture_output=True)

    commit("probe/guards.py", "probe/__init__.py")
    commit("probe/other.py")
    done, ways = mutate(world, "--changed")
    assert (done.status, ways) == (1, {"other": "SURVIVED"}), done
    (project / "probe/new.py").write_text("def new():\n    raise ValueError\n")
    done, ways = mutate(world, "--changed", "--minutes", "0.00001")
    assert (done.status, ways) == (0, {"new": "UNDECIDED"}), done
    assert "time ran out" in done.stdout
    (project / "scripts/mutation/equivalent.toml").write_text(
        '"other: `raise ValueError` dropped" = "nothing calls it"'
    )
    done, ways = mutate(world, "--changed", "HEAD~1")
    assert ways == {"new": "SURVIVED"} and "1 more are equivalent" in done.stdout, done
