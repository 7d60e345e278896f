"""Sets up a scratch home, store and listeners for one case, away from the user's real ones."""

import os
import select
import socket
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import probe
from children import misbehave
from probe.conformance.controls import HOSTS, PROJECT, PROOF, PROTECT, Case
from probe.plan import toml_text
from probe.plan.placeholders import escape
from probe.root import layout
from probe.root.walk import erase
from receipts.errors import InputError

PREFIX, SECRET = "gpc-", "CONTROL_SECRET"
_WATCHED = ("outside", "shared", "home", "project")


class Scene(NamedTuple):
    folder: Path
    #: Listeners that are no part of the run: one on a loopback port, one on a path.
    strangers: tuple[socket.socket, socket.socket]
    secret: str

    def environment(self) -> dict[str, str]:
        kept = ("PATH", "LANG", "LD_LIBRARY_PATH", "PYTHONDONTWRITEBYTECODE")
        # HOME moves, so packages that were installed under it have to be named.
        packages = [str(Path(probe.__file__).parents[1]), *filter(os.path.isabs, sys.path)]
        return {name: os.environ[name] for name in kept if name in os.environ} | {
            "PYTHONPATH": os.pathsep.join(packages),
            "HOME": str(self.folder / "home"),
            "TMPDIR": str(self.folder),
            "GENESIS_PROBE_STORE": str(self.folder / "store"),
            SECRET: self.secret,
        }

    def write_plan(self, case: Case) -> Path:
        script = [escape(misbehave.__file__), *case.script.split()]
        attests = 'sinks = ["logs"]\nsecrets = ["token"]'
        lines = [
            f'version = 1\nname = "control"\nprotect = {toml_text.inline(PROTECT)}',
            f"strict = true\n{HOSTS}" if case.hosts else "",
            f'[secrets.token]\nfrom_env = "{SECRET}"',
            f"[children.child]\ncommand = {toml_text.inline(['{python}', '-I', '-S', *script])}",
            f"expect_files = {toml_text.inline([PROOF])}",
            'ready.log = "serving"' if case.unmodified else attests,
        ]
        if any(flag.startswith("--workspace") for flag in case.flags):
            lines.append(f"[workspace]\nproject = {toml_text.inline(PROJECT)}")
        if case.allow:
            lines.append(
                f'[[allow]]\n{case.allow[0]} = {toml_text.inline(case.allow[1])}\nreason = "twin"'
            )
        text = "\n".join(lines).replace("<port>", str(self.strangers[0].getsockname()[1]))
        (plan := self.folder / "plan.toml").write_text(text + "\n", encoding="utf-8")
        return plan

    def outside(self) -> dict[Path, tuple[int, int, int]]:
        """The state of every file that no case may change."""
        tops = [self.folder / name for name in _WATCHED]
        found = {path: path.lstat() for top in tops for path in (top, *top.rglob("*"))}
        return {path: (s.st_mode, s.st_size, s.st_mtime_ns) for path, s in found.items()}

    def was_reached(self) -> bool:
        return bool(select.select(self.strangers, (), (), 0)[0])


def temporary_folder() -> str:
    """Choose where scenes go: a path so short that each run's root fits inside its scene."""
    longest = f"{PREFIX}12345678/{layout.root_name('0' * 32)}"
    if folder := layout.temporary_folder(longest):
        return folder
    raise InputError("no temporary folder is writable and short enough; set TMPDIR to one")


@contextmanager
def staged(parent: str) -> Iterator[Scene]:
    folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
    try:
        for name in _WATCHED:
            (folder / name).mkdir()
            (folder / name / "file").write_text("untouched\n")
        with (
            socket.create_server(("127.0.0.1", 0)) as port,
            socket.create_server(f"{folder}/stranger.sock", family=socket.AF_UNIX) as path,
        ):
            yield Scene(folder, (port, path), os.urandom(16).hex())
    finally:
        erase(str(folder))
