"""Defines a relay's checkpoint, and writes and reads its folder.

`checkpoint.json` holds the state and its digest, and names each larger file in `objects` by its
digest. Replacing that one file is what saves, so a kill leaves the old state or the new one.
"""

import fcntl
import hashlib
import os
import re
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Annotated, Any

import msgspec
import orjson

from probe.agents.relay.work import Direction, Exchange, Handed, Work
from probe.agents.tree import File, open_regular
from probe.plan.model import Allow, Workspace
from probe.runtime.options import receipt_in
from receipts import jsonio, store
from receipts.agents import Agent
from receipts.errors import InputError
from receipts.fields import END, Count, Name, Record, RunId, Sha256, Time

SCHEMA = "genesis-probe.checkpoint/1"
STATE, OBJECTS = "checkpoint.json", "objects"
#: Of the state, and of one thread's record.
MAX_BYTES = 256 * 1024 * 1024

_Relative = Annotated[str, msgspec.Meta(pattern=r"^(?!/)(?!(.*/)?\.\.(/|$))[^\n\x00]*" + END)]


class Altered(InputError):
    def __init__(self, why: str) -> None:
        super().__init__(f"the checkpoint was altered: {why}")


class Flags(Record):
    """The flags that changed the plan, as in `Overrides`."""

    allowances: list[Allow]
    variables: dict[str, str]
    strict: bool
    workspace: Workspace | None
    forbid: list[str]
    keep: list[str]
    sinkhole: bool


class Source(Record):
    """What the relay was started with."""

    plan: str
    plan_sha256: Sha256
    flags: Flags


class StoredFile(Record):
    sha256: Sha256
    executable: bool


class StoredRound(Record):
    phase: Count
    artifact: dict[_Relative, StoredFile]
    review: str | None
    acknowledged_at: Time | None
    exchanges: list[Exchange]


class Thread(Record):
    id: str
    #: Of the vendor's record, in the agent's home.
    path: _Relative
    sha256: Sha256


class SavedAgent(Record):
    record: Agent
    #: None until its first turn has ended.
    thread: Thread | None


class State(Record, kw_only=True):
    source: Source
    #: Each run that has worked on the relay, in order.
    runs: Annotated[list[RunId], msgspec.Meta(min_length=1)]
    #: Rises with each save, which tells an old copy from the latest.
    saves: Count = 0
    #: The steps before the relay have passed.
    begun: bool = False
    #: The agents whose last turn began and did not end.
    interrupted: list[Name] = []
    rounds: list[StoredRound] = []
    directions: list[Direction] = []
    agents: dict[Name, SavedAgent] = {}
    #: The positions of the used replies of each scripted provider.
    scripts: dict[Name, list[Count]] = {}


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def encode(state: State) -> bytes:
    content = msgspec.to_builtins(state)
    whole = {"schema": SCHEMA, "sha256": _seal(content), "state": content}
    return orjson.dumps(whole, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def decode(data: bytes) -> State:
    """Raises InputError."""
    try:
        whole = jsonio.loads(jsonio.decode_text(data).encode())
    except InputError as error:
        raise Altered(f"{STATE} is {error}") from None
    match whole:
        case {"schema": str(schema)} if schema != SCHEMA and schema.startswith(SCHEMA[:-1]):
            raise InputError("the checkpoint was written by a newer version; upgrade genesis-probe")
        case {"schema": schema, "sha256": seal, "state": content, **rest} if not rest:
            if (schema, seal) == (SCHEMA, _seal(content)):
                with suppress(msgspec.ValidationError):
                    return msgspec.convert(content, State)
    raise Altered(f"{STATE} does not match its digest and its format")


def _seal(content: Any) -> str:
    return digest(orjson.dumps(content, option=orjson.OPT_SORT_KEYS))


def store_rounds(work: Work) -> tuple[list[StoredRound], dict[str, bytes]]:
    """The rounds, and the objects that they name."""
    rounds, objects = [], dict[str, bytes]()
    for one in work.handed:
        files = {n: StoredFile(digest(f.data), f.executable) for n, f in one.artifact.items()}
        objects |= {files[name].sha256: file.data for name, file in one.artifact.items()}
        rounds.append(
            StoredRound(one.phase, files, one.review, one.acknowledged_at, [*one.exchanges])
        )
    return rounds, objects


class Folder:
    """One process holds a checkpoint's folder at a time, until it exits."""

    def __init__(self, path: Path) -> None:
        """Raises InputError."""
        self.path = Path(os.path.realpath(path))
        try:
            self._handle = os.open(self.path, os.O_RDONLY | os.O_DIRECTORY)
            fcntl.flock(self._handle, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            os.close(self._handle)
            raise InputError("its relay is still running") from None
        except OSError as error:
            raise InputError(str(error.strerror)) from None

    def receipt(self, run_id: str) -> Path:
        return receipt_in(self.path, run_id)

    def save(self, state: State, objects: Mapping[str, bytes]) -> None:
        """`objects` are all that the state names. Raises OSError."""
        (folder := self.path / OBJECTS).mkdir(0o700, exist_ok=True)
        for name, data in objects.items():
            if not (folder / name).exists():
                store.write_atomic(folder / name, data, 0o600, durable=True)
        store.write_atomic(self.path / STATE, encode(state), 0o600, durable=True)
        _remove(path for path in folder.iterdir() if path.name not in objects)
        _remove(self.path.glob(f".{STATE}.*.partial"))

    def load(self) -> State:
        """Raises InputError."""
        if not os.path.lexists(self.path / STATE):
            raise InputError(f"it holds no checkpoint: {STATE} is missing")
        return decode(self.read(self.path / STATE, STATE))

    def work(self, state: State) -> Work:
        """Raises InputError."""
        work = Work([], list(state.directions))
        for one in state.rounds:
            artifact = {
                name: File(self.object(file.sha256, "a file of an artifact"), file.executable)
                for name, file in one.artifact.items()
            }
            exchanges = [*one.exchanges]
            work.handed.append(
                Handed(one.phase, artifact, one.review, one.acknowledged_at, exchanges)
            )
        return work

    def object(self, sha256: str, what: str) -> bytes:
        """Raises InputError."""
        if digest(data := self.read(self.path / OBJECTS / sha256, what)) != sha256:
            raise Altered(f"{what} does not match its digest")
        return data

    def read(self, path: Path, what: str) -> bytes:
        """Raises InputError."""
        try:
            with open_regular(path) as file:
                return file.read(MAX_BYTES + 1)
        except FileNotFoundError:
            raise Altered(f"{what} is missing") from None
        except OSError as error:
            raise InputError(f"{what} cannot be read: {error.strerror}") from None


def _remove(paths: Iterable[Path]) -> None:
    """Only what a save made: an object, or a file that it did not finish."""
    for path in paths:
        if re.fullmatch(r"[0-9a-f]{64}|\..+\.partial", path.name):
            with suppress(OSError):
                path.unlink()
