"""Gives the warden one object for a run's confinement and its observer."""

from collections.abc import Callable, Collection, Iterable, Mapping
from functools import partial

from probe.kernel.offer import Terms
from probe.kernel.seccomp import Listener
from probe.observe import bindings
from probe.observe.call import ObservedJob
from probe.observe.detours import Detours
from probe.observe.observer import Observer
from probe.rules.addresses import Permit
from probe.rules.paths import PathRules
from probe.rules.traffic import Link
from probe.rules.verdict import Totals, Traces, Verdict
from probe.sandbox import inherited
from probe.sandbox.confinement import Confinement


class Sandbox:
    def __init__(
        self,
        rules: PathRules,
        terms: Terms,
        trusted: Iterable[int],
        remember_ipc: Callable[[str, str], None],
    ) -> None:
        """No child may signal the `trusted` processes. Raises OSError if Landlock refuses."""
        rules = rules._replace(denies_truncation="truncation" in terms.lacks)
        self.confinement = Confinement(rules, terms, trusted)
        self._rules, self._remember_ipc = rules, remember_ipc
        self._listeners: list[Listener] = []
        # The canary comes first, and no allowance may excuse its write.
        plain = rules._replace(tolerated=(), areas=(), forbidden=(), doomed=None)
        self._observer = Observer(plain, remember_ipc)

    def trust(self) -> None:
        """The canary has passed, so the run's own rules apply from here on."""
        self._observer, self._listeners = Observer(self._rules, self._remember_ipc), []

    def observe(
        self,
        descriptor: int,
        number: int,
        owner: str,
        keeper: int,
        wire: str | None,
        record: Callable[[Verdict, str, str], None],
    ) -> Callable[[Collection[int]], None]:
        """Take a job's seccomp listener, and return what serves it whenever it is readable."""
        self._listeners.append(listener := Listener(descriptor))
        job = ObservedJob(number, owner, keeper, wire, listener, record)
        return partial(self._observer.serve, job)

    def open_gate(self, permits: Iterable[Permit]) -> None:
        self._observer.network.permits = tuple(permits)
        self._observer.network.gate_open = True

    def grant(self, spans: Iterable[int], permits: list[Permit]) -> None:
        self._observer.network.granted.update(dict.fromkeys(spans, permits))

    def open_gateway(self, link: Link) -> None:
        """From now on, tell the runner of each look-up, and of each connection to a name."""
        self._observer.network.detours = Detours(link)

    def route_names(self, known: Mapping[str, str]) -> None:
        if detours := self._observer.network.detours:
            detours.route_names(known)

    def admit(self, inode: int) -> None:
        """Let children reach one of the runner's listeners."""
        self._observer.network.own.add(inode)

    def track(self, name: str, secret: str) -> None:
        if contents := self._observer.contents:
            contents.leaks.track(name, secret)

    def replace_terminals(self, stand_ins: Mapping[str, str | None]) -> None:
        self._observer.files.stand_ins.update(stand_ins)

    def pass_on(self, descriptors: dict[int, int]) -> dict[int, int]:
        """The descriptors that a job gets in place of these, which it takes over."""
        if not self._rules.workspace:
            return descriptors
        return inherited.through_views(descriptors, self._observer.files.covered)

    @property
    def listening(self) -> set[int]:
        """The inodes of the sockets on which the run has listened."""
        return self._observer.network.listening

    def decide(self, ended_job: int | None = None) -> float | None:
        """Record the verdicts that had to wait, and return when the next is due, if any is."""
        if ended_job is not None and (detours := self._observer.network.detours):
            detours.flush(lambda job: job == ended_job)
        datagrams, listens = self._observer.network.datagrams, self._observer.network.bindings
        if not datagrams.undecided and not listens.awaited:
            return None
        datagrams.decide(ended_job)
        listens.decide(ended_job)
        return min(filter(None, (datagrams.deadline, listens.deadline)), default=None)

    @property
    def settled(self) -> float:
        """When every verdict that is waiting now will have been recorded."""
        network = self._observer.network
        deadlines = [each.deadline for each in network.datagrams.undecided.values()]
        deadlines += [each.deadline for each in network.bindings.awaited.values()]
        return max(deadlines, default=0) + bindings.INTERVAL

    def flush(self) -> None:
        """Report the forbidden changes, and search the nameless files that have been closed."""
        self._observer.journal.settle_reports()
        if detours := self._observer.network.detours:
            detours.flush(lambda _: False)
        if contents := self._observer.contents:
            contents.leaks.release()

    def cut(self) -> Traces:
        """What the jobs have changed and run since the last cut."""
        return self._observer.journal.cut()

    def conclude(self, harmless: Mapping[str, int]) -> Totals:
        """Once every process has ended: remove what they left in the kernel, and sum up."""
        observer, written = self._observer, {}
        if detours := observer.network.detours:
            detours.flush(lambda _: True)
        observer.ipc.remove_leftovers()
        if contents := observer.contents:
            contents.leaks.release(everything=True)
            written = contents.allowed_writes.paths
        cancelled = sum(listener.cancelled for listener in self._listeners)
        traces = observer.journal.cut(last=True)
        return Totals(cancelled, dict(harmless), observer.files.shm.names(), written, traces)
