"""Cases for two xdist workers. The project's files are how they meet."""

import os
from pathlib import Path

from shared import HOME, await_file, write


def meet(own, other):
    Path(own).touch()
    await_file(other)


def write_together(own, other):
    meet(own, other)
    with open(HOME / "together", "a") as file:
        meet(f"{own}-open", f"{other}-open")
        file.write(own)


class TestLeft:
    def test_left(self):
        """on ~/together"""
        write_together("left", "right")

    def test_beside_a_writer(self):
        meet("watching", "wrote")

    def test_crash(self):
        """(?s)crashed.*on ~/crash"""
        write(HOME / "crash")
        os._exit(1)


class TestRight:
    def test_right(self):
        """on ~/together"""
        write_together("right", "left")

    def test_writer(self):
        """on ~/together"""
        await_file("watching")
        write(HOME / "together")
        Path("wrote").touch()
