"""Points what names a copied folder by its real path at the copy instead."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from probe.root import layout

#: A larger file is no script or list of paths.
MAX_BYTES = 16 * 1024 * 1024
#: What installers, Git and build systems generate with the path of their folder in it.
_GENERATED = re.compile(
    r".*/(site-packages/([^/]+\.(pth|egg-link)|_+editable[^/]+\.py|[^/]+/direct_url\.json)"
    r"|pyvenv\.cfg|\.tox-info\.json|node_modules/(\.bin/[^/]+|\.modules\.yaml|\.pnpm-w[^/]+\.json)"
    r"|\.git|\.git/(.+/)?(gitdir|config)|CMakeFiles/.+|CMakeCache\.txt|config\.status)"
)
#: Everything directly in a folder that holds one of these is generated too.
_GENERATED_BESIDE = ("../pyvenv.cfg", "CMakeFiles", "build.ninja")


class Relocation:
    def __init__(self, folders: Iterable[str], root: str) -> None:
        """The copy of each of `folders` has the same path, under the root's mirror of `/`.

        The root itself may lie in one of them, and stays where it is.
        """
        self._mirror = f"{root}/{layout.COPY}"
        any_folder = rf"(?!{re.escape(root)}(?![\w.-]))(?:{'|'.join(map(re.escape, folders))})"
        starts_path = r"(?:(?<=file://)|(?<=-[A-Z])|(?<![\w./~-]))"
        self._pattern = re.compile(rf"{starts_path}{any_folder}(?![\w.-])")

    def __call__(self, text: str) -> str:
        return self._pattern.sub(lambda found: self._mirror + found[0], text)

    def rewritten(self, path: str) -> bytes | None:
        """A text file's content with its paths moved; None if there is nothing to move."""
        if os.path.getsize(path) > MAX_BYTES or b"\0" in (data := Path(path).read_bytes()):
            return None
        moved = os.fsencode(self(os.fsdecode(data)))
        return moved if moved != data else None

    def is_used_by(self, venv: str) -> bool:
        """Whether a virtual environment has an editable install of something that is copied."""
        with suppress(OSError):
            files = [str(file) for file in Path(venv).glob("lib*/*/site-packages/*.*")]
            return any(self.rewritten(file) for file in filter(is_generated, files))
        return False


def is_generated(path: str) -> bool:
    return _GENERATED.fullmatch(path) is not None


def holds_generated(folder: str) -> bool:
    return any(os.path.lexists(f"{folder}/{marker}") for marker in _GENERATED_BESIDE)
