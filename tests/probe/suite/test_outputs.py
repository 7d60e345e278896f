"""What is brought out of the root, and how it is changed on the way."""

import os
import sqlite3
from contextlib import closing
from xml.etree import ElementTree

import pytest

from probe.suite import junit, outputs
from probe.workspace.stage import Layer, Stage, signature

JUNIT = b"""<testsuites><testsuite tests="1" errors="0">
<testcase classname="tests.test_a.TestB" name="test_c[x/y.py::z]"/></testsuite></testsuites>"""


class Scene:
    def __init__(self, top):
        self.root, self.real = top / "root", top / "project"
        self.copy = self.root / f"workspace/copy{self.real}"
        (self.copy / "report").mkdir(parents=True)
        layer = Layer(str(self.copy.relative_to(self.root)), str(self.real), False)
        self.stage = Stage("copy", None, [layer], [], {}, {})

    def deliver(self):
        outputs.deliver(str(self.root), self.stage, outputs.Output(f"{self.real}/report"), {})
        return {path.name: path.read_bytes() for path in self.real.glob("report/*")}


@pytest.fixture
def scene(tmp_path):
    return Scene(tmp_path.resolve())


def test_only_plain_files_that_the_run_wrote_come_out(scene, tmp_path):
    (private := tmp_path / "private").write_text("not the run's")
    (scene.copy / "report/link").symlink_to(private)
    os.mkfifo(scene.copy / "report/pipe")
    (old := scene.copy / "report/old").write_text("copied")
    scene.stage.copied[str(old.relative_to(scene.root))] = signature(old.lstat())
    (scene.copy / "report/new").write_text(f"see {scene.copy}/a.py")
    assert scene.deliver() == {"new": f"see {scene.real}/a.py".encode()}


def test_nothing_is_read_through_a_linked_folder(scene, tmp_path):
    (tmp_path / "private").mkdir()
    (tmp_path / "private/file").touch()
    (scene.copy / "report").rmdir()
    (scene.copy / "report").symlink_to(tmp_path / "private")
    assert scene.deliver() == {}


def test_only_the_cache_loses_what_the_run_has_removed(scene):
    kept = scene.real / "report"
    for top, name in ((kept, "stale"), (scene.root / outputs.CACHE, "new")):
        (top / "v/cache").mkdir(parents=True)
        (top / "v/cache" / name).touch()
    for moved, left in ((None, ["stale"]), (outputs.CACHE, ["new"])):
        outputs.deliver(str(scene.root), scene.stage, outputs.Output(str(kept), moved), {})
        assert os.listdir(kept / "v/cache") == left


def test_an_output_that_was_never_written_is_left_out(scene):
    (scene.copy / "report").rmdir()
    assert scene.deliver() == {}


def test_a_database_without_the_copys_paths_stays_as_it_is(scene):
    with closing(sqlite3.connect(data := scene.copy / "report/data")) as made:
        made.executescript("CREATE TABLE file (path); INSERT INTO file VALUES (1)")
    assert scene.deliver() == {"data": data.read_bytes()}


@pytest.mark.parametrize(
    ("more", "is_coverage"),
    [
        ("", True),
        ("ALTER TABLE file RENAME TO other", False),
        ("CREATE TRIGGER t AFTER UPDATE ON file BEGIN SELECT 1; END", False),
    ],
)
def test_of_binary_files_only_coverage_data_gets_the_real_paths(scene, more, is_coverage):
    with closing(sqlite3.connect(data := scene.copy / "report/data")) as made:
        made.executescript(f"CREATE TABLE file AS SELECT '{scene.copy}/a.py' AS path; {more}")
    assert (scene.deliver()["data"] != data.read_bytes()) == is_coverage
    if is_coverage:
        with closing(sqlite3.connect(scene.real / "report/data")) as delivered:
            assert delivered.execute("SELECT * FROM file").fetchall() == [(f"{scene.real}/a.py",)]


def test_a_late_finding_joins_its_test_case_or_gets_one():
    late = {"tests/test_a.py::TestB::test_c[x/y.py::z]": "one\ntwo", "tests/test_\x1b.py": "<"}
    (suite,) = ElementTree.fromstring(junit.with_errors(JUNIT, late))
    assert (suite.get("tests"), suite.get("errors")) == ("2", "2")
    assert [(case.get("name"), case[0].get("message"), case[0].text) for case in suite] == [
        ("test_c[x/y.py::z]", "one", "one\ntwo"),
        (r"tests.test_\x1b", "<", "<"),
    ]


@pytest.mark.parametrize("data", [JUNIT[:40], b"<other/>", b'<testsuite tests="many"/>'])
def test_a_file_that_is_no_junit_stays_as_it_is(data):
    assert junit.with_errors(JUNIT, {}) == JUNIT
    assert junit.with_errors(data, {"session": "late"}) == data
