import pytest

from probe.fetch import wheels
from probe.fetch.project import Own

PURE, NATIVE = "py3-none-any", "cp311-cp311-linux_x86_64"
INFO = "a-1.dist-info"


@pytest.fixture
def site(tmp_path):
    (tmp_path / "bin").mkdir()
    (tmp_path / "lib/python3/site-packages" / INFO).mkdir(parents=True)
    return wheels.site(tmp_path)


@pytest.mark.parametrize(
    ("tag", "path", "change", "counts"),
    [
        (PURE, "a.py", "x", True),
        (PURE, "data.txt", "x", True),
        (PURE, "a", "#!x\n", True),
        (PURE, f"{INFO}/METADATA", "Summary: x\n", True),
        (PURE, f"{INFO}/INSTALLER", "x", False),
        (PURE, "../../../bin/a", "x", False),
        (PURE, "../../../bin/shipped", "x", True),
        (PURE, "../../../bin/shipped", "#!/env/bin/python\n", False),
        (PURE, "../../../bin/shipped", "#!/bin/sh\n'''exec' '/a b/python'\n' '''\n", False),
        (NATIVE, "a.py", "x", True),
        (NATIVE, "a.so", "x", False),
        (NATIVE, "../../../bin/shipped", "x", False),
    ],
)
def test_a_digest_covers_what_is_the_same_everywhere(tmp_path, site, tag, path, change, counts):
    (site / INFO / "METADATA").write_text("Name: a\nVersion: 1\n")
    (site / INFO / "WHEEL").write_text(f"Tag: {tag}\n")
    (site / INFO / "entry_points.txt").write_text("[console_scripts]\na = a:main\n")
    (site / INFO / "RECORD").write_text(f"{path},,\nabsent.py,,\n{INFO},,\n")
    (site / "absent.py").mkdir()
    (site / path).touch()
    before = wheels.described(wheels.installed(tmp_path)["a"])
    (site / path).write_text((site / path).read_text() + change)
    assert (wheels.described(wheels.installed(tmp_path)["a"]) != before) is counts


def test_only_a_project_can_add_folders_to_the_path(tmp_path, site):
    wheels.add_own(tmp_path, [])
    assert list(site.glob("*.pth")) == []


def test_a_program_of_a_project_is_not_written_through_a_link(tmp_path, site):
    (tmp_path / "machine").write_text("kept")
    (tmp_path / "bin/python3").symlink_to(tmp_path / "machine")
    wheels.add_own(tmp_path, [Own("p", "1", {"python3": "p:main"})])
    assert (tmp_path / "machine").read_text() == "kept"
