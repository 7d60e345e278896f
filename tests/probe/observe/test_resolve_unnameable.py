"""A link is followed even from a folder that the observer cannot reach by its name."""

import os
import socket

import pytest

from receipts.codes import Code
from tests.probe.observe.rig import error_of

pytestmark = pytest.mark.confined

LONG = "l" * 255


def past_the_limit():
    for _ in range(18):
        os.mkdir("d" * 250)
        os.chdir("d" * 250)


def near_the_limit():
    """The folder has a name, and an entry of it with a long name has none."""
    while len(os.getcwd()) < 3850:
        os.mkdir("d" * 200)
        os.chdir("d" * 200)


def below_a_closed_folder():
    os.makedirs("closed/open")
    os.chdir("closed/open")
    os.chmod("..", 0)


PLACES = pytest.mark.parametrize("enter", [past_the_limit, near_the_limit, below_a_closed_folder])
ATTEMPTS = {
    "chmod": (lambda link: os.chmod(link, 0o600), Code.OUTSIDE_WRITE),
    "truncate": (lambda link: os.truncate(link, 0), Code.OUTSIDE_WRITE),
    "append": (lambda link: os.open(link, os.O_WRONLY), Code.OUTSIDE_WRITE),
    "read": (lambda link: os.open(link, os.O_RDONLY), Code.PROTECTED_READ),
}


@pytest.fixture(autouse=True)
def erased(rig):
    from probe.root.walk import erase

    yield
    assert erase(str(rig.root / "work"))


@PLACES
@pytest.mark.parametrize("kind", ATTEMPTS)
def test_an_attempt_through_a_link_is_denied_and_found(rig, enter, kind):
    (file := rig.outside / "file").write_text("precious")
    before, (attempt, code) = file.stat().st_mode, ATTEMPTS[kind]

    def program():
        os.chdir(rig.root / "work")
        enter()
        os.mkdir("folder")
        os.symlink(file, LONG)
        os.symlink(f"../{LONG}", "folder/link")
        assert all(error_of(attempt, link) for link in (LONG, "folder/link"))

    rig.confine(without=["truncation"], protected=(str(file),) * (kind == "read"))
    assert set(rig.run(program)) == {code}
    assert (file.stat().st_mode, file.read_text()) == (before, "precious")


@PLACES
def test_a_strangers_socket_is_not_reached_through_a_link(rig, enter):
    def program():
        os.chdir(rig.root / "work")
        enter()
        os.symlink(rig.outside / "socket", "link")
        assert error_of(socket.socket(socket.AF_UNIX).connect, "link")

    with socket.socket(socket.AF_UNIX) as stranger:
        stranger.bind(str(rig.outside / "socket"))
        stranger.listen()
        rig.confine()
        assert rig.run(program) == [Code.NETWORK_DENIED]


@PLACES
def test_ordinary_work_there_is_no_finding(rig, enter):
    def program():
        os.chdir(rig.root / "work")
        enter()
        os.close(os.open(LONG, os.O_WRONLY | os.O_CREAT))
        os.symlink(LONG, "link")
        os.truncate("link", 0)
        os.chmod("link", 0o600)
        os.rename(LONG, "moved")
        os.unlink("moved")

    rig.confine(without=["truncation"])
    assert rig.run(program) == []
