"""What is copied before a change in a workspace, and what never is."""

import errno
import os

import pytest

from probe.observe import copy_up, links
from probe.observe.paths import Target
from probe.rules.paths import Area, PathRules
from tests.probe.workspace.space import put


@pytest.mark.parametrize(
    ("name", "is_copied"), [("free", True), ("protected", False), ("token", False), ("pipe", False)]
)
def test_only_an_ordinary_open_file_of_a_shared_folder_is_copied(world, name, is_copied):
    real, own = world.outside, world.tmp / "tool"
    put(real, dict.fromkeys(["free", "protected", "token"], ""))
    os.mkfifo(real / "pipe")
    own.mkdir()
    (own / name).symlink_to(real / name)
    rules = PathRules(
        str(world.tmp),
        protected=(f"{real}/protected",),
        hidden=(f"{real}/token",),
        linked=[Area(str(own), "~/tool", real=str(real))],
    )
    again = copy_up.unlink_shared(rules, Target(f"{real}/{name}", "file"), [f"{own}/{name}"])
    assert (again, (own / name).is_symlink()) == (is_copied, not is_copied)
    assert os.listdir(own) == [name]


def test_a_device_is_never_copied(world):
    (link := world.tmp / "null").symlink_to(os.devnull)
    with pytest.raises(OSError) as raised:
        links.unfold(str(link), os.devnull, str(link))
    assert raised.value.errno == errno.EINVAL


def test_a_folder_that_can_be_renamed_is_left_alone(world):
    put(world.project, {"d/f": ""})
    before = (world.project / "d").stat().st_ino
    rules = PathRules(str(world.tmp), areas=[Area(str(world.project), ".")])
    copy_up.make_movable(rules, f"{world.project}/d")
    assert (os.listdir(world.project), (world.project / "d").stat().st_ino) == (["d"], before)
