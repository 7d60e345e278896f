"""Decides which socket calls lead to the run's own gateway: look-ups, and the addresses of names.

Each method gets the verdict that the address alone would earn, and returns None to let it stand.
"""

import errno
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING

from probe.observe import noise, replacements
from probe.observe.addresses import DNS_PORT
from probe.observe.call import Call
from probe.observe.sockaddr import Socket, socket_of
from probe.rules.addresses import Address, parse_ip
from probe.rules.traffic import Connection, Link
from probe.rules.verdict import PROCEED, Verdict

if TYPE_CHECKING:
    from probe.observe.lookups import Lookups

_CONNECTED = Verdict(0)


class Detours:
    """It exists only once the gate is open."""

    def __init__(self, link: Link) -> None:
        self._link = link
        #: The name that each address stands for.
        self._names: dict[str, str] = {}
        self._plan_has_names = False
        self._used = False

    def route_names(self, known: Mapping[str, str]) -> None:
        """The plan speaks of names, so the runner must see even a look-up that may leave.

        `known` has the addresses that programs learn with no look-up, each with its name.
        """
        self._plan_has_names = True
        self._names.update(known)

    def connect(
        self, call: Call, handle: Socket, address: Address, raw: bytes, verdict: Verdict
    ) -> Verdict | None:
        is_stream = "TCP" in handle.protocol
        if name := self._name_of(address, verdict):
            if not is_stream:
                return Verdict(errno.ENETUNREACH, harmless=noise.ROUTE_CHECK.what)
            with replacements.swap_stream(call, handle) as end:
                event = Connection(call.caller(), name, address.port, True)
                self._link.tell(event, [end.fileno()])
            return _CONNECTED
        if not self._is_lookup(address, verdict):
            self._forget(handle)
            return None
        if handle.udp:
            ticket = self._lookups.connect_datagram(call, handle, address, raw, verdict)
            if not self._plan_has_names:
                self._lookups.expect_query(call, ticket, verdict)
            return _CONNECTED
        # Programs connect to port 53 to learn whether they are online. Where a plan only excuses
        # that, they must go on finding that they are not.
        if not is_stream or not (verdict.code or self._plan_has_names):
            return None
        if not (stream := self._lookups.connect_stream(call, handle, address, verdict)):
            return None
        self._lookups.expect_query(call, stream, verdict)
        return _CONNECTED

    def send(
        self, call: Call, handle: Socket, address: Address, raw: bytes, verdict: Verdict
    ) -> Verdict | None:
        """For a call whose messages all go to one address."""
        if name := self._name_of(address, verdict):
            event = Connection(call.caller(), name, address.port, False)
            self._link.tell(event, ())
            return Verdict(errno.EACCES)
        if handle.udp and self._is_lookup(address, verdict):
            return self._lookups.send(call, handle, address, raw, verdict)
        self._forget(handle)
        return None

    def receive(self, call: Call) -> Verdict:
        """Receiving is never denied, so a caller that cannot be read is left alone."""
        if self._used:
            with suppress(OSError):
                self._lookups.receive(call, socket_of(call))
        return PROCEED

    def flush(self, has_ended: Callable[[int], bool]) -> None:
        if self._used:
            self._lookups.flush(has_ended)

    @cached_property
    def _lookups(self) -> "Lookups":
        from probe.observe.lookups import Lookups  # Most runs make none.

        made = Lookups(self._link, self._names)
        self._used = True
        return made

    def _name_of(self, address: Address, verdict: Verdict) -> str | None:
        if address.family != "ip" or verdict == PROCEED:  # That is the run's own listener.
            return None
        return self._names.get(str(parse_ip(address.host)))

    def _is_lookup(self, address: Address, verdict: Verdict) -> bool:
        if (address.family, address.port) != ("ip", DNS_PORT) or verdict == PROCEED:
            return False
        return verdict.error is not None or self._plan_has_names

    def _forget(self, handle: Socket) -> None:
        if self._used:
            self._lookups.sources.pop(handle.inode, None)
