"""Checks that the parts of a well-formed receipt agree, deriving each summary field again."""

from collections.abc import Iterator

from receipts import agents, hosts, proof
from receipts.codes import ATTESTATION_FAULTS, ISOLATION_FAULTS, WARNINGS, Code, Phase
from receipts.fields import parse_time
from receipts.model import MANIFEST_LIMIT, Receipt
from receipts.reveal import oracle_faults

_ORDER = [phase for phase in Phase if phase is not Phase.UNCLASSIFIED]
BEHIND_GATE = (Phase.CHILD_READINESS, Phase.JOURNEY, Phase.ORACLE, Phase.REVIEW)
_OWN_PHASES = {"run": (), "rehearsal": (Phase.ORACLE,), "live": (Phase.ORACLE, Phase.REVIEW)}


def expected_phases(receipt: Receipt) -> list[Phase]:
    """The phases that a run of this mode passes on its way to success."""
    skipped = {Phase.ORACLE, Phase.REVIEW} - set(_OWN_PHASES[receipt.mode])
    return [phase for phase in _ORDER if phase not in skipped]


def contradictions(receipt: Receipt) -> Iterator[str]:
    rules = (_verdict, _times, _phases, _findings, _gate, _isolation, _evidence, _cleanup)
    for rule in (*rules, _files, _journey, _parties, _hosts):
        yield from rule(receipt)
    if receipt.status == "success":
        yield from (f"status is success, but {lack}" for lack in _success_lacks(receipt))


def _verdict(receipt: Receipt) -> Iterator[str]:
    status, error = receipt.status, receipt.error
    if status == "incomplete":
        if error is not None:
            yield "status is incomplete, but there is an error"
        if receipt.ended_at is not None:
            yield "status is incomplete, but the run has ended"
        return
    failures = [found for found in receipt.findings if found.code != Code.EVIDENCE_UNAVAILABLE]
    first = next(iter(failures or receipt.findings), None)
    derived = "failure" if failures else "blocked" if first else "success"
    if status != derived:
        yield f"status is {status}, but the findings give {derived}"
    if (error and (error.code, error.phase)) != (first and (first.code, first.phase)):
        wanted = f"{first.code} in {first.phase}" if first else "null"
        yield f"error is not the first failure among the findings, which is {wanted}"
    if error and error.message != error.code.message:
        yield f"error.message is not the fixed message of {error.code}"


def _times(receipt: Receipt) -> Iterator[str]:
    if parse_time(receipt.started_at) is None:
        yield "startedAt is no real time"
    if (receipt.ended_at is None) != (receipt.duration_ms is None):
        yield "endedAt and durationMs do not come together"
    if receipt.ended_at is None:
        return
    if parse_time(receipt.ended_at) is None:
        yield "endedAt is no real time"
    if receipt.ended_at < receipt.started_at:
        yield "endedAt is before startedAt"


def _phases(receipt: Receipt) -> Iterator[str]:
    names = [phase.name for phase in receipt.phases]
    if names != [name for name in _ORDER if name in names]:
        yield "phases are out of order, repeated or unclassified"
    for index, phase in enumerate(receipt.phases[: len(_ORDER)]):
        codes = {found.code for found in receipt.findings if found.phase == phase.name}
        failed = codes - {Code.EVIDENCE_UNAVAILABLE}
        derived = "failed" if failed else "blocked" if codes else "passed"
        if phase.outcome == "running":
            if receipt.ended_at is not None:
                yield f"phase {phase.name} is running, but the run has ended"
            if index != len(names) - 1:
                yield f"phase {phase.name} is running, but a later phase has begun"
        elif phase.outcome != derived:
            yield f"phase {phase.name} reads {phase.outcome}, but the findings give {derived}"


