"""Defines what the runner tells a vendor's adapter, and what it needs from one."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Protocol

from probe.agents.tools.paths import Access, FileUse
from probe.agents.vendors.record import Account, Row, Transcript

HOOK_EVENTS = ("UserPromptSubmit", "PreToolUse")
#: Beyond the time that the operator may take.
HOOK_SECONDS = 60


@dataclass(frozen=True)
class Endpoint:
    """`token` is a placeholder, never a real key."""

    url: str
    token: str | None = None


@dataclass(frozen=True)
class Setup:
    """One agent's declared world. Every path is in the root."""

    home: Path
    cwd: Path
    provider: Endpoint
    hook: str
    confined: bool
    model: str | None = None
    servers: dict[str, Endpoint] = field(default_factory=dict)
    plugins: list[Path] = field(default_factory=list)
    context: str = ""
    hook_seconds: int = HOOK_SECONDS


class Adapter(Protocol):
    PROGRAM: str
    PACKAGE: str
    TESTED: str
    LOADS_PLUGINS: bool
    #: Variables that would change its home, provider or login; a plan may not set them.
    RESERVED: tuple[str, ...]
    #: The starts of the names of variables that the vendor's own launcher adds.
    LAUNCHER_SETS: tuple[str, ...]
    #: Machine-wide settings, which the program loads whatever it is told.
    MANAGED: tuple[str, ...]
    #: The tools that `read` and `write` limit.
    FILE_TOOLS: dict[str, Access]
    #: A regular expression for the footprint's names of its own working files, outside its home.
    SCRATCH: str

    def personal(self, environ: Mapping[str, str]) -> list[str]:
        """The operator's logins and settings: the usual paths, and where `environ` moves them."""

    def spell(self, name: str) -> str:
        """A tool's or server's name, or a pattern of one, as the vendor's hook spells it."""

    def files(self, setup: Setup) -> dict[str, bytes]:
        """The configuration, by path in the home."""

    def environment(self, setup: Setup) -> dict[str, str]: ...

    def arguments(self, setup: Setup, thread: str | None) -> list[str]:
        """For one turn, which reads its prompt from stdin."""

    def file_use(self, tool: str, arguments: Any) -> FileUse | None:
        """The paths that a call names, as it names them. None unless it is of a file tool."""

    def replies(self, row: Row) -> list[str]:
        """What the model says to its user in one row of stdout."""

    def transcripts(self, home: Path) -> list[Transcript]: ...

    def account(self, setup: Setup, output: Iterable[Row], record: Iterable[Row]) -> Account:
        """Read the last turn from its stdout and its thread's record."""


def named(access: Access, arguments: Any, key: str) -> FileUse:
    """The use of the one path that `arguments` has under `key`."""
    path = arguments.get(key) if isinstance(arguments, dict) else None
    return FileUse(access, [path] if isinstance(path, str) else None)


def files_in(folders: Iterable[str | None], *names: str) -> list[str]:
    """Each name in each folder, leaving out the folders of unset or empty variables."""
    return [f"{folder}/{name}" for folder in folders if folder for name in names]
