"""What a fetched folder's fingerprint notices."""

from probe.fetch.store import fingerprint


def test_a_change_to_a_file_deep_inside_changes_the_fingerprint(tmp_path):
    file = tmp_path / "package/lib/index.js"
    file.parent.mkdir(parents=True)
    file.write_text("one")
    before = fingerprint(tmp_path)
    assert fingerprint(tmp_path) == before
    file.write_text("another")
    assert fingerprint(tmp_path) != before
