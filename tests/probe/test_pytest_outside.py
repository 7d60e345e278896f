"""How the outer pytest finds our packages, and which files it expects to be written."""

import os
import sys
from argparse import Namespace
from types import SimpleNamespace

import pytest

from probe import pytest_entry, pytest_outside
from tests.support.needs import TOP


def config(**given):
    settings = {"log_file": "", "log_file_mode": "w"}
    return SimpleNamespace(known_args_namespace=Namespace(**given), getini=settings.get)


def test_a_folder_with_only_some_of_our_packages_is_not_taken_for_ours(tmp_path, monkeypatch):
    (tmp_path / "probe").mkdir()
    (tmp_path / "probe/fixture.py").touch()
    monkeypatch.setattr(sys, "path", [str(tmp_path), str(TOP)])
    assert pytest_entry._home() == TOP
    sys.path.pop()
    with pytest.raises(pytest.fail.Exception, match="reinstall"):
        pytest_entry._home()


@pytest.mark.parametrize(
    ("option", "given", "appends"),
    [
        ("--log-file=", {"log_file_mode": "a"}, True),
        ("--log-file=", {"log_file_mode": None}, False),
        ("--log-file=", {}, False),
        ("COVERAGE_FILE", {"cov_append": True}, True),
        ("COVERAGE_FILE", {"cov_append": False}, False),
        ("--junitxml=", {"cov_append": True, "log_file_mode": "a"}, False),
    ],
)
def test_a_file_is_added_to_only_where_its_own_option_says(option, given, appends):
    assert pytest_outside._appends(config(**given), option) == appends


def test_a_stream_is_no_file_to_replace_even_if_it_leads_to_one(tmp_path):
    with open(tmp_path / "log", "w") as log:
        assert pytest_outside._is_stored(log.name)
        assert not pytest_outside._is_stored(f"/dev/fd/{log.fileno()}")
    assert not pytest_outside._is_stored(os.devnull)


def test_flags_with_an_open_quote_are_a_usage_error():
    with pytest.raises(Exception) as raised:
        pytest_outside.run(config(genesis_probe_flags=["--keep 'a b"]), TOP)
    assert raised.type is pytest.UsageError
    assert str(raised.value) == "--genesis-probe-flags: No closing quotation"
