"""Recognises an outside write that would fail without the probe too. Tests make them on purpose."""

import errno
import os
from collections.abc import Sequence

from probe.kernel import libc
from probe.observe.paths import Change, Target
from probe.rules.paths import PathRules
from probe.rules.verdict import Verdict
from receipts.codes import Code


def error_of(
    rules: PathRules, verdict: Verdict, change: Change, targets: Sequence[Target]
) -> int | None:
    """The errno of such a write, where the rules excuse it. In doubt it is a real one."""
    if rules.doomed is None or verdict.code != Code.OUTSIDE_WRITE or verdict.place == "protected":
        return None
    for target in targets:
        if target.state == "unreachable":
            return target.error
    path, area = verdict.target, rules.area(verdict.target)
    if change == "entry" or not os.path.lexists(path):
        folder = os.path.dirname(path)
        if f"{folder}/".startswith(("/proc/", "/sys/")):  # Even root can make nothing there.
            return errno.EACCES if os.path.lexists(path) else errno.ENOENT
        error = _refusal(folder, os.W_OK | os.X_OK)
    else:
        error = _refusal(path, os.W_OK)
    if error == errno.EROFS and area and not area.real:
        return None  # Only a view has made it read-only.
    if error == errno.EACCES and change == "metadata" and os.path.lexists(path):
        return None if os.geteuid() in (0, os.lstat(path).st_uid) else errno.EPERM
    return error


def _refusal(path: str, wanted: int) -> int | None:
    """Why access(2) refuses. It tries the permissions before it looks at the mount."""
    try:
        libc.call("access", os.fsencode(path), wanted)
    except OSError as error:
        if error.errno in (errno.EACCES, errno.EPERM, errno.EROFS):
            return error.errno
    return None
