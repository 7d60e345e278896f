"""Settings that the Python API refuses before it starts anything."""

from unittest.mock import Mock

import pytest

from probe import api
from receipts.errors import InputError


def test_a_cwd_that_is_no_folder_is_bad_input(tmp_path, monkeypatch):
    def start(*_, **__):
        pytest.fail("a runner was started")

    monkeypatch.setattr(api, "subprocess", Mock(Popen=start))
    with pytest.raises(InputError, match="absent is not a folder"):
        api.run_command(["true"], cwd=tmp_path / "absent")
