"""Lists the attempts that are harmless. A test keeps the table in guides/evidence.md equal."""

import re
from typing import Literal, NamedTuple


class Harmless(NamedTuple):
    what: str
    treatment: Literal["works", "denied", "redirected"]
    reason: str
    writes: str | None = None
    connects: str | None = None
    #: Only for a process whose command line matches.
    by: str = ""


DEVICES = tuple(
    f"/dev/{name}" for name in ("null", "zero", "full", "random", "urandom", "tty", "ptmx", "pts")
)

BROWSER_EXTENSIONS = Harmless(
    "Making an `extensions` folder beside its own executable, by any build of Chromium",
    "denied",
    "An administrator could put extensions there, and the browser runs without it.",
)
ROUTE_CHECK = Harmless(
    "A datagram `connect` off loopback, except to port 53",
    "denied",
    "It sends nothing; programs use it to learn their route.",
)

TABLE = (
    Harmless(
        "`/dev/null`, `zero`, `full`, `random`, `urandom`",
        "works",
        "They keep nothing.",
        writes=r"/dev/(null|zero|full|u?random)",
    ),
    Harmless(
        "`/dev/tty` and pseudo-terminals",
        "works",
        "Shells, test runners and agents need a terminal.",
        writes=r"/dev/(tty|ptmx|pts/(ptmx|\d+))",
    ),
    Harmless(
        "Shared memory, semaphores and temporary files in `/dev/shm`",
        "redirected",
        "They must work, so they live in the root. A plain write there is a finding.",
    ),
    Harmless(
        "`__pycache__` and its `.pyc` files",
        "denied",
        "Python runs the same without its cache.",
        writes=r".*/__pycache__(/[^/]+\.pyc(\.\d+)?)?",
    ),
    Harmless(
        "`/tmp/hsperfdata_USER`",
        "denied",
        "Java's counters for monitoring tools ignore `TMPDIR`, and are optional.",
        writes=r"/tmp/hsperfdata_[^/]+(/\d+)?",
    ),
    Harmless(
        "Knobs in `/proc/N`, such as `oom_score_adj`",
        "denied",
        "They tune a process and end with it.",
        writes=r"/proc/\d+(/task/\d+)?/(oom_score_adj|oom_adj|coredump_filter|comm|clear_refs"
        r"|timerslack_ns|[ug]id_map|setgroups|loginuid|attr/[^/]+)",
    ),
    Harmless(
        "`/var/cache/fontconfig`",
        "denied",
        "Font users try the system cache first, then the one in their home.",
        writes=r"/var/cache/fontconfig(/[^/]+)?",
    ),
    Harmless(
        "The memory of a process of the same child, `/proc/N/mem`",
        "works",
        "A debugger opens it for the program that it runs.",
    ),
    BROWSER_EXTENSIONS,
    Harmless(
        "`index.lock`, from `git diff`, `status` or `describe`",
        "denied",
        "These refresh the index if they can, and give the same answer if not.",
        writes=r".*/index\.lock",
        by=r"([^\0]*/)?git\0((-[cC]\0[^\0]*|--[^\0]*|-P)\0)*(diff|status|describe)\0",
    ),
    Harmless(
        "Connecting to nscd, sssd, winbind, or systemd's resolver or user database",
        "denied",
        "The C library asks them about users and hosts, then tries its next source.",
        connects=r"(/var)?/run/(nscd/socket|nslcd/socket|samba/winbindd/pipe|systemd/(userdb/[^/]+"
        r"|resolve/io\.systemd\.Resolve|machine/io\.systemd\.Machine))|/var/lib/sss/pipes/nss",
    ),
    Harmless(
        "Connecting to `/dev/log` or the journal",
        "denied",
        "Logging libraries try the system log and go on without it.",
        connects=r"/dev/log|/run/systemd/journal/(dev-log|socket)",
    ),
    Harmless(
        "Connecting to D-Bus",
        "denied",
        "Browsers and desktop libraries look for it and go on without it.",
        connects=r"(/var)?/run/(dbus/system_bus_socket|user/\d+/bus)",
    ),
    Harmless("Netlink", "works", "It asks the kernel about interfaces and routes."),
    Harmless(
        "`bind` without `listen`",
        "works",
        "Libraries test for IPv6 this way. A UDP socket on a fixed port counts as a listener, "
        "unless it goes on to connect or to look up a name.",
    ),
    ROUTE_CHECK,
    Harmless(
        "Connecting to a missing socket path or, after the gate, to a free "
        "loopback port other than 53",
        "denied",
        "It reaches no one, and clients poll like this for their own server.",
    ),
    Harmless("`io_uring`", "denied", "It would hide calls; libraries fall back to ordinary ones."),
)


def for_write(path: str, command_line: str) -> Harmless | None:
    for row in TABLE:
        if row.writes and re.fullmatch(row.writes, path) and re.match(row.by, command_line):
            return row
    return None


def for_connect(path: str) -> Harmless | None:
    return next((row for row in TABLE if row.connects and re.fullmatch(row.connects, path)), None)
