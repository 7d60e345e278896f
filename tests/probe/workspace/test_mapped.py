"""A write through a memory map, which moves none of a file's times on the tests' tmpfs."""

import sys

import pytest

from tests.probe.workspace.space import counts, found, put, sh

pytestmark = pytest.mark.confined

SECRET = "made-up-token-5e1f0c9b"
OLD = "." * 40 + "\n"
#: The page is read first. Otherwise the write would be a fault, which does move the time.
PROGRAM = """
import mmap, os, sys
text = os.path.expandvars(sys.argv[2]).encode()
with open(sys.argv[1], "r+b") as file, mmap.mmap(file.fileno(), 0) as pages:
    pages[0]
    pages[: len(text)] = text
"""
MAPS = f"{sys.executable} maps.py"
TRACKED = {"env": {"T": SECRET}}


@pytest.fixture
def mapping(space):
    put(space.project, {"maps.py": PROGRAM, "data": OLD, "removed": OLD, "read": f"{SECRET}\n"})
    return space


def test_it_is_in_the_footprint_and_the_patch_and_a_map_that_is_only_read_is_not(mapping):
    patch = mapping.out / "changes.patch"
    outcome = mapping.sh(f"{MAPS} data new; {MAPS} read ''", "--patch", patch)
    assert (outcome.status, counts(outcome)) == (0, (0, 1, 0)), outcome
    assert mapping.changed() == {"./data": "modified"}
    assert f"+new{OLD[3:]}" in patch.read_text()


def test_it_is_forbidden_like_any_other_and_charged_to_its_step(mapping):
    plan = sh(f"{MAPS} data ''", "reads") + sh(f"{MAPS} data new; {MAPS} data new", "writes")
    outcome = mapping.plan(plan, "--forbid", "./data")
    assert found(outcome) == {"writes": "FORBIDDEN_CHANGE"}, outcome


def test_a_secret_in_it_is_found_even_if_the_file_is_then_removed(mapping):
    script = f"{MAPS} data '$T'; {MAPS} removed '$T'; rm removed"
    outcome = mapping.sh(script, "--secret", "T", **TRACKED)
    assert list(found(outcome).values()) == ["SECRET_LEAK"], outcome
    assert [each["code"] for each in outcome.receipt["warnings"]] == ["SECRET_IN_TRANSIENT_FILE"]


def test_the_users_own_secret_is_not_found_for_being_mapped(mapping):
    outcome = mapping.sh(f"{MAPS} read ''; rm read", "--secret", "T", **TRACKED)
    assert outcome.status == 0 and "warnings" not in outcome.receipt, outcome


@pytest.mark.parametrize(
    ("before", "text", "codes"), [(OLD, "$T", ["SECRET_LEAK"]), (SECRET, "", [])]
)
def test_under_a_write_allowance_it_is_searched_if_it_changed(plain, before, text, codes):
    put(plain.project, {"maps.py": PROGRAM})
    put(plain.outside, {"data": before})
    flags = ["--secret", "T", "--allow-write", plain.outside]
    script = f"{MAPS} {plain.outside}/data '{text}'; {MAPS} {plain.outside}/data ''"
    outcome = plain.sh(script, *flags, changes=["outside/data"], **TRACKED)
    assert list(found(outcome).values()) == codes, outcome
