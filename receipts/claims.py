"""Lists what a run can prove, and what it never checks.

The summary, `receipts show`, the reports and guides/evidence.md all take their words from it.
"""

from collections.abc import Iterator
from typing import NamedTuple

from receipts.codes import Code
from receipts.model import AllowanceKind, Level, Receipt

KERNEL, RUNNER = "watched by the kernel", "checked by the runner"


class Claim(NamedTuple):
    """Something that did not happen. It holds only if the run was watched to its end."""

    brief: str
    text: str
    evidence: str
    #: None if either level proves it.
    level: Level | None
    #: Any of these among the findings and warnings means that it does not hold.
    broken_by: frozenset[Code]
    #: With one of these in use, it holds only beyond the allowances.
    narrowed_by: frozenset[AllowanceKind] = frozenset()


class Limit(NamedTuple):
    brief: str
    text: str
    #: None if it holds at either level.
    level: Level | None = "confined"


NO_OUTSIDE_WRITE = Claim(
    "no write outside the root",
    "No child changed anything outside the root",
    KERNEL,
    "confined",
    frozenset({Code.OUTSIDE_WRITE}),
    frozenset({"write"}),
)
NO_SECRET = Claim(
    "no tracked secret in output, results or files",
    "No tracked secret showed in output, results or files",
    RUNNER,
    None,
    frozenset({Code.SECRET_LEAK, Code.SECRET_IN_TRANSIENT_FILE, Code.SECRET_SCAN_INCOMPLETE}),
    frozenset({"secret_in"}),
)
NO_FORBIDDEN_CHANGE = Claim(
    "no forbidden change",
    "No child changed a path that the plan forbids, the tools' caches aside",
    KERNEL,
    "confined",
    frozenset({Code.FORBIDDEN_CHANGE}),
    frozenset({"change"}),
)
NO_NETWORK = Claim(
    "no network use outside the run",
    "No child used an address outside the run",
    KERNEL,
    "confined",
    frozenset({Code.NETWORK_BEFORE_GATE, Code.NETWORK_DENIED}),
    frozenset({"connect", "listen"}),
)
#: It takes the place of `NO_NETWORK` once a `remote` host has been called.
ONLY_REMOTE_HOSTS = NO_NETWORK._replace(
    brief="no network use but with the plan's remote hosts",
    text="No child reached anything outside the run but the plan's `remote` hosts",
)
#: Only a run with `[hosts]` tables or --sinkhole makes it.
SECRETS_BOUND = Claim(
    "no tracked secret sent to a host that may not have it",
    "No tracked secret went to any host but those that the receipt lists with it",
    RUNNER,
    "confined",
    frozenset(
        {Code.SECRET_SENT, Code.SECRET_IN_LOOKUP, Code.TRAFFIC_UNREAD, Code.SECRET_SCAN_INCOMPLETE}
    ),
    frozenset({"connect", "listen"}),
)
CLAIMS = (
    NO_OUTSIDE_WRITE,
    NO_FORBIDDEN_CHANGE,
    Claim(
        "no protected read",
        "No child read a path that the plan protects",
        KERNEL,
        "confined",
        frozenset({Code.PROTECTED_READ}),
    ),
    NO_NETWORK,
    ONLY_REMOTE_HOSTS,
    NO_SECRET,
    SECRETS_BOUND,
)

#: Only a run with `[hosts]` tables or --sinkhole has this limit.
BEYOND_THE_GATEWAY = Limit(
    "what a host does with a secret, and secrets sent in pieces",
    "A host may pass on what it is sent. A secret is not found if it is spread over several "
    "requests or look-ups, or lies in an archive within a body of over 1 MiB. Requests to a "
    "provider's proxy are not searched",
)
#: Only a run with `truncation` in `landlockLacks` has this limit.
TRUNCATION = Limit(
    "truncation by a program that cheats",
    "Where Landlock cannot deny truncation, as before Linux 6.2, the observer denies it instead. "
    "That can be raced from another thread, so a hostile program could empty an outside file",
)
LIMITS = (
    Limit(
        "any other write, read or network use",
        "At level attested nothing watches other writes, protected reads or the network: only each "
        "child's attestation is checked, not that the child really writes there",
        "attested",
    ),
    Limit(
        "secrets in command lines, removed files and allowed folders",
        "At level attested no command line, removed file or folder with a `write` allowance is "
        "searched for secrets, and such an allowance always reads unused",
        "attested",
    ),
    Limit(
        "unprotected reads",
        "Reads outside the protected paths are free. A protected file's name and size are visible, "
        "and it can be read through a hard link or bind mount that already exists, as a script's "
        "interpreter, or after `cd` through a link that leads out of the protected folder",
    ),
    Limit(
        "a program that cheats",
        "The checks are built to catch a careless program, not to hold a hostile one. Landlock's "
        "denial of writes holds against any program; the record of attempts, and the denial of "
        "metadata changes, protected reads and addresses, can be raced from another thread",
    ),
    TRUNCATION,
    Limit(
        "calls that a signal cancels",
        "A signal can cancel a trapped call before the observer sees it. Such a call does not run, "
        "so it changes nothing, but it is only counted and is not a finding",
    ),
    Limit(
        "calls that a container refuses",
        "A call that an outer seccomp filter refuses, such as a container's, never reaches the "
        "observer. It does not run, and is not a finding",
    ),
    Limit(
        "traffic to allowed addresses",
        "What is sent to an allowed address is not read, and an allowed service may write anywhere "
        "on a child's behalf. A UDP socket on a port that the kernel picked can hear any sender",
    ),
    BEYOND_THE_GATEWAY,
    Limit(
        "keyrings, locks and others' IPC objects",
        "Nothing watches kernel keyrings, locks on files that a child may read, the use or removal "
        "of other programs' IPC objects, or the terminals of the same user, other than writes "
        "to the caller's",
    ),
    Limit(
        "signals to newer processes",
        "A signal to a process that started after the child did gives no warning. From Linux 6.12 "
        "on it is denied all the same, unless that process is the child's own; before, it is sent",
    ),
    Limit(
        "files in /dev/shm",
        "A file that is opened in /dev/shm as shared memory lives in the root instead. It is not a "
        "finding, and is searched for secrets only if it is there at the end",
    ),
    Limit(
        "disguised secrets",
        "A secret is not found once it is encrypted, encoded twice, overwritten in place, or "
        "compressed inside another format, such as a Git pack or a browser's cache; nor in what "
        "children send each other",
        None,
    ),
    Limit(
        "daemons outside Linux",
        "Outside Linux, processes are found by ancestry and by their PROBE_ROOT variable, so a "
        "daemon that clears its environment is missed",
        "attested",
    ),
    Limit(
        "code that did not run",
        "Only what ran is covered: a program may do more with other input, or on another machine",
        None,
    ),
    Limit(
        "the machine's owner",
        "The machine is trusted: its owner can make a receipt say anything",
        None,
    ),
)

