"""The flags that choose the app."""

import argparse

import pytest

from probe.genesis import app
from receipts.errors import InputError


@pytest.mark.parametrize("flag", ["--neo", "--browser"])
def test_a_flag_of_bigdata_is_refused_for_the_embedded_app(flag):
    parser = argparse.ArgumentParser()
    app.add_flags(parser)
    with pytest.raises(InputError, match="need --app bigdata"):
        app.provide(parser.parse_args([flag, "somewhere"]))
