"""Holds the release number, for the package and for every receipt."""

VERSION = "0.2.0"
