import errno
import os
import random
from pathlib import PurePosixPath

import pytest

from probe.observe import paths
from probe.observe.paths import Target
from probe.rules.paths import Area, PathRules
from probe.rules.verdict import PROCEED, Verdict

RULES = PathRules(
    root="/tmp/gp-1",
    protected=("/home/u/state", "/tmp"),
    writable=(("/srv/out", 0),),
    tolerated=(("/srv/quiet", 1), ("/home/u/state/lock", 2)),
    places=(("/home/u", "home"), ("/home/u/project", "project")),
)
DENIED = errno.EACCES
STATES = ["file", "empty-folder", "folder", "link", "missing", "unreachable", "hidden", "anonymous"]


def change(path, kind="content", state="file", command=""):
    return paths.judge_change(RULES, Target(path, state), kind, command)


@pytest.mark.parametrize(
    ("path", "verdict"),
    [
        ("/etc/hosts", PROCEED),
        ("/home/u/state2", PROCEED),
        ("/tmp/gp-1/file", PROCEED),
        ("/tmp/gp-10", Verdict(DENIED, "PROTECTED_READ", "protected", "/tmp/gp-10")),
        ("/home/u/state", Verdict(DENIED, "PROTECTED_READ", "protected", "/home/u/state")),
        ("/home/u/state/lock", Verdict(DENIED, allowance=2)),
    ],
)
def test_reads(path, verdict):
    assert paths.judge_read(RULES, Target(path, "file")) == verdict


@pytest.mark.parametrize(
    ("path", "place"),
    [
        ("/etc/hosts", "system"),
        ("/srv/out2", "system"),
        ("/home/u/x", "home"),
        ("/home/u/project/x", "project"),
        ("/home/u/state/x", "protected"),
    ],
)
def test_an_outside_change_is_a_finding_and_metadata_is_denied_here(path, place):
    for kind, error in (("content", None), ("entry", None), ("metadata", DENIED)):
        assert change(path, kind) == Verdict(error, "OUTSIDE_WRITE", place, path)


@pytest.mark.parametrize("folder", ["/tmp/gp-1", "/srv/out"])
def test_a_granted_folder_may_change_but_its_own_name_may_not(folder):
    granted = PROCEED if folder == RULES.root else Verdict(allowance=0)
    assert change(folder, "metadata") == change(f"{folder}/x", "entry") == granted
    assert change(folder, "entry").code == "OUTSIDE_WRITE"


def test_a_pipe_is_no_place_but_a_hidden_path_is():
    assert change("pipe:[1]", state="anonymous") == PROCEED
    assert change("/closed/x", state="hidden").code == "OUTSIDE_WRITE"


def test_a_tolerated_attempt_stays_denied():
    assert change("/srv/quiet/x") == Verdict(allowance=1)
    assert change("/srv/quiet/x", "metadata") == Verdict(DENIED, allowance=1)


def test_harmless_attempts_reach_no_further_than_their_row():
    assert change("/dev/null") == PROCEED
    assert change("/dev/null", "metadata") == Verdict(0)
    assert change("/dev/null", "entry").code == change("/dev/null2").code == "OUTSIDE_WRITE"
    row = "`__pycache__` and its `.pyc` files"
    assert change("/lib/__pycache__/a.pyc", "entry") == Verdict(harmless=row)
    assert change("/lib/__pycache__/a.pyc", "metadata") == Verdict(DENIED, harmless=row)
    assert change("/lib/__pycache__/a.txt").code == "OUTSIDE_WRITE"
    assert change("/p/.git/index.lock", command="git\0status\0").code is None
    assert change("/p/.git/index.lock", command="git\0commit\0").code == "OUTSIDE_WRITE"


@pytest.mark.parametrize("seed", range(3))
def test_no_change_outside_the_root_goes_unrecorded(seed):
    rng, names = random.Random(seed), ["tmp", "gp-1", "gp-10", "srv", "out", "quiet"]
    for _ in range(500):
        top = rng.choice(["/", "/tmp", "/srv"])
        path = PurePosixPath(top, *rng.choices(names, k=rng.randint(1, 3)))
        kind = rng.choice(["content", "entry", "metadata"])
        verdict = change(str(path), kind, rng.choice(STATES[:-1]))
        inside = (path.parent if kind == "entry" else path).is_relative_to(RULES.root)
        assert inside == (verdict.code is None and verdict.allowance is None), (path, kind)


