"""Tells the journal of each file call that is about to run, with the forbidden ones marked."""

import os
from collections.abc import Iterator

from probe.kernel import spans
from probe.observe import forbidding, mapped
from probe.observe.call import Call
from probe.observe.journal import Journal
from probe.observe.paths import Target
from probe.rules.paths import PathRules
from probe.rules.verdict import PROCEED

_MODE = os.O_ACCMODE | os.O_TRUNC


class Changes:
    def __init__(self, rules: PathRules, journal: Journal) -> None:
        self._rules, self._journal = rules, journal

    def changing(self, call: Call, targets: tuple[Target, ...]) -> None:
        paths = [target.path for target in targets if target.state != "anonymous"]
        for path in paths:
            self._note(call, path)
        if call.syscall.family == "rename" and len(set(paths)) == 2:
            folders = [target.path for target in targets if target.state == "folder"]
            if not folders:  # The new file may have the old one's size and time.
                self._journal.assume_change(paths[1])
            for folder in folders:
                for rest in _tree(folder):
                    self._note(call, paths[0] + rest)
                    self._note(call, paths[1] + rest)
        elif "xattr" in call.syscall.name and paths:
            self._journal.assume_change(paths[0])
        elif call.syscall.family == "open" and call.flags() & os.O_TRUNC and paths:
            self._journal.before_rewrite(paths[0])

    def mapping(self, path: str) -> None:
        """The call just noted opens an existing file in the mode that a writable map needs."""
        # What a view changes is stored in the root.
        if mapped.hides_writes(self._rules.root if self._rules.is_disposable(path) else path):
            self._journal.before_mapping(path)

    def _note(self, call: Call, path: str) -> None:
        area = self._rules.area(path)
        if area and area.shown:
            makes_folder = call.syscall.name.startswith("mkdir")
            verdict = forbidding.judge(self._rules, area.name_of(path), makes_folder)
            if verdict == PROCEED:
                self._journal.before_change(call.job.number, area, path)
                return
            # Two that write at once are both reported. One that opens to read and write may only
            # read, as SQLite does, so a later writer takes its place.
            may_only_read = call.syscall.family == "open" and call.flags() & _MODE == os.O_RDWR
            may_only_read = may_only_read and os.path.lexists(path)
            whose = (call.job.number, spans.of(call.thread))
            self._journal.before_change(
                call.job.number, area, path, call.noting(verdict), None if may_only_read else whose
            )


def _tree(top: str) -> Iterator[str]:
    """All that moves with a folder, as what follows its path."""
    for folder, folders, files in os.walk(top):
        yield from (f"{folder[len(top) :]}/{name}" for name in (*folders, *files))
