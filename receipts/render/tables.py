"""Lays out a receipt's details as tables of text, the same for every format."""

from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from receipts import original
from receipts.agents import Agents, spending
from receipts.model import Finding, Manifest, Receipt
from receipts.proof import Live, Oracle
from receipts.render.words import duration, flag, moment

PHASES, MANIFEST = "Phases", "Manifest before erasure"
#: Every title, in the order of a report.
TITLES = (
    *("Findings", "Warnings", PHASES, "Children", "Flags", "Steps", "Allowances", "Telemetry"),
    *("Packages", "Workspace", "Hosts", "Oracle"),
    *("Live proof", "Providers", "Budgets", "Agents", "Audit", "Injected files"),
    *("Relay", "Relay rounds"),
    *("Kept files", MANIFEST, "Manifest after erasure"),
)
#: Columns by their heading: those that hold a verdict, a quantity, or a path or digest.
VERDICTS = frozenset({"Outcome", "Evidence", "Holds", "Verdict", "Use"})
QUANTITIES = frozenset(
    {"Created", "Modified", "Removed"}
    | {"Count", "Time", "Calls", "Succeeded", "Bytes", "Forwarded", "Refused", "Turns", "Round"}
    | {"Requests", "Unmatched", "Failed", "Unread"}
)
LITERALS = frozenset({"Code", "Path", "SHA-256", "Value", "Tool", "Flag", "Artifact", "Review"})

Row = tuple[str, ...]


class Table(NamedTuple):
    title: str
    columns: Row
    rows: list[Row]
    note: str = ""


def of_receipt(receipt: Receipt) -> list[Table]:
    tables = [*_run(receipt), *_shared(receipt)]
    if receipt.live:
        tables.append(_live(receipt.live))
    if receipt.agents:
        tables += _agents(receipt.agents)
    return _in_order(tables)


def of_original(receipt: original.Original) -> list[Table]:
    return _in_order(list(_shared(receipt)))


def _in_order(tables: list[Table]) -> list[Table]:
    filled = [table for table in tables if table.rows or table.note]
    return sorted(filled, key=lambda table: TITLES.index(table.title))


def _findings(title: str, findings: list[Finding], note: str = "") -> Table:
    rows: list[Row] = []
    for found in findings:
        known = {"step": found.step, "role": found.role, "place": found.place}
        parts = [f"{name} {value}" for name, value in known.items() if value]
        parts += [] if found.exit_code is None else [f"exit code {found.exit_code}"]
        detail = ", ".join(
            parts + ["timed out"] * found.timed_out + ["earlier run"] * found.earlier
        )
        rows.append((found.code, found.phase, found.child or "", detail, str(found.count)))
    return Table(title, ("Code", "Phase", "Child", "Detail", "Count"), rows, note)


def _run(receipt: Receipt) -> Iterator[Table]:
    yield _findings("Findings", receipt.findings)
    meanings = dict.fromkeys(warning.code.message for warning in receipt.warnings)
    yield _findings("Warnings", receipt.warnings, " ".join(meanings))
    yield Table(
        PHASES,
        ("Phase", "Outcome", "Time"),
        [(phase.name, phase.outcome, duration(phase.duration_ms)) for phase in receipt.phases],
    )
    yield Table(
        "Packages",
        ("Child", "Package", "Version", "SHA-256"),
        [(one.child, one.name, one.version, one.sha256) for one in receipt.packages],
    )
    if workspace := receipt.workspace:
        counts = (workspace.created, workspace.modified, workspace.removed)
        yield Table(
            "Workspace",
            ("Mode", "Created", "Modified", "Removed"),
            [(workspace.mode, *("unknown" if n is None else f"{n:,}" for n in counts))],
            "The counts are of the project's files. The real project was not changed.",
        )
    yield Table(
        "Children",
        ("Child", "Sink roles", "Evidence"),
        [(child.name, ", ".join(child.sink_roles), child.evidence) for child in receipt.children],
    )
    yield Table(
        "Steps",
        ("Step", "Kind", "Outcome", "Time"),
        [(s.name, s.kind, s.outcome, duration(s.duration_ms)) for s in receipt.steps],
    )
    yield Table(
        "Allowances",
        ("Kind", "Use", "Reason"),
        [(a.kind, "used" if a.used else "unused", a.reason) for a in receipt.allowances],
    )
    yield Table(
        "Hosts",
        ("Host", "Mode", "Secrets", "Requests", "Unmatched", "Failed", "Refused", "Unread"),
        [
            (
                *(use.name, use.mode, ", ".join(use.secrets)),
                *map(str, (use.requests, use.unmatched, use.failed, use.refused, use.unread)),
            )
            for use in receipt.hosts
        ],
    )
    yield Table(
        "Kept files",
        ("Path", "Bytes", "SHA-256"),
        [(kept.path, f"{kept.bytes:,}", kept.sha256) for kept in receipt.kept],
    )