@pytest.mark.parametrize(
    ("flags", "state", "writes"),
    [
        (os.O_RDONLY, "missing", False),
        (os.O_WRONLY, "file", True),
        (os.O_RDWR, "file", True),
        (os.O_TRUNC, "file", True),
        (os.O_CREAT, "file", False),
        (os.O_CREAT, "missing", True),
        (os.O_CREAT, "hidden", True),
        (os.O_CREAT | os.O_EXCL, "file", True),
    ],
)
def test_which_opens_write(flags, state, writes):
    assert paths.opens_to_write(flags, Target("/x", state)) is writes


def laid(folder, state):
    """A real path in this state."""
    folder.mkdir()
    path = folder / ("absent/x" if state == "unreachable" else "x")
    if state == "file":
        path.touch()
    elif state == "link":
        path.symlink_to("elsewhere")
    elif state.endswith("folder"):
        (path / ("inner" if state == "folder" else "")).mkdir(parents=True)
    return Target(str(path), state)


def errno_of(call, *arguments):
    try:
        call(*arguments)
    except OSError as error:
        return error.errno
    return None


def opening(flags):
    return (
        lambda target: paths.futile_open(target, flags, False),
        lambda path: os.close(os.open(path, flags | os.O_NOFOLLOW)),
    )


CALLS = {
    "write": opening(os.O_WRONLY),
    "write-excl": opening(os.O_WRONLY | os.O_EXCL),
    "create": opening(os.O_WRONLY | os.O_CREAT),
    "create-new": opening(os.O_WRONLY | os.O_CREAT | os.O_EXCL),
    "mkdir": (paths.futile_create, os.mkdir),
    "utime": (paths.futile_change, lambda path: os.utime(path, follow_symlinks=False)),
    "unlink": (lambda target: paths.futile_remove(target, False), os.unlink),
    "rmdir": (lambda target: paths.futile_remove(target, True), os.rmdir),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_is_futile_exactly_when_the_kernel_refuses_it(tmp_path, name):
    predict, call = CALLS[name]
    for state in STATES[:6]:
        target = laid(tmp_path / state, state)
        assert predict(target) == errno_of(call, target.path), state
    assert predict(Target("/closed/x", "hidden")) is None


@pytest.mark.parametrize("call", [os.rename, os.link])
def test_a_move_is_futile_exactly_when_the_kernel_refuses_it(tmp_path, call):
    states = ("file", "missing", "unreachable")
    for first, second in ((a, b) for a in states for b in states):
        old, new = (
            laid(tmp_path / f"{first}>{second}", first),
            laid(tmp_path / f"{second}<{first}", second),
        )
        predicted = paths.futile_move(old, new, replaces=call is os.rename)
        assert predicted == errno_of(call, old.path, new.path), (first, second)


def test_an_unnamed_file_needs_only_its_folder():
    assert paths.futile_open(Target("/x", "folder"), os.O_WRONLY, True) is None
    assert paths.futile_open(Target("/x", "missing"), os.O_WRONLY, True) == errno.ENOENT


def test_a_futile_call_still_shows_a_protected_twin_and_uses_its_allowance():
    absent = Target("/srv/quiet/absent/x", "unreachable")
    twin = Verdict(code="PROTECTED_IN_OWN_HOME")
    assert paths.when_futile(RULES, twin, errno.ENOENT, absent, creates=False) == twin
    tolerated = paths.when_futile(RULES, change(absent.path), errno.ENOENT, absent, creates=True)
    assert tolerated == Verdict(errno.ENOENT, allowance=1)


def test_a_write_is_denied_here_only_in_a_closed_part_of_a_workspace():
    def error(path, workspace):
        rules = RULES._replace(areas=[Area("/closed", disposable=False)], workspace=workspace)
        return paths.judge_change(rules, Target(path, "file"), "content", "").error

    assert error("/closed/x", workspace=True) == DENIED
    assert error("/closed/x", workspace=False) is error("/etc/hosts", workspace=True) is None


def test_a_truncation_that_the_observer_lets_run_still_uses_its_allowance():
    rules, target = RULES._replace(denies_truncation=True), Target("/srv/out/x", "file")
    assert paths.judge_truncation(rules, change(target.path), target) == Verdict(allowance=0)


def test_only_a_truncation_with_no_mode_for_writing_escapes_landlock():
    modes = [os.O_RDONLY, os.O_WRONLY, os.O_RDWR, os.O_ACCMODE]
    unchecked = [mode for mode in modes if paths.truncates_unchecked(mode | os.O_TRUNC)]
    assert unchecked == [os.O_RDONLY, os.O_ACCMODE]
    assert not any(paths.truncates_unchecked(mode | os.O_CREAT) for mode in modes)
