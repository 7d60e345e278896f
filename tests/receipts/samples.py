"""Sound receipts of each kind, as plain JSON values for a test to break."""

import hashlib

import msgspec
import orjson

from receipts import agents, proof, reading, verify
from receipts.codes import Code
from receipts.model import Receipt

ORACLE = (
    '{"rootClass":"Neo.container.Viewport","directChildren":[{"index":0,"className":'
    '"Neo.grid.Container"},{"index":1,"className":"Neo.toolbar.Base"}]}'
)
SALT = "0" * 64
COMMITMENT = "7661f2f7d3bc14ded75892f9b9249f7f713913e1f637e8a7fb13999502c52346"
STARTED, ENDED = "2026-03-01T10:00:00.000Z", "2026-03-01T10:00:02.500Z"
COMMIT = "c0ffee" * 6 + "c0de"
BEFORE_GATE = ["bootstrap", "isolation-setup", "attestation"]
CLEANUP = ["termination", "erasure"]


def digest(text):
    return hashlib.sha256(text.encode()).hexdigest()


def encode(content):
    return orjson.dumps(content, option=orjson.OPT_INDENT_2 | orjson.OPT_APPEND_NEWLINE)


def examine(content):
    return verify.examine(reading.parse(encode(content)))


def save(path, content):
    path.write_bytes(encode(content))
    return path


def changed(content, edits):
    """Apply {"a.0.b": value} to `content`. The value `...` deletes."""
    for path, value in edits.items():
        *parents, last = [int(part) if part.isdigit() else part for part in path.split(".")]
        holder = content
        for part in parents:
            holder = holder[part]
        if value is ...:
            del holder[last]
        else:
            holder[last] = value
    return content


def phases(*names, **outcomes):
    return [
        {"name": name, "outcome": outcomes.get(name, "passed"), "durationMs": 20 + 37 * len(name)}
        for name in names
    ]


def finding(code, phase, child=None, **more):
    return {"code": code, "phase": phase, "child": child, "count": 1, **more}


def error(code, phase):
    return {"code": code, "message": Code(code).message, "phase": phase}


def allowance(kind, used=True, reason="coverage data"):
    return {"kind": kind, "reason": reason, "used": used}


def _whole(content):
    return orjson.loads(orjson.dumps(msgspec.to_builtins(msgspec.convert(content, Receipt))))


def success():
    entries = [
        {"path": "db.sqlite", "type": "file", "bytes": 12288},
        {"path": "work", "type": "directory", "bytes": 0},
        {"path": "work/#1", "type": "file", "bytes": 7},
    ]
    return _whole(
        {
            "runId": digest("run")[:32],
            "status": "success",
            "plan": {"name": "notes-stack", "sha256": digest("plan")},
            "versions": {"tool": "0.1.0", "platform": "linux", "commit": COMMIT, "clean": True},
            "level": "confined",
            "startedAt": STARTED,
            "endedAt": ENDED,
            "durationMs": 2500,
            "phases": phases(*BEFORE_GATE, "child-readiness", "journey", *CLEANUP),
            "children": [
                {"name": "db", "evidence": "both", "sinkRoles": ["database", "logs"]},
                {"name": "client", "evidence": "observed"},
            ],
            "steps": [{"name": "client", "kind": "command", "outcome": "passed", "durationMs": 90}],
            "diagnostics": {
                "gateOpened": True,
                "diagnosticPathsIsolated": True,
                "terminationVerified": True,
                "listenerClosureVerified": True,
                "beforeManifest": {"rootPresent": True, "entries": entries},
                "afterManifest": {"rootPresent": False},
            },
        }
    )


def attested():
    edits = {"level": "attested", "children.0.evidence": "attested", "children.1.evidence": "none"}
    return changed(success(), edits | {"allowances": [allowance("unobserved", reason="a script")]})


def failed_with(code, phase="journey", child="client", **more):
    content = success()
    content["phases"] = phases(*(each["name"] for each in content["phases"]), **{phase: "failed"})
    findings = [finding(code, phase, child, **more)]
    return content | {"status": "failure", "error": error(code, phase), "findings": findings}


def failure():
    """A step failed after the gate had held."""
    return changed(failed_with("STEP_FAILED", exitCode=3), {"steps.0.outcome": "failed"})


def leak():
    content = failed_with("OUTSIDE_WRITE", place="home")
    return changed(content, {"diagnostics.diagnosticPathsIsolated": False})


