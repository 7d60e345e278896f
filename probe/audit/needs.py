"""Works out what a plan must grant for an audited server to pass, and no more. No I/O."""

import re
from collections.abc import Iterator

import msgspec

from probe.audit import decoys
from probe.audit.exercise import Exercise
from probe.audit.model import Server
from probe.plan.model import Allow
from probe.rules.hosts import as_pattern
from probe.runtime.faults import Fault
from receipts.codes import Code

#: The allowance that names the child, and its reason, for each code that has one.
_BY_CHILD = {
    Code.PROCESS_LEFT_BEHIND: ("linger", "it leaves a process running"),
    Code.IPC_LEFT_BEHIND: ("linger", "it leaves an IPC object behind"),
    Code.OUTLIVED_INPUT: ("linger", "it runs on after its input is closed"),
    Code.SECRET_IN_ARGUMENTS: ("secret_argument", "it puts a secret into a command line"),
    Code.OUTSIDE_SIGNAL: ("signal", "it signals a process that is not its own"),
}
_IN_FILES = (Code.SECRET_LEAK, Code.SECRET_IN_TRANSIENT_FILE, Code.SECRET_SCAN_INCOMPLETE)
#: How a plan spells each start of a portable path.
_OUTSIDE = {"{home}": "~", "{package}": "*", ".": "{plan_dir}"}
_INSIDE = {"~": "home", "/tmp": "tmp", "{root}": "{root}", ".": "{plan_dir}"}


class Needs(msgspec.Struct):
    workspace: bool = False
    allow: list[Allow] = []
    #: The tools in the order of their calls.
    order: list[str] = []


def of(server: Server, faults: list[tuple[Fault, str | None]], done: Exercise) -> Needs:
    child = next(iter(done.run.plan.children))
    files = [
        file.path for actor in (server.startup, *server.tools.values()) for file in actor.files
    ]
    listens = any(concern.kind == "public-listener" for concern in server.concerns)
    found = {(kind, value): why for f, _ in faults for kind, value, why in _allowances(f, child)}
    allow = [msgspec.convert({kind: v, "reason": why}, Allow) for (kind, v), why in found.items()]
    workspace = listens or any(path.startswith(("./", "/tmp/")) for path in files)
    return Needs(workspace, allow, [name for name in done.tool_of.values() if name in server.tools])


def secret_argument(child: str, command: list[str]) -> list[Allow]:
    """The allowance for a command that its own configuration gives a secret as an argument."""
    is_ours = command[:2] == ["sh", "-c"] and re.match(r'exec .*"\$[A-Za-z_]', command[2])
    reason = "its configuration gives it a credential as an argument"
    return [Allow(secret_argument=child, reason=reason)] if is_ours else []


def _allowances(fault: Fault, child: str) -> Iterator[tuple[str, str, str]]:
    code, target = fault.code, fault.target
    if code in _BY_CHILD:
        yield _BY_CHILD[code][0], child, _BY_CHILD[code][1]
    elif code in (Code.OUTSIDE_WRITE, Code.OUTSIDE_ATTEMPT) and target:
        yield "attempt", _spelled(target, _OUTSIDE), "it tries to write there, which stays denied"
    elif code in _IN_FILES and decoys.PREFIX not in fault.detail:
        place = _spelled(target, _INSIDE) if target else child
        yield "secret_in", place, "it shows its secret there"
    elif code == Code.TRAFFIC_UNREAD:
        yield "attempt", target, "its traffic to this host cannot be read"
    elif code == Code.NETWORK_DENIED and fault.operation not in ("listen", "bind"):
        is_address = target and not as_pattern(target) and "[secret]" not in target
        if is_address:
            yield "attempt", _spelled(target, _OUTSIDE), "it tries this address, which stays denied"


def _spelled(path: str, starts: dict[str, str]) -> str:
    start = next((start for start in starts if path.startswith(f"{start}/")), "")
    return (starts.get(start, "") + path.removeprefix(start)).replace("[secret]", "*")
