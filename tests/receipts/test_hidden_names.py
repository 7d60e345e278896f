"""A kept file whose name the receipt hides is known by its content and its depth."""

import re

import pytest

from receipts import evidence
from receipts.model import KeptFile
from tests.receipts.samples import digest

SAME, OTHER = (1, digest("1")), (1, digest("2"))
KEPT = [KeptFile(path, *SAME) for path in ("#1/#2", "cov/#3", "cov/#4", "cov/named")]
FOUND = dict.fromkeys(["cov/a", "cov/b", "cov/named", "x/y"], SAME)


def test_each_is_matched_with_a_file_of_its_own():
    assert list(evidence.mismatches(KEPT, FOUND)) == []
    assert list(evidence.mismatches(KEPT[:1], {"#1/#2": SAME})) == []


@pytest.mark.parametrize(
    ("gone", "added", "problems"),
    [
        ("x/y", {}, ["#1/#2 is missing"]),
        ("x/y", {"x/y": OTHER}, ["#1/#2 is missing", "x/y is extra"]),
        ("x/y", {"x/y/z": SAME}, ["#1/#2 is missing", "x/y/z is extra"]),
        ("cov/a", {"doc/a": SAME}, ["cov/#4 is missing", "x/y is extra"]),
        ("", {"z/z": SAME}, ["z/z is extra"]),
    ],
)
def test_any_difference_is_named(gone, added, problems):
    found = {path: measure for path, measure in FOUND.items() if path != gone} | added
    said = list(evidence.mismatches(KEPT, found))
    assert [re.split("[,:]", text)[0] for text in said] == problems
