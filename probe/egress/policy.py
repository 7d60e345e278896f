"""Says which secrets may go to one host, and finds secrets in what is meant for it. No I/O."""

from collections.abc import Collection, Mapping
from functools import cached_property

from probe.secrets.finder import Finder
from probe.secrets.forms import spellings

#: A placeholder is searched for under its secret's name and this, which no plan's name can hold.
_PLACEHOLDER = " "
MASK = "[secret]"


class Policy:
    def __init__(
        self,
        secrets: Mapping[str, str],
        placeholders: Mapping[str, list[str]],
        welcome: Collection[str],
    ) -> None:
        """A placeholder counts as its secret: outside the probe, the program would send that."""
        self._values = dict(secrets) | {
            f"{name}{_PLACEHOLDER}{number}": value
            for name, values in placeholders.items()
            for number, value in enumerate(values)
        }
        # Two secrets may have one value, and then what may go under one name may go.
        fine = {secrets[name].strip() for name in welcome}
        self._values = {
            name: value
            for name, value in self._values.items()
            if secret_of(name) in welcome or value.strip() not in fine
        }
        self.welcome = frozenset(welcome)
        self.finder = Finder(self._values)
        self.forbidden = Finder(
            {name: v for name, v in self._values.items() if secret_of(name) not in welcome}
        )

    def in_text(self, data: bytes) -> set[str]:
        return set(map(secret_of, self.finder.leaks(data))) if self.finder.longest else set()

    def in_name(self, name: str) -> tuple[set[str], str]:
        """The secrets in a host name, and that name with the labels that hold them masked.

        A name has no case, and a long secret must be cut into labels.
        """
        labels = name.lower().split(".")
        solid, found, spans = "".join(labels), set(), []
        for spelling, secret in self._in_names.items():
            at = -1
            while (at := solid.find(spelling, at + 1)) >= 0:
                found.add(secret)
                spans.append((at, at + len(spelling)))
        shown, start = [], 0
        for label in labels:
            hidden = any(first < start + len(label) and start < last for first, last in spans)
            shown.append(MASK if hidden else label)
            start += len(label)
        return found, ".".join(shown)

    @cached_property
    def _in_names(self) -> dict[str, str]:
        return {
            solid: secret_of(name)
            for name, value in self._values.items()
            for spelling in spellings(value.strip().encode())
            if (solid := spelling.decode("latin-1").lower().replace(".", ""))
        }


def secret_of(key: str) -> str:
    """The secret's name, from the name under which `Policy.finder` reports it."""
    return key.partition(_PLACEHOLDER)[0]
