"""A control character that `stty` has switched off matches no key."""

import os
import subprocess
import sys

TYPIST = """
import os, select, subprocess, types
from probe.steps.keyboard import Keyboard
(keys, source), (_, slave) = os.openpty(), os.openpty()
subprocess.run(["stty", "raw"], stdin=source, check=True)
subprocess.run(["stty", "intr", "undef"], stdin=slave, check=True)
keyboard = Keyboard.__new__(Keyboard)
keyboard._source, keyboard._unsent = source, b""
keyboard._stand_in = types.SimpleNamespace(slave=slave)
os.write(keys, b"\\0")
select.select([source], [], [])
keyboard._receive()
os.write(1, keyboard._unsent)
"""


def test_ctrl_space_is_passed_on_when_there_is_no_interrupt_key():
    command = [sys.executable, "-c", TYPIST]
    done = subprocess.run(command, capture_output=True, start_new_session=True, check=False)
    assert (done.returncode, done.stdout) == (os.EX_OK, b"\0"), done.stderr
