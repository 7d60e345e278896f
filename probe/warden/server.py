"""Runs the warden, which serves the runner's requests and cleans up if the runner disappears."""

import errno
import os
import signal
import socket
import sys
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import Any

from probe import bugs
from probe.kernel import privileges
from probe.kernel.offer import Terms
from probe.root import layout
from probe.rules.addresses import Permit
from probe.rules.paths import PathRules
from probe.rules.traffic import Link
from probe.rules.views import Mount
from probe.warden import canary, keeper, messages, reclaim, stopping
from probe.warden.identity import identify
from probe.warden.jobs import Jobs
from probe.warden.lease import Lease
from probe.warden.messages import Answer, Event, Messenger, Request

ENDING_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP, signal.SIGQUIT)


def main(end: socket.socket, lease: Lease, root: str) -> None:
    """The body of the warden process. It is forked with `ENDING_SIGNALS` blocked."""
    try:
        os.setsid()
        signal.set_wakeup_fd(-1)
        for number in ENDING_SIGNALS:
            signal.signal(number, signal.SIG_IGN)
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        null = os.open(os.devnull, os.O_RDWR)
        for stream in (0, 1, 2):
            os.dup2(null, stream)
        keeper.close_all_but([end.fileno(), lease.descriptor])
        os.chdir("/")
        privileges.adopt_orphans()
        if sys.platform == "linux":  # Now, while the runner is busy finding out the level.
            import probe.sandbox.sandbox  # noqa: F401
        lease.note_process("owner", os.getpid())
        Warden(Messenger(end), lease, root).serve()
    except Exception as error:
        bug = f"{type(error).__name__} {bugs.place_of(error)}"
        Messenger(end).send(messages.Crashed(bug, getattr(error, "errno", None) or 0))
    finally:
        os._exit(0)


