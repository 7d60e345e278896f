"""Which changes are forbidden, by their names and under the real observer."""

import os

import pytest

from probe.observe import forbidding
from probe.rules.paths import Area, PathRules
from probe.rules.verdict import PROCEED
from tests.probe.observe.rig import error_of, syscall

RULES = PathRules(
    "/r", forbidden=("~", "./src/*.py", "/tmp", "~/.npm/own"), changeable=(("~/.app/logs", 3),)
)


@pytest.mark.parametrize(
    ("name", "makes_folder", "result"),
    [
        ("~/.bashrc", False, "home"),
        ("./src/a/b.py", False, "project"),
        ("/tmp/a", False, "temporary"),
        ("./src/a.pyc", False, None),
        ("~/.cargo/registry/a", False, None),
        ("~/.cargo/registry2", False, "home"),
        ("~/.cargo", True, None),
        ("~/.cargo", False, "home"),
        ("~/.npm/own/a", False, "home"),
        ("~/.app/logs/a", False, 3),
        ("~/.app", True, 3),
        ("~/.app", False, "home"),
        ("~/.ap", True, "home"),
    ],
)
def test_a_name_is_forbidden_exempt_or_allowed(name, makes_folder, result):
    verdict = forbidding.judge(RULES, name, makes_folder)
    assert (verdict.place or verdict.allowance) == result
    assert (verdict == PROCEED, verdict.error) == (result is None, None)


def test_only_an_area_that_may_hold_a_forbidden_name_needs_a_full_look():
    areas = [Area("/a", shown) for shown in ("~/.m2", ".", "./.git", "{root}")]
    assert [forbidding.may_concern(RULES, area) for area in areas] == [True, True, False, False]


def test_the_innermost_area_tells_whether_a_path_is_disposable():
    rules = PathRules("/r", areas=[Area("/p/real", disposable=False), Area("/p")])
    paths = ["/r/a", "/p/a", "/p/real/a", "/q"]
    assert list(map(rules.is_disposable, paths)) == [True, True, False, False]


def exchange():
    assert syscall("renameat2", -100, b"free", -100, b"src", 2) == 0  # RENAME_EXCHANGE


def replace_with_a_twin():
    os.rename("free/f", "src/f")


def set_attribute():
    error_of(os.setxattr, "src/f", "user.a", b"")


def rename_onto_a_full_folder():
    assert error_of(os.rename, "free", "src")


def rename_onto_itself():
    os.rename("src/f", "src/f")


def open_and_link():
    os.link("src/f", "other")
    os.close(os.open("src/f", os.O_RDWR))


@pytest.mark.confined
@pytest.mark.parametrize(
    ("act", "is_change"),
    [
        (exchange, True),
        (replace_with_a_twin, True),
        (set_attribute, True),
        (rename_onto_a_full_folder, False),
        (rename_onto_itself, False),
        (open_and_link, False),
    ],
)
def test_a_change_that_keeps_size_and_time(rig, act, is_change):
    for name in ("src/f", "free/f", "free/g"):
        (path := rig.root / "work" / name).parent.mkdir(exist_ok=True)
        path.touch()
        os.utime(path, (1, 1))
    rig.confine(areas=[Area(f"{rig.root}/work", ".")], forbidden=("./src",))
    assert set(rig.run(act)) == ({"FORBIDDEN_CHANGE"} if is_change else set())
