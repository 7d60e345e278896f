"""Gives what only an opened gate may: secrets, ports, the network and further processes."""

import base64
import ipaddress
import os
import re
import socket
from collections.abc import Mapping, Sequence
from functools import partial
from typing import TypeVar
from urllib.parse import urlsplit

from probe.plan import placeholders
from probe.rules.addresses import Address, Holder, holder_of
from probe.runtime.faults import Fault, Halt
from probe.runtime.launch import Stdio, pipes
from probe.runtime.process import Process
from probe.runtime.run import Run
from probe.warden import listeners
from probe.warden.messages import Admit
from receipts.codes import Code

T = TypeVar("T")


class OpenGate:
    """Only `attestation.pass_gate` makes one."""

    def __init__(self, run: Run, ports: dict[str, int]) -> None:
        self.ports = ports
        self.secrets = {
            name: run.binding.supplied.get(name) or _made_up(secret.shape)
            for name, secret in run.plan.secrets.items()
        }
        run.tracked.track(self.secrets)
        self._processes, self._placeholders = run.processes, run.placeholders
        self._admitted: set[int] = set()
        #: For an address and a child, the sockets that were on that port when they were its own.
        self._checked: dict[tuple[str, int, str | None], set[listeners.Listening]] = {}

    def expand(self, value: T, more_ports: Mapping[str, int] = {}) -> T:
        """Fill in every placeholder. `more_ports` are those of children that are not ready yet."""
        expanded: T = placeholders.expand(
            value, partial(self._value_of, {**self.ports, **more_ports})
        )
        return expanded

    def launch(
        self,
        name: str,
        argv: Sequence[str],
        env: Mapping[str, str],
        cwd: str | None = None,
        stdio: Stdio | None = None,
        serves: bool = False,
    ) -> Process:
        """Start a program under `name`. If it `serves`, a non-zero exit ends the run."""
        return self._processes.start(name, argv, env, cwd, stdio or pipes(), serves)

    def admit(self, listener: socket.socket) -> None:
        """Count one of the runner's own loopback listeners as this run's."""
        inode = os.fstat(listener.fileno()).st_ino
        self._admitted.add(inode)
        self._processes.warden.ask(Admit(inode))

    def holder(self, host: str, port: int, child: str | None = None) -> Holder:
        """Who listens there: `run` means `child`, or any process of this run if none is named."""
        jobs = [p for p in self._processes.all if child in (None, p.name) and not p.empty]
        # Listed first, so that a listener which opens in between is not taken for a stranger's.
        everyones = listeners.everyones()
        own = listeners.of_tree(*(process.keeper for process in jobs))
        if child is None:
            own |= {found for found in everyones if found.inode in self._admitted}
        rows = [(found.host, found.port, found in own) for found in everyones | own]
        hosts = ("127.0.0.1", "::1") if host == "localhost" else (host,)
        holders = {holder_of(Address("ip", address, port), rows) for address in hosts}
        return "stranger" if "stranger" in holders else "run" if "run" in holders else "nobody"

    def objection(self, url: str, child: str | None) -> str | None:
        """Why nothing may be sent to a URL; None if `child` listens there. Safe from any thread."""
        if not (address := address_of(url)):
            return "the URL names no loopback address with a valid port, so nothing was sent"
        # Listing the sockets is cheap and finding their owner is not, so that waits for a change.
        sockets = {found for found in listeners.everyones() if found.port == address[1]}
        if sockets and sockets == self._checked.get((*address, child)):
            return None
        if (holder := self.holder(*address, child)) == "run":
            self._checked[*address, child] = sockets
            return None
        who = "nothing listens" if holder == "nobody" else "another program listens"
        return f"{who} on port {address[1]}, so nothing was sent"

    def check_owner(self, url: str, child: str | None, code: Code = Code.STEP_FAILED) -> None:
        """Halt if there is an `objection`."""
        if detail := self.objection(url, child):
            raise Halt(Fault(code, child, detail=detail))

    def check_told_ports(self, name: str, *values: object) -> None:
        """Before `name` gets a secret: no port that it is told may be a stranger's."""
        used = set(placeholders.names_in(values))
        if not any(placeholder.startswith("secret.") for placeholder in used):
            return
        for other, port in self.ports.items():
            if f"port.{other}" in used and self.holder("localhost", port) == "stranger":
                detail = f"another program listens on port {port}, so {name} was not started"
                raise Halt(Fault(Code.CHILD_NOT_READY, other, detail=detail))

    def _value_of(self, ports: Mapping[str, int], name: str) -> str:
        kind, _, key = name.partition(".")
        if kind == "secret":
            return self.secrets[key]
        if kind != "port":
            return self._placeholders.value_of(name)
        if key not in ports:
            detail = f"the plan uses {{{name}}}, but the child has reported no port"
            raise Halt(Fault(Code.CHILD_NOT_READY, key, detail=detail))
        return str(ports[key])


def address_of(url: str) -> tuple[str, int] | None:
    """The host and port of a loopback URL. What follows `{proxy.NAME}` can make it another."""
    try:
        parts = urlsplit(url)
        host, port = parts.hostname or "", parts.port
        if port and (host == "localhost" or ipaddress.ip_address(host).is_loopback):
            return host, port
    except ValueError:
        pass
    return None


def owner_of(template: str, otherwise: str | None = None) -> str | None:
    """The child that must hold the port of a plan's URL. A proxy belongs to the run itself."""
    if named := re.match(r"http://[^/?]*:\{port\.([\w.-]+)\}", template):
        return named[1]
    return None if template.startswith("{proxy.") else otherwise


def _made_up(shape: str | None) -> str:
    if shape:
        from probe.secrets import shapes

        return shapes.fill(shape)
    return base64.urlsafe_b64encode(os.urandom(32)).rstrip(b"=").decode()