class Warden:
    def __init__(self, channel: Messenger, lease: Lease, root: str) -> None:
        self._channel = channel
        self._lease = lease
        self._root = root
        self._runner = os.getppid()
        self._jobs = Jobs(lease, self._tell)
        self._requests: list[tuple[Any, list[int]]] = []
        self._alone = False
        self._made: str | None = None
        self._terminated: bool | None = None
        #: Shows the real folders again. Until then, nothing is erased and no receipt is written.
        self._unmount: Callable[[], None] = lambda: None

    def serve(self) -> None:
        """If this fails, the runner sees the channel close and cleans up from the lease."""
        self._jobs.watch(self._channel.end.fileno(), self._listen)
        while self._jobs.pump(lambda: self._requests or self._alone) and not self._alone:
            self._tell(Answer(self._answer(*self._requests.pop(0))))
        if self._terminated is None and self._jobs.all:
            self._terminated, _ = stopping.stop(self._jobs, self._root, (), ())
        self._unmount()
        # A released lease means that all is done, unless someone has taken the store away.
        if self._lease.path.exists() or (self._made and os.path.lexists(self._root)):
            self._clean_up_alone()

    def _listen(self, _: int) -> None:
        try:
            self._requests.append(self._channel.receive())
        except EOFError:
            self._jobs.unwatch(self._channel.end.fileno())
            self._alone = True

    def _tell(self, event: Event, descriptors: Sequence[int] = ()) -> None:
        with suppress(ConnectionError):
            self._channel.send(event, descriptors)

    def _answer(self, request: Request, descriptors: list[int]) -> object:
        jobs = self._jobs
        match request:
            case messages.Prepare():
                return self._make_root()
            case messages.TryViews(mounts):
                from probe.sandbox import views

                return views.obstacle(mounts)
            case messages.Confine(rules, terms, mounts):
                return self._confine(rules, terms) or self._mount(rules, mounts)
            case messages.Spawn():
                return self._spawn(request, descriptors)
            case messages.Open(permits):
                return self._open(permits)
            case messages.Grant(spans, permits) if jobs.sandbox:
                jobs.sandbox.grant(spans, permits)
            case messages.Track(name, value) if jobs.sandbox:
                jobs.sandbox.track(name, value)
            case messages.Admit(inode) if jobs.sandbox:
                jobs.sandbox.admit(inode)
            case messages.RouteNames(known) if jobs.sandbox:
                jobs.sandbox.route_names(known)
            case messages.Signal(number, signal_number):
                stopping.send(jobs.all[number], signal_number)
            case messages.Sync():
                jobs.pump(lambda: False, 0)
                jobs.flush()
            case messages.Cut() if jobs.sandbox:
                return jobs.sandbox.cut()
            case messages.Stop(judged, lingering):
                self._terminated, closed = stopping.stop(jobs, self._root, judged, lingering)
                self._unmount()
                return self._terminated, closed
            case messages.Erase():
                return self._erase()
        return None

    def _spawn(self, request: messages.Spawn, descriptors: list[int]) -> int:
        if len(descriptors) < len(request.numbers):  # The kernel drops those that do not fit.
            raise OSError(errno.EMFILE, os.strerror(errno.EMFILE))
        by_number = dict(zip(request.numbers, descriptors, strict=True))
        if sandbox := self._jobs.sandbox:
            sandbox.replace_terminals(request.stand_ins)
            by_number = sandbox.pass_on(by_number)
        body = partial(keeper.execute, request, self._root)
        streams = keeper.Streams(by_number, request.terminal)
        job = self._jobs.start(request.job, request.owner, request.wire, body, streams)
        for descriptor in by_number.values():
            os.close(descriptor)
        return job.keeper

    def _make_root(self) -> str | None:
        """Returns what went wrong, in fixed words."""
        try:
            os.mkdir(self._root, 0o700)
            self._made = identify(self._root)
            self._lease.note(made=self._made)
            layout.furnish(self._root)
            # With no room for one file, the canary would fail and blame the kernel.
            os.mkdir(spare := f"{self._root}/spare")
            os.rmdir(spare)
        except OSError as error:
            return f"the root could not be made ({error.strerror}); check TMPDIR and free space"
        return None

    def _confine(self, rules: PathRules, terms: Terms) -> str | None:
        from probe.sandbox.sandbox import Sandbox

        try:
            sandbox = Sandbox(rules, terms, (self._runner, os.getpid()), self._lease.own_ipc)
        except OSError as error:
            if error.errno == errno.EMFILE:
                raise
            return f"Landlock refused the rules ({error.strerror})"
        self._jobs.sandbox = sandbox
        # The lease's folder is writable, and no allowance may cover it.
        outside = os.path.realpath(self._lease.path.with_name(f".{self._lease.path.name}.canary"))
        if not canary.passes(self._jobs, self._root, outside):
            return "the canary failed: an outside write was not both denied and seen"
        sandbox.trust()
        return None

    def _mount(self, rules: PathRules, mounts: list[Mount]) -> str | None:
        if not mounts:
            return None
        from probe.sandbox.views import Views

        assert self._jobs.sandbox is not None
        try:
            self._unmount = Views(mounts).remove
            for mount in mounts:
                if rules.is_disposable(mount.path):
                    self._jobs.sandbox.confinement.grant(mount.path)
        except OSError as error:
            return f"the workspace's views could not be mounted ({error.strerror})"
        self._tell(messages.Mounted(), [top := os.open("/", os.O_PATH)])
        os.close(top)
        return None

    def _open(self, permits: list[Permit]) -> bool:
        if self._jobs.sightings.has_finding:
            return False
        if self._jobs.sandbox:
            self._jobs.sandbox.open_gate(permits)
            self._jobs.sandbox.open_gateway(Link(self._jobs.watch, self._jobs.unwatch, self._tell))
        return True

    def _erase(self) -> bool:
        return reclaim.erase_root(self._lease.holdings()._replace(root_identity=self._made))

    def _clean_up_alone(self) -> None:
        terminated = self._terminated is not False  # None: no job was ever started.
        erased = terminated and self._erase()
        reclaim.close_receipt(self._lease.holdings(), terminated, erased)
        if erased:
            self._lease.release()
