"""A file is known by its birth where the system tells it, and otherwise by its device."""

import os
import subprocess
import sys
from types import SimpleNamespace

import pytest

from probe.warden.identity import identify

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="it is about statx")


def test_the_birth_time_is_the_one_that_stat_shows(tmp_path):
    born = subprocess.check_output(["stat", "-c", "%.9W", tmp_path], text=True).strip()
    assert identify(str(tmp_path)).endswith(f" born {born}") == (float(born) > 0)


def test_a_c_library_without_statx(tmp_path, monkeypatch):
    monkeypatch.setattr("ctypes.CDLL", lambda _: SimpleNamespace())
    assert identify(str(tmp_path)).endswith(f" on {os.stat(tmp_path).st_dev}")
