"""A real interactive bash on a pseudo-terminal, and a person who types into it."""

import fcntl
import os
import re
import select
import struct
import termios
from contextlib import suppress

import psutil

from tests.support.world import eventually

TOKEN = "made-up-token-1234"


class Shell:
    def __init__(self, world):
        self.world, self.screen, self._seen = world, "", 0
        self.master, self.slave = os.openpty()
        if world.user is not None:
            os.fchown(self.slave, world.user, -1)
        self.resize(24, 500)
        self.process = world.spawn(
            ["setsid", "--ctty", "bash", "--norc", "-ib"],
            {"PS1": "ready> ", "TERM": "vt100", "TOKEN": TOKEN, "HISTFILE": "", "CI": "1"},
            **dict.fromkeys(("stdin", "stdout", "stderr"), self.slave),
        )
        self.shows("ready> ")
        self.enter(f"alias run='genesis-probe run --secret TOKEN --receipt {world.receipt_file}'")
        self.shows("ready> ")

    def type(self, keys):
        os.write(self.master, keys.encode())

    def enter(self, line):
        self.type(line + "\r")

    def shows(self, pattern):
        """Wait for a match after the previous one."""

        def look():
            while select.select([self.master], [], [], 0)[0]:
                self.screen += os.read(self.master, 4096).decode(errors="replace")
            return re.compile(pattern).search(self.screen, self._seen)

        try:
            match = eventually(look)
        except AssertionError:
            raise AssertionError(f"no {pattern!r} in:\n{self.screen}") from None
        self._seen = match.end()
        return match

    def status(self):
        """The exit status of the foreground job, once it has ended."""
        self.shows("ready> ")
        self.enter("echo status=$?")
        status = int(self.shows(r"status=(\d+)")[1])
        self.shows("ready> ")
        return status

    def resize(self, rows, columns):
        fcntl.ioctl(self.master, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))

    def named(self, name):
        """The shell's descendants that run this program, once there is one."""

        def find():
            with suppress(psutil.Error):
                return [p for p in self._descendants() if p.name() == name]

        return eventually(find)

    def close(self):
        for process in self._descendants():
            with suppress(psutil.Error):
                process.kill()
        for descriptor in (self.master, self.slave):
            os.close(descriptor)

    def _descendants(self):
        return psutil.Process(self.process.pid).children(recursive=True)
