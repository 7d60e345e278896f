"""Holds the release number, for the package and for every receipt."""

VERSION = "0.3.0"
