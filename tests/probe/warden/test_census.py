"""Processes come and go while the warden looks for a job's descendants."""

import os
from concurrent.futures import ThreadPoolExecutor

from probe.warden import census, processes


def test_a_shared_look_is_never_older_than_the_question(world):
    def start_and_find(_):
        pid = world.spawn(["cat"], stdin=-1).pid
        return pid in [process.pid for process in processes.descendants(os.getpid())]

    with ThreadPoolExecutor(8) as threads:
        assert all(list(threads.map(start_and_find, range(48))))


def test_a_process_older_than_its_parent_is_no_descendant(monkeypatch):
    monkeypatch.setattr(census, "_families", lambda: {1: [(2, 50)], 2: [(3, 60), (4, 40)]})
    assert census.descendants((1,)) == {2: 50, 3: 60}


def test_a_pid_that_is_reused_after_the_look_is_no_descendant(world, monkeypatch):
    pid = world.spawn(["cat"], stdin=-1).pid
    monkeypatch.setattr(census, "descendants", lambda _: {pid: census.origin(pid)[1] - 1})
    assert processes.descendants(os.getpid()) == []
