"""Telling the user's own files in a root from those that the run wrote."""

from probe.root.walk import walk
from probe.workspace.changes import Changes
from probe.workspace.scope import Scope
from probe.workspace.stage import Stage, signature


def test_only_an_untouched_copy_counts_as_the_users(tmp_path):
    for name in ("untouched", "changed", "made"):
        (tmp_path / name).write_text("as laid")
    copied = {name: signature((tmp_path / name).stat()) for name in ("untouched", "changed")}
    (tmp_path / "changed").write_text("as the run left it")
    stage = Stage("copy", Scope([], {}, [], [], [], True), [], [], {}, copied)
    changes = Changes(str(tmp_path), stage)
    assert [node.path for node in walk(str(tmp_path)) if changes.is_as_laid(node)] == ["untouched"]
