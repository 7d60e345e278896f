"""Defines the receipt. Every field is an enum, a number, a digest or a checked name."""

from typing import Any, Literal

from msgspec import field, to_builtins

from receipts.agents import Agents
from receipts.codes import Code, Phase
from receipts.fields import Commit, Count, Name, Reason, Record, RelativePath, RunId, Sha256, Time
from receipts.hosts import HostUse
from receipts.packages import Package
from receipts.proof import Live, Oracle, ToolTelemetry

Status = Literal["success", "failure", "blocked", "incomplete"]
Level = Literal["attested", "confined"]
Mode = Literal["run", "rehearsal", "live"]
WorkspaceMode = Literal["view", "copy"]
Evidence = Literal["attested", "observed", "both", "none"]
Outcome = Literal["passed", "failed", "blocked", "running"]
EntryType = Literal["file", "directory", "symlink", "other"]
AllowanceKind = Literal[
    "write",
    "attempt",
    "connect",
    "listen",
    "linger",
    "secret_in",
    "unobserved",
    "secret_argument",
    "signal",
    "change",
]
LandlockLack = Literal["truncation"]
Place = Literal[
    "protected",
    "home",
    "project",
    "temporary",
    "system",
    "loopback",
    "unix-socket",
    "wildcard",
    "remote",
    "output",
    "result",
    "file",
    "file-name",
]

MANIFEST_LIMIT = 1000
#: The reason of an allowance that came from the command line, not from the plan.
GIVEN_WITH_ALLOW = "given with --allow"
#: Keys that release 0.1 does not know. They are left out while empty, so that it still reads
#: the receipt of a clean run.
_LATER_KEYS = (
    "warnings",
    "strict",
    "givenVars",
    "cancelledCalls",
    "workspace",
    "forbiddenPaths",
    "packages",
    "hosts",
    "sinkhole",
    "landlockLacks",
)


class Error(Record):
    code: Code
    message: str
    phase: Phase


class Finding(Record, kw_only=True, omit_defaults=True):
    """One group of like faults. `child` is the step's name when a command step did it."""

    code: Code
    phase: Phase
    child: Name | None
    count: Count
    step: Name | None = None
    role: Name | None = None
    place: Place | None = None
    exit_code: int | None = None
    timed_out: bool = False
    #: An earlier run of a resumed relay had it.
    earlier: bool = False


class PlanIdentity(Record):
    name: Name
    sha256: Sha256


class Versions(Record):
    tool: Name
    platform: Name
    programs: dict[Name, Name] = {}
    commit: Commit | None = None
    clean: bool | None = None


class PhaseRecord(Record):
    name: Phase
    outcome: Outcome
    duration_ms: Count


class Child(Record):
    """A child or a command step. Its evidence is `none` until some has been collected."""

    name: Name
    evidence: Evidence = "none"
    sink_roles: list[Name] = []


class StepRecord(Record):
    name: Name
    kind: Name
    outcome: Outcome
    duration_ms: Count


class Allowance(Record):
    kind: AllowanceKind
    reason: Reason
    used: bool = False


class Entry(Record):
    path: RelativePath
    type: EntryType
    bytes: Count


class Manifest(Record):
    root_present: bool
    entries: list[Entry] = []
    omitted: Count = 0


class Diagnostics(Record):
    gate_opened: bool | None = None
    diagnostic_paths_isolated: bool | None = None
    termination_verified: bool | None = None
    listener_closure_verified: bool | None = None
    before_manifest: Manifest | None = None
    after_manifest: Manifest | None = None


class Workspace(Record, omit_defaults=True):
    """The counts are of the project's files and links, and are absent until the run has ended."""

    mode: WorkspaceMode
    created: Count | None = None
    modified: Count | None = None
    removed: Count | None = None
    #: Flags added it to a plan file, or shared more, which the plan's digest does not cover.
    given: bool = False
    #: Of the file that --patch wrote.
    patch_sha256: Sha256 | None = None


class KeptFile(Record):
    path: RelativePath
    bytes: Count
    sha256: Sha256


class Receipt(Record, kw_only=True):
    schema: Literal["genesis-probe.receipt/1"] = "genesis-probe.receipt/1"
    run_id: RunId
    mode: Mode = "run"
    status: Status = "incomplete"
    error: Error | None = None
    findings: list[Finding] = []
    #: Like findings, but they leave `status` alone.
    warnings: list[Finding] = []
    #: Each warning was made a finding.
    strict: bool = False
    plan: PlanIdentity
    #: The plan's variables that `--var` set. The plan's digest does not cover their values.
    given_vars: list[Name] = []
    versions: Versions
    level: Level | None = None
    #: What this kernel's Landlock cannot deny, so that the observer denied it instead.
    landlock_lacks: list[LandlockLack] = []
    workspace: Workspace | None = None
    #: How many paths `forbid` names.
    forbidden_paths: Count = 0
    started_at: Time
    ended_at: Time | None = None
    duration_ms: Count | None = None
    phases: list[PhaseRecord] = []
    children: list[Child] = []
    steps: list[StepRecord] = []
    allowances: list[Allowance] = []
    diagnostics: Diagnostics = field(default_factory=Diagnostics)
    #: Trapped calls that a signal cancelled before they could be judged. None of them ran.
    cancelled_calls: Count = 0
    app: Literal["embedded", "bigdata"] | None = None
    profile: Name | None = None
    tools: list[Name] = []
    telemetry: list[ToolTelemetry] = []
    oracle: Oracle | None = None
    live: Live | None = None
    agents: Agents | None = None
    hosts: list[HostUse] = []
    #: Every host name was answered from within the run.
    sinkhole: bool = False
    kept: list[KeptFile] = []
    #: What was fetched for the children that a launcher, such as `npx`, would have started.
    packages: list[Package] = []


def as_json(receipt: Receipt) -> dict[str, Any]:
    """The receipt as it is published."""
    content: dict[str, Any] = to_builtins(receipt)
    # Signals interrupt a few calls of the browser and of the agents in many a clean run, and
    # release 0.1 would refuse that run's receipt for the count alone.
    clean = not (receipt.findings or receipt.warnings or receipt.strict)
    if clean and (receipt.app or receipt.agents):
        del content["cancelledCalls"]
    return {key: value for key, value in content.items() if value or key not in _LATER_KEYS}
