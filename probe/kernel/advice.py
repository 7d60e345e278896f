"""Names the cause and the cure wherever a machine gives less. It does no I/O.

`doctor` and a blocked run both take their words from here.
"""

import errno
from collections.abc import Iterator
from typing import NamedTuple

from probe.kernel.offer import Obstacle, Offer, obstacle_of
from probe.kernel.settings import Settings

_ADD_TRACING = "start the container with --cap-add SYS_PTRACE"
_NEWER_KERNEL = (
    "use Linux 5.19 or newer, such as Debian 12's, or linux-generic-hwe-22.04 on Ubuntu 22.04"
)


class Shortfall(NamedTuple):
    """Something that a machine lacks, although it gives level `confined`."""

    name: str
    effect: str
    cure: str


def for_level(offer: Offer, settings: Settings) -> str | None:
    """What would give level `confined`; None if the machine gives it."""
    match obstacle_of(offer):
        case None:
            return None
        case Obstacle.SYSTEM if offer.system == "darwin":
            return "on macOS, use a Linux VM, such as that of Lima, OrbStack or Docker Desktop"
        case Obstacle.SYSTEM:
            return "use a Linux VM"
        case Obstacle.ARCHITECTURE:
            return f"this is {offer.architecture}; use a 64-bit Python on one of those"
        case Obstacle.NO_LANDLOCK | Obstacle.OLD_LANDLOCK:
            return _for_landlock(offer, settings)
        case Obstacle.LISTENER_TAKEN if _is_wsl(settings):
            return (
                "WSL's mirrored networking has one; set networkingMode=nat in .wslconfig, and "
                "run `wsl --shutdown`"
            )
        case Obstacle.LISTENER_TAKEN:
            return "run the probe outside the sandbox, or the other probe, that started it"
        case Obstacle.NO_LISTENER if settings.filtered:
            return _allow("the seccomp call")
        case Obstacle.NO_LISTENER:
            return "use a kernel that was built with CONFIG_SECCOMP_FILTER"
        case Obstacle.UNREADABLE:
            return _for_reading(settings)


def for_views(settings: Settings) -> str | None:
    """Why a user namespace with mounts is refused, and its cure; None if no setting explains it."""
    if settings.namespaces_off:
        name = settings.namespaces_off
        value = 1 if name.endswith("clone") else 10000
        return f"they are turned off; `sudo sysctl {name}={value}` turns them on"
    if settings.filtered:
        return (
            "in a container, a view needs root, --cap-add SYS_ADMIN, --security-opt "
            "apparmor=unconfined and TMPDIR on a volume"
        )
    if settings.apparmor_restricts_namespaces:
        return (
            "AppArmor restricts them; `sudo sysctl "
            "kernel.apparmor_restrict_unprivileged_userns=0` lifts that"
        )
    return None


def for_unreadable_child(settings: Settings) -> str:
    """Why the observer could not read a program's calls, and its cure."""
    if settings.is_root and not settings.traces:
        cause = "the program changed its user or hides its memory, and root lacks CAP_SYS_PTRACE"
        return f"{cause}; {_ADD_TRACING}"
    if settings.filtered:
        return f"the program hides its memory; run the probe as root, and {_ADD_TRACING}"
    return "the program hides its memory; use --workspace-mode view, or run the probe as root"


def shortfalls(offer: Offer, settings: Settings) -> Iterator[Shortfall]:
    """For a machine that gives level `confined`."""
    if not offer.truncation:
        effect = "the observer denies it in Landlock's place, and each receipt says so"
        yield Shortfall("truncation", effect, "use Linux 6.2 or newer")
    if not offer.signal_scope:
        effect = "a child can signal its user's processes that started after it"
        yield Shortfall("signals", effect, "use Linux 6.12 or newer")
    if settings.is_root and not settings.traces:
        effect = "root lacks CAP_SYS_PTRACE, so a child that changes its user blocks the run"
        yield Shortfall("tracing", effect, _ADD_TRACING)
    if not offer.borrows:
        effect = "pidfd_getfd is refused, so a workspace denies a listener on 0.0.0.0"
        yield Shortfall("wildcards", effect, f"bind 127.0.0.1, or {_ADD_TRACING}")
    if settings.filtered:
        effect = "a call that the outer seccomp filter refuses leaves no finding"
        yield Shortfall("filter", effect, "run the probe outside the container to see those")


def _for_landlock(offer: Offer, settings: Settings) -> str:
    if offer.landlock_error == errno.EOPNOTSUPP:
        return "it is turned off; add landlock to the kernel's `lsm=` parameter, and reboot"
    if _version(settings.release) < (5, 19):
        return "run `wsl --update`" if _is_wsl(settings) else _NEWER_KERNEL
    if settings.filtered:
        return _allow("the three landlock calls") + ", and check that the host's kernel has it"
    return "use a kernel that was built with CONFIG_SECURITY_LANDLOCK"


def _for_reading(settings: Settings) -> str:
    if settings.yama == 3:
        return "Yama forbids it until a reboot; set kernel.yama.ptrace_scope=1 in /etc/sysctl.d"
    if settings.yama == 2 and not settings.traces:
        return "Yama leaves that to CAP_SYS_PTRACE; run `sudo sysctl kernel.yama.ptrace_scope=1`"
    if settings.filtered:
        return f"{_allow('process_vm_readv')}, or {_ADD_TRACING}"
    return "mount /proc, and look for a denial of ptrace by SELinux or AppArmor"


def _allow(calls: str) -> str:
    return f"allow {calls} in the container's seccomp profile, as Docker's default does"


def _is_wsl(settings: Settings) -> bool:
    return "microsoft" in settings.release.lower()


def _version(release: str) -> tuple[int, ...]:
    return tuple(int(part) for part in release.replace("-", ".").split(".")[:2] if part.isdecimal())
