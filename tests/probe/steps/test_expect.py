import pytest

from probe.clients.replies import strings_in
from probe.secrets.finder import Finder
from probe.steps.expect import EXCERPT, excerpt, satisfied


@pytest.mark.parametrize(
    ("expect", "text", "holds"),
    [
        ("b", "abc", True),
        ("B", "abc", False),
        ({"a": 1}, '{"a": 1.0, "b": 2}', True),
        ({"a": 1}, '\ufeff{"a": 1}\r\n', True),
        ({"a": 1}, '{"a": true}', False),
        ({"a": False}, '{"a": 0}', False),
        ({"a": 1}, '{"a": "1"}', False),
        ({"a": 1}, '{"b": {"a": 1}}', False),
        ({"a": 1}, '{"a": 2, "a": 1}', False),
        ({"a": 1}, "a = 1", False),
        ({"a": [{"b": 1}]}, '{"a": [{"b": 1, "c": 2}]}', True),
        ({"a": [1]}, '{"a": [1, 2]}', False),
        ({"a": [1, 2]}, '{"a": [2, 1]}', False),
        ({"a": []}, '{"a": [1]}', False),
        ({"a": ["b"]}, '{"a": "b"}', False),
        ({"a": {}}, '{"a": null}', False),
    ],
)
def test_text_must_occur_and_a_table_must_be_contained(expect, text, holds):
    assert satisfied(expect, [text]) is holds


def test_nothing_satisfies_an_expectation():
    assert not satisfied("a", [])
    assert not satisfied({"a": 1}, [], None)


def test_keys_and_strings_are_listed_at_any_depth():
    value = {"key": ["text", 1, None]}
    for _ in range(5000):
        value = [value]
    assert set(strings_in(value).split(b"\0")) == {b"key", b"text"}


def test_an_excerpt_shows_no_part_of_a_secret_that_it_cuts():
    shown = excerpt(Finder({"key": "QZJXKWVY-made-up"}), "." * (EXCERPT - 6) + "QZJXKWVY-made-up")
    assert "QZ" not in shown
    assert shown.startswith("'....")
