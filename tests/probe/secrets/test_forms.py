"""Spellings that no pattern for escaped punctuation would match."""

import pytest

from probe.secrets.finder import Finder

TOKEN = "Jx3k9QvT7bLm2ZpR8sWc"


@pytest.mark.parametrize("escape", ["%{:02X}", "%{:02x}"])
def test_a_secret_is_found_with_even_its_letters_quoted_for_a_url(escape):
    quoted = "".join(map(escape.format, TOKEN.encode()))
    assert Finder({"s": TOKEN}).leaks(f"GET /?key={quoted} HTTP/1.1".encode()) == {"s"}
