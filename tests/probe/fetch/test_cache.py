import fcntl
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from probe.fetch import cache, store, tools
from probe.fetch.cache import FetchFailed
from tests.support.needs import TOP

EMPTY = "uv run python"
FETCH = """
from probe.fetch import cache, launch
cache.fetch(launch.parse(["uvx", "a@1.0"], "."), False, print)
"""


def fake_uv(user, text):
    (user.bin / "uv").write_text(f"#!{sys.executable}\n{text}\n")
    (user.bin / "uv").chmod(0o755)


def test_latest_is_asked_for_again_and_an_older_install_stays(user, registry, uv):
    registry.wheel("b", "1.0")
    registry.wheel("a", "1.0", metadata="Requires-Dist: b\n")
    first = user.fetch("uvx a@latest")
    assert user.fetch("uvx a") == first and len(user.installs()) == 1
    registry.wheel("b", "1.1")
    second = user.fetch("uvx a")
    assert second.folder != first.folder and second.packages == first.packages
    registry.wheel("a", "2.0")
    assert user.find("uvx a") == second
    assert user.fetch("uvx a").packages[0].version == "2.0"
    assert subprocess.check_output(first.program) == b"a 1.0\n"


def relink(folder):
    (folder / "bin/python").unlink()
    (folder / "bin/python").symlink_to("/bin/sh")


@pytest.mark.parametrize(
    "damage",
    [
        lambda folder: (folder / "pyvenv.cfg").unlink(),
        lambda folder: (folder / "pyvenv.cfg").write_text((folder / "pyvenv.cfg").read_text()),
        lambda folder: (folder / "pyvenv.cfg").chmod(0o755),
        lambda folder: (next(folder.glob("lib/*/site-packages")) / "new.pth").touch(),
        lambda folder: folder.with_suffix(".json").write_text("{"),
        lambda folder: folder.rename(folder.with_name("moved")),
        relink,
    ],
)
def test_a_changed_install_is_not_found_and_is_replaced(user, damage):
    user.fetch(EMPTY)
    damage(Path(user.fetch(EMPTY, allow_scripts=True).folder))
    assert user.find(EMPTY) is None
    assert user.fetch(EMPTY) == user.find(EMPTY)


def test_an_install_whose_python_is_gone_is_not_found(tmp_path):
    (tmp_path / "install").mkdir()
    (tmp_path / "python").mkdir()
    (tmp_path / "install/link").symlink_to(tmp_path / "python")
    before = store.fingerprint(tmp_path / "install")
    (tmp_path / "python/new").touch()
    assert store.fingerprint(tmp_path / "install") == before
    (tmp_path / "python").rename(tmp_path / "gone")
    assert store.fingerprint(tmp_path / "install") != before


def test_find_starts_nothing_and_writes_nothing(user, monkeypatch):
    assert user.find(EMPTY) is None and not user.cache.exists()
    fetched = user.fetch(EMPTY)
    monkeypatch.delattr(subprocess, "Popen")
    assert user.find(EMPTY) == fetched


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_an_interrupted_fetch_leaves_nothing(user, registry, uv, number):
    registry.wheel("a", "1.0")
    registry.flowing.clear()
    with subprocess.Popen([sys.executable, "-c", FETCH], cwd=TOP) as fetcher:
        assert registry.downloading.wait(60)
        fetcher.send_signal(number)
    assert user.find("uvx a@1.0") is None
    if number == signal.SIGKILL:
        [lock] = user.packages.glob("*/lock")
        user.fetch(EMPTY)
        assert (lock.parent / "1").exists(), "uv is still writing there"
        registry.flowing.set()
        with lock.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX)
        assert user.find("uvx a@1.0") is None
    assert [Path(user.fetch(EMPTY).folder)] == user.installs()
    registry.flowing.set()
    user.fetch("uvx a@1.0")
    assert user.output("uvx a@1.0") == "a 1.0"


def test_two_fetches_at_once_share_one_install(user, registry, uv):
    registry.wheel("a", "1.0")
    registry.flowing.clear()
    said, spoke = [], threading.Event()
    with ThreadPoolExecutor() as pool:
        first = pool.submit(user.fetch, "uvx a@1.0")
        registry.downloading.wait(60)
        launch = user.launch("uvx a==1.0")
        second = pool.submit(cache.fetch, launch, False, lambda s: (said.append(s), spoke.set()))
        spoke.wait(60)
        registry.flowing.set()
    assert first.result() == second.result() and len(user.installs()) == 1
    assert said == ["a==1.0: waiting for another fetch of it", "a==1.0: already fetched"]


@pytest.mark.parametrize("allow_scripts", [False, True])
def test_a_failure_shows_the_last_lines_safely(user, allow_scripts):
    line = "at http://me:hid@den@r.test/a?key=hidden \x1b[2J"
    fake_uv(user, f"print(*range(100), sep='\\n'); exit({line!r})")
    with pytest.raises(FetchFailed) as failed:
        user.fetch("uvx a", allow_scripts)
    lines = str(failed.value).splitlines()
    assert lines[0] == "cannot fetch a: uv failed:" and len(lines) == 1 + tools.LAST_LINES
    assert "  at http://r.test/a \\x1b[2J" in lines


def test_no_cure_is_tried_that_the_user_has_ruled_out(user):
    fake_uv(user, "exit('requires Python >=3.99, and building from source is disabled')")
    with pytest.raises(FetchFailed) as failed:
        user.fetch("uvx --python 3 a", allow_scripts=True)
    assert "--allow-scripts" not in str(failed.value) and "newer Python" not in str(failed.value)


def test_a_tool_that_hangs_is_ended(user, monkeypatch):
    fake_uv(user, "import signal; signal.pause()")
    monkeypatch.setattr(tools, "TIME_LIMIT", 1)
    with pytest.raises(FetchFailed, match="did not finish in 1 seconds"):
        user.fetch("uvx a")


def test_a_relative_folder_on_path_is_not_searched(user, monkeypatch):
    fake_uv(user, "")
    monkeypatch.setenv("PATH", os.path.relpath(user.bin))
    assert tools.which("uv") is None


def test_a_cache_that_cannot_be_made_is_named(user):
    user.cache.touch()
    with pytest.raises(FetchFailed, match=r"Not a directory.*\.cache"):
        user.fetch(EMPTY)
