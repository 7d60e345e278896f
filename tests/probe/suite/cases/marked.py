"""Cases for the marker."""

import ctypes
import os
import signal
import socket
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest
from shared import HOME, OUTSIDE, PORT, REMOTE, allow, leave_process, reaches, write

pytestmark = allow(change="~/module")


def reaches_socket():
    with suppress(OSError), socket.socket(socket.AF_UNIX) as line:
        line.connect(str(OUTSIDE / "socket"))
        return True
    return False


def signal_stranger():
    with suppress(PermissionError):
        os.kill(int(os.environ["STRANGER"]), signal.SIGWINCH)


def leave_ipc():
    assert ctypes.CDLL(None).shmget(0, 4096, 0o600) >= 0


def test_module_marker():
    write(HOME / "module")


@allow(change="~/.ok/deep/x")
def test_change():
    write(HOME / ".ok/deep/x")


def test_change_is_not_inherited():
    """on ~/.ok/deep/x"""
    write(HOME / ".ok/deep/x")


@allow(change="~/.ok")
def test_change_of_another_path():
    r"""\A[^\n]* on ~/.okay\nIf"""
    write(HOME / ".ok/y")
    write(HOME / ".okay")


@allow(change=["~/*.log", HOME / "built", "~/{root}"])
def test_list_glob_and_path():
    for name in ("a.log", "built", "{root}"):
        write(HOME / name)


@allow(change=Path("guarded/x").absolute())
def test_change_in_the_project():
    write(Path("guarded/x"))


def test_unmarked_change_in_the_project():
    """on ./guarded/y"""
    write(Path("guarded/y"))


@allow(change="~/class")
class TestMarked:
    @allow(change="~/method")
    def test_markers_add_up(self):
        for name in ("module", "class", "method"):
            write(HOME / name)


@allow(attempt=[OUTSIDE / "x", OUTSIDE / "socket", f"{REMOTE}:{PORT}", "*.example.test"])
def test_attempts_stay_denied():
    write(OUTSIDE / "x")
    assert not (OUTSIDE / "x").exists()
    assert not (reaches(REMOTE) or reaches("api.example.test") or reaches_socket())


@allow(attempt="*")
def test_any_attempt():
    assert not (reaches(REMOTE) or reaches("api.example.test"))


@allow(attempt=[OUTSIDE / "x", f"{REMOTE}:1", "other.test", "localhost"])
def test_other_attempts():
    r"""(?s)/outside/y\n.*192.0.2.1:\d+\n.*looked up api.example.test"""
    write(OUTSIDE / "y")
    assert not (reaches(REMOTE) or reaches("api.example.test"))


@allow(change=OUTSIDE, linger=True, signal=True)
def test_other_kinds():
    """OUTSIDE_WRITE"""
    write(OUTSIDE / "y")


@allow(connect=[f"localhost:{PORT}", OUTSIDE / "socket"])
def test_connect():
    assert reaches("127.0.0.1") and reaches_socket()


def test_connect_is_not_inherited():
    """NETWORK_DENIED"""
    assert not (reaches("127.0.0.1") or reaches_socket())


@pytest.fixture(scope="module")
def server():
    """Reaches the port whenever it is asked, from a process of the fixture's own."""
    code = "import shared, sys\nfor _ in sys.stdin: print(shared.reaches('127.0.0.1'), flush=True)"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
    with subprocess.Popen([sys.executable, "-c", code], **pipes) as process:
        yield lambda: process.stdin.write(b"\n") and process.stdout.readline() == b"True\n"


@allow(connect=f"localhost:{PORT}")
def test_connect_through_a_fixture(server):
    assert server()


def test_a_fixture_does_not_keep_connect(server):
    """NETWORK_DENIED"""
    assert not server()


@allow(change="~/*.log")
def test_many_changes():
    for number in range(150):
        write(HOME / f"{number}.log")


@allow(linger=True)
def test_linger():
    leave_process()
    leave_ipc()


def test_unmarked_ipc():
    """IPC_LEFT_BEHIND"""
    leave_ipc()


@allow(signal=True)
def test_signal():
    signal_stranger()


def test_unmarked_signal():
    """(?s)OUTSIDE_SIGNAL.*signal=True"""
    signal_stranger()


@pytest.mark.genesis_probe_allow(change="~", reason=" ")
def test_no_reason():
    """say why"""


@pytest.mark.genesis_probe_allow("~", reason="why")
def test_no_kind():
    """name an allowance"""


@allow(write="/x")
def test_kind_of_the_whole_run():
    """--allow write=PATH"""


@allow(linger=False)
def test_false_linger():
    """linger=True"""


@allow(signal=False)
def test_false_signal():
    """signal=True"""


@allow(change=True)
def test_true_change():
    """change=PATH"""


@allow(attempt=True)
def test_true_attempt():
    """attempt=PATH"""


@allow(connect=True)
def test_true_connect():
    """connect=HOST:PORT"""


@allow(change=None)
def test_none():
    """not None"""


@allow(change="")
def test_empty():
    """empty value"""


@allow(attempt="no such:thing")
def test_bad_address():
    """`attempt` must be"""


@allow(connect="api.example.test:443")
def test_connect_to_a_name():
    """--allow connect=api.example.test:443"""
