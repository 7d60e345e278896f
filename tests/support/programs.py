import os
import shutil
import subprocess

import pytest

from tests.support.needs import program, tool

FOLDERS = {"mcp-servers": "node_modules/.bin", "python-servers": "bin", "daemons": "bin"}
FOLDERS["github-server"] = "node_modules/.bin"


@pytest.fixture
def install():
    """Put a list of pinned programs first on a world's PATH, and return its folder."""

    def add(world, name):
        folders = [str(tool(name) / FOLDERS[name])]
        if FOLDERS[name].startswith("node_modules"):
            folders.append(os.path.dirname(program("node")))
        world.env["PATH"] = os.pathsep.join([*folders, world.env["PATH"]])
        return tool(name)

    return add


class Checkout:
    """A world's project as a fresh Git checkout."""

    def __init__(self, world):
        self.world = world
        self.git("init", "--quiet")

    def git(self, *words):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        command = [shutil.which("git"), *identity, *words]
        subprocess.run(command, cwd=self.world.project, env=self.world.env, check=True)

    def commit(self, files):
        for name, text in files.items():
            self.world.write(name, text)
        self.git("add", ".")
        self.git("commit", "--quiet", "-m", "Start")
        # As after a clone or a copy: the index is stale, and Git would like to refresh it.
        for name in files:
            os.utime(self.world.project / name, (1, 1))

    def state(self):
        paths = [self.world.project, *self.world.project.rglob("*")]
        return {p: (p.lstat().st_mtime_ns, p.is_file() and p.read_bytes()) for p in paths}


@pytest.fixture
def checkout(anyone):
    program("git")
    return Checkout(anyone)
