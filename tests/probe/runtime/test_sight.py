import os

import pytest

from probe.runtime.sight import Sight


@pytest.fixture
def sight(tmp_path):
    """A scratch folder stands in for the children's `/`."""
    (tmp_path / "a/b").mkdir(parents=True)
    (tmp_path / "a/b/file").write_text("theirs")
    (tmp_path / "proc/self").mkdir(parents=True)
    links = {"deep": "/a/b", "a/up": "../../..", "dangling": "a/new", "own": "/proc/self"}
    for name, target in (links | {"proc/self/cwd": "/a", "loop": "loop"}).items():
        (tmp_path / name).symlink_to(target)
    top = os.open(tmp_path, os.O_PATH)
    yield Sight(top)
    os.close(top)


@pytest.mark.parametrize(
    ("path", "found"),
    [
        ("/", "/"),
        ("/deep/file", "/a/b/file"),
        ("/deep/../x", "/a/x"),
        ("/a/up/a", "/a"),
        ("/dangling", "/a/new"),
        ("/deep/new/er", "/a/b/new/er"),
        ("/missing/../deep/file", None),
        ("/own/cwd/b", None),
        ("/proc/self", None),
        ("/loop", None),
    ],
)
def test_a_path_resolves_as_for_a_child(sight, path, found):
    assert sight.resolve(path) == found


def test_a_final_link_may_stay(sight):
    assert sight.resolve("/a/../deep", follow=False) == "/deep"


def test_a_childs_file_can_be_read(sight):
    assert sight.reach("/a/b/file").read_text() == "theirs"
