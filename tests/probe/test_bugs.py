"""Where a bug is said to be."""

import pytest

from probe import bugs
from probe.steps import expect


def test_the_place_is_our_innermost_line_and_never_one_of_other_code():
    def texts():
        raise ValueError("private")
        yield

    with pytest.raises(ValueError, match="private") as raised:
        expect.satisfied({}, texts())
    assert bugs.place_of(raised.value).startswith("in probe.steps.expect, line ")
