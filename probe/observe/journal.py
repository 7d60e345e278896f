"""Records what each job changes in its disposable world, and the programs that it runs.

The observer sees a call before it runs, and never learns its result. So a path's state is noted
before each call that could change it, and a later difference is charged to the job that made
that call. A call that fails, or an open that writes nothing, leaves no trace.
"""

import os
import stat
import time
from collections.abc import Callable
from contextlib import suppress

from probe.observe import mapped
from probe.rules.paths import Area
from probe.rules.verdict import Traces

#: Paths that are followed in one run. Changes to further ones are only counted.
MAX_PATHS = 100_000
MAX_PROGRAMS = 1_000
#: How many paths of earlier periods are looked at again, since a program may still have them open.
LATE_WRITES = 256
#: Before Linux 6.13, and on some file systems, a file's time moves in steps shorter than this.
TICK_NS = 20_000_000

#: A digest of what a change would alter, odd for a folder; None if nothing is there.
State = int | None
Report = Callable[[], None]


class Journal:
    def __init__(self) -> None:
        #: For each path: its last known state, and the job that last reached for it.
        self._known: dict[str, tuple[State, int, Area]] = {}
        self._recent: dict[str, None] = {}
        #: For each job and path in this period: the states before its first and after its last.
        self._changes: dict[tuple[int, str], tuple[State, State, Area]] = {}
        self._changed: set[str] = set()
        #: Of the files that a memory map could change unseen, until they are seen to change.
        self._digests: dict[str, bytes] = {}
        self._reports: dict[str, dict[object, Report]] = {}
        self._programs: dict[tuple[int, str], None] = {}
        self._omitted = 0

    def before_change(
        self, job: int, area: Area, path: str, report: Report | None = None, whose: object = None
    ) -> None:
        """Note a call that may change `path`. `report` is called if it turns out to have.

        It displaces the waiting report with the same `whose`, and the one that has none.
        """
        if path in self._digests and (report or job != self._known[path][1]):
            self._settle(path)
        self.before_seen_change(job, area, path, state_at(path), 2 if report else 1)
        if report and path in self._known:
            waiting = self._reports.setdefault(path, {})
            waiting.pop(None, None)
            waiting[whose] = report
        elif report:  # Unknown is never success.
            report()

    def before_seen_change(
        self, job: int, area: Area, path: str, state: State, room: int = 1
    ) -> None:
        """Note a call that found `path` in this state. `room` multiplies the limit on paths.

        The call may have run since, provided that the journal has not been used meanwhile.
        """
        if path in self._known:
            self._compare(path, state)
        elif len(self._known) >= MAX_PATHS * room:
            self._omitted += 1
            return
        self._known[path], self._recent[path] = (state, job, area), None

    def assume_change(self, path: str) -> None:
        """The call just noted changes an existing `path` in a way that its state may not show."""
        state, job, area = self._known.get(path) or (None, 0, Area(""))
        if state is not None:
            self._known[path] = (state + 2, job, area)

    def before_rewrite(self, path: str) -> None:
        """Like `assume_change`, for a file so fresh that its time may not move."""
        if self._known.get(path, (None,))[0] is not None:
            with suppress(OSError):
                if time.time_ns() - os.lstat(path).st_ctime_ns < TICK_NS:
                    self.assume_change(path)

    def before_mapping(self, path: str) -> None:
        """The call just noted lets an existing file be written with no change to its times."""
        if path in self._known and path not in self._digests:
            # A busy database is opened often, and one change of it is enough to list it.
            is_listed = (self._known[path][1], path) in self._changes
            if not is_listed or path in self._reports:
                self._digests[path] = mapped.digest(path)

    def before_execution(self, job: int, program: str) -> None:
        if len(self._programs) < MAX_PROGRAMS:
            self._programs[job, program] = None
        else:
            self._omitted += (job, program) not in self._programs

    def has_changed(self, path: str) -> bool:
        """Whether the run may have written `path`."""
        if path in self._known:
            self._settle(path)
            return path in self._changed
        return self._omitted > 0

    def settle_reports(self) -> None:
        """Make the reports of the changes that have happened by now."""
        for path in list(self._reports):
            self._settle(path)

    def cut(self, last: bool = False) -> Traces:
        """End a period, and return what happened in it."""
        for path in self._known if last else self._recent:
            self._settle(path)
        files = [
            (
                job,
                area.name_of(path),
                before is not None,
                after is not None,
                _is_folder(before, after),
            )
            for (job, path), (before, after, area) in self._changes.items()
        ]
        traces = Traces(files, list(self._programs), self._omitted)
        self._recent = dict.fromkeys(list(self._recent)[-LATE_WRITES:])
        self._changes, self._programs = {}, {}
        return traces

    def _settle(self, path: str) -> None:
        self._compare(path, state_at(path))
        if path in self._digests and self._digests[path] != mapped.digest(path):
            if self._known[path][2].disposable:
                with suppress(OSError):  # As a disk would. The patch and the scans go by its times.
                    os.utime(path, follow_symlinks=False)
            self.assume_change(path)
            self._compare(path, state_at(path))

    def _compare(self, path: str, now: State) -> None:
        before, job, area = self._known[path]
        if now != before:
            self._known[path] = (now, job, area)
            first = self._changes.get((job, path), (before,))[0]
            self._changes[job, path] = (first, now, area)
            self._changed.add(path)
            self._digests.pop(path, None)
            for report in self._reports.pop(path, {}).values():
                report()


def state_at(path: str) -> State:
    try:
        status = os.lstat(path)
    except OSError:
        return None
    return state_of(
        status.st_mode, status.st_uid, status.st_gid, status.st_size, status.st_mtime_ns
    )


def state_of(mode: int, user: int, group: int, size: int, modified_ns: int) -> int:
    if stat.S_ISDIR(mode):  # Its time changes with its entries, which have their own.
        return hash((mode, user, group)) | 1
    return hash((mode, user, group, size, modified_ns)) & ~1


def _is_folder(before: State, after: State) -> bool:
    return bool((before or 0 if after is None else after) & 1)