def _findings(receipt: Receipt) -> Iterator[str]:
    phases = {Phase.UNCLASSIFIED, *(phase.name for phase in receipt.phases)}
    names = {None, *(c.name for c in receipt.children), *(step.name for step in receipt.steps)}
    relay = receipt.agents and receipt.agents.relay
    for key, records in (("findings", receipt.findings), ("warnings", receipt.warnings)):
        for index, found in enumerate(records):
            if found.phase not in phases:
                yield f"{key}[{index}] is in phase {found.phase}, which never began"
            if found.child not in names:
                yield f"{key}[{index}] names a child that is not listed"
            if found.earlier and not (relay and relay.resumed):
                yield f"{key}[{index}] is of an earlier run, but this one resumed none"
            if found.count == 0:
                yield f"{key}[{index}] has a count of 0"
    for index, found in enumerate(receipt.warnings):
        if receipt.strict or found.code not in WARNINGS:
            yield f"warnings[{index}] is {found.code}, which in this run would be a finding"


def _gate(receipt: Receipt) -> Iterator[str]:
    phases = {phase.name for phase in receipt.phases}
    if not receipt.diagnostics.gate_opened:
        if not phases.isdisjoint(BEHIND_GATE):
            yield "the gate never opened, but a phase behind it began"
        if receipt.steps or receipt.telemetry or receipt.oracle:
            yield "the gate never opened, but there are steps, telemetry or an oracle"
        return
    if Phase.ATTESTATION not in phases:
        yield "gateOpened is true without an attestation phase"
    if receipt.level is None:
        yield "gateOpened is true without a level"
    for found in receipt.findings:
        if found.phase in (Phase.BOOTSTRAP, Phase.ISOLATION_SETUP):
            yield f"gateOpened is true after {found.code} in {found.phase}"
        if found.phase == Phase.ATTESTATION and found.code in ATTESTATION_FAULTS:
            yield f"gateOpened is true after {found.code} in {found.phase}"


def _isolation(receipt: Receipt) -> Iterator[str]:
    isolated = receipt.diagnostics.diagnostic_paths_isolated
    causes = [str(found.code) for found in receipt.findings if found.code in ISOLATION_FAULTS]
    causes += ["a used write allowance" for a in receipt.allowances if a.kind == "write" and a.used]
    witnessed = any(child.evidence != "none" for child in receipt.children)
    if isolated is None:
        if causes and receipt.ended_at is not None:
            yield f"diagnosticPathsIsolated is null, but {causes[0]} makes it false"
        if receipt.status == "success" and (witnessed or receipt.level == "confined"):
            yield "status is success, but diagnosticPathsIsolated is null"
    elif isolated:
        if causes:
            yield f"diagnosticPathsIsolated is true despite {causes[0]}"
        if not witnessed:
            yield "diagnosticPathsIsolated is true, but no child has any evidence"
    elif not causes:
        yield "diagnosticPathsIsolated is false, but no finding or allowance says why"


def _evidence(receipt: Receipt) -> Iterator[str]:
    if len({child.name for child in receipt.children}) < len(receipt.children):
        yield "a child is listed twice"
    for index, child in enumerate(receipt.children):
        if child.evidence in ("observed", "both") and receipt.level != "confined":
            yield f"children[{index}] was observed, but the level is not confined"
        if child.evidence == "attested" and receipt.level != "attested":
            yield f"children[{index}] was only attested, but the level is not attested"
        if child.evidence in ("attested", "both") and not child.sink_roles:
            yield f"children[{index}] attested no sink role"
    if receipt.landlock_lacks and receipt.level != "confined":
        yield "landlockLacks is given, but the level is not confined"
    watches_changes = receipt.workspace or receipt.forbidden_paths
    if watches_changes and receipt.diagnostics.gate_opened and receipt.level != "confined":
        yield "there is a workspace or a forbidden path, but the level is not confined"
    for index, allowance in enumerate(receipt.allowances):
        if not allowance.reason.isprintable():
            yield f"allowances[{index}].reason holds a character that is not printable"


def _cleanup(receipt: Receipt) -> Iterator[str]:
    flags, codes = receipt.diagnostics, {f.code for f in receipt.findings if not f.earlier}
    stopped = (flags.termination_verified, flags.listener_closure_verified)
    if False in stopped and Code.CHILD_TERMINATION_UNVERIFIED not in codes:
        yield "a process or listener was not shown to end, but no finding says so"
    if all(stopped) and Code.CHILD_TERMINATION_UNVERIFIED in codes:
        yield "termination and listeners are verified despite CHILD_TERMINATION_UNVERIFIED"
    excuses = {Code.CLEANUP_FAILED, Code.CHILD_TERMINATION_UNVERIFIED}
    if flags.after_manifest and flags.after_manifest.root_present and not codes & excuses:
        yield "the root is still present, but no finding says so"


