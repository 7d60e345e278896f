"""Describes what a kernel offers, and decides what a run can make of it. It does no I/O."""

import errno
from enum import StrEnum
from typing import NamedTuple

from probe.kernel import landlock
from probe.kernel.architecture import SUPPORTED
from receipts.model import LandlockLack


class Offer(NamedTuple):
    """What `support.survey` found by trying. Each default means that the thing is missing."""

    system: str
    architecture: str
    #: The version that Landlock reports, or else the errno of asking.
    landlock: int = 0
    landlock_error: int = 0
    #: What Landlock really does, whatever its version.
    moves: bool = False
    truncation: bool = False
    signal_scope: bool = False
    #: The errno of installing a filter with a listener; 0 if that worked.
    listener_error: int = errno.ENOSYS
    #: A child's memory and its entry in /proc can be read.
    readable: bool = False
    #: A descriptor of a child can be copied.
    borrows: bool = False


class Obstacle(StrEnum):
    """Why level `confined` is not available, in fixed words."""

    SYSTEM = "this system is not Linux"
    ARCHITECTURE = "the system call table is written for 64-bit x86_64 and aarch64 only"
    NO_LANDLOCK = "Landlock 2 (Linux 5.19) is needed, and this process gets no Landlock"
    OLD_LANDLOCK = (
        "Landlock 2 (Linux 5.19) is needed, and this kernel's Landlock would refuse every move "
        "of a file to another folder, even inside the root"
    )
    LISTENER_TAKEN = "another seccomp listener already watches this process"
    NO_LISTENER = "seccomp user notification is refused"
    UNREADABLE = "a child's memory or /proc entry cannot be read"


class Terms(NamedTuple):
    """How a run is confined on one kernel."""

    #: Landlock's masks of what it denies.
    rights: int
    scopes: int
    #: What the observer denies in Landlock's place. The receipt states the same list.
    lacks: list[LandlockLack]


def obstacle_of(offer: Offer) -> Obstacle | None:
    if offer.system != "linux":
        return Obstacle.SYSTEM
    if offer.architecture not in SUPPORTED:
        return Obstacle.ARCHITECTURE
    if not offer.moves:
        return Obstacle.OLD_LANDLOCK if offer.landlock else Obstacle.NO_LANDLOCK
    if offer.listener_error:
        taken = offer.listener_error == errno.EBUSY
        return Obstacle.LISTENER_TAKEN if taken else Obstacle.NO_LISTENER
    return None if offer.readable else Obstacle.UNREADABLE


def terms_of(offer: Offer) -> Terms:
    """For an offer with no obstacle. Every receipt states the limit of a missing signal scope."""
    rights = landlock.WRITE_FILE | landlock.REMOVE_AND_MAKE | landlock.REFER
    scopes = landlock.SCOPE_SIGNAL if offer.signal_scope else 0
    if offer.truncation:
        return Terms(rights | landlock.TRUNCATE, scopes, [])
    return Terms(rights, scopes, ["truncation"])
