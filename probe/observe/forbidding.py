"""Decides whether a change is forbidden, by its name in the footprint. It does no I/O."""

import re

from probe.containment import fits, overlap
from probe.rules import caches
from probe.rules.paths import Area, PathRules
from probe.rules.verdict import PROCEED, Verdict
from receipts.codes import Code
from receipts.model import Place

_PLACES: dict[str, Place] = {"~": "home", ".": "project", "/": "temporary"}


def judge(rules: PathRules, name: str, makes_folder: bool) -> Verdict:
    """What to record if this path does change. The change itself may happen: it is disposable."""
    fitting = [pattern for pattern in rules.forbidden if fits(name, pattern)]
    is_exempt = caches.is_cache(name, makes_folder) and not any(map(caches.names_cache, fitting))
    if not fitting or is_exempt:
        return PROCEED
    for pattern, allowance in rules.changeable:
        # The folders above an allowed path have to be made too.
        if fits(name, pattern) or (makes_folder and pattern.startswith(f"{name}/")):
            return Verdict(allowance=allowance)
    return Verdict(None, Code.FORBIDDEN_CHANGE, _PLACES.get(name[0], "file"), name)


def may_concern(rules: PathRules, area: Area) -> bool:
    """Whether anything in the area could be forbidden."""
    literal = (re.sub(r"/[^/]*[*?[].*", "", pattern) for pattern in rules.forbidden)
    return any(overlap(area.shown, folder) for folder in literal)