def _shared(receipt: Receipt | original.Original) -> Iterator[Table]:
    flags = msgspec.to_builtins(receipt.diagnostics)
    # A green "yes" would make this look like the evidence that it is not.
    flags.pop("defaultPathsUntouched", None)
    rows: list[Row] = [(name, flag(held)) for name, held in flags.items() if "Manifest" not in name]
    yield Table("Flags", ("Flag", "Holds"), rows)
    yield Table(
        "Telemetry",
        ("Tool", "Calls", "Succeeded", "Time"),
        [
            (row.tool, str(row.count), str(row.success_count), duration(row.duration_ms))
            for row in receipt.telemetry
        ],
    )
    if receipt.oracle:
        yield _oracle(receipt.oracle)
    before, after = receipt.diagnostics.before_manifest, receipt.diagnostics.after_manifest
    for title, manifest in ((MANIFEST, before), ("Manifest after erasure", after)):
        if manifest and manifest.root_present:
            yield _manifest(title, manifest)


def _manifest(title: str, manifest: Manifest | original.Manifest) -> Table:
    rows: list[Row] = [(entry.path, entry.type, f"{entry.bytes:,}") for entry in manifest.entries]
    notes = [] if rows else ["The root was empty."]
    if isinstance(manifest, Manifest) and manifest.omitted:
        notes.append(f"{manifest.omitted:,} more entries were counted, not listed.")
    if any("#" in entry.path for entry in manifest.entries):
        notes.append("A name that a child chose reads #N.")
    return Table(title, ("Path", "Type", "Bytes"), rows, " ".join(notes))


def _oracle(oracle: Oracle) -> Table:
    rows: list[Row] = [("commitment", oracle.commitment), ("revealed", flag(oracle.revealed))]
    if oracle.revealed and oracle.salt_hex:
        rows.append(("salt", oracle.salt_hex))
    return Table("Oracle", ("Item", "Value"), rows)


def _live(live: Live) -> Table:
    times = {
        "committed": live.committed_at,
        "frozen": live.frozen_at,
        "revealed": live.revealed_at,
        "cleanup": live.cleanup_at,
    }
    rows: list[Row] = [(step, moment(time) or "not reached") for step, time in times.items()]
    if live.deliverable_sha256:
        rows.append(("deliverable", live.deliverable_sha256))
    if live.client:
        rows.append(("client", f"{live.client.name or 'unnamed'} {live.client.version or ''}"))
    rows += [(f"calls of {calls.tool}", str(calls.count)) for calls in live.outside_calls]
    if live.review:
        rows += [(name, flag(held)) for name, held in msgspec.to_builtins(live.review).items()]
    return Table("Live proof", ("Item", "Value"), rows)


def _agents(agents: Agents) -> Iterator[Table]:
    yield Table(
        "Providers",
        ("Provider", "Upstream", "Forwarded", "Refused"),
        [(p.name, p.upstream, str(p.forwarded), str(p.refused)) for p in agents.providers],
    )
    if spent := [(p.name, spending(p.budget)) for p in agents.providers if p.budget]:
        yield Table("Budgets", ("Provider", "Spent"), [*spent])
    rows: list[Row] = []
    for agent in agents.children:
        calls = agent.tool_calls
        gate = f"{calls.allowed} allowed, {calls.denied} denied, {calls.undecided} undecided"
        if asked := calls.asked:
            gate += f"; the operator allowed {asked.allowed}, denied {asked.denied}"
            gate += f" and left {asked.unanswered} unanswered"
        program = f"{agent.agent} {agent.version or ''}".strip()
        thread = flag(agent.thread_verified)
        rows.append((agent.name, program, str(agent.turns), thread, f"{calls.mode}: {gate}"))
    yield Table("Agents", ("Agent", "Program", "Turns", "One thread", "Tool gate"), rows)
    yield Table(
        "Audit",
        ("Agent", "Row", "Verdict", "Required"),
        [(a.name, e.row, e.verdict, flag(e.required)) for a in agents.children for e in a.audit],
    )
    yield Table(
        "Injected files",
        ("Agent", "Kind", "SHA-256"),
        [(a.name, file.kind, file.sha256) for a in agents.children for file in a.injected],
    )
    if relay := agents.relay:
        rows = [
            ("producer", relay.producer),
            ("reviewer", relay.reviewer),
            ("most rounds", str(relay.max_rounds)),
            ("bundle", relay.bundle_sha256 or "none"),
            ("bundle verified", flag(relay.bundle_verified)),
        ]
        rows += [("questions", str(relay.questions))] if relay.questions else []
        rows += [("directions", str(relay.directions))] if relay.directions else []
        if resumed := relay.resumed:
            rows += [
                ("resumed run", resumed.run_id),
                ("its receipt", resumed.receipt_sha256),
                ("it ended by", resumed.ended_by or "nothing"),
                ("rounds taken over", str(resumed.rounds)),
                ("interrupted turns", ", ".join(resumed.interrupted) or "none"),
            ]
        yield Table("Relay", ("Item", "Value"), rows)
        rows = [
            (phase.name, str(n), one.verdict, one.artifact_sha256[:12], one.review_sha256[:12])
            for phase in relay.phases
            for n, one in enumerate(phase.rounds, 1)
        ]
        yield Table("Relay rounds", ("Phase", "Round", "Verdict", "Artifact", "Review"), rows)
