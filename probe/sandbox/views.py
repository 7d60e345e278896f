"""Mounts the views of a workspace, in a namespace that the warden and its descendants share.

No other process sees them, and they end with the last process in it, even after SIGKILL.
"""

import os
import sys
from collections.abc import Sequence
from contextlib import ExitStack, suppress

from probe.containment import within
from probe.kernel import advice, mounts, settings
from probe.rules.views import Mount

NO_NAMESPACE = "this machine refuses a user namespace with mounts"
NO_OVERLAY = "the kernel refuses an overlay of the project or of a shared folder"
NO_ATTRIBUTES = (
    "the temporary folder's file system lacks the extended attributes of an overlay (as tmpfs does "
    "before Linux 6.6; set TMPDIR to a folder on a disk)"
)


def obstacle(wanted: Sequence[Mount]) -> str | None:
    """Why these cannot be mounted, in fixed words; None if they can.

    A process of its own tries, since there is no way back out of a namespace.
    """
    reasons = [None, NO_NAMESPACE, NO_ATTRIBUTES, NO_OVERLAY]
    if not (pid := os.fork()):
        reason: str | None = NO_NAMESPACE
        try:
            mounts.enter_namespace()
            reason = NO_ATTRIBUTES
            for mount in wanted:
                if mount.kind == "overlay":
                    os.setxattr(os.path.dirname(mount.source), "user.trial", b"")
            reason = NO_OVERLAY
            _mount(wanted, "trial")
            reason = None
        finally:
            os._exit(reasons.index(reason))
    status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
    reason = reasons[status] if status >= 0 else NO_NAMESPACE  # A filter may kill the caller.
    if reason == NO_NAMESPACE and (cause := advice.for_views(settings.read())):
        return f"{reason} ({cause})"
    return reason


class Views:
    def __init__(self, wanted: Sequence[Mount]) -> None:
        """Enter the namespace and mount them, outermost first. Raises OSError."""
        paths = [mount.path for mount in wanted]
        self._outermost = [p for p in paths if not any(p != o and within(p, o) for o in paths)]
        _import_from_real_folders(paths)
        mounts.enter_namespace()
        try:
            _mount(wanted, "work")
        except OSError:
            for path in self._outermost:
                with suppress(OSError):  # It was not mounted yet.
                    mounts.detach(path)
            raise

    def remove(self) -> None:
        """Show the real folders again, as the cleanup needs. Raises OSError."""
        while self._outermost:
            mounts.detach(self._outermost[-1])
            self._outermost.pop()


def _mount(wanted: Sequence[Mount], work: str) -> None:
    """Every source is opened first, since a mount may cover a later one's."""
    with ExitStack() as opened:

        def handle(path: str) -> int:
            opened.callback(os.close, descriptor := os.open(path, os.O_PATH))
            return descriptor

        sources = []
        for path, kind, source in wanted:
            if kind == "overlay":
                os.mkdir(scratch := f"{os.path.dirname(source)}/{work}", 0o700)
            sources.append(
                [*map(handle, (path, source, scratch) if kind == "overlay" else [source])]
            )
        for mount, handles in zip(wanted, sources, strict=True):
            if mount.kind == "overlay":
                mounts.overlay(handles[0], handles[1], handles[2], mount.path)
            else:
                mounts.bind(handles[0], mount.path, read_only=mount.kind == "read-only")


def _import_from_real_folders(covered: Sequence[str]) -> None:
    """Have this process's later imports bypass the views.

    The probe may be installed in the project. What a child writes over it there must never run
    in the warden, which nothing confines.
    """
    top = f"/proc/self/fd/{os.open('/', os.O_PATH)}"

    def bypassing(folder: str) -> str:
        real = os.path.realpath(folder)
        return top + real if any(within(real, path) for path in covered) else real

    sys.path[:] = map(bypassing, sys.path)
    for module in list(sys.modules.values()):
        if isinstance(folders := vars(module).get("__path__") if module else None, list):
            folders[:] = map(bypassing, folders)
    sys.dont_write_bytecode = True
