"""A manifest is public, so it shows only known names, and its size is bounded."""

from probe.root import manifest
from probe.root.walk import walk


def listed(root, *public):
    listing = manifest.Listing(public)
    for node in walk(str(root)):
        listing.add(node)
    return listing


def test_a_name_that_a_child_chose_reads_as_a_number(tmp_path):
    (tmp_path / "work/chosen").mkdir(parents=True)
    (tmp_path / "work/chosen/db").touch()
    listing = listed(tmp_path, "work", "db")
    assert [entry.path for entry in listing.manifest.entries] == ["work", "work/#1", "work/#1/db"]
    assert listing.hidden == {"work/#1": "work/chosen", "work/#1/db": "work/chosen/db"}


def test_entries_past_the_limit_are_counted(tmp_path, monkeypatch):
    monkeypatch.setattr(manifest, "MANIFEST_LIMIT", 2)
    for name in "abcde":
        (tmp_path / name).touch()
    found = listed(tmp_path).manifest
    assert (len(found.entries), found.omitted) == (2, 3)


def test_entries_that_lie_too_deep_are_counted(tmp_path):
    tmp_path.joinpath(*"d" * (manifest.MAX_DEPTH + 3)).mkdir(parents=True)
    found = listed(tmp_path).manifest
    assert (len(found.entries), found.omitted) == (manifest.MAX_DEPTH, 3)