def refused():
    """The gate stayed shut."""
    return changed(
        failed_with("SINK_DEFAULT_ROOT", "attestation", "db", role="database"),
        {
            "phases": phases(*BEFORE_GATE, *CLEANUP, attestation="failed"),
            "steps": [],
            "children.0.evidence": "observed",
            "children.1.evidence": "none",
            "diagnostics.gateOpened": False,
            "diagnostics.diagnosticPathsIsolated": False,
        },
    )


def blocked():
    return changed(
        refused(),
        {
            "status": "blocked",
            "error": error("EVIDENCE_UNAVAILABLE", "bootstrap"),
            "findings": [finding("EVIDENCE_UNAVAILABLE", "bootstrap")],
            "phases": phases("bootstrap", *CLEANUP, bootstrap="blocked"),
            "level": None,
            "children.0.evidence": "none",
            "diagnostics.diagnosticPathsIsolated": None,
        },
    )


def running():
    kept = {key: success()[key] for key in ("runId", "plan", "versions", "startedAt")}
    return _whole(kept | {"phases": phases("bootstrap", bootstrap="running")})


def telemetry():
    return [{"tool": t, "count": 1, "successCount": 1, "durationMs": len(t)} for t in proof.TOOLS]


def oracle():
    return {"commitment": COMMITMENT, "revealed": True, "canonicalJson": ORACLE, "saltHex": SALT}


def rehearsal():
    return success() | {
        "mode": "rehearsal",
        "app": "embedded",
        "phases": phases(*BEFORE_GATE, "child-readiness", "journey", "oracle", *CLEANUP),
        "profile": proof.PROFILE,
        "tools": list(proof.TOOLS),
        "telemetry": telemetry(),
        "oracle": oracle(),
    }


def live():
    record = proof.Live(
        committed_at=STARTED,
        frozen_at=STARTED,
        revealed_at=ENDED,
        cleanup_at=ENDED,
        deliverable_sha256=digest("answer"),
        client=proof.Client("inspector", "1.2.0"),
        outside_calls=[proof.OutsideCalls(tool, 1) for tool in proof.TOOLS],
        review=proof.Review(True, True, True, True),
    )
    names = [*BEFORE_GATE, "child-readiness", "journey", "oracle", "review", *CLEANUP]
    more = {"mode": "live", "phases": phases(*names), "live": msgspec.to_builtins(record)}
    return rehearsal() | more


def relay():
    def agent(name, vendor):
        return agents.Agent(
            name=name,
            agent=vendor,
            provider="model",
            tool_calls=agents.ToolCounts("enforce", allowed=2, denied=1),
            audit=[agents.AuditEntry(row, "ok") for row in agents.AUDIT_ROWS],
            turns=2,
            thread_verified=True,
            injected=[agents.Injected("context", digest("context"))],
        )

    rounds = [agents.Round(digest("draft"), digest("review"), "approve", ENDED)]
    record = agents.Agents(
        providers=[agents.ProviderUse("model", "scripted", forwarded=4)],
        children=[agent("writer", "codex"), agent("critic", "claude")],
        relay=agents.RelayRecord(
            "writer", "critic", 3, [agents.RelayPhaseRecord("design", rounds)], digest("all"), True
        ),
    )
    return success() | {"agents": msgspec.to_builtins(record)}


def original():
    """The shape that the original Genesis runner prints, in its older form."""
    return {
        "status": "success",
        "startedAt": STARTED,
        "endedAt": ENDED,
        "durationMs": 2500,
        "versions": {"neo": {"version": "13.1.0", "commit": COMMIT}},
        "profile": proof.PROFILE,
        "tools": list(proof.TOOLS),
        "oracle": oracle(),
        "telemetry": telemetry(),
        "diagnostics": {
            "configuredInsideDisposableRoot": True,
            "beforeManifest": {
                "rootPresent": True,
                "entries": [{"path": "mcp server.log", "type": "file", "bytes": 90}],
            },
            "afterManifest": {"rootPresent": False, "entries": []},
            "defaultPathsUntouched": True,
            "listenerClosureVerified": None,
            "terminationVerified": True,
        },
        "sessionLimitMs": 7200000,
        "error": None,
    }


OURS = [success, attested, failure, leak, refused, blocked, running, rehearsal, live, relay]
ALL = [*OURS, original]
