"""The session's names, for modules that import them from here."""

from probe.clients.session import Broken, Session

__all__ = ["Broken", "Session"]
