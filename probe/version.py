"""Gives the release number, which `receipts` keeps because its verifier needs it too."""

from receipts.version import VERSION

__all__ = ["VERSION"]
