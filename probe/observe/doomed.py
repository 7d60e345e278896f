"""Recognises an outside write that would fail without the probe too. Tests make them on purpose."""

import errno
import os
from collections.abc import Sequence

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
    if area and not area.real:
        return None  # A view has made it read-only, so its real permissions cannot be tried.
    if change == "entry" or not os.path.lexists(path):
        folder = os.path.dirname(path)
        if f"{folder}/".startswith(("/proc/", "/sys/")):
            return errno.ENOENT
        return None if os.access(folder, os.W_OK | os.X_OK) else errno.EACCES
    if os.access(path, os.W_OK):
        return None
    if change == "metadata":
        return None if os.geteuid() in (0, os.lstat(path).st_uid) else errno.EPERM
    return errno.EACCES