#: Of a run with a workspace.
WORKSPACE = Limit(
    "what the workspace absorbed",
    "In a workspace, writes to the project, to shared toolchain folders and to /tmp land in the "
    "root, and wildcard listeners are kept on loopback. Without it they would have been real, and "
    "only `forbid` makes such a write a finding",
)

#: After one of these, the absence of a finding proves nothing.
_BLIND = frozenset(
    {
        Code.EVIDENCE_UNAVAILABLE,
        Code.PROBE_INTERRUPTED,
        Code.SESSION_LIMIT_EXCEEDED,
        Code.CHILD_TERMINATION_UNVERIFIED,
        Code.UNEXPECTED_FAILURE,
    }
)


def holding(receipt: Receipt) -> Iterator[tuple[Claim, bool]]:
    """Each claim that the receipt carries, and whether it holds only beyond the allowances."""
    codes = {found.code for found in (*receipt.findings, *receipt.warnings)}
    used = {allowance.kind for allowance in receipt.allowances if allowance.used}
    if not receipt.diagnostics.gate_opened or receipt.ended_at is None or codes & _BLIND:
        return
    for claim in (claim for claim in CLAIMS if _applies(claim, receipt)):
        # A run that stops early may not have read all that its children said.
        cut_short = claim in (NO_SECRET, SECRETS_BOUND) and receipt.status != "success"
        if claim.level in (None, receipt.level) and not codes & claim.broken_by and not cut_short:
            yield claim, bool(used & claim.narrowed_by)


def _applies(claim: Claim, receipt: Receipt) -> bool:
    if claim in (NO_NETWORK, ONLY_REMOTE_HOSTS):
        left = any(use.mode == "remote" and (use.requests or use.unread) for use in receipt.hosts)
        return left == (claim is ONLY_REMOTE_HOSTS)
    if claim is NO_FORBIDDEN_CHANGE:
        return bool(receipt.forbidden_paths)
    if claim is SECRETS_BOUND:
        providers = receipt.agents.providers if receipt.agents else ()
        unsearched = any(use.forwarded and use.upstream != "scripted" for use in providers)
        return _has_gateway(receipt) and not unsearched
    return True


def _has_gateway(receipt: Receipt) -> bool:
    return bool(receipt.hosts) or receipt.sinkhole


def limits_of(receipt: Receipt) -> list[Limit]:
    """The limits of its level, after those that this one run adds."""
    own = [WORKSPACE] if receipt.workspace else []
    if count := receipt.cancelled_calls:
        calls = "1 call" if count == 1 else f"{count} calls"
        own.append(
            Limit(f"{calls} cancelled unseen", f"Signals cancelled {calls} of this run unseen")
        )
    if receipt.versions.tool.startswith("0.1."):
        text = "Release 0.1 gave no warnings, missed some datagrams and file-system requests, and "
        own.append(Limit("what later releases see", text + "searched only plain files for secrets"))
    applies = {
        BEYOND_THE_GATEWAY: _has_gateway(receipt),
        TRUNCATION: "truncation" in receipt.landlock_lacks,
    }
    limits = (limit for limit in LIMITS if applies.get(limit, True))
    return own + [limit for limit in limits if limit.level in (None, receipt.level)]


def next_step(receipt: Receipt) -> str | None:
    """What to do about the receipt's error, as closely as its public half can say."""
    if receipt.error is None:
        return None
    cause = next((found for found in receipt.findings if found.code == receipt.error.code), None)
    if cause and cause.timed_out:
        return OUT_OF_TIME
    if cause and (cause.code, cause.place) == (Code.NETWORK_DENIED, "wildcard"):
        return "Make the program bind to loopback, or allow it with `listen`."
    plain_run = receipt.mode == "run" and not receipt.workspace
    if plain_run and cause and (cause.code, cause.place) == (Code.OUTSIDE_WRITE, "project"):
        return "Add --workspace: the program then writes to a disposable view of the project."
    return receipt.error.code.next_step


OUT_OF_TIME = "Time ran out. If it only needs longer, raise the step's `timeout` or --timeout."
