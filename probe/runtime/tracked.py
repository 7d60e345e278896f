"""Holds the secrets that a run looks for in all output and files."""

from collections.abc import Callable, Mapping

from probe.secrets.finder import Finder


class Tracked:
    def __init__(self, supplied: Mapping[str, str], share: Callable[[str, str], object]) -> None:
        """`share` tells the warden of each secret that is added, since it searches too."""
        self._secrets, self._share = dict(supplied), share
        self.finder = Finder(self._secrets)

    @property
    def secrets(self) -> dict[str, str]:
        return dict(self._secrets)

    def track(self, secrets: Mapping[str, str]) -> None:
        self._secrets |= secrets
        self.finder = Finder(self._secrets)
        for name, value in secrets.items():
            self._share(name, value)
