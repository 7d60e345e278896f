"""Defines the record of a package that was fetched for a child."""

from typing import Annotated, Literal

from msgspec import Meta

from receipts.fields import END, Name, Record, Sha256


class Package(Record):
    child: Name
    ecosystem: Literal["npm", "pypi"]
    name: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_@][A-Za-z0-9_./~-]{0,213}" + END)]
    version: Annotated[str, Meta(pattern=r"^[A-Za-z0-9_.+!-]{1,128}" + END)]
    sha256: Sha256
