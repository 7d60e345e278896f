"""The values that a fetch gives, and what the cache needs from an installer."""

import hashlib
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Protocol

from probe.fetch.launch import shown


class FetchFailed(Exception):
    """Says why nothing was installed, in text that is safe to print."""


@dataclass(frozen=True)
class Package:
    ecosystem: Literal["npm", "pypi"]
    name: str
    version: str
    sha256: str


@dataclass(frozen=True)
class Fetched:
    #: The words that replace the launcher. The server's arguments follow them.
    program: list[str]
    env: dict[str, str]
    #: Folders to put first on PATH.
    path: list[str]
    cwd: str | None
    folder: str
    packages: list[Package]


@dataclass(frozen=True)
class Job:
    """One attempt to install."""

    folder: Path
    #: For temporary files. It is removed when the attempt ends.
    scratch: Path
    allow_scripts: bool
    say: Callable[[str], None]
    #: The descriptor of the lock on `folder`.
    lock: int


class Installer(Protocol):
    #: Equal for launches that can share an install.
    identity: str
    #: Whether every version is fixed, so that the registry need not be asked again.
    exact: bool
    #: What cannot be installed without running somebody's code.
    unsafe: list[str]

    def resolve(self, job: Job) -> str:
        """Choose every version. Returns text that changes whenever the choice does."""

    def finish(self, job: Job) -> list[Package]:
        """Complete the install that `resolve` began."""

    def fetched(self, folder: Path, packages: list[Package]) -> Fetched:
        """How to start the server from a complete install."""


def package(
    ecosystem: Literal["npm", "pypi"], name: str, version: str, files: Iterable[tuple[str, bytes]]
) -> Package:
    """A package with the digest of its files. Its author chose the texts, so they are checked."""
    if not re.fullmatch(r"[\w@][\w./~-]{0,213} \w[\w.+!-]{0,127}", f"{name} {version}", re.ASCII):
        raise FetchFailed(f"the package `{shown(name)[:80]}` has no valid name and version")
    digests = sorted((path, hashlib.sha256(content).hexdigest()) for path, content in files)
    listing = "".join(f"{digest}  {path}\0" for path, digest in digests)
    digest = hashlib.sha256(listing.encode(errors="surrogateescape")).hexdigest()
    return Package(ecosystem, name, version, digest)
