"""What a descriptor of the caller is taken for."""

import os

from probe.steps import inherited
from tests.probe.steps.ptys import terminal


def test_neither_end_of_another_terminal_is_the_controlling_one():
    with terminal() as ends:
        assert [inherited.is_controlling(end) for end in ends] == [False, False]


def test_the_null_device_keeps_nothing_and_a_file_does(tmp_path):
    with open(os.devnull, "w") as null, open(tmp_path / "log", "w") as log:
        assert inherited.is_empty_device(null.fileno())
        assert not inherited.is_empty_device(log.fileno())
