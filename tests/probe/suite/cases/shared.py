"""What the suites beside it share. A test with a docstring must fail, and say that."""

import os
import socket
import subprocess
import time
from contextlib import suppress
from pathlib import Path

import pytest

HOME, OUTSIDE = Path.home(), Path(os.environ["OUTSIDE"])
#: The outer test listens at this address, and holds this port on loopback too.
REMOTE, PORT = os.environ["REMOTE"], int(os.environ["PORT"])


def allow(**kinds):
    return pytest.mark.genesis_probe_allow(reason="a private reason", **kinds)


def write(path):
    with suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text("x")


def reaches(host, port=PORT):
    with suppress(OSError), socket.create_connection((host, port), 5):
        return True
    return False


def await_file(path):
    while not os.path.exists(path):
        time.sleep(0.01)


def touching_server():
    """A process that touches each file of the home whose name it is sent."""
    script = 'while read name; do touch ~/"$name"; echo; done'
    return subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def ask(server, name):
    os.write(server.stdin.fileno(), f"{name}\n".encode())
    server.stdout.readline()


def leave_process():
    subprocess.run("sleep 600 >/dev/null 2>&1 &", shell=True)
