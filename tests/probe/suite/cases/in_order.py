"""Cases in which one test's work goes on during another's."""

import multiprocessing
import os
import subprocess
import threading

import pytest
from shared import HOME, allow, ask, await_file, touching_server, write

write(HOME / "imported")
GO = threading.Event()
LEFT = threading.Thread(target=lambda: GO.wait() and write(HOME / "left"))


def test_starts_a_late_writer():
    """touch called openat on ~/late"""
    os.mkfifo("go")
    subprocess.Popen("cat go; touch ~/late; touch written", shell=True)


def test_runs_during_the_late_write():
    open("go", "w").close()
    await_file("written")


def test_leaves_a_thread():
    LEFT.start()


def test_runs_during_its_write():
    """(?s)on ~/left.*a thread left by: test_in_order.py::test_leaves_a_thread"""
    GO.set()
    LEFT.join()


def in_forked_worker(function, *arguments):
    worker = multiprocessing.get_context("forkserver").Process(target=function, args=arguments)
    worker.start()
    worker.join()


def test_starts_the_fork_server():
    in_forked_worker(os.getpid)


def test_uses_the_fork_server():
    """called mkdir(at)? on ~/forked"""
    in_forked_worker(os.mkdir, str(HOME / "forked"))


@pytest.fixture(scope="session")
def server():
    threading.Thread(target=threading.Event().wait, daemon=True).start()
    with touching_server() as process:
        yield process


def test_starts_the_server(server):
    pass


def test_uses_the_server(server):
    r"""touch called openat on ~/served \(fixture `server`\)"""
    ask(server, "served")


@allow(change="~/served")
def test_may_use_the_server(server):
    ask(server, "served")


def test_may_not_use_it_after_that(server):
    r"""on ~/served.*\nIf that is intended.*\n\Z"""
    ask(server, "served")


@pytest.fixture(scope="module")
def dirty_set_up():
    write(HOME / "shared-set-up")


def test_first_user(dirty_set_up):
    """on ~/shared-set-up"""


def test_second_user(dirty_set_up):
    pass


@pytest.fixture(scope="module")
def dirty_teardown():
    yield
    write(HOME / "shared-teardown")


def test_early_user(dirty_teardown):
    pass


def test_last_user(dirty_teardown):
    """on ~/shared-teardown"""


class TestNamesake:
    @pytest.fixture
    def dirty_teardown(self):
        pass

    def test_has_another_fixture_of_that_name(self, dirty_teardown):
        pass


def test_runs_before_the_teardown():
    pass
