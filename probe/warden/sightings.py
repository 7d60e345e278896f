"""Passes what the observer records on to the runner: each new thing at once, repeats as counts."""

import os
from collections import Counter
from collections.abc import Callable

from probe.rules.verdict import Verdict
from probe.warden.messages import Event, Seen, Used
from receipts.codes import WARNINGS, Code

#: Distinct targets kept for one job, code and span. As many again are kept by their folder alone,
#: and further ones are only counted.
MAX_TARGETS = 50
#: In a span, which is one test's, a marker must still find the paths that it names.
MAX_TARGETS_IN_SPAN = 50_000


class Sightings:
    def __init__(self, tell: Callable[[Event], None]) -> None:
        #: How often each kind of harmless attempt was denied.
        self.harmless: Counter[str] = Counter()
        self._tell = tell
        self._untold: dict[Seen, int] = {}
        self._targets: Counter[tuple[int, str, int]] = Counter()
        self._used: set[int] = set()

    @property
    def has_finding(self) -> bool:
        return any(seen.code not in WARNINGS for seen in self._untold)

    def record(self, job: int, verdict: Verdict, operation: str = "", program: str = "") -> None:
        if verdict.code:
            what = (verdict.place, verdict.target, operation, program, verdict.detail)
            self._see(Seen(job, verdict.code.value, *what, 1, verdict.span))
        elif verdict.harmless:
            self.harmless[verdict.harmless] += 1
        elif verdict.allowance is not None and verdict.allowance not in self._used:
            self._used.add(verdict.allowance)
            self._tell(Used(verdict.allowance))

    def lose_keeper(self, job: int, error: int) -> None:
        fate = f"failed ({os.strerror(error)})" if error else "was killed"
        detail = f"the process that kept its descendants {fate}"
        self.record(job, Verdict(code=Code.EVIDENCE_UNAVAILABLE, detail=detail))

    def flush(self) -> None:
        """Tell the repeats. A first occurrence was told before its call returned."""
        for seen, times in self._untold.items():
            if times:
                self._tell(seen._replace(times=times))
                self._untold[seen] = 0

    def _see(self, seen: Seen) -> None:
        kept = self._targets[seen.job, seen.code, seen.span]
        most = MAX_TARGETS_IN_SPAN if seen.span else MAX_TARGETS
        if seen not in self._untold and kept >= most and "/" in seen.target:
            seen = seen._replace(target=f"{os.path.dirname(seen.target)}/*", detail="")
        if seen not in self._untold and kept >= 2 * most:
            seen = seen._replace(target="", operation="", program="", detail="")
        if seen in self._untold:
            self._untold[seen] += 1
        else:
            self._untold[seen] = 0
            self._targets[seen.job, seen.code, seen.span] += 1
            self._tell(seen)
