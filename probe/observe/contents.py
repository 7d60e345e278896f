"""Tells the secret scan of each file call that is about to run, so that it misses no content."""

import os
from collections.abc import Callable

from probe.containment import within
from probe.kernel import procfs, syscalls
from probe.observe.call import Call
from probe.observe.journal import Journal
from probe.observe.leaks import Leaks
from probe.observe.paths import Target
from probe.observe.resolve import behind
from probe.observe.written import AllowedWrites
from probe.rules.paths import PathRules
from probe.rules.verdict import PROCEED, Opened, Verdict
from receipts.codes import Code


class Contents:
    def __init__(self, rules: PathRules, journal: Journal) -> None:
        self.leaks = Leaks(rules.root, rules.secret_files)
        self.allowed_writes = AllowedWrites()
        self._rules, self._journal = rules, journal

    def opening(self, call: Call, target: Target, flags: int, mode: int) -> Opened | None:
        """Note an open that can write. An unnamed file is made here, so that we can hold it."""
        if flags & os.O_TMPFILE == os.O_TMPFILE:
            return self._open_unnamed(call, target, flags, mode)
        if flags & os.O_TRUNC:
            self.truncating(call, target)
        if self._is_allowed(target):
            self.allowed_writes.opened(target.path, flags)
        return None

    def truncating(self, call: Call, target: Target) -> None:
        if (start := self._own_part(target)) is not None:
            self.leaks.before_truncation(call, target.path, target.path, start)

    def shortening(self, call: Call) -> Verdict:
        """Search a file before `ftruncate` cuts it. The write was judged when it was opened."""

        def look() -> None:
            handle = call.anchor(0)
            if call.arguments[1] >= os.stat(handle).st_size:
                return
            if held := self.leaks.held(handle):
                path, start = held
                self.leaks.before_truncation(call, path, handle, start)
            else:
                self.truncating(call, behind(handle))

        _unless_unreadable(call, look)
        return PROCEED

    def executing(self, call: Call, look_up: Callable[[], Target]) -> None:
        def look() -> None:
            if (target := look_up()).state in ("file", "anonymous", "hidden"):
                self.leaks.before_execution(call, os.path.basename(target.path))

        _unless_unreadable(call, look)

    def creating(self, target: Target) -> None:
        if self._is_allowed(target):
            self.allowed_writes.created(target.path)

    def removing(self, call: Call, target: Target) -> None:
        if (start := self._own_part(target)) is not None:
            self.leaks.before_removal(call, target.path, start)

    def moving(self, call: Call, source: Target, destination: Target, flags: int) -> None:
        exchanges = call.syscall.family == "rename" and flags & syscalls.RENAME_EXCHANGE
        if call.syscall.family == "rename" and not flags and source.path != destination.path:
            self.removing(call, destination)
        for old, new in [(source, destination), *([(destination, source)] if exchanges else [])]:
            if self._is_allowed(new):
                from_root = self._rules.is_disposable(old.path) or old.state == "anonymous"
                self.allowed_writes.moved(old.path, new.path, from_root)

    def _open_unnamed(self, call: Call, folder: Target, flags: int, mode: int) -> Opened | None:
        if not self._rules.is_disposable(folder.path) and not self._is_allowed(folder):
            return None
        umask = int(procfs.field(f"/proc/{call.thread}/status", "Umask")[0], 8)
        try:
            with call.as_caller():
                descriptor = os.open(folder.path, flags & 0x7FFFFFFF, 0o600)
        except OSError:
            return None  # The caller's own attempt meets the same error.
        self.leaks.hold_unnamed(call, folder.path, descriptor)
        os.fchmod(descriptor, mode & 0o777 & ~umask)
        return Opened(descriptor, flags)

    def _is_allowed(self, target: Target) -> bool:
        outside = not self._rules.is_disposable(target.path)
        return outside and any(within(target.path, folder) for folder, _ in self._rules.writable)

    def _own_part(self, target: Target) -> int | None:
        """The offset from which a file is the run's; None if no part of it is."""
        if target.state != "file":
            return None
        if (area := self._rules.area(target.path)) and area.disposable:
            # A project's own file may rightly hold a secret.
            return 0 if not area.real or self._journal.has_changed(target.path) else None
        written = self.allowed_writes.of(target.path)
        return written.start if written else None


def _unless_unreadable(call: Call, look: Callable[[], None]) -> None:
    """Run `look`, and let no error stop the call: it is trapped only for the secret scan."""
    try:
        look()
    except PermissionError:
        detail = f"{call.syscall.name} by a process that hides its memory could not be examined"
        call.note(Verdict(code=Code.SECRET_SCAN_INCOMPLETE, detail=detail))
    except OSError:
        pass  # A bad descriptor or address, which the kernel refuses in its turn.
