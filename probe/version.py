"""The release number, for the package and for every receipt."""

VERSION = "0.1.0"