def _files(receipt: Receipt) -> Iterator[str]:
    flags = receipt.diagnostics
    paths = [kept.path for kept in receipt.kept]
    if len(set(paths)) < len(paths):
        yield "a kept file is listed twice"
    for name, manifest in (("before", flags.before_manifest), ("after", flags.after_manifest)):
        if manifest is None:
            continue
        if not manifest.root_present and (manifest.entries or manifest.omitted):
            yield f"{name}Manifest has entries, but no root"
        if len(manifest.entries) > MANIFEST_LIMIT:
            yield f"{name}Manifest lists more than {MANIFEST_LIMIT} entries"
        paths += [entry.path for entry in manifest.entries]
    if any(segment in (".", "..") for path in paths for segment in path.split("/")):
        yield "a kept file or manifest entry has a path with . or .."


def _journey(receipt: Receipt) -> Iterator[str]:
    for index, row in enumerate(receipt.telemetry):
        if row.success_count > row.count:
            yield f"telemetry[{index}] has more successes than calls"
    if receipt.oracle:
        yield from oracle_faults(receipt.oracle)


def _parties(receipt: Receipt) -> Iterator[str]:
    success = receipt.status == "success"
    if receipt.live:
        if receipt.mode != "live":
            yield "there is a live record, but the mode is not live"
        yield from proof.live_inconsistencies(receipt.live, receipt.oracle, success=success)
    if receipt.agents:
        yield from agents.inconsistencies(receipt.agents, success=success)


def _hosts(receipt: Receipt) -> Iterator[str]:
    watched = receipt.level == "confined" and bool(receipt.diagnostics.gate_opened)
    codes = {found.code for found in (*receipt.findings, *receipt.warnings)}
    used = {allowance.kind for allowance in receipt.allowances if allowance.used}
    yield from hosts.inconsistencies(receipt.hosts, receipt.sinkhole, watched)
    excused = Code.TRAFFIC_UNREAD in codes or used & {"attempt", "connect"}
    if receipt.status == "success" and not excused and any(use.unread for use in receipt.hosts):
        yield "a host's traffic was not read, but no warning or allowance says so"


def _success_lacks(receipt: Receipt) -> Iterator[str]:
    flags = receipt.diagnostics
    if receipt.ended_at is None:
        yield "the run has not ended"
    passed = {phase.name for phase in receipt.phases if phase.outcome == "passed"}
    for name in expected_phases(receipt):
        if name not in passed:
            yield f"phase {name} did not pass"
    if any(step.outcome != "passed" for step in receipt.steps):
        yield "a step did not pass"
    if not flags.gate_opened:
        yield "gateOpened is not true"
    if not flags.termination_verified:
        yield "terminationVerified is not true"
    if not flags.listener_closure_verified:
        yield "listenerClosureVerified is not true"
    if (done := receipt.workspace) and None in (done.created, done.modified, done.removed):
        yield "the workspace's changes were not counted"
    if flags.before_manifest is None:
        yield "there is no beforeManifest"
    if flags.after_manifest is None or flags.after_manifest.root_present:
        yield "the root was not shown to be erased"
    unseen = sum(child.evidence == "none" for child in receipt.children)
    excused = sum(allowance.kind == "unobserved" for allowance in receipt.allowances)
    if unseen > (excused if receipt.level == "attested" else 0):
        yield "a child has no evidence, and no `unobserved` allowance at attested covers it"
    if receipt.mode == "run":
        return
    if not (receipt.oracle and receipt.oracle.revealed):
        yield "the oracle was not revealed"
    if (receipt.profile, tuple(receipt.tools)) != (proof.PROFILE, proof.TOOLS):
        yield f"the tools are not those of profile {proof.PROFILE}"
    if not {row.tool for row in receipt.telemetry if row.success_count} >= set(proof.TOOLS):
        yield "telemetry lacks a successful call of each tool"
    if receipt.mode == "live" and receipt.live is None:
        yield "there is no live record"
