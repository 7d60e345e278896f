"""Keeps the secrets and `vars` of a plan that is being written, each under a name of its own."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from probe.secrets.forms import MIN_LENGTH
from probe.starter import credentials, names
from probe.starter.credentials import Span


class Hidden(NamedTuple):
    """A secret of the plan, by its name there."""

    name: str


class Blank(NamedTuple):
    """One of the plan's `vars`, for a setting whose value is not known."""

    name: str


class Namer:
    """Hands out each name once, and numbers the repeats."""

    def __init__(self) -> None:
        self._uses: Counter[str] = Counter()

    def take(self, wanted: str) -> str:
        name = wanted
        while self._uses[name]:
            self._uses[wanted] += 1
            name = f"{wanted}_{self._uses[wanted]}"
        self._uses[name] += 1
        return name


class SecretsAndVars:
    def __init__(self, environ: Mapping[str, str]) -> None:
        #: Each secret, with the variable that supplies it, or None if a run makes it up.
        self.secrets: dict[str, str | None] = {}
        self.blanks: dict[str, Blank] = {}
        self._environ, self._namer, self._blank_namer = environ, Namer(), Namer()
        self._supplied: dict[str, Hidden] = {}
        self._made_up: dict[str, Hidden] = {}
        #: The variable that holds each value. A shell has already put these in place of `$TOKEN`.
        self._exported: dict[str, str] = {}
        #: The lengths of the known values, by how they start, so that one pass finds them all.
        self._lengths: dict[str, set[int]] = {}
        for name, value in environ.items():
            is_secret = names.is_secret(name) and name not in ("PWD", "OLDPWD")
            if is_secret and name.isidentifier() and not os.path.exists(value):
                self._export(name)

    @property
    def originals(self) -> dict[str, str]:
        """What each secret stands for, by its name. A value that is not known is empty or a gap."""
        supplied = {one.name: self._environ.get(name, "") for name, one in self._supplied.items()}
        return supplied | {one.name: value for value, one in self._made_up.items()}

    def supply(self, variable: str) -> Hidden:
        """Make the variable a secret, whatever it is called."""
        if variable not in self._supplied:
            self._export(variable)
            self._supplied[variable] = self._add(re.sub(r"(?a)\W", "_", variable), variable)
        return self._supplied[variable]

    def hide(self, label: str, value: str) -> Hidden:
        """The secret that stands for `value`. `label` suggests its name."""
        if value in self._exported:
            return self.supply(self._exported[value])
        if value not in self._made_up:
            self._made_up[value] = self._add(_name_from(label, "SECRET"), None)
            self._index(value)
        return self._made_up[value]

    def blank(self, label: str) -> Blank:
        if label not in self.blanks:
            self.blanks[label] = Blank(self._blank_namer.take(_name_from(label, "VALUE")))
        return self.blanks[label]

    def known_in(self, text: str) -> Iterator[Span]:
        """Where `text` holds a value that is already known as a secret, in order and apart."""
        at = 0
        while at + MIN_LENGTH <= len(text):
            for length in sorted(self._lengths.get(text[at : at + MIN_LENGTH], ()), reverse=True):
                value = text[at : at + length]
                # A password such as `postgres` is also a part of many words that are no secret.
                is_common = value.isalpha() and value.islower() and len(value) < 12
                known = value in self._exported or value in self._made_up
                if known and (value == text or not is_common):
                    yield Span(at, at + len(value), "")
                    at += len(value) - 1
                    break
            at += 1

    def _export(self, variable: str) -> None:
        if len(value := self._environ.get(variable, "")) >= MIN_LENGTH:
            self._exported[value] = variable
            self._index(value)

    def _index(self, value: str) -> None:
        self._lengths.setdefault(value[:MIN_LENGTH], set()).add(len(value))

    def _add(self, wanted: str, variable: str | None) -> Hidden:
        name = self._namer.take(wanted[:56])
        self.secrets[name] = variable
        return Hidden(name)


def plain_name(text: str, fallback: str) -> str:
    """The nearest name that a receipt may show."""
    name = re.sub(r"[^A-Za-z0-9_-]+", "-", text).strip("-")[:56]
    return name if name and not credentials.in_word(text) else fallback


def _name_from(label: str, fallback: str) -> str:
    """A name that a shell takes as a variable's."""
    name = plain_name(label.removeprefix("-D"), fallback).replace("-", "_").strip("_").upper()
    # A connection string calls its password `Pwd`, but a shell overwrites PWD.
    return name if name[:1].isalpha() and name != "PWD" else fallback
