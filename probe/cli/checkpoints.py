"""Reads `run --checkpoint` and `run --resume`, which save a relay and go on with it."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from pathlib import Path

import msgspec
import orjson

from probe.agents.relay import resuming
from probe.agents.relay.checkpoint import STATE, Flags, Folder, Source, digest
from probe.agents.relay.saving import Saving
from probe.containment import overlap
from probe.plan.load import MAX_BYTES
from probe.plan.model import Loaded
from probe.plan.overrides import Overrides
from probe.runtime.feature import Feature
from probe.runtime.options import Options
from receipts import jsonio
from receipts.errors import InputError

_FLAGS = {
    "allowances": "--allow",
    "variables": "--var",
    "strict": "--strict",
    "workspace": "--workspace or --share",
    "forbid": "--forbid",
    "keep": "--keep",
    "sinkhole": "--sinkhole",
}


class Checkpoint:
    """One of the two flags, or both with the same folder. Each method raises InputError."""

    def __init__(self, new: Path | None, old: Path | None) -> None:
        if new and old and os.path.realpath(new) != os.path.realpath(old):
            raise InputError("--resume goes on saving to its own folder; leave out --checkpoint")
        self.path = Path(old or new or "")
        self._flag = "--resume" if old else "--checkpoint"
        self._folder: Folder | None = None
        self._earlier: resuming.Earlier | None = None
        if old:
            with self._named():
                self._folder = Folder(old)
                self._earlier = resuming.read(self._folder)

    def settle(self, plans: list[str], given: Overrides) -> tuple[list[str], Overrides]:
        """The plan and flags of this run. A resumed one has those that it began with."""
        self._flags = Flags(**deepcopy(given._asdict()))
        if self._earlier is None:
            return plans, given
        source = self._earlier.state.source
        plans = plans or [source.plan]
        with self._named():
            if digest(jsonio.read_bytes(plans[0], MAX_BYTES)) != source.plan_sha256:
                raise InputError(
                    f"the plan has changed: {plans[0]} is not what the relay began with"
                )
            for key, flag in _FLAGS.items():
                value = getattr(self._flags, key)
                if value and value != getattr(source.flags, key):
                    raise InputError(
                        f"the plan has changed: the relay did not begin with this {flag}"
                    )
        self._flags = source.flags
        return plans, Overrides(**deepcopy(msgspec.structs.asdict(source.flags)))

    def feature(self, loaded: Loaded, options: Options, features: list[Feature]) -> Feature:
        with self._named():
            relay = next((step.relay for step in loaded.plan.steps if step.relay), None)
            if relay is None:
                raise InputError("the plan has no `relay` step")
            source = Source(os.path.abspath(str(loaded.file)), loaded.sha256, self._flags)
            try:
                orjson.dumps(msgspec.to_builtins(source))
            except orjson.JSONEncodeError:
                raise InputError("the plan's path and the flags must be UTF-8 text") from None
            if options.evidence and overlap(*map(os.path.realpath, (options.evidence, self.path))):
                raise InputError("it overlaps --evidence; name another folder")
            if self._earlier:
                resuming.check(self._earlier, loaded, relay)
            return Saving(features, self._folder or self._create(), source, self._earlier)

    def _create(self) -> Folder:
        try:
            self.path.mkdir(0o700, parents=True, exist_ok=True)
            folder = Folder(self.path)
            if (self.path / STATE).exists():
                raise InputError("it holds a checkpoint; go on with --resume, or name a new folder")
            # A run that was blocked before its first save has left only its receipt.
            if any(not path.name.startswith("receipt-") for path in self.path.iterdir()):
                raise InputError("it is not empty; name a new or empty folder")
            self.path.chmod(0o700)
        except OSError as error:
            raise InputError(str(error.strerror)) from None
        return folder

    @contextmanager
    def _named(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise InputError(f"{self._flag} {self.path}: {error}") from None
