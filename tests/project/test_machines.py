"""`scripts/machines` takes nothing for a pass that did not run. CI boots the real guests."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from scripts.guests import boot, cache, checks, inside
from scripts.guests.catalog import GUESTS
from tests.support.needs import TOP, program
from tests.support.world import is_root

PASSES = "import os, pytest\ndef test_passes(): pass\n"


@pytest.fixture
def judge(world, monkeypatch, capfd):
    """Runs one check of this file of tests, and gives the exit status and the verdict's lines."""
    monkeypatch.chdir(world.project)
    monkeypatch.delenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", raising=False)  # `-n` is a plugin's.

    def run(code, *selected, **options):
        world.write("test_it.py", code)
        tests = checks.Tests(selected or ("test_it.py",), **{"as_root": True, **options})
        monkeypatch.setitem(checks.SETS, "made-up", {"it": tests})
        status = inside.main("made-up")
        return status, capfd.readouterr().out.rpartition(" it: ")[2]

    return run


@pytest.mark.parametrize("workers", ["0", "1"])
def test_passing_tests_are_counted(judge, workers):
    status, said = judge(PASSES, flags=("-n", workers))
    assert (status, said.partition(",")[0]) == (0, "1 passed")


@pytest.mark.parametrize(
    ("code", "fault"),
    [
        ("def test_b(): assert 0", "test_it.py::test_b failed"),
        ("def test_b(): pytest.skip('needs gdb')", "test_it.py::test_b skipped: needs gdb"),
        ("def test_b(): pytest.skip('needs root')", "test_it.py::test_b skipped: needs root"),
        ("def test_b(): pytest.xfail()", "test_b skipped: it is expected to fail"),
        ("def test_b(): os._exit(0)", "pytest failed: its exit status is 0"),
        ("def test_b(): pytest.exit('early')", "pytest failed: its exit status is 2"),
        ("def test_b(request): request.addfinalizer(lambda: 1 / 0)", "test_b failed"),
        ("pytest.importorskip('absent')", "test_it.py skipped: could not import"),
    ],
)
def test_a_test_that_did_not_pass_fails_the_machine(judge, code, fault):
    status, said = judge(PASSES + code)
    assert status == 1 and fault in said


def test_a_selection_that_is_gone_or_left_out_fails_the_machine(judge):
    assert judge(PASSES, "test_it.py::test_renamed")[0] == 1
    both = ("test_it.py::test_passes", "test_it.py::test_passes_too")
    status, said = judge(PASSES + "def test_passes_too(): pass", *both, flags=("-k", "too"))
    assert status == 1 and "no test of test_it.py::test_passes passed" in said


def test_an_excused_test_is_counted_apart_and_excuses_no_other(judge):
    code = PASSES + "def test_b(): pytest.skip('needs mounts')\n"
    status, said = judge(code, excuse="needs mounts")
    assert status == 0 and said.startswith("1 passed, 1 skipped")
    assert judge(code + "def test_c(): pytest.skip('needs gdb')", excuse="needs mounts")[0] == 1


@pytest.mark.namespace
@pytest.mark.skipif(not is_root(), reason="needs root, to act as the guest's user")
def test_root_runs_only_the_tests_that_ask_for_it(judge, world):
    world.path.chmod(0o755)
    code = """import os, pytest
def test_user(): assert os.getuid()
@pytest.mark.skipif(os.getuid() > 0, reason="needs root, for this")
def test_root(): pass
@pytest.mark.skipif(os.getuid() > 0, reason="needs namespaces; run as root")
def test_other(): pass
"""
    status, said = judge(code, as_root=False)
    assert status == 1 and said.startswith("2 passed, 1 skipped") and "test_other skipped" in said


def test_every_selection_names_a_file_and_a_test_that_exist():
    every = [check for each in checks.SETS.values() for check in each.values()]
    for selection in (s for c in every if isinstance(c, checks.Tests) for s in c.selected):
        path, _, test = selection.partition("::")
        assert (TOP / path).exists(), selection
        assert not test or f"def {test.partition('[')[0]}(" in (TOP / path).read_text(), selection


def test_another_machine_than_the_guest_is_refused(monkeypatch, capsys):
    monkeypatch.setitem(checks.SETS, "none", {})
    monkeypatch.setitem(GUESTS, "old", GUESTS["6.1-arm64"]._replace(linux="2.6"))
    assert inside.main("none", "old") == 1
    assert "it has another kernel" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("script", "status", "said"),
    [
        (r"printf 'a\033[2Jb\n'; echo 7 > status", 7, "a?[2Jb\n"),
        ("echo 0; echo Kernel panic > console", boot.LOST, "gave no exit status"),
        ("exec sleep 600", boot.LOST, "did not end within"),
    ],
)
def test_only_the_guests_own_status_counts(monkeypatch, capsys, script, status, said):
    program("setpriv")
    monkeypatch.setattr(boot, "_pack_initramfs", lambda *_: None)
    monkeypatch.setattr(boot.tree, "pack", lambda *_: None)
    monkeypatch.setattr(boot, "qemu_command", lambda _: ["sh", "-c", script])
    assert boot.run(None, ["true"], False, 0.2 if "sleep" in script else 60) == status
    assert said in "".join(capsys.readouterr())


@pytest.mark.parametrize("name", GUESTS)
def test_a_guest_has_no_network_device_and_cannot_change_its_cached_disk(name):
    line = " ".join(boot.qemu_command(boot.Machine(GUESTS[name], Path("k"), Path("s"))))
    assert "-nodefaults" in line and "-nic none" in line and "net" not in line
    assert "snapshot=on,file=s/disk" in line


def test_a_build_is_kept_until_its_inputs_change_and_never_in_part(tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "FOLDER", tmp_path / "cache")
    (recipe := tmp_path / "recipe").write_text("one")

    def build(made, _):
        (made / "disk").write_text(recipe.read_text())

    def breaks(made, _):
        build(made, _)
        raise OSError

    with pytest.raises(OSError):
        cache.built("it", [recipe], breaks)
    assert list(cache.FOLDER.glob("it@*")) == []
    first = cache.built("it", [recipe], build)
    assert cache.built("it", [recipe], breaks) == first
    os.utime(first, (0, 0))
    recipe.write_text("two")
    assert (cache.built("it", [recipe], build) / "disk").read_text() == "two"
    assert not first.exists()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("6.2-x86_64", "no machine is called 6.2-x86_64; there are 6.1-x86_64"),
        ("-- true", "give one machine"),
        ("container --", "a command after it"),
        ("--root container", "--root is for a command"),
    ],
)
def test_bad_usage_is_named(words, cause):
    command = [sys.executable, "-m", "scripts.guests", *words.split()]
    done = subprocess.run(command, cwd=TOP, capture_output=True, text=True, check=False)
    assert done.returncode == 2 and cause in done.stderr
