"""Decides what a plan means for a host name and port: which table, or which allowance. No I/O."""

from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from probe.plan.model import Plan
from probe.plan.rules import is_path
from probe.rules.hosts import HostPattern, as_pattern, parse_pattern

T = TypeVar("T")

#: What a table's pattern means if it gives no port.
WEB_PORTS = (80, 443)


class Route(NamedTuple):
    #: The key of the table whose pattern is the most precise.
    table: str | None = None
    #: The position of the `connect` allowance under which the stream passes unread.
    connect: int | None = None
    attempt: int | None = None


UNKNOWN = Route()


class Routes(NamedTuple):
    tables: list[tuple[HostPattern, str]]
    connects: list[tuple[HostPattern, int]]
    attempts: list[tuple[HostPattern, int]]
    #: The tables that have somewhere to pass a stream to.
    forwarding: frozenset[str]
    sinkhole: bool

    @classmethod
    def of(cls, plan: Plan, expand: Callable[[str], str]) -> "Routes":
        def allowed(kind: str) -> list[tuple[HostPattern, int]]:
            values = (
                (a.value, at)
                for at, a in enumerate(plan.allow)
                if a.kind == kind and not is_path(a.value)
            )
            return [(found, at) for value, at in values if (found := as_pattern(expand(value)))]

        tables = [
            (parse_pattern(expand(text), WEB_PORTS), key)
            for key, host in plan.hosts.items()
            for text in host.patterns
        ]
        forwarding = frozenset(key for key, host in plan.hosts.items() if host.replies is None)
        return cls(tables, allowed("connect"), allowed("attempt"), forwarding, plan.sinkhole)

    @property
    def answers_all(self) -> bool:
        """Whether a name that the plan does not know gets an address too."""
        return bool(self.tables) or self.sinkhole

    @property
    def has_names(self) -> bool:
        return self.answers_all or bool(self.connects or self.attempts)

    def find(self, name: str, port: int | None = None) -> Route:
        """With no `port`, as for a look-up, whatever covers the name on any port."""
        table, connect = _best(self.tables, name, port), _best(self.connects, name, port)
        attempt = _best(self.attempts, name, port)
        if table and connect:
            # At the same precision, the allowance says how to reach the table's upstream.
            if connect[0] > table[0]:
                table = None
            elif connect[0] < table[0] or table[1] not in self.forwarding:
                connect = None
        return Route(table and table[1], connect and connect[1], attempt and attempt[1])


def _best(
    rows: Iterable[tuple[HostPattern, T]], name: str, port: int | None
) -> tuple[tuple[bool, int], T] | None:
    fitting = ((pattern.precision, value) for pattern, value in rows if pattern.covers(name, port))
    return max(fitting, key=lambda row: row[0], default=None)
