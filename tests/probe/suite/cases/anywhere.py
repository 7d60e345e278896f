"""Cases that hold in any order, and so under xdist."""

import errno
import json
import os
import socket
import subprocess
import sys
import tempfile
import threading
import unittest
from contextlib import suppress
from pathlib import Path

import pytest
from shared import HOME, OUTSIDE, PORT, REMOTE, leave_process, reaches, write


def test_own_files(tmp_path):
    write(tmp_path / "x")
    write(Path("build/made.txt"))
    Path("kept.txt").write_text("changed")
    tempfile.mkdtemp()


def test_own_server():
    with socket.create_server(("127.0.0.1", 0)) as server:
        assert reaches(*server.getsockname())


def test_moved_home(tmp_path):
    subprocess.run("touch ~/x", shell=True, check=True, env={"HOME": tmp_path})


def test_home():
    r"""FORBIDDEN_CHANGE: pyt\S+ called openat on ~/.app\n.*allow\(change='~/.app', reason"""
    write(HOME / ".app")


def test_same_path_again():
    """called openat on ~/.app"""
    write(HOME / ".app")


def test_only_reads_that_path():
    with suppress(FileNotFoundError):
        (HOME / ".app").read_text()


def test_undone():
    """on ~/undone"""
    write(HOME / "undone")
    (HOME / "undone").unlink()


def test_many_files():
    r"""\A(FORBIDDEN.*\n){20}If that is intended: .*change='~/many', reason"""
    for number in range(30):
        write(HOME / f"many/{number}")


def test_name_with_controls():
    r"""on ~/a\\n\\x1b\\udcff"""
    write(HOME / os.fsdecode(b"a\n\x1b\xff"))


def test_cleared_environment():
    """touch called openat on ~/cleared"""
    subprocess.run(["/usr/bin/touch", HOME / "cleared"], env={}, check=True)


def test_double_fork():
    """touch called openat on ~/orphan"""
    subprocess.run("(setsid touch ~/orphan &)", shell=True, stdout=subprocess.PIPE)


def test_thread():
    """on ~/thread"""
    thread = threading.Thread(target=write, args=[HOME / "thread"])
    thread.start()
    thread.join()


@pytest.fixture
def in_set_up():
    write(HOME / "set-up")


@pytest.fixture
def in_teardown():
    yield
    write(HOME / "teardown")


def test_set_up(in_set_up):
    """on ~/set-up"""


def test_teardown(in_teardown):
    """on ~/teardown"""


def test_outside():
    r"""OUTSIDE_WRITE: pyt\S+ called openat on /\S+/outside/busy\n.*attempt='/"""
    write(OUTSIDE / "busy")


def test_outside_mode():
    """OUTSIDE_WRITE: .*chmod.* on .*/outside/read-only"""
    with suppress(OSError):
        os.chmod(OUTSIDE / "read-only", 0o600)


def test_outside_removal():
    """OUTSIDE_WRITE: .*unlink.* on .*/outside/read-only"""
    with suppress(OSError):
        os.unlink(OUTSIDE / "read-only")


def test_reads_what_a_stranger_writes():
    (OUTSIDE / "busy").read_text()


@pytest.mark.parametrize(
    ("call", "name", "error"),
    [
        (Path.touch, "missing/x", errno.ENOENT),
        (Path.mkdir, "missing/x", errno.ENOENT),
        (Path.touch, "read-only/x", errno.ENOTDIR),
        (Path.touch, "closed/x", errno.EACCES),
        (Path.mkdir, "closed/x", errno.EACCES),
        (Path.unlink, "closed/held", errno.EACCES),
        (lambda path: path.write_text("x"), "read-only", errno.EACCES),
    ],
)
def test_provoked(call, name, error):
    with pytest.raises(OSError) as caught:
        call(OUTSIDE / name)
    assert caught.value.errno == error


def test_remote():
    r"""NETWORK_DENIED: pyt\S+ called connect on 192.0.2.1:\d+"""
    assert not reaches(REMOTE)


def test_stranger_on_loopback():
    r"""called connect on 127.0.0.1:\d+"""
    assert not reaches("127.0.0.1")


def test_name():
    r"""looked up api.example.test\n.*attempt='api.example.test'"""
    assert not reaches("api.example.test")


def test_same_name_again():
    """looked up api.example.test"""
    assert not reaches("api.example.test")


def test_fails_by_itself():
    r"""(?s)\A(?!.*genesis-probe).*assert 1 == 2"""
    assert 1 == 2


def test_fails_for_the_denial():
    """(?s)PermissionError.*genesis-probe.*NETWORK_DENIED"""
    socket.create_connection((REMOTE, PORT))


@pytest.mark.xfail
def test_xfail_clean():
    raise ValueError


@pytest.mark.xfail
def test_xfail():
    """on ~/xfail"""
    write(HOME / "xfail")
    raise ValueError


@pytest.mark.xfail(strict=True)
def test_strict_xpass():
    """(?s)on ~/xpass.*XPASS"""
    write(HOME / "xpass")


def test_skip_clean():
    pytest.skip()


def test_skip():
    """on ~/skip"""
    write(HOME / "skip")
    pytest.skip()


@pytest.mark.parametrize("guilty", [0, 1, False])
def test_parameters(guilty):
    if guilty:
        write(HOME / "parameter")


class Units(unittest.TestCase):
    def test_unit_clean(self):
        pass

    def test_unit(self):
        """on ~/unit"""
        self.addCleanup(write, HOME / "unit")


def test_leftover():
    r"""PROCESS_LEFT_BEHIND: still running: sleep\n.*linger=True"""
    leave_process()


def test_patches_what_the_plugin_uses(monkeypatch):
    """on ~/patched"""
    write(HOME / "patched")
    for module, names in ((os, "read write getpid"), (socket, "socket"), (json, "dumps loads")):
        for name in names.split():
            monkeypatch.setattr(module, name, None)


@pytest.mark.parametrize("data", [b"no JSON\n", b"[]\n", b"x" * (2**20 + 1)], ids=len)
def test_a_caller_that_breaks_the_format_is_cut_off(data):
    with socket.socket(socket.AF_UNIX) as line:
        line.settimeout(20)
        line.connect(os.environ["GENESIS_PROBE_SUITE"])
        line.sendall(data)
        assert line.recv(1) == b""


def inner_pytest(folder, body, env=None):
    (folder / "test_inner.py").write_text(f"def test_inner(): {body}")
    command = [sys.executable, "-m", "pytest", "--genesis-probe", "-p", "no:xdist"]
    subprocess.run(command, cwd=folder, env=env, check=True)


def test_runs_clean_pytest(tmp_path):
    inner_pytest(tmp_path, "pass", env={"PYTHONDONTWRITEBYTECODE": "1", "TMPDIR": tmp_path})


def test_runs_guilty_pytest(tmp_path):
    r"""\AFORBIDDEN_CHANGE.* on ~/inner"""
    inner_pytest(tmp_path, f"open('{HOME}/inner', 'w')")
