import os

import pytest

from receipts import evidence
from receipts.errors import InputError
from receipts.model import KeptFile
from tests.receipts.samples import digest, save, success

KEPT = [KeptFile("work/out.txt", 5, digest("hello"))]


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "kept/work").mkdir(parents=True)
    (tmp_path / "kept/work/out.txt").write_text("hello")
    return tmp_path / "kept"


def check(folder, own=()):
    return list(evidence.mismatches(KEPT, evidence.survey(folder, KEPT, own)))


def test_an_untouched_folder_matches_even_with_its_receipt_inside(folder):
    (folder / "receipt.json").write_text("{}")
    assert check(folder, [folder / "receipt.json"]) == []


@pytest.mark.parametrize(
    ("text", "cause"), [("jello", "its SHA-256 differs"), ("hello!", "it has 6 bytes, not 5")]
)
def test_a_changed_file_is_noticed(folder, text, cause):
    (folder / "work/out.txt").write_text(text)
    assert check(folder) == [f"work/out.txt was changed: {cause}"]


def test_a_missing_and_an_extra_file_are_noticed(folder):
    (folder / "work/out.txt").rename(folder / "work/.hidden")
    assert check(folder) == [
        "work/out.txt is missing",
        "work/.hidden is extra: the receipt does not list it",
    ]


def test_a_link_to_the_right_content_is_not_the_file(folder):
    (folder / "work/out.txt").rename(folder.parent / "elsewhere")
    (folder / "work/out.txt").symlink_to(folder.parent / "elsewhere")
    assert check(folder) == ["work/out.txt is a link or a special file, not a regular one"]


def test_a_linked_folder_is_not_entered(folder):
    (folder / "work").rename(folder.parent / "elsewhere")
    (folder / "work").symlink_to(folder.parent / "elsewhere")
    assert check(folder) == [
        "work/out.txt is missing",
        "work is extra: the receipt does not list it",
    ]


def test_a_pipe_is_never_read(folder):
    (folder / "work/out.txt").unlink()
    os.mkfifo(folder / "work/out.txt")
    assert check(folder) == ["work/out.txt is a link or a special file, not a regular one"]


def test_an_absent_folder_is_bad_input(tmp_path):
    with pytest.raises(InputError, match="is not a folder"):
        check(tmp_path / "absent")


@pytest.mark.parametrize(
    ("closed", "status", "cause"),
    [("work/out.txt", 1, "cannot be read"), ("work", 2, "cannot list")],
)
def test_what_cannot_be_read_never_passes(unprivileged, closed, status, cause):
    kept = [{"path": "work/out.txt", "bytes": 5, "sha256": digest("hello")}]
    save(unprivileged.project / "r.json", success() | {"kept": kept})
    unprivileged.write("kept/work/out.txt", "hello")
    (unprivileged.project / "kept" / closed).chmod(0)
    outcome = unprivileged.cli("receipts", "verify", "r.json", "--evidence", "kept")
    (unprivileged.project / "kept" / closed).chmod(0o700)
    assert outcome.status == status
    assert cause in outcome.stdout + outcome.stderr
