"""Reads the settings of a machine that explain why it refuses something."""

import os
import sys
from contextlib import suppress
from typing import NamedTuple

from probe.kernel import procfs

CAP_SYS_PTRACE = 19


class Settings(NamedTuple):
    """They choose the advice alone. What a run may do is always found by trying."""

    release: str = ""
    is_root: bool = False
    #: It has CAP_SYS_PTRACE.
    traces: bool = False
    #: An outer seccomp filter applies, as in a container.
    filtered: bool = False
    yama: int = 0
    apparmor_restricts_namespaces: bool = False
    #: The sysctl that turns user namespaces off, if one does.
    namespaces_off: str = ""


def read() -> Settings:
    found = Settings(os.uname().release, os.geteuid() == 0)
    if sys.platform != "linux":
        return found
    capabilities = int(_status("CapEff"), 16)
    switches = ["user.max_user_namespaces", "kernel.unprivileged_userns_clone"]
    return found._replace(
        traces=bool(capabilities >> CAP_SYS_PTRACE & 1),
        filtered=_status("Seccomp") == "2",
        yama=_sysctl("kernel.yama.ptrace_scope") or 0,
        apparmor_restricts_namespaces=_sysctl("kernel.apparmor_restrict_unprivileged_userns") == 1,
        namespaces_off=next((name for name in switches if _sysctl(name) == 0), ""),
    )


def _status(name: str) -> str:
    with suppress(OSError, IndexError):
        return procfs.field("/proc/self/status", name)[0]
    return "0"


def _sysctl(name: str) -> int | None:
    with suppress(OSError, ValueError), open(f"/proc/sys/{name.replace('.', '/')}") as file:
        return int(file.read())
    return None
